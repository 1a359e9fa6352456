"""Runs a compiled kernel: at once if the dispatch is small, and otherwise in chunks that threads share."""

import ctypes
import math
import struct
from collections.abc import Callable
from ctypes import addressof, c_char_p, c_int64, c_void_p, py_object
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gust import DeviceLimitError, OutOfMemoryError
from gust.devices.support import ExtentHint, decode_report, kernel_error
from gust_cpu import ordering
from gust_cpu.emit.addresses import MAX_BYTES, largest
from gust_cpu.emit.frame import Sharing
from gust_cpu.emit.program import ALIGNMENT, EmittedKernel
from gust_cpu.emit.storage import packed_format
from gust_cpu.emit.subgroups import identity
from gust_cpu.jit import Code
from gust_cpu.pool import Cursor, Job, Pool, Progress
from gust_macros.convention import REPORT_WORDS
from gust_macros.layout import round_up
from gust_macros.tree import Hole, Kernel, Site
from gust_macros.types import Scalar, leaves

Arrays: TypeAlias = tuple[NDArray[Any], ...]

# A dispatch of up to `_SMALL` operations takes some microseconds, and is one native call. If the kernel
# proves quick, that limit rises, up to `_LONGEST_CALL`.
_SMALL, _LONGEST_CALL = 1 << 21, 1 << 25
# The seconds of work that are worth waking helpers for.
_WORTH_SHARING = 40e-6
# The least seconds that a chunk should take, so that claiming it costs little.
_CHUNK = 15e-6
# The seconds after which the calling thread should come back to Python, where it sees Ctrl-C.
_SLICE = 2e-3
# Work may be very uneven, so this caps the invocations in a chunk, and gives each thread several chunks.
_LONGEST_CHUNK, _CHUNKS_A_THREAD = 1 << 14, 16
# One thread clears and merges this many bytes of a private copy in the time of a contended atomic.
_BYTES_A_LOCK, _MOST_PRIVATE = 40, 1 << 28
_MERGES: dict[str, Callable[..., object]] = {
    "add": lambda total, part: np.add(total, part, out=total),
    "min": lambda total, part: np.copyto(total, part, where=part < total),
    "max": lambda total, part: np.copyto(total, part, where=part > total),
    "and": lambda total, part: np.bitwise_and(total, part, out=total),
    "or": lambda total, part: np.bitwise_or(total, part, out=total),
    "xor": lambda total, part: np.bitwise_xor(total, part, out=total),
}


def aligned(size: int, alignment: int) -> NDArray[np.uint8]:
    try:
        room = np.empty(size + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(f"the CPU device could not allocate {size:,} bytes") from None
    start = -_address(room) % alignment
    return room[start : start + size]


def _address(array: NDArray[Any]) -> int:
    return addressof(ctypes.c_char.from_buffer(array.data))


def _record_format(site: Site) -> struct.Struct:
    holes = (part for part in site.parts if isinstance(part, Hole))
    return struct.Struct("<I3i" + "".join(packed_format(hole.type) for hole in holes))


class Launcher:
    def __init__(
        self,
        kernel: Kernel,
        emitted: EmittedKernel,
        code: Code,
        pool: Callable[[], Pool],
        counts: dict[str, int],
    ) -> None:
        self._emitted, self._code, self._pool, self._counts = emitted, code, pool, counts
        self._run = code.function(
            "run", py_object, c_char_p, c_void_p, c_void_p, c_int64, c_void_p, c_int64, c_int64
        )
        self._run_address = code.address("run")
        self._writes = tuple(buffer in kernel.entry.effects.writes for buffer in kernel.buffers)
        self._prints, self._grouped = kernel.entry.effects.prints, emitted.group != (1, 1, 1)
        self._formats = [_record_format(site) for site in emitted.sites]
        self._hint = ExtentHint(kernel)
        self._record_bytes = round_up(max((layout.size for layout in self._formats), default=4), 64)
        self._record = ctypes.c_char * self._record_bytes
        self._small = max(1, int(_SMALL / emitted.weight))
        self._reductions = [
            (kernel.buffers.index(buffer), next(leaves(buffer.element)), operation)
            for buffer, operation in emitted.reductions.items()
        ]
        self._scratch = emitted.scratch
        if emitted.coroutines:
            frame_bytes = code.function("frame_bytes", py_object, c_char_p)
            frame = frame_bytes((np.empty(0),) * len(kernel.buffers), bytes(emitted.block_bytes))
            self._scratch = round_up(self._scratch + emitted.coroutines * frame, ALIGNMENT)
        self._limits = [
            (index, buffer.name, largest(buffer.element))
            for index, buffer in enumerate(kernel.buffers)
            if largest(buffer.element) < MAX_BYTES
            and not (isinstance(buffer.element, Scalar) or buffer.is_long)
        ]
        self._plain = not (self._prints or self._limits)
        # The seconds that one thread took for a unit of the last dispatch.
        self._pace = math.inf
        self._has_fuel = self._plain and emitted.weight == math.inf and not self._scratch

    def __call__(
        self, extent: tuple[int, int, int], arrays: Arrays, sizes: tuple[int, ...], block: bytes
    ) -> None:
        self._counts["launches"] += 1
        x, y, z = extent
        if self._grouped:
            x, y, z = (-(-n // size) for n, size in zip(extent, self._emitted.group, strict=True))
        units = x * y * z
        if units <= self._small and self._plain:
            ordering.run(arrays, self._writes, self._at_once, units, arrays, block)
        elif self._has_fuel and units * self._pace < _WORTH_SHARING:
            ordering.run(arrays, self._writes, self._while_quick, units, arrays, sizes, block)
        else:
            ordering.run(arrays, self._writes, self._in_chunks, units, arrays, sizes, block)

    def _at_once(self, units: int, arrays: Arrays, block: bytes) -> None:
        record, start = self._record(), None
        if self._scratch:
            scratch = aligned(self._scratch, ALIGNMENT)
            start = _address(scratch)
        undone = self._run(arrays, block, record, None, Sharing.ALL, start, 0, units)
        while undone > 0:
            undone = self._run(arrays, block, record, None, Sharing.ALL, start, units - undone, units)
        if undone:
            self._raise_first(record.raw, block)

    def _while_quick(self, units: int, arrays: Arrays, sizes: tuple[int, ...], block: bytes) -> None:
        """For loops that were soon over last time. If they now run out of fuel, threads share the rest."""
        record, start = self._record(), perf_counter()
        undone = self._run(arrays, block, record, None, Sharing.ALL, None, 0, units)
        if undone < 0:
            self._raise_first(record.raw, block)
        self._pace = (perf_counter() - start) / max(units - undone, 1)
        if undone:
            self._in_chunks(units, arrays, sizes, block, units - undone)

    def _in_chunks(
        self, units: int, arrays: Arrays, sizes: tuple[int, ...], block: bytes, done: int = 0
    ) -> None:
        for index, name, limit in self._limits:
            if sizes[index] > limit:
                raise DeviceLimitError(
                    f"`{name}` has {sizes[index]:,} bytes, and the limit for its type is {limit:,}"
                )
        pool = self._pool()
        threads = 1 if units <= self._small else min(pool.threads, units)
        records = ctypes.create_string_buffer(threads * self._record_bytes)
        data = ctypes.create_string_buffer(block)
        buffers = (c_void_p * threads)(*[id(arrays)] * threads)
        cursors = (Cursor * threads)()
        job = Job(units, threads, 0, self._run_address, addressof(buffers), addressof(data), addressof(records))
        job.cursors = addressof(cursors)
        job.record_bytes, job.sharing, job.scratch_bytes = self._record_bytes, Sharing.ALL, self._scratch
        if self._scratch:
            scratch = aligned(threads * self._scratch, ALIGNMENT)
            job.scratch = _address(scratch)
        if self._prints:
            report = np.zeros(REPORT_WORDS, np.uint32)
            job.report = _address(report)
        copies: list[Arrays] = []

        def share() -> bool:
            # A private copy of a reduction's buffer spares the bus locks, if merging it costs less.
            private = sum(sizes[index] for index, _, _ in self._reductions) * threads
            invocations = units * math.prod(self._emitted.group)
            spared = min(_BYTES_A_LOCK * invocations * self._emitted.updates / threads, _MOST_PRIVATE)
            if not copies and 0 < private <= max(16 * invocations, spared):
                copies.extend(self._with_private_copies(arrays, sizes) for _ in range(threads - 1))
                buffers[1:] = list(map(id, copies))
            job.sharing = Sharing.REDUCTIONS if copies else Sharing.NONE
            return pool.invite(job, threads - 1)

        try:
            self._work(pool, job, cursors, done, share)
            pool.dismiss(job)
        except BaseException:
            # Ctrl-C may also have struck just as the first `dismiss` began.
            job.stop = 0
            pool.dismiss(job)
            raise
        for copy in copies:
            for index, of, operation in self._reductions:
                with np.errstate(all="ignore"):
                    _MERGES[operation](np.ndarray(copy[index].shape, of.code, arrays[index]), copy[index])
        if self._prints:
            decode_report(self._emitted.sites, report)
        self._raise_first(records.raw, block)

    def _work(self, pool: Pool, job: Job, cursors: Any, done: int, share: Callable[[], bool]) -> None:
        """The calling thread's part. It times its own chunks, to size them and to see if help is worth it."""
        granule, total, address = self._emitted.granule, job.stop, addressof(job)
        threads = len(cursors)
        if total < granule * threads and total * self._pace > _WORTH_SHARING:
            granule = -(-total // threads)
        job.part_size = round_up(-(-total // threads), granule)
        for part, cursor in enumerate(cursors if done else ()):
            cursor.claimed = min(max(done - part * job.part_size, 0), job.part_size)
        longest = max(self._small, _LONGEST_CHUNK // math.prod(self._emitted.group))
        longest = round_up(min(longest, -(-total // (threads * _CHUNKS_A_THREAD))), granule)
        chunk = job.chunk = min(round_up(self._small, granule), longest) if total > self._small else total
        bounded, wanted = self._emitted.weight < math.inf, threads > 1 and total * self._pace > _WORTH_SHARING
        alone, rounds = True, _CHUNKS_A_THREAD if bounded and wanted and self._small > granule else 1
        start = now = perf_counter()
        while True:
            if wanted and alone:
                alone = not share()
                now = perf_counter()
            progress = pool.work(address, 0, rounds)
            before, now = now, perf_counter()
            if progress == Progress.DONE:
                break
            wanted = threads > 1 and now - start > _WORTH_SHARING
            took = math.inf if progress == Progress.PAUSED else now - before
            if took < _CHUNK * rounds and chunk < longest:
                chunk = job.chunk = min(4 * chunk, longest)
            elif took < _SLICE:
                rounds = min(2 * rounds, _CHUNKS_A_THREAD)
            elif rounds > 1:
                rounds = 1
            else:
                chunk = job.chunk = round_up(-(-chunk // 4), granule)
        self._pace = (now - start) * (1 if alone else threads) / total
        if bounded and total > self._small:
            limit = _WORTH_SHARING if pool.threads > 1 else _SLICE
            self._small = max(
                self._small, int(min(limit / (self._pace or 1), _LONGEST_CALL / self._emitted.weight))
            )

    def _with_private_copies(self, arrays: Arrays, sizes: tuple[int, ...]) -> Arrays:
        own = list(arrays)
        for index, of, operation in self._reductions:
            own[index] = aligned(sizes[index], 128).view(of.code)
            own[index].fill(identity(operation, of))
        return tuple(own)

    def _raise_first(self, records: bytes, block: bytes) -> None:
        """Of the threads' failures, if there are any, raises that of the earliest invocation."""
        failures = []
        for start in range(0, len(records), self._record_bytes):
            if number := int.from_bytes(records[start : start + 4], "little"):
                failures.append(self._formats[number - 1].unpack_from(records, start))
        if failures:
            number, x, y, z, *values = min(failures, key=lambda record: record[3:0:-1])
            site = self._emitted.sites[number - 1]
            raise kernel_error(site, values, (x, y, z), self._hint.of_block(site, block))
