// Bad indices. Each pipeline has a record on the GPU, which comes back with the next read or wait.

import { readRecord } from "./reports.js";

export class FaultRecord {
  #warned = new Set();

  constructor(queue, sites, layout) {
    Object.assign(this, { sites, layout, buffer: queue.allocate(4 * layout.faultWords) });
  }

  /** Records a copy of the record, and then clears it for later launches. */
  collect(encoder, fetch) {
    fetch(this.buffer, (bytes) => this.#warn(new DataView(bytes)));
    encoder.clearBuffer(this.buffer);
  }

  #warn(view) {
    if (!view.getUint32(4 * this.layout.failed, true)) return;
    const { site, id, text } = readRecord(view, 4 * this.layout.failure, this.sites);
    const place = `${site.filename}:${site.lineno}`;
    if (this.#warned.has(place)) return;
    this.#warned.add(place);
    const invocation = id[0] < 0 ? "" : `, in invocation (${id.join(", ")})`;
    console.warn(`gust: warning[${this.layout.faultCode}]: ${text}\n  at ${place}${invocation}`);
  }
}
