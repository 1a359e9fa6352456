"""Scans along an axis. Enough lines take one pass. Fewer are cut into parts, whose totals are scanned first."""

from typing import Any

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust_algo._elements import Function, T, specialised
from gust_algo._folding import Fold, stage_of
from gust_algo._line_folds import fold_parts
from gust_algo._lines import ACROSS_COLUMNS, ACROSS_ROWS, ALONE, Lines, Team, blocks, locators, team_of
from gust_algo._tiles import ORDERED, fitted
from gust_algo._work import Array, Work

# This many workgroups keep a device busy. It is no property of the device, so that threads change no bits.
_ENOUGH_GROUPS = {"parallel": 256, "looped": 8, "tiny": 3}
_LEAST_SERIAL_SPAN, _SHORT_ROW = 1 << 14, 8


def scan_lines(
    work: Work, fold: Fold, identity: object, data: Array, lines: Lines, out: Array, *, inclusive: bool
) -> None:
    if not lines.size:
        return
    if work.schedule == "looped":
        team = ACROSS_COLUMNS if lines.inner > 1 else ACROSS_ROWS if lines.length <= _SHORT_ROW else ALONE
        items = _LEAST_SERIAL_SPAN
    else:
        tiling = fitted(ORDERED[work.schedule], fold.total, True)
        team, items = (
            team_of(lines, tiling.threads, tiling.items),
            min(tiling.items, ORDERED[work.schedule].items),
        )
    groups, enough, tile = team.groups(lines), _ENOUGH_GROUPS[work.schedule], team.deep * items
    wanted = 1 if groups >= enough else blocks(4 * enough, groups)
    span = min(lines.length, blocks(blocks(lines.length, tile), wanted) * tile)
    parts = lines._replace(length=blocks(lines.length, span))
    carries = work.scratch(parts.size if parts.length > 1 else 0, fold.total)
    if parts.length > 1:
        totals = work.scratch(parts.size, fold.total)
        fold_parts(work, fold, identity, data, lines, span, parts.length, totals)
        scan_lines(work, stage_of(fold, False, False), identity, totals, parts, carries, inclusive=False)
    kernel, extent = _kernel(fold, team, items, inclusive), groups * parts.length * team.threads
    work.run(kernel, extent, data, carries, *lines, span, parts.length, identity, out)


@specialised
def _kernel(fold: Fold, team: Team, items: int, inclusive: bool) -> gust.Kernel[...]:
    Total: Any = fold.total
    deep, wide, lift, combine = team.deep, team.wide, fold.lift, fold.combine
    (part_of, seat_of), scan_tile = locators(team), _tile_scanner(fold, team, items, inclusive)

    @gust.kernel(workgroup_size=team.threads, independent=True)
    def scan_lines(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        carries: StructuredBuffer[Total],
        outer: i32,
        length: i32,
        inner: i32,
        span: i32,
        parts: i32,
        identity: Total,
        out: RWStructuredBuffer[Total],
    ) -> None:
        part, stride = part_of(parts, inner), inner if wide > 1 else 1
        row, column, lane = seat_of(parts, inner)
        start, carry, is_used = part * span, identity, (row < outer) & (column < inner)
        count, base = min(span, length - start), (row * length + start) * stride + column if is_used else 0
        if is_used and part > 0:
            carry = carries[(row * parts + part) * stride + column]
        if deep > 1:
            for done in range(0, count, deep * items):
                left = count - done if is_used else 0
                carry = scan_tile(data, base + done * stride, stride, left, lane, carry, identity, out)
        elif is_used:
            first = (row * length + start) * stride + column
            for place in range(count):
                x, earlier = data[first + place * stride], carry
                carry = combine(carry, lift(x, x, place))
                out[first + place * stride] = carry if inclusive else earlier

    return scan_lines


def _tile_scanner(fold: Fold, team: Team, items: int, inclusive: bool) -> Function:
    """A helper that scans the next `deep * items` elements of each line, and gives the new carry.

    Threads load and store stripes. Between the two each has a run, by way of workgroup memory.
    """
    Total: Any = fold.total
    threads, deep, wide, lift, combine = team.threads, team.deep, team.wide, fold.lift, fold.combine

    @gust.gpu
    def scan_tile(
        data: StructuredBuffer[T],
        base: i32,
        stride: i32,
        left: i32,
        lane: i32,
        carry: Total,
        identity: Total,
        out: RWStructuredBuffer[Total],
    ) -> Total:
        staged, cells = gust.workgroup_array(Total, threads * items), gust.workgroup_array(Total, threads)
        thread, values = gust.local_id().x, gust.local_array(Total, items)
        origin = thread // (deep * wide) * (deep * wide * items) + thread % wide
        for item in range(items):
            x = data[base + min(item * deep + lane, left - 1) * stride if left > 0 else 0]
            values[item] = lift(x, x, 0)
        for item in range(items):
            place = item * deep + lane
            staged[origin + place * wide] = values[item] if place < left else identity
        gust.workgroup_barrier(atomics=False)

        total = identity
        for item in range(items):
            earlier = total
            total = combine(total, staged[origin + (lane * items + item) * wide])
            values[item] = total if inclusive else earlier
        cells[thread], distance = total, 1
        while distance < deep:
            gust.workgroup_barrier(atomics=False)
            if lane >= distance:
                total = combine(cells[thread - distance * wide], total)
            gust.workgroup_barrier(atomics=False)
            cells[thread] = total
            distance *= 2
        gust.workgroup_barrier(atomics=False)

        before = combine(carry, cells[thread - wide]) if lane > 0 else carry
        after: Total = combine(carry, cells[thread + (deep - 1 - lane) * wide])
        for item in range(items):
            staged[origin + (lane * items + item) * wide] = combine(before, values[item])
        gust.workgroup_barrier(atomics=False)
        for item in range(items):
            place = item * deep + lane
            if place < left:
                out[base + place * stride] = staged[origin + place * wide]
        return after

    return scan_tile
