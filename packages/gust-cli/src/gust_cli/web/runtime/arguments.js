// The argument rules. Everything here happens before any work, so a refused call changes nothing.

import { HostArray, MAX_COUNT, holdsFormat, isSize, product } from "./arrays.js";
import { ArgumentError, DeviceLimitError } from "./errors.js";
import { Refusal, about, counted, describe, grouped } from "./refusal.js";
import { storages } from "./resident.js";
import { flatten, unflatten, writeWords } from "./values.js";

const MAX_INVOCATIONS = 2 ** 32;

export class Independent {
  constructor(buffer) {
    this.buffer = unwrapped(buffer);
  }
}

export const unwrapped = (value) => (value instanceof Independent ? value.buffer : value);

export function checkedExtent(title, extent) {
  const sizes = Array.isArray(extent) ? [...extent] : [extent];
  if (sizes.length < 1 || sizes.length > 3 || !sizes.every(isSize)) {
    const shown = Array.isArray(extent) ? `[${sizes.slice(0, 4).map(describe).join(", ")}]` : describe(extent);
    throw new ArgumentError(`the extent of ${title} comes first and is n, [x, y] or [x, y, z], not ${shown}`);
  }
  if (Math.max(...sizes) > MAX_COUNT || product(sizes) > MAX_INVOCATIONS) {
    throw new DeviceLimitError(
      `the extent of ${title} is past the limits of ${grouped(MAX_COUNT)} an axis and ` +
        `${grouped(MAX_INVOCATIONS)} in all; split the work into several dispatches`,
    );
  }
  return sizes;
}

/** One value for each parameter, in order. */
export function bindArguments({ name: title, parameters }, given = {}) {
  const names = parameters.map(({ name }) => name);
  const signature = `${title}({${names.join(", ")}})`;
  if (Object(given) !== given || Array.isArray(given) || ArrayBuffer.isView(given)) {
    throw new ArgumentError(`${signature} takes its arguments by name in one object, not ${describe(given)}`);
  }
  const unknown = Object.keys(given).find((key) => !names.includes(key));
  if (unknown !== undefined) throw new ArgumentError(`${signature} has no parameter '${unknown}'`);
  return parameters.map(({ name, type, otherwise }) => {
    if (Object.hasOwn(given, name) && given[name] !== undefined) return given[name];
    if (!otherwise) throw new ArgumentError(`${signature} is missing '${name}'`);
    const leaves = type.leaves.map(({ scalar }, index) =>
      (scalar.bytes === 8 ? BigInt : Number)(otherwise[index]),
    );
    return unflatten(type, () => leaves.shift());
  });
}

/** Whether a shader was built for this kind of argument. It may still be refused. */
export function suits(slot, value) {
  if (!slot.format) return slot.rank !== 1 || slot.hasShape || !(value instanceof Independent);
  const storage = storages.get(value);
  return storage ? storage.format === slot.format : holdsFormat(value, slot.format);
}

/** Gives the block of scalars, and for each buffer its slot, its `data`, and its `bytes` if they are the page's. */
export function checkArguments(queue, title, shader, extent, values) {
  const block = new DataView(new ArrayBuffer(shader.blockBytes));
  const operands = [];
  let offset = 0;
  const putSizes = (sizes) => {
    sizes.forEach((size, axis) => block.setInt32(offset + 4 * axis, size, true));
    offset += 4 * sizes.length;
  };
  putSizes([...extent, 1, 1].slice(0, 3));
  for (const [index, slot] of shader.slots.entries()) {
    const [subject, value] = [`argument '${slot.name}' of ${title}`, values[index]];
    about(subject, () => {
      if (slot.rank === null) {
        offset = writeWords(block, offset, slot.type, flatten(slot.type, value));
        return;
      }
      const data = operandOf(queue, slot, unwrapped(value));
      checkOperand(slot, data, value instanceof Independent ? null : product(extent));
      const size = queue.sizeFor(subject, slot.type, data.count);
      const bytes = data instanceof HostArray && slot.needsContents ? data.pack() : null;
      operands.push({ slot, data, size, bytes });
      if (slot.hasShape) putSizes(slot.rank > 1 ? data.shape : [data.count]);
    });
  }
  checkOverlaps(title, operands);
  return { block, operands };
}

/** A `Storage` or a `HostArray`. */
export function operandOf(queue, { type, rank, format }, value, isPipeline = false) {
  if (value instanceof HostArray) return value;
  const storage = storages.get(value)?.usableBy(queue, isPipeline);
  if (!storage && format) return HostArray.ofImage(format, value);
  if (!storage && rank === 0) flatten(type, value);
  if (!storage) return HostArray.of(type, rank === 0 ? [value] : value);
  if (storage.format !== format) {
    const wanted = format ? `a texture of ${format.name}` : `a buffer of ${type.name}`;
    throw new Refusal(
      `must be ${wanted}, not ${storage.format ? `a texture of ${storage.format.name}` : "a GpuVec"}`,
    );
  }
  // An enum is an i32.
  if (storage.type !== type && !(type.scalar && type.scalar === storage.type.scalar)) {
    throw new Refusal(`must hold ${type.name}, but it holds ${storage.type.name}`);
  }
  return storage;
}

function checkOperand(slot, { count, shape, data }, invocations) {
  if (slot.rank === 0 && count !== 1) throw new Refusal(`must be one ${slot.type.name}, not ${grouped(count)}`);
  if (slot.rank > 1 && shape.length !== slot.rank) {
    const remedy = shape.length === 1 ? "; pass {data, shape}" : "";
    throw new Refusal(`must have ${slot.rank} axes, but its shape is [${shape.join(", ")}]${remedy}`);
  }
  if (slot.rank === 1 && !slot.independent && invocations !== null && count !== invocations) {
    throw new Refusal(
      `holds ${counted(count, "element")}, but the extent is ${grouped(invocations)}; if you mean it, ` +
        `pass independent(x), or declare the kernel with independent=("${slot.name}",)`,
    );
  }
  if (slot.writes && Array.isArray(data) && Object.isFrozen(data)) {
    throw new Refusal("is written, but the array is frozen; pass a copy");
  }
}

function checkOverlaps(title, operands) {
  for (const written of operands.filter(({ slot }) => slot.writes)) {
    const shares = ({ data }) => data.constructor === written.data.constructor && data.overlaps(written.data);
    const other = operands.find((operand) => operand !== written && shares(operand));
    if (other) {
      throw new ArgumentError(
        `argument '${written.slot.name}' of ${title} is written, and shares memory with '${other.slot.name}'; ` +
          "pass a copy of one of them",
      );
    }
  }
}
