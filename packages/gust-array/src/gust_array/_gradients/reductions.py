"""The derivatives of sums, products and extremes, and of their running forms."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np

import gust_algo
from gust import GpuVec, gpu
from gust._data.shapes import Shape
from gust._tape import hooks
from gust._tape.steps import Rule
from gust_array import _elementwise as xp
from gust_array import _scans
from gust_array._engine import Array, positions
from gust_array._operands import along
from gust_array._views import broadcast_to, flip

Slope: TypeAlias = Callable[[Mapping[int, Array], int, Array, int], Array | None]


def recorded(name: str, x: Array, axes: Shape, fold: Callable[[Array], Array]) -> Array:
    """Calls a reduction of one array as a step."""
    rule = reduction_rule(name, x.shape, axes, hooks.has_floats(x))._replace(
        compute=lambda values: fold(values[0])
    )
    return hooks.compute(partial(fold, x), rule, x.device, [x])


def reduction_rule(name: str, shape: Shape, axes: Shape, has_floats: bool) -> Rule:
    if not has_floats or name not in ("sum", "prod", "min", "max"):
        return Rule(name, None, ())
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))

    def slope(values: Mapping[int, Array], result: int, gradient: Array, number: int) -> Array:
        gradient = gradient.reshape(kept)
        if name == "sum":
            return broadcast_to(gradient, shape)
        x = values[0]
        if name == "prod":
            return times(gradient, _others(x, axes))
        # As in PyTorch, equal extremes share the gradient.
        best = (x.min if name == "min" else x.max)(axes, keepdims=True)
        is_best = (x == best) | xp.isnan(x)
        return chosen(is_best, gradient / is_best.sum(axes, np.int32, keepdims=True).astype(gradient.dtype))

    return Rule(name, None, [0], [] if name == "sum" else [0], slope)


def chosen(mask: Array, gradient: Array) -> Array:
    result: Array = xp.where(mask, gradient, 0)
    return result


def times(gradient: Array, factor: Array) -> Array:
    return chosen(gradient != 0, gradient * conjugated(factor))


def conjugated(x: Array) -> Array:
    return x.conj() if x.dtype.kind == "c" else x


def _others(x: Array, axes: Shape) -> Array:
    """For each element, the product of the others. It divides by none, so a zero is no special case."""
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    moved = x.transpose(order)
    lines = moved.reshape(-1, math.prod(x.shape[axis] for axis in axes))
    before = _exclusive_products(lines, 1)
    after = flip(_exclusive_products(flip(lines, 1), 1), 1)
    return (before * after).reshape(moved.shape).transpose(np.argsort(order).tolist())


def _exclusive_products(x: Array, axis: int) -> Array:
    data, combine, identity = _scans._joinable("multiply", x)
    return gust_algo.exclusive_scan(data, combine, identity, axis=axis)


def scan_rule(name: str, operation: str, shape: Shape, axis: int | None, *, inclusive: bool) -> Rule:
    """With no axis, the data counts as flat."""
    lines = shape if axis is not None else (math.prod(shape),)
    axis = (axis or 0) % len(lines)

    def slope(values: Mapping[int, Array], result: int, gradient: Array, number: int) -> Array:
        gradient = gradient.reshape(lines)
        if not inclusive:  # It is an inclusive scan, moved along by one.
            moved = GpuVec.zeros(lines, gradient.dtype, device=gradient.device)
            along(moved, axis, slice(-1))[...] = along(gradient, axis, slice(1, None))
            gradient = moved
        if operation == "add":
            return _sums_to_the_end(gradient, axis).reshape(shape)
        x = values[0].reshape(lines)
        by_data = _by_factors if operation == "multiply" else partial(_by_records, operation)
        return by_data(x, gradient, axis).reshape(shape)

    return Rule(name, None, [0], [] if operation == "add" else [0], slope)


def _sums_to_the_end(x: Array, axis: int) -> Array:
    return flip(gust_algo.inclusive_scan(flip(x, axis), axis=axis), axis)


def _by_factors(x: Array, gradient: Array, axis: int) -> Array:
    """Before a line's first zero it divides. That zero counts as a one for itself, and the rest get none."""
    x, is_zero = conjugated(x), x == 0
    zeros = gust_algo.inclusive_scan(is_zero.astype(np.int32), axis=axis)
    is_first = is_zero & (zeros == 1)
    plain = _sums_to_the_end(gradient * _scans.cumprod(x, axis), axis) / x
    at_first = _sums_to_the_end(gradient * _scans.cumprod(xp.where(is_first, 1, x), axis), axis)
    result: Array = xp.where(zeros == 0, plain, xp.where(is_first, at_first, 0))
    return result


@gpu
def _later(a: int, b: int) -> int:
    return max(a, b)


def _by_records(operation: str, x: Array, gradient: Array, axis: int) -> Array:
    """As in PyTorch, a running extreme is the last element so far that equals it."""
    holds = (x == _scans.accumulate(operation, x, axis)) | xp.isnan(x)
    holders = gust_algo.inclusive_scan(xp.where(holds, numbered(x), 0), _later, 0, axis=axis)
    return added_at(holders, gradient, x.size).reshape(x.shape)


def numbered(x: Array) -> Array:
    """Each element's flat index."""
    return positions((x.size,), 0, np.int32, x.device).reshape(x.shape)


def added_at(places: Array, values: Array, count: int) -> Array:
    """The sum of the values at each place below `count`. Its order is not left to chance."""
    return gust_algo.bincount(places.reshape(-1), values.reshape(-1), count + 1)[:count]
