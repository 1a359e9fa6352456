"""Counts and sums by bin. Weights are never added by atomics, whose order would change the last bits."""

from typing import Any

import gust
from gust import ArgumentError, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust_algo import _reduce
from gust_algo._elements import ANY_INTEGER, SCALARS, T, specialised, total_of, type_of
from gust_algo._indexing import gather_into
from gust_algo._line_folds import fold_lines
from gust_algo._line_sorts import unsorted
from gust_algo._lines import Lines, blocks
from gust_algo._long import MOST_ELEMENTS
from gust_algo._radix_sort import radix_sort
from gust_algo._runs import search_into
from gust_algo._segments import fold_segments
from gust_algo._tiles import PORTABLE_BYTES, Tiling, add
from gust_algo._work import Array, SameKind, Work, fill, holding_pools, size

TILINGS = {"parallel": Tiling(256, 64), "looped": Tiling(32, 256), "tiny": Tiling(8, 4)}
# A GPU counts in workgroup memory if the bins fit in one of these. A CPU has a copy for each thread anyway.
_LOCAL_BINS = 256, PORTABLE_BYTES // 4
_LEAST_CHUNK = 8192


def local_bins(work: Work, bins: int) -> int:
    return next((room for room in _LOCAL_BINS if bins <= room and work.schedule != "looped"), 0)


@holding_pools
def bincount(
    data: SameKind, weights: Array | None = None, minlength: int = 0, *, out: Array | None = None
) -> SameKind:
    """How often each integer from 0 up occurs, as i32, or the sum of its `weights`."""
    work = Work("bincount", data, weights, out)
    source = work.input("data", data, (*ANY_INTEGER, bool))
    weights = None if weights is None else weights_input(work, weights, source)
    if not (hasattr(minlength, "__index__") and minlength >= 0):
        raise ArgumentError(f"{work.label('minlength')} must be an integer from 0 up, not {minlength!r}")
    work.require_now("use histogram with 'range'")
    bins = int(minlength)
    if size(source):
        with gust.use(work.device):
            least, bins = int(_reduce.min(source)), max(bins, int(_reduce.max(source)) + 1)
        if least < 0:
            raise ArgumentError(f"{work.label('data')} must hold no negative number, but has {least}")
    if bins > MOST_ELEMENTS:
        raise gust.DeviceLimitError(f"bincount would need {bins:,} bins; use unique with 'return_counts'")
    target = work.output(out, (bins,), i32 if weights is None else total_of(type_of(weights.dtype)))
    if weights is None:
        tiling = TILINGS[work.schedule]
        work.run(fill, bins, 0, target)
        work.run(
            _counter(tiling, local_bins(work, bins)),
            tiling.tiles(size(source)) * tiling.threads,
            source,
            target,
        )
    else:
        add_by_bin(work, work.cast(source, u32), weights, target)
    result: SameKind = work.finish(target)
    return result


def weights_input(work: Work, weights: Array, data: Array) -> Array:
    weights = work.input("weights", weights, SCALARS)
    if weights.shape != data.shape:
        raise ArgumentError(f"{work.label('weights')} must have the shape {data.shape}, not {weights.shape}")
    return weights


def add_by_bin(work: Work, numbers: Array, weights: Array, out: Array) -> None:
    """Adds each weight to the bin with its u32 number. The number `len(out)` leaves a weight out."""
    count, bins, fold = size(numbers), size(out), _reduce.arithmetic(add, type_of(out.dtype))
    if work.schedule == "looped":
        span = min(max(_LEAST_CHUNK, 4 * bins), max(count, 1))
        tables = Lines(1, blocks(count, span), bins)
        totals = work.scratch(tables.size, fold.total)
        work.run(_adder(fold.total), tables.length, numbers, weights, span, bins, totals)
        fold_lines(work, fold, 0, totals, tables, out)
        return
    ordered, order, moved = (
        work.scratch(count, u32),
        work.scratch(count, i32),
        work.scratch(count, type_of(weights.dtype)),
    )
    radix_sort(work, numbers, ordered, None, order, max(bins.bit_length(), 1))
    gather_into(work, weights, order, moved)
    offsets = work.scratch(bins + 1, i32)
    search_into(work, ordered, work.cast(unsorted(work, Lines(1, bins + 1, 1)), u32), False, offsets)
    fold_segments(work, fold, 0, moved, offsets, out)


@specialised
def _adder(total: Any) -> gust.Kernel[...]:
    Total: Any = total

    @gust.kernel(workgroup_size=1, independent=True)
    def add_chunk(
        id: SV_DispatchThreadID,
        numbers: StructuredBuffer[u32],
        weights: StructuredBuffer[T],
        span: i32,
        bins: i32,
        totals: RWStructuredBuffer[Total],
    ) -> None:
        start, table = gust.group_id().x * span, gust.group_id().x * bins
        for cell in range(table, table + bins):
            totals[cell] = Total(0)
        for index in range(start, start + min(span, len(numbers) - start)):
            if (number := i32(numbers[index])) < bins:
                totals[table + number] += Total(weights[index])

    return add_chunk


@specialised
def _counter(tiling: Tiling, local: int) -> gust.Kernel[...]:
    threads, tile = tiling.threads, tiling.size

    @gust.gpu
    def count_tile(data: StructuredBuffer[T], counts: RWStructuredBuffer[i32]) -> None:
        thread, start = gust.local_id().x, gust.group_id().x * tile
        left = min(tile, len(data) - start)
        for row in range(0, left, threads):
            if row + thread < left:
                gust.atomic_add(counts, i32(data[start + row + thread]), 1)  # type: ignore[call-overload]

    @gust.kernel(workgroup_size=threads, independent=True)
    def count_numbers(
        id: SV_DispatchThreadID, data: StructuredBuffer[T], counts: RWStructuredBuffer[i32]
    ) -> None:
        if local > 0:
            own = gust.workgroup_array(i32, local)
            for cell in range(gust.local_id().x, len(counts), threads):
                own[cell] = 0
            gust.workgroup_barrier()
            count_tile(data, own)
            gust.workgroup_barrier()
            for cell in range(gust.local_id().x, len(counts), threads):
                if own[cell] > 0:
                    gust.atomic_add(counts, cell, own[cell])
        else:
            count_tile(data, counts)

    return count_numbers
