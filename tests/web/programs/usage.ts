// A line under `@ts-expect-error` must be rejected, and every other line accepted.

import * as odd from "./odd_names/odd_names.js";
import * as recorded from "./web_pipelines/web_pipelines.js";
import { type GpuVec, type Value, KernelError, enums, independent, open } from "./web_kernels/web_kernels.js";

const gpu = await open({ capabilities: ["subgroups"], print: console.log });
const [x, y] = [new Float32Array(4), gpu.zeros("f32", 4)];
const inner: Value<"Inner"> = { flag: true, corners: [[1, 2, 3], [4, 5, 6]] };
const body: Value<"Body"> = { mass: 1, position: [0, 0, 0], mood: enums.Mood.WILD, inner, serial: 1n };
const out = gpu.texture("rgba32float", { width: 2, height: 2 });

await gpu.kernels.saxpy(4, { x: independent(x), y });
await gpu.kernels.advance([1], { bodies: [body], moves: x, by: body });
await gpu.kernels.transpose([2, 2], { grid: { data: [1, 2, 3, 4], shape: [2, 2] }, out: gpu.zeros("i32", [2, 2]) });
await gpu.kernels.resize([2, 2], { image: new ImageData(1, 1), sampler: { filter: "linear" }, out });
await (await odd.open()).kernels.delete(1, { function: [{ constructor: 1, prototype: 2 }], toString: 1, größe: 2 });
const floats: Float32Array = await gpu.maps.mix({ a: x, b: 1 });
const kept: GpuVec<"f32"> = await gpu.maps.mix({ a: x, b: y }, y);
const [points, flags]: [Float32Array, Uint32Array] = await gpu.maps.split({ n: [1], table: x });
const bodies: Value<"Body">[] = await gpu.upload("Body", [body]).read();
const line = (error: unknown) => (error instanceof KernelError ? error.lineno : 0);
const { pipelines } = await recorded.open();
const [total, running]: [bigint, Int32Array] = await pipelines.totals({ x: [1, 2] });
const ordered: recorded.GpuVec<"f32"> = await pipelines.above.resident({ x });
const half: number = (await pipelines.mixed({ x, y: ordered, angle: 1, shift: [1, 2] })).half;
const [rows]: [number, number] = (await pipelines.weighted({ points: x, weights: [1] })).shape;

// @ts-expect-error: a pipeline's array of another type
await pipelines.totals({ x });
// @ts-expect-error: two open axes need a shape
await pipelines.columns({ image: x, scale: 1 });
// @ts-expect-error: a missing argument
await gpu.kernels.saxpy(4, { x });
// @ts-expect-error: an unknown argument
await gpu.kernels.saxpy(4, { x, y, b: 1 });
// @ts-expect-error: another typed array
await gpu.kernels.saxpy(4, { x: new Int32Array(4), y });
// @ts-expect-error: a buffer of another element
await gpu.kernels.saxpy(4, { x, y: gpu.zeros("i32", 4) });
// @ts-expect-error: a pixel kernel has one axis
await gpu.kernels.ramp([2, 2], { x: [1], out: [1] });
// @ts-expect-error: no member of the enum
await gpu.kernels.advance(1, { bodies: [body], moves: x, by: { ...body, mood: 2 } });
// @ts-expect-error: a texture of another format
await gpu.kernels.resize(1, { image: out, sampler: {}, out: new ImageData(1, 1) });
// @ts-expect-error: no such kernel
await gpu.kernels.daxpy(4, { x, y });
