"""Sorting, searching and sets, under NumPy's names and the standard's. Every sort is stable."""

import math
from typing import Any, NamedTuple

import numpy as np

import gust_algo
from gust_array._creation import empty, ones, zeros
from gust_array._engine import Array
from gust_array._host import and_back
from gust_array._operands import array_of, arrays_of, as_type, axis_of, common_dtype, flat_or_along
from gust_array._scans import cumsum
from gust_array._selection import take_along_axis
from gust_array._views import moveaxis

# fmt: off
__all__ = [
    "argpartition", "argsort", "digitize", "intersect1d", "isin", "lexsort", "partition", "searchsorted",
    "setdiff1d", "sort", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]
# fmt: on


def sort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    array, axis = flat_or_along(array_of(x), axis)
    return gust_algo.sort(array, axis=axis, descending=descending)


def argsort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    array = array_of(x)
    array, axis = flat_or_along(array, axis if array.ndim else None)
    return as_type(gust_algo.argsort(array, axis=axis, descending=descending), np.int64)


def _check_ranks(x: Array, kth: Any, axis: int | None) -> Array:
    length = x.size if axis is None else x.shape[axis_of(axis, x.ndim)]
    if x.size and not all(-length <= each < length for each in np.ravel(np.asarray(kth))):
        raise ValueError(f"kth={kth} is out of range for a length of {length}")
    return x


def partition(x: Any, /, kth: Any, axis: int | None = -1) -> Array:
    """A full sort, which is a partition at every rank."""
    return sort(_check_ranks(array_of(x), kth, axis), axis)


def argpartition(x: Any, /, kth: Any, axis: int | None = -1) -> Array:
    return argsort(_check_ranks(array_of(x), kth, axis), axis)


def lexsort(keys: Any, axis: int = -1) -> Array:
    first, *others = arrays_of(*(keys[number] for number in range(len(keys))))
    order = argsort(first, axis)
    for key in others:
        if key.shape != first.shape:
            raise ValueError(f"the keys must have one shape, and not {first.shape} and {key.shape}")
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def searchsorted(x1: Any, x2: Any, /, side: Any = "left", sorter: Any = None) -> Array:
    table, values = arrays_of(x1, x2)
    if side not in ("left", "right") or table.ndim != 1:
        raise ValueError(f"searchsorted takes one axis and 'left' or 'right', not {table.shape} and {side!r}")
    table, dtype = table if sorter is None else table[sorter], common_dtype([table, values])
    return as_type(gust_algo.searchsorted(as_type(table, dtype), as_type(values, dtype), side), np.int64)


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    values, edges = arrays_of(x, bins)
    side = "left" if right else "right"
    if (edges[1:] >= edges[:-1]).all():
        return searchsorted(edges, values, side)
    if (edges[1:] <= edges[:-1]).all():
        return len(edges) - searchsorted(edges[::-1], values, side)
    raise ValueError("bins must rise or fall throughout")


def unique(
    x: Any,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    array, wanted = array_of(x), (return_index, return_inverse, return_counts)
    if axis is not None and array.ndim > 1:
        if not array.size:
            return and_back(np.unique, array, *wanted, axis)
        values, *others = _unique_rows(array, axis_of(axis, array.ndim))
        others = [each for each, is_wanted in zip(others, wanted, strict=True) if is_wanted]
    else:
        found = gust_algo.unique(array, *wanted, equal_nan=equal_nan)
        values, *others = found if any(wanted) else [found]
    return (values, *(as_type(each, np.int64) for each in others)) if others else values


def _unique_rows(x: Array, axis: int) -> tuple[Array, Array, Array, Array]:
    moved = moveaxis(x, axis, 0)
    rows = moved.reshape(len(moved), math.prod(moved.shape[1:]))
    order = lexsort(rows.T[::-1])
    ordered, heads = rows[order], ones(len(rows), bool, device=x.device)
    heads[1:] = (ordered[1:] != ordered[:-1]).any(1)
    groups, firsts = cumsum(heads) - 1, order[heads]
    inverse = empty(len(rows), np.int64, device=x.device)
    inverse[order] = groups
    return moveaxis(moved[firsts], 0, axis), firsts, inverse, gust_algo.bincount(groups)


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: Any, /) -> UniqueAll:
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCounts:
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverse:
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Array:
    return array_of(unique(x, equal_nan=False))


def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Array:
    values, table = arrays_of(element, test_elements)
    if table.size:
        table = sort(table, None)
        found = table[searchsorted(table, values).clip(0, table.size - 1)] == values
    else:
        found = zeros(values.shape, bool, device=values.device)
    return array_of(~found if invert else found)


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    first, second = arrays_of(ar1, ar2)
    values: Array = unique(as_type(first, common_dtype([first, second])))
    common: Array = values[isin(values, second)]
    return common


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    first, second = arrays_of(ar1, ar2)
    values: Array = first.reshape(-1) if assume_unique else unique(first)
    rest: Array = values[isin(values, second, invert=True)]
    return rest


def union1d(ar1: Any, ar2: Any) -> Array:
    first, second = arrays_of(ar1, ar2)
    both = empty(first.size + second.size, common_dtype([first, second]), device=first.device)
    both[: first.size], both[first.size :] = first.reshape(-1), second.reshape(-1)
    return array_of(unique(both))
