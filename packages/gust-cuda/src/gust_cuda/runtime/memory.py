"""The card's memory, and the host's pinned memory."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_char
from functools import partial
from typing import TypeVar

import numpy as np

from gust import DeviceError, OutOfMemoryError
from gust_cuda.runtime.context import Context

T = TypeVar("T")


class Storage(int):
    """An address, which a launch packs as it is. `size` is -1 once it has been released."""

    size: int
    # For a view, the storage that it lies in. For another library's memory, whatever keeps that alive.
    base: "Storage | None" = None
    owner: object = None
    is_ours = is_exported = False

    def at(self, offset: int, size: int) -> int:
        """Checked here, because one bad address would end the context for every library in the process."""
        if not 0 <= offset <= offset + size <= self.size or (self.base is not None and self.base.size < 0):
            raise DeviceError(f"{size:,} bytes at offset {offset:,} do not lie in live storage")
        return self + offset


def storage_at(address: int, size: int) -> Storage:
    storage = Storage(address)
    storage.size = size
    return storage


class Pinned:
    """Host memory that the card reaches by itself."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size
        self.raw = (c_char * size).from_address(address)
        self.bytes = np.frombuffer(memoryview(self.raw), np.uint8)


class _Orphan:
    """Frees memory that another library still used when its device was closed."""

    def __init__(self, context: Context, address: int) -> None:
        weakref.finalize(self, context.after_closing, context.driver.free, address).atexit = False


class Memory:
    """Knows all that it has allocated, so that closing leaves nothing behind in the shared context."""

    def __init__(self, context: Context, total: int) -> None:
        self._context, self._driver = context, context.driver
        # Asks for the storage that lies idle above the backend to be released.
        self.reclaim: Callable[[], None] = lambda: None
        self._allocated: dict[int, Storage] = {}
        self._pinned: set[int] = set()
        # Other libraries' memory that only unfinished work keeps alive. A loop that ran far ahead of the card
        # could fill it with such arrays.
        self._held_bytes, self._most_held = 0, total // 16

    def allocate(self, size: int) -> Storage:
        self._context.collect()
        address = self.with_room(self._driver.made, self._driver.allocate, size)
        storage = self._allocated[address] = storage_at(address, size)
        storage.is_ours = True
        return storage

    def adopt(self, address: int, size: int, owner: object) -> Storage:
        if self._held_bytes > self._most_held and not self._context.is_capturing():
            self._settle()
        storage = storage_at(address, size)
        storage.owner = owner
        return storage

    def release(self, storage: Storage) -> None:
        size, storage.size = storage.size, -1
        if size < 0:
            return
        if storage.is_ours:
            self._context.retire(partial(self._free, int(storage)))
        elif storage.owner is not None:
            self._held_bytes += size
            self._context.retire(partial(self._let_go, storage, size))
        else:
            return
        self._context.collect()

    def pin(self, size: int, *, mapped: bool = False) -> Pinned:
        flags = self._driver.values["pinned_mapped"] if mapped else 0
        address = self.with_room(self._driver.made, self._driver.allocate_pinned, size, flags)
        self._pinned.add(address)
        return Pinned(address, size)

    def unpin(self, pinned: Pinned) -> None:
        self._context.retire(partial(self._free_pinned, pinned.address))

    def with_room(self, make: Callable[..., T], *arguments: object) -> T:
        """Makes something, for which all idle memory is given up if need be."""
        with suppress(OutOfMemoryError):
            return self._context.aside(make, *arguments)
        if not self._context.is_capturing():
            self.reclaim()
            self._settle()
        return self._context.aside(make, *arguments)

    def free_all(self) -> None:
        for address, storage in list(self._allocated.items()):
            if storage.is_exported:
                storage.owner = _Orphan(self._context, address)
                del self._allocated[address]
            else:
                self._free(address)
        for address in list(self._pinned):
            self._free_pinned(address)

    def _settle(self) -> None:
        with self._context.lock:
            self._context.collect()
            self._context.finish()
            self._context.collect()

    def _let_go(self, storage: Storage, size: int) -> None:
        self._held_bytes -= size
        storage.owner = None

    def _free(self, address: int) -> None:
        self._allocated.pop(address, None)
        self._driver.free(address)

    def _free_pinned(self, address: int) -> None:
        self._pinned.discard(address)
        self._driver.free_pinned(address)
