"""Moves bytes between the host and the card, through pinned buffers that are used again and again."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

from gust import DeviceError
from gust.devices import Bytes, Pending
from gust.devices.support import Copier
from gust_cuda.runtime.context import Context, Fence
from gust_cuda.runtime.memory import Memory, Pinned

# While the host copies one chunk, the card copies the next.
CHUNK_BYTES, _CHUNKS_IN_FLIGHT = 16 << 20, 2
# The driver puts an upload of this size straight into its queue.
SMALL_BYTES = 64 << 10
_POOLED, _POOLED_BYTES = 64, 4 * CHUNK_BYTES


class _Idle(NamedTuple):
    """A buffer that is free once its fence, if any, is done."""

    pinned: Pinned
    fence: Fence | None


class _Chunk(NamedTuple):
    """A part of a download, on its way through a pinned buffer."""

    pinned: Pinned
    fence: Fence
    out: Bytes


class Transfers:
    """A buffer is out of the pool while it is in use, so that one which an error left busy is never reused."""

    def __init__(self, context: Context, memory: Memory) -> None:
        self._context, self._driver, self._memory = context, context.driver, memory
        self._pool: list[_Idle] = []
        # The buffers of readbacks that were dropped, which a finaliser leaves here.
        self.abandoned: deque[_Idle] = deque()
        self._small: Pinned | None = None
        self._copier = Copier()

    @property
    def staging_bytes(self) -> int:
        return sum(each.pinned.size for each in self._pool) + (self._small.size if self._small else 0)

    def upload(self, address: int, data: Bytes) -> None:
        context, size = self._context, len(data)
        with context.lock:
            if context.is_capturing():
                # Each replay reads this buffer, so it stays until the device is closed.
                pinned = context.aside(self._memory.pin, size)
                pinned.bytes[:] = data
                context.enqueue(self._driver.upload, address, pinned.address, size)
            elif size <= SMALL_BYTES:
                context.enqueue(self._driver.upload, address, data.tobytes(), size)
            else:
                for start in range(0, size, CHUNK_BYTES):
                    chunk = data[start : start + CHUNK_BYTES]
                    pinned = self._take(len(chunk), waits=True)
                    self._copier.copy(pinned.bytes[: len(chunk)], chunk)
                    context.enqueue(self._driver.upload, address + start, pinned.address, len(chunk))
                    self._give_back(_Idle(pinned, context.fence()))

    def download(self, address: int, out: Bytes) -> None:
        context, size = self._context, len(out)
        if context.thread.current():
            context.refuse_capture("reading a buffer")
        with context.lock:
            if size <= SMALL_BYTES:
                pinned, self._small = self._small or self._memory.pin(SMALL_BYTES), None
                if fence := context.in_order(self._fetch_small, pinned, address, size):
                    fence.block()
                out[:] = pinned.bytes[:size]
                self._small = pinned
                return
            in_flight: deque[_Chunk] = deque()
            for start in range(0, size, CHUNK_BYTES):
                if len(in_flight) == _CHUNKS_IN_FLIGHT:
                    self.collect(in_flight)
                in_flight.append(self._fetch(address + start, out[start : start + CHUNK_BYTES]))
            while in_flight:
                self.collect(in_flight)

    def download_later(self, address: int, out: Bytes) -> Pending:
        self._context.refuse_capture("reading a buffer")
        with self._context.lock:
            starts = range(0, len(out), CHUNK_BYTES)
            chunks = deque(self._fetch(address + start, out[start : start + CHUNK_BYTES]) for start in starts)
        return _Readback(self._context, self, chunks)

    def collect(self, chunks: deque[_Chunk]) -> None:
        """Completes the first chunk, under the lock. If that is interrupted, it can be tried again."""
        pinned, fence, out = chunks[0]
        fence.block()
        self._copier.copy(out, pinned.bytes[: len(out)])
        chunks.popleft()
        self._give_back(_Idle(pinned, None))

    def _fetch_small(self, pinned: Pinned, address: int, size: int) -> Fence | None:
        self._driver.download(pinned.address, address, size, self._context.handle)
        return self._context.drained()

    def _fetch(self, address: int, out: Bytes) -> _Chunk:
        pinned = self._take(len(out), waits=False)
        self._context.enqueue(self._driver.download, pinned.address, address, len(out))
        return _Chunk(pinned, self._context.fence(), out)

    def _take(self, size: int, *, waits: bool) -> Pinned:
        """With `waits` the host is to write it. The card's own writes are in order anyway."""
        while self.abandoned:
            self._give_back(self.abandoned.popleft())
        size = max(4096, 1 << (size - 1).bit_length())
        alike = [each for each in self._pool if each.pinned.size == size]
        if not alike:
            return self._memory.pin(size)
        pinned, fence = alike[0]
        if waits and fence and not fence.done():
            if len(alike) < _CHUNKS_IN_FLIGHT:
                return self._memory.pin(size)
            fence.block()
        self._pool.remove(alike[0])
        return pinned

    def _give_back(self, idle: _Idle) -> None:
        pool = self._pool
        pool.append(idle)
        while len(pool) > _POOLED or sum(each.pinned.size for each in pool) > _POOLED_BYTES:
            self._memory.unpin(pool.pop(0).pinned)
            self._context.collect()


class _Readback(Pending):
    def __init__(self, context: Context, transfers: Transfers, chunks: deque[_Chunk]) -> None:
        self._context, self._transfers, self._chunks, self._last = context, transfers, chunks, chunks[-1].fence

    def done(self) -> bool:
        return self._last.done()

    def wait(self) -> None:
        self._last.block()
        with self._context.lock:
            if self._chunks and self._context.stream is None:
                raise DeviceError("the device was closed before this read was waited for")
            while self._chunks:
                self._transfers.collect(self._chunks)
        self._context.after_wait()

    def __del__(self) -> None:
        with suppress(AttributeError):  # Ctrl-C ended `__init__`.
            self._transfers.abandoned.extend(_Idle(chunk.pinned, chunk.fence) for chunk in self._chunks)
