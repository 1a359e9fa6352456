"""Render passes, which run a pixel kernel once for each pixel of a target that nothing reads or writes."""

from typing import Any

import wgpu

from gust_macros.slang.module import PIXEL_ROW
from gust_wgpu._native import NULL, Handle, ffi, lib, view_of
from gust_wgpu._native.connection import Connection

_FORMAT = lib.WGPUTextureFormat_R8Unorm
# One triangle that covers the target, so that there is no shared edge for a pixel to lie on.
_COVER = """
@vertex fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4<f32> {
    return vec4<f32>(f32(corner & 1u) * 4.0 - 1.0, f32(corner & 2u) * 2.0 - 1.0, 0.0, 1.0);
}
"""


def pixel_pipeline(connection: Connection, shader: Handle, entry_point: str, layout: Handle) -> Handle:
    cover, cover_name, name = connection.shader(_COVER), view_of("cover"), view_of(entry_point)
    target = ffi.new("WGPUColorTargetState *", {"format": _FORMAT, "writeMask": 0})
    fragment = ffi.new(
        "WGPUFragmentState *", {"module": shader, "entryPoint": name, "targetCount": 1, "targets": target}
    )
    descriptor = ffi.new("WGPURenderPipelineDescriptor *", {"layout": layout, "fragment": fragment})
    descriptor.vertex = [NULL, cover, cover_name]
    descriptor.primitive.topology = lib.WGPUPrimitiveTopology_TriangleList
    descriptor.multisample = {"count": 1, "mask": 0xFFFFFFFF}
    pipeline = lib.wgpuDeviceCreateRenderPipeline(connection.device, descriptor)
    return connection.own(pipeline, lib.wgpuRenderPipelineRelease)


def pixel_target(connection: Connection, rows: int) -> Handle:
    descriptor = ffi.new("WGPUTextureDescriptor *", {"size": [PIXEL_ROW, rows, 1], "format": _FORMAT})
    descriptor.usage, descriptor.dimension = wgpu.TextureUsage.RENDER_ATTACHMENT, lib.WGPUTextureDimension_2D
    descriptor.mipLevelCount = descriptor.sampleCount = 1
    texture = connection.own(lib.wgpuDeviceCreateTexture(connection.device, descriptor), lib.wgpuTextureRelease)
    return connection.own(lib.wgpuTextureCreateView(texture, NULL), lib.wgpuTextureViewRelease)


def draw(
    encoder: Handle,
    target: Handle,
    timestamps: Any,
    pipeline: Handle,
    group: Handle,
    scalars: bytes | tuple[Handle, int],
    size: tuple[int, int],
) -> None:
    """Records a whole pass. `scalars` is the immediates, or a uniform buffer's group and offset."""
    attachment = ffi.new("WGPURenderPassColorAttachment *", {"view": target, "depthSlice": 0xFFFFFFFF})
    attachment.loadOp, attachment.storeOp = lib.WGPULoadOp_Load, lib.WGPUStoreOp_Store
    descriptor = ffi.new(
        "WGPURenderPassDescriptor *", {"colorAttachmentCount": 1, "colorAttachments": attachment}
    )
    descriptor.timestampWrites = timestamps or NULL
    # `extend` stores the pass before Ctrl-C can strike. One left open would spoil the whole batch.
    begun: list[Handle] = []
    try:
        begun.extend(map(lib.wgpuCommandEncoderBeginRenderPass, [encoder], [descriptor]))
        recording = begun[0]
        lib.wgpuRenderPassEncoderSetPipeline(recording, pipeline)
        lib.wgpuRenderPassEncoderSetBindGroup(recording, 0, group, 0, NULL)
        if isinstance(scalars, bytes):
            lib.wgpuRenderPassEncoderSetImmediates(recording, 0, scalars, len(scalars))
        else:
            lib.wgpuRenderPassEncoderSetBindGroup(recording, 1, scalars[0], 1, [scalars[1]])
        lib.wgpuRenderPassEncoderSetScissorRect(recording, 0, 0, *size)
        lib.wgpuRenderPassEncoderDraw(recording, 3, 1, 0, 0)
    finally:
        if begun:
            lib.wgpuRenderPassEncoderEnd(begun[0])
            lib.wgpuRenderPassEncoderRelease(begun[0])
