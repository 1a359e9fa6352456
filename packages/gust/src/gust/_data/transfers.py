"""The private methods that move elements into a `GpuVec`, and out of one."""
# mypy: disable-error-code="misc"

import math
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from numbers import Number
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from gust._data import copies, spans
from gust._data.arrays import as_buffer, converted
from gust._data.foreign import is_foreign
from gust._data.formats import AnyArray, Format, bytes_of
from gust._data.refusal import RefusalError, describe
from gust._data.shapes import Shape, checked_count
from gust._data.values import flattener
from gust._devices.claims import await_writers
from gust._devices.job import Started
from gust._devices.tapes import is_watched, tapes
from gust._errors import ArgumentError
from gust.devices import Bytes
from gust_macros.types import Complex, Scalar, Type

if TYPE_CHECKING:
    from gust._data.vec import GpuVec

Array: TypeAlias = "GpuVec[Any]"
# Copying this much takes less time than handing the copy to another thread.
_QUICK_BYTES = 1 << 18


class Transfers:
    __slots__ = ()

    # The next five do not wait for jobs, since a job may be running them.

    def _dense(self: "Array") -> "Array":
        result = self._spare(self._shape)
        result._take(self)
        return result

    def _take(self: "Array", source: "Array") -> None:
        """Copies a buffer of the same shape."""
        if tapes and is_watched():
            tapes._hooks.store(lambda: self._take(source), self, source)
            return
        if not self._nbytes:
            return
        if not (self._strides or source._strides) and self._format.planes == source._format.planes:
            origin, target = source._rows(None, None)[1], self._rows(None, None)[1]
            if spans.in_words(origin, target):
                spans.copy(origin, target)
                return
        copies.copy(source._elements, self._elements)

    def _upload(self: "Array", data: Bytes) -> None:
        """`data` holds the elements in row-major order, as the device lays each out."""
        if self._strides is None:
            spans.write(self._rows(None, None)[1], data)
        else:
            (spare := self._spare(self._shape))._upload(data)
            self._take(spare)

    def _spread(self: "Array", array: AnyArray, shape: Shape) -> None:
        """Stores a host array of elements, whose `shape` broadcasts to this one's."""
        if tapes and is_watched():
            tapes._hooks.store(
                lambda: self._spread(array, shape), self, constant=None if shape else array.copy()
            )
            return
        if not self._nbytes:
            return
        data, count = self._format.pack(array, shape), math.prod(shape)
        if count == self.size:
            self._upload(data)
        elif count == 1 and self._strides is None and (span := self._rows(None, None)[1]).owns_its_words:
            spans.fill(span, data)
        else:
            (spare := self._spare(shape))._upload(data)
            self._take(spare._broadcast(self._shape))

    def _reader(self: "Array", start: object, stop: object) -> tuple[Callable[[], Started], int]:
        """A function that starts to read these rows, and their size."""
        if self._strides is None:
            shape, span = self._rows(start, stop)
            return partial(self._start_read, shape, span), span.size
        part = self._part(start, stop)

        def read() -> Started:
            dense = part._dense()
            return dense._start_read(*dense._rows(None, None))

        return read, part._nbytes

    def _assign(self: "Array", value: object) -> None:
        if _is_vec(value) and value._require_live() is self._device:
            ours, theirs = self._format, value._format
            if ours.planes != theirs.planes and (
                ours.item_shape != theirs.item_shape or ours.base.names or theirs.base.names
            ):
                raise ArgumentError(f"a buffer of {theirs.element} cannot be converted to {ours.element}")
            with value._lock:
                value._require_readable()
                self._check_broadcast(value._shape)
                self._take(value if value._shape == self._shape else value._broadcast(self._shape))
            return
        value = value.to_numpy() if _is_vec(value) else value
        if tapes and is_watched() and (isinstance(value, np.ndarray) or is_foreign(value)):
            tapes._hooks.upload(lambda: self._assign(value), self, value)
            return
        is_scalar = isinstance(self._format.element, Scalar | Complex)
        if is_scalar and isinstance(value, Number | np.generic):
            value = np.asarray(value)
        elif self._format.item_shape and isinstance(value, Number):
            value = np.full(self._format.item_shape, value)
        if not (
            isinstance(value, np.ndarray | list | range)
            or is_foreign(value)
            or (is_scalar and isinstance(value, tuple))
        ):
            self._spread(self._one(value, "the value to store"), ())
            return
        try:
            array, shape = converted(value, self._format)
        except RefusalError as refusal:
            raise refusal.about("the value to store") from None
        self._check_broadcast(shape)
        self._spread(array, shape)

    def _check_broadcast(self: "Array", shape: Shape) -> None:
        pairs = zip_longest(reversed(shape), reversed(self._shape), fillvalue=1)
        if any(theirs not in (1, ours) for theirs, ours in pairs):
            raise ArgumentError(f"a value of shape {shape} cannot be broadcast to the shape {self._shape}")

    def _packed(self: "Array") -> AnyArray:
        """A new host array of its elements, each as the device's bytes."""
        self._require_ready()
        if tapes:
            tapes._hooks.leave(self)
        packed = np.empty(self._shape, f"V{self._format.stride}")
        if self._nbytes:
            dense = self._dense() if self._strides else self
            spans.read(dense._rows(None, None)[1], bytes_of(packed))
        return packed

    def _like(self: "Array", packed: AnyArray) -> "Array":
        result = self._spare(packed.shape)
        if result._nbytes:
            result._upload(bytes_of(np.ascontiguousarray(packed)))
        return result

    def _place(self: "Array", shape: Shape, start: object, subject: str) -> "Array":
        """Where data of this shape goes: over the whole buffer, or over the rows from `start`."""
        first = None if start is None else checked_count(start, "start")
        room = self._part(first, first + shape[0] if shape and first is not None else None)
        if shape != room._shape:
            raise ArgumentError(f"{subject} has the shape {shape}, but the buffer has {self._shape}")
        return room

    def _placed(self: "Array", data: object, start: object, *, waits: bool = True) -> "tuple[AnyArray, Array]":
        try:
            array, shape = as_buffer(data, self._format, waits=waits)
        except RefusalError as refusal:
            raise refusal.about("the array to write") from None
        return array, self._place(shape, start, "the array to write")

    def _one(self: "Array", value: object, subject: str, of: Type | None = None) -> AnyArray:
        """An array with no axes but those inside its one element."""
        await_writers(value)
        try:
            return self._format.from_leaves([flattener(of or self._format.element)(value)], ())
        except RefusalError as refusal:
            raise refusal.about(subject) from None

    def _checked_source(self: "Array", source: object) -> Shape:
        if not _is_vec(source):
            raise ArgumentError(
                f"the source must be a GpuVec, not {describe(source)}; upload an array with write()"
            )
        source._require_live()
        if source._device is not self._device:
            raise ArgumentError(f"the source is on {source._device!r}, but the target is on {self._device!r}")
        ours, theirs = self._format, source._format
        if (ours.stride, ours.planes) != (theirs.stride, theirs.planes):
            raise ArgumentError(f"the source holds {theirs.element}, but the target holds {ours.element}")
        return source._shape

    def _start_read(self: "Array", shape: Shape, span: spans.Span) -> Started:
        form = self._format
        if tapes:
            tapes._hooks.leave(self)
        if not span.size:
            return Started([], lambda: np.empty(shape, form.dtype))
        pending, data = spans.read_later(span)

        def result() -> AnyArray:
            if form.direct:
                return np.ndarray(shape + form.item_shape, form.base, data)
            array = np.zeros(shape, form.dtype)
            form.unpack(data, array, shape)
            return array

        return Started([pending], result, copies=span.size > _QUICK_BYTES)


def _is_vec(thing: object) -> TypeGuard[Array]:
    return isinstance(thing, Transfers)


def download(span: spans.Span, form: Format, array: AnyArray, shape: Shape) -> None:
    if not span.size:
        return
    if form.holds(array):
        spans.read(span, bytes_of(array))
    else:
        data = np.empty(span.size, np.uint8)
        spans.read(span, data)
        form.unpack(data, array, shape)
