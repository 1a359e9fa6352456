"""A bad call is refused before any work, with the Python host's kind of error."""

import pytest

from .browser import PageError

SETTING = """
const { saxpy, ramp, transpose, spread, resize, widen, advance } = gpu.kernels;
const x = new Float32Array(4), y = new Float32Array(4), ints = new Int32Array(4), wide = new BigInt64Array(1);
const inner = {flag: true, corners: [[0, 0, 0], [0, 0, 0]]};
const body = {mass: 1, position: [0, 0, 0], mood: 1, inner, serial: 0n};
const values = {out: new Float32Array(5), body, pair: [1, [[0, 0], [0, 0]]]};
const texel = gpu.texture("rgba32float", {width: 1, height: 1});
const textures = {image: new ImageData(1, 1), sampler: {}, out: texel};
const kept = gpu.zeros("f32", 4), freed = gpu.zeros("f32", 4);
freed.free();
"""
REFUSALS = {
    "saxpy({x, y})": "the extent of saxpy comes first",
    "saxpy(-1, {x, y})": "not -1",
    "saxpy(1.5, {x, y})": "not 1.5",
    "saxpy([1, 1, 1, 4], {x, y})": "not [1, 1, 1, 4]",
    "saxpy(4, x, y)": "saxpy({x, y, a}) takes its arguments by name",
    "saxpy(4, {x})": "is missing 'y'",
    "saxpy(4, {x, y, b: 1})": "has no parameter 'b'",
    "saxpy(5, {x, y})": "argument 'x' of saxpy holds 4 elements, but the extent is 5",
    "saxpy(3, {x: gust.independent(x), y})": "argument 'y' of saxpy holds 4 elements",
    "saxpy(4, {x: new Float64Array(4), y})": "an Array of f32 or a GpuVec, not a Float64Array",
    "saxpy(4, {x: gpu.zeros('i32', 4), y})": "must hold f32, but it holds i32",
    "saxpy(4, {x: [1, 2, '3', 4], y})": 'has an item at 2 that must be f32, not the string "3"',
    "saxpy(4, {x: null, y})": "not null",
    "saxpy(4, {x, y, a: true})": "argument 'a' of saxpy must be f32, not true",
    "saxpy(4, {x, y, a: 1e39})": "past the largest f32",
    "saxpy(4, {x, y: x})": "argument 'y' of saxpy is written, and shares memory with 'x'",
    "saxpy(3, {x: x.subarray(1), y: x.subarray(0, 3)})": "shares memory",
    "saxpy(4, {x: kept, y: kept})": "shares memory",
    "saxpy(1, {x: [1], y: Object.freeze([1])})": "the array is frozen",
    "saxpy(4, {x: freed, y})": "argument 'x' of saxpy has been freed",
    "saxpy(4, {x: (await gust.open({device: gpu.device})).zeros('f32', 4), y})": "belongs to another Gpu",
    "saxpy(1, {x: texel, y})": "must be a buffer of f32, not a texture of rgba32float",
    "ramp([4, 1], {x: ints, out: ints.slice()})": "its extent is one number",
    "ramp(4, {x: ints, out: gust.independent(ints.slice())})": "its output 'out' cannot be independent",
    "transpose([2, 2], {grid: ints, out: ints})": "must have 2 axes, but its shape is [4]",
    "transpose([2, 2], {grid: {data: ints, shape: [2, 3]}, out: ints})": "has the shape [2, 3], but holds 4",
    "advance(1, {bodies: [body], moves: x, by: body})": "holds 4 numbers, which is no whole number of Vec3",
    "advance(1, {bodies: [body], moves: [[1, 2, 3]], by: gpu.zeros('Body', 2)})": "must be one Body, not 2",
    "spread(1, {...values, body: {...body, mood: 2}})": "'mood' that is 2, which is not a value of Mood",
    "spread(1, {...values, body: {...body, inner: {}}})": "has a field 'flag' that must be bool, not undefined",
    "spread(1, {...values, body: {...body, position: [1, 2]}})": "Vec3, which has 3 items, but it has 2",
    "spread(1, {...values, pair: [2 ** 31, values.pair[1]]})": "outside the range of i32",
    "spread(1, {...values, pair: [0.5, values.pair[1]]})": "write Math.trunc(x)",
    "widen(1, {x: wide, k: 2 ** 60, total: wide.slice()})": "pass a BigInt",
    "widen(1, {x: wide, k: 2n ** 63n, total: wide.slice()})": "outside the range of i64",
    "resize(1, {...textures, sampler: {filter: 'cubic'}})": 'must have the filter "nearest" or "linear"',
    "resize(1, {...textures, image: kept})": "not a GpuVec",
    "resize(1, {...textures, out: new ImageData(1, 1)})": "must be {data, width, height} with a Float32Array",
    "gpu.maps.mix({a: x, b: [1, 2]})": "arguments 'a' and 'b' of mix have the shapes [4] and [2]",
    "gpu.maps.mix({a: 'one', b: x})": "argument 'a' of mix must be f32",
    "gpu.maps.mix({a: x, b: 1}, ints)": "argument 'out' of mix must be a Float32Array",
    "gpu.maps.split({n: ints, table: x}, y)": "'out' must be an Array of 2 buffers",
    "gpu.zeros('f64', 4)": "an element type is one of f32, ",
    "gpu.zeros('f32', -4)": "has the shape [-4]",
    "gpu.texture('r32float', {width: 0, height: 1})": "a width and a height of at least 1",
    "gpu.draw(texel, new OffscreenCanvas(1, 1))": "must be a GpuTexture of rgba8unorm",
    "kept.write([1, 2])": "holds 2 elements as [2], but must fill [4]",
    "freed.read()": "this GpuVec has been freed",
    "gust.open({capabilities: ['f64']})": 'capabilities is an Array of "subgroups" and "f16"',
}


@pytest.mark.parametrize("call", REFUSALS)
def test_a_bad_argument_is_refused(run, call):
    with pytest.raises(PageError, match=r"^ArgumentError: ") as caught:
        run(f"{SETTING} await {call}")
    assert REFUSALS[call] in str(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        "saxpy(2 ** 31, {x, y})",
        "saxpy([2 ** 20, 2 ** 20], {x, y})",
        "ramp(2 ** 26 + 1, {x: ints, out: ints})",
        "gpu.zeros('Vec4', 2 ** 30)",
        "gpu.zeros('f32', [2 ** 20, 2 ** 20])",
    ],
)
def test_a_size_past_the_limits_is_refused(run, call):
    with pytest.raises(PageError, match=r"^DeviceLimitError: "):
        run(f"{SETTING} await {call}")


def test_a_refused_call_changes_nothing(run):
    script = "await saxpy(4, {x: [1, 1, 1, 1], y: kept, a: null}).catch(() => {}); return kept.read()"
    assert run(SETTING + script).tolist() == [0, 0, 0, 0]


def test_a_closed_gpu_says_so(run):
    with pytest.raises(PageError, match="DeviceError: this Gpu has been closed"):
        run(f"{SETTING} gpu.close(); await saxpy(4, {{x, y}})")


def test_a_lost_device_says_so(run):
    script = """
    const other = await gust.open(), kept = other.zeros("f32", 4);
    other.device.destroy();
    await other.device.lost;
    await kept.read();
    """
    with pytest.raises(PageError, match="DeviceLostError"):
        run(script)


def test_a_fault_that_webgpu_finds_is_an_error_and_not_zeros(run):
    with pytest.raises(PageError, match="DeviceError: WebGPU refused a read"):
        run(f"{SETTING} kept.buffer.destroy(); await kept.read()")
