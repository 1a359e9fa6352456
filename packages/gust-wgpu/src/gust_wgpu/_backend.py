"""The device protocol, on wgpu."""

import atexit
import os
import weakref
from collections import deque
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np

from gust import _reports
from gust._backend import Backend, Bytes, Launch
from gust._errors import DeviceError, DeviceLimitError, OutOfMemoryError
from gust_macros.convention import REPORT_CURSOR, REPORT_FAILED, REPORT_PRINTS, REPORT_WORDS
from gust_macros.slang.module import Options, SlangModule
from gust_macros.tree import Kernel
from gust_wgpu import _pipelines
from gust_wgpu._bindings import BindGroups, Storage
from gust_wgpu._native import Adapter, Connection, Handle
from gust_wgpu._queue import UNIFORM_BYTES, Queue
from gust_wgpu._transfers import Transfers

_CAPABILITIES = frozenset({"subgroups", "f16", "f64", "i64"})
_MAX_PIPELINES = 256
# From this many workgroups, a kernel with no loop still outlasts the submission that starts it.
_HEAVY_GROUPS = 2048
_REPORT_BYTES = 4 * REPORT_WORDS

_open: "weakref.WeakSet[WgpuBackend]" = weakref.WeakSet()


class WgpuBackend(Backend):
    kind = "gpu"

    def __init__(self, adapter: Adapter, immediates: bool) -> None:
        self._connection = connection = Connection(adapter)
        self.name = str(adapter)
        self.is_hardware = adapter.kind != "software"
        self.capabilities = _CAPABILITIES & connection.features
        self.limits = limits = dict(connection.limits)
        limits["max_buffer_bytes"] = min(limits["max_buffer_bytes"], limits["max_allocation_bytes"]) // 16 * 16
        limits["max_uniform_bytes"] = min(limits["max_uniform_bytes"], UNIFORM_BYTES // 4)
        if not (immediates and "immediates" in connection.features):
            limits["max_immediate_bytes"] = 0

        # Polling would take a core from a software adapter's own threads.
        self._queue = Queue(connection, spins=self.is_hardware)
        self._lock = self._queue.lock
        self._transfers = Transfers(self._queue)
        self._groups = BindGroups(connection, limits["max_buffer_bytes"])
        self._released: deque[Storage] = deque()
        self._report = self.allocate(_REPORT_BYTES)
        self._pipeline = lru_cache(_MAX_PIPELINES)(
            partial(
                _pipelines.build,
                connection,
                immediate_bytes=limits["max_immediate_bytes"],
                uniforms=self._queue.uniforms,
            )
        )
        _open.add(self)

    def allocate(self, size: int) -> Storage:
        if size > (most := self.limits["max_allocation_bytes"]):
            raise DeviceLimitError(f"a buffer of {size:,} bytes is past this device's limit of {most:,}")
        with self._lock:
            self._free_released()
        with suppress(OutOfMemoryError):
            return Storage(self._connection.buffer(size, "storage"), size)
        # Released buffers are freed only when the work that uses them has finished.
        self.synchronize()
        try:
            return Storage(self._connection.buffer(size, "storage"), size)
        except OutOfMemoryError:
            raise OutOfMemoryError(f"{self.name} has no room for a buffer of {size:,} bytes") from None

    def release(self, storage: Storage) -> None:
        # The garbage collector may call this from inside the lock, so it never waits for it.
        self._released.append(storage)
        if self._lock.acquire(blocking=False):
            try:
                self._free_released()
            finally:
                self._lock.release()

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

    def compile(self, kernel: Kernel) -> Launch:
        from gust_macros.slang.emitter import emit

        debug = os.environ.get("GUST_DEBUG") == "1"
        module = emit(kernel, Options(debug, "float_atomics" in self._connection.features))
        return self.load(kernel.name, module, loops=kernel.entry.effects.loops)

    def load(self, name: str, module: SlangModule, *, loops: bool) -> Launch:
        """The launch function of an emitted module. `loops` says that even a small extent may take long."""
        _pipelines.check_limits(name, module, self.limits)
        built = self._pipeline(name, module)
        pipeline, layout, block_group = built.handle, built.layout, built.block_group
        lock, groups, dispatch = self._lock, self._groups, self._queue.dispatch
        block_size = module.block.size

        @lru_cache(64)
        def plan(extent: tuple[int, int, int]) -> tuple[tuple[int, int, int], bool]:
            x, y, z = grid = module.grid(extent)
            return grid, loops or x * y * z >= _HEAVY_GROUPS

        def launch(
            extent: tuple[int, int, int], storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes
        ) -> None:
            grid, heavy = plan(extent)
            with lock:
                group = groups[layout, storages, sizes]
                dispatch(pipeline, group, block.ljust(block_size, b"\0"), block_group, grid, heavy)

        def launch_and_report(
            extent: tuple[int, int, int], storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes
        ) -> None:
            with lock:
                group = groups[layout, (*storages, self._report), (*sizes, _REPORT_BYTES)]
                self._queue.clear(self._report.buffer, 0, _REPORT_BYTES)
                dispatch(pipeline, group, block.ljust(block_size, b"\0"), block_group, plan(extent)[0], False)
                words = self._report_words(REPORT_PRINTS)
                if asked := int(words[REPORT_CURSOR]):
                    words = self._report_words(min(REPORT_PRINTS + asked, REPORT_WORDS))
            if asked or words[REPORT_FAILED]:
                _reports.decode(module.sites, words)

        return launch_and_report if module.sites else launch

    def synchronize(self) -> None:
        with self._lock:
            self._free_released()
            self._queue.finish()

    def stats(self) -> dict[str, int]:
        with self._lock:
            return {
                "submissions": self._queue.submissions,
                "pipelines": self._pipeline.cache_info().currsize,
                "bind_groups": len(self._groups),
                "staging_bytes": self._transfers.staging_bytes,
            }

    def close(self) -> None:
        _open.discard(self)
        with suppress(DeviceError):
            self.synchronize()
        with self._lock:
            self._transfers.close()
            self._groups.clear()
            self._pipeline.cache_clear()

    def _free_released(self) -> None:
        while self._released:
            storage = self._released.popleft()
            self._groups.purge(storage)
            storage.buffer = None

    def _report_words(self, count: int) -> np.typing.NDArray[np.uint32]:
        words = np.empty(count, np.uint32)
        self._transfers.download(self._report.buffer, 0, words.view(np.uint8))
        return words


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lose_all)
