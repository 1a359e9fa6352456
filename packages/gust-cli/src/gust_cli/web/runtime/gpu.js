// A device with the program's kernels on it.

import { HostArray, checkedShape, imageShape } from "./arrays.js";
import { Painter } from "./canvas.js";
import { ArgumentError, NoAdapterError } from "./errors.js";
import { Launcher } from "./launcher.js";
import { runMap } from "./maps.js";
import { byName } from "./program.js";
import { Queue } from "./queue.js";
import { Refusal, about, describe } from "./refusal.js";
import { Player, inflateState } from "./replay.js";
import { GpuTexture, GpuVec, Storage, storages } from "./resident.js";

const FEATURES = { subgroups: "subgroups", f16: "shader-f16" };
const LIMITS = ["maxBufferSize", "maxStorageBufferBindingSize"];

const printToConsole = (text) => console.log(text.replace(/\n$/, ""));

export async function openGpu(program, options = {}) {
  const { capabilities = Object.keys(FEATURES), print = printToConsole } = options;
  if (!Array.isArray(capabilities) || !capabilities.every((name) => Object.hasOwn(FEATURES, name))) {
    throw new ArgumentError(
      `capabilities is an Array of "subgroups" and "f16", not ${JSON.stringify(capabilities)}`,
    );
  }
  const wanted = capabilities.filter((name) => name !== "f16" || globalThis.Float16Array);
  const device = options.device ?? (await requestDevice(program, wanted, options.powerPreference));
  const offered = new Set(wanted.filter((name) => device.features.has(FEATURES[name])));
  const launcher = new Launcher(new Queue(device), program, offered, print);
  return new Gpu(launcher, new Player(launcher, await inflateState(program)), !options.device);
}

async function requestDevice(program, capabilities, powerPreference = "high-performance") {
  if (!globalThis.navigator?.gpu) {
    throw new NoAdapterError(
      "there is no WebGPU here; use a browser that has it, on a page from https or localhost",
    );
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference });
  if (!adapter) throw new NoAdapterError("this browser has WebGPU, but offers no adapter");
  const needs = [...program.kernels, ...program.maps, program].flatMap(({ shaders }) =>
    shaders.flatMap(({ needs }) => needs),
  );
  const limits = [...LIMITS, ...needs.map(({ limit }) => limit)];
  return adapter.requestDevice({
    requiredFeatures: capabilities.map((name) => FEATURES[name]).filter((name) => adapter.features.has(name)),
    requiredLimits: Object.fromEntries(limits.map((name) => [name, adapter.limits[name]])),
  });
}

class Gpu {
  #queue;
  #program;
  #painter;
  #ownsDevice;

  constructor(launcher, player, ownsDevice) {
    const { queue, program, capabilities } = launcher;
    [this.#queue, this.#program, this.#painter, this.#ownsDevice] = [
      queue,
      program,
      new Painter(queue),
      ownsDevice,
    ];
    this.device = queue.device;
    this.capabilities = new Set(capabilities);
    this.kernels = byName(
      program.kernels,
      (kernel) => (extent, given) => launcher.dispatch(kernel, extent, given),
    );
    this.maps = byName(program.maps, (map) => (given, out) => runMap(launcher, map, given, out));
    this.pipelines = byName(program.pipelines, (pipeline) =>
      Object.assign((given) => player.call(pipeline, given, false), {
        resident: (given) => player.call(pipeline, given, true),
      }),
    );
  }

  zeros(element, shape) {
    const type = named("an element type", this.#program.types, element);
    return new GpuVec(
      new Storage(
        this.#queue,
        type,
        about("the buffer", () => checkedShape(shape)),
      ),
    );
  }

  upload(element, data) {
    const type = named("an element type", this.#program.types, element);
    return about("the data for upload", () => new GpuVec(this.#stored(HostArray.of(type, data))));
  }

  texture(name, image) {
    const format = named("a texture's format", this.#program.formats, name);
    return about("the image for texture", () => {
      if (image?.data !== undefined)
        return new GpuTexture(this.#stored(HostArray.ofImage(format, image), format));
      return new GpuTexture(new Storage(this.#queue, format.type, imageShape(image), format));
    });
  }

  async draw(texture, canvas) {
    const storage = about("the texture for draw", () => {
      if (storages.get(texture)?.format?.name !== "rgba8unorm")
        throw new Refusal("must be a GpuTexture of rgba8unorm");
      return storages.get(texture).usableBy(this.#queue);
    });
    await this.#painter.draw(storage, canvas);
  }

  async synchronize() {
    if (this.#queue.launched.size) await this.#queue.submit("a wait", () => {}, true);
    await this.device.queue.onSubmittedWorkDone();
    this.#queue.requireOpen();
  }

  close() {
    this.#queue.close();
    if (this.#ownsDevice) this.device.destroy();
  }

  #stored(host, format) {
    const bytes = host.pack();
    const storage = new Storage(this.#queue, host.type, host.shape, format);
    this.#queue.write(storage.buffer, bytes);
    return storage;
  }
}

function named(what, table, name) {
  if (table.has(name)) return table.get(name);
  throw new ArgumentError(`${what} is one of ${[...table.keys()].join(", ")}, not ${describe(name)}`);
}
