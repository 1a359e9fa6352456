"""Running totals, and the methods of a ufunc that join elements: `accumulate` and `at`."""

import math
from typing import Any, TypeVar

import numpy as np

import gust
import gust_algo
from gust_array import _engine
from gust_array._creation import empty
from gust_array._engine import Array
from gust_array._host import and_back, in_place, through_host
from gust_array._indexing import Selection, has_arrays, items_of
from gust_array._operands import along, array_of, as_type, axis_of, dtype_of, flat_or_along, stored, suits_numpy
from gust_array._views import broadcast_to

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]

T = TypeVar("T", bound=float)


@gust.gpu
def _product(a: T, b: T) -> T:
    return a * b  # type: ignore[return-value]


@gust.gpu
def _greater(a: T, b: T) -> T:
    return a if a >= b or a != a else b


@gust.gpu
def _lesser(a: T, b: T) -> T:
    return a if a <= b or a != a else b


_COMBINES = {"add": None, "multiply": _product, "maximum": _greater, "minimum": _lesser}


def _joinable(name: str, x: Array) -> tuple[Array, Any, Any]:
    """The data in a type that kernels compute in, with the ufunc as a helper and its identity."""
    if x.dtype.itemsize < 4:
        x = x.astype(np.float32 if x.dtype.kind not in "biu" else np.int32)
    if name in ("add", "multiply"):
        return x, _COMBINES[name], None if name == "add" else 1
    least, most = (
        (-math.inf, math.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    return x, _COMBINES[name], least if name == "maximum" else most


def _has_helper(name: str, dtype: np.dtype[Any]) -> bool:
    return name in _COMBINES and (dtype.kind != "c" or name in ("add", "multiply"))


def accumulate(name: str, x: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Array:
    array = array_of(x)
    axis = axis_of(axis, array.ndim)
    if name in ("logical_or", "logical_and"):
        return accumulate("maximum" if name == "logical_or" else "minimum", array, axis, bool, out)
    if dtype is None and name in ("add", "multiply") and array.dtype.kind in "biu":
        dtype = np.uint64 if array.dtype.kind == "u" else np.int64
    array = as_type(array, dtype)
    if not _has_helper(name, array.dtype):
        return stored(and_back(getattr(np, name).accumulate, array, axis), out)
    totals = gust_algo.inclusive_scan(*_joinable(name, array), axis=axis) if array.size else array.copy()
    return stored(as_type(totals, array.dtype), out)


def cumsum(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return accumulate("add", *flat_or_along(array_of(x), axis), dtype, out)


def cumprod(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return accumulate("multiply", *flat_or_along(array_of(x), axis), dtype, out)


def _cumulative(name: str, x: Array, axis: int | None, dtype: Any, include_initial: bool) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an axis")
    x, axis = flat_or_along(x, axis)
    totals = accumulate(name, x, axis, None if dtype is None else dtype_of(dtype))
    if not include_initial:
        return totals
    result = empty([size + (each == axis) for each, size in enumerate(x.shape)], totals.dtype, device=x.device)
    along(result, axis, 0)[...] = getattr(np, name).identity
    along(result, axis, slice(1, None))[...] = totals
    return result


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Array:
    return stored(_cumulative("add", array_of(x), axis, dtype, include_initial), out)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Array:
    return stored(_cumulative("multiply", array_of(x), axis, dtype, include_initial), out)


def at(name: str, x: Any, index: Any, *operands: Any) -> None:
    """The values for each element are joined first, so that the result does not depend on timing."""
    joins = "add" if name == "subtract" else name
    if isinstance(x, gust.GpuVec) and suits_numpy(x):
        # In the host's memory, one thread that goes through them in order is quicker.
        through_host(getattr(np, name).at, x, index, *operands)
        return
    values = array_of(operands[0], x.device) if isinstance(x, gust.GpuVec) and operands else None
    if values is None or not (_has_helper(joins, x.dtype) and np.can_cast(values.dtype, x.dtype, "same_kind")):
        in_place(getattr(np, name).at, x, index, *operands)
        return
    # A last index of True chooses all, and makes one with no arrays in it like any other.
    is_basic = not has_arrays(items := items_of(index if isinstance(index, tuple) else (index,)))
    selection = Selection(x, (*items, np.array(True)) if is_basic else items)
    memory, places = selection.places()
    if is_basic:
        places = places.reshape(x[items].shape)
    if not places.size:
        return
    selection.check()
    values = broadcast_to(as_type(values, x.dtype), places.shape).reshape(-1)
    places = as_type(places.reshape(-1), np.int32) % memory.size
    values, combine, identity = _joinable(joins, values)
    if joins == "add" and memory.size <= places.size:
        keys: Any = ...
        totals = gust_algo.bincount(places, values, memory.size)
    else:
        keys, totals = gust_algo.reduce_by_key(*gust_algo.sort_by_key(places, values), combine, identity)
    memory[keys] = _engine.elementwise(name, memory[keys], as_type(totals, x.dtype))
