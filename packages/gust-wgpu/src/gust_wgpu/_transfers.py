"""Moves bytes between the host and the GPU, through staging buffers that are used again and again."""

import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from gust._backend import Bytes
from gust_wgpu._native import Handle, Usage
from gust_wgpu._queue import Queue

# While the host copies one chunk, the GPU copies the next.
CHUNK_BYTES, _CHUNKS_IN_FLIGHT = 32 << 20, 2
# wgpu's own write makes a staging buffer each time, which is cheap only when it is small.
SMALL_BYTES = 256 << 10
# One core cannot fill the bus, least of all while it faults in the pages of a new array.
_THREADS, _THREAD_BYTES = min(8, os.cpu_count() or 1), 1 << 20


@dataclass(frozen=True)
class _Staging:
    buffer: Handle
    size: int


class Transfers:
    """Every method needs the queue's lock.

    A staging buffer is out of its pool while it is in use, so that one left mapped by an error is never reused.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue, self._connection = queue, queue.connection
        self._pools: dict[Usage, deque[_Staging]] = {"upload": deque(), "download": deque()}
        self._copiers = ThreadPoolExecutor(_THREADS, "gust-copy")

    @property
    def staging_bytes(self) -> int:
        return sum(staging.size for pool in self._pools.values() for staging in pool)

    def upload(self, buffer: Handle, offset: int, data: Bytes) -> None:
        if len(data) <= SMALL_BYTES:
            self._queue.write(buffer, offset, data)
            return
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES]
            staging = self._take("upload", len(chunk), spare=_CHUNKS_IN_FLIGHT - 1)
            ticket = self._connection.request_mapping(staging.buffer, len(chunk), writable=True)
            self._queue.wait(ticket)
            self._copy(self._connection.mapped(staging.buffer, len(chunk)), chunk)
            self._connection.unmap(staging.buffer)
            self._queue.copy(staging.buffer, 0, buffer, offset + start, len(chunk))
            self._queue.submit()
            self._pools["upload"].append(staging)

    def download(self, buffer: Handle, offset: int, out: Bytes) -> None:
        in_flight: deque[tuple[_Staging, int, Bytes]] = deque()
        for start in range(0, len(out), CHUNK_BYTES):
            if len(in_flight) == _CHUNKS_IN_FLIGHT:
                self._collect(*in_flight.popleft())
            chunk = out[start : start + CHUNK_BYTES]
            staging = self._take("download", len(chunk), spare=0)
            self._queue.copy(buffer, offset + start, staging.buffer, 0, len(chunk))
            self._queue.submit()
            ticket = self._connection.request_mapping(staging.buffer, len(chunk), writable=False)
            in_flight.append((staging, ticket, chunk))
        for chunk_in_flight in in_flight:
            self._collect(*chunk_in_flight)

    def close(self) -> None:
        self._copiers.shutdown()
        for pool in self._pools.values():
            pool.clear()

    def _collect(self, staging: _Staging, ticket: int, out: Bytes) -> None:
        self._queue.wait(ticket)
        self._copy(out, self._connection.mapped(staging.buffer, len(out)))
        self._connection.unmap(staging.buffer)
        self._pools["download"].append(staging)

    def _take(self, usage: Usage, size: int, spare: int) -> _Staging:
        """The oldest buffer, unless it is too small or is among the `spare` newest, which may be busy."""
        pool = self._pools[usage]
        if len(pool) > spare and (staging := pool.popleft()).size >= size:
            return staging
        size = max(SMALL_BYTES, 1 << (size - 1).bit_length())
        return _Staging(self._connection.buffer(size, usage), size)

    def _copy(self, target: Bytes, source: Bytes) -> None:
        step = max(_THREAD_BYTES, -(-len(source) // _THREADS))
        if len(source) <= step:
            target[:] = source
            return
        copies = []
        try:
            for start in range(step, len(source), step):
                part = slice(start, start + step)
                copies.append(self._copiers.submit(target.__setitem__, part, source[part]))
            target[:step] = source[:step]
        finally:
            # Even after Ctrl-C, no thread may outlast the mapping.
            wait(copies)
