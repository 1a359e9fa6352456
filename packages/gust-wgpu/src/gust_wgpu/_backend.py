"""The device protocol, on wgpu."""

import atexit
import ctypes
import os
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from gust._backend import Backend, Bytes, Launch, Pending, Stopwatch
from gust._devices.worker import if_free
from gust._errors import DeviceError, DeviceLimitError
from gust_macros.slang.module import SlangModule
from gust_macros.tree import Kernel
from gust_macros.types import I32
from gust_wgpu._bindings import Storage
from gust_wgpu._launches import Launches
from gust_wgpu._loop_limit import places_of
from gust_wgpu._modules import module_of
from gust_wgpu._native import Handle
from gust_wgpu._native.adapters import Adapter
from gust_wgpu._native.connection import Connection
from gust_wgpu._pipelines import check_stack
from gust_wgpu._queue import Queue
from gust_wgpu._timers import Timers
from gust_wgpu._transfers import Transfers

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
        self.is_hardware = adapter.kind != "software"
        self._connection, self._spirv = connection, spirv
        # Polling would take a core from a software adapter's own threads.
        self._queue = Queue(connection, spins=self.is_hardware)
        self._lock = self._queue.lock
        self._transfers = Transfers(self._queue)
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

    def write(self, storage: Storage, offset: int, data: Bytes) -> None:
        if len(data):
            with self._lock:
                self._transfers.upload(_buffer(storage, offset, len(data)), offset, data)

    def read(self, storage: Storage, offset: int, out: Bytes) -> None:
        with self._lock:
            self._transfers.download(_buffer(storage, offset, len(out)), offset, out)

    def clear(self, storage: Storage, offset: int, size: int) -> None:
        if size:
            with self._lock:
                self._queue.clear(_buffer(storage, offset, size), offset, size)

    def copy(self, source: Storage, source_offset: int, target: Storage, target_offset: int, size: int) -> None:
        if size:
            with self._lock:
                buffers = _buffer(source, source_offset, size), _buffer(target, target_offset, size)
                self._queue.copy(buffers[0], source_offset, buffers[1], target_offset, size)

    def read_later(self, storage: Storage, offset: int, out: Bytes) -> Pending:
        with self._lock:
            return self._transfers.download_later(_buffer(storage, offset, len(out)), offset, out)

    def compile(self, kernel: Kernel) -> Launch:
        return self._compile(kernel, None)

    def compile_indirect(self, kernel: Kernel) -> Launch:
        return self._compile(kernel, kernel.buffers[-1].element == I32)

    def compile_module(self, name: str, module: SlangModule) -> Launch:
        return self.launches.load(name, module, loops=True)

    def blocks(self, launch: Launch) -> bool:
        return launch in self.launches.reporting

    def fence(self) -> Pending:
        with self._lock:
            self._free_released()
            return self._queue.fence()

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
        with suppress(DeviceError):
            self.synchronize()
        with self._lock:
            self._transfers.clear()
            self.launches.groups.clear()
            self.launches.pipeline.cache_clear()

    def _compile(self, kernel: Kernel, signed_count: bool | None) -> Launch:
        features = self.capabilities | {"float_atomics"}.intersection(self._connection.features)
        debug = os.environ.get("GUST_DEBUG") == "1"
        check_stack(kernel)
        module, spirv = module_of(kernel, features, spirv=self._spirv, debug=debug)
        loops = kernel.entry.effects.loops
        places = places_of(kernel) if self._connection.limits_loops else ()
        return self.launches.load(
            kernel.name, module, loops=loops, spirv=spirv, signed_count=signed_count, places=places
        )

    def _free_released(self) -> None:
        while self._released:
            storage = self._released.popleft()
            self.launches.groups.purge(storage)
            storage.buffer = None


def _buffer(storage: Storage, offset: int, size: int) -> Handle:
    """Checked here, because wgpu would refuse the whole batch, with the work of other calls in it."""
    if storage.buffer is None or not 0 <= offset <= offset + size <= storage.size or (offset | size) % 4:
        raise DeviceError(f"{size:,} bytes at offset {offset:,} are not whole words of live storage")
    return storage.buffer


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
