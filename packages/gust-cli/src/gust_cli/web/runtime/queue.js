// Buffers, transfers and errors on one WebGPU device.

import { roundUp } from "./arrays.js";
import { DeviceError, DeviceLimitError, DeviceLostError, OutOfMemoryError } from "./errors.js";
import { grouped } from "./refusal.js";

export class Queue {
  #ended = null;
  /** The fault records of the kernels that were launched since the last read or wait. */
  launched = new Set();

  constructor(device) {
    this.device = device;
    this.maxBytes = Math.min(device.limits.maxStorageBufferBindingSize, device.limits.maxBufferSize);
    device.lost.then(({ message }) => (this.#ended ??= new DeviceLostError(`the GPU was lost: ${message}`)));
  }

  close() {
    this.#ended ??= new DeviceError("this Gpu has been closed");
  }

  requireOpen() {
    if (this.#ended) throw this.#ended;
  }

  /** A kernel may be given a buffer as 16-byte vectors, and an empty one as a single element. */
  sizeFor(subject, type, count) {
    const size = roundUp(Math.max(count, 1) * type.stride, 16);
    if (size > this.maxBytes) {
      throw new DeviceLimitError(
        `${subject} takes ${grouped(size)} bytes, which is past this device's limit of ${grouped(this.maxBytes)}; ` +
          "split the data into smaller buffers",
      );
    }
    return size;
  }

  /** Filled with zeros. If there is no room, the first call or read that uses it fails. */
  allocate(size) {
    this.requireOpen();
    const { STORAGE, COPY_SRC, COPY_DST, VERTEX } = GPUBufferUsage;
    return this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST | VERTEX });
  }

  write(buffer, bytes) {
    this.requireOpen();
    const whole = bytes.length - (bytes.length % 4);
    this.device.queue.writeBuffer(buffer, 0, bytes, 0, whole);
    // Scalars of one or two bytes may end inside a word.
    if (whole < bytes.length)
      this.device.queue.writeBuffer(buffer, whole, Uint8Array.of(...bytes.slice(whole), 0, 0, 0), 0, 4);
  }

  /**
   * Submits what `record(encoder, fetch)` records, before it returns, so work keeps the order of the calls.
   * `fetch(buffer, receive)` asks for a buffer's contents. Each `receive` gets an ArrayBuffer, in the order
   * of asking, and only if WebGPU found no fault. The records of bad indices come along if it asks for
   * any buffer, or if it `waits`.
   */
  async submit(subject, record, waits = false) {
    this.requireOpen();
    const { device } = this;
    const fetches = [];
    let faults;
    device.pushErrorScope("validation");
    device.pushErrorScope("internal");
    device.pushErrorScope("out-of-memory");
    try {
      const encoder = device.createCommandEncoder();
      const fetch = (buffer, receive) => {
        const { MAP_READ, COPY_DST } = GPUBufferUsage;
        const staging = device.createBuffer({ size: buffer.size, usage: MAP_READ | COPY_DST });
        encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
        fetches.push({ staging, receive });
      };
      record(encoder, fetch);
      if (fetches.length || waits) {
        for (const each of this.launched) each.collect(encoder, fetch);
        this.launched.clear();
      }
      device.queue.submit([encoder.finish()]);
    } finally {
      faults = [device.popErrorScope(), device.popErrorScope(), device.popErrorScope()];
    }
    try {
      const mappings = Promise.allSettled(fetches.map(({ staging }) => staging.mapAsync(GPUMapMode.READ)));
      const [memory, internal, validation] = await Promise.all(faults);
      if (memory) throw new OutOfMemoryError(`the GPU has no room for ${subject}: ${memory.message}`);
      const fault = internal ?? validation ?? (await mappings).find(({ reason }) => reason)?.reason;
      if (fault) {
        this.requireOpen();
        throw new DeviceError(`WebGPU refused ${subject}: ${fault.message}`);
      }
      for (const { staging, receive } of fetches) receive(staging.getMappedRange());
    } finally {
      for (const { staging } of fetches) staging.destroy();
    }
  }
}
