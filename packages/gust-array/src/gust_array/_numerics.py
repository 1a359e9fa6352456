"""Everyday numerical helpers, each a few fused expressions."""

import math
from typing import Any

import numpy as np

from gust_array._creation import asnumpy, empty, ones, zeros
from gust_array._elementwise import arctan2, isfinite, isinf, isnan, sin, where
from gust_array._engine import Array, Axes
from gust_array._host import and_back
from gust_array._joining import concat, pad
from gust_array._operands import (
    along,
    array_of,
    arrays_of,
    as_type,
    axes_of,
    axis_of,
    common_dtype,
    inexact,
    lined_up,
    stored,
)
from gust_array._products import vecdot
from gust_array._sorting import searchsorted
from gust_array._views import atleast_1d, broadcast_to, ndim, sliding_window_view

# fmt: off
__all__ = [
    "allclose", "angle", "array_equal", "convolve", "correlate", "diff", "gradient", "interp", "isclose",
    "isneginf", "isposinf", "nan_to_num", "polyval", "sinc", "trapezoid",
]
# fmt: on


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    x, y = arrays_of(a, b)
    y = inexact(y)
    if type(b) in (int, float) and x.dtype.kind in "fc":
        y = array_of(b, x.device, x.dtype)
    elif type(a) in (int, float):
        x = array_of(a, y.device, y.dtype)
    close = ((abs(x - y) <= atol + rtol * abs(y)) & isfinite(y)) | (x == y)
    return array_of(close | (isnan(x) & isnan(y)) if equal_nan else close)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    x, y = arrays_of(a1, a2)
    return x.shape == y.shape and bool(((x == y) | (isnan(x) & isnan(y)) if equal_nan else x == y).all())


def isposinf(x: Any, /, out: Any = None) -> Array:
    return stored(isinf(array := array_of(x)) & (array > 0), out)


def isneginf(x: Any, /, out: Any = None) -> Array:
    return stored(isinf(array := array_of(x)) & (array < 0), out)


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    array = array_of(x)
    if array.dtype.kind == "c":
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (array.real, array.imag))
        result = real + imag * 1j
    elif array.dtype.kind == "f":
        most = np.finfo(array.dtype).max
        result = where(isposinf(array), most if posinf is None else posinf, array)
        result = where(isneginf(array), -most if neginf is None else neginf, result)
        result = as_type(where(isnan(array), nan, result), array.dtype)
    else:
        result = array.copy()
    return stored(result, None if copy else array)


def angle(z: Any, deg: bool = False) -> Array:
    array = array_of(z)
    radians = arctan2(array.imag if array.dtype.kind == "c" else 0, array.real)
    return radians * (180 / math.pi) if deg else radians


def sinc(x: Any) -> Array:
    turned = array_of(x) * math.pi
    return array_of(where(turned == 0, 1, sin(turned) / turned))


def polyval(p: Any, x: Any) -> Array:
    coefficients, points = arrays_of(p, x)
    result = zeros(points.shape, common_dtype([coefficients, points]), device=points.device)
    for power in range(len(coefficients)):
        result = result * points + coefficients[power, ...]
    return result


def _neighbours(x: Array, axis: int, apart: int = 1) -> tuple[Array, Array]:
    return along(x, axis, slice(-apart)), along(x, axis, slice(apart, None))


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    parts = arrays_of(*(each for each in (prepend, x, append) if each is not None))
    result = parts[prepend is not None]
    if n < 0:
        raise ValueError(f"the order must be 0 or more, and not {n}")
    axis = axis_of(axis, result.ndim)
    if n and len(parts) > 1:
        edge = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
        result = concat([each if each.ndim else broadcast_to(each, edge) for each in parts], axis)
    for _ in range(n):
        before, after = _neighbours(result, axis)
        result = after != before if result.dtype.kind == "b" else after - before
    return result


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    heights, *points = arrays_of(y, *([] if x is None else [x]))
    axis = axis_of(axis, heights.ndim)
    if points:
        dx = lined_up(diff(points[0]), axis, heights.ndim) if points[0].ndim == 1 else diff(points[0], 1, axis)
    before, after = _neighbours(heights, axis)
    areas: Array = (after + before) * dx / 2.0
    return areas.sum(axis)


def gradient(f: Any, *spacing: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    x = inexact(array_of(f))
    axes = axes_of(axis, x.ndim)
    if edge_order != 1 or any(map(ndim, spacing)) or len(spacing) not in (0, 1, len(axes)):
        return and_back(np.gradient, x, *spacing, axis=axis, edge_order=edge_order)
    results = []
    for each, step in zip(axes, np.broadcast_to(list(map(asnumpy, spacing)) or 1, len(axes)), strict=True):
        if x.shape[each] < 2:
            raise ValueError(f"axis {each} of the shape {x.shape} is too short for a gradient")
        result, (before, after) = empty(x.shape, x.dtype, device=x.device), _neighbours(x, each, 2)
        along(result, each, slice(1, -1))[...] = (after - before) / (2 * step.item())
        for edge, first in (0, 0), (-1, -2):
            along(result, each, edge)[...] = (along(x, each, first + 1) - along(x, each, first)) / step.item()
        results.append(result)
    return results[0] if len(results) == 1 else tuple(results)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Array:
    points, knots, values = (as_type(each, np.result_type(each.dtype, float)) for each in arrays_of(x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(f"xp and fp need one axis of one length, and not {knots.shape} and {values.shape}")
    flat = points.reshape(-1)
    low = (searchsorted(knots, flat, side="right") - 1).clip(0, len(knots) - 1)
    high = (low + 1).clip(0, len(knots) - 1)
    x0, x1, y0, y1 = knots[low], knots[high], values[low], values[high]
    result = where((flat == x0) | (y0 == y1), y0, (y1 - y0) / (x1 - x0) * (flat - x0) + y0)
    result = where(flat < knots[:1], values[:1] if left is None else left, result)
    result = where(flat > knots[-1:], values[-1:] if right is None else right, result)
    return array_of(where(isnan(flat), flat, result)).reshape(points.shape)


def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    signal, weights = map(atleast_1d, arrays_of(a, v))
    if signal.ndim != 1 or weights.ndim != 1 or not (signal.size and weights.size):
        raise ValueError(f"both arrays need one axis and an element, and not {signal.shape}, {weights.shape}")
    if len(weights) > len(signal):
        result = correlate(weights, signal, mode)[::-1]
        return result.conj() if result.dtype.kind == "c" else result
    n = len(weights)
    widths = {"valid": (0, 0), "same": (n // 2, n - 1 - n // 2), "full": (n - 1, n - 1)}
    if mode not in widths:
        raise ValueError(f"mode must be 'valid', 'same' or 'full', and not {mode!r}")
    if mode == "valid":
        return vecdot(weights, sliding_window_view(signal, n))
    # A weight that meets the padding is left out, since 0 times infinity would be NaN.
    is_inside = sliding_window_view(pad(ones(len(signal), bool, device=signal.device), widths[mode]), n)
    windows = sliding_window_view(pad(signal, widths[mode]), n)
    return vecdot(where(is_inside, weights, weights.dtype.type(0)), windows)


def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    signal, weights = sorted(map(atleast_1d, arrays_of(a, v)), key=len, reverse=True)
    return correlate(signal, (weights.conj() if weights.dtype.kind == "c" else weights)[::-1], mode)
