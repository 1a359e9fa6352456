"""Stores to a row or a slice.

NumPy reads the whole source before it writes. A loop does the same if it never reads an element that it has
written, which for a shifted slice is a matter of its direction.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import cast

from gust_macros import primitives as p
from gust_macros.check.conversions import coerce, rounded
from gust_macros.check.frame import Frame
from gust_macros.check.library_calls import call_library
from gust_macros.check.places import store
from gust_macros.check.storage import place_of
from gust_macros.check.values import Axis, Computed, Value, View, describe
from gust_macros.check.views.elements import (
    ONE,
    ZERO,
    Indices,
    common_length,
    element,
    element_of,
    for_each,
    is_equal,
    is_small,
    minus,
    number,
    plus,
    report,
    spans_base,
    stored_element,
    times,
    view_of,
    with_shape,
    worked_out,
)
from gust_macros.check.views.elementwise import as_operand
from gust_macros.check.views.selecting import keys_of, selection_of, unflattened
from gust_macros.check.views.slicing import not_kept
from gust_macros.check.views.staleness import computed_in, note_use, storage_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr
from gust_macros.tree.build import FALSE, TRUE, apply, choose, logical, negation
from gust_macros.types import I32, I64, U32, Number


def store_view(frame: Frame, target: View, value: Value) -> None:
    if isinstance(target.base, Computed) and target.base.is_part:
        cause = "the real or the imaginary parts of an array are written one at a time"
        raise Refusal(Code.READ_ONLY, cause, "write a loop of `a.real[k] = x`, or store whole complex numbers")
    if isinstance(target.base, Computed) and not _is_masked_part(frame, target):
        raise not_kept()
    target = frame.hold_view(target)
    if isinstance(value, View) and _sorts_in_place(frame, target, value):
        return
    source = frame.hold(as_operand(frame, value, has_vectors=not isinstance(element_of(target), Number)))
    forward: Expr = TRUE
    if isinstance(source, View):
        target, source = _matched(frame, target, source)
        note_use(frame, source)
        forward, backward = _masked_directions(target, source) or _directions(target, source)
        if forward is not TRUE and is_small(source):
            source, forward = view_of(frame, worked_out(frame, source, partial(coerce, frame))), TRUE
        elif forward is not TRUE:
            forward = _direction(frame, target, forward, backward)

    def each(indices: Indices) -> None:
        if forward is not TRUE:
            pairs = zip(indices, target.shape, strict=True)
            indices = [frame.share(choose(forward, k, minus(minus(length, ONE), k))) for k, length in pairs]
        place = place_of(element(frame, target, indices))
        item = element(frame, source, indices) if isinstance(source, View) else source
        store(frame, place, rounded(frame, item, place.type) if isinstance(place, Expr) else item)

    for_each(frame, target.shape, each)


def _sorts_in_place(frame: Frame, target: View, source: View) -> bool:
    """Stores a sort of any length by heapsort, since the target gives it the room that it lacked."""
    if isinstance(target.base, Computed) or target.rank != 1:
        return False
    if (keys := keys_of(source, gives_places=False)) and stored_element(target) == stored_element(keys):
        note_use(frame, source)
        store_view(frame, target, keys)
        call_library(frame, "searching.sort", target)
        return True
    keys = keys_of(source, gives_places=True)
    if keys is None or stored_element(target) not in (I32, U32, I64):
        return False
    if any(_may_share(read, target) for read, _ in _reads(keys)):
        return False
    note_use(frame, source)
    target, keys = _matched(frame, target, keys)
    call_library(frame, "searching.sort_places", keys, target)
    return True


def _is_masked_part(frame: Frame, target: View) -> bool:
    """Whether this is the `a[mask]` of `a[mask] = ...`, whose stores cannot change the mask ahead of them.

    Once that has a name, it is a copy.
    """
    selection = selection_of(target)
    if selection is None or target.base in frame.views.names:
        return False
    array, mask = map(unflattened, selection)
    if isinstance(array.base, Computed):
        return False
    if array.rank > mask.rank:
        mask = with_shape(
            replace(mask, axes=(*mask.axes, *[Axis(None, ONE, ONE)] * (array.rank - mask.rank))), array.shape
        )
    for read, is_in_step in _reads(mask):
        if _may_share(read, array) and not (is_in_step and _is_same_part(read, array)):
            cause = "this mask reads other elements of the array that is stored to through it"
            raise Refusal(Code.OVERLAP, cause, "store the mask to another array first")
    note_use(frame, target)
    return True


def _may_share(one: View, other: View) -> bool:
    assert not isinstance(one.base, Computed) and not isinstance(other.base, Computed)
    return storage_of(one.base) is storage_of(other.base)


def _is_same_part(one: View, other: View) -> bool:
    pairs = zip(one.axes, other.axes, strict=True)
    is_parallel = all(a.along == b.along and is_equal(a.step, b.step) for a, b in pairs)
    return is_parallel and all(map(is_equal, one.origin, other.origin))


def _masked_directions(target: View, source: View) -> tuple[Expr, Expr] | None:
    """A store through a mask may read its array only as `a[mask] += x` does."""
    if not isinstance(target.base, Computed):
        return None
    selected = cast(View, target.base.operands[0])

    def is_safe(view: View, *, is_in_step: bool) -> bool:
        if not isinstance(base := view.base, Computed):
            return not _may_share(view, unflattened(selected))
        is_in_step &= _is_identity(view)
        inner = (each for each in base.operands if isinstance(each, View))
        return (base is target.base and is_in_step) or all(
            is_safe(each, is_in_step=is_in_step and base.is_pointwise) for each in inner
        )

    if not is_safe(source, is_in_step=True):
        cause = "this is stored through a mask to an array that it reads"
        raise Refusal(Code.OVERLAP, cause, "keep every element, as in `a[:] = np.where(mask, 2 * a, a)`")
    return TRUE, FALSE


def _matched(frame: Frame, target: View, source: View) -> tuple[View, View]:
    while source.rank > target.rank and number(source.shape[0]) == 1:
        source = replace(source, axes=source.axes[1:])
    if source.rank > target.rank:
        cause = f"{describe(source)} has {source.rank} axes, and cannot be stored to {target.rank}"
        raise Refusal(Code.MISMATCH, cause, "index or reduce the other axes")
    shape = list(target.shape)
    for axis in range(-source.rank, 0):
        if number(source.shape[axis]) != 1:
            shape[axis] = common_length(frame, shape[axis], source.shape[axis])
    axes = tuple(replace(axis, length=length) for axis, length in zip(target.axes, shape, strict=True))
    return replace(target, axes=axes), with_shape(source, shape)


def _direction(frame: Frame, target: View, forward: Expr, backward: Expr) -> Expr:
    cause = "this is stored to a slice that overlaps it, in no order that a loop can follow"
    if forward is FALSE and backward is FALSE:
        raise Refusal(Code.OVERLAP, cause, "store it to another array, and copy that back")
    size = reduce(times, target.shape)
    forward = forward if forward is FALSE else frame.copy(forward)
    is_wrong = negation(logical("or", forward, backward, apply(p.less_equal, size, 1)))
    if backward is not TRUE:
        words = " elements are stored from a slice that overlaps them out of order, which only ", " can be"
        report(frame, is_wrong, size, ONE, "these ", *words)
    return TRUE if backward is FALSE else forward


def _directions(target: View, source: View) -> tuple[Expr, Expr]:
    """When a loop may run forwards, and when backwards."""
    assert not isinstance(target.base, Computed)
    forward, backward, certain = list[Expr](), list[Expr](), list[Expr]()
    is_hopeless = False
    for read, is_in_step in _reads(source):
        assert not isinstance(read.base, Computed)
        if storage_of(read.base) is not storage_of(target.base) or not _is_alike(read, target):
            continue
        ahead, behind = _shift(target, read) if is_in_step else (FALSE, FALSE)
        apart = logical("or", *(_apart(target, read, along) for along in range(len(target.origin))))
        forward.append(logical("or", ahead, apart))
        backward.append(logical("or", behind, apart))
        if _in_one_line(target, read):
            certain.append(ahead)
            is_hopeless |= behind is FALSE
    if is_hopeless and FALSE in certain:
        return FALSE, FALSE
    return logical("and", *forward), logical("and", *backward)


def _is_alike(one: View, other: View) -> bool:
    """Two arrays of one struct lie apart if they differ in type."""
    return getattr(one.base, "type", None) == getattr(other.base, "type", None)


def _reads(source: View) -> Iterator[tuple[View, bool]]:
    """Each stored array that is read, and whether the loop reads it at its own indices alone."""
    if not isinstance(source.base, Computed):
        yield source, True
        return
    in_step = {source.base: _is_identity(source)}
    # A later round only turns more of them false.
    for _ in (parts := computed_in(source)):
        for each in parts:
            for view in (operand for operand in each.operands if isinstance(operand, View)):
                if isinstance(view.base, Computed):
                    follows = in_step.get(each, True) and each.is_pointwise and _is_identity(view)
                    in_step[view.base] = in_step.get(view.base, True) and follows
    for each in parts:
        for read in each.operands:
            if isinstance(read, View) and not isinstance(read.base, Computed):
                yield read, in_step[each] and each.is_pointwise


def _is_identity(view: View) -> bool:
    return (
        len(view.origin) == view.rank
        and all(number(index) == 0 for index in view.origin)
        and all(
            number(axis.length) == 1 or (axis.along == at and number(axis.step) == 1)
            for at, axis in enumerate(view.axes)
        )
    )


def _shift(target: View, read: View) -> tuple[Expr, Expr]:
    """When the elements that are read come no sooner in the loop than those written, and when no later."""
    ahead: Expr = TRUE
    behind: Expr = TRUE
    for written, other in reversed(list(zip(target.axes, read.axes, strict=True))):
        if number(written.length) == 1:
            continue
        if written.along != other.along or written.along is None:
            return FALSE, FALSE
        alike = TRUE if is_equal(written.step, other.step) else apply(p.equal, written.step, other.step)
        distance = minus(read.origin[written.along], target.origin[written.along])
        distance = choose(apply(p.less, written.step, 0), minus(ZERO, distance), distance)
        level = apply(p.equal, distance, 0)
        ahead = logical(
            "and", alike, logical("or", apply(p.greater, distance, 0), logical("and", level, ahead))
        )
        behind = logical("and", alike, logical("or", apply(p.less, distance, 0), logical("and", level, behind)))
    return ahead, behind


def _extent(view: View, along: int) -> tuple[Expr, Expr]:
    first = view.origin[along]
    for axis in view.axes:
        if axis.along == along and number(axis.length) != 1:
            last = plus(first, times(axis.step, minus(axis.length, ONE)))
            is_forward = apply(p.greater, axis.step, 0)
            return choose(is_forward, first, last), choose(is_forward, last, first)
    return first, first


def _apart(one: View, other: View, along: int) -> Expr:
    (low, high), (other_low, other_high) = _extent(one, along), _extent(other, along)
    if is_equal(low, other_low):
        return FALSE
    return logical("or", apply(p.less, high, other_low), apply(p.less, other_high, low))


def _in_one_line(target: View, read: View) -> bool:
    """Whether the two overlap for all but the shortest arrays, so that the run need not be awaited."""
    for along, (a, b) in enumerate(zip(target.origin, read.origin, strict=True)):
        axes = [(view, axis) for view in (target, read) for axis in view.axes if axis.along == along]
        is_near = (distance := number(minus(a, b))) is not None and abs(distance) <= (len(axes) == 2)
        if not is_near and not any(spans_base(view, axis) for view, axis in axes):
            return False
        if any(number(axis.step) not in (1, -1) for _, axis in axes):
            return False
    return True
