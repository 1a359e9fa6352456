"""The CPU device. A storage is a NumPy array, and every call has finished by the time it returns."""

import weakref
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gust.devices import Bytes, HostBackend, Launch
from gust.devices.support import dump, emitted_once
from gust_cpu import ordering
from gust_cpu.emit.addresses import MAX_BYTES
from gust_cpu.emit.frame import CACHE_LINE
from gust_cpu.emit.program import emit
from gust_cpu.jit import Code
from gust_cpu.launch import Launcher, aligned
from gust_cpu.pool import Pool
from gust_cpu.schedules import scheduled
from gust_cpu.target import Target
from gust_macros.limits import MAX_WORKGROUP_SCALARS
from gust_macros.recursion import room_to_recurse
from gust_macros.tree import Kernel

_READ_WRITE = (False, True)


class CpuBackend(HostBackend):
    kind = "cpu"

    def __init__(self, target: Target, threads: int) -> None:
        self.name = f"{target.cpu} ({target.name}, {threads} {'threads' if threads > 1 else 'thread'})"
        self.capabilities = frozenset(["f64", "i64", "subgroups"])
        if target.has_f16:
            self.capabilities |= {"f16"}
        self.limits = {"max_buffer_bytes": MAX_BYTES, "threads": threads, "lanes": target.lanes}
        self.properties = replace(
            self.properties,
            lanes=target.lanes,
            subgroup_sizes=(target.lanes,),
            workgroup_bytes=4 * MAX_WORKGROUP_SCALARS,
            has_byte_masks=True,
        )
        self._target, self._threads = target, threads
        self._counts = {"cache_hits": 0, "cache_misses": 0, "launches": 0}
        self._pools: list[Pool] = []

    def allocate(self, size: int) -> Bytes:
        return aligned(size, CACHE_LINE)

    def borrow(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def write(self, storage: Bytes, offset: int, data: Bytes) -> None:
        _copy(data, storage[offset : offset + len(data)])

    def read(self, storage: Bytes, offset: int, out: Bytes) -> None:
        _copy(storage[offset : offset + len(out)], out)

    def clear(self, storage: Bytes, offset: int, size: int) -> None:
        part = storage[offset : offset + size]
        ordering.run((part,), (True,), part.fill, 0)

    def copy(self, source: Bytes, source_offset: int, target: Bytes, target_offset: int, size: int) -> None:
        _copy(source[source_offset : source_offset + size], target[target_offset : target_offset + size])

    def compile(self, kernel: Kernel) -> Launch:
        return scheduled(kernel, self._compiled)

    def _compiled(self, kernel: Kernel) -> Launch:
        # This takes a lock that `fork` waits for, so no child is made in the middle of a call into LLVM.
        with room_to_recurse():
            anew = partial(emit, kernel, self._target)
            emitted = emitted_once(kernel, anew, ["gust_cpu", "gust_llvm"], repr(self._target))
            dump(kernel.name, "ll", emitted.text)
            level = 3 if kernel.is_single else 2
            code = Code(kernel.name, emitted.text, self._target, level=level, is_scalar=kernel.is_single)
        self._counts["cache_hits" if code.was_cached else "cache_misses"] += 1
        return Launcher(kernel, emitted, code, self._pool, self._counts)

    def synchronize(self) -> None:
        """Nothing is ever left running."""

    def stats(self) -> dict[str, int]:
        return dict(self._counts)

    def close(self) -> None:
        while self._pools:
            self._pools.pop().close()

    def _pool(self) -> Pool:
        """The pool is made at first need, so that a program of small calls never compiles it."""
        if not self._pools:
            with room_to_recurse():
                if not self._pools:
                    pool = Pool(self._threads, self._target)
                    weakref.finalize(self, pool.close).atexit = False
                    self._pools.append(pool)
        return self._pools[0]


def _copy(source: Bytes, target: Bytes) -> None:
    ordering.run((source, target), _READ_WRITE, np.copyto, target, source)
