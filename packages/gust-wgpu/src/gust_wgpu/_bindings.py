"""Storage, and the cache of the bind groups that refer to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias
from weakref import WeakValueDictionary

from gust import DeviceError, DeviceLimitError
from gust_macros.layout import round_up
from gust_macros.slang.module import Binding
from gust_wgpu._native import Handle
from gust_wgpu._native.connection import Connection

MAX_GROUPS = 4096


@dataclass(eq=False, slots=True)
class Storage:
    """An allocation. `keys` lists the cached bind groups that hold it. `buffer` is None once it is released."""

    buffer: Handle
    size: int
    keys: "set[Key]" = field(default_factory=set)
    views: "WeakValueDictionary[tuple[int, int], View] | None" = None

    def view(self, offset: int, size: int) -> "View":
        """Equal views are one object, so that they find the same bind groups."""
        if self.views is None:
            self.views = WeakValueDictionary()
        return self.views.setdefault((offset, size), View(self, offset, size))


@dataclass(eq=False, slots=True, weakref_slot=True)
class View:
    allocation: Storage
    offset: int
    size: int


def located(storage: Storage | View) -> tuple[Storage, int]:
    """The allocation, and the offset in it."""
    return (storage.allocation, storage.offset) if isinstance(storage, View) else (storage, 0)


@dataclass(frozen=True, eq=False)
class GroupLayout:
    """A launch gives a storage for each of `bindings`. Every group also has the slots of `fixed`."""

    handle: Handle
    bindings: Sequence[Binding]
    fixed: tuple[tuple[int, Handle, int, int], ...] = ()


Key: TypeAlias = tuple[GroupLayout, tuple[Storage | View, ...], tuple[int, ...]]


def _least_bytes(binding: Binding) -> int:
    """wgpu binds whole words, and an f16 is half of one."""
    return round_up(binding.element.stride, 4)


def layout_for(connection: Connection, stage: str, bindings: Sequence[Binding]) -> GroupLayout:
    handle = connection.group_layout(
        stage, [(each.slot, "read_write" if each.writable else "read", _least_bytes(each)) for each in bindings]
    )
    return GroupLayout(handle, bindings)


class BindGroups(dict[Key, Handle]):
    """Indexing makes a missing group, and drops the oldest to make room. It needs the queue's lock."""

    def __init__(self, connection: Connection, max_buffer_bytes: int) -> None:
        self._connection, self._max_buffer_bytes = connection, max_buffer_bytes
        self.misses = 0

    def __missing__(self, key: Key) -> Handle:
        layout, storages, sizes = key
        _check_usages(layout.bindings, storages, sizes)
        slots = [self._slot(*each) for each in zip(layout.bindings, storages, sizes, strict=True)]
        group = self._connection.group(layout.handle, [*slots, *layout.fixed])
        if len(self) >= MAX_GROUPS:
            self._drop(next(iter(self)))
        for storage in storages:
            located(storage)[0].keys.add(key)
        self[key] = group
        self.misses += 1
        return group

    def purge(self, storage: Storage) -> None:
        for key in list(storage.keys):
            self._drop(key)

    def _drop(self, key: Key) -> None:
        self.pop(key, None)
        for storage in key[1]:
            located(storage)[0].keys.discard(key)

    def _slot(self, binding: Binding, storage: Storage | View, size: int) -> tuple[int, Handle, int, int]:
        # Binding no more than the buffer's own elements keeps a clamped index off stale pooled bytes.
        bound = round_up(round_up(size, binding.element.stride), 4)
        least = _least_bytes(binding)
        if bound > self._max_buffer_bytes:
            raise DeviceLimitError(
                f"`{binding.name}` holds {size:,} bytes, and this device can give a kernel "
                f"at most {self._max_buffer_bytes:,} in one buffer"
            )
        if not bound:
            # wgpu cannot bind nothing, so an empty buffer becomes one element that nothing else uses.
            return binding.slot, self._connection.buffer(least, "storage"), 0, least
        allocation, offset = located(storage)
        if allocation.buffer is None or size > storage.size or offset + bound > allocation.size:
            raise DeviceError(f"the storage of `{binding.name}` was released, or is too short")
        if binding.writable and bound > storage.size:
            raise DeviceError(
                f"`{binding.name}` is a view of {size:,} bytes, and this kernel writes "
                f"{binding.element.stride} at a time, so it would change what follows the view; use a copy"
            )
        return binding.slot, allocation.buffer, offset, bound


def _check_usages(
    bindings: Sequence[Binding], storages: Sequence[Storage | View], sizes: Sequence[int]
) -> None:
    """wgpu tracks usage by whole buffers, and would refuse the batch, with the work of other calls in it."""
    first: dict[Storage, Binding] = {}
    for binding, storage, size in zip(bindings, storages, sizes, strict=True):
        if size and (other := first.setdefault(located(storage)[0], binding)).writable != binding.writable:
            raise DeviceError(
                f"`{other.name}` and `{binding.name}` lie in one allocation, and this device cannot bind it as "
                "both read-only and writable in one launch; copy one of them"
            )
