"""Buffers that stay on a device."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np

from gust._data import preview, remedies, spans
from gust._data.allocation import HOST, Allocation
from gust._data.arrays import as_buffer, converted, inferred_element, outer_shape, plain_array
from gust._data.foreign import ForeignArray, OnDevice, is_foreign
from gust._data.formats import AnyArray, DType, Format, bytes_of, format_of, named_format, named_type
from gust._data.refusal import DtypeError, RefusalError, describe
from gust._data.rules import check_count
from gust._data.shapes import (
    Shape,
    byte_bounds,
    checked_count,
    checked_shape,
    is_row_major,
    row_major_strides,
)
from gust._data.values import flattener
from gust._devices.choice import resolve_device
from gust._devices.claims import Claims, await_jobs, await_writers, claimed
from gust._devices.device import Device
from gust._devices.job import Job, Started
from gust._errors import ArgumentError
from gust.devices import Storage
from gust_macros.types import Type

T = TypeVar("T")
E = TypeVar("E")
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
HostData: TypeAlias = AnyArray | ForeignArray | Sequence[Any]

# Copying this much takes less time than handing the copy to another thread.
_QUICK_BYTES = 1 << 18
_DLPACK_HOST, _DLPACK_CUDA = (1, 0), 2
UNLOCKED: AbstractContextManager[object] = nullcontext()


class GpuVec(OnDevice, Generic[T]):
    """An array of any shape on a device. Its memory goes back to the device's pool when it is dropped."""

    # It is a view of `_allocation`. `_offset` and `_strides` are in bytes, and `_strides` is None for
    # row-major order with no gaps. `_nbytes` is the size of its elements, and `_is_whole` says that
    # nothing but padding lies before or after them.
    __slots__ = (
        "_allocation",
        "_offset",
        "_shape",
        "_strides",
        "_format",
        "_array_shape",
        "_nbytes",
        "_is_whole",
        "_read_only",
        "__weakref__",
    )

    _strides: Shape | None

    def __init__(self) -> None:
        raise TypeError("make a GpuVec with GpuVec.from_numpy, GpuVec.zeros or GpuVec.empty")

    def _allocate(self, device: Device, form: Format, shape: Shape, read_only: bool) -> None:
        count = math.prod(shape)
        check_count(count, shape)
        self._nbytes = count * form.stride
        self._allocation = Allocation(device, self._nbytes)
        self._offset, self._strides, self._is_whole = 0, None, True
        self._format, self._shape, self._array_shape = form, shape, shape + form.item_shape
        self._read_only = read_only

    @overload
    @staticmethod
    def from_numpy(
        array: HostData, element: type[E], *, device: Device | None = None, read_only: bool = False
    ) -> "GpuVec[E]": ...
    @overload
    @staticmethod
    def from_numpy(
        array: HostData, element: object = None, *, device: Device | None = None, read_only: bool = False
    ) -> "GpuVec[Any]": ...
    @staticmethod
    def from_numpy(
        array: HostData, element: object = None, *, device: Device | None = None, read_only: bool = False
    ) -> "GpuVec[Any]":
        """A copy of an array or a list. Naming `element` converts the numbers to it, if they fit.

        No kernel may write a buffer that is `read_only`. The host still can.
        """
        given = array
        try:
            if element is None and is_foreign(array):
                array = plain_array(array)
            form = format_of(inferred_element(array) if element is None else named_type(element))
            array, shape = converted(array, form)
        except RefusalError as refusal:
            remedy = remedies.naming(given, array) if element is None else None
            raise ArgumentError(f"the array {refusal}" + (f"; {remedy}" if remedy else "")) from None
        vec = allocate(resolve_device(device), form, shape, read_only=bool(read_only))
        if vec._nbytes:
            spans.write(vec._rows(None, None)[1], form.pack(array, shape))
        return vec

    @overload
    @staticmethod
    def empty(shape: ShapeLike, element: type[E], *, device: Device | None = None) -> "GpuVec[E]": ...
    @overload
    @staticmethod
    def empty(shape: ShapeLike, element: object, *, device: Device | None = None) -> "GpuVec[Any]": ...
    @staticmethod
    def empty(shape: ShapeLike, element: object, *, device: Device | None = None) -> "GpuVec[Any]":
        """A buffer whose contents are unspecified."""
        return allocate(resolve_device(device), named_format(element), checked_shape(shape))

    @overload
    @staticmethod
    def zeros(shape: ShapeLike, element: type[E], *, device: Device | None = None) -> "GpuVec[E]": ...
    @overload
    @staticmethod
    def zeros(shape: ShapeLike, element: object, *, device: Device | None = None) -> "GpuVec[Any]": ...
    @staticmethod
    def zeros(shape: ShapeLike, element: object, *, device: Device | None = None) -> "GpuVec[Any]":
        vec = GpuVec.empty(shape, element, device=device)
        if vec._nbytes:
            vec._device._backend.clear(vec._allocation.storage, *vec._rows(None, None)[1].words)
        return vec

    @property
    def shape(self) -> tuple[int, ...]:
        """In elements: a buffer of n `Vec3` has the shape `(n,)`."""
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """What its elements take on the device."""
        return self._nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis, on the device."""
        return self._strides or row_major_strides(self._shape, self._format.stride)

    @property
    def dtype(self) -> DType:
        return self._format.dtype

    @property
    def device(self) -> Device:
        return self._allocation.device

    @property
    def read_only(self) -> bool:
        return self._read_only

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a GpuVec with no axes has no len()")
        return self._shape[0]

    def to_numpy(self, start: SupportsIndex | None = None, stop: SupportsIndex | None = None) -> AnyArray:
        """A new array of the contents, or of `[start:stop]` on the first axis, after all earlier work."""
        self._require_ready()
        if self._strides is not None:
            return self._gathered(start, stop)
        shape, span = self._rows(start, stop)
        if (form := self._format).direct and span.size:
            array = np.empty(shape, form.dtype)
            spans.read(span, bytes_of(array))
        else:
            array = np.zeros(shape, form.dtype)
            download(span, form, array, shape)
        return array

    def to_numpy_async(
        self, start: SupportsIndex | None = None, stop: SupportsIndex | None = None
    ) -> Job[AnyArray]:
        """Like `to_numpy`, as a job. It gives the contents at this point, whatever is dispatched afterwards."""
        self._require_live()
        read = partial(self._start_read, *self._rows(start, stop))
        return Job(self._device, read, blocks=self._device._uses_host_memory, claims=self._claims(False))

    def write(self, array: HostData, *, start: SupportsIndex | None = None) -> None:
        """Replaces the contents with an array or a list of the same shape, or the rows from `start`."""
        self._require_ready()
        array, shape, span = self._placed(array, start)
        if span.size:
            spans.write(span, self._format.pack(array, shape))

    def fill(self, value: T, *, start: SupportsIndex | None = None, stop: SupportsIndex | None = None) -> None:
        """Sets every element, or those of `[start:stop]` on the first axis, to one value."""
        self._require_ready()
        element, span = self._one(value, "the value to fill with"), self._rows(start, stop)[1]
        if span.size:
            spans.fill(span, self._format.pack(element, ()))

    def copy(self) -> "GpuVec[T]":
        """A new, writable buffer on the same device."""
        self._require_ready()
        result = allocate(self._device, self._format, self._shape)
        if self._strides is None:
            result.copy_from(self)
        else:
            result.write(self._gathered(None, None))
        return result

    def copy_from(
        self,
        source: "GpuVec[T]",
        *,
        start: SupportsIndex | None = None,
        source_start: SupportsIndex | None = None,
        count: SupportsIndex | None = None,
    ) -> None:
        """Copies, on the device, a buffer of the same shape, or `count` rows of one. The rows may overlap."""
        self._require_ready()
        self._checked_source(source)
        with source._lock:
            source._require_ready()
            shape, origin = source._rows(None, None)
            if source_start is not None or count is not None:
                first = 0 if source_start is None else checked_count(source_start, "source_start")
                stop = None if count is None else first + checked_count(count, "count")
                shape, origin = source._rows(first, stop)
                start = 0 if start is None else start
            target = self._place(shape, start, "the source")
            if target.size:
                spans.copy(origin, target)

    def free(self) -> None:
        """Gives the memory back now. Work that was already launched or submitted still finishes."""
        self._allocation.free()

    def __repr__(self) -> str:
        state = "freed" if self._home is None else f"on {self._device.kind}"
        return f"<{type(self).__name__}[{self._format.element}] of shape {self._shape}, {state}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's display. Unlike `repr` it waits for the device, to read a few elements."""
        printer.text(repr(self))
        if self._home is None or self._device._ended:
            return
        if self._strides is not None or preview.is_shown_whole(self._nbytes, self._format):
            printer.text("\n" + np.array2string(self.to_numpy()))
        else:
            self._require_ready()
            printer.text("\n" + preview.ends(self._rows(None, None)[1], self._format))

    # Hidden, or a type checker would take a GpuVec of any element type for a host array.
    if not TYPE_CHECKING:

        def __array__(self, dtype=None, copy=None):
            array = self._exported(copy, ValueError)
            if copy is None and not self._can_lend:
                array.flags.writeable = False  # A write would not reach the buffer.
            return array if dtype is None else np.asarray(array, dtype, copy=False if copy is False else None)

        @property
        def __cuda_array_interface__(self):
            if self.__dlpack_device__()[0] != _DLPACK_CUDA:
                raise AttributeError("only a GpuVec in CUDA's memory has __cuda_array_interface__")
            from gust._data import exports

            self._require_ready()
            return exports.cuda_interface(self)

    def __dlpack__(self, /, *, copy: bool | None = None, **options: Any) -> Any:
        place, wanted = self.__dlpack_device__(), options.get("dl_device")
        # NumPy takes nothing but the host's memory, without saying so. Only it names no stream and no device.
        is_numpy = "stream" not in options and options.get("dl_device", place) is None
        if place == _DLPACK_HOST or is_numpy or wanted == _DLPACK_HOST:
            return self._exported(copy, BufferError).__dlpack__(**options)
        if wanted not in (None, place):
            raise BufferError(f"{self!r} is on the DLPack device {place}, and not on {wanted}")
        from gust._data import exports

        self._require_ready()
        return exports.capsule(self.copy() if copy else self, options.get("stream"), options.get("max_version"))

    def __dlpack_device__(self) -> tuple[int, int]:
        """A device that cannot lend this buffer's memory exports a copy on the host."""
        return (self._format.direct and self._device.properties.dlpack_device) or _DLPACK_HOST

    @property
    def _can_lend(self) -> bool:
        return self._device._uses_host_memory and self._format.direct

    def _exported(self, copy: bool | None, error: type[Exception]) -> AnyArray:
        """The buffer's own memory where that is possible, and else a copy. `copy` is as in NumPy."""
        self._require_ready()
        if self._can_lend and not copy:
            with self._device._pool.lock:
                self._require_live()
                memory, form = self._allocation.exported(), self._format
            strides = self._strides and self._strides + row_major_strides(form.item_shape, form.base.itemsize)
            return np.ndarray(self._array_shape, form.base, memory, self._offset, strides)
        if copy is False:
            raise error(f"{self!r} can only be read as a copy")
        return self.to_numpy()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a GpuVec cannot be copied or pickled; use .to_numpy() and GpuVec.from_numpy()")

    # The buffer protocols ask for these. Only a kernel can use them.
    def __getitem__(self, index: Any, /) -> T:
        raise TypeError(_NOT_ON_THE_HOST)

    def __setitem__(self, index: Any, value: T, /) -> None:
        raise TypeError(_NOT_ON_THE_HOST)

    def __iter__(self) -> Iterator[T]:
        raise TypeError(_NOT_ON_THE_HOST)

    def __contains__(self, value: T, /) -> bool:
        raise TypeError(_NOT_ON_THE_HOST)

    @property
    def _device(self) -> Device:
        return self._allocation.device

    @property
    def _home(self) -> Device | None:
        return self._allocation.home

    @property
    def _storage(self) -> Storage:
        """What a launch is given for this buffer."""
        allocation = self._allocation
        if self._is_whole:
            return allocation.storage
        return allocation.device._backend.view(allocation.storage, self._offset, self._nbytes)

    def _require_live(self) -> Device:
        if (device := self._allocation.home) is None:
            raise ArgumentError(f"this {type(self).__name__}[{self._format.element}] has been freed")
        device._require_open()
        return device

    def _require_ready(self) -> None:
        device = self._allocation.home
        if device is None or device._detours:
            self._require_live()._settle()
        if loan := self._allocation.loan:
            loan.begin(self)
        if claimed and self._allocation.space is HOST:
            await_jobs(self._claims(True))  # Another device's job may have been given this memory as an array.

    @property
    def _lock(self) -> AbstractContextManager[object]:
        """While it is held, the buffer keeps its length and its storage."""
        return UNLOCKED

    def _claims(self, writes: bool) -> Claims:
        allocation = self._allocation
        return ((allocation.storage, writes),) if allocation.device._uses_host_memory else ()

    def _view(self, offset: int, shape: Shape, strides: Shape | None = None) -> "GpuVec[T]":
        """Other elements of the same allocation, `offset` bytes from this view's first one."""
        self._require_live()
        stride = self._format.stride
        first, end = byte_bounds(shape, strides or row_major_strides(shape, stride), stride)
        low, high = (
            (0, self._nbytes) if self._strides is None else byte_bounds(self._shape, self._strides, stride)
        )
        if not low <= offset + first <= offset + end <= high:
            raise ArgumentError(f"a view of shape {shape} at byte {offset} reaches outside {self!r}")
        return view_of(self._allocation, self._format, self._offset + offset, shape, strides, self._read_only)

    def _span(self, start: int, stop: int) -> spans.Span:
        row, allocation = math.prod(self._shape[1:]) * self._format.stride, self._allocation
        is_last = self._is_whole and stop == len(self)
        offset = self._offset + start * row
        return spans.Span(allocation.device, allocation.storage, offset, (stop - start) * row, is_last)

    def _rows(self, start: object, stop: object) -> tuple[Shape, spans.Span]:
        if self._strides is not None:
            raise ArgumentError(f"{self!r} is a strided view, and not one run of bytes; use x.copy()")
        if start is None and stop is None:
            allocation = self._allocation
            whole = spans.Span(
                allocation.device, allocation.storage, self._offset, self._nbytes, self._is_whole
            )
            return self._shape, whole
        first, last = self._row_range(start, stop)
        return (last - first, *self._shape[1:]), self._span(first, last)

    def _row_range(self, start: object, stop: object) -> tuple[int, int]:
        """Unlike a slice, a range that reaches outside the buffer is refused."""
        if not self._shape:
            raise ArgumentError("a buffer with no axes has no rows to choose from")
        first = 0 if start is None else checked_count(start, "start")
        last = len(self) if stop is None else checked_count(stop, "stop")
        if not first <= last <= len(self):
            raise ArgumentError(f"[{first}:{last}] is not within a buffer of length {len(self)}")
        return first, last

    def _gathered(self, start: object, stop: object) -> AnyArray:
        """The rows of a strided view. All the bytes that it spans are read, and NumPy picks among them."""
        assert self._strides is not None
        form, rows = self._format, slice(*self._row_range(start, stop))
        low, high = byte_bounds(self._shape, self._strides, form.stride)
        data = np.empty(high - low, np.uint8)
        spans.read(
            spans.Span(self._device, self._allocation.storage, self._offset + low, high - low, False), data
        )
        packed = np.ndarray(self._shape, f"V{form.stride}", data, -low, self._strides)[rows].copy()
        array = np.zeros(packed.shape, form.dtype)
        form.unpack(bytes_of(packed), array, packed.shape)
        return array

    def _place(self, shape: Shape, start: object, subject: str) -> spans.Span:
        """Where data of this shape goes: over the whole buffer, or over the rows from `start`."""
        first = None if start is None else checked_count(start, "start")
        room, span = self._rows(first, first + shape[0] if shape and first is not None else None)
        if shape != room:
            raise ArgumentError(f"{subject} has the shape {shape}, but the buffer has {self._shape}")
        return span

    def _placed(self, data: object, start: object, *, waits: bool = True) -> tuple[AnyArray, Shape, spans.Span]:
        try:
            array, shape = as_buffer(data, self._format, waits=waits)
        except RefusalError as refusal:
            raise refusal.about("the array to write") from None
        return array, shape, self._place(shape, start, "the array to write")

    def _one(self, value: object, subject: str, of: Type | None = None) -> AnyArray:
        """An array with no axes but those inside its one element."""
        await_writers(value)
        try:
            return self._format.from_leaves([flattener(of or self._format.element)(value)], ())
        except RefusalError as refusal:
            raise refusal.about(subject) from None

    def _checked_source(self, source: object) -> Shape:
        if not isinstance(source, GpuVec):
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

    def _start_read(self, shape: Shape, span: spans.Span) -> Started:
        form = self._format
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

    def _shape_as(self, form: Format) -> Shape:
        """The shape in elements of `form`. As with an array, an (n, 3) buffer of f32 is n `Vec3`."""
        own = self._format
        if own is form or (own.stride, own.planes) == (form.stride, form.planes):
            return self._shape
        if own.direct and form.direct and own.base == form.base:
            return outer_shape(self._array_shape, form)
        cause = f"must hold {form.element}, but it is a GpuVec[{own.element}]"
        if own.base.names or form.base.names:
            raise RefusalError(f"{cause}; make the buffer with {form.element} as its element type")
        drops = ", which drops fractions" if own.base.kind == "f" and form.base.kind in "iu" else ""
        raise DtypeError(
            f"{cause}; convert it with GpuVec.from_numpy(x.to_numpy(), {form.element}, device=x.device){drops}"
        )


_NOT_ON_THE_HOST = "only a kernel can reach the elements of a GpuVec; use .to_numpy() and .write()"


def allocate(device: Device, form: Format, shape: Shape, read_only: bool = False) -> GpuVec[Any]:
    vec: GpuVec[Any] = object.__new__(GpuVec)
    vec._allocate(device, form, shape, read_only)
    return vec


def view_of(
    allocation: Allocation, form: Format, offset: int, shape: Shape, strides: Shape | None, read_only: bool
) -> GpuVec[Any]:
    """The caller has checked that the view lies within the allocation."""
    count = math.prod(shape)
    check_count(count, shape)
    vec: GpuVec[Any] = object.__new__(GpuVec)
    vec._allocation, vec._offset, vec._is_whole = allocation, offset, False
    vec._strides = None if strides is None or is_row_major(shape, strides, form.stride) else strides
    vec._format, vec._shape, vec._array_shape = form, shape, shape + form.item_shape
    vec._nbytes, vec._read_only = count * form.stride, read_only
    return vec


def download(span: spans.Span, form: Format, array: AnyArray, shape: Shape) -> None:
    if not span.size:
        return
    if form.holds(array):
        spans.read(span, bytes_of(array))
    else:
        data = np.empty(span.size, np.uint8)
        spans.read(span, data)
        form.unpack(data, array, shape)
