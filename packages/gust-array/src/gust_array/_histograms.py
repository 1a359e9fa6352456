"""Counts and sums by bin. NumPy works out the edges, from the data's extremes."""

from typing import Any

import numpy as np

import gust_algo
from gust import ArgumentError, GpuVec
from gust_array._creation import asnumpy, zeros
from gust_array._elementwise import where
from gust_array._engine import Array
from gust_array._host import and_back
from gust_array._operands import array_of, arrays_of, as_type, device_of
from gust_array._sorting import searchsorted
from gust_array._views import ndim

__all__ = ["bincount", "histogram", "histogram2d"]


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    numbers = array_of(x, device_of(weights))
    if numbers.ndim != 1:
        raise ValueError(f"bincount takes one axis, and not the shape {numbers.shape}")
    if not numbers.size:
        return zeros(minlength, np.int64, device=numbers.device)
    if numbers.dtype.kind not in "biu":
        raise TypeError(f"bincount takes integers, and not {numbers.dtype}")
    if weights is not None:
        if (weights := array_of(weights, numbers.device)).dtype.kind == "c":
            raise TypeError("bincount takes real weights")
        weights = as_type(weights, np.float64)
    try:
        totals = gust_algo.bincount(numbers, weights, minlength)
    except ArgumentError as error:
        raise ValueError(str(error)) from None
    return as_type(totals, np.int64) if weights is None else totals


def _edges(x: Array, bins: Any, range: Any) -> np.ndarray[Any, Any]:
    needs_extremes = range is None and not ndim(bins) and x.size
    sample = array_of([x.min(), x.max()]).to_numpy() if needs_extremes else np.empty(0, x.dtype)
    limits = None if range is None else [each.item() if isinstance(each, GpuVec) else each for each in range]
    return np.histogram_bin_edges(sample, asnumpy(bins)[()], limits)  # type: ignore[arg-type]


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array]:
    x = array_of(a, device_of(bins, weights))
    x = x.astype(np.uint8) if x.dtype.kind == "b" else x
    if isinstance(bins, str):
        counts, edges = and_back(np.histogram, x, bins, range, density, weights)
        return counts, edges
    edges = _edges(x, bins, range)
    if weights is None:
        counts = as_type(gust_algo.histogram(x, edges), np.int64)
    else:
        weights = array_of(weights, x.device)
        counts = as_type(gust_algo.histogram(x, edges, weights=weights), weights.dtype)
    if density:
        counts = counts / np.diff(edges).astype(float) / counts.sum()
    return counts, array_of(edges, x.device)


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array, Array]:
    columns = arrays_of(x, y)
    if columns[0].shape != columns[1].shape:
        raise ValueError(f"x and y must have one length, and not {columns[0].shape} and {columns[1].shape}")
    is_pair = not np.isscalar(bins) and len(bins) == 2
    columns = [as_type(each, np.result_type(*(each.dtype for each in columns))) for each in columns]
    given = zip(
        columns, bins if is_pair else (bins, bins), (None, None) if range is None else range, strict=True
    )
    edges = [_edges(*each) for each in given]
    # Each axis gets a bin at either end for what lies outside.
    row, column = (
        where(values == limits[-1], len(limits) - 1, searchsorted(limits, values, "right"))
        for values, limits in zip(columns, edges, strict=True)
    )
    height, width = (len(limits) + 1 for limits in edges)
    totals = bincount(row * width + column, weights, height * width).reshape(height, width)[1:-1, 1:-1]
    totals = totals.astype(np.float64)
    if density:
        totals = totals / np.outer(*map(np.diff, edges)) / totals.sum()
    return totals, array_of(edges[0], totals.device), array_of(edges[1], totals.device)
