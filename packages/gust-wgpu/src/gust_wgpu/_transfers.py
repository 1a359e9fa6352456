"""Moves bytes between the host and the GPU, through staging buffers that are used again and again."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from gust import OutOfMemoryError
from gust.devices import Bytes, Pending
from gust.devices.support import Copier
from gust_wgpu._faults import PAGE_BYTES, Faults, Page
from gust_wgpu._native import Handle
from gust_wgpu._native.answers import Ticket
from gust_wgpu._native.connection import Usage
from gust_wgpu._queue import Queue

# While the host copies one chunk, the GPU copies the next.
CHUNK_BYTES, _CHUNKS_IN_FLIGHT = 32 << 20, 2
# wgpu's own write makes a staging buffer each time, which is cheap only when it is small.
SMALL_BYTES = 256 << 10
# A pool keeps at most this many idle buffers, and no more bytes than two chunks.
_POOLED, _LEAST_BYTES = 64, 4096


@dataclass(frozen=True)
class _Staging:
    buffer: Handle
    size: int


@dataclass(frozen=True)
class _Chunk:
    """A part of a download, on its way through a staging buffer. A `page` of fault records may follow it."""

    staging: _Staging
    ticket: Ticket
    out: Bytes
    page: Page | None


class Transfers:
    """Every method needs the queue's lock.

    A staging buffer is out of its pool while it is in use, so that one left mapped by an error is never reused.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue, self._connection = queue, queue.connection
        # Asks for the storage that lies idle above the backend to be released.
        self.reclaim: Callable[[], None] = lambda: None
        self._pools: dict[Usage, deque[_Staging]] = {"upload": deque(), "download": deque()}
        self._copier = Copier()
        self.faults = Faults(queue)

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
            self._copier.copy(self._connection.mapped(staging.buffer, len(chunk)), chunk)
            self._connection.unmap(staging.buffer)
            self._queue.copy(staging.buffer, 0, buffer, offset + start, len(chunk))
            self._queue.submit()
            self._give_back("upload", staging)

    def download(self, buffer: Handle, offset: int, out: Bytes) -> None:
        in_flight: deque[_Chunk] = deque()
        for start in range(0, len(out), CHUNK_BYTES):
            if len(in_flight) == _CHUNKS_IN_FLIGHT:
                self.collect(in_flight)
            in_flight.append(
                self._fetch(
                    buffer,
                    offset + start,
                    out[start : start + CHUNK_BYTES],
                    is_awaited=start + CHUNK_BYTES >= len(out),
                )
            )
        while in_flight:
            self.collect(in_flight)

    def download_later(self, buffer: Handle, offset: int, out: Bytes) -> Pending:
        starts = range(0, len(out), CHUNK_BYTES)
        chunks = deque(
            self._fetch(buffer, offset + start, out[start : start + CHUNK_BYTES]) for start in starts
        )
        return self.faults.reporting(_Readback(self._queue, self, chunks)) if chunks else Pending()

    def collect(self, chunks: deque[_Chunk]) -> None:
        """Completes the first chunk. If that is interrupted, it can be tried again."""
        chunk = chunks[0]
        self._queue.wait(chunk.ticket)
        if chunk.page is None:
            self._copier.copy(chunk.out, self._connection.mapped(chunk.staging.buffer, len(chunk.out)))
        else:
            data = self._connection.mapped(chunk.staging.buffer, len(chunk.out) + chunk.page.used)
            self._copier.copy(chunk.out, data[: len(chunk.out)])
            self.faults.arrive(chunk.page, data[len(chunk.out) :])
        chunks.popleft()
        self._connection.unmap(chunk.staging.buffer)
        self._give_back("download", chunk.staging)

    def buffer(self, size: int, usage: Usage) -> Handle:
        """A new buffer, for which all idle memory is given up if need be."""
        with suppress(OutOfMemoryError):
            return self._connection.buffer(size, usage)
        self.clear()
        self.reclaim()
        # A released buffer is freed only when the work that uses it has finished.
        self._queue.fence().wait()
        try:
            return self._connection.buffer(size, usage)
        except OutOfMemoryError:
            what = "a buffer" if usage == "storage" else "a transfer's staging buffer"
            raise OutOfMemoryError(f"the GPU has no room for {what} of {size:,} bytes") from None

    def clear(self) -> None:
        for pool in self._pools.values():
            pool.clear()

    def _fetch(self, buffer: Handle, offset: int, out: Bytes, *, is_awaited: bool = False) -> _Chunk:
        """Fault records share the staging buffer only if it `is_awaited`, since any other may be dropped."""
        staging, size, page = self._take("download", len(out), spare=0), len(out), None
        self._queue.copy(buffer, offset, staging.buffer, 0, size)
        if self.faults.launched and is_awaited:
            page = self.faults.ride(staging.buffer, size)
            size += page.used
        elif self.faults.launched:
            self.faults.send()
        self._queue.submit()
        return _Chunk(
            staging, self._connection.request_mapping(staging.buffer, size, writable=False), out, page
        )

    def _give_back(self, usage: Usage, staging: _Staging) -> None:
        pool = self._pools[usage]
        pool.append(staging)
        while len(pool) > _POOLED or sum(each.size for each in pool) > _CHUNKS_IN_FLIGHT * CHUNK_BYTES:
            pool.popleft()

    def _take(self, usage: Usage, size: int, spare: int) -> _Staging:
        """The oldest buffer, unless it is too small or is among the `spare` newest, which may be busy."""
        pool = self._pools[usage]
        if len(pool) > spare and (staging := pool.popleft()).size >= size:
            return staging
        size = max(_LEAST_BYTES, 1 << (size - 1).bit_length())
        return _Staging(self.buffer(size + PAGE_BYTES if usage == "download" else size, usage), size)


class _Readback(Pending):
    def __init__(self, queue: Queue, transfers: Transfers, chunks: deque[_Chunk]) -> None:
        self._queue, self._transfers, self._chunks, self._last = queue, transfers, chunks, chunks[-1].ticket

    def done(self) -> bool:
        return self._queue.is_answered(self._last)

    def wait(self) -> None:
        if self._chunks:
            self._queue.wait(self._last)
            with self._queue.lock:
                while self._chunks:
                    self._transfers.collect(self._chunks)
