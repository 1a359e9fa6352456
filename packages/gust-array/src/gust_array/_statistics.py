"""Statistics that are made of reductions and sorts."""

import math
from typing import Any

import numpy as np

from gust_array._creation import asnumpy, full
from gust_array._elementwise import isnan, sqrt, where
from gust_array._engine import Array, Axes
from gust_array._host import and_back
from gust_array._joining import concat, stack
from gust_array._operands import array_of, arrays_of, as_type, axes_of, inexact, lined_up, stored
from gust_array._sorting import sort
from gust_array._views import atleast_2d, diagonal, moveaxis, squeeze

# fmt: off
__all__ = [
    "average", "corrcoef", "cov", "median", "nanmax", "nanmean", "nanmin", "nanstd", "nansum", "nanvar",
    "percentile", "ptp", "quantile",
]
# fmt: on


def ptp(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    x = array_of(a)
    return stored(x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims), out)


def average(a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return array_of(a).mean(axis, keepdims=keepdims)
    x, shares = arrays_of(a, weights)
    if shares.shape != x.shape:
        axes = axes_of(axis, x.ndim)
        if axis is None or len(axes) > 1 or shares.shape != (x.shape[axes[0]],):
            return array_of(and_back(np.average, x, axis, shares, keepdims=keepdims), x.device)
        shares = lined_up(shares, axes[0], x.ndim)
    shares = as_type(shares, np.result_type(inexact(x).dtype, shares.dtype))
    if ((total := shares.sum(axis, keepdims=keepdims)) == 0).any():
        raise ZeroDivisionError("the weights add up to zero")
    return (x * shares).sum(axis, keepdims=keepdims) / total


def _or(x: Array, value: float) -> Array:
    """With the value in place of NaN."""
    return array_of(where(isnan(x), value, x)) if x.dtype.kind in "fc" else x


def nansum(a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    return _or(array_of(a), 0).sum(axis, dtype, out, keepdims)


def _present(x: Array, axis: Axes, keepdims: bool) -> Array:
    return (~isnan(x)).sum(axis, keepdims=keepdims)


def nanmean(a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    total = nansum(x := inexact(array_of(a)), axis, dtype, keepdims=keepdims)
    return stored(total / as_type(_present(x, axis, keepdims), total.dtype), out)


def nanvar(
    a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False
) -> Array:
    x = inexact(array_of(a))
    squares = where(isnan(x), 0, abs(x - nanmean(x, axis, dtype, keepdims=True)) ** 2)
    total = squares.sum(axis, dtype, keepdims=keepdims)
    freedom = as_type(_present(x, axis, keepdims), total.dtype) - ddof
    return stored(where(freedom > 0, total / freedom, math.nan), out)


def nanstd(
    a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False
) -> Array:
    return sqrt(nanvar(a, axis, dtype, None, ddof, keepdims), out=out)


def _unless_absent(result: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    if x.dtype.kind != "f":
        return result
    return array_of(where(isnan(x).all(axis, keepdims=keepdims), math.nan, result))


def nanmin(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    x = array_of(a)
    return stored(_unless_absent(_or(x, math.inf).min(axis, keepdims=keepdims), x, axis, keepdims), out)


def nanmax(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    x = array_of(a)
    return stored(_unless_absent(_or(x, -math.inf).max(axis, keepdims=keepdims), x, axis, keepdims), out)


def _ranked(x: Array, axis: Axes, keepdims: bool) -> Array:
    """The shape of a reduction's result, and then a last axis of the sorted elements that go into each."""
    axes = axes_of(axis, x.ndim)
    shape = [1 if each in axes else size for each, size in enumerate(x.shape) if keepdims or each not in axes]
    lines = moveaxis(x, axes, range(-len(axes), 0))
    return sort(lines.reshape([*shape, math.prod(x.shape[each] for each in axes)]))


def _unless_nan(result: Array, ranked: Array) -> Array:
    """NaN is sorted last."""
    return array_of(where(isnan(ranked[..., -1]), math.nan, result)) if ranked.dtype.kind == "f" else result


def median(
    a: Any, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    ranked = inexact(_ranked(array_of(a), axis, keepdims))
    if not (count := ranked.shape[-1]):
        return stored(full(ranked.shape[:-1], math.nan, ranked.dtype, device=ranked.device), out)
    middle = ranked[..., count // 2]
    return stored(_unless_nan(middle if count % 2 else (ranked[..., count // 2 - 1] + middle) / 2, ranked), out)


def quantile(
    a: Any, q: Any, axis: Axes = None, out: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    x, shares = array_of(a), asnumpy(q)
    if method != "linear" or not (x.size and shares.size) or x.dtype.kind not in "iuf":
        return stored(array_of(and_back(np.quantile, x, q, axis, method=method, keepdims=keepdims)), out)
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("quantiles must lie from 0 to 1, and percentiles from 0 to 100")
    ranked = inexact(_ranked(x, axis, keepdims))
    last, results = ranked.shape[-1] - 1, []
    if type(q) not in (int, float):
        ranked = as_type(ranked, np.result_type(ranked.dtype, shares.dtype))
    for share in shares.reshape(-1).tolist():
        rank, fraction = divmod(share * last, 1)
        low, high = ranked[..., int(rank)], ranked[..., min(int(rank) + 1, last)]
        # From the nearer end, as in NumPy, so that the result never leaves the interval.
        base, weight = (low, fraction) if fraction < 0.5 else (high, fraction - 1)
        results.append(_unless_nan(base + (high - low) * weight, ranked))
    return stored(stack(results).reshape(shares.shape + ranked.shape[:-1]), out)


def percentile(
    a: Any, q: Any, axis: Axes = None, out: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    shares = q / 100 if np.isscalar(q) else asnumpy(q) / 100  # type: ignore[operator]
    return quantile(a, shares, axis, out, method=method, keepdims=keepdims)


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: Any = None,
) -> Array:
    parts = arrays_of(m, *([] if y is None else [y]))
    if any(each.ndim > 2 for each in parts):
        raise ValueError("the data for a covariance has at most two axes")
    x = concat([each.T if each.ndim == 2 and not rowvar else atleast_2d(each) for each in parts])
    x = as_type(x, np.result_type(x.dtype, float) if dtype is None else dtype)
    x = x - x.mean(1, keepdims=True)
    freedom = x.shape[1] - (int(not bias) if ddof is None else ddof)
    return squeeze(x @ (x.conj() if x.dtype.kind == "c" else x).T / max(freedom, 0))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    matrix = cov(x, y, rowvar, dtype=dtype)
    if not matrix.ndim:
        return matrix / matrix
    deviations = sqrt(diagonal(matrix).real)
    result = matrix / deviations[:, None] / deviations
    return result if result.dtype.kind == "c" else result.clip(-1, 1)
