"""The device protocol, on wgpu."""

import atexit
import ctypes
import math
import os
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from gust import DeviceError, DeviceLimitError
from gust.devices import Backend, Bytes, Launch, Pending, Properties, Stopwatch
from gust.devices.shaders import (
    has_compiler,
    is_of_a_library,
    module_of,
    wants_checks,
    warn_of_large_workgroup,
    warn_of_no_checks,
)
from gust.devices.support import ExtentHint, FormedLaunch, if_free, with_forms
from gust_macros.layout import round_up
from gust_macros.slang.module import SlangModule
from gust_macros.tree import Kernel
from gust_macros.types import I32
from gust_wgpu._bindings import Storage, View, located
from gust_wgpu._launches import Launches
from gust_wgpu._loop_limit import places_of
from gust_wgpu._native import Handle
from gust_wgpu._native.adapters import Adapter
from gust_wgpu._native.connection import Connection
from gust_wgpu._pipelines import check_stack
from gust_wgpu._queue import Queue
from gust_wgpu._timers import Timers
from gust_wgpu._transfers import Transfers
from gust_wgpu._watchdog import WatchedQueue

_WORD = 4
# A kernel may move four words at once, and so write the rest of its buffer's last four.
_QUAD = 16
# Those that WebGPU allows.
_SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)
# Metal skips, with no error, a dispatch whose workgroups are too large for the registers that its kernel takes
# (wgpu's issue 9176). Libraries are told of a size that always fits, and a larger one runs with a warning.
_METAL_INVOCATIONS = 256
_open: "weakref.WeakSet[WgpuBackend]" = weakref.WeakSet()


class WgpuBackend(Backend):
    kind = "gpu"

    def __init__(
        self,
        adapter: Adapter,
        connection: Connection,
        capabilities: frozenset[str],
        limits: Mapping[str, int],
        spirv: bool,
    ) -> None:
        self.name, self.capabilities, self.limits = str(adapter), capabilities, limits
        if adapter.backend == "metal":
            sure = min(limits["max_workgroup_invocations"], _METAL_INVOCATIONS)
            self.limits = {**limits, "max_workgroup_invocations": sure}
        self.is_hardware = adapter.kind != "software"
        self.backend, self.properties = adapter.backend, _properties(adapter, connection, limits)
        self._connection, self._spirv = connection, spirv
        # Polling would take a core from a software adapter's own threads.
        self._queue = (WatchedQueue if adapter.has_watchdog else Queue)(connection, spins=self.is_hardware)
        self._lock = self._queue.lock
        self._transfers = Transfers(self._queue)
        self._faults = self._transfers.faults
        self._timers: Timers | None = None
        self._released: deque[Storage] = deque()
        self.launches = Launches(self._queue, self._transfers, limits)
        _open.add(self)

    def allocate(self, size: int) -> Storage:
        if size > (most := self.limits["max_allocation_bytes"]):
            raise DeviceLimitError(f"a buffer of {size:,} bytes is past this device's limit of {most:,}")
        with self._lock:
            self._free_released()
            return Storage(self._transfers.buffer(size, "storage"), size)

    def when_full(self, reclaim: Callable[[], None]) -> None:
        self._transfers.reclaim = reclaim

    def release(self, storage: Storage) -> None:
        # The caller may be a finaliser, so this never waits for the lock.
        self._released.append(storage)
        if_free(self._lock, self._free_released)

    def view(self, storage: Storage | View, offset: int, size: int) -> View:
        alignment = self.properties.binding_alignment
        if offset % alignment:
            raise DeviceError(
                f"a view on {self.name} starts at a multiple of {alignment} bytes, not at {offset:,}"
            )
        if not 0 <= offset <= offset + size <= storage.size:
            raise DeviceError(
                f"{size:,} bytes at offset {offset:,} do not lie in a storage of {storage.size:,}"
            )
        allocation, start = located(storage)
        return allocation.view(start + offset, round_up(size, _WORD))

    def write(self, storage: Storage | View, offset: int, data: Bytes) -> None:
        if len(data):
            with self._lock:
                buffer, start = _place(storage, offset, len(data))
                self._transfers.upload(buffer, start, data)

    def read(self, storage: Storage | View, offset: int, out: Bytes) -> None:
        with self._lock:
            self._transfers.download(*_place(storage, offset, len(out)), out)
        self._faults.report()

    def clear(self, storage: Storage | View, offset: int, size: int) -> None:
        if size:
            with self._lock:
                self._queue.clear(*_place(storage, offset, size), size)

    def copy(
        self, source: Storage | View, source_offset: int, target: Storage | View, target_offset: int, size: int
    ) -> None:
        if size:
            with self._lock:
                self._queue.copy(
                    *_place(source, source_offset, size), *_place(target, target_offset, size), size
                )

    def read_later(self, storage: Storage | View, offset: int, out: Bytes) -> Pending:
        with self._lock:
            return self._transfers.download_later(*_place(storage, offset, len(out)), out)

    def compile(self, kernel: Kernel) -> Launch:
        plain = partial(self._compile, signed_count=None)
        return with_forms(kernel, plain) if self._has_forms() else plain(kernel)

    def compile_indirect(self, kernel: Kernel) -> Launch:
        return self._compile(kernel, kernel.buffers[-1].element == I32)

    def compile_module(self, name: str, module: SlangModule) -> Launch:
        return self.launches.load(name, module, loops=True)

    def blocks(self, launch: Launch) -> bool:
        return (launch.plain if isinstance(launch, FormedLaunch) else launch) in self.launches.reporting

    def fence(self) -> Pending:
        with self._lock:
            self._free_released()
            return self._faults.fence()

    def synchronize(self) -> None:
        self.fence().wait()

    def timed(self, launch: Callable[[], None]) -> Stopwatch:
        if "timestamps" not in self._connection.features:
            return super().timed(launch)
        with self._lock:
            self._timers = self._timers or Timers(self._queue, self._transfers)
            return self._timers.time(launch)

    def stats(self) -> dict[str, int]:
        with self._lock:
            pipelines = self.launches.pipeline.cache_info()
            return {
                "launches": self._queue.launches,
                "submissions": self._queue.submissions,
                "pipelines": pipelines.currsize,
                "pipeline_hits": pipelines.hits,
                "pipeline_misses": pipelines.misses,
                "bind_groups": len(self.launches.groups),
                "bind_group_hits": max(0, self._queue.launches - self.launches.groups.misses),
                "bind_group_misses": self.launches.groups.misses,
                "staging_bytes": self._transfers.staging_bytes,
            }

    def close(self) -> None:
        _open.discard(self)
        try:
            with suppress(DeviceError):
                self.synchronize()
        finally:  # A filter may make the warning of a bad index an error.
            with self._lock:
                self._transfers.clear()
                self.launches.groups.clear()
                self.launches.pipeline.cache_clear()

    def _has_forms(self) -> bool:
        """FXC refuses a barrier in a loop whose bounds come from memory, and an artifact has only one form."""
        is_wide = min(self.limits["max_workgroup_invocations"], self.limits["max_workgroup_size_x"]) >= 256
        is_plain = "fxc" in self._connection.compiler_traits or os.environ.get("GUST_DEBUG") == "1"
        return is_wide and not is_plain and has_compiler()

    def _compile(self, kernel: Kernel, signed_count: bool | None) -> Launch:
        features = self.capabilities | {"float_atomics", "int64_atomics"}.intersection(
            self._connection.features
        )
        features |= self._connection.compiler_traits
        debug = os.environ.get("GUST_DEBUG") == "1"
        check_stack(kernel)
        checks, loops = wants_checks(kernel), kernel.entry.effects.loops
        module, spirv = module_of(kernel, features, spirv=self._spirv, debug=debug, checks=checks)
        most = self._connection.limits["max_buffers"]
        # The probe of loops has the first call on a spare binding.
        if module.fault_sites and len(module.bindings) + (loops and self._connection.limits_loops) > most:
            module, spirv = module_of(kernel, features, spirv=self._spirv, debug=debug)
            if checks and len(module.bindings) <= self.limits["max_buffers"]:
                warn_of_no_checks(kernel, most)
        if self.backend == "metal" and (size := math.prod(module.workgroup_size)) > _METAL_INVOCATIONS:
            warn_of_large_workgroup(kernel, size, _METAL_INVOCATIONS)
        places = places_of(kernel) if self._connection.limits_loops else ()
        return self.launches.load(
            kernel.name,
            module,
            loops=loops and (isinstance(self._queue, WatchedQueue) or not is_of_a_library(kernel)),
            spirv=spirv,
            signed_count=signed_count,
            places=places,
            hint=ExtentHint(kernel),
            checks=checks,
        )

    def _free_released(self) -> None:
        while self._released:
            storage = self._released.popleft()
            self.launches.groups.purge(storage)
            storage.buffer = None


def _properties(adapter: Adapter, connection: Connection, limits: Mapping[str, int]) -> Properties:
    least, most = adapter.subgroup_sizes
    sizes = tuple(size for size in _SUBGROUP_SIZES if least <= size <= most) or _SUBGROUP_SIZES
    return Properties(
        lanes=sizes[-1],
        subgroup_sizes=sizes,
        has_thread_per_invocation=True,
        workgroup_bytes=limits["max_workgroup_bytes"],
        is_asynchronous=True,
        binding_alignment=connection.storage_alignment,
        binding_padding=_QUAD,
        mixes_views=False,
        runs_slang=True,
        needs_slang=True,
        rasterizes=True,
    )


def _place(storage: Storage | View, offset: int, size: int) -> tuple[Handle, int]:
    """Checked here, because wgpu would refuse the whole batch, with the work of other calls in it."""
    buffer, start = (
        (storage.buffer, 0) if isinstance(storage, Storage) else (storage.allocation.buffer, storage.offset)
    )
    if buffer is None or not 0 <= offset <= offset + size <= storage.size or (offset | size) % _WORD:
        raise DeviceError(f"{size:,} bytes at offset {offset:,} are not whole words of live storage")
    return buffer, start + offset


@atexit.register
def _finish_all() -> None:
    """A driver may crash if the process ends while it is working."""
    for backend in list(_open):
        with suppress(DeviceError):
            backend.synchronize()


def _lose_all() -> None:
    """A driver's threads do not survive a fork, so using its device in the child would hang."""
    for backend in _open:
        backend._connection.lose("a GPU cannot be used after a fork; start processes with 'spawn'")
    _open.clear()
    # NVIDIA's own exit handlers hang in a child too. Handlers run last in, first out, so once Python has shut
    # down these flush C's streams and end the process with its status. Only glibc has `on_exit`.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lose_all)
