"""NumPy's basic indexing: integers, slices, `...` and `None`."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from gust_macros import primitives as p
from gust_macros.check.frame import Frame
from gust_macros.check.values import Axis, Computed, Slice, Static, Value, View, describe, is_invariant, is_none
from gust_macros.check.views.elements import (
    ONE,
    ZERO,
    element,
    element_of,
    minus,
    number,
    plus,
    report,
    spans_base,
    times,
)
from gust_macros.check.views.elementwise import computed
from gust_macros.check.views.selecting import masked
from gust_macros.check.views.staleness import note_use
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Checked, Expr, Hole
from gust_macros.tree.build import TRUE, apply, choose, constant, convert, is_place
from gust_macros.types import BOOL, I32, U32

_BEFORE_START = constant(I32, -1)
# Two constant bounds below this can be added without overflow.
_FAR = 1 << 30
ALL = Slice(Static(None), Static(None), Static(None))


def _is_ellipsis(index: Value) -> bool:
    return isinstance(index, Static) and index.value is ...


def makes_view(index: Value) -> bool:
    return isinstance(index, Slice) or is_none(index) or _is_ellipsis(index)


def sliced(frame: Frame, view: View, indices: Sequence[Value], as_index: Callable[[Value], Expr]) -> Value:
    """A view, or an element if no axis is left."""
    used = sum(not is_none(index) and not _is_ellipsis(index) for index in indices)
    dots = [at for at, index in enumerate(indices) if _is_ellipsis(index)] or [len(indices)]
    if used > view.rank or len(dots) > 1:
        cause = (
            f"{describe(view)} has {view.rank} {'axis' if view.rank == 1 else 'axes'}, and this indexes more"
        )
        raise Refusal(Code.INDEX, cause, "give one index or slice an axis, and at most one `...`")
    origin, axes, remaining = list(view.origin), list[Axis](), iter(view.axes)
    for index in (*indices[: dots[0]], *[ALL] * (view.rank - used), *indices[dots[0] + 1 :]):
        if is_none(index):
            axes.append(Axis(None, ONE, ONE))
            continue
        axis = next(remaining)
        if isinstance(index, Slice):
            start, stop, step = (
                None if is_none(each) else _signed(as_index(each))
                for each in (index.start, index.stop, index.step)
            )
            first, step, length = _range(frame, axis.length, start, stop, step or ONE)
            axes.append(Axis(axis.along, times(axis.step, step), length))
        else:
            first = _checked(frame, view, axis, convert(as_index(index), I32))
        if axis.along is not None:
            origin[axis.along] = plus(origin[axis.along], times(axis.step, first))
    result = replace(view, origin=tuple(origin), axes=tuple(axes))
    if axes:
        return result
    note_use(frame, result)
    found = element(frame, result, [])
    if not isinstance(view.base, Computed) or view.base.is_part:
        return found
    if isinstance(getattr(frame.operation, "ctx", None), ast.Store):
        raise not_kept()
    # The element of a copy may be worked out as that of its original, which a store must not reach.
    return frame.copy(found) if isinstance(found, Expr) and is_place(found) else found


def not_kept() -> Refusal:
    cause = "the result of arithmetic on arrays is kept nowhere, so it cannot be written"
    return Refusal(Code.READ_ONLY, cause, "keep it in an array: `d = np.zeros(3)`, and then `d[:] = ...`")


def _signed(bound: Expr) -> Expr:
    return convert(apply(p.minimum, bound, I32.bounds[1]), I32) if bound.type == U32 else bound


def _checked(frame: Frame, view: View, axis: Axis, index: Expr) -> Expr:
    fixed, length = number(index), number(axis.length)
    if fixed is not None and length is not None:
        if not -length <= fixed < length:
            cause = f"index {fixed} is out of range for a length of {length}"
            raise Refusal(Code.INDEX, cause, "use an index below the length")
        return constant(I32, fixed % length)
    if fixed is not None and fixed < 0:
        index = plus(axis.length, index)
    if spans_base(view, axis):
        return index
    subject = f"a slice of `{view.name}`" if view.name else "an array"
    words = "index ", f" is out of range for {subject}, of length ", ""
    if is_invariant(axis.length):
        site = frame.site(words[0], Hole(I32), words[1], Hole(I32))
        return frame.copy(convert(Checked(U32, index, axis.length, site), I32))
    # A check whose length differs between invocations must stand under its own condition.
    index = frame.share(index)
    is_outside = apply(p.greater_equal, convert(index, U32), convert(axis.length, U32))
    report(frame, is_outside, index, axis.length, *words)
    return frame.copy(choose(is_outside, ZERO, index))


def _range(
    frame: Frame, size: Expr, start: Expr | None, stop: Expr | None, step: Expr
) -> tuple[Expr, Expr, Expr]:
    """The first index, the step and the length, as `slice.indices` gives them."""
    if number(step) == 0:
        raise Refusal(Code.INDEX, "the step of a slice cannot be zero", "give another step")
    size, step = frame.hold_index(size), frame.hold_index(step)
    if number(step) is None:
        is_zero = apply(p.equal, step, 0)
        report(frame, is_zero, step, ZERO, "a slice cannot have a step of ", ": it must be above or below ", "")
        step = frame.copy(choose(is_zero, ONE, step))
    forward = apply(p.greater, step, 0)
    low, high = choose(forward, ZERO, _BEFORE_START), choose(forward, size, minus(size, ONE))

    def clamped(bound: Expr | None, default: Expr) -> Expr:
        if bound is None:
            return default
        if number(bound) == 0 and forward is TRUE:
            return ZERO
        bound = frame.hold_index(bound)
        from_end, from_start = apply(p.maximum, plus(bound, size), low), apply(p.minimum, bound, high)
        return choose(apply(p.less, bound, 0), from_end, from_start)

    is_plain = (number(step) or 0) > 0
    if start is not None and is_plain and 0 < (number(start) or 0) < _FAR:
        first = start  # If it is past the end, the length is zero.
    else:
        first = frame.hold_index(clamped(start, choose(forward, low, high)))
    if start is None and stop is None:
        distance = size
    elif stop is not None and is_plain and number(first) is not None and -_FAR < (number(stop) or 0) < 0:
        # Spelled so that `a[:-1]` is seen to be as long as `a[1:]`.
        distance = apply(p.maximum, minus(size, minus(first, stop)), 0)
    else:
        last = frame.hold_index(clamped(stop, choose(forward, high, low)))
        distance = apply(p.maximum, choose(forward, minus(last, first), minus(first, last)), 0)
    if number(step) not in (1, -1):
        stride = convert(apply(p.absolute, step), U32)
        rounded_up = apply(p.add, convert(distance, U32), apply(p.subtract, stride, 1))
        distance = convert(apply(p.quotient, rounded_up, stride), I32)
    return first, step, frame.hold_index(distance)


def transposed(view: View) -> View:
    return replace(view, axes=view.axes[::-1])


def picked(
    frame: Frame,
    view: View,
    indices: Sequence[Value],
    at: int,
    chosen: View,
    as_index: Callable[[Frame, Value], Expr],
) -> View:
    """`view[indices]`, where the index `at` is the array `chosen`."""
    taken = chosen.rank if element_of(chosen) == BOOL else 1
    rest = sliced(frame, view, [*indices[:at], *[ALL] * taken, *indices[at + 1 :]], partial(as_index, frame))
    assert isinstance(rest, View)
    before, after = (sum(map(makes_view, side)) for side in (indices[:at], indices[at + 1 :]))
    if any(map(_is_ellipsis, indices[:at])):
        before = rest.rank - taken - after
    axes = *rest.axes[before : before + taken], *rest.axes[:before], *rest.axes[before + taken :]
    result = _gathered(frame, replace(rest, axes=axes), chosen, as_index)
    # NumPy counts integers as arrays here. If a slice parts them, the new axes come first.
    places = [place for place, index in enumerate(indices) if not makes_view(index)]
    if places[-1] - places[0] >= len(places):
        return result
    new, axes = 1 if element_of(chosen) == BOOL else chosen.rank, result.axes
    return replace(result, axes=(*axes[new : new + before], *axes[:new], *axes[new + before :]))


def _gathered(frame: Frame, view: Value, chosen: View, as_index: Callable[[Frame, Value], Expr]) -> View:
    """`view[chosen]`, for an array of indices on the first axis. As in NumPy, the result is a copy."""
    assert isinstance(view, View)
    if element_of(chosen) == BOOL:
        return masked(frame, view, chosen)

    def rule(frame: Frame, operands: Sequence[Value], at: Sequence[Expr]) -> Value:
        source, places = operands
        assert isinstance(source, View) and isinstance(places, View)
        index = convert(as_index(frame, element(frame, places, at[: places.rank])), I32)
        return element(frame, source, [_checked(frame, source, source.axes[0], index), *at[places.rank :]])

    return computed(frame, rule, [view, chosen], [*chosen.shape, *view.shape[1:]], is_pointwise=False)
