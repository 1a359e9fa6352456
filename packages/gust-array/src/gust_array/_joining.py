"""Functions that put a new array together from pieces of others."""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from gust_array._creation import arange, asnumpy, empty, ones
from gust_array._engine import Array
from gust_array._host import and_back
from gust_array._operands import (
    AxesLike,
    ShapeLike,
    along,
    array_of,
    arrays_of,
    axis_of,
    common_dtype,
    flat_or_along,
    shape_of,
    stored,
)
from gust_array._scans import cumsum
from gust_array._selection import take
from gust_array._sorting import searchsorted
from gust_array._views import atleast_1d, atleast_2d, atleast_3d, broadcast_to, expand_dims

# fmt: off
__all__ = [
    "append", "block", "c_", "column_stack", "concat", "concatenate", "delete", "dstack", "hstack", "pad",
    "r_", "repeat", "roll", "stack", "tile", "vstack",
]
# fmt: on


def concat(arrays: Iterable[Any], /, axis: int | None = 0, out: Any = None, *, dtype: Any = None) -> Array:
    parts = arrays_of(*arrays)
    if not parts:
        raise ValueError("there are no arrays to join")
    if axis is None:
        parts, axis = [each.reshape(-1) for each in parts], 0
    axis = axis_of(axis, parts[0].ndim)
    others = {(each.ndim, each.shape[:axis], each.shape[axis + 1 :]) for each in parts}
    if len(others) > 1:
        raise ValueError(f"the shapes {[each.shape for each in parts]} may differ only on axis {axis}")
    _, before, after = others.pop()
    ends = [0, *itertools.accumulate(each.shape[axis] for each in parts)]
    element = common_dtype(parts) if dtype is None else dtype
    result = empty((*before, ends[-1], *after), element, device=parts[0].device)
    for part, (start, stop) in zip(parts, itertools.pairwise(ends), strict=True):
        along(result, axis, slice(start, stop))[...] = part
    return stored(result, out)


concatenate = concat


def stack(arrays: Iterable[Any], /, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Array:
    parts = arrays_of(*arrays)
    if len({each.shape for each in parts}) > 1:
        raise ValueError(f"arrays to stack must have one shape, and not {[each.shape for each in parts]}")
    return concat([expand_dims(each, axis) for each in parts], axis, out, dtype=dtype)


def vstack(arrays: Iterable[Any], /, *, dtype: Any = None) -> Array:
    return concat(map(atleast_2d, arrays_of(*arrays)), 0, dtype=dtype)


def hstack(arrays: Iterable[Any], /, *, dtype: Any = None) -> Array:
    parts = list(map(atleast_1d, arrays_of(*arrays)))
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0, dtype=dtype)


def dstack(arrays: Iterable[Any], /) -> Array:
    return concat(map(atleast_3d, arrays_of(*arrays)), 2)


def column_stack(arrays: Iterable[Any], /) -> Array:
    return concat([each if each.ndim > 1 else each.reshape(each.size, 1) for each in arrays_of(*arrays)], 1)


def block(arrays: Any, /) -> Array:
    """A matrix from a list of rows of blocks. Other nestings are left to NumPy."""
    if type(arrays) is list and all(type(row) is list and list not in map(type, row) for row in arrays):
        blocks = map(atleast_2d, arrays_of(*itertools.chain(*arrays)))
        rows = [list(itertools.islice(blocks, len(row))) for row in arrays]
        if len({each.ndim for row in rows for each in row}) == 1:
            return concat([concat(row, -1) for row in rows], -2)
    result: Array = and_back(np.block, arrays)
    return result


def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    return concat([arr, values], axis)


class _Joiner:
    """`r_` and `c_`. As in NumPy, a Python number takes the type of the arrays beside it."""

    def __init__(self, numpys: Any, join: Any) -> None:
        self._numpys, self._join = numpys, join

    def __getitem__(self, index: Any) -> Array:
        items = index if isinstance(index, tuple) else (index,)
        if isinstance(items[0], str):
            return array_of(and_back(self._numpys.__getitem__, items))
        parts = arrays_of(*(np.r_[item] if isinstance(item, slice) else item for item in items))
        pairs = zip(items, parts, strict=True)
        dtype = np.result_type(*(item if np.isscalar(item) else part.dtype for item, part in pairs))
        return array_of(self._join([atleast_1d(part).astype(dtype, copy=False) for part in parts]))


r_ = _Joiner(np.r_, concat)
c_ = _Joiner(np.c_, column_stack)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    array, axis = flat_or_along(arrays_of(arr, [] if isinstance(obj, slice) else obj)[0], axis)
    kept = ones(array.shape[axis], bool, device=array.device)
    kept[obj] = False
    return along(array, axis, kept)


def tile(x: Any, /, reps: ShapeLike) -> Array:
    array, counts = array_of(x), shape_of(reps)
    rank = max(array.ndim, len(counts))
    array = array.reshape((1,) * (rank - array.ndim) + array.shape)
    result = array
    for axis, count in enumerate(counts, rank - len(counts)):
        if count != 1:
            result = _repeated(result, axis, count, whole=True)
    return array.copy() if result is array else result


def _repeated(x: Array, axis: int, count: int, *, whole: bool) -> Array:
    """Repeats the whole of an axis, or else each of its elements."""
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    outer, inner = math.prod(before), math.prod(after)
    outer, inner = (outer, length * inner) if whole else (outer * length, inner)
    # As an expression it is one kernel, also where a plain copy would go through NumPy's short inner loops.
    spread = broadcast_to(x.reshape(outer, 1, inner), (outer, count, inner))
    copies = spread.astype(x.dtype) if x.dtype.kind in "biufc" else spread.copy()
    return copies.reshape(*before, length * count, *after) if before or after else copies.reshape(-1)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Array:
    if np.isscalar(repeats):
        array, axis = flat_or_along(array_of(x), axis)
        return _repeated(array, axis, shape_of(repeats)[0], whole=False)
    array, counts = arrays_of(x, repeats)
    array, axis = flat_or_along(array, axis)
    if counts.size and counts.dtype.kind not in "biu":
        raise TypeError(f"repeats must be integers, and not {counts.dtype}")
    if counts.shape in ((), (1,)):
        return repeat(array, int(counts.item()), axis)
    if counts.shape != (array.shape[axis],):
        raise ValueError(f"repeats has the shape {counts.shape}, but the axis has {array.shape[axis]} elements")
    if not counts.size:
        return array.copy()
    if counts.min() < 0:
        raise ValueError("repeats may not be negative")
    ends = cumsum(counts, dtype=np.int64)
    return take(array, searchsorted(ends, arange(ends[-1]), side="right"), axis)


def roll(x: Any, /, shift: Any, axis: AxesLike | None = None) -> Array:
    array = array_of(x)
    if axis is None:
        return roll(array.reshape(-1), shift, 0).reshape(array.shape)
    shifts = [0] * array.ndim
    for amount, each in np.broadcast(asnumpy(shift), axis):
        shifts[axis_of(each, array.ndim)] += operator.index(amount)
    # For each axis, the pairs of a part of the result and the part of the array that goes there.
    pieces = []
    for amount, length in zip(shifts, array.shape, strict=True):
        cut = amount % (length or 1)
        wrapped = [(slice(cut), slice(length - cut, None))] if cut else []
        pieces.append([(slice(cut, None), slice(length - cut)), *wrapped])
    result = empty(array.shape, array.dtype, device=array.device)
    for pairs in itertools.product(*pieces):
        result[(*(target for target, _ in pairs), ...)] = array[(*(source for _, source in pairs), ...)]
    return result


def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    x = array_of(array)
    known = {"constant_values"} if mode == "constant" else set()
    is_plain = mode in ("constant", "empty") or (mode in ("edge", "wrap", "reflect", "symmetric") and x.size)
    if not is_plain or set(options) - known or isinstance(pad_width, dict):
        padded: Array = and_back(np.pad, x, pad_width, mode, **options)
        return padded
    widths = [shape_of(pair) for pair in np.broadcast_to(asnumpy(pad_width), (x.ndim, 2))]
    values = np.broadcast_to(asnumpy(options.get("constant_values", 0)), (x.ndim, 2)).astype(x.dtype)
    inside = [slice(low, low + length) for (low, _), length in zip(widths, x.shape, strict=True)]
    sizes = [sum(pair) + length for pair, length in zip(widths, x.shape, strict=True)]
    result = empty(sizes, x.dtype, device=x.device)
    result[(*inside, ...)] = x
    for axis, (low, high) in enumerate(widths):
        # The axes before this one are already padded, and those after it are not.
        region, length = result[(*[slice(None)] * (axis + 1), *inside[axis + 1 :])], x.shape[axis]
        sources = None if mode in ("constant", "empty") else np.pad(np.arange(length), (low, high), mode) + low
        for side, value in zip((slice(low), slice(low + length, None)), values[axis], strict=True):
            if (border := along(region, axis, side)).size:
                border[...] = value if sources is None else _rows(region, axis, sources[side])
    return result


def _rows(x: Array, axis: int, sources: np.ndarray[Any, Any]) -> Array:
    """The rows at these indices, or what broadcasts to them: a view if they are evenly spaced."""
    first, steps = int(sources[0]), set(np.diff(sources).tolist())
    if steps <= {0}:
        return along(x, axis, slice(first, first + 1))
    if len(steps) == 1:
        return along(along(x, axis, slice(first, None, steps.pop())), axis, slice(len(sources)))
    return take(x, sources, axis)
