"""Compaction: mark the chosen elements with one bit each, scan the tiles' counts, and move the elements."""

from typing import Any

import gust
from gust import ArgumentError, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust_algo._elements import Function, T, specialised, type_of
from gust_algo._folding import Fold
from gust_algo._reduce import tested_input
from gust_algo._scan import scan_into
from gust_algo._tiles import Tiling, add, workgroup_scan
from gust_algo._work import Array, SameKind, Work, size

_BITS = 32
# A thread looks after one word of marks.
TILINGS = {"gpu": Tiling(256, _BITS), "cpu": Tiling(32, _BITS), "twin": Tiling(32, _BITS)}
_BATCH = 8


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
        mask = source
    else:
        source = work.input("data", data)
        mask, test = tested_input(work, "keep", keep, None)
        if mask.shape != source.shape:
            raise ArgumentError(f"{work.label('keep')} must have the shape {source.shape}, not {mask.shape}")
    result: SameKind = _select(work, mask, test, source, out, count)
    return result


def indices(
    data: SameKind, predicate: Function | None = None, *, out: Array | None = None, count: Array | None = None
) -> SameKind:
    """The flat indices of the elements that are not zero, or satisfy the predicate. See `compact`."""
    work = Work("indices", data, out, count)
    mask, test = tested_input(work, "data", data, predicate)
    result: SameKind = _select(work, mask, test, None, out, count)
    return result


def _select(
    work: Work, mask: Array, test: Function, source: Array | None, out: Array | None, count: Array | None
) -> Any:
    """With no `source`, selects the indices themselves."""
    if count is None:
        work.require_now("give it 'count', a buffer of one i32")
    elif count is out:
        raise ArgumentError(f"arguments 'out' and 'count' of {work.name} are the same buffer")
    total = work.single(count, i32, "count")
    tiling, element = TILINGS[work.device.kind], i32 if source is None else type_of(source.dtype)
    tiles = tiling.tiles(size(mask))
    marks = work.scratch(tiles * tiling.threads, u32)
    counts, ends = work.scratch(tiles, i32), work.scratch(tiles, i32)
    work.run(_marker(test, tiling.threads), tiles * tiling.threads, mask, marks, counts)
    scan_into(work, Fold(i32, add), 0, counts, ends, inclusive=True)
    if count is None:
        target = work.output(out, (int(ends.to_numpy(tiles - 1, tiles)[0]),), element)
    else:
        target = work.output(out, (size(mask),) if out is None else None, element, keep=True)
    threads = 1 if work.device.kind == "cpu" else tiling.threads
    kernel = (_serial_mover if threads == 1 else _mover)(tiling.threads, source is None)
    work.run(kernel, tiles * threads, ends if source is None else source, marks, ends, target, total)
    if count is not None:
        work.finish(total)
    return work.finish(target)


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
            while word != 0 and slot < len(out):
                index = number * _BITS + i32(gust.trailing_zeros(word))
                out[slot] = index if numbers else data[index]  # type: ignore[assignment]
                slot += 1
                word &= word - 1

    return move_marked
