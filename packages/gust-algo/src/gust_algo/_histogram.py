"""Histograms. NumPy makes the edges, and elements are compared with them exactly, by their ranks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32, u32
from gust_algo import _long, _reduce
from gust_algo._bins import TILINGS, add_by_bin, local_bins, weights_input
from gust_algo._elements import (
    CONVERTED,
    LONGS,
    RANKS,
    REALS,
    SIGN,
    WIDE_SIGN,
    Integer,
    bits_of,
    computed_as,
    dtype_of,
    read_as,
    specialised,
    total_of,
    type_of,
)
from gust_algo._tiles import Tiling
from gust_algo._work import Array, SameKind, Work, fill, holding_pools, size

# The edges are made on the host.
MAX_BINS = 2**24


@holding_pools
def histogram(
    data: SameKind,
    bins: int | Sequence[float] | NDArray[Any] = 10,
    range: tuple[float, float] | None = None,
    *,
    weights: Array | None = None,
    out: Array | None = None,
) -> SameKind:
    """The i32 counts of `np.histogram`: in `bins` equal bins over `range`, or between the edges `bins`.

    With `weights`, each bin has the sum of its elements' weights.
    """
    work = Work("histogram", data, weights, out)
    source = work.input("data", data, REALS)
    weights = None if weights is None else weights_input(work, weights, source)
    edges = _edges(work, source, bins, range)
    if type_of(source.dtype) in CONVERTED:
        source = work.cast(source, computed_as(type_of(source.dtype)))
    element = type_of(source.dtype)
    counts = work.output(out, (len(edges) - 1,), i32 if weights is None else total_of(type_of(weights.dtype)))
    lows, top = (_long_bounds if element in LONGS else _bounds)(edges, dtype_of(read_as(element)))
    work.run(fill, size(counts), 0, counts)
    if len(lows):
        schedule, width = work.schedule, float(edges[-1]) - float(edges[0])
        tiling, limit = TILINGS[schedule], float(np.finfo(np.float32).max)
        guess = np.clip([edges[0], size(counts) / width if width > 0 else 0], -limit, limit).tolist()
        table = GpuVec.from_numpy(lows, device=work.device)
        if weights is None:
            kernel = _counter(element, tiling, local_bins(work, len(lows)))
            work.run(kernel, tiling.tiles(size(source)) * tiling.threads, source, table, top, *guess, counts)
        else:
            numbers = work.scratch(size(source), u32)
            work.run(_numberer(element), size(source), source, table, top, *guess, size(counts), numbers)
            add_by_bin(work, numbers, weights, counts)
    result: SameKind = work.finish(counts)
    return result


def _in_pieces(run: _long.Run, given: _long.Given) -> Any:
    data = given["data"]
    if given["range"] is None and isinstance(given["bins"], int | np.integer):
        given = given | {
            "bins": np.histogram_bin_edges(
                np.array([_reduce.min(data), _reduce.max(data)], _edge_dtype(data)), given["bins"]
            )
        }
    counts = np.sum(
        [np.asarray(run(**piece)) for _, piece in _long.pieces(given, "data")], axis=0, dtype=np.int64
    )
    return GpuVec.from_numpy(counts) if isinstance(data, GpuVec) else counts


_long.JOINS["histogram"] = _in_pieces


def _edges(work: Work, data: Array, bins: Any, span: tuple[float, float] | None) -> NDArray[Any]:
    if isinstance(bins, str | GpuVec):
        raise ArgumentError(f"{work.label('bins')} must be a number of bins or their edges, not {bins!r}")
    if isinstance(bins, int | np.integer) and bins > MAX_BINS:
        raise ArgumentError(f"{work.label('bins')} is past the limit of {MAX_BINS:,}")
    if not isinstance(bins, int | np.integer | list | tuple):
        # A job may still be writing an array of edges. NumPy judges whatever else this is.
        with suppress(ArgumentError):
            bins = gust.asarray(bins)
    ends = []
    if span is None and isinstance(bins, int | np.integer) and size(data):
        work.require_now("give it 'range'")
        with gust.use(work.device):
            ends = [_reduce.min(data), _reduce.max(data)]
    try:
        edges = np.histogram_bin_edges(np.array(ends, _edge_dtype(data)), bins, span)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"histogram cannot make its bins: {error}") from None
    if len(edges) < 2 or np.isnan(edges).any():
        raise ArgumentError(f"{work.label('bins')} must have at least two edges, and no NaN")
    return edges


def _edge_dtype(data: Array) -> np.dtype[Any]:
    """NumPy rounds the edges for float16 data to that type."""
    return data.dtype if data.dtype == np.float16 else dtype_of(computed_as(type_of(data.dtype)))


def _bounds(edges: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], int]:
    """The lowest rank in each bin that the type can reach, and the highest rank in the last."""
    edges = edges.astype(np.float64)
    if dtype == np.float64:
        magnitudes = np.abs(edges).view(np.uint64)
        wide = np.where(edges < 0, WIDE_SIGN - magnitudes, WIDE_SIGN + magnitudes)
        return wide[:-1], int(wide[-1])
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            nearest = edges.astype(np.float32)
        ranks = SIGN + np.abs(nearest).view(np.int32).astype(np.int64) * np.where(nearest < 0, -1, 1)
        return (ranks + (nearest < edges))[:-1].astype(np.uint32), int(ranks[-1] - (nearest[-1] > edges[-1]))
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    lows, top = np.maximum(np.ceil(edges[:-1]), least), min(np.floor(edges[-1]), most)
    return (lows[lows <= top] - least).astype(np.uint32), int(max(top - least, 0))


def _long_bounds(edges: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], int]:
    """NumPy rounds a long integer to the edges' type before it compares, so bisection finds the ranks."""
    least = np.array([np.iinfo(dtype).min], dtype).view(np.uint64)

    def value(ranks: NDArray[np.uint64]) -> NDArray[Any]:
        return (ranks ^ least).view(dtype)

    def last_rank(passes: Callable[[Any, Any], Any], limits: NDArray[Any]) -> NDArray[np.uint64]:
        ranks = np.zeros(len(limits), np.uint64)
        for bit in np.uint64(1) << np.arange(64, dtype=np.uint64)[::-1]:
            ranks = np.where(passes(value(ranks | bit), limits), ranks | bit, ranks)
        return ranks

    top = last_rank(np.less_equal, edges[-1:])
    starts = edges[:-1][(edges[:-1] <= value(top)) & (value(top) <= edges[-1])]
    return last_rank(np.less, starts) + (least.view(dtype) < starts), int(top[0])


@gust.gpu
def _find_bin(lows: StructuredBuffer[Integer], rank: Integer, guess: i32) -> i32:
    """The last bin that starts at or below `rank`. With equal bins the guess is nearly always right."""
    low, high = 0, len(lows) - 1
    guess = min(max(guess, 0), high)
    if lows[guess] <= rank and (guess == high or rank < lows[guess + 1]):
        return guess
    while low < high:
        middle = high - ((high - low) >> 1)
        if lows[middle] <= rank:
            low = middle
        else:
            high = middle - 1
    return low


@specialised
def _numberer(element: Any) -> gust.Kernel[...]:
    Number: Any = element
    Rank: Any = bits_of(element)
    rank_of = RANKS[read_as(element)]

    @gust.kernel(independent=("lows",))
    def number_bins(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[Number],
        lows: StructuredBuffer[Rank],
        top: Rank,
        origin: f32,
        scale: f32,
        outside: i32,
        numbers: RWStructuredBuffer[u32],
    ) -> None:
        x = data[id.x]
        rank = rank_of(gust.bitcast(x, Rank))
        is_inside = lows[0] <= rank <= top
        numbers[id.x] = u32(_find_bin(lows, rank, i32((f32(x) - origin) * scale)) if is_inside else outside)

    return number_bins


@specialised
def _counter(element: Any, tiling: Tiling, local: int) -> gust.Kernel[...]:
    Number: Any = element
    Rank: Any = bits_of(element)
    threads, tile, rank_of = tiling.threads, tiling.size, RANKS[read_as(element)]

    @gust.gpu
    def count_tile(
        data: StructuredBuffer[Number],
        lows: StructuredBuffer[Rank],
        top: Rank,
        origin: f32,
        scale: f32,
        counts: RWStructuredBuffer[i32],
    ) -> None:
        thread, start = gust.local_id().x, gust.group_id().x * tile
        left, bottom = min(tile, len(data) - start), lows[0]
        for row in range(0, left, threads):
            if row + thread < left:
                x = data[start + row + thread]
                rank = rank_of(gust.bitcast(x, Rank))
                if bottom <= rank <= top:
                    gust.atomic_add(counts, _find_bin(lows, rank, i32((f32(x) - origin) * scale)), 1)

    @gust.kernel(workgroup_size=threads, independent=True)
    def count_bins(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[Number],
        lows: StructuredBuffer[Rank],
        top: Rank,
        origin: f32,
        scale: f32,
        counts: RWStructuredBuffer[i32],
    ) -> None:
        if local > 0:
            own = gust.workgroup_array(i32, local)
            for cell in range(gust.local_id().x, len(lows), threads):
                own[cell] = 0
            gust.workgroup_barrier()
            count_tile(data, lows, top, origin, scale, own)
            gust.workgroup_barrier()
            for cell in range(gust.local_id().x, len(lows), threads):
                if own[cell] > 0:
                    gust.atomic_add(counts, cell, own[cell])
        else:
            count_tile(data, lows, top, origin, scale, counts)

    return count_bins
