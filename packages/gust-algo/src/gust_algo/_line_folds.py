"""Folds along axes. Each level folds the parts of every line, until a line is one part."""

from typing import Any, NamedTuple

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust_algo._elements import Function, T, specialised
from gust_algo._folding import Fold, stage_of
from gust_algo._lines import (
    ACROSS_COLUMNS,
    ACROSS_ROWS,
    ALONE,
    ALONG_A_ROW,
    LANES,
    Lines,
    Team,
    blocks,
    lines_of,
    locators,
    team_of,
)
from gust_algo._tiles import STRIPED, fitted
from gust_algo._work import Array, Work

# A thread has this many loads in flight.
_BATCH = 8
# A CPU that walks down more rows than this loses their next cache lines before it comes back for them.
_ROWS_IN_CACHE = 32


class Vectors(NamedTuple):
    """The second input of a fold: vectors as long as its lines, each of which serves `rows` rows."""

    data: Array
    rows: int


def fold_axes(work: Work, fold: Fold, identity: object, data: Array, axes: list[int], out: Array) -> None:
    """Neighbouring axes are folded as one. The last go first, which keeps the row-major order."""
    shape, first = data.shape, True
    runs = [[axis, axis] for axis in axes if axis - 1 not in axes]
    for run in runs:
        while run[1] + 1 in axes:
            run[1] += 1
    for start, end in runs[:0:-1]:
        lines = lines_of(shape, start, end)
        totals = work.scratch(lines.number, fold.total)
        fold_lines(work, stage_of(fold, first, False), identity, data, lines, totals)
        data, shape, first = totals, shape[:start] + shape[end + 1 :], False
    lines = lines_of(shape, *runs[0]) if runs else Lines(1, 1, data.size)
    fold_lines(work, stage_of(fold, first, True), identity, data, lines, out)


def fold_lines(
    work: Work,
    fold: Fold,
    identity: object,
    data: Array,
    lines: Lines,
    out: Array,
    vectors: Vectors | None = None,
) -> None:
    first = True
    while lines.length > (span := _span(work, fold, lines)):
        parts = lines._replace(length=blocks(lines.length, span))
        totals = work.scratch(parts.size, fold.total)
        fold_parts(
            work, stage_of(fold, first, False), identity, data, lines, span, parts.length, totals, vectors
        )
        data, lines, first, vectors = totals, parts, False, None
    fold_parts(work, stage_of(fold, first, True), identity, data, lines, lines.length, 1, out, vectors)


def fold_parts(
    work: Work,
    fold: Fold,
    identity: object,
    data: Array,
    lines: Lines,
    span: int,
    parts: int,
    out: Array,
    vectors: Vectors | None = None,
) -> None:
    """Makes lines of `parts` totals, each of `span` elements or of those that are left."""
    team = _team(work, fold, lines._replace(length=span))
    extent = team.groups(lines) * parts * team.threads
    work.run(
        _kernel(fold, team, vectors is not None),
        extent,
        data,
        *(vectors or (data, 1)),
        *lines,
        span,
        parts,
        identity,
        out,
    )


def _team(work: Work, fold: Fold, lines: Lines) -> Team:
    if work.schedule != "looped":
        tiling = fitted(STRIPED[work.schedule], fold.total, False)
        return team_of(lines, tiling.threads, min(_BATCH, tiling.items // 2))
    if lines.inner > 1:
        return ACROSS_COLUMNS
    if lines.length < 2 * LANES and lines.outer > 1:
        return ACROSS_ROWS
    return ALONG_A_ROW if fold.commutes else ALONE


def _span(work: Work, fold: Fold, lines: Lines) -> int:
    if work.schedule != "looped":
        return _team(work, fold, lines).deep * STRIPED[work.schedule].items
    return _ROWS_IN_CACHE if lines.inner >= LANES else 256 if lines.inner > 1 else STRIPED["looped"].size


@specialised
def _kernel(fold: Fold, team: Team, has_vectors: bool) -> gust.Kernel[...]:
    Total: Any = fold.total
    Result: Any = fold.result or fold.total
    deep, wide, finish = team.deep, team.wide, fold.finish
    (part_of, seat_of), fold_share, join = (
        locators(team),
        _share_folder(fold, team, has_vectors),
        _joiner(fold, team),
    )

    @gust.kernel(workgroup_size=team.threads, independent=True)
    def fold_lines(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        vectors: StructuredBuffer[T],
        rows: i32,
        outer: i32,
        length: i32,
        inner: i32,
        span: i32,
        parts: i32,
        identity: Total,
        out: RWStructuredBuffer[Result],
    ) -> None:
        part, stride = part_of(parts, inner), inner if wide > 1 else 1
        row, column, lane = seat_of(parts, inner)
        start, total, is_used = part * span, identity, (row < outer) & (column < inner)
        if is_used:
            base, vector = row * length * stride + column, row // rows * length if has_vectors else 0
            total = fold_share(
                data, vectors, base, vector, stride, start, min(span, length - start), lane, identity
            )
        if deep > 1:
            total = join(total, lane)
        if is_used & (lane == 0):
            out[(row * parts + part) * stride + column] = finish(total)

    return fold_lines


def _share_folder(fold: Fold, team: Team, has_vectors: bool) -> Function:
    """A helper that folds one thread's share of `count` elements: a stripe, or a run if the order matters."""
    Total: Any = fold.total
    deep, lift, combine = team.deep, fold.lift, fold.combine
    step = deep if fold.commutes else 1

    @gust.gpu
    def fold_share(
        data: StructuredBuffer[T],
        vectors: StructuredBuffer[T],
        base: i32,
        vector: i32,
        stride: i32,
        start: i32,
        count: i32,
        lane: i32,
        identity: Total,
    ) -> Total:
        first, total = start + lane, identity
        if step < deep:
            run = (count + deep - 1) // deep
            first, count = start + lane * run, max(0, min(run, count - lane * run))
        whole = count - count % (step * _BATCH)
        for done in range(0, whole, step * _BATCH):
            for item in range(_BATCH):
                place = first + done + item * step
                x = data[base + place * stride]
                total = combine(total, lift(x, vectors[vector + place] if has_vectors else x, place))
        for done in range(whole, count, step):
            if step == 1 or done + lane < count:
                place = first + done
                x = data[base + place * stride]
                total = combine(total, lift(x, vectors[vector + place] if has_vectors else x, place))
        return total

    return fold_share


def _joiner(fold: Fold, team: Team) -> Function:
    """A helper that joins the totals of a line's threads in order, in two rounds, and gives that to lane 0."""
    Total: Any = fold.total
    threads, deep, wide, combine = team.threads, team.deep, team.wide, fold.combine
    near = min(deep, 1 << max(3, deep.bit_length() // 2))

    @gust.gpu
    def join_lanes(total: Total, lane: i32) -> Total:
        cells, thread = gust.workgroup_array(Total, threads), gust.local_id().x
        cells[thread] = total
        gust.workgroup_barrier(atomics=False)
        joined = total
        if lane % near == 0:
            for other in range(1, near):
                joined = combine(joined, cells[thread + other * wide])
            cells[thread] = joined
        if deep > near:
            gust.workgroup_barrier(atomics=False)
            if lane == 0:
                for other in range(near, deep, near):
                    joined = combine(joined, cells[thread + other * wide])
        return joined

    return join_lanes
