"""Functions that choose elements, or find their indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import gust_algo
from gust import GpuVec
from gust_array import _engine
from gust_array._creation import arange, tri
from gust_array._engine import Array, Axes
from gust_array._host import and_back
from gust_array._indexing import unravelled
from gust_array._operands import (
    ShapeLike,
    array_of,
    arrays_of,
    as_type,
    flat_or_along,
    lined_up,
    shape_of,
    stored,
)

# fmt: off
__all__ = [
    "argwhere", "compress", "count_nonzero", "extract", "flatnonzero", "ix_", "nonzero", "put",
    "put_along_axis", "ravel_multi_index", "select", "take", "take_along_axis", "tril_indices", "triu_indices",
    "unravel_index",
]
# fmt: on


def _flat_nonzero(x: Array) -> Array:
    return gust_algo.indices(as_type(x, bool)) if x.size else GpuVec.empty(0, np.int32, device=x.device)


def flatnonzero(x: Any, /) -> Array:
    return as_type(_flat_nonzero(array_of(x)), np.int64)


def nonzero(x: Any, /) -> tuple[Array, ...]:
    array = array_of(x)
    if not array.ndim:
        raise ValueError("an array with no axes has no indices; use atleast_1d(x)")
    return tuple(as_type(each, np.int64) for each in unravelled(_flat_nonzero(array), array.shape))


def argwhere(x: Any, /) -> Array:
    array = array_of(x)
    return array_of(nonzero(array)).T if array.ndim else argwhere(array[None])[:, :0]


def count_nonzero(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return as_type(array_of(x), bool).sum(axis, keepdims=keepdims)


def _indices(indices: Any, length: int, mode: str) -> Any:
    """Host data stays there, where its range is tested without a wait for the device."""
    if not isinstance(indices, GpuVec):
        indices = np.asarray(indices) if np.size(indices) else np.zeros(np.shape(indices), int)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, and not {indices.dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', and not {mode!r}")
    if mode == "raise" or not length:
        return indices.astype(np.int32) if indices.dtype.kind == "b" else indices
    indices = indices.astype(np.int64, copy=False)
    return indices % length if mode == "wrap" else indices.clip(0, length - 1)


def take(x: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Array:
    array = array_of(x, indices.device if isinstance(indices, GpuVec) else None)
    array, axis = flat_or_along(array, axis)
    chosen = _indices(indices, array.shape[axis], mode)
    result = array[(*[slice(None)] * axis, chosen if chosen.ndim else int(chosen))]
    return stored(result if chosen.ndim else result.copy(), out)


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    if not isinstance(a, GpuVec):
        and_back(np.put, a, ind, v, mode)
        return
    chosen, values = _indices(ind, a.size, mode).reshape(-1), array_of(v, a.device).reshape(-1)
    if values.size not in (0, 1, chosen.size):
        values = take(values, np.arange(chosen.size), mode="wrap")
    if values.size:
        a.flat[chosen] = values


def _index_along(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, and not {indices.dtype}")
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of shape {indices.shape} need as many axes as the array's {x.shape}")
    return tuple(
        indices if each == axis else lined_up(arange(length, dtype=np.int32, device=x.device), each, x.ndim)
        for each, length in enumerate(x.shape)
    )


def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> Array:
    array, chosen = arrays_of(x, indices)
    array, axis = flat_or_along(array, axis)
    return array[_index_along(array, chosen, axis)]


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if not isinstance(arr, GpuVec):
        and_back(np.put_along_axis, arr, indices, values, axis)
    elif axis is None:
        arr.flat[indices] = values
    else:
        arr[_index_along(arr, array_of(indices, arr.device), flat_or_along(arr, axis)[1])] = values


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Array:
    array, kept = arrays_of(a, condition)
    if kept.ndim != 1:
        raise ValueError(f"the condition must have one axis, and not the shape {kept.shape}")
    return take(array, _flat_nonzero(kept), axis, out)


def extract(condition: Any, arr: Any) -> Array:
    array, kept = arrays_of(arr, condition)
    return compress(kept.reshape(-1), array)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"there are {len(condlist)} conditions for {len(choicelist)} choices")
    conditions = arrays_of(*condlist, *choicelist)[: len(condlist)]
    if any(each.dtype.kind != "b" for each in conditions):
        raise TypeError("each condition must be an array of bools")
    choices = [each if np.isscalar(each) else array_of(each, conditions[0].device) for each in choicelist]
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in (*choices, default)))
    result = dtype.type(default) if np.isscalar(default) else default
    for condition, choice in zip(reversed(conditions), reversed(choices), strict=True):
        result = _engine.elementwise("where", condition, choice, result)
    return as_type(array_of(result), dtype)


def ix_(*sequences: Any) -> tuple[Array, ...]:
    arrays = arrays_of(*sequences)
    if any(each.ndim != 1 for each in arrays):
        raise ValueError("each index of a cross product must have one axis")
    numbers = [flatnonzero(each) if each.dtype.kind == "b" or not each.size else each for each in arrays]
    return tuple(lined_up(each, axis, len(arrays)) for axis, each in enumerate(numbers))


def unravel_index(indices: Any, shape: ShapeLike) -> tuple[Array, ...]:
    flat, sizes = array_of(indices), shape_of(shape)
    if flat.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, and not {flat.dtype}")
    flat = flat.astype(np.int64)
    if ((flat < 0) | (flat >= math.prod(sizes))).any():
        raise ValueError(f"an index is out of range for the shape {sizes}")
    return tuple(unravelled(flat, sizes)) if sizes else ()


def ravel_multi_index(multi_index: Any, dims: ShapeLike, mode: Any = "raise") -> Array:
    indices, sizes = arrays_of(*multi_index), shape_of(dims)
    if len(indices) != len(sizes):
        raise ValueError(f"the shape {sizes} needs {len(sizes)} indices, and not {len(indices)}")
    flat: Any = 0
    for index, length, rule in zip(indices, sizes, np.broadcast_to(mode, len(sizes)), strict=True):
        index = as_type(_indices(index, length, rule), np.int64)
        if rule == "raise" and ((index < 0) | (index >= length)).any():
            raise ValueError(f"an index is out of range for the shape {sizes}")
        flat = flat * length + index
    return array_of(flat)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return nonzero(~tri(n, m, k - 1, bool))
