"""Algorithms on equal neighbours and on sorted data: reduce by key, unique and searchsorted."""

from typing import Any, Literal

import gust
from gust import ArgumentError, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust_algo._compact import indices
from gust_algo._elements import ANY_NUMBER, SCALARS, Function, T, specialised, type_of
from gust_algo._folding import adding
from gust_algo._indexing import gather_into
from gust_algo._order import differs, is_before
from gust_algo._radix_sort import radix_sort
from gust_algo._scan import scan_into
from gust_algo._segments import fold_segments, folded_input, one_axis
from gust_algo._sort import flat_order
from gust_algo._work import Array, SameKind, Work, holding_pools, size


@holding_pools
def reduce_by_key(
    keys: SameKind, values: Array, combine: Function | None = None, identity: object = None
) -> tuple[SameKind, SameKind]:
    """The key of each run of equal neighbours, and the total of its values, by default their sum."""
    work = Work("reduce_by_key", keys, values)
    source = one_axis(work, "keys", work.input("keys", keys, SCALARS))
    values, fold, identity = folded_input(work, "values", values, combine, identity)
    if values.shape != source.shape:
        raise ArgumentError(f"{work.label('values')} must have the shape {source.shape}, not {values.shape}")
    starts = indices(_heads(work, source, equal_nan=True))
    totals = work.output(None, starts.shape, fold.total)
    fold_segments(work, fold, identity, values, starts, totals)
    return _gathered(work, source, starts), work.finish(totals)


@holding_pools
def unique(
    data: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements in order, as `np.unique` gives them. Indices and counts are i32."""
    work = Work("unique", data)
    data = work.input("data", data, SCALARS)
    ordered = work.scratch(size(data), element := type_of(data.dtype))
    if return_index or return_inverse or element not in ANY_NUMBER:
        gather_into(work, data, order := flat_order(work, data), ordered)
    else:
        radix_sort(work, data, ordered, None, None)
    heads = _heads(work, ordered, equal_nan=bool(equal_nan))
    starts = indices(heads)
    results = [_gathered(work, ordered, starts)]
    if return_index:
        results.append(_gathered(work, order, starts))
    if return_inverse:
        numbers, inverse = work.scratch(size(data), i32), work.output(None, data.shape, i32)
        scan_into(work, adding(i32), 0, heads, numbers, inclusive=True)
        work.run(_invert, size(data), numbers, order, inverse)
        results.append(work.finish(inverse))
    if return_counts:
        counts = work.output(None, starts.shape, i32)
        work.run(_measure, size(starts), starts, size(data), counts)
        results.append(work.finish(counts))
    return tuple(results) if len(results) > 1 else results[0]


@holding_pools
def searchsorted(
    ordered: SameKind, values: Array, side: Literal["left", "right"] = "left", *, out: Array | None = None
) -> SameKind:
    """For each value, the i32 index of `ordered` before which it belongs: the first such, or the last."""
    work = Work("searchsorted", ordered, values, out)
    if side not in ("left", "right"):
        raise ArgumentError(f"{work.label('side')} must be 'left' or 'right', not {side!r}")
    table = one_axis(work, "ordered", work.input("ordered", ordered, SCALARS))
    values = work.input("values", values, [type_of(table.dtype)])
    target = work.output(out, values.shape, i32)
    search_into(work, table, values, side == "right", target)
    result: SameKind = work.finish(target)
    return result


def search_into(work: Work, ordered: Array, values: Array, is_right: bool, out: Array) -> None:
    work.run(_searcher(type_of(ordered.dtype), is_right), size(values), ordered, values, out)


def _gathered(work: Work, data: Array, places: Array) -> Any:
    target = work.output(None, places.shape, type_of(data.dtype))
    gather_into(work, data, places, target)
    return work.finish(target)


def _heads(work: Work, keys: Array, *, equal_nan: bool) -> gust.GpuVec[Any]:
    """1 where a run starts, and elsewhere 0."""
    heads = work.scratch(size(keys), i32)
    work.run(_head_marker(differs(type_of(keys.dtype), equal_nan)), size(keys), keys, heads)
    return heads


@specialised
def _head_marker(differ: Function) -> gust.Kernel[...]:
    @gust.kernel
    def mark_heads(id: SV_DispatchThreadID, keys: StructuredBuffer[T], heads: RWStructuredBuffer[i32]) -> None:
        heads[id.x] = i32(id.x == 0 or differ(keys[id.x - 1], keys[id.x]))

    return mark_heads


@gust.kernel
def _invert(
    id: SV_DispatchThreadID,
    numbers: StructuredBuffer[i32],
    order: StructuredBuffer[i32],
    inverse: RWStructuredBuffer[i32],
) -> None:
    inverse[order[id.x]] = numbers[id.x] - 1


@gust.kernel
def _measure(
    id: SV_DispatchThreadID, starts: StructuredBuffer[i32], length: i32, counts: RWStructuredBuffer[i32]
) -> None:
    counts[id.x] = (starts[id.x + 1] if id.x + 1 < len(starts) else length) - starts[id.x]


@specialised
def _searcher(element: Any, is_right: bool) -> gust.Kernel[...]:
    before = is_before(element)

    @gust.kernel(independent=("ordered",))
    def search(
        id: SV_DispatchThreadID,
        ordered: StructuredBuffer[T],
        values: StructuredBuffer[T],
        out: RWStructuredBuffer[i32],
    ) -> None:
        """Every thread takes the same number of steps, so none waits for another."""
        value, low, count = values[id.x], 0, len(ordered)
        while count > 0:
            half = count // 2
            item = ordered[low + half]
            is_later = not before(value, item) if is_right else before(item, value)
            low += count - half if is_later else 0
            count = half
        out[id.x] = low

    return search
