"""A `GpuVec`'s operators and reductions, which `gust_array` carries out."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from gust._data.namespace import is_installed, namespace

if TYPE_CHECKING:
    from gust._data.vec import GpuVec

Axes: TypeAlias = int | tuple[int, ...] | None
Binary: TypeAlias = "Callable[[Any, Any], GpuVec[Any]]"


@cache
def _protocols() -> Any:
    return import_module("._protocols", namespace().__name__)


def _unary(name: str) -> "Callable[[Any], GpuVec[Any]]":
    def method(self: Any) -> Any:
        return getattr(namespace(), name)(self)

    return method


def _forward(name: str) -> Binary:
    def method(self: Any, other: Any) -> Any:
        return _protocols().operator(name, self, other) if is_installed() else NotImplemented

    return method


def _binary(name: str) -> tuple[Binary, Binary, Binary]:
    """An operator's method, its reflection, and its form in place."""

    def reflected(self: Any, other: Any) -> Any:
        return _protocols().operator(name, other, self) if is_installed() else NotImplemented

    def in_place(self: Any, other: Any) -> Any:
        return _protocols().operator(name, self, other, self) if is_installed() else NotImplemented

    return _forward(name), reflected, in_place


class Operators:
    __slots__ = ()

    __add__, __radd__, __iadd__ = _binary("add")
    __sub__, __rsub__, __isub__ = _binary("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floor_divide")
    __mod__, __rmod__, __imod__ = _binary("remainder")
    __pow__, __rpow__, __ipow__ = _binary("power")
    __and__, __rand__, __iand__ = _binary("bitwise_and")
    __or__, __ror__, __ior__ = _binary("bitwise_or")
    __xor__, __rxor__, __ixor__ = _binary("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _binary("left_shift")
    __rshift__, __rrshift__, __irshift__ = _binary("right_shift")
    __divmod__, __rdivmod__, _ = _binary("divmod")
    del _
    __lt__ = _forward("less")
    __le__ = _forward("less_equal")
    __gt__ = _forward("greater")
    __ge__ = _forward("greater_equal")
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("absolute")
    __invert__ = _unary("invert")

    def __eq__(self, other: object) -> Any:
        return _protocols().compare("equal", self, other) if is_installed() else NotImplemented

    def __ne__(self, other: object) -> Any:
        return _protocols().compare("not_equal", self, other) if is_installed() else NotImplemented

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        return _protocols().array_ufunc(ufunc, method, inputs, options)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> "GpuVec[Any]":
        return self._call("clip", min, max, out=out)

    def round(self, decimals: int = 0, out: Any = None) -> "GpuVec[Any]":
        return self._call("round", decimals, out=out)

    def conj(self) -> "GpuVec[Any]":
        return self._call("conj")

    conjugate = conj

    @property
    def real(self) -> "GpuVec[Any]":
        return self._call("real")

    @property
    def imag(self) -> "GpuVec[Any]":
        return self._call("imag")

    def sum(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "GpuVec[Any]":
        return self._call("sum", axis, dtype, out, keepdims)

    def prod(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "GpuVec[Any]":
        return self._call("prod", axis, dtype, out, keepdims)

    def mean(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "GpuVec[Any]":
        return self._call("mean", axis, dtype, out, keepdims)

    def var(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False
    ) -> "GpuVec[Any]":
        return self._call("var", axis, dtype, out, ddof, keepdims)

    def std(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False
    ) -> "GpuVec[Any]":
        return self._call("std", axis, dtype, out, ddof, keepdims)

    def min(self, axis: Axes = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("min", axis, out, keepdims)

    def max(self, axis: Axes = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("max", axis, out, keepdims)

    def any(self, axis: Axes = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("any", axis, out, keepdims)

    def all(self, axis: Axes = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("all", axis, out, keepdims)

    def argmin(self, axis: int | None = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("argmin", axis, out, keepdims)

    def argmax(self, axis: int | None = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("argmax", axis, out, keepdims)

    def _call(self, name: str, *arguments: Any, **options: Any) -> "GpuVec[Any]":
        result: GpuVec[Any] = getattr(namespace(), name)(self, *arguments, **options)
        return result
