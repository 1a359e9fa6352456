"""Reductions and sorts of segments of any lengths. Segment `n` is `data[offsets[n] : offsets[n + 1]]`.

A reduction first builds a pyramid, in which each level has the totals of the level below, 16 to one. A thread
then folds a segment from at most 30 items of each level, so one long segment holds up no other.
"""

from itertools import pairwise
from typing import Any

import gust
from gust import ArgumentError, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust_algo._elements import (
    ANY_INTEGER,
    SCALARS,
    Function,
    Integer,
    T,
    declared_types,
    helper_of,
    specialised,
    total_of,
    type_of,
)
from gust_algo._folding import Fold
from gust_algo._indexing import gather_into
from gust_algo._line_folds import fold_parts
from gust_algo._line_sorts import sorted_segments
from gust_algo._lines import Lines
from gust_algo._reduce import arithmetic, total_type
from gust_algo._tiles import add
from gust_algo._work import Array, SameKind, Work, copy, holding_pools, size

_SHIFT = 4
_FAN = 1 << _SHIFT


@holding_pools
def segmented_reduce(
    data: SameKind,
    offsets: Array,
    combine: Function | None = None,
    identity: object = None,
    *,
    out: Array | None = None,
) -> SameKind:
    """The total of each segment, by default its sum. That of an empty one is the identity."""
    work = Work("segmented_reduce", data, offsets, out)
    source, fold, identity = folded_input(work, "data", data, combine, identity)
    offsets = _offsets(work, offsets, source, covers=False)
    target = work.output(out, (size(offsets) - 1,), fold.total)
    fold_segments(work, fold, identity, source, offsets, target)
    result: SameKind = work.finish(target)
    return result


@holding_pools
def segmented_sort(
    data: SameKind, offsets: Array, *, descending: bool = False, out: Array | None = None
) -> SameKind:
    """The elements, with each segment in order. The segments must cover the data."""
    work = Work("segmented_sort", data, offsets, out)
    keys = one_axis(work, "data", work.input("data", data, SCALARS))
    offsets = _offsets(work, offsets, keys, covers=True)
    target = work.output(out, keys.shape, type_of(keys.dtype))
    gather_into(work, keys, sorted_segments(work, keys, offsets, descending), target)
    result: SameKind = work.finish(target)
    return result


@holding_pools
def segmented_argsort(
    data: SameKind, offsets: Array, *, descending: bool = False, out: Array | None = None
) -> SameKind:
    """The i32 indices of the data that sort each segment. Those of equal elements ascend."""
    work = Work("segmented_argsort", data, offsets, out)
    keys = one_axis(work, "data", work.input("data", data, SCALARS))
    offsets = _offsets(work, offsets, keys, covers=True)
    target = work.output(out, keys.shape, i32)
    work.run(copy, size(keys), sorted_segments(work, keys, offsets, descending), target)
    result: SameKind = work.finish(target)
    return result


def one_axis(work: Work, parameter: str, array: Array) -> Array:
    if len(array.shape) != 1:
        raise ArgumentError(f"{work.label(parameter)} must have one axis, not the shape {array.shape}")
    return array


def folded_input(
    work: Work, parameter: str, data: Array, combine: Function | None, identity: object
) -> tuple[Array, Fold, object]:
    """An input of one axis, with the fold and the identity that join its elements."""
    if (combine is None) != (identity is None):
        raise ArgumentError(f"{work.name} takes 'combine' and its 'identity' together, or neither")
    if combine is None:
        data = work.input(parameter, data, SCALARS)
        fold, identity = arithmetic(add, total_of(type_of(data.dtype))), 0
    else:
        combine = helper_of(work.label("combine"), combine, 2)
        data = work.input(parameter, data, element=declared_types(combine)[0])
        fold = Fold(total_type(work, combine, identity, type_of(data.dtype)), combine, commutes=False)
    return one_axis(work, parameter, data), fold, identity


def _offsets(work: Work, offsets: Array, data: Array, *, covers: bool) -> Array:
    given = one_axis(work, "offsets", work.input("offsets", offsets, ANY_INTEGER))
    if not size(given):
        raise ArgumentError(f"{work.label('offsets')} is empty, but needs one more than there are segments")
    checked = work.scratch(size(given), i32)
    work.run(_check_offsets, size(given), given, size(data), covers, checked)
    return checked


@gust.kernel
def _check_offsets(
    id: SV_DispatchThreadID,
    offsets: StructuredBuffer[Integer],
    length: i32,
    covers: bool,
    out: RWStructuredBuffer[i32],
) -> None:
    offset = offsets[id.x]
    is_inside = 0 <= offset <= length
    out[id.x] = i32(offset) if is_inside else 0
    assert is_inside, f"offset {offset} is out of range for a length of {length}"
    assert offsets[max(id.x - 1, 0)] <= offset, f"offsets must ascend, but offsets[{id.x}] is {offset}"
    if covers:
        assert id.x > 0 or offset == 0, f"the first offset must be 0, not {offset}"
        assert id.x < len(offsets) - 1 or offset == length, f"the last offset must be {length}, not {offset}"


def fold_segments(work: Work, fold: Fold, identity: object, data: Array, offsets: Array, out: Array) -> None:
    """A segment whose end is not among the `offsets` runs to the end of the data."""
    counts = [count for shift in range(_SHIFT, 32, _SHIFT) if (count := size(data) >> shift)]
    pyramid, start = work.scratch(sum(counts), fold.total), 0
    if counts:
        fold_parts(work, fold, identity, data, Lines(counts[0], _FAN, 1), _FAN, 1, pyramid)
    for below, count in pairwise(counts):
        work.run(_builder(fold), count, start, start + below, pyramid)
        start += below
    work.run(_climber(fold), size(out), data, pyramid, offsets, identity, out)


@specialised
def _builder(fold: Fold) -> gust.Kernel[...]:
    Total: Any = fold.total
    combine = fold.combine

    @gust.kernel(independent=True)
    def build_level(
        id: SV_DispatchThreadID, below: i32, level: i32, pyramid: RWStructuredBuffer[Total]
    ) -> None:
        total = pyramid[below + id.x * _FAN]
        for item in range(1, _FAN):
            total = combine(total, pyramid[below + id.x * _FAN + item])
        pyramid[level + id.x] = total

    return build_level


@specialised
def _climber(fold: Fold) -> gust.Kernel[...]:
    Total: Any = fold.total
    lift, combine = fold.lift, fold.combine

    @gust.gpu
    def fold_range(
        data: StructuredBuffer[T],
        pyramid: StructuredBuffer[Total],
        level: i32,
        low: i32,
        high: i32,
        zero: Total,
    ) -> Total:
        """`level` is where a level starts in the pyramid, or -1 for the data."""
        total = zero
        if level < 0:
            for index in range(low, high):
                total = combine(total, lift(data[index], data[index], index))
        else:
            for index in range(low, high):
                total = combine(total, pyramid[level + index])
        return total

    @gust.kernel(independent=("data", "pyramid", "offsets"))
    def fold_segments(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        pyramid: StructuredBuffer[Total],
        offsets: StructuredBuffer[i32],
        identity: Total,
        out: RWStructuredBuffer[Total],
    ) -> None:
        low, high = offsets[id.x], offsets[id.x + 1] if id.x + 1 < len(offsets) else len(data)
        left, right, level, count = identity, identity, -1, len(data)
        while (first := ((low - 1) >> _SHIFT) + 1) < (last := high >> _SHIFT):
            left = combine(left, fold_range(data, pyramid, level, low, first << _SHIFT, identity))
            right = combine(fold_range(data, pyramid, level, last << _SHIFT, high, identity), right)
            low, high, level, count = first, last, 0 if level < 0 else level + count, count >> _SHIFT
        out[id.x] = combine(combine(left, fold_range(data, pyramid, level, low, high, identity)), right)

    return fold_segments
