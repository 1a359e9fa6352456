"""The kernels that fold each tile of an array to one value, and the levels that fold a whole array."""

from typing import Any, NamedTuple

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust_algo._elements import Function, T, specialised, unchanged
from gust_algo._tiles import ORDERED, STRIPED, Tiling, add, fitted, workgroup_scan
from gust_algo._work import Array, Work, size


@gust.gpu
def _first(x: T, y: T, index: i32) -> T:
    return x


class Fold(NamedTuple):
    """`lift(x, y, index)` makes a `total` from an element of each input, and `combine` joins two totals.

    `finish` turns the last total into a `result`. Unless `combine` `commutes`, the elements' order is kept.
    """

    total: Any
    combine: Function
    commutes: bool = True
    lift: Function = _first
    finish: Function = unchanged
    result: Any = None


@specialised
def stage_of(fold: Fold, first: bool, last: bool) -> Fold:
    fold = fold if first else fold._replace(lift=_first)
    return fold if last else fold._replace(finish=unchanged, result=None)


@specialised
def converting(fold: Fold, element: Any, result: Any = None) -> Fold:
    """The fold of elements that are first made into the type `element`, and whose answer becomes a `result`."""
    Element: Any = element
    Total: Any = fold.total
    Result: Any = result or fold.result or fold.total
    lift, finish = fold.lift, fold.finish

    @gust.gpu
    def lift_converted(x: T, y: T, index: i32) -> Total:
        return lift(Element(x), Element(y), index)

    @gust.gpu
    def finish_converted(total: Total) -> Result:
        return Result(finish(total))

    fold = fold._replace(lift=lift_converted)
    return fold._replace(finish=finish_converted, result=result) if result else fold


@specialised
def adding(total: Any) -> Fold:
    return Fold(total, add)


def fold_all(work: Work, fold: Fold, identity: object, a: Array, b: Array, out: Array) -> None:
    tilings = STRIPED if fold.commutes else ORDERED
    tiling, first = fitted(tilings[work.schedule], fold.total, not fold.commutes), True
    while (tiles := tiling.tiles(size(a))) > 1:
        totals = work.scratch(tiles, fold.total)
        fold_tiles(work, stage_of(fold, first, False), tiling, identity, a, b, totals)
        a, b, first = totals, totals, False
    fold_tiles(work, stage_of(fold, first, True), tiling, identity, a, b, out)


def fold_tiles(
    work: Work, fold: Fold, tiling: Tiling, identity: object, a: Array, b: Array, out: Array
) -> None:
    work.run(_kernel(fold, tiling), size(out) * tiling.threads, a, b, identity, out)


@specialised
def _kernel(fold: Fold, tiling: Tiling) -> gust.Kernel[...]:
    Total: Any = fold.total
    Result: Any = fold.result or fold.total
    threads, tile, finish = tiling.threads, tiling.size, fold.finish
    fold_thread = (_striped if fold.commutes or threads == 1 else _ordered)(fold, tiling)
    scan_workgroup = workgroup_scan(fold.combine, Total, threads)

    @gust.kernel(workgroup_size=threads, independent=True)
    def fold_tiles(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[T],
        b: StructuredBuffer[T],
        identity: Total,
        out: RWStructuredBuffer[Result],
    ) -> None:
        group = gust.group_id().x
        total = fold_thread(a, b, group * tile, identity)
        if threads > 1:
            _, total = scan_workgroup(total, identity)
        if gust.local_id().x == 0:
            out[group] = finish(total)

    return fold_tiles


def _striped(fold: Fold, tiling: Tiling) -> Function:
    Total: Any = fold.total
    threads, items, lift, combine = tiling.threads, tiling.items, fold.lift, fold.combine

    @gust.gpu
    def fold_stripe(a: StructuredBuffer[T], b: StructuredBuffer[T], start: i32, identity: Total) -> Total:
        thread, left, total = gust.local_id().x, len(a) - start, identity
        # No load is under a test of its own, so that all of a thread's loads are in flight at once.
        if left >= threads * items:
            for item in range(items):
                index = start + item * threads + thread
                total = combine(total, lift(a[index], b[index], index))
        elif left > 0:
            for item in range(items):
                place = item * threads + thread
                index = start + min(place, left - 1)
                value = lift(a[index], b[index], index)
                total = combine(total, value if place < left else identity)
        return total

    return fold_stripe


def _ordered(fold: Fold, tiling: Tiling) -> Function:
    Total: Any = fold.total
    threads, items, lift, combine = tiling.threads, tiling.items, fold.lift, fold.combine

    @gust.gpu
    def fold_run(a: StructuredBuffer[T], b: StructuredBuffer[T], start: i32, identity: Total) -> Total:
        staged = gust.workgroup_array(Total, threads * items)
        thread, left, total = gust.local_id().x, len(a) - start, identity
        if left > 0:
            loaded = gust.local_array(Total, items)
            for item in range(items):
                index = start + min(item * threads + thread, left - 1)
                loaded[item] = lift(a[index], b[index], index)
            for item in range(items):
                place = item * threads + thread
                staged[place] = loaded[item] if place < left else identity
            gust.workgroup_barrier()
            for item in range(items):
                total = combine(total, staged[thread * items + item])
        return total

    return fold_run
