"""The only code that speaks cffi to wgpu-native.

wgpu's Python classes cost several times more a launch than its `lib`, and cannot turn off naga's loop guard.
wgpu-native reports most errors through a callback, but aborts the process when it is asked to submit invalid
commands or to read an unmapped buffer, and when a submission, a poll or the release of a device fails. So each
of those steps comes after a `Connection.check()`. A loss that one of them is the first to meet still aborts.
"""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

from wgpu.backends import wgpu_native

ffi: Any = wgpu_native.ffi
lib: Any = wgpu_native.lib

# A pointer to a wgpu object. Those that a `Connection` creates are released with their last reference.
Handle: TypeAlias = Any

# Recording calls these directly, since a wrapper would cost as much as the call.
NULL = ffi.NULL
create_encoder = lib.wgpuDeviceCreateCommandEncoder
copy_buffer = lib.wgpuCommandEncoderCopyBufferToBuffer
clear_buffer = lib.wgpuCommandEncoderClearBuffer
resolve_queries = lib.wgpuCommandEncoderResolveQuerySet
begin_pass = lib.wgpuCommandEncoderBeginComputePass
set_pipeline = lib.wgpuComputePassEncoderSetPipeline
set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
set_immediates = lib.wgpuComputePassEncoderSetImmediates
dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
dispatch_indirect = lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect
end_pass = lib.wgpuComputePassEncoderEnd
release_pass = lib.wgpuComputePassEncoderRelease
finish_encoder = lib.wgpuCommandEncoderFinish
release_encoder = lib.wgpuCommandEncoderRelease
submit = lib.wgpuQueueSubmitForIndex
release_commands = lib.wgpuCommandBufferRelease


def owned(handle: Handle, release: Callable[[Handle], object]) -> Handle:
    """Released with its last reference, except in a forked child, where the parent still owns it."""
    getpid, owner = os.getpid, os.getpid()
    return ffi.gc(handle, lambda handle: getpid() == owner and release(handle))


def text_of(view: Any) -> str:
    return str(ffi.string(view.data, view.length), "utf-8", "replace") if view.data and view.length else ""


def view_of(text: str) -> list[Any]:
    """The initialiser of a string view, which must outlive the call that reads it."""
    data = ffi.from_buffer(text.encode())
    return [data, len(data)]


def timed_pass(timestamps: Any) -> Any:
    return ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": timestamps})


def timestamp_writes(queries: Handle, first: int) -> Any:
    return ffi.new("WGPUPassTimestampWrites *", [NULL, queries, first, first + 1])
