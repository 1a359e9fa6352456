"""An open wgpu device: it makes resources, and reports what has happened to them."""

import sys
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import wgpu

from gust import DeviceError, DeviceLostError
from gust.devices import Bytes
from gust_wgpu._native import NULL, Handle, answers, ffi, lib, owned, view_of
from gust_wgpu._native.adapters import Adapter
from gust_wgpu._native.answers import Ticket, errors, losses

Usage: TypeAlias = Literal["storage", "grid", "queries", "uniform", "upload", "download"]
Access: TypeAlias = Literal["read", "read_write", "uniform"]

# A flag of WGPUShaderRuntimeChecks, which cffi cannot read from the header.
_BOUNDS_CHECKS = 1
# Of Metal's 31 slots, the scalars take one and naga's table of sizes another. wgpu may report them all.
_METAL_BUFFERS = 29
_STAGES = {"compute": wgpu.ShaderStage.COMPUTE, "fragment": wgpu.ShaderStage.FRAGMENT}
_FEATURES = {
    "immediates": lib.WGPUNativeFeature_Immediates,
    "float_atomics": lib.WGPUNativeFeature_ShaderFloat32Atomic,
    "int64_atomics": lib.WGPUNativeFeature_ShaderInt64AtomicAllOps,
    "timestamps": lib.WGPUFeatureName_TimestampQuery,
    "subgroups": lib.WGPUNativeFeature_Subgroup,
    "f16": lib.WGPUFeatureName_ShaderF16,
    "f64": lib.WGPUNativeFeature_ShaderF64,
    "i64": lib.WGPUNativeFeature_ShaderInt64,
}
_LIMITS = {
    "max_allocation_bytes": "maxBufferSize",
    "max_buffer_bytes": "maxStorageBufferBindingSize",
    "max_buffers": "maxStorageBuffersPerShaderStage",
    "max_immediate_bytes": "maxImmediateSize",
    "max_uniform_bytes": "maxUniformBufferBindingSize",
    "max_workgroup_bytes": "maxComputeWorkgroupStorageSize",
    "max_workgroup_invocations": "maxComputeInvocationsPerWorkgroup",
    "max_workgroup_size_x": "maxComputeWorkgroupSizeX",
    "max_workgroup_size_y": "maxComputeWorkgroupSizeY",
    "max_workgroup_size_z": "maxComputeWorkgroupSizeZ",
}
_USAGES = {
    "storage": wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST,
    "grid": wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.INDIRECT,
    "queries": wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC,
    "uniform": wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST,
    "upload": wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC,
    "download": wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST,
}
_BINDINGS = {
    "read": lib.WGPUBufferBindingType_ReadOnlyStorage,
    "read_write": lib.WGPUBufferBindingType_Storage,
    "uniform": lib.WGPUBufferBindingType_Uniform,
}
_NO_BINDINGS = ffi.new("WGPUBindGroupLayoutDescriptor *")


def _release_device(number: int, device: Handle, losses: dict[int, str] = losses, lib: Any = lib) -> None:
    """The defaults outlive this module's globals when the interpreter exits."""
    # Releasing a device waits for it, and wgpu aborts if that fails, so a lost one is left alone.
    if number not in losses:
        lib.wgpuDeviceRelease(device)


class Connection:
    """A wgpu device and its queue, with the adapter's best limits and features."""

    def __init__(self, adapter: Adapter) -> None:
        self.features = {
            name for name, bit in _FEATURES.items() if lib.wgpuAdapterHasFeature(adapter.handle, bit)
        }
        features = ffi.new("WGPUFeatureName[]", [_FEATURES[name] for name in self.features])
        limits = ffi.new("WGPULimits *")
        lib.wgpuAdapterGetLimits(adapter.handle, limits)
        self.limits: dict[str, int] = {name: getattr(limits, field) for name, field in _LIMITS.items()}
        if adapter.backend == "metal":
            self.limits["max_buffers"] = min(self.limits["max_buffers"], _METAL_BUFFERS)
        self.uniform_alignment: int = limits.minUniformBufferOffsetAlignment
        self.storage_alignment: int = limits.minStorageBufferOffsetAlignment
        # Vulkan requires robustBufferAccess of every driver but those layered on Metal, and wgpu turns it on.
        self._driver_bounds_buffers = adapter.backend == "vulkan" and sys.platform != "darwin"
        self.swaps_are_weak = sys.platform == "darwin"
        self.compiler_traits = adapter.compiler_traits
        self.limits_loops = "llvmpipe" in adapter.name.lower()

        ticket = Ticket()
        self._number = ticket.number
        descriptor = ffi.new("WGPUDeviceDescriptor *")
        descriptor.requiredFeatureCount, descriptor.requiredFeatures = len(features), features
        descriptor.requiredLimits = limits
        descriptor.deviceLostCallbackInfo = ticket.call(answers.ON_LOSS)
        descriptor.uncapturedErrorCallbackInfo = [NULL, answers.ON_ERROR, ticket.pointer, NULL]
        lib.wgpuAdapterRequestDevice(adapter.handle, descriptor, ticket.call(answers.ON_DEVICE))
        if not ticket.device:
            raise DeviceError(f"{adapter} could not be opened: {ticket.failure}")
        self.device = owned(ticket.device, partial(_release_device, ticket.number))
        self.queue = owned(lib.wgpuDeviceGetQueue(ticket.device), lib.wgpuQueueRelease)
        self.nanoseconds_a_tick: float = lib.wgpuQueueGetTimestampPeriod(self.queue)
        # wgpu shares equal layouts, so with this one alive a probe does not reach the driver.
        self._probed = self.group_layout("compute", [])

    def lose(self, reason: str) -> None:
        """From now on, `check` raises DeviceLostError."""
        losses.setdefault(self._number, reason)

    def check(self) -> None:
        """Raises what wgpu reported to this thread since the last check."""
        error = errors.pop(threading.get_ident(), None) if errors else None
        if self._number in losses:
            raise DeviceLostError(f"the GPU device was lost, and must be opened again: {losses[self._number]}")
        if error:
            raise error

    def probe(self) -> None:
        """Like `check`, but also finds a loss that wgpu knows of, which it reports only when a call fails."""
        lib.wgpuBindGroupLayoutRelease(lib.wgpuDeviceCreateBindGroupLayout(self.device, _NO_BINDINGS))
        self.check()

    def own(self, handle: Handle, release: Any) -> Handle:
        """Takes an object that was just created, and raises if that failed."""
        handle = owned(handle, release)
        self.check()
        return handle

    def buffer(self, size: int, usage: Usage) -> Handle:
        descriptor = ffi.new("WGPUBufferDescriptor *", {"usage": _USAGES[usage], "size": size})
        return self.own(lib.wgpuDeviceCreateBuffer(self.device, descriptor), lib.wgpuBufferRelease)

    def group_layout(self, stage: str, slots: Sequence[tuple[int, Access, int]]) -> Handle:
        """Each slot has a number, an access and a least size. A uniform buffer takes a dynamic offset."""
        entries = ffi.new("WGPUBindGroupLayoutEntry[]", len(slots))
        for entry, (number, access, size) in zip(entries, slots, strict=True):
            entry.binding, entry.visibility = number, _STAGES[stage]
            entry.buffer = [NULL, _BINDINGS[access], access == "uniform", size]
        descriptor = ffi.new("WGPUBindGroupLayoutDescriptor *", {"entryCount": len(slots), "entries": entries})
        layout = lib.wgpuDeviceCreateBindGroupLayout(self.device, descriptor)
        return self.own(layout, lib.wgpuBindGroupLayoutRelease)

    def group(self, layout: Handle, slots: Sequence[tuple[int, Handle, int, int]]) -> Handle:
        """Each slot has a number, a buffer, and the offset and size of the bytes to bind."""
        entries = ffi.new("WGPUBindGroupEntry[]", [[NULL, *slot] for slot in slots])
        descriptor = ffi.new("WGPUBindGroupDescriptor *", [NULL, [NULL, 0], layout, len(slots), entries])
        return self.own(lib.wgpuDeviceCreateBindGroup(self.device, descriptor), lib.wgpuBindGroupRelease)

    def shader(self, code: str | bytes, *, indices_checked: bool = False) -> Handle:
        """From WGSL text or SPIR-V. With `indices_checked`, only an index into a buffer can be out of range."""
        parts: list[Any]
        if isinstance(code, str):
            kind, parts = "WGSL", [view_of(code)]
        else:
            kind, parts = "SPIRV", [len(code) // 4, ffi.from_buffer("uint32_t[]", code)]
        chain = [NULL, getattr(lib, f"WGPUSType_ShaderSource{kind}")]
        source = ffi.new(f"WGPUShaderSource{kind} *", [chain, *parts])
        descriptor = ffi.new("WGPUShaderModuleDescriptor *", [ffi.addressof(source.chain)])
        # Bounds checks alone keep memory safe. The default adds a counter to every loop, which is slow.
        checks = 0 if indices_checked and self._driver_bounds_buffers else _BOUNDS_CHECKS
        shader = lib.wgpuDeviceCreateShaderModuleTrusted(self.device, descriptor, checks)
        return self.own(shader, lib.wgpuShaderModuleRelease)

    def pipeline_layout(self, layouts: Sequence[Handle], immediate_bytes: int) -> Handle:
        groups = ffi.new("WGPUBindGroupLayout[]", list(layouts))
        descriptor = ffi.new(
            "WGPUPipelineLayoutDescriptor *", [NULL, [NULL, 0], len(groups), groups, immediate_bytes]
        )
        return self.own(
            lib.wgpuDeviceCreatePipelineLayout(self.device, descriptor), lib.wgpuPipelineLayoutRelease
        )

    def compute_pipeline(self, shader: Handle, entry_point: str, layout: Handle) -> Handle:
        name = view_of(entry_point)
        descriptor = ffi.new("WGPUComputePipelineDescriptor *", [NULL, name, layout, [NULL, shader, name]])
        pipeline = lib.wgpuDeviceCreateComputePipeline(self.device, descriptor)
        return self.own(pipeline, lib.wgpuComputePipelineRelease)

    def timestamp_queries(self, count: int) -> Handle:
        descriptor = ffi.new("WGPUQuerySetDescriptor *", {"type": lib.WGPUQueryType_Timestamp, "count": count})
        return self.own(lib.wgpuDeviceCreateQuerySet(self.device, descriptor), lib.wgpuQuerySetRelease)

    def write(self, buffer: Handle, offset: int, data: Bytes | bytearray) -> None:
        """Takes effect at the start of the next submission."""
        lib.wgpuQueueWriteBuffer(self.queue, buffer, offset, ffi.from_buffer(data), len(data))
        self.check()

    def poll(self) -> None:
        """Answers the tickets of work that has finished."""
        self.check()
        lib.wgpuDevicePoll(self.device, False, NULL)

    def request_notice(self) -> Ticket:
        """Answered when all submitted work has finished."""
        self.check()
        ticket = Ticket()
        lib.wgpuQueueOnSubmittedWorkDone(self.queue, ticket.call(answers.ON_DONE))
        return ticket

    def request_mapping(self, buffer: Handle, size: int, writable: bool) -> Ticket:
        """Answered when the submissions that use the buffer have finished."""
        ticket, mode = Ticket(), wgpu.MapMode.WRITE if writable else wgpu.MapMode.READ
        lib.wgpuBufferMapAsync(buffer, mode, 0, size, ticket.call(answers.ON_MAPPING))
        return ticket

    def mapped(self, buffer: Handle, size: int) -> Bytes:
        """The buffer's own memory, from when its request succeeds until `unmap`."""
        # A lost device destroys its mapped buffers too.
        self.probe()
        return np.frombuffer(ffi.buffer(lib.wgpuBufferGetMappedRange(buffer, 0, size), size), np.uint8)

    def unmap(self, buffer: Handle) -> None:
        lib.wgpuBufferUnmap(buffer)
