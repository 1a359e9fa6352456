"""Stable sorts along an axis, and the first elements of such a sort."""

import math
from typing import Any

import gust
from gust import ArgumentError, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32, u64
from gust_algo._elements import ANY_NUMBER, SCALARS, WORDS, T, specialised, type_of
from gust_algo._folding import Fold
from gust_algo._host_sort import sort_by_numpy, suits_numpy
from gust_algo._indexing import gather_into
from gust_algo._line_folds import fold_parts
from gust_algo._line_sorts import sorted_lines, take
from gust_algo._lines import Lines, axis_of, lines_of
from gust_algo._order import Key, keys_of
from gust_algo._radix_sort import radix_sort
from gust_algo._work import Array, SameKind, Work, holding_pools, size

# `top_k` looks for candidates first if that leaves out all but about one element in this many.
_LEAST_SAVING = {"parallel": 8, "looped": 8, "tiny": 2}


@holding_pools
def sort(data: SameKind, *, axis: int = -1, descending: bool = False, out: Array | None = None) -> SameKind:
    """The elements in order along `axis`. NaN is the greatest. `out` may be `data`."""
    work = Work("sort", data, out)
    keys, lines = _keys(work, "data", data, axis)
    is_plain = _is_plain(keys, lines, descending)
    target = work.output(out, keys.shape, type_of(keys.dtype), in_place=is_plain)
    if not descending and suits_numpy(work, keys, target):
        sort_by_numpy(keys, target, axis_of(work, axis, keys.shape))
    elif is_plain:
        radix_sort(work, keys, target, None, None)
    else:
        take(work, keys, sorted_lines(work, keys, lines, descending), lines, target)
    result: SameKind = work.finish(target)
    return result


@holding_pools
def argsort(data: SameKind, *, axis: int = -1, descending: bool = False, out: Array | None = None) -> SameKind:
    """The i32 indices along `axis` that sort the elements. Those of equal elements ascend."""
    work = Work("argsort", data, out)
    keys, lines = _keys(work, "data", data, axis)
    target = work.output(out, keys.shape, i32, in_place=True)
    if _is_plain(keys, lines, descending):
        radix_sort(work, keys, None, None, target)
    else:
        take(work, None, sorted_lines(work, keys, lines, descending), lines, target)
    result: SameKind = work.finish(target)
    return result


@holding_pools
def sort_by_key(
    keys: SameKind,
    values: Array,
    *,
    axis: int = -1,
    descending: bool = False,
    out: tuple[Array, Array] | None = None,
) -> tuple[SameKind, SameKind]:
    """The sorted keys, and the values in the same order. Values may have any type. `out` may be the inputs."""
    keys_out, values_out = _pair("sort_by_key", out)
    work = Work("sort_by_key", keys, values, keys_out, values_out)
    (source, lines), values = _keys(work, "keys", keys, axis), work.input("values", values)
    if values.shape != source.shape:
        raise ArgumentError(f"{work.label('values')} must have the shape {source.shape}, not {values.shape}")
    element, is_plain = type_of(values.dtype), _is_plain(source, lines, descending)
    is_word = is_plain and any(element is number for number in WORDS)
    # Values that are not words are only read once the keys have been written.
    read_late = None if is_word else values
    sorted_keys = work.output(
        keys_out, source.shape, type_of(source.dtype), in_place=is_plain, apart_from=read_late
    )
    sorted_values = work.output(values_out, source.shape, element, in_place=is_word)
    if is_word:
        radix_sort(work, source, sorted_keys, values, sorted_values)
    elif is_plain:
        order: Array = work.scratch(source.shape, i32)
        radix_sort(work, source, sorted_keys, None, order)
        gather_into(work, values, order, sorted_values)
    else:
        order = sorted_lines(work, source, lines, descending)
        take(work, source, order, lines, sorted_keys)
        take(work, values, order, lines, sorted_values)
    return work.finish(sorted_keys), work.finish(sorted_values)


@holding_pools
def top_k(
    data: SameKind, k: int, *, axis: int = -1, largest: bool = True, out: tuple[Array, Array] | None = None
) -> tuple[SameKind, SameKind]:
    """The first `k` elements of a stable sort along `axis`, from either end, and their indices."""
    values_out, indices_out = _pair("top_k", out)
    work = Work("top_k", data, values_out, indices_out)
    keys, lines = _keys(work, "data", data, axis)
    if not (hasattr(k, "__index__") and 0 <= k <= lines.length):
        raise ArgumentError(f"{work.label('k')} must be an integer from 0 to {lines.length}, not {k!r}")
    axis = axis_of(work, axis, keys.shape)
    shape = tuple(int(k) if number == axis else length for number, length in enumerate(keys.shape))
    values, indices = work.output(values_out, shape, type_of(keys.dtype)), work.output(indices_out, shape, i32)
    if size(values):
        order = _leading(work, keys, lines, int(k), bool(largest))
        take(work, keys, order, lines, values)
        take(work, None, order, lines, indices)
    return work.finish(values), work.finish(indices)


def flat_order(work: Work, keys: Array) -> Array:
    """The flat indices that sort all the elements."""
    if type_of(keys.dtype) not in ANY_NUMBER:
        return sorted_lines(work, keys, Lines(1, size(keys), 1), False)
    order = work.scratch(size(keys), i32)
    radix_sort(work, keys, None, None, order)
    return order


def _pair(name: str, out: object) -> tuple[Any, Any]:
    if not (out is None or (isinstance(out, tuple) and len(out) == 2)):
        raise ArgumentError(f"argument 'out' of {name} must be a tuple of two arrays")
    return out or (None, None)


def _keys(work: Work, parameter: str, array: Array, axis: int) -> tuple[Array, Lines]:
    keys = work.input(parameter, array, SCALARS)
    return keys, lines_of(keys.shape, axis_of(work, axis, keys.shape))


def _is_plain(keys: Array, lines: Lines, descending: bool) -> bool:
    """Whether the radix sort can move the keys themselves."""
    return lines.number == 1 and not descending and type_of(keys.dtype) in ANY_NUMBER


def _leading(work: Work, data: Array, lines: Lines, k: int, descending: bool) -> Array:
    """An order whose lines start with their first `k` elements.

    Those lie in the `k` chunks whose own first elements come first, or after the last whole chunk.
    """
    keys, span = keys_of(type_of(data.dtype)), math.isqrt(lines.length // k)
    if len(keys) > 1 or span < 2 * _LEAST_SAVING[work.schedule]:
        return sorted_lines(work, data, lines, descending)
    chunks, fold = lines._replace(length=lines.length // span), _first_rank(keys[0], descending)
    ranks = work.scratch(chunks.size, fold.total)
    fold_parts(work, fold, 2 ** keys[0].bits - 1, data, lines, span, chunks.length, ranks)
    picks = lines._replace(length=k)
    picked = work.scratch(picks.size, i32)
    take(work, None, sorted_lines(work, ranks, chunks, False), chunks, picked)
    # Candidates must start in the data's order, for the sort to be stable.
    in_order = sorted_lines(work, picked, picks, False)
    listed = k * span + lines.length % span
    order = work.scratch(lines.number * listed, i32)
    work.run(_list_candidates, size(order), picked, in_order, lines.length, lines.inner, k, span, listed, order)
    return sorted_lines(work, data, lines, descending, order)


@gust.gpu
def _lower(a: T, b: T) -> T:
    return min(a, b)  # type: ignore[call-overload, no-any-return]


@specialised
def _first_rank(key: Key, descending: bool) -> Fold:
    Rank: Any = u64 if key.bits > 32 else u32
    rank, flip = key.rank, 2**key.bits - 1 if descending else 0

    @gust.gpu
    def lift(x: T, y: T, index: i32) -> Rank:
        return rank(x) ^ flip

    return Fold(Rank, _lower, lift=lift)


@gust.kernel(independent=("picked", "in_order"))
def _list_candidates(
    id: SV_DispatchThreadID,
    picked: StructuredBuffer[i32],
    in_order: StructuredBuffer[i32],
    length: i32,
    inner: i32,
    k: i32,
    span: i32,
    listed: i32,
    order: RWStructuredBuffer[i32],
) -> None:
    line, slot = id.x // listed, id.x % listed
    chunk = picked[in_order[line * k + slot // span]] if slot < k * span else length // span
    order[id.x] = (line // inner * length + chunk * span + slot % span) * inner + line % inner
