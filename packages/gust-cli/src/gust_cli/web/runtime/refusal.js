// How a bad argument is explained.

import { ArgumentError } from "./errors.js";

/** The end of a sentence whose subject is known further up the stack. */
export class Refusal extends Error {}

/** Runs `check`, and gives its refusal a subject. */
export function about(subject, check) {
  try {
    return check();
  } catch (error) {
    throw error instanceof Refusal ? new ArgumentError(`${subject} ${error.message}`) : error;
  }
}

/** The error to throw for one that came from a part of a value. */
export function inPart(part, error) {
  return error instanceof Refusal ? new Refusal(`has ${part} that ${error.message}`) : error;
}

export function describe(value) {
  if (typeof value === "string") return `the string ${JSON.stringify(value.slice(0, 40))}`;
  if (typeof value === "bigint") return `${value}n`;
  if (Object(value) !== value) return String(value);
  return withArticle(value.constructor?.name || "Object");
}

export const withArticle = (name) => `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
export const grouped = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
