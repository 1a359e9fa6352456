"""Arrays that pick or rearrange another's elements, and keep no copy of them: `ravel`, masks and ranks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import cast

from gust_macros import primitives as p
from gust_macros.check.conversions import coerce
from gust_macros.check.frame import Frame
from gust_macros.check.library_calls import call_library
from gust_macros.check.values import Axis, Computed, Rule, Value, View
from gust_macros.check.views.elements import (
    ZERO,
    Indices,
    common_length,
    element,
    for_each,
    is_equal,
    number,
    plus,
    set_to,
    times,
)
from gust_macros.check.views.elementwise import computed
from gust_macros.check.views.staleness import note_use
from gust_macros.tree import Expr, If
from gust_macros.tree.build import apply, constant, convert
from gust_macros.types import BOOL, I32, U32


def _unravelled(frame: Frame, flat: Expr, shape: Indices) -> list[Expr]:
    rest, indices = convert(flat, U32), list[Expr]()
    for length in shape[:0:-1]:
        rest, divisor = frame.share(rest), convert(apply(p.maximum, length, 1), U32)
        indices.insert(0, frame.share(convert(apply(p.remainder, rest, divisor), I32)))
        rest = apply(p.quotient, rest, divisor)
    return [frame.share(convert(rest, I32)), *indices]


def flat_element(frame: Frame, operands: Sequence[Value], at: Indices) -> Value:
    source = cast(View, operands[0])
    joined = source.shape[: source.rank - len(at) + 1]
    return element(frame, source, [*_unravelled(frame, at[0], joined), *at[1:]])


def flattened(frame: Frame, view: View, rank: int | None = None) -> View:
    """With its first `rank` axes, or else all of them, as one."""
    rank = view.rank if rank is None else rank
    if rank == 1:
        return replace(view, is_list=False)
    shape = [reduce(times, view.shape[:rank]), *view.shape[rank:]]
    return computed(frame, flat_element, [view], shape, is_pointwise=False)


def unflattened(view: View) -> View:
    is_flat = isinstance(view.base, Computed) and view.base.rule is flat_element
    return cast(View, cast(Computed, view.base).operands[0]) if is_flat else view


def _find(frame: Frame, routine: str, keys: Value, rank: Expr, cursor: Sequence[Value]) -> Expr:
    """The place of an item by its rank. The `cursor` remembers the last, so that reading in order is cheap."""
    last_rank, last = cursor
    assert isinstance(last_rank, Expr) and isinstance(last, Expr)
    rank, uses = frame.copy(rank), len(frame.views.uses)
    place = frame.copy(
        coerce(frame, call_library(frame, f"searching.{routine}", keys, rank, last_rank, last), I32)
    )
    # Whoever reads the element has noted that use, and has ruled out an overlap with what its loop stores.
    while len(frame.views.uses) > uses:
        frame.views.uses.popitem()
    set_to(frame, last_rank, rank)
    set_to(frame, last, place)
    return place


def _new_cursor(frame: Frame) -> list[Value]:
    return [frame.copy(constant(I32, -1)) for _ in range(2)]


def _chosen(frame: Frame, operands: Sequence[Value], at: Indices) -> Value:
    source, mask, *cursor = operands
    assert isinstance(source, View)
    return element(frame, source, [_find(frame, "place_of_true", mask, at[0], cursor), *at[1:]])


def masked(frame: Frame, view: View, mask: View) -> View:
    """`view[mask]`. Its length is counted now."""
    shape = [common_length(frame, *pair) for pair in zip(view.shape, mask.shape, strict=False)]
    view, mask = (
        frame.hold_view(replace(each, axes=(*map(_resized, each.axes, shape), *each.axes[len(shape) :])))
        for each in (view, mask)
    )
    count = frame.copy(ZERO)
    note_use(frame, mask)

    def add(at: Indices) -> None:
        set_to(frame, count, plus(count, coerce(frame, element(frame, mask, at), I32)))

    for_each(frame, shape, add)
    operands = [flattened(frame, view, mask.rank), flattened(frame, mask), *_new_cursor(frame)]
    return computed(frame, _chosen, operands, [count, *view.shape[mask.rank :]], is_pointwise=False)


def _resized(axis: Axis, length: Expr) -> Axis:
    return replace(axis, length=length)


def _place_by_rank(frame: Frame, operands: Sequence[Value], at: Indices) -> Expr:
    return _find(frame, "place_of_rank", operands[0], at[0], operands[1:])


def _item_by_rank(frame: Frame, operands: Sequence[Value], at: Indices) -> Value:
    return element(frame, cast(View, operands[0]), [_place_by_rank(frame, operands, at)])


def ranked(frame: Frame, keys: View, *, gives_places: bool) -> View:
    """`sort` or `argsort`, of one axis."""
    rule = _place_by_rank if gives_places else _item_by_rank
    return computed(frame, rule, [keys, *_new_cursor(frame)], keys.shape, is_pointwise=False)


def _operands_of(view: View, rule: Rule) -> list[View]:
    """Empty unless this is the whole of an array with that rule."""
    base = view.base
    if not isinstance(base, Computed) or base.rule is not rule or view.rank != len(base.shape):
        return []
    for along, (axis, first, length) in enumerate(zip(view.axes, view.origin, base.shape, strict=True)):
        if (axis.along, number(axis.step), number(first)) != (along, 1, 0) or not is_equal(axis.length, length):
            return []
    return [each for each in base.operands if isinstance(each, View)]


def selection_of(view: View) -> list[View]:
    """For the whole of `a[mask]`, both of those. One loop over the two can then take its place."""
    return _operands_of(view, _chosen)


def keys_of(view: View, *, gives_places: bool) -> View | None:
    """For the whole of `np.sort(a)` or `np.argsort(a)`, that `a`."""
    return next(iter(_operands_of(view, _place_by_rank if gives_places else _item_by_rank)), None)


def for_each_in(frame: Frame, view: View, body: Callable[[View, Indices], None]) -> None:
    """Emits the body for each element in order. It gets an array, and the element's indices in that."""
    source, mask = selection_of(view) or (view, None)

    def each(at: Indices) -> None:
        if mask is None:
            body(source, at)
            return
        is_chosen = coerce(frame, element(frame, mask, at[:1]), BOOL)
        with frame.nested() as block:
            body(source, at)
        frame.block.append(If(frame.location, is_chosen, tuple(block), ()))

    for_each(frame, source.shape, each)
