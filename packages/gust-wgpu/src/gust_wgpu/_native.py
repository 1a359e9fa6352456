"""The one module that speaks cffi to wgpu-native.

wgpu's Python classes cost several times more a launch than its `lib`, and cannot turn off naga's loop guard.
wgpu-native reports most errors through a callback, but aborts the process when it is asked to submit invalid
commands or to read an unmapped buffer. So each of those steps comes after a `Connection.check()`.
"""

import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import wgpu
from wgpu.backends import wgpu_native

from gust._backend import Bytes
from gust._errors import DeviceError, DeviceLostError, OutOfMemoryError

ffi: Any = wgpu_native.ffi
lib: Any = wgpu_native.lib

# A pointer to a wgpu object. Those that `Connection` creates are released with their last reference.
Handle: TypeAlias = Any
Usage: TypeAlias = Literal["storage", "uniform", "upload", "download"]
Access: TypeAlias = Literal["read", "read_write", "uniform"]

# Recording calls these directly, since a wrapper would cost as much as the call.
NULL = ffi.NULL
create_encoder = lib.wgpuDeviceCreateCommandEncoder
copy_buffer = lib.wgpuCommandEncoderCopyBufferToBuffer
clear_buffer = lib.wgpuCommandEncoderClearBuffer
begin_pass = lib.wgpuCommandEncoderBeginComputePass
set_pipeline = lib.wgpuComputePassEncoderSetPipeline
set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
set_immediates = lib.wgpuComputePassEncoderSetImmediates
dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
end_pass = lib.wgpuComputePassEncoderEnd
release_pass = lib.wgpuComputePassEncoderRelease
finish_encoder = lib.wgpuCommandEncoderFinish
release_encoder = lib.wgpuCommandEncoderRelease
submit = lib.wgpuQueueSubmitForIndex
release_commands = lib.wgpuCommandBufferRelease

# cffi cannot read the flags in wgpu's headers, so their values are repeated here.
_VALIDATE_INDIRECT_CALLS, _BOUNDS_CHECKS = 1 << 5, 1
# Each backend's flag for an instance, and its number in an adapter's description.
BACKENDS = {
    "vulkan": (1 << 0, lib.WGPUBackendType_Vulkan),
    "metal": (1 << 2, lib.WGPUBackendType_Metal),
    "dx12": (1 << 3, lib.WGPUBackendType_D3D12),
    "opengl": (1 << 1, lib.WGPUBackendType_OpenGL),
}
_KINDS = {
    lib.WGPUAdapterType_DiscreteGPU: "discrete",
    lib.WGPUAdapterType_IntegratedGPU: "integrated",
    lib.WGPUAdapterType_CPU: "software",
}
_FEATURES = {
    "immediates": lib.WGPUNativeFeature_Immediates,
    "float_atomics": lib.WGPUNativeFeature_ShaderFloat32Atomic,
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
    "uniform": wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST,
    "upload": wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC,
    "download": wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST,
}
_BINDINGS = {
    "read": lib.WGPUBufferBindingType_ReadOnlyStorage,
    "read_write": lib.WGPUBufferBindingType_Storage,
    "uniform": lib.WGPUBufferBindingType_Uniform,
}
_SUCCESS = lib.WGPUMapAsyncStatus_Success  # Every kind of status gives success this number.
_SPONTANEOUS = lib.WGPUCallbackMode_AllowSpontaneous


class ValidationError(DeviceError):
    """wgpu refused a call."""


@dataclass(frozen=True)
class Adapter:
    handle: Handle
    name: str
    backend: str
    kind: str

    def __str__(self) -> str:
        return f"{self.name} ({self.backend})"


def find_adapters(backends: Sequence[str]) -> list[Adapter]:
    extras = ffi.new("WGPUInstanceExtras *")
    extras.chain.sType = lib.WGPUSType_InstanceExtras
    extras.backends = sum(BACKENDS[name][0] for name in backends)
    extras.flags = _VALIDATE_INDIRECT_CALLS
    with _quietly():
        descriptor = ffi.new("WGPUInstanceDescriptor *", [ffi.addressof(extras.chain)])
        instance = ffi.gc(lib.wgpuCreateInstance(descriptor), lib.wgpuInstanceRelease)
        handles = ffi.new("WGPUAdapter[]", lib.wgpuInstanceEnumerateAdapters(instance, NULL, NULL))
        if len(handles):
            lib.wgpuInstanceEnumerateAdapters(instance, NULL, handles)
    adapters, names = [], {number: name for name, (_, number) in BACKENDS.items()}
    for handle in handles:
        info = ffi.new("WGPUAdapterInfo *")
        lib.wgpuAdapterGetInfo(handle, info)
        backend, kind = names.get(info.backendType, "opengl"), _KINDS.get(info.adapterType, "unknown")
        adapters.append(Adapter(ffi.gc(handle, lib.wgpuAdapterRelease), _text(info.device), backend, kind))
        lib.wgpuAdapterInfoFreeMembers(info[0])
    return adapters


_searching = threading.Lock()


@contextmanager
def _quietly() -> Iterator[None]:
    """A missing driver is no news to log, and Mesa complains on stderr if XDG_RUNTIME_DIR is not set."""
    with _searching:
        unset = "XDG_RUNTIME_DIR" not in os.environ
        os.environ.setdefault("XDG_RUNTIME_DIR", os.devnull)
        lib.wgpuSetLogLevel(lib.WGPULogLevel_Off)
        try:
            yield
        finally:
            wgpu.logger.setLevel(wgpu.logger.level)
            if unset:
                del os.environ["XDG_RUNTIME_DIR"]


def _text(view: Any) -> str:
    return str(ffi.string(view.data, view.length), "utf-8", "replace") if view.data and view.length else ""


def _view(data: Any) -> list[Any]:
    return [data, len(data)]


# wgpu may call back after the object that asked is gone, so the callbacks are global. Each files its answer
# under the thread that caused it, or under a ticket.
_errors: dict[int, BaseException] = {}
_losses: dict[int, str] = {}
_answers: dict[int, Any] = {}
_tickets = itertools.count(1)


def _number(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def _file_error(device: Any, kind: int, message: Any, ticket: Any, _: Any) -> None:
    text = _text(message)
    # wgpu reports a lost device and a full one as failures of validation.
    if "device is lost" in text:
        _losses.setdefault(_number(ticket), "its driver reset or removed it")
    full = kind == lib.WGPUErrorType_OutOfMemory or "Not enough memory left" in text
    _errors.setdefault(threading.get_ident(), OutOfMemoryError(text) if full else ValidationError(text))


def _file_loss(device: Any, reason: int, message: Any, ticket: Any, _: Any) -> None:
    _losses.setdefault(_number(ticket), _text(message) or "its driver gave no reason")


def _file_device(status: int, device: Any, message: Any, ticket: Any, _: Any) -> None:
    _answers[_number(ticket)] = device or _text(message)


def _file_outcome(status: int, message: Any, ticket: Any, _: Any) -> None:
    _answers[_number(ticket)] = status == _SUCCESS


def _file_interrupt(kind: type, error: BaseException, traceback: object) -> None:
    """Ctrl-C during a wait is raised inside the callback that ends it, where cffi would swallow it."""
    _errors[threading.get_ident()] = error


_ON_ERROR = ffi.callback("WGPUUncapturedErrorCallback", _file_error, onerror=_file_interrupt)
_ON_LOSS = ffi.callback("WGPUDeviceLostCallback", _file_loss, onerror=_file_interrupt)
_ON_DEVICE = ffi.callback("WGPURequestDeviceCallback", _file_device, onerror=_file_interrupt)
_ON_MAPPING = ffi.callback("WGPUBufferMapCallback", _file_outcome, onerror=_file_interrupt)
_ON_DONE = ffi.callback("WGPUQueueWorkDoneCallback", _file_outcome, onerror=_file_interrupt)


def _release_device(ticket: int, device: Handle, losses: dict[int, str] = _losses, lib: Any = lib) -> None:
    """The defaults outlive this module's globals when the interpreter exits."""
    # Releasing a device waits for it, and wgpu aborts if that fails, so a lost one is left alone.
    if ticket not in losses:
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
        self.uniform_alignment: int = limits.minUniformBufferOffsetAlignment

        self._ticket = next(_tickets)
        ticket = ffi.cast("void *", self._ticket)
        descriptor = ffi.new("WGPUDeviceDescriptor *")
        descriptor.requiredFeatureCount, descriptor.requiredFeatures = len(features), features
        descriptor.requiredLimits = limits
        descriptor.deviceLostCallbackInfo = [NULL, _SPONTANEOUS, _ON_LOSS, ticket, NULL]
        descriptor.uncapturedErrorCallbackInfo = [NULL, _ON_ERROR, ticket, NULL]
        lib.wgpuAdapterRequestDevice(adapter.handle, descriptor, [NULL, _SPONTANEOUS, _ON_DEVICE, ticket, NULL])
        answer = _answers.pop(self._ticket, "wgpu gave no answer")
        if isinstance(answer, str):
            raise DeviceError(f"{adapter} could not be opened: {answer}")
        self.device = ffi.gc(answer, partial(_release_device, self._ticket))
        self.queue = ffi.gc(lib.wgpuDeviceGetQueue(answer), lib.wgpuQueueRelease)

    def lose(self, reason: str) -> None:
        """From now on, `check` raises DeviceLostError."""
        _losses.setdefault(self._ticket, reason)

    def check(self) -> None:
        """Raises what wgpu reported to this thread since the last check."""
        error = _errors.pop(threading.get_ident(), None) if _errors else None
        if self._ticket in _losses:
            raise DeviceLostError(f"the GPU device was lost, and must be opened again: {_losses[self._ticket]}")
        if error:
            raise error

    def _own(self, handle: Handle, release: Any) -> Handle:
        owned = ffi.gc(handle, release)
        self.check()
        return owned

    def buffer(self, size: int, usage: Usage) -> Handle:
        descriptor = ffi.new("WGPUBufferDescriptor *", {"usage": _USAGES[usage], "size": size})
        return self._own(lib.wgpuDeviceCreateBuffer(self.device, descriptor), lib.wgpuBufferRelease)

    def group_layout(self, slots: Sequence[tuple[int, Access, int]]) -> Handle:
        """Each slot has a number, an access and a least size. A uniform buffer takes a dynamic offset."""
        entries = ffi.new("WGPUBindGroupLayoutEntry[]", len(slots))
        for entry, (number, access, size) in zip(entries, slots, strict=True):
            entry.binding, entry.visibility = number, wgpu.ShaderStage.COMPUTE
            entry.buffer = [NULL, _BINDINGS[access], access == "uniform", size]
        descriptor = ffi.new("WGPUBindGroupLayoutDescriptor *", {"entryCount": len(slots), "entries": entries})
        layout = lib.wgpuDeviceCreateBindGroupLayout(self.device, descriptor)
        return self._own(layout, lib.wgpuBindGroupLayoutRelease)

    def group(self, layout: Handle, slots: Sequence[tuple[int, Handle, int]]) -> Handle:
        """Each slot has a number, a buffer, and the number of bytes to bind from its start."""
        entries = ffi.new(
            "WGPUBindGroupEntry[]", [[NULL, slot, buffer, 0, size] for slot, buffer, size in slots]
        )
        descriptor = ffi.new("WGPUBindGroupDescriptor *", [NULL, [NULL, 0], layout, len(slots), entries])
        return self._own(lib.wgpuDeviceCreateBindGroup(self.device, descriptor), lib.wgpuBindGroupRelease)

    def pipeline(self, wgsl: str, entry_point: str, layouts: Sequence[Handle], immediate_bytes: int) -> Handle:
        code, name = ffi.from_buffer(wgsl.encode()), ffi.from_buffer(entry_point.encode())
        source = ffi.new("WGPUShaderSourceWGSL *", [[NULL, lib.WGPUSType_ShaderSourceWGSL], _view(code)])
        descriptor = ffi.new("WGPUShaderModuleDescriptor *", [ffi.addressof(source.chain)])
        # Bounds checks alone keep memory safe. The default adds a counter to every loop, which is slow.
        shader = lib.wgpuDeviceCreateShaderModuleTrusted(self.device, descriptor, _BOUNDS_CHECKS)
        shader = self._own(shader, lib.wgpuShaderModuleRelease)

        groups = ffi.new("WGPUBindGroupLayout[]", list(layouts))
        descriptor = ffi.new("WGPUPipelineLayoutDescriptor *", [NULL, [NULL, 0], len(groups), groups])
        descriptor.immediateSize = immediate_bytes
        layout = lib.wgpuDeviceCreatePipelineLayout(self.device, descriptor)
        layout = self._own(layout, lib.wgpuPipelineLayoutRelease)

        stage = [NULL, shader, _view(name)]
        descriptor = ffi.new("WGPUComputePipelineDescriptor *", [NULL, _view(name), layout, stage])
        pipeline = lib.wgpuDeviceCreateComputePipeline(self.device, descriptor)
        return self._own(pipeline, lib.wgpuComputePipelineRelease)

    def write(self, buffer: Handle, offset: int, data: Bytes | bytearray) -> None:
        """Takes effect at the start of the next submission."""
        lib.wgpuQueueWriteBuffer(self.queue, buffer, offset, ffi.from_buffer(data), len(data))
        self.check()

    def is_answered(self, ticket: int) -> bool:
        self.check()
        # What the poll itself returns is no guide: it can be true before the answer has come.
        lib.wgpuDevicePoll(self.device, False, NULL)
        return ticket in _answers

    def request_notice(self) -> int:
        """A ticket that is answered when all submitted work has finished."""
        ticket = next(_tickets)
        lib.wgpuQueueOnSubmittedWorkDone(self.queue, [NULL, _SPONTANEOUS, _ON_DONE, ffi.cast("void *", ticket)])
        return ticket

    def redeem(self, ticket: int) -> None:
        """Raises unless the request has succeeded."""
        succeeded = _answers.pop(ticket, False)
        self.check()
        if not succeeded:
            raise DeviceError("the GPU did not complete a transfer or a wait")

    def wait(self, submission: int) -> None:
        self.check()
        lib.wgpuDevicePoll(self.device, True, [submission])
        self.check()

    def request_mapping(self, buffer: Handle, size: int, writable: bool) -> int:
        """A ticket that is answered when the submissions that use the buffer have finished."""
        ticket, mode = next(_tickets), wgpu.MapMode.WRITE if writable else wgpu.MapMode.READ
        callback = [NULL, _SPONTANEOUS, _ON_MAPPING, ffi.cast("void *", ticket), NULL]
        lib.wgpuBufferMapAsync(buffer, mode, 0, size, callback)
        return ticket

    def mapped(self, buffer: Handle, size: int) -> Bytes:
        """The buffer's own memory, from when its ticket is redeemed until `unmap`."""
        return np.frombuffer(ffi.buffer(lib.wgpuBufferGetMappedRange(buffer, 0, size), size), np.uint8)

    def unmap(self, buffer: Handle) -> None:
        lib.wgpuBufferUnmap(buffer)
