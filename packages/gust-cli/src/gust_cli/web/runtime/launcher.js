// Runs a kernel: chooses among its shaders, checks the arguments, and moves the page's arrays both ways.

import { Independent, bindArguments, checkArguments, checkedExtent, suits } from "./arguments.js";
import { HostArray, roundUp } from "./arrays.js";
import { ArgumentError, DeviceLimitError, MissingCapabilityError } from "./errors.js";
import { FaultRecord } from "./faults.js";
import { Pipeline, checkLimits } from "./pipelines.js";
import { grouped } from "./refusal.js";
import { decodeReport } from "./reports.js";

export class Launcher {
  #pipelines = new Map();
  #faults = new Map();

  constructor(queue, program, capabilities, print) {
    Object.assign(this, { queue, program, capabilities, print });
  }

  async dispatch(kernel, extent, given) {
    const sizes = checkedExtent(kernel.name, extent);
    const values = bindArguments(kernel, given);
    const shaders = this.runnable(kernel);
    if (shaders[0].isPixel) this.#checkPixels(kernel.name, shaders[0], sizes, values);
    const fitting = shaders.filter(({ rank }) => rank >= sizes.length);
    const shader = fitting.find(({ slots }) => slots.every((slot, index) => suits(slot, values[index])));
    await this.launch(kernel.name, shader ?? fitting[0], sizes, values);
  }

  /** The shaders that this device can run, best first. */
  runnable({ name, shaders }) {
    const lacks = ({ requires }) => requires.filter((capability) => !this.capabilities.has(capability));
    const found = shaders.filter((shader) => !lacks(shader).length);
    if (found.length) return found;
    throw new MissingCapabilityError(
      `${name} needs '${lacks(shaders.at(-1)).join("' and '")}', which this device lacks; ` +
        "put what needs it in a variant",
    );
  }

  async launch(title, shader, extent, values) {
    const { queue } = this;
    const { block, operands } = checkArguments(queue, title, shader, extent, values);
    checkLimits(queue.device, title, shader);
    if (extent.includes(0)) return queue.requireOpen();
    const temporaries = [];
    const temporary = (size) => {
      temporaries.push(queue.allocate(size));
      return temporaries.at(-1);
    };
    const done = queue.submit(title, (encoder, fetch) => {
      const resources = operands.map(({ slot, data, size, bytes }, index) => {
        const buffer = data.buffer ?? temporary(size);
        if (bytes) queue.write(buffer, bytes);
        // Binding no more than the buffer's own elements keeps a clamped index among them.
        const used = roundUp(Math.max(data.count, 1) * slot.type.stride, shader.bindings[index].stride);
        return { buffer, size: roundUp(used, 4) };
      });
      const { report } = this.program;
      if (shader.sites.length) resources.push({ buffer: temporary(4 * report.words) });
      if (shader.faultSites.length) resources.push({ buffer: this.launchedRecord(shader).buffer });
      this.pipeline(title, shader).record(encoder, extent, resources, block);
      if (shader.sites.length) {
        const { buffer } = resources[operands.length];
        fetch(buffer, (bytes) => decodeReport(bytes, shader.sites, report, this.print));
      }
      for (const [index, { slot, data }] of operands.entries()) {
        if (slot.writes && data instanceof HostArray)
          fetch(resources[index].buffer, (bytes) => data.unpack(bytes));
      }
    });
    // WebGPU keeps a destroyed buffer until the work that was submitted on it is over.
    for (const buffer of temporaries) buffer.destroy();
    await done;
  }

  launchedRecord(shader) {
    if (!this.#faults.has(shader)) {
      this.#faults.set(shader, new FaultRecord(this.queue, shader.faultSites, this.program.report));
    }
    this.queue.launched.add(this.#faults.get(shader));
    return this.#faults.get(shader);
  }

  pipeline(title, shader) {
    if (!this.#pipelines.has(shader)) {
      if (shader.notice) console.warn(`gust: ${shader.notice}`);
      this.#pipelines.set(shader, new Pipeline(this.queue.device, title, shader, this.program.grid));
    }
    return this.#pipelines.get(shader);
  }

  #checkPixels(title, { slots }, extent, values) {
    const most = this.program.grid.pixelRow ** 2;
    const output = slots.find((slot, index) => slot.writes && values[index] instanceof Independent);
    if (output)
      throw new ArgumentError(
        `${title} is a pixel kernel, so its output '${output.name}' cannot be independent`,
      );
    if (extent.length > 1) throw new ArgumentError(`${title} is a pixel kernel, so its extent is one number`);
    if (extent[0] > most) {
      throw new DeviceLimitError(
        `${title} is a pixel kernel, which covers at most ${grouped(most)} elements, and not ${grouped(extent[0])}`,
      );
    }
  }
}
