"""Compaction: mark the chosen elements with one bit each, scan the tiles' counts, and move the elements."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust.arguments import shortened
from gust_algo import _lanes
from gust_algo._elements import WORDS, Function, T, specialised, type_of
from gust_algo._folding import Fold, adding, fold_tiles
from gust_algo._reduce import tested_input
from gust_algo._scan import scan_into
from gust_algo._tiles import Tiling, add, workgroup_scan
from gust_algo._work import Array, SameKind, Work, holding_pools, size

_BITS = 32
# A thread looks after one word of marks.
TILINGS = {"parallel": Tiling(256, _BITS), "looped": Tiling(32, _BITS), "tiny": Tiling(32, _BITS)}
_BATCH = 8
# Up to this many, a GPU moves the elements to room for them all, and does not wait for the host to count them.
_FEW_TILES = 512


@holding_pools
def compact(
    data: SameKind, keep: Array | Function, *, out: Array | None = None, count: Array | None = None
) -> SameKind:
    """The elements that a mask or a predicate keeps, in their order.

    With `count`, a buffer of one i32, their number goes there and is not read back. The result is then as long
    as `data`, or as `out`, and only its start is written.
    """
    work = Work("compact", data, keep, out, count)
    if callable(keep):
        source, test = tested_input(work, "data", data, keep)
        marks = _mark(work, source, test)
    else:
        source = work.input("data", data)
        marks = _mark_mask(work, "keep", keep)
        if marks.shape != source.shape:
            raise ArgumentError(f"{work.label('keep')} must have the shape {source.shape}, not {marks.shape}")
    result: SameKind = _move(work, marks, source, out, count)
    return result


@holding_pools
def indices(
    data: SameKind, predicate: Function | None = None, *, out: Array | None = None, count: Array | None = None
) -> SameKind:
    """The flat indices of the elements that are not zero, or satisfy the predicate. See `compact`."""
    work = Work("indices", data, out, count)
    if predicate is None:
        marks = _mark_mask(work, "data", data)
    else:
        marks = _mark(work, *tested_input(work, "data", data, predicate))
    result: SameKind = _move(work, marks, None, out, count)
    return result


class _Marks(NamedTuple):
    """A bit for each element of an array of this `shape`, and how many are set in each tile."""

    shape: tuple[int, ...]
    words: Array
    counts: Array


def _mark(work: Work, data: Array, test: Function) -> _Marks:
    tiling = TILINGS[work.schedule]
    tiles = tiling.tiles(size(data))
    words, counts = work.scratch(tiles * tiling.threads, u32), work.scratch(tiles, i32)
    if work.schedule == "looped":
        work.run(_lanes.marker(test, tiling.threads), tiles * _lanes.THREADS, data, words, counts)
    else:
        work.run(_marker(test, tiling.threads), size(words), data, words, counts)
    return _Marks(data.shape, words, counts)


def _mark_mask(work: Work, parameter: str, mask: object) -> _Marks:
    if type(mask) is not np.ndarray or mask.dtype != bool or work.is_planned:
        return _mark(work, *tested_input(work, parameter, mask, None))
    # A device gives a bool four bytes, so a host mask is better sent as the bits that it would become anyway.
    # `asarray` waits for any job that is still writing the mask.
    tiling, packed = TILINGS[work.schedule], np.packbits(gust.asarray(mask), axis=None, bitorder="little")
    tiles = tiling.tiles(mask.size)
    padded = np.zeros(tiles * tiling.threads, "<u4")
    padded.view(np.uint8)[: len(packed)] = packed
    words, counts = work.input(parameter, padded), work.scratch(tiles, i32)
    threads = 1 if work.schedule == "looped" else tiling.threads
    fold_tiles(work, _COUNT_MARKS, Tiling(threads, tiling.threads // threads), 0, words, words, counts)
    return _Marks(mask.shape, words, counts)


@gust.gpu
def _count_marks(word: u32, same: u32, index: i32) -> i32:
    return i32(gust.count_ones(word))


_COUNT_MARKS = Fold(i32, add, lift=_count_marks)


def _move(work: Work, marks: _Marks, source: Array | None, out: Array | None, count: Array | None) -> Any:
    """With no `source`, moves the indices themselves."""
    if count is None:
        work.refuse_plan("give it 'count', a buffer of one i32")
    tiling, element = TILINGS[work.schedule], i32 if source is None else type_of(source.dtype)
    tiles, total = size(marks.counts), work.single(count, i32, "count")
    ends = work.scratch(tiles, i32)
    scan_into(work, adding(i32), 0, marks.counts, ends, inclusive=True)
    if work.schedule != "looped":
        kernel, threads = _mover(tiling.threads, source is None), tiling.threads
    elif work.device.properties.lanes >= _lanes.LEAST_LANES_TO_PACK and any(element is n for n in WORDS):
        kernel, threads = _lanes.mover(element, tiling.threads, source is None), _lanes.THREADS
    else:
        kernel, threads = _serial_mover(tiling.threads, source is None), 1
    inputs = ends if source is None else source, marks.words, ends
    if count is not None:
        target = work.output(out, (math.prod(marks.shape),) if out is None else None, element, keep=True)
    elif out is None and work.is_resident and work.schedule == "parallel" and tiles <= _FEW_TILES:
        work.run(kernel, tiles * threads, *inputs, room := work.scratch(math.prod(marks.shape), element), total)
        return work.last(_first_of, room, total)
    elif out is None and work.is_resident:
        return work.last(partial(_move_to_new, kernel, tiles * threads, element), *inputs, total)
    else:
        work.refuse_rehearsal()
        target = work.output(out, (_last(ends),), element)
    work.run(kernel, tiles * threads, *inputs, target, total)
    work.finish(total)
    return work.finish(target)


def _first_of(room: GpuVec[Any], count: GpuVec[i32]) -> Array:
    return shortened(room, int(count.to_numpy()[0]))


def _last(ends: GpuVec[i32]) -> int:
    return int(ends.to_numpy(len(ends) - 1)[0])


def _move_to_new(
    kernel: gust.Kernel[...],
    extent: int,
    element: Any,
    source: Array,
    words: Array,
    ends: GpuVec[i32],
    total: Array,
) -> Array:
    target = GpuVec.empty(_last(ends), element, device=ends.device)
    kernel.dispatch(extent, source, words, ends, target, total)
    return target


@specialised
def _marker(test: Function, threads: int) -> gust.Kernel[...]:
    scan_workgroup = workgroup_scan(add, i32, threads)

    @gust.kernel(workgroup_size=threads, independent=True)
    def mark_tiles(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        marks: RWStructuredBuffer[u32],
        counts: RWStructuredBuffer[i32],
    ) -> None:
        """Each team of 32 threads tests a square of 32 by 32 elements by columns, and then transposes it."""
        columns = gust.workgroup_array(u32, threads)
        thread, tile = gust.local_id().x, gust.group_id().x
        team = thread & -_BITS if threads > _BITS else 0
        lane, start = thread - team, tile * threads * _BITS
        first, left, column = team * _BITS + lane, len(data) - start, u32(0)
        if left >= threads * _BITS:
            for row in range(_BITS):
                column |= u32(test(data[start + first + row * _BITS])) << row
        else:
            for row in range(_BITS):
                if first + row * _BITS < left:
                    column |= u32(test(data[start + first + row * _BITS])) << row
        columns[thread] = column
        _, total = scan_workgroup(i32(gust.count_ones(column)), 0)
        word = u32(0)
        for other in range(_BITS):
            word |= (columns[team + other] >> lane & 1) << other
        marks[id.x] = word
        if thread == 0:
            counts[tile] = total

    return mark_tiles


@specialised
def _mover(threads: int, numbers: bool) -> gust.Kernel[...]:
    scan_workgroup = workgroup_scan(add, i32, threads)
    Element: Any = T

    @gust.kernel(workgroup_size=threads, independent=True)
    def move_marked(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        marks: StructuredBuffer[u32],
        ends: StructuredBuffer[i32],
        out: RWStructuredBuffer[T],
        count: RWStructuredBuffer[i32],
    ) -> None:
        words, slots = gust.workgroup_array(u32, threads), gust.workgroup_array(i32, threads)
        # The last tiles go first, since marking has just left them in the cache.
        thread, tile = gust.local_id().x, len(ends) - 1 - gust.group_id().x
        end, word = ends[tile], marks[tile * threads + thread]
        before, total = scan_workgroup(i32(gust.count_ones(word)), 0)
        words[thread], slots[thread] = word, end - total + before
        gust.workgroup_barrier()
        if id.x == 0:
            count[0] = end

        team, bit, room = thread & -_BITS, u32(1) << thread, len(out)
        first = (tile * threads + team) * _BITS + thread - team
        for batch in range(0, _BITS, _BATCH):
            # All loads of a batch start before the first store waits for one.
            values = gust.local_array(Element, _BATCH)
            for row in range(_BATCH):
                index = first + (batch + row) * _BITS
                if words[team + batch + row] & bit:
                    values[row] = index if numbers else data[index]
            for row in range(_BATCH):
                word = words[team + batch + row]
                slot = slots[team + batch + row] + i32(gust.count_ones(word & (bit - 1)))
                if (word & bit != 0) & (slot < room):
                    out[slot] = values[row]

    return move_marked


@specialised
def _serial_mover(words: int, numbers: bool) -> gust.Kernel[...]:
    @gust.kernel(workgroup_size=1, independent=True)
    def move_marked(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        marks: StructuredBuffer[u32],
        ends: StructuredBuffer[i32],
        out: RWStructuredBuffer[T],
        count: RWStructuredBuffer[i32],
    ) -> None:
        tile = gust.group_id().x
        slot = ends[tile - 1] if tile > 0 else 0
        if tile == 0:
            count[0] = ends[len(ends) - 1]
        for number in range(tile * words, (tile + 1) * words):
            word = marks[number]
            end = min(slot + i32(gust.count_ones(word)), len(out))
            for goal in range(slot, end):
                index = number * _BITS + i32(gust.trailing_zeros(word))
                out[goal] = index if numbers else data[index]  # type: ignore[assignment]
                word &= word - 1
            slot = end

    return move_marked
