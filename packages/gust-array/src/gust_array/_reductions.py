"""The reductions, under NumPy's names and the standard's."""

from typing import Any

from gust_array._engine import Array, Axes, reduce

__all__ = ["all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"]


def sum(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return reduce("sum", x, axis, keepdims=keepdims, dtype=dtype, out=out, initial=initial, where=where)


def prod(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return reduce("prod", x, axis, keepdims=keepdims, dtype=dtype, out=out, initial=initial, where=where)


def mean(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    return reduce("mean", x, axis, keepdims=keepdims, dtype=dtype, out=out, where=where)


def var(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
    where: Any = True,
) -> Array:
    ddof = ddof if correction is None else correction
    return reduce("var", x, axis, keepdims=keepdims, dtype=dtype, out=out, ddof=ddof, where=where)


def std(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
    where: Any = True,
) -> Array:
    ddof = ddof if correction is None else correction
    return reduce("std", x, axis, keepdims=keepdims, dtype=dtype, out=out, ddof=ddof, where=where)


def min(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return reduce("min", x, axis, keepdims=keepdims, out=out, initial=initial, where=where)


def max(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return reduce("max", x, axis, keepdims=keepdims, out=out, initial=initial, where=where)


def any(
    x: Any, /, axis: Axes = None, out: Array | None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    return reduce("any", x, axis, keepdims=keepdims, out=out, where=where)


def all(
    x: Any, /, axis: Axes = None, out: Array | None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    return reduce("all", x, axis, keepdims=keepdims, out=out, where=where)


def argmin(x: Any, /, axis: int | None = None, out: Array | None = None, keepdims: bool = False) -> Array:
    return reduce("argmin", x, axis, keepdims=keepdims, out=out)


def argmax(x: Any, /, axis: int | None = None, out: Array | None = None, keepdims: bool = False) -> Array:
    return reduce("argmax", x, axis, keepdims=keepdims, out=out)


amin = min
amax = max
