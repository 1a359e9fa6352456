// Reads the report in which a kernel records what it prints, and its failure.

import { KernelError } from "./errors.js";
import { fillHole } from "./formatting.js";
import { readWords } from "./values.js";

/** Prints the records in the order of their invocations, and throws the failure. */
export function decodeReport(buffer, sites, layout, print) {
  const view = new DataView(buffer);
  const word = (index) => view.getUint32(4 * index, true);
  const asked = 4 * (layout.prints + word(layout.cursor));
  const records = [];
  let at = 4 * layout.prints;
  while (at < Math.min(asked, buffer.byteLength) && word(at / 4)) {
    records.push(readRecord(view, at, sites));
    at = records.at(-1).end;
  }
  // The sort is stable, so one invocation's records stay in the order of its prints.
  records.sort(({ id: a }, { id: b }) => a[2] - b[2] || a[1] - b[1] || a[0] - b[0]);
  if (records.length) print(records.map(({ text }) => text).join(""));
  if (at < asked) console.warn(`gust: only ${records.length} prints of this dispatch fit in its report`);
  if (word(layout.failed)) {
    const { site, id, text } = readRecord(view, 4 * layout.failure, sites);
    const place = `at ${site.filename}:${site.lineno}, in invocation (${id.join(", ")})`;
    throw new KernelError(`${text}\n  ${place}\n    ${site.source}`.trimEnd(), site.filename, site.lineno);
  }
}

export function readRecord(view, at, sites) {
  const [number, ...id] = [0, 4, 8, 12].map((offset) => view.getInt32(at + offset, true));
  const site = sites[number - 1];
  let end = at + 16;
  const texts = site.parts.map((part) => {
    if (typeof part === "string") return part;
    const leaves = [];
    end = readWords(view, end, part.type, leaves);
    return fillHole(part, () => leaves.shift());
  });
  return { site, id, text: texts.join(""), end };
}
