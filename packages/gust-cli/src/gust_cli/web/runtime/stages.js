// Carries out a pipeline's commands. A stage is one submission, and ends with a read or with the result.

import { roundUp } from "./arrays.js";
import { ArgumentError, DeviceLimitError } from "./errors.js";
import { OPERATIONS } from "./formulas.js";
import { checkLimits } from "./pipelines.js";
import { grouped } from "./refusal.js";
import { decodeReport } from "./reports.js";

const BLOCK_ALIGNMENT = 256;
const FOLDS = { min: "minimum", max: "maximum", and: "bitwise_and", or: "bitwise_or", xor: "bitwise_xor" };

const commandBytes = new WeakMap();

export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

/** Scratch that the latest call gave back, by its size. A call at every frame then allocates nothing. */
export class Spares {
  #old = new Map();
  #new = new Map();

  constructor(queue) {
    this.queue = queue;
  }

  take(size) {
    return this.#new.get(size)?.pop() ?? this.#old.get(size)?.pop() ?? this.queue.allocate(size);
  }

  give(buffer) {
    if (!this.#new.has(buffer.size)) this.#new.set(buffer.size, []);
    this.#new.get(buffer.size).push(buffer);
  }

  endCall() {
    for (const buffer of [...this.#old.values()].flat()) buffer.destroy();
    [this.#old, this.#new] = [this.#new, new Map()];
  }
}

/** `buffers` holds the GPUBuffers by the pipeline's numbers, and `written` collects the numbers of some. */
export class Stage {
  #temporaries = [];
  #blocks = null;

  constructor(launcher, numbers, buffers, spares, written) {
    Object.assign(this, { launcher, queue: launcher.queue, numbers, buffers, spares, written });
  }

  /** Scratch is given back after its last use, unless `keeps` wants it. */
  record(encoder, fetch, commands, keeps) {
    Object.assign(this, { encoder, fetch });
    const launches = commands.filter(([name]) => name === "launch");
    const size = launches.reduce((total, [, , shader]) => total + this.#blockSize(shader), 0);
    const { UNIFORM, COPY_DST } = GPUBufferUsage;
    if (size) this.#blocks = { buffer: this.#temporary(size, UNIFORM | COPY_DST), bytes: new Uint8Array(size), used: 0 };
    const lastUses = new Map(commands.flatMap(([, places], at) => places.map(([buffer]) => [buffer, at])));
    for (const [at, command] of commands.entries()) {
      const [name, places, ...rest] = command;
      this[name](places, command, ...rest);
      for (const [buffer] of places) {
        if (lastUses.get(buffer) === at && this.buffers[buffer] && !keeps(buffer)) {
          this.spares.give(this.buffers[buffer]);
          this.buffers[buffer] = null;
        }
      }
    }
    if (size) this.queue.device.queue.writeBuffer(this.#blocks.buffer, 0, this.#blocks.bytes);
  }

  /** Once the stage has been submitted. */
  release() {
    for (const buffer of this.#temporaries) buffer.destroy();
  }

  allocate([[buffer, formula]]) {
    const size = this.numbers.size(formula);
    if (size > this.queue.maxBytes) {
      throw new DeviceLimitError(
        `${this.numbers.title} needs a buffer of ${grouped(size)} bytes, which is past this device's limit of ` +
          `${grouped(this.queue.maxBytes)}; split the data`,
      );
    }
    this.buffers[buffer] = this.spares.take(size);
  }

  clear([[buffer, offset, size]]) {
    this.encoder.clearBuffer(this.#target(buffer), this.numbers.size(offset), this.numbers.size(size));
  }

  copy([[source, start, size], [target, offset]]) {
    const [from, to, bytes] = [start, offset, size].map((formula) => this.numbers.size(formula));
    this.encoder.copyBufferToBuffer(this.buffers[source], from, this.#target(target), to, bytes);
  }

  write([[buffer, offset, size]], command, text, holes) {
    const pattern = this.#filled(command, text, holes);
    const bytes = new Uint8Array(this.numbers.size(size));
    bytes.set(pattern.subarray(0, bytes.length));
    for (let done = pattern.length; done < bytes.length; done *= 2) bytes.copyWithin(done, 0, done);
    const staging = this.#temporary(bytes.length, GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST);
    this.queue.write(staging, bytes);
    this.encoder.copyBufferToBuffer(staging, 0, this.#target(buffer), this.numbers.size(offset), bytes.length);
  }

  launch(places, command, number, axes, text, holes) {
    const { launcher, numbers } = this;
    const { report, shaders } = launcher.program;
    const shader = shaders[number];
    checkLimits(this.queue.device, shader.name, shader);
    const extent = axes.map((formula) => numbers.size(formula));
    if (extent.includes(0)) return;
    const resources = places.map(([buffer, offset, formula], index) => {
      const { stride, writable } = shader.bindings[index];
      const size = roundUp(roundUp(numbers.size(formula), stride), 4);
      // WebGPU cannot bind nothing, so an empty buffer becomes one element that nothing else uses.
      if (!size) return { buffer: this.#temporary(roundUp(stride, 4)) };
      return { buffer: writable ? this.#target(buffer) : this.buffers[buffer], offset: numbers.size(offset), size };
    });
    if (shader.sites.length) resources.push({ buffer: this.#temporary(4 * report.words) });
    if (shader.faultSites.length) resources.push({ buffer: launcher.launchedRecord(shader).buffer });
    const { buffer, bytes, used } = this.#blocks;
    bytes.set(this.#filled(command, text, holes), used);
    this.#blocks.used += this.#blockSize(number);
    launcher.pipeline(shader.name, shader).encode(this.encoder, extent, resources, { buffer, offset: used, size: shader.blockBytes });
    if (shader.sites.length) {
      this.fetch(resources[places.length].buffer, (data) => decodeReport(data, shader.sites, report, launcher.print));
    }
  }

  /** Each leaf of one element, or its fold over several, becomes a variable. */
  read([[buffer, offset, formula]], command, step, size, leaves, fold) {
    const [first, count] = [this.numbers.size(offset), this.numbers.size(formula)];
    const start = first - (first % 4);
    const part = this.#temporary(roundUp(first - start + (count - 1) * step + size, 4));
    this.encoder.copyBufferToBuffer(this.buffers[buffer], start, part, 0, Math.min(part.size, this.buffers[buffer].size - start));
    this.fetch(part, (data) => {
      const view = new DataView(data, first - start);
      for (const [at, kind] of leaves) {
        const items = Array.from({ length: count }, (_, index) => view[`get${kind}`](index * step + at, true));
        const exact = kind === "Float32" ? items : items.map(BigInt);
        this.numbers.reads.push(exact.reduce(OPERATIONS[FOLDS[fold] ?? fold] ?? ((a) => a)));
      }
    });
  }

  #target(buffer) {
    this.written.add(buffer);
    return this.buffers[buffer];
  }

  #blockSize(shader) {
    return roundUp(this.launcher.program.shaders[shader].blockBytes, BLOCK_ALIGNMENT);
  }

  #temporary(size, usage) {
    const buffer = usage ? this.queue.device.createBuffer({ size, usage }) : this.queue.allocate(size);
    this.#temporaries.push(buffer);
    return buffer;
  }

  #filled(command, text, holes) {
    if (!commandBytes.has(command)) commandBytes.set(command, fromBase64(text));
    if (!holes.length) return commandBytes.get(command);
    const view = new DataView(commandBytes.get(command).slice().buffer);
    for (const [offset, kind, formula] of holes) {
      const value = this.numbers.value(formula);
      view[`set${kind}`](offset, kind.startsWith("Big") ? value : Number(value), true);
      if (kind !== "Float32" && BigInt(view[`get${kind}`](offset, true)) !== value) {
        throw new ArgumentError(`in ${this.numbers.title}, ${value} is outside the range of an ${kind}`);
      }
    }
    return new Uint8Array(view.buffer);
  }
}
