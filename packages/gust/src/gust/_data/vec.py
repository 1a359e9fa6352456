"""Buffers that stay on a device."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NoReturn, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np

from gust._data.arrays import MAX_AXES, Shape, as_buffer, converted, inferred_element, outer_shape
from gust._data.formats import AnyArray, DType, Format, bytes_of, format_of, named_type
from gust._data.refusal import RefusalError
from gust._devices.choice import resolve_device
from gust._devices.device import Device
from gust._errors import ArgumentError, DeviceLimitError

T = TypeVar("T")
E = TypeVar("E")
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
HostData: TypeAlias = AnyArray | Sequence[Any]

# A kernel sees lengths and indices as i32.
MAX_ELEMENTS = 2**31 - 1


class GpuVec(Generic[T]):
    """An array of any shape on a device. Its memory goes back to the device's pool when it is dropped."""

    __slots__ = (
        "_home",
        "_device",
        "_format",
        "_shape",
        "_array_shape",
        "_nbytes",
        "_block",
        "_storage",
        "__weakref__",
    )

    # The device, or None once the buffer is freed, so that a launch checks both at once.
    _home: Device | None

    def __init__(self) -> None:
        raise TypeError("make a GpuVec with GpuVec.from_numpy, GpuVec.zeros or GpuVec.empty")

    def _allocate(self, device: Device, form: Format, shape: Shape) -> None:
        count = math.prod(shape)
        check_count(count, shape)
        self._nbytes = count * form.stride
        self._block = device._pool.acquire(self._nbytes)
        self._storage = self._block.storage
        self._format, self._shape, self._array_shape = form, shape, shape + form.item_shape
        self._home = self._device = device

    @overload
    @staticmethod
    def from_numpy(array: HostData, element: type[E], *, device: Device | None = None) -> "GpuVec[E]": ...
    @overload
    @staticmethod
    def from_numpy(
        array: HostData, element: object = None, *, device: Device | None = None
    ) -> "GpuVec[Any]": ...
    @staticmethod
    def from_numpy(array: HostData, element: object = None, *, device: Device | None = None) -> "GpuVec[Any]":
        """A copy of an array or a list. Naming `element` converts the numbers to it, if they fit."""
        try:
            form = format_of(inferred_element(array) if element is None else named_type(element))
            array, shape = converted(array, form)
        except RefusalError as refusal:
            is_data = isinstance(array, list) or type(array) is np.ndarray
            remedy = "; name the type to convert it to, as in GpuVec.from_numpy(x, gust.f32)"
            raise ArgumentError(f"the array {refusal}{remedy * (is_data and element is None)}") from None
        vec = allocate(resolve_device(device), form, shape)
        vec._upload(array)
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
        return allocate(resolve_device(device), format_of(named_type(element)), _checked_shape(shape))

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
            vec._device._backend.clear(vec._storage, 0, vec._nbytes)
        return vec

    @property
    def shape(self) -> tuple[int, ...]:
        """In elements: a buffer of n `Vec3` has the shape `(n,)`."""
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._format.dtype

    @property
    def device(self) -> Device:
        return self._device

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a GpuVec with no axes has no len()")
        return self._shape[0]

    def to_numpy(self) -> AnyArray:
        """A new array of the contents, once all earlier work has finished."""
        self._require_live()
        array = np.empty(self._shape, self.dtype) if self._format.direct else np.zeros(self._shape, self.dtype)
        download(self._device, self._storage, self._format, array, self._shape)
        return array

    def write(self, array: HostData) -> None:
        """Replaces the contents with an array or a list of the same shape and element type."""
        self._require_live()
        try:
            array, shape = as_buffer(array, self._format)
        except RefusalError as refusal:
            raise refusal.about("the array to write") from None
        if shape != self._shape:
            raise ArgumentError(f"the array to write has the shape {shape}, but the buffer has {self._shape}")
        self._upload(array)

    def free(self) -> None:
        """Gives the memory back now. Work that was already launched still finishes."""
        self.__del__()
        if not self._device._ended:
            self._device._pool.collect()

    def __del__(self) -> None:
        device = getattr(self, "_home", None)
        if device is not None:
            block, self._home, self._storage = self._block, None, None
            del self._block
            device._pool.drop(block)

    def __repr__(self) -> str:
        state = "freed" if self._home is None else f"on {self._device.kind}"
        return f"<GpuVec[{self._format.element}] of shape {self._shape}, {state}>"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a GpuVec lives on its device; call .to_numpy() to read it")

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

    def _require_live(self) -> None:
        if self._home is None:
            raise ArgumentError(f"this GpuVec[{self._format.element}] has been freed")
        self._device._require_open()

    def _upload(self, array: AnyArray) -> None:
        if self._nbytes:
            self._device._backend.write(self._storage, 0, self._format.pack(array, self._shape))

    def _duplicate(self) -> "GpuVec[T]":
        self._require_live()
        twin = allocate(self._device, self._format, self._shape)
        if self._nbytes:
            self._device._backend.copy(self._storage, 0, twin._storage, 0, self._nbytes)
        return twin

    def _shape_as(self, form: Format) -> Shape:
        """The shape in elements of `form`. As with an array, an (n, 3) buffer of f32 is n `Vec3`."""
        own = self._format
        if own is form or (own.stride, own.planes) == (form.stride, form.planes):
            return self._shape
        if own.direct and form.direct and own.base == form.base:
            return outer_shape(self._array_shape, form)
        raise RefusalError(
            f"must hold {form.element}, but it is a GpuVec[{own.element}]; "
            f"make it with GpuVec.from_numpy(x, {form.element})"
        )


_NOT_ON_THE_HOST = "only a kernel can reach the elements of a GpuVec; use .to_numpy() and .write()"


def allocate(device: Device, form: Format, shape: Shape) -> GpuVec[Any]:
    vec: GpuVec[Any] = object.__new__(GpuVec)
    vec._allocate(device, form, shape)
    return vec


def check_count(count: int, shape: Shape) -> None:
    if count > MAX_ELEMENTS or (not count and max(shape) > MAX_ELEMENTS):
        raise DeviceLimitError(
            f"a buffer of shape {shape} is past the limit of {MAX_ELEMENTS:,} elements; "
            "split the data into smaller buffers"
        )


def download(device: Device, storage: object, form: Format, array: AnyArray, shape: Shape) -> None:
    if not array.size:
        return
    if form.holds(array):
        device._backend.read(storage, 0, bytes_of(array))
    else:
        data = np.empty(math.prod(shape) * form.stride, np.uint8)
        device._backend.read(storage, 0, data)
        form.unpack(data, array, shape)


def whole_numbers(value: Any) -> Shape | None:
    """An integer, or a tuple or a list of integers, as a tuple. A bool is not an integer here."""
    items = value if isinstance(value, tuple | list) else (value,)
    try:
        return None if any(isinstance(item, bool) for item in items) else tuple(map(operator.index, items))
    except TypeError:
        return None


def _checked_shape(shape: object) -> Shape:
    sizes = whole_numbers(shape)
    if sizes is None or any(size < 0 for size in sizes):
        raise ArgumentError(f"a shape is an integer or a tuple of integers, none negative, not {shape!r}")
    if len(sizes) > MAX_AXES:
        raise ArgumentError(f"a shape has at most {MAX_AXES} axes, not {len(sizes)}")
    return sizes
