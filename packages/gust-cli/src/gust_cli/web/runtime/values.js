// Checks a JavaScript value against a kernel type, and turns it to and from its leaves, which are its scalars.

import { Refusal, describe, inPart } from "./refusal.js";

// No DataView knows bf16, which is the upper half of an f32.
const SINGLE = new Float32Array(1);
const SINGLE_BITS = new Uint32Array(SINGLE.buffer);

function toBfloatBits(value) {
  SINGLE[0] = value;
  return Number.isNaN(value) ? 0x7fc0 : (SINGLE_BITS[0] + 0x7fff + ((SINGLE_BITS[0] >>> 16) & 1)) >>> 16;
}

function fromBfloatBits(bits) {
  SINGLE_BITS[0] = bits << 16;
  return SINGLE[0];
}

const SCALARS = {
  bool: { view: "Uint32", bytes: 4 },
  i32: { view: "Int32", bytes: 4, low: -(2 ** 31), high: 2 ** 31 - 1 },
  u32: { view: "Uint32", bytes: 4, low: 0, high: 2 ** 32 - 1 },
  i64: { view: "BigInt64", bytes: 8, low: -(2n ** 63n), high: 2n ** 63n - 1n },
  u64: { view: "BigUint64", bytes: 8, low: 0n, high: 2n ** 64n - 1n },
  i8: { view: "Int8", bytes: 1, low: -128, high: 127 },
  u8: { view: "Uint8", bytes: 1, low: 0, high: 255 },
  i16: { view: "Int16", bytes: 2, low: -32768, high: 32767 },
  u16: { view: "Uint16", bytes: 2, low: 0, high: 65535 },
  bf16: {
    view: "Uint16",
    bytes: 2,
    round: (value) => fromBfloatBits(toBfloatBits(value)),
    encode: toBfloatBits,
    decode: fromBfloatBits,
  },
  f16: { view: "Float16", bytes: 2, round: Math.f16round },
  f32: { view: "Float32", bytes: 4, round: Math.fround },
};

/** The build's records by name. Each part refers to its type, and `leaves` places every scalar in a buffer. */
export function linkTypes(records) {
  const types = new Map();
  for (const record of records) {
    const parts = record.parts.map((part) => ({ ...part, type: types.get(part.type) }));
    const type = { ...record, ...SCALARS[record.scalar], parts };
    type.leaves = record.scalar
      ? [{ scalar: type, offset: 0, get: `get${type.view}`, set: `set${type.view}` }]
      : parts.flatMap((part) =>
          part.type.leaves.map((leaf) => ({ ...leaf, offset: leaf.offset + part.offset })),
        );
    types.set(record.name, type);
  }
  return types;
}

/** Appends the value's leaves. An integer of 64 bits is a BigInt, a bf16 its bits, and any other leaf a number. */
export function flatten(type, value, leaves = []) {
  KINDS[type.kind].flatten(type, value, leaves);
  return leaves;
}

/** `next` gives each leaf in turn. */
export function unflatten(type, next) {
  const parts = type.scalar ? next() : type.parts.map((part) => unflatten(part.type, next));
  return KINDS[type.kind].build(type, parts);
}

/** In a block of arguments or a report, a leaf takes whole words. Both return the offset that follows. */
export function writeWords(view, offset, type, leaves) {
  for (const [index, { scalar, set }] of type.leaves.entries()) {
    view[set](offset, leaves[index], true);
    offset += Math.max(scalar.bytes, 4);
  }
  return offset;
}

export function readWords(view, offset, type, leaves) {
  for (const { scalar, get } of type.leaves) {
    leaves.push(view[get](offset, true));
    offset += Math.max(scalar.bytes, 4);
  }
  return offset;
}

function wrong(type, value, remedy) {
  return new Refusal(`must be ${type.name}, not ${describe(value)}${remedy ? `; ${remedy}` : ""}`);
}

function flattenBool(type, value, leaves) {
  if (typeof value !== "boolean") throw wrong(type, value);
  leaves.push(Number(value));
}

function flattenFloat(type, value, leaves) {
  if (typeof value !== "number") throw wrong(type, value);
  if (Number.isFinite(value) && !Number.isFinite(type.round(value))) {
    throw new Refusal(`is ${value}, which is past the largest ${type.name}`);
  }
  leaves.push(type.encode ? type.encode(value) : value);
}

function flattenInteger(type, value, leaves) {
  if (typeof value !== "bigint" && !Number.isInteger(value)) {
    throw wrong(type, value, Number.isFinite(value) && "write Math.trunc(x) or Math.round(x) to convert it");
  }
  if (value < type.low || value > type.high) {
    throw new Refusal(`is ${value}, which is outside the range of ${type.scalar}, ${type.low} to ${type.high}`);
  }
  if (typeof value === "number" && !Number.isSafeInteger(value)) {
    throw new Refusal(`is ${value}, which a number may not hold exactly; pass a BigInt`);
  }
  if (type.members && !type.members.some((member) => member.value === Number(value))) {
    throw new Refusal(`is ${value}, which is not a value of ${type.name}`);
  }
  leaves.push(type.bytes === 8 ? BigInt(value) : Number(value));
}

function flattenPart(part, value, leaves) {
  try {
    flatten(part.type, value, leaves);
  } catch (error) {
    throw inPart(typeof part.key === "number" ? `an item at ${part.key}` : `a field '${part.key}'`, error);
  }
}

function flattenSequence(type, value, leaves) {
  if (!Array.isArray(value) && !ArrayBuffer.isView(value)) throw wrong(type, value);
  if (value.length !== type.parts.length) {
    throw new Refusal(`must be ${type.name}, which has ${type.parts.length} items, but it has ${value.length}`);
  }
  for (const part of type.parts) flattenPart(part, value[part.key], leaves);
}

function flattenStruct(type, value, leaves) {
  if (Object(value) !== value || Array.isArray(value) || ArrayBuffer.isView(value)) throw wrong(type, value);
  for (const part of type.parts) flattenPart(part, value[part.key], leaves);
}

function flattenZero(type, leaves) {
  for (const { scalar } of type.leaves) leaves.push(scalar.bytes === 8 ? 0n : 0);
}

function flattenOption(type, value, leaves) {
  if (value === null) return flattenZero(type, leaves);
  leaves.push(1);
  flatten(type.parts[1].type, value, leaves);
}

function flattenResult(type, value, leaves) {
  if (typeof value?.ok !== "boolean") throw wrong(type, value, "write {ok: true, value} or {ok: false, error}");
  leaves.push(Number(value.ok));
  for (const part of type.parts.slice(1)) {
    if (part.key === (value.ok ? "value" : "error")) flattenPart(part, value[part.key], leaves);
    else flattenZero(part.type, leaves);
  }
}

const SAMPLER_OPTIONS = { filter: ["nearest", "linear"], address: ["clamp", "repeat"] };

function flattenSampler(type, value, leaves) {
  if (Object(value) !== value) throw wrong(type, value);
  const unknown = Object.keys(value).find((key) => !Object.hasOwn(SAMPLER_OPTIONS, key));
  if (unknown !== undefined) throw new Refusal(`has '${unknown}', but a Sampler has only filter and address`);
  for (const [key, choices] of Object.entries(SAMPLER_OPTIONS)) {
    const index = choices.indexOf(value[key] ?? choices[0]);
    if (index < 0)
      throw new Refusal(`must have the ${key} "${choices.join('" or "')}", not ${describe(value[key])}`);
    leaves.push(index);
  }
}

const asGiven = (type, parts) => parts;
const SEQUENCE = { flatten: flattenSequence, build: asGiven };
const STRUCT = {
  flatten: flattenStruct,
  build: (type, parts) => Object.fromEntries(type.parts.map((part, index) => [part.key, parts[index]])),
};
const KINDS = {
  bool: { flatten: flattenBool, build: (type, leaf) => leaf !== 0 },
  float: { flatten: flattenFloat, build: (type, leaf) => (type.decode ? type.decode(leaf) : leaf) },
  int: { flatten: flattenInteger, build: asGiven },
  uint: { flatten: flattenInteger, build: asGiven },
  vector: SEQUENCE,
  matrix: SEQUENCE,
  array: SEQUENCE,
  tuple: SEQUENCE,
  option: { flatten: flattenOption, build: (type, [present, value]) => (present ? value : null) },
  result: { flatten: flattenResult, build: (type, [ok, value, error]) => (ok ? { ok, value } : { ok, error }) },
  struct: STRUCT,
  complex: STRUCT,
  sampler: {
    flatten: flattenSampler,
    build: (type, [linear, repeat]) => ({
      filter: SAMPLER_OPTIONS.filter[Number(linear)],
      address: SAMPLER_OPTIONS.address[Number(repeat)],
    }),
  },
};
