// From a shader's record to a pipeline, and the commands that run it.

import { DeviceLimitError } from "./errors.js";
import { grouped } from "./refusal.js";

// One triangle that covers the target, so that there is no shared edge for a pixel to lie on.
export const COVER = `
@vertex fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
  return vec4f(f32(corner & 1u) * 4.0 - 1.0, f32(corner & 2u) * 2.0 - 1.0, 0.0, 1.0);
}`;
const PIXEL_FORMAT = "r8unorm";

export function checkLimits(device, title, shader) {
  for (const { limit, need, what } of shader.needs) {
    if (need > device.limits[limit]) {
      throw new DeviceLimitError(
        `${title} needs ${grouped(need)} ${what}, and this device's ${limit} is ${grouped(device.limits[limit])}`,
      );
    }
  }
}

export class Pipeline {
  #target = null;

  constructor(device, title, shader, grid) {
    const visibility = shader.isPixel ? GPUShaderStage.FRAGMENT : GPUShaderStage.COMPUTE;
    const layoutOf = (types) =>
      device.createBindGroupLayout({
        entries: types.map((type, binding) => ({ binding, visibility, buffer: { type } })),
      });
    const buffers = layoutOf(
      shader.bindings.map(({ writable }) => (writable ? "storage" : "read-only-storage")),
    );
    const scalars = layoutOf(["uniform"]);
    const layout = device.createPipelineLayout({ bindGroupLayouts: [buffers, scalars] });
    const stage = { module: device.createShaderModule({ label: title, code: shader.wgsl }) };
    const { UNIFORM, COPY_DST } = GPUBufferUsage;
    const block = device.createBuffer({ size: shader.blockBytes, usage: UNIFORM | COPY_DST });
    Object.assign(this, { device, shader, grid, buffers, scalars, block });
    this.blockGroup = this.#blockGroup({ buffer: block });
    this.handle = shader.isPixel
      ? device.createRenderPipeline({
          layout,
          vertex: { module: device.createShaderModule({ code: COVER }) },
          fragment: { ...stage, targets: [{ format: PIXEL_FORMAT, writeMask: 0 }] },
        })
      : device.createComputePipeline({ layout, compute: stage });
  }

  /** The encoder must be submitted before the next call, which reuses the block's buffer. */
  record(encoder, extent, resources, block) {
    this.device.queue.writeBuffer(this.block, 0, block);
    this.encode(encoder, extent, resources);
  }

  /** `block` is the resource that holds the scalars, if that is not the pipeline's own. */
  encode(encoder, [x, y = 1, z = 1], resources, block) {
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const pass = this.shader.isPixel ? this.#beginPixels(encoder, x) : encoder.beginComputePass();
    pass.setPipeline(this.handle);
    pass.setBindGroup(0, this.device.createBindGroup({ layout: this.buffers, entries }));
    pass.setBindGroup(1, block ? this.#blockGroup(block) : this.blockGroup);
    if (this.shader.isPixel) pass.draw(3);
    else pass.dispatchWorkgroups(...this.#workgroups([x, y, z]));
    pass.end();
  }

  #blockGroup(resource) {
    return this.device.createBindGroup({ layout: this.scalars, entries: [{ binding: 0, resource }] });
  }

  /** Too many workgroups for one axis are numbered in one sequence, which the shader unfolds. */
  #workgroups(extent) {
    const { maxGroups, foldRow, foldPlane } = this.grid;
    const [x, y, z] = extent.map((size, axis) => Math.ceil(size / this.shader.groupExtent[axis]));
    if (Math.max(x, y, z) <= maxGroups) return [x, y, z];
    const rows = Math.ceil((x * y * z) / foldRow);
    return [foldRow, Math.min(rows, foldPlane), Math.ceil(rows / foldPlane)];
  }

  #beginPixels(encoder, count) {
    const size = [Math.min(count, this.grid.pixelRow), Math.ceil(count / this.grid.pixelRow)];
    if (this.#target?.width !== size[0] || this.#target.height !== size[1]) {
      // The old one is left to the collector, since commands that are not yet submitted may use it.
      const usage = GPUTextureUsage.RENDER_ATTACHMENT;
      this.#target = this.device.createTexture({ size, format: PIXEL_FORMAT, usage });
    }
    const view = this.#target.createView();
    return encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
  }
}
