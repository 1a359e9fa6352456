// Works out a pipeline's formulas with Python's meaning. An integer is a BigInt, and a float a number.

import { ArgumentError } from "./errors.js";

function floorDivide(a, b) {
  if (typeof a === "bigint") return (a - remainder(a, b)) / b;
  return b === 0 ? a / b : Math.round((a - remainder(a, b)) / b);
}

function remainder(a, b) {
  const rest = a % b;
  return rest && rest < 0 !== b < 0 ? rest + b : rest;
}

function roundHalfEven(x) {
  return Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x);
}

const isNan = (x) => x !== x;

export const OPERATIONS = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  divide: (a, b) => a / b,
  floor_divide: floorDivide,
  remainder,
  power: (a, b) => (a === 1 ? a : a ** b),
  bitwise_and: (a, b) => a & b,
  bitwise_or: (a, b) => a | b,
  bitwise_xor: (a, b) => a ^ b,
  minimum: (a, b) => (a < b || isNan(a) ? a : b),
  maximum: (a, b) => (a > b || isNan(a) ? a : b),
  first_min: (a, b) => (b < a ? b : a),
  first_max: (a, b) => (b > a ? b : a),
  less: (a, b) => a < b,
  less_equal: (a, b) => a <= b,
  equal: (a, b) => a === b,
  is_negative: (a) => a < 0n,
  is_zero: (a) => a === 0n,
  bit_length: (a) => BigInt(a ? a.toString(2).length : 0),
  float: Number,
  float32: Math.fround,
  fabs: Math.abs,
  rint: roundHalfEven,
  arcsin: Math.asin,
  arccos: Math.acos,
  arctan: Math.atan,
  arctan2: Math.atan2,
  radians: (x) => x * (Math.PI / 180),
  deg2rad: (x) => x * (Math.PI / 180),
  degrees: (x) => x * (180 / Math.PI),
  rad2deg: (x) => x * (180 / Math.PI),
};

/** `inputs[parameter]` has an array's lengths or a value's leaves, and `reads` grows as the call goes on. */
export class Evaluation {
  #known = [];
  reads = [];

  constructor(title, formulas, inputs) {
    Object.assign(this, { title, formulas, inputs });
  }

  value(index) {
    return (this.#known[index] ??= this.#evaluate(...this.formulas[index]));
  }

  size(index) {
    return Number(this.value(index));
  }

  #evaluate(name, detail, ...indices) {
    const operands = indices.map((index) => this.value(index));
    switch (name) {
      case "input":
        return this.inputs[detail[1]][detail[2]];
      case "read":
        return this.reads[detail[0]];
      case "number":
        return Number(detail);
      case "sum":
        return detail.reduce(
          (total, [scale, ...factors]) => total + factors.reduce((a, b) => a * this.value(b), BigInt(scale)),
          0n,
        );
      case "wrap":
        return (detail[1] ? BigInt.asIntN : BigInt.asUintN)(detail[0], operands[0]);
      case "finite":
        if (Number.isFinite(operands[0]) || !operands.slice(1).every(Number.isFinite)) return operands[0];
        throw new ArgumentError(
          `in ${this.title}, ${this.formulas[indices[0]][0]}(${operands.slice(1).join(", ")}) has no value`,
        );
    }
    const result = (OPERATIONS[name] ?? Math[name])(...operands);
    if (detail !== "whole") return result;
    if (Number.isFinite(result)) return BigInt(result);
    throw new ArgumentError(`in ${this.title}, ${result} cannot be converted to an integer`);
  }
}
