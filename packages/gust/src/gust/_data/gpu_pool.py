"""A collection on a device that can grow."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast, overload

import numpy as np

from gust._data import spans
from gust._data.allocation import Allocation
from gust._data.arrays import as_buffer
from gust._data.formats import Format, format_of, named_type
from gust._data.refusal import RefusalError
from gust._data.rules import MAX_ELEMENTS, check_count
from gust._data.shapes import Shape, checked_count
from gust._data.vec import GpuVec, HostData, allocate, view_of
from gust._devices.choice import resolve_device
from gust._devices.device import Device
from gust._devices.tapes import is_watched, tapes
from gust._errors import ArgumentError
from gust_macros.types import I32

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _locked(method: F) -> F:
    @functools.wraps(method)
    def locked(self: "GpuPool[Any]", /, *args: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *args, **keywords)

    return cast(F, locked)


class Movable(GpuVec[T]):
    """A pool, or a view of one. Its memory moves as the pool grows, and each change gives a new `_version`."""

    __slots__ = ()

    _version: int

    if not TYPE_CHECKING:
        to_numpy, to_numpy_async = _locked(GpuVec.to_numpy), _locked(GpuVec.to_numpy_async)
        write, fill = _locked(GpuVec.write), _locked(GpuVec.fill)
        copy, copy_from = _locked(GpuVec.copy), _locked(GpuVec.copy_from)
        _repr_pretty_ = _locked(GpuVec._repr_pretty_)

    @property
    def _is_shareable(self) -> bool:
        """An array would silently stop following a pool that had moved."""
        return False

    @property
    def _lock(self) -> AbstractContextManager[object]:
        return self._device._pools_lock

    def _sibling(self, form: Format, offset: int, shape: Shape, strides: Shape | None) -> GpuVec[Any]:
        view = view_of(self._allocation, form, offset, shape, strides, self._read_only, PoolView)
        assert isinstance(view, PoolView)
        view._pool = self._pool if isinstance(self, PoolView) else self
        return view

    def _view(self, offset: int, shape: Shape, strides: Shape | None = None) -> GpuVec[T]:
        view = super()._view(offset, shape, strides)
        view._is_whole = False  # The pool may grow into what follows.
        return view


class PoolView(Movable[T]):
    """It keeps its shape and its place in the pool, whatever the pool's length becomes."""

    __slots__ = ("_pool",)

    _pool: Movable[Any]

    @property
    def _version(self) -> int:  # type: ignore[override]
        return self._pool._version

    def free(self) -> None:
        self._pool.free()


class GpuPool(Movable[T]):
    """A flat `GpuVec` whose length can change. Calls and graphs that were given it follow it as it does.

    Threads may share it: each method, and each call that is given it, takes effect whole.
    """

    __slots__ = ("_capacity", "_count", "_version")

    @overload
    def __init__(
        self, element: type[T], capacity: SupportsIndex = 0, *, device: Device | None = None
    ) -> None: ...
    @overload
    def __init__(
        self: "GpuPool[Any]", element: object, capacity: SupportsIndex = 0, *, device: Device | None = None
    ) -> None: ...
    def __init__(self, element: object, capacity: SupportsIndex = 0, *, device: Device | None = None) -> None:
        form, device = format_of(named_type(element)), resolve_device(device)
        self._capacity = checked_count(capacity, "the capacity of a GpuPool")
        self._count: GpuVec[int] = allocate(device, format_of(I32), (1,), read_only=True)
        self._version = 0
        check_count(self._capacity, (self._capacity,))
        self._allocate(device, form, (self._capacity,), read_only=False)
        self._set_length(0)

    if not TYPE_CHECKING:

        @staticmethod
        def from_numpy(*args, **keywords):
            raise TypeError("make a pool with GpuPool(element), and fill it with extend() or resize()")

        zeros = empty = from_numpy

    @property
    def capacity(self) -> int:
        """How many elements fit before the pool has to move."""
        return self._capacity

    @property
    def count(self) -> GpuVec[int]:
        """A read-only buffer of one i32 that follows `len()`: a `Uniform[i32]`, or an indirect count."""
        return self._count

    @_locked
    def append(self, value: T) -> None:
        self._require_ready()
        self.extend(self._one(value, "the value to append")[np.newaxis])

    @_locked
    def extend(self, items: HostData | GpuVec[T]) -> None:
        """Adds an array, a list or another buffer on this device at the end."""
        self._require_ready()
        if isinstance(items, GpuVec):
            shape = self._checked_source(items)
            items._require_ready()
        else:
            try:
                items, shape = as_buffer(items, self._format)
            except RefusalError as refusal:
                raise refusal.about("the array to add") from None
        if len(shape) != 1:
            raise ArgumentError(f"a GpuPool is flat, but what is to be added has the shape {shape}")
        if not shape[0]:
            return
        if tapes and is_watched():
            start = len(self)
            self.resize(start + shape[0])
            self[start:] = items
            return
        room = self._room_for(shape[0])
        if isinstance(items, GpuVec):
            items = items._dense() if items._strides else items
            spans.copy(items._rows(None, None)[1], room)
        else:
            spans.write(room, self._format.pack(items, shape))
        self._set_length(len(self) + shape[0])

    @_locked
    def resize(self, length: SupportsIndex) -> None:
        """Drops elements from the end, or adds ones that are all zeros. The capacity never shrinks."""
        self._require_ready()
        length = checked_count(length, "the length of a GpuPool")
        if length > (start := len(self)):
            room = self._room_for(length - start)
            if tapes and is_watched():  # A tape may need what was there before the pool shrank.
                tail = view_of(self._allocation, self._format, room.offset, (length - start,), None, False)
                tail._spread(np.zeros((), self.dtype), ())
            else:
                spans.fill(room, np.zeros(self._format.stride, np.uint8))
        self._set_length(length)

    @_locked
    def swap_remove(self, index: SupportsIndex) -> None:
        """Removes an element, and moves the last one into its place."""
        self._require_ready()
        place, last = checked_count(index, "the index to remove"), len(self) - 1
        if place > last:
            raise ArgumentError(f"the index to remove is {place}, but the pool's length is {len(self)}")
        if place < last:
            self.copy_from(self, start=place, source_start=last, count=1)
        self._set_length(last)

    @_locked
    def reserve(self, capacity: SupportsIndex) -> None:
        """Makes room for this many elements in all. The contents move on the device."""
        self._require_ready()
        capacity = checked_count(capacity, "the capacity of a GpuPool")
        if capacity <= self._capacity:
            return
        check_count(capacity, (capacity,))
        held, larger = self._span(0, len(self)), Allocation(self._device, capacity * self._format.stride)
        if held.size:
            spans.copy(held, held._replace(storage=larger.storage, address=0))
        if tapes:  # One may need what lies past the end.
            tapes._hooks.before_free(self._allocation)
        self._capacity = capacity
        self._version += 1
        self._allocation.move_to(larger)

    @_locked
    def free(self) -> None:
        super().free()
        self._count.free()

    def _room_for(self, count: int) -> spans.Span:
        """The place past the end. It is filled before the length grows, so a failure adds nothing.

        The capacity doubles, as far as the device allows.
        """
        length = len(self) + count
        if length > self._capacity:
            most = min(self._device.limits["max_buffer_bytes"] // self._format.stride, MAX_ELEMENTS)
            self.reserve(max(length, min(2 * self._capacity, most)))
        return self._span(len(self), length)._replace(is_last=True)

    def _set_length(self, length: int) -> None:
        self._count.write(np.array([length], np.int32))
        self._shape, self._array_shape = (length,), (length, *self._format.item_shape)
        self._nbytes = length * self._format.stride
        self._version += 1
