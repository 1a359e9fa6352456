// Shows a texture on a canvas, without its leaving the GPU.

import { ArgumentError } from "./errors.js";
import { COVER } from "./pipelines.js";

// A texture is a buffer of rows that need not suit a copy's alignment, so a shader reads it.
const PAINT = `${COVER}
override width: u32;
@group(0) @binding(0) var<storage> texels: array<u32>;
@fragment fn paint(@builtin(position) at: vec4f) -> @location(0) vec4f {
  return unpack4x8unorm(texels[u32(at.y) * width + u32(at.x)]);
}`;

export class Painter {
  #canvases = new WeakMap();

  constructor(queue) {
    this.queue = queue;
  }

  draw({ buffer, shape: [height, width] }, canvas) {
    const context = canvas?.getContext?.("webgpu");
    if (!context) throw new ArgumentError("draw needs a canvas that has no other kind of context");
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    return this.queue.submit("a drawing", (encoder) => {
      const pipeline = this.#pipeline(context, width);
      const layout = pipeline.getBindGroupLayout(0);
      const view = context.getCurrentTexture().createView();
      const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
      pass.setPipeline(pipeline);
      pass.setBindGroup(
        0,
        this.queue.device.createBindGroup({ layout, entries: [{ binding: 0, resource: { buffer } }] }),
      );
      pass.draw(3);
      pass.end();
    });
  }

  #pipeline(context, width) {
    if (this.#canvases.get(context)?.width !== width) {
      const { device } = this.queue;
      const format = navigator.gpu.getPreferredCanvasFormat();
      const module = device.createShaderModule({ code: PAINT });
      const fragment = { module, constants: { width }, targets: [{ format }] };
      context.configure({ device, format });
      const pipeline = device.createRenderPipeline({ layout: "auto", vertex: { module }, fragment });
      this.#canvases.set(context, { width, pipeline });
    }
    return this.#canvases.get(context).pipeline;
  }
}
