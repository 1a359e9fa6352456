"""The methods that a `GpuVec` has from NumPy's arrays, other than those of `operators.py`."""

import operator
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from gust import _profiles
from gust._data.namespace import is_installed, namespace
from gust._data.shapes import is_row_major
from gust._devices.tapes import is_watched, tapes

if TYPE_CHECKING:
    from gust._data.vec import GpuVec
    from gust._devices.device import Device

Array: TypeAlias = "GpuVec[Any]"


@cache
def private(module: str) -> Any:
    return import_module(f".{module}", namespace().__name__)


def indexes_on_device(device: "Device") -> bool:
    """Without `gust_array` or a compiler, NumPy applies masks and integer arrays on the host."""
    return is_installed() and not (device.properties.needs_slang and _profiles.current().is_strict)


def _call(name: str, /, *arguments: Any, **options: Any) -> Array:
    result: Array = getattr(namespace(), name)(*arguments, **options)
    return result


class Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool


class Flat:
    """`x.flat`: the elements in row-major order, to read or to assign."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self._array.reshape(-1))

    def __getitem__(self, index: object) -> Array:
        return self._array.reshape(-1)[index].copy()

    def __setitem__(self, index: object, value: Any) -> None:
        flat = self._array.reshape(-1)
        flat[index] = value
        if flat._allocation is not self._array._allocation:
            self._array[...] = flat.reshape(self._array.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._array.reshape(-1), dtype, copy=copy)


class Methods:
    """Most call the function of that name in `gust_array`."""

    __slots__ = ()

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise ValueError(f"gust_array follows the array API standard up to 2024.12, not {api_version!r}")
        return namespace()

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any, /) -> Any:
        if not all(issubclass(each, Methods | np.ndarray) for each in types):
            return NotImplemented
        if is_installed():
            return private("_dispatch").array_function(function, types, arguments, options)
        return getattr(function, "_implementation", function)(*arguments, **options)

    def __matmul__(self, other: Any, /) -> Array:
        return _product(self, other)

    def __rmatmul__(self, other: Any, /) -> Array:
        return _product(other, self)

    def __imatmul__(self: Any, other: Any, /) -> Array:
        return _call("matmul", self, other, out=self)

    def __index__(self: Any) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"a GpuVec of {self.dtype} is not an integer")
        return operator.index(self._number())

    def __complex__(self: Any) -> complex:
        return complex(self._number())

    def __round__(self: Any, digits: int | None = None, /) -> Any:
        return round(self._number(), digits)

    def __trunc__(self: Any) -> int:
        return int(self._number())

    def __str__(self: Any) -> str:
        """Its elements, as NumPy prints them. Unlike `repr` it waits for the device."""
        return repr(self) if self._home is None or self.device._ended else str(self.to_numpy())

    def __format__(self: Any, spec: str, /) -> str:
        return format(self._number(), spec) if spec else str(self)

    @property
    def itemsize(self: Any) -> int:
        return int(self.dtype.itemsize)

    @property
    def flags(self: Any) -> Flags:
        shape, strides, size = self.shape, self.strides, self._format.stride
        orders = is_row_major(shape, strides, size), is_row_major(shape[::-1], strides[::-1], size)
        return Flags(*orders, not self.read_only)

    @property
    def flat(self: Any) -> Flat:
        return Flat(self)

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return _call("matrix_transpose", self)

    def to_device(self, device: "Device", /, *, stream: None = None) -> Array:
        if stream is not None:
            raise ValueError("to_device takes no stream")
        return _call("asarray", self, device=device)

    def _stop_gradient(self: Any) -> Array:
        """`gust.stop_gradient` on the host."""
        result: Array = tapes._hooks.stop_gradient(self) if tapes and is_watched(writes=False) else self.copy()
        return result

    def tolist(self: Any) -> Any:
        return self.to_numpy().tolist()

    def tobytes(self: Any) -> bytes:
        return bytes(self.to_numpy().tobytes())

    def view(self: Any, dtype: Any = None) -> Array:
        """The same memory, as another type."""
        result: Array = self[...] if dtype is None else private("_views").reinterpreted(self, dtype)
        return result

    def ravel(self, order: str = "C") -> Array:
        return _call("ravel", self, order)

    def flatten(self, order: str = "C") -> Array:
        return _call("reshape", self, -1, order, copy=True)

    def squeeze(self, axis: int | tuple[int, ...] | None = None) -> Array:
        return _call("squeeze", self, axis)

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        return _call("swapaxes", self, axis1, axis2)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        return _call("diagonal", self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
        return _call("trace", self, offset, axis1, axis2, dtype)

    def dot(self, other: Any, /, out: Any = None) -> Array:
        return _call("dot", self, other, out)

    def cumsum(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
        return _call("cumsum", self, axis, dtype, out)

    def cumprod(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
        return _call("cumprod", self, axis, dtype, out)

    def sort(self: Any, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """In place, as in NumPy."""
        self[...] = _call("sort", self, axis, kind, stable=stable)

    def argsort(self, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
        return _call("argsort", self, axis, kind, stable=stable)

    def partition(self: Any, kth: Any, axis: int = -1) -> None:
        self[...] = _call("partition", self, kth, axis)

    def argpartition(self, kth: Any, axis: int | None = -1) -> Array:
        return _call("argpartition", self, kth, axis)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Array:
        return _call("compress", condition, self, axis, out)

    def searchsorted(self, values: Any, /, side: str = "left", sorter: Any = None) -> Array:
        return _call("searchsorted", self, values, side, sorter)

    def nonzero(self) -> tuple[Array, ...]:
        return tuple(namespace().nonzero(self))

    def take(self, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Array:
        return _call("take", self, indices, axis, out, mode)

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        namespace().put(self, indices, values, mode)

    def repeat(self, repeats: Any, axis: int | None = None) -> Array:
        return _call("repeat", self, repeats, axis)


def _product(left: Any, right: Any) -> Array:
    if is_installed() and all(isinstance(each, Methods | np.ndarray | list | tuple) for each in (left, right)):
        return _call("matmul", left, right)
    return NotImplemented  # type: ignore[no-any-return]
