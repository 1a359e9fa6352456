"""Buffers that stay on a device."""

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import (
    Any,
    Generic,
    Literal,
    NoReturn,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

import numpy as np

from gust._data import indexing, operators, preview, remedies, rules, spans
from gust._data.allocation import COMPUTED, HOST, MADE, Allocation
from gust._data.arrays import converted, inferred_element, outer_shape, plain_array
from gust._data.foreign import ForeignArray, OnDevice, is_foreign
from gust._data.formats import AnyArray, DType, Format, bytes_of, format_of, format_on, named_format, named_type
from gust._data.lending import Lending
from gust._data.methods import Methods, indexes_on_device, private
from gust._data.operators import Operators
from gust._data.refusal import DtypeError, RefusalError
from gust._data.shapes import (
    Shape,
    checked_count,
    checked_shape,
    is_row_major,
    row_major_strides,
)
from gust._data.transfers import Transfers, download
from gust._data.viewing import Viewing
from gust._devices.choice import resolve_device
from gust._devices.claims import Claims, await_jobs, claimed
from gust._devices.device import Device
from gust._devices.job import Job
from gust._devices.tapes import is_watched, tapes
from gust._errors import ArgumentError
from gust.devices import Storage
from gust_macros.types import BOOL, Complex, Scalar

T = TypeVar("T")
E = TypeVar("E")
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
HostData: TypeAlias = AnyArray | ForeignArray | Sequence[Any] | np.generic

UNLOCKED: AbstractContextManager[object] = nullcontext()


class GpuVec(Operators, Methods, Lending, Viewing, Transfers, OnDevice, Generic[T]):
    """An array of any shape on a device. Its memory goes back to the device's pool when it is dropped."""

    # It is a view of `_allocation`. `_offset` and `_strides` are in bytes, and `_strides` is None for
    # row-major order with no gaps. `_nbytes` is the size of its elements, and `_is_whole` says that
    # nothing but padding lies before or after them, and that a kernel can index them all.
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

    def __init__(
        self, array: HostData, element: object = None, *, dtype: object = None, device: Device | None = None
    ) -> None:
        """The same as `from_numpy`."""
        self._copy_in(array, _either(element, dtype), device, False)

    def _allocate(self, device: Device, form: Format, shape: Shape, read_only: bool) -> None:
        count = math.prod(shape)
        is_long = not 0 < count <= rules.MAX_ELEMENTS
        if is_long and not (count and takes_long_arrays(device)):
            rules.check_count(count, shape)
        if form.element is BOOL:
            form = format_on(form, device.properties)
        self._nbytes = count * form.stride
        self._allocation = Allocation(device, self._nbytes)
        self._offset, self._strides, self._is_whole = 0, None, not (is_long and count)
        self._format, self._shape, self._array_shape = form, shape, shape + form.item_shape
        self._read_only = read_only
        if tapes:
            tapes._hooks.born(self._allocation)

    @overload
    @staticmethod
    def from_numpy(
        array: HostData, element: type[E], *, device: Device | None = None, read_only: bool = False
    ) -> "GpuVec[E]": ...
    @overload
    @staticmethod
    def from_numpy(
        array: HostData,
        element: object = None,
        *,
        dtype: object = None,
        device: Device | None = None,
        read_only: bool = False,
    ) -> "GpuVec[Any]": ...
    @staticmethod
    def from_numpy(
        array: HostData,
        element: object = None,
        *,
        dtype: object = None,
        device: Device | None = None,
        read_only: bool = False,
    ) -> "GpuVec[Any]":
        """A copy of an array or a list. Naming `element` converts the numbers to it, if they fit.

        `dtype` is NumPy's word for `element`, here and in `zeros` and `empty`.
        No kernel may write a buffer that is `read_only`. The host still can.
        """
        vec: GpuVec[Any] = object.__new__(GpuVec)
        vec._copy_in(array, _either(element, dtype), device, bool(read_only))
        return vec

    def _copy_in(self, array: HostData, element: object, device: Device | None, read_only: bool) -> None:
        given = array = np.asarray(array) if isinstance(array, np.generic) else array
        try:
            if element is None and is_foreign(array):
                array = plain_array(array)
            form = format_of(inferred_element(array) if element is None else named_type(element))
            numbers, shape = converted(array, form)
        except RefusalError as refusal:
            remedy = remedies.naming(given, array) if element is None else None
            raise ArgumentError(f"the array {refusal}" + (f"; {remedy}" if remedy else "")) from None
        self._allocate(resolve_device(device), form, shape, read_only)
        if tapes and is_watched(writes=False):
            tapes._hooks.upload(lambda: self._spread(numbers, shape), self, array)
        elif self._nbytes:
            spans.write(self._rows(None, None)[1], self._format.pack(numbers, shape))

    @overload
    @staticmethod
    def empty(shape: ShapeLike, element: type[E], *, device: Device | None = None) -> "GpuVec[E]": ...
    @overload
    @staticmethod
    def empty(
        shape: ShapeLike, element: object = None, *, dtype: object = None, device: Device | None = None
    ) -> "GpuVec[Any]": ...
    @staticmethod
    def empty(
        shape: ShapeLike, element: object = None, *, dtype: object = None, device: Device | None = None
    ) -> "GpuVec[Any]":
        """A buffer whose contents are unspecified."""
        # Algorithms get their scratch here, so the usual arguments skip some calls.
        if type(device) is not Device or device._ended:
            device = resolve_device(device)
        form = named_format(element if dtype is None and element is not None else _needed(element, dtype))
        vec: GpuVec[Any] = object.__new__(GpuVec)
        vec._allocate(
            device, form, (shape,) if type(shape) is int and shape >= 0 else checked_shape(shape), False
        )
        return vec

    @overload
    @staticmethod
    def zeros(shape: ShapeLike, element: type[E], *, device: Device | None = None) -> "GpuVec[E]": ...
    @overload
    @staticmethod
    def zeros(
        shape: ShapeLike, element: object = None, *, dtype: object = None, device: Device | None = None
    ) -> "GpuVec[Any]": ...
    @staticmethod
    def zeros(
        shape: ShapeLike, element: object = None, *, dtype: object = None, device: Device | None = None
    ) -> "GpuVec[Any]":
        vec = GpuVec.empty(shape, element, dtype=dtype, device=device)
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
        self._require_readable()
        if tapes:
            tapes._hooks.leave(self)
        if self._strides is not None:
            return self._part(start, stop)._dense().to_numpy()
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
        read = self._reader(start, stop)[0]
        return Job(self._device, read, blocks=self._device._uses_host_memory, claims=self._claims(False))

    def write(self, array: HostData, *, start: SupportsIndex | None = None) -> None:
        """Replaces the contents with an array or a list of the same shape, or the rows from `start`."""
        self._require_ready()
        array, target = self._placed(array, start)
        if tapes and is_watched():
            tapes._hooks.upload(lambda: target._spread(array, target._shape), target, array)
        elif target._nbytes:
            target._upload(self._format.pack(array, target._shape))

    def fill(self, value: T, *, start: SupportsIndex | None = None, stop: SupportsIndex | None = None) -> None:
        """Sets every element, or those of `[start:stop]` on the first axis, to one value."""
        self._require_ready()
        if isinstance(value, GpuVec) and not value._shape:
            self._part(start, stop)._assign(value)
            return
        element = self._one(value, "the value to fill with")
        self._part(start, stop)._spread(element, ())

    def copy(self, order: str = "C") -> "GpuVec[T]":
        """A new, writable buffer on the same device. It is row-major whatever the `order`."""
        self._require_readable()
        result = self._dense()
        result._allocation.origin = self._allocation.origin and (
            COMPUTED if operators.is_scalar(self) else MADE
        )
        return result

    @overload
    def astype(self, element: type[E], /, *, copy: bool = True) -> "GpuVec[E]": ...
    @overload
    def astype(self, element: object, /, *, copy: bool = True) -> "GpuVec[Any]": ...
    def astype(self, element: object, /, *, copy: bool = True) -> "GpuVec[Any]":
        """A new buffer of its numbers, converted as in NumPy, where `float` and `int` have 64 bits."""
        is_numpys = element is float or element is int or element is complex or isinstance(element, str)
        try:
            form = named_format(np.dtype(cast(Any, element)) if is_numpys else element)
        except TypeError as error:
            raise ArgumentError(str(error)) from None
        with self._lock:
            self._require_live()
            if form.element == self._format.element and not copy:
                return self
            if (fused := operators.converted(self, form)) is not None:
                return fused
            self._require_readable()
            result = allocate(self._device, form, self._shape)
            result._assign(self)
            return result

    def reshape(self, *shape: ShapeLike, order: Literal["C", "F"] = "C") -> "GpuVec[T]":
        """A view with another shape, in which one size may be -1. As in NumPy, it copies if it must."""
        wanted = indexing.new_shape(self._shape, shape)
        if order != "C":
            if order != "F":
                raise ArgumentError(f"order must be 'C' or 'F', and not {order!r}")
            return self.T.reshape(wanted[::-1]).T
        if self._strides is None:
            return self._view(0, wanted)
        if (strides := indexing.reshaped(self._shape, self._strides, wanted)) is None:
            return self.copy().reshape(wanted)
        return self._view(0, wanted, strides)

    def transpose(self, *axes: ShapeLike | None) -> "GpuVec[T]":
        """A view with its axes in this order, or else reversed."""
        order, strides = indexing.permutation(len(self._shape), axes), self.strides
        return self._view(0, tuple(self._shape[k] for k in order), tuple(strides[k] for k in order))

    def item(self, *index: SupportsIndex) -> Any:
        """Its one element, or that at a flat or a full index. A scalar comes as a Python number."""
        if index:
            return (self.reshape(-1) if len(index) == 1 else self)[tuple(map(operator.index, index))].item()
        if self.size != 1:
            raise ArgumentError(
                f"only a buffer of one element has an item, and this has the shape {self._shape}"
            )
        array = self.reshape(1).to_numpy()
        return array.item() if isinstance(self._format.element, Scalar | Complex) else array[0]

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
            source._require_readable()
            origin = source
            if source_start is not None or count is not None:
                first = 0 if source_start is None else checked_count(source_start, "source_start")
                stop = None if count is None else first + checked_count(count, "count")
                origin = source._part(first, stop)
                start = 0 if start is None else start
            self._place(origin._shape, start, "the source")._take(origin)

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
        if preview.is_shown_whole(self._nbytes, self._format):
            printer.text("\n" + np.array2string(self.to_numpy()))
        else:
            self._require_ready()
            printer.text(
                "\n" + preview.ends((self.copy() if self._strides else self)._rows(None, None)[1], self._format)
            )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a GpuVec cannot be copied or pickled; use .to_numpy() and GpuVec.from_numpy()")

    # Integers give a GpuVec too. But only `Any` lets a type checker take this for a buffer, whose items are T.
    @overload
    def __getitem__(self, index: SupportsIndex | tuple[int, ...], /) -> Any: ...
    @overload
    def __getitem__(self, index: object, /) -> "GpuVec[T]": ...
    def __getitem__(self, index: Any, /) -> Any:
        """As in NumPy, slices give a view, and arrays give a copy. So does one element, which has no axes."""
        if (sliced := self._sliced(index)) is not None:
            return sliced
        index = _as_index(index)
        if type(self) is GpuVec and indexing.is_basic(index) and (view := self._indexed(index))._shape:
            return view  # The fast path needs no lock.
        with self._lock:
            if not indexing.is_basic(index):
                if indexes_on_device(self._device):
                    return private("_indexing").get(self, index)
                index = _on_host(index)
                return self._like(self._packed()[(*index, ...) if _lacks_ellipsis(index) else index])
            view = self._indexed(index)
            if view._shape or not _lacks_ellipsis(index):
                return view
            element = view.copy()
            element._allocation.origin = COMPUTED
            return element

    def __setitem__(self, index: object, value: "T | float | GpuVec[Any] | HostData", /) -> None:
        """As in NumPy, the value is converted and broadcast, and may overlap its target."""
        view = self._sliced(index)
        items = _as_index(index) if view is None else ()
        with self._lock:
            if indexing.is_basic(items):
                view = self._indexed(items) if view is None else view
                if not operators.assigned(view, value):
                    self._require_ready()
                    view._assign(value)
                return
            self._require_ready()
            if indexes_on_device(self._device):
                private("_indexing").put(self, items, value)
                return
            packed, items = self._packed(), _on_host(items)
            chosen = allocate(self._device, self._format, np.shape(packed[items]))
            chosen._assign(value)
            packed[items] = chosen._packed()
            self._take(self._like(packed))

    def __iter__(self) -> Iterator[T]:
        """Views of its rows or, with one axis, its elements as they are now."""
        rows = range(len(self))
        return iter(self.to_numpy()) if len(self._shape) == 1 else map(self.__getitem__, rows)

    def __contains__(self, value: T, /) -> bool:
        return value in self.to_numpy()

    def __bool__(self) -> bool:
        return operators.truth(self)

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def _number(self) -> Any:
        if self._shape:
            raise TypeError(f"a GpuVec of shape {self._shape} is not one number; index it, or use .item()")
        return self.item()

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
        """Before its memory is written or lent."""
        device = self._allocation.home
        if device is not None and device._detours and device._evaluator and not device._ended:
            device._evaluator.run_readers(device, self._allocation)
        self._require_readable()

    def _require_readable(self) -> None:
        device = self._allocation.home
        if device is None or device._detours:
            device = self._require_live()
            if self._allocation.node is not None:
                device._evaluator.run(device, self._allocation)
            device._drain()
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

    def _sliced(self, index: object) -> "GpuVec[T] | None":
        """The fast path of `_indexed`, for slices alone."""
        form, memory = self._format, self._allocation
        if type(self) is not GpuVec or memory.home is None or memory.device._ended:
            return None
        if (found := indexing.sliced(self._shape, self._strides, form.stride, index)) is None:
            return None
        view: GpuVec[T] = object.__new__(GpuVec)
        offset, view._shape, view._strides, view._nbytes = found
        view._allocation, view._offset, view._format = memory, self._offset + offset, form
        view._array_shape, view._read_only = view._shape + form.item_shape, self._read_only
        view._is_whole = self._is_whole and view._strides is None and view._nbytes == self._nbytes
        return view

    def _indexed(self, index: tuple[Any, ...]) -> "GpuVec[T]":
        """The view that a basic index chooses, which cannot reach outside this one."""
        self._require_live()
        offset, shape, strides = indexing.indexed(self._shape, self.strides, index)
        view = self._sibling(self._format, self._offset + offset, shape, strides)
        if view._nbytes == self._nbytes and type(self) is GpuVec:
            view._is_whole = self._is_whole and view._strides is None
        return view

    def _sibling(self, form: Format, offset: int, shape: Shape, strides: Shape | None) -> "GpuVec[Any]":
        """Any view of the same allocation. The caller has checked that it lies within that."""
        return view_of(self._allocation, form, offset, shape, strides, self._read_only)

    def _spare(self, shape: Shape) -> "GpuVec[T]":
        """A new buffer of its element, on its device."""
        result: GpuVec[T] = object.__new__(GpuVec)
        result._allocate(self._allocation.device, self._format, shape, False)
        return result

    def _shape_as(self, form: Format) -> Shape:
        """The shape in elements of `form`. As with an array, an (n, 3) buffer of f32 is n `Vec3`."""
        own = self._format
        if own is form or (own.stride, own.planes) == (form.stride, form.planes) or own.element is form.element:
            return self._shape
        if own.direct and form.direct and own.base == form.base:
            return outer_shape(self._array_shape, form)
        cause = f"must hold {form.element}, but it is a GpuVec[{own.element}]"
        if own.base.names or form.base.names:
            raise RefusalError(f"{cause}; make the buffer with {form.element} as its element type")
        if own.base.kind == "c" and form.base.kind != "c":
            raise DtypeError(f"{cause}; {remedies.into_numbers('x.to_numpy()', own.base)}")
        drops = ", which drops fractions" if own.base.kind == "f" and form.base.kind in "iu" else ""
        raise DtypeError(
            f"{cause}; convert it with GpuVec.from_numpy(x.to_numpy(), {form.element}, device=x.device){drops}"
        )

    # Last, since from here on the name hides the type variable.
    @property
    def T(self: "GpuVec[E]") -> "GpuVec[E]":
        """A view with its axes reversed."""
        return self.transpose()


def _either(element: object, dtype: object) -> object:
    if element is not None and dtype is not None:
        raise ArgumentError("`element` and `dtype` are two words for one thing: give only one")
    return dtype if element is None else element


def _needed(element: object, dtype: object) -> object:
    if element is None and dtype is None:
        raise ArgumentError("name the type of its elements, as in GpuVec.zeros(n, np.float32)")
    return _either(element, dtype)


def takes_long_arrays(device: Device) -> bool:
    """Whether a buffer may hold more elements than a kernel can index. Work on one then runs in pieces."""
    return device.properties.shares_host_memory or device.properties.takes_addresses


def _as_index(index: object) -> tuple[Any, ...]:
    """An integer with no axes stands where NumPy has a scalar, as in `a[b.argmax()]`, and so gives a view."""
    items = index if isinstance(index, tuple) else (index,)
    for item in items:
        if isinstance(item, GpuVec):
            return tuple(int(each) if _is_one_integer(each) else each for each in items)
    return items


def _is_one_integer(item: object) -> bool:
    return isinstance(item, GpuVec) and not item._shape and item.dtype.kind in "iu"


def _on_host(index: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(item.to_numpy() if isinstance(item, GpuVec) else item for item in index)


def _lacks_ellipsis(index: tuple[Any, ...]) -> bool:
    return all(item is not ... for item in index)


def allocate(device: Device, form: Format, shape: Shape, read_only: bool = False) -> GpuVec[Any]:
    vec: GpuVec[Any] = object.__new__(GpuVec)
    vec._allocate(device, form, shape, read_only)
    return vec


def view_of(
    allocation: Allocation,
    form: Format,
    offset: int,
    shape: Shape,
    strides: Shape | None,
    read_only: bool,
    cls: type[GpuVec[Any]] = GpuVec,
) -> GpuVec[Any]:
    """The caller has checked that the view lies within the allocation."""
    count = math.prod(shape)
    vec = object.__new__(cls)
    vec._allocation, vec._offset, vec._is_whole = allocation, offset, False
    vec._strides = None if strides is None or is_row_major(shape, strides, form.stride) else strides
    vec._format, vec._shape, vec._array_shape = form, shape, shape + form.item_shape
    vec._nbytes, vec._read_only = count * form.stride, read_only
    return vec
