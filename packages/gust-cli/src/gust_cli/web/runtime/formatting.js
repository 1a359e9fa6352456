// Shows a kernel's values as Python does, with Python's format specifications.

const SPECIFICATION = /^(?:(.)?([<>=^]))?([-+ ])?(z)?(#)?(0)?(\d+)?([,_])?(?:\.(\d+))?(.)?$/su;
const RADIXES = { b: 2, o: 8, x: 16, X: 16 };

/** `next` gives each of the value's leaves in turn. */
export function fillHole({ type, spec, asRepr }, next) {
  const [, fill, align, sign, z, alternate, zero, width, group, digits, code] = SPECIFICATION.exec(spec);
  const precision = digits === undefined ? undefined : Number(digits);
  const options = {
    fill: fill ?? zero ?? " ",
    width: Number(width ?? 0),
    sign,
    z,
    alternate,
    group,
    precision,
    code,
  };
  if (type.kind === "complex" && !asRepr) {
    return padded("", complexText(type, next, options), { ...options, align: align ?? ">" });
  }
  if (asRepr || !type.scalar) {
    return padded("", [...repr(type, next)].slice(0, precision).join(""), { ...options, align: align ?? "<" });
  }
  const leaf = decoded(type, next());
  if (type.kind === "bool" && !spec) return repr(type, () => leaf);
  return formatNumber(type, type.kind === "bool" ? Number(leaf !== 0) : leaf, {
    ...options,
    align: align ?? (zero ? "=" : ">"),
  });
}

const decoded = (type, leaf) => (type.decode ? type.decode(leaf) : leaf);

function repr(type, next) {
  if (type.scalar) return scalarRepr(type, decoded(type, next()));
  if (type.kind === "complex") return complexText(type, next, {});
  const parts = type.parts.map((part) => repr(part.type, next));
  switch (type.kind) {
    case "array":
      return `[${parts.join(", ")}]`;
    case "tuple":
      return `(${parts.join(", ")}${parts.length === 1 ? "," : ""})`;
    case "option":
      return parts[0] === "True" ? parts[1] : "None";
    case "result":
      return parts[0] === "True" ? `Ok(${parts[1]})` : `Err(${parts[2]})`;
    case "vector":
    case "matrix":
      return `${type.title}(${parts.join(", ")})`;
    default:
      return `${type.title}(${type.parts.map((part, index) => `${part.key}=${parts[index]}`).join(", ")})`;
  }
}

/** With no presentation type, it has brackets, or else leaves out a real part of 0. No part ends in ".0". */
function complexText(type, next, options) {
  const [real, imag] = [next(), next()];
  const code = options.code ?? (options.precision === undefined ? undefined : "g");
  const shown = (value, sign) => {
    const text = formatNumber(type.parts[0].type, value, { ...options, code, sign, fill: " ", width: 0 });
    return code ? text : text.replace(/\.0$/, options.alternate ? "." : "");
  };
  if (!options.code && Object.is(real, 0)) return `${shown(imag, options.sign)}j`;
  const text = `${shown(real, options.sign)}${shown(imag, "+")}j`;
  return options.code ? text : `(${text})`;
}

function scalarRepr(type, leaf) {
  if (type.kind === "bool") return leaf ? "True" : "False";
  if (type.kind === "float") return (isNegative(leaf) ? "-" : "") + floatText(type, Math.abs(leaf), {});
  const member = type.members?.find(({ value }) => value === leaf);
  return member ? `<${type.title}.${member.name}: ${leaf}>` : String(leaf);
}

const isNegative = (number) => number < 0 || Object.is(number, -0);

function formatNumber(type, value, options) {
  const { code, alternate, group, fill, align, width } = options;
  if (code === "c") return padded("", String.fromCodePoint(Number(value)), options);
  const radix = RADIXES[code];
  const isFloat = type.kind === "float" || /[efg%]/i.test(code ?? "");
  const magnitude = isNegative(value) ? -value : value;
  let text = isFloat ? floatText(type, Number(magnitude), options) : magnitude.toString(radix ?? 10);
  const negative = isNegative(value) && !(options.z && /^[0.]+(e|%|$)/.test(text));
  const prefix =
    (negative ? "-" : (options.sign ?? "").replace("-", "")) + (radix && alternate ? `0${code}` : "");
  if (group && Number.isFinite(Number(magnitude))) {
    let [, whole, rest] = (radix ? /^(.*)()$/ : /^(\d*)(.*)$/).exec(text);
    const separated = () => whole.replace(radix ? /\B(?=(.{4})+$)/g : /\B(?=(.{3})+$)/g, group) + rest;
    while (fill === "0" && align === "=" && prefix.length + separated().length < width) whole = `0${whole}`;
    text = separated();
  }
  return padded(prefix, /[EFGX]/.test(code ?? "") ? text.toUpperCase() : text, options);
}

function padded(prefix, text, { fill, align, width }) {
  const room = Math.max(0, width - prefix.length - [...text].length);
  if (align === "=") return prefix + fill.repeat(room) + text;
  const before = { "<": 0, ">": room, "^": room >> 1 }[align];
  return fill.repeat(before) + prefix + text + fill.repeat(room - before);
}

function floatText(type, value, { code, precision, alternate }) {
  if (!Number.isFinite(value)) return (Number.isNaN(value) ? "nan" : "inf") + (code === "%" ? "%" : "");
  const kind = code?.toLowerCase();
  const places = precision ?? 6;
  if (kind === "f") return withPoint(scaled(value, places), places, alternate);
  if (kind === "%") return `${withPoint(scaled(value * 100, places), places, alternate)}%`;
  if (kind === "e") return exponential(...significant(value, places + 1), alternate);
  const isRepr = kind === undefined && precision === undefined;
  const count = Math.max(places, 1);
  let [digits, exponent] = isRepr ? shortest(type, value) : significant(value, count);
  if (!alternate) digits = digits.replace(/(?<=.)0+$/, "");
  // With no type, Python keeps a digit after the point, and so turns to an exponent one place sooner.
  const limit = isRepr ? 16 : count - (kind === undefined);
  if (exponent < -4 || exponent >= limit) return exponential(digits, exponent, alternate);
  const after = Math.max(digits.length - 1 - exponent, kind === undefined ? 1 : 0);
  return withPoint(digits.padEnd(exponent + 1 + after, "0"), after, alternate);
}

function withPoint(digits, places, always) {
  const text = digits.padStart(places + 1, "0");
  const point = text.length - places;
  return `${text.slice(0, point)}${places || always ? "." : ""}${text.slice(point)}`;
}

function exponential(digits, exponent, alternate) {
  const power = String(Math.abs(exponent)).padStart(2, "0");
  return `${withPoint(digits, digits.length - 1, alternate)}e${exponent < 0 ? "-" : "+"}${power}`;
}

/** The digits of `value * 10 ** places`. Python rounds a tie to even, and `toFixed` rounds it up. */
function scaled(value, places) {
  let denominator = 10n ** BigInt(Math.max(-places, 0));
  for (; !Number.isInteger(value); value *= 2) denominator *= 2n;
  const numerator = BigInt(value) * 10n ** BigInt(Math.max(places, 0));
  const quotient = numerator / denominator;
  const isUp = 2n * (numerator % denominator) + (quotient & 1n) > denominator;
  return String(isUp ? quotient + 1n : quotient);
}

/** `count` digits, and the power of ten of the first. */
function significant(value, count) {
  const exponent = Number(value.toExponential(30).split("e")[1]);
  const digits = scaled(value, count - 1 - exponent).padEnd(count, "0");
  return [digits.slice(0, count), exponent + digits.length - count];
}

/** The fewest digits that identify a value among those of its type. */
function shortest(type, value) {
  const round = type.decode ? Math.fround : type.round; // A bf16 shows as the f32 that a kernel reads.
  for (let count = 1; ; count++) {
    const [digits, exponent] = significant(value, count);
    // At a power of two the gap above is the wider one, so the next decimal up may do where the nearest fails.
    const fits = (each) => round(Number(`${each}e${exponent - count + 1}`)) === value;
    const found = [digits, String(Number(digits) + 1)].find(fits);
    if (found) return [found, exponent + found.length - count];
  }
}
