// Data in the page's own memory: which arrays are buffers and images, and their bytes on the device.

import { DeviceLimitError } from "./errors.js";
import { Refusal, counted, describe, grouped, inPart, withArticle } from "./refusal.js";
import { flatten, unflatten } from "./values.js";

export const MAX_COUNT = 2 ** 31 - 1;

export const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
export const roundUp = (value, multiple) => Math.ceil(value / multiple) * multiple;
export const isSize = (value) => Number.isInteger(value) && value >= 0;
export const isShaped = (value) => Object(value) === value && "data" in value && "shape" in value;

// Unlike `instanceof`, this knows an array that another frame made.
const arrayName = (value) => (ArrayBuffer.isView(value) ? value[Symbol.toStringTag] : undefined);

/** An array with its element type and its shape in elements. Making one checks all but the items' values. */
export class HostArray {
  constructor(type, data, shape) {
    const count = Array.isArray(data) ? data.length : data.byteLength / type.stride;
    if (!Number.isInteger(count)) {
      throw new Refusal(`holds ${counted(data.length, "number")}, which is no whole number of ${type.name}`);
    }
    Object.assign(this, { type, data, shape: checkedShape(shape ?? count), count });
    if (product(this.shape) !== count) {
      throw new Refusal(`has the shape [${this.shape.join(", ")}], but holds ${counted(count, "element")}`);
    }
  }

  /** From a typed array, an array of values, or either as `{data, shape}`. */
  static of(type, value) {
    const [data, shape] = isShaped(value) ? [value.data, value.shape] : [value];
    // An ImageData's bytes are as good as any.
    if (!Array.isArray(data) && !(type.array && arrayName(data)?.replace("Clamped", "") === type.array)) {
      const typed = type.array ? `${withArticle(type.array)}, ` : "";
      throw new Refusal(`must be ${typed}an Array of ${type.name} or a GpuVec, not ${describe(data)}`);
    }
    return new HostArray(type, data, shape);
  }

  /** From `{data, width, height}`, such as an `ImageData`. */
  static ofImage(format, image) {
    if (!holdsFormat(image, format)) {
      const found = image?.data === undefined ? describe(image) : `one of ${describe(image.data)}`;
      throw new Refusal(`must be {data, width, height} with ${withArticle(format.arrays[0])}, not ${found}`);
    }
    return new HostArray(format.type, image.data, imageShape(image));
  }

  static zeros(type, shape) {
    const count = product(shape);
    const data = type.array ? new globalThis[type.array](count * type.leaves.length) : new Array(count);
    return new HostArray(type, data, shape);
  }

  static filled(type, count, value) {
    const bytes = new Uint8Array(count * type.stride);
    if (count) bytes.set(new HostArray(type, [value]).pack());
    for (let done = type.stride; done < bytes.length; done *= 2) bytes.copyWithin(done, 0, done);
    return new HostArray(type, bytes);
  }

  pack() {
    const { type, data } = this;
    if (!Array.isArray(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    const view = new DataView(new ArrayBuffer(this.count * type.stride));
    for (let index = 0; index < this.count; index++) {
      try {
        const leaves = flatten(type, data[index]);
        type.leaves.forEach(({ set, offset }, leaf) =>
          view[set](index * type.stride + offset, leaves[leaf], true),
        );
      } catch (error) {
        throw inPart(`an item at ${index}`, error);
      }
    }
    return new Uint8Array(view.buffer);
  }

  /** Replaces the contents from the start of an ArrayBuffer. */
  unpack(buffer) {
    const { type, data } = this;
    if (!Array.isArray(data)) return this.pack().set(new Uint8Array(buffer, 0, data.byteLength));
    const view = new DataView(buffer);
    for (let index = 0; index < this.count; index++) {
      const leaves = type.leaves.map(({ get, offset }) => view[get](index * type.stride + offset, true));
      let leaf = 0;
      data[index] = unflatten(type, () => leaves[leaf++]);
    }
  }

  overlaps(other) {
    const [a, b] = [this.data, other.data];
    if (Array.isArray(a) || a.buffer !== b.buffer) return a === b;
    return (
      Math.max(a.byteOffset, b.byteOffset) < Math.min(a.byteOffset + a.byteLength, b.byteOffset + b.byteLength)
    );
  }
}

export function checkedShape(shape) {
  const sizes = Array.isArray(shape) ? [...shape] : [shape];
  if (!sizes.every(isSize))
    throw new Refusal(`has the shape [${sizes.join(", ")}], which is not of whole numbers`);
  if (Math.max(product(sizes), ...sizes) > MAX_COUNT) {
    throw new DeviceLimitError(
      `the shape [${sizes.join(", ")}] is past the limit of ${grouped(MAX_COUNT)} elements`,
    );
  }
  return sizes;
}

export const holdsFormat = (image, format) => format.arrays.includes(arrayName(image?.data));

export function imageShape(image) {
  const shape = [image?.height, image?.width];
  if (!shape.every((size) => isSize(size) && size > 0)) {
    throw new Refusal(`must have a width and a height of at least 1, not ${shape[1]} and ${shape[0]}`);
  }
  return checkedShape(shape);
}
