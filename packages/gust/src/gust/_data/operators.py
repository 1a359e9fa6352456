"""A `GpuVec`'s operators and reductions, which `gust_array` carries out."""

import numbers
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from gust._data.allocation import MADE
from gust._data.formats import Format
from gust._data.namespace import is_installed, namespace
from gust._devices.tapes import tapes
from gust_macros.errors import GustError
from gust_macros.types import BF16, F16, F64, Complex, Number

if TYPE_CHECKING:
    from gust._data.vec import GpuVec

Axes: TypeAlias = int | tuple[int, ...] | None
Binary: TypeAlias = "Callable[[Any, Any], GpuVec[Any]]"


@cache
def _protocols() -> Any:
    return import_module("._protocols", namespace().__name__)


@cache
def _operator() -> Callable[..., Any]:
    found: Callable[..., Any] = _protocols().operator if is_installed() else lambda *_: NotImplemented
    return found


def _unary(name: str) -> "Callable[[Any], GpuVec[Any]]":
    def method(self: Any) -> Any:
        return getattr(namespace(), name)(self)

    return method


def _forward(name: str) -> Binary:
    def method(self: Any, other: Any) -> Any:
        return _operator()(name, self, other)

    return method


def _binary(name: str) -> tuple[Binary, Binary, Binary]:
    """An operator's method, its reflection, and its form in place."""

    def reflected(self: Any, other: Any) -> Any:
        return _operator()(name, other, self)

    def in_place(self: Any, other: Any) -> Any:
        return _operator()(name, self, other, None if is_scalar(self) else self)

    return _forward(name), reflected, in_place


def is_scalar(vec: "GpuVec[Any]") -> bool:
    """Whether it stands where NumPy gives a scalar. `+=` then makes a new one, so other names keep theirs."""
    return not vec._shape and vec._is_whole and vec._allocation.origin not in (None, MADE)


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
        return _equality("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return _equality("not_equal", self, other)

    def __hash__(self: Any) -> int:
        """By identity, unless it stands for a number, as in `a.argmax() in {0, 3}`."""
        return hash(self.item()) if is_scalar(self) else object.__hash__(self)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        if is_installed():
            return _protocols().array_ufunc(ufunc, method, inputs, options)
        return ufunc_on_host(ufunc, method, inputs, options)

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

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> "GpuVec[Any]":
        return self._call("imag")

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of {self.dtype} has no imaginary part to set")
        self.imag[...] = value

    def sum(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False, **options: Any
    ) -> "GpuVec[Any]":
        return self._call("sum", axis, dtype, out, keepdims, **options)

    def prod(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False, **options: Any
    ) -> "GpuVec[Any]":
        return self._call("prod", axis, dtype, out, keepdims, **options)

    def mean(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False, **options: Any
    ) -> "GpuVec[Any]":
        return self._call("mean", axis, dtype, out, keepdims, **options)

    def var(
        self,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Any,
    ) -> "GpuVec[Any]":
        return self._call("var", axis, dtype, out, ddof, keepdims, **options)

    def std(
        self,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Any,
    ) -> "GpuVec[Any]":
        return self._call("std", axis, dtype, out, ddof, keepdims, **options)

    def min(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> "GpuVec[Any]":
        return self._call("min", axis, out, keepdims, **options)

    def max(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> "GpuVec[Any]":
        return self._call("max", axis, out, keepdims, **options)

    def any(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> "GpuVec[Any]":
        return self._call("any", axis, out, keepdims, **options)

    def all(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> "GpuVec[Any]":
        return self._call("all", axis, out, keepdims, **options)

    def argmin(self, axis: int | None = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("argmin", axis, out, keepdims)

    def argmax(self, axis: int | None = None, out: Any = None, keepdims: bool = False) -> "GpuVec[Any]":
        return self._call("argmax", axis, out, keepdims)

    def _call(self, name: str, *arguments: Any, **options: Any) -> "GpuVec[Any]":
        result: GpuVec[Any] = getattr(namespace(), name)(self, *arguments, **options)
        return result


def ufunc_on_host(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """NumPy's own result. What it writes goes back to the device."""

    def on_host(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(on_host, value))
        return value.to_numpy() if isinstance(value, Operators) else value  # type: ignore[attr-defined]

    arrays, keywords = on_host(inputs), {name: on_host(value) for name, value in options.items()}
    result = getattr(ufunc, method)(*arrays, **keywords)
    if tapes:
        buffers = [each for each in inputs if isinstance(each, Operators)]
        tapes._hooks.on_host(ufunc.__name__, buffers, arrays[0] if method == "at" else result)
    written = (inputs[:1], arrays) if method == "at" else (options.get("out", ()), keywords.get("out", ()))
    for target, array in zip(*written, strict=False):
        if target is not array:
            target[...] = array
            result = target if result is array else result
    return result


def converted(vec: "GpuVec[Any]", form: Format) -> "GpuVec[Any] | None":
    """`astype` as part of an expression, where a kernel can do it."""
    ours, theirs = vec._format.element, form.element
    if not (isinstance(ours, Number) and isinstance(theirs, Number) and is_installed()):
        return None
    # A kernel would round twice, by way of f32. For the other, NumPy has a warning to give.
    if (ours == F64 and theirs in (F16, BF16)) or (
        isinstance(ours, Complex) and not isinstance(theirs, Complex)
    ):
        return None
    result: GpuVec[Any] | None = _protocols().converted(vec, form)
    return result


def assigned(target: "GpuVec[Any]", value: object) -> bool:
    """Makes `target[...] = value` as the end of an expression, if it can."""
    return target._device._evaluator is not None and _protocols().assigned(target, value)


class _Equality(NamedTuple):
    """`a == b` of two buffers once said whether they are one object, and containers still ask that."""

    by_identity: bool
    is_written_out: bool


def _equality(name: str, vec: Any, other: Any) -> Any:
    if not (vec._shape or getattr(other, "shape", ())) and not (is_installed() and _has_numbers(vec)):
        if not isinstance(other, Operators | numbers.Number | np.generic):
            return NotImplemented
        theirs = other.to_numpy() if isinstance(other, Operators) else other  # type: ignore[attr-defined]
        return bool(np.all(vec.to_numpy() == theirs)) == (name == "equal")
    if not (is_installed() and _has_numbers(vec)):
        return NotImplemented
    is_buffer, frame = isinstance(other, Operators), sys._getframe(2)
    asked = _Equality((vec is other) == (name == "equal"), _compares(frame))
    if is_buffer and not _has_numbers(other):
        return NotImplemented
    if is_buffer and (problem := _protocols().why_not_comparable(vec, other)):
        if asked.is_written_out:
            _warn_of_identity(problem, frame)
        return NotImplemented
    try:
        result = _protocols().operator(name, vec, other)
    except (GustError, TypeError):
        if asked.is_written_out:
            raise
        return NotImplemented
    if isinstance(result, Operators) and (is_buffer or not asked.is_written_out):
        result._allocation.origin = asked  # type: ignore[attr-defined]
    return result


def _has_numbers(vec: Any) -> bool:
    return not vec._format.base.names and vec._home is not None and not vec._device._ended


def _compares(frame: FrameType) -> bool:
    """Whether a frame is running `==` or `!=` itself, and not `in` or a method such as `list.remove`."""
    from opcode import opname

    return opname[frame.f_code.co_code[frame.f_lasti]] == "COMPARE_OP"


def _warn_of_identity(problem: str, frame: FrameType) -> None:
    from gust._warnings import warn_at
    from gust_macros.diagnostics import WarningCode

    cause = f"{problem}, so this only tests whether they are one object"
    remedy = "write `a is b` for that, or `np.array_equal(a, b)` to compare their contents"
    warn_at(WarningCode.COMPARED_BY_IDENTITY, cause, remedy, frame.f_code.co_filename, frame.f_lineno)


def truth(vec: "GpuVec[Any]") -> bool:
    """An expression's result follows NumPy. Any other buffer with axes is true if it has rows."""
    origin = vec._allocation.origin
    if not vec._shape:
        return bool(vec.item())
    if origin is None:
        return bool(len(vec))
    if isinstance(origin, _Equality) and vec._is_whole:
        if not origin.is_written_out:
            return origin.by_identity
        if vec.size != 1:
            _warn_of_identity("a comparison of two arrays has no one truth value", sys._getframe(2))
            return origin.by_identity
    if vec.size != 1:
        raise ValueError(f"an array of shape {vec.shape} has no one truth value; use .any(), .all() or .size")
    return bool(vec.item())
