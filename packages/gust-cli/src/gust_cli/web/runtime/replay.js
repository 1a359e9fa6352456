// Calls a pipeline: checks the arguments, picks the recorded path that they lead along, and runs its stages.

import { bindArguments, operandOf } from "./arguments.js";
import { HostArray, isShaped, product } from "./arrays.js";
import { ArgumentError } from "./errors.js";
import { Evaluation } from "./formulas.js";
import { Refusal, about } from "./refusal.js";
import { GpuTexture, GpuVec, Storage, storages } from "./resident.js";
import { Spares, Stage, fromBase64 } from "./stages.js";
import { flatten } from "./values.js";

/** The contents that the module's top level left in each of its arrays, or null for zeros. */
export function inflateState({ state }) {
  const inflate = (text) =>
    new Response(new Blob([fromBase64(text)]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  return Promise.all(state.map(({ deflated }) => (deflated ? inflate(deflated) : null)));
}

export class Player {
  #state = [];
  #spares = new Map();
  // The latest call that has had to wait with work still to give, and those behind it.
  #waiting = null;

  constructor(launcher, contents) {
    Object.assign(this, { launcher, queue: launcher.queue, contents });
  }

  async call(pipeline, given, resident) {
    const call = new PipelineCall(this, pipeline, given, resident);
    const earlier = this.#waiting;
    // With no earlier call and no read, all the work is given before this returns.
    const done = earlier ? earlier.then(() => call.run()) : call.run();
    if (call.hasGivenAll) return done;
    const held = [...call.residents, this];
    for (const each of held) each.holders = (each.holders ?? 0) + 1;
    const settled = (this.#waiting = done.catch(() => {}));
    try {
      return await done;
    } finally {
      for (const each of held) each.holders--;
      if (this.#waiting === settled) this.#waiting = null;
    }
  }

  state(index) {
    if (!this.#state[index]) {
      this.#state[index] = this.queue.allocate(this.launcher.program.state[index].size);
      if (this.contents[index]) this.queue.write(this.#state[index], new Uint8Array(this.contents[index]));
      this.contents[index] = null;
    }
    return this.#state[index];
  }

  spares(pipeline) {
    if (!this.#spares.has(pipeline)) this.#spares.set(pipeline, new Spares(this.queue));
    return this.#spares.get(pipeline);
  }
}

class PipelineCall {
  hasGivenAll = false;
  #written = new Set();

  /** Checks the arguments, and copies the page's arrays. */
  constructor(player, pipeline, given, resident) {
    const { queue } = player;
    const { name: title, parameters } = pipeline;
    Object.assign(this, { player, queue, pipeline, resident, spares: player.spares(pipeline) });
    const lengths = new Map();
    const values = bindArguments(pipeline, given);
    this.operands = [];
    const inputs = parameters.map((parameter, index) =>
      about(`argument '${parameter.name}' of ${title}`, () => {
        if (!parameter.shape) return exactLeaves(parameter.type, values[index]);
        const { type, format } = parameter;
        const data = storages.get(values[index])?.usableBy(queue, true);
        this.operands[index] = operandOf(queue, { type, rank: 1, format }, values[index], true);
        const isFlat = !data && !format && !isShaped(values[index]);
        return shapeOf(parameter, this.operands[index], isFlat, lengths).map(BigInt);
      }),
    );
    this.numbers = new Evaluation(title, pipeline.formulas, inputs);
    this.residents = this.operands.filter((data) => data instanceof Storage);
    this.paths = this.#fitting(pipeline.paths, 0);
    const packed = this.operands.map((data, index) =>
      about(`argument '${parameters[index].name}' of ${title}`, () => {
        if (data instanceof Storage) return null;
        return { size: queue.sizeFor(`an argument of ${title}`, data.type, data.count), bytes: data.pack() };
      }),
    );
    this.uploads = packed.map((each) => {
      const buffer = each && queue.allocate(each.size);
      if (each) queue.write(buffer, each.bytes);
      return buffer;
    });
  }

  async run() {
    const { pipeline, queue, player } = this;
    this.buffers = pipeline.buffers.map(([kind, index]) => {
      if (kind === "argument") return this.uploads[index] ?? this.operands[index].buffer;
      return kind === "state" ? player.state(index) : null;
    });
    try {
      for (let at = 0; ; at += 2) {
        const [path] = (this.paths = at ? this.#fitting(this.paths, at) : this.paths);
        const outcome = path.length === at + 3 ? pipeline.outcomes[path.at(-1)] : null;
        const kept = outcome && new Set(arraysOf(outcome).map(([, buffer]) => buffer));
        const keeps = (buffer) => !kept || kept.has(buffer) || pipeline.buffers[buffer][0] !== "scratch";
        const commands = pipeline.commandLists[path[at + 1]].map((index) => pipeline.commands[index]);
        const stage = new Stage(player.launcher, this.numbers, this.buffers, this.spares, this.#written);
        let result;
        const done = queue.submit(pipeline.name, (encoder, fetch) => {
          stage.record(encoder, fetch, commands, keeps);
          this.#checkOverlaps();
          if (outcome) result = this.#result(outcome, fetch);
          if (outcome) this.#fetchArguments(fetch);
        });
        stage.release();
        if (outcome) this.#finish();
        await done;
        if (outcome) return result;
      }
    } finally {
      this.#finish();
    }
  }

  /** The paths whose guards hold for this stage. All that is left of them gives the same commands. */
  #fitting(paths, at) {
    const { name, guards, guardLists, outcomes } = this.pipeline;
    const verdicts = [];
    const holds = (list) =>
      (verdicts[list] ??= guardLists[list].every((each) => this.numbers.value(guards[each][0]) === guards[each][1]));
    const found = paths.filter((path) => holds(path[at]));
    if (!found.length) {
      const numbers = this.numbers.inputs.flat().join(", ");
      throw new ArgumentError(
        `${name} was recorded for no such lengths or values (${numbers}); ` +
          "check them in Python, and if they are right, fix those lengths with shapes=",
      );
    }
    const [kind, parts] = outcomes[found[0].at(-1)];
    if (kind === "error" && found[0].length === at + 3) throw new ArgumentError(`in ${name}: ${this.#text(parts)}`);
    return found.filter((path) => path[at + 1] === found[0][at + 1]);
  }

  #text(parts) {
    return parts.map((part) => (typeof part === "string" ? part : this.numbers.value(part))).join("");
  }

  #checkOverlaps() {
    const { name, buffers, parameters } = this.pipeline;
    for (const written of this.#written) {
      const [kind, index] = buffers[written];
      const own = kind === "argument" && this.operands[index];
      const shares = (data) => data.constructor === own.constructor && data.overlaps(own);
      const isTwice =
        this.buffers.some((buffer, other) => buffer && other !== written && buffer === this.buffers[written]) ||
        (own && this.operands.some((data, other) => other !== index && shares(data)));
      if (kind !== "scratch" && isTwice) {
        const what = own ? `argument '${parameters[index].name}'` : "an array of the module";
        throw new ArgumentError(`${name} writes ${what}, which shares memory with another; pass a copy`);
      }
    }
  }

  #fetchArguments(fetch) {
    for (const written of this.#written) {
      const [kind, index] = this.pipeline.buffers[written];
      if (kind === "argument" && this.uploads[index]) fetch(this.uploads[index], (bytes) => this.operands[index].unpack(bytes));
    }
  }

  /** An array of the page's is filled once the work is done. */
  #result([kind, detail, ...rest], fetch) {
    switch (kind) {
      case "constant":
        return detail ?? undefined;
      case "bigint":
        return this.numbers.value(detail);
      case "number":
        return this.#number(this.numbers.value(detail));
      case "tuple":
        return detail.map((item) => this.#result(item, fetch));
      case "object":
        return Object.fromEntries(detail.map(([key, item]) => [key, this.#result(item, fetch)]));
    }
    return this.#array(detail, ...rest, fetch);
  }

  #number(value) {
    if (typeof value !== "bigint" || Number.isSafeInteger(Number(value))) return Number(value);
    throw new ArgumentError(`${this.pipeline.name} gives ${value}, which a number cannot hold; return np.int64(x)`);
  }

  #array(number, element, formatName, axes, fetch) {
    const { types, formats } = this.player.launcher.program;
    const format = formats.get(formatName);
    const [type, buffer] = [format?.type ?? types.get(element), this.buffers[number]];
    const shape = axes.map((formula) => this.numbers.size(formula));
    if (this.resident) {
      const isState = this.pipeline.buffers[number][0] === "state";
      const storage = new Storage(this.queue, type, shape, format, buffer);
      if (isState) storage.owner = this.player;
      else this.buffers[number] = null;
      return format ? new GpuTexture(storage) : new GpuVec(storage);
    }
    const data = format ? new globalThis[format.arrays[0]](product(shape) * format.channels) : HostArray.zeros(type, shape).data;
    fetch(buffer, (bytes) => new HostArray(type, data, shape).unpack(bytes));
    if (format) return { data, width: shape[1], height: shape[0] };
    return shape.length === 1 ? data : { data, shape };
  }

  #finish() {
    if (this.hasGivenAll) return;
    this.hasGivenAll = true;
    for (const [number, buffer] of this.buffers.entries()) {
      if (buffer && this.pipeline.buffers[number][0] === "scratch") this.spares.give(buffer);
    }
    for (const buffer of this.uploads) buffer?.destroy();
    this.spares.endCall();
  }
}

function exactLeaves(type, value) {
  return flatten(type, value).map((leaf, at) => (type.leaves[at].scalar.kind === "float" ? leaf : BigInt(leaf)));
}

function arraysOf(outcome) {
  const [kind, detail] = outcome;
  if (kind === "tuple") return detail.flatMap(arraysOf);
  if (kind === "object") return detail.flatMap(([, item]) => arraysOf(item));
  return kind === "array" ? [outcome] : [];
}

/** A flat array takes the declared shape, if that leaves one length open. `lengths` has the named ones so far. */
function shapeOf({ name, shape: declared }, { shape, count }, isFlat, lengths) {
  const known = declared.map((axis) => (typeof axis === "number" ? axis : lengths.get(axis)?.length));
  const open = known.filter((length) => length === undefined).length;
  if (isFlat && declared.length > 1 && open <= 1) {
    const rest = product(known.map((length) => length ?? 1));
    const guess = known.map((length) => length ?? (rest ? count / rest : 0));
    if (guess.every(Number.isInteger) && product(guess) === count) shape = guess;
  }
  const wanted = declared.map((axis, at) => known[at] ?? axis ?? "any");
  const fits = (length, at) => {
    const axis = declared[at];
    if (typeof axis === "string" && !lengths.has(axis)) lengths.set(axis, { length, name });
    return axis === null || length === (lengths.get(axis)?.length ?? axis);
  };
  if (shape.length === declared.length && shape.every(fits)) return shape;
  const other = declared.map((axis) => lengths.get(axis)?.name).find((each) => each && each !== name);
  const remedy = other ? `, to go with '${other}'` : isFlat && open > 1 ? "; pass {data, shape}" : "";
  throw new Refusal(`has the shape [${shape.join(", ")}], but must have [${wanted.join(", ")}]${remedy}`);
}
