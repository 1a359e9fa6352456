"""A pool of device storage, so that making and dropping buffers seldom reaches the driver."""

import gc
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache, partial

from gust._devices.worker import if_free
from gust._errors import DeviceLimitError, OutOfMemoryError
from gust.devices import Backend, Storage

# Idle blocks may hold this much, or twice what live ones do, which covers the scratch of a large sort.
IDLE_BYTES = 1 << 30
IDLE_BLOCKS = 1024
_SMALLEST = 256


@lru_cache(1024)
def size_class(size: int) -> int:
    """Eight classes for each doubling, so at most an eighth of a large block is waste."""
    step = max(_SMALLEST, 1 << max(0, (size - 1).bit_length() - 4))
    return max(1, -(-size // step)) * step


class PooledStorage:
    """Storage of `size` bytes. Unlike a storage, it can be hashed whatever the device."""

    __slots__ = ("size", "storage")

    def __init__(self, storage: Storage, size: int) -> None:
        self.storage, self.size = storage, size


class Pool:
    """Reuse needs no fence, because a backend's calls take effect in order."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._is_capturing = backend.is_capturing
        self._largest = backend.limits["max_buffer_bytes"]
        self._largest_block = -(-self._largest // 16) * 16
        self.lock = threading.RLock()
        self._live: set[PooledStorage] = set()
        # Blocks that another library's graph may use at any time. They are never reused.
        self._captured: set[PooledStorage] = set()
        # Blocks that another library holds. Closing leaves them to the backend, under which they outlast it.
        self.lent: set[PooledStorage] = set()
        self._idle: dict[PooledStorage, None] = {}  # Oldest first.
        self.idle = self._idle.keys()
        # Whether the thread that holds the lock is launching work on some idle blocks.
        self.is_lending = False
        self._idle_by_size: defaultdict[int, dict[PooledStorage, None]] = defaultdict(dict)
        self._live_bytes = self._idle_bytes = self._hits = self._misses = self._evictions = 0
        # The garbage collector may run on any thread and inside any call, so a finaliser only queues its
        # block. `collect` deals with the queue.
        self._dropped: deque[PooledStorage] = deque()
        self.drop = self._dropped.append
        backend.when_full(partial(Pool._reclaim, weakref.proxy(self)))

    def acquire(self, size: int) -> PooledStorage:
        if size > self._largest:
            raise DeviceLimitError(
                f"a buffer of {size:,} bytes is past the limit of {self._largest:,} bytes on "
                f"{self._backend.name}; split the data into smaller buffers"
            )
        if (size := size_class(size)) > self._largest_block:
            size = self._largest_block
        with self.lock:
            if self._dropped:
                self._collect()
            if blocks := self._idle_by_size.get(size):
                block = blocks.popitem()[0]
                del self._idle[block]
                self._idle_bytes -= size
                self._hits += 1
            else:
                block = PooledStorage(self._allocate(size), size)
                self._misses += 1
            if self._is_capturing():
                self._captured.add(block)
            self._live.add(block)
            self._live_bytes += size
            return block

    def prefer(self, block: PooledStorage) -> None:
        """Makes an idle block the next of its size to be acquired. The caller holds the lock."""
        alike = self._idle_by_size[block.size]
        alike[block] = alike.pop(block)

    def _allocate(self, size: int) -> Storage:
        try:
            return self._backend.allocate(size)
        except (OutOfMemoryError, MemoryError):
            gc.collect()  # Buffers that only a reference cycle holds count as idle too.
            self._empty()
            self._backend.synchronize()
        try:
            return self._backend.allocate(size)
        except (OutOfMemoryError, MemoryError) as error:
            raise OutOfMemoryError(
                f"{self._backend.name} has no room for {size:,} more bytes beside the "
                f"{self.stats()['live_bytes']:,} in live buffers; free some, or work on less data at a time "
                f"({error})"
            ) from error

    def _reclaim(self) -> None:
        # The backend holds its own lock, for which a thread that holds this one may be waiting.
        if not self.is_lending:
            if_free(self.lock, self._empty)

    def _empty(self) -> None:
        self.collect()
        self._evict(0, 0)

    def release(self, blocks: Iterable[PooledStorage]) -> None:
        self._dropped.extend(blocks)
        self.collect()

    def collect(self) -> None:
        """Makes dropped blocks idle, and gives the oldest back to the device once there are too many."""
        with self.lock:
            self._collect()

    def _collect(self) -> None:
        dropped, live, idle = self._dropped, self._live, self._idle
        while dropped:
            block = dropped.popleft()
            if block not in live or block in self._captured:
                continue  # The first means that it was freed twice at once, or after the device closed.
            live.remove(block)
            if self.lent:
                self.lent.discard(block)
            self._live_bytes -= (size := block.size)
            if size > IDLE_BYTES and size > 2 * self._live_bytes:
                self._backend.release(block.storage)
            else:
                idle[block] = self._idle_by_size[size][block] = None
                self._idle_bytes += size
            if self._idle_bytes > IDLE_BYTES or len(idle) > IDLE_BLOCKS:
                self._evict(max(IDLE_BYTES, 2 * self._live_bytes), IDLE_BLOCKS)

    def _evict(self, keep_bytes: int, keep_blocks: int) -> None:
        while self._idle_bytes > keep_bytes or len(self._idle) > keep_blocks:
            block = next(iter(self._idle))
            del self._idle[block]
            self._idle_bytes -= block.size
            self._idle_by_size[block.size].pop(block, None)  # Ctrl-C may have struck as it was being reused.
            self._evictions += 1
            self._backend.release(block.storage)

    def close(self) -> None:
        with self.lock:
            self._empty()
            self._live -= self.lent
            self.lent.clear()
            self.drop = deque[PooledStorage](maxlen=0).append  # Nothing collects from now on.
            while self._live:
                self._backend.release(self._live.pop().storage)

    def stats(self) -> dict[str, int]:
        with self.lock:
            self.collect()
            return {
                "live_buffers": len(self._live),
                "live_bytes": sum(block.size for block in self._live),
                "idle_buffers": len(self._idle),
                "idle_bytes": self._idle_bytes,
                "pool_hits": self._hits,
                "pool_misses": self._misses,
                "pool_evictions": self._evictions,
            }
