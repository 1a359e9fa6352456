// Runs a function on each element of its arguments.

import { bindArguments, operandOf } from "./arguments.js";
import { HostArray, isShaped } from "./arrays.js";
import { ArgumentError, DeviceLimitError } from "./errors.js";
import { Refusal, about } from "./refusal.js";
import { GpuVec, Storage, storages } from "./resident.js";
import { flatten } from "./values.js";

export async function runMap(launcher, map, given, out) {
  const { queue } = launcher;
  const { name: title, parameters } = map;
  const values = bindArguments(map, given);
  const sized = (name, type, value) => ({
    name,
    data: about(`argument '${name}' of ${title}`, () => operandOf(queue, { type, rank: 1 }, value)),
  });
  const inputs = parameters.map(({ name, type, isBuffer }, index) =>
    isBuffer || !varies(type, values[index]) ? null : sized(name, type, values[index]),
  );
  const outputs = givenOutputs(map, out);
  const targets = outputs?.map((output, index) => sized("out", map.results[index], output)) ?? [];
  const count = commonCount(title, [...inputs.filter(Boolean), ...targets]);
  const results = outputs ?? map.results.map((type) => HostArray.zeros(type, [count]).data);

  // Shaders come with the fewest buffers first. A single value is repeated where the shader takes a buffer.
  const shader = launcher
    .runnable(map)
    .find(({ slots }) => inputs.every((input, i) => !input || slots[i].rank));
  if (!shader)
    throw new DeviceLimitError(`${title} would need more buffers for these arrays than a browser grants`);
  const copies = [];
  const prepared = parameters.map(({ name, type, isBuffer }, index) => {
    const value = values[index];
    if (isBuffer || shader.slots[index].rank === null) return value;
    if (!inputs[index]) {
      about(`argument '${name}' of ${title}`, () => flatten(type, value));
      queue.sizeFor(`argument '${name}' of ${title}`, type, count);
      return HostArray.filled(type, count, value);
    }
    const { data } = inputs[index];
    if (!targets.some((target) => (target.data.data ?? target.data) === (data.data ?? data))) return value;
    if (data instanceof HostArray) return data.data.slice();
    copies.push(copyOf(queue, data));
    return copies.at(-1);
  });
  const done = launcher.launch(title, shader, [count], [...prepared, ...results]);
  for (const copy of copies) copy.free();
  await done;
  return map.isTuple ? results : results[0];
}

/** An Array varies unless it is one value of the parameter's type. */
function varies(type, value) {
  if (!Array.isArray(value)) return storages.has(value) || ArrayBuffer.isView(value) || isShaped(value);
  try {
    flatten(type, value);
    return false;
  } catch (error) {
    if (error instanceof Refusal) return true;
    throw error;
  }
}

function givenOutputs({ name, results, isTuple }, out) {
  if (out === undefined) return null;
  if (!isTuple) return [out];
  if (Array.isArray(out) && out.length === results.length) return out;
  throw new ArgumentError(`${name} returns a tuple, so 'out' must be an Array of ${results.length} buffers`);
}

/** A flat array goes with any shape of its length. */
function commonCount(title, sized) {
  const first = sized.find(({ data }) => data.shape.length > 1) ?? sized[0];
  for (const { name, data } of sized) {
    if (
      data.shape.length > 1 ? String(data.shape) !== String(first.data.shape) : data.count !== first.data.count
    ) {
      throw new ArgumentError(
        `arguments '${first.name}' and '${name}' of ${title} have the shapes [${first.data.shape.join(", ")}] ` +
          `and [${data.shape.join(", ")}]; only single values are broadcast`,
      );
    }
  }
  return first?.data.count ?? 1;
}

/** WebGPU cannot bind one buffer for both reading and writing. */
function copyOf(queue, { type, shape, buffer }) {
  const copy = new Storage(queue, type, shape);
  const encoder = queue.device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, copy.buffer, 0, buffer.size);
  queue.device.queue.submit([encoder.finish()]);
  return new GpuVec(copy);
}
