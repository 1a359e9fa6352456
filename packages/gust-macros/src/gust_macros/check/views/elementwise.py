"""Arithmetic on arrays. It gives a view whose elements are worked out where they are read."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from gust_macros import primitives as p
from gust_macros.check.conversions import expand, parts_of
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.tables import as_memory
from gust_macros.check.values import (
    Computed,
    Items,
    Ref,
    Rule,
    Static,
    Value,
    View,
    describe,
    is_ndarray,
    texture_of,
)
from gust_macros.check.views.elements import (
    ONE,
    Indices,
    common_length,
    element,
    element_of,
    number,
    view_of,
    whole,
    with_shape,
)
from gust_macros.check.views.staleness import note_computed
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr
from gust_macros.tree.build import apply
from gust_macros.types import BOOL, I32, Array, Matrix, Number, Tuple, Vector


def is_array(value: Value) -> bool:
    """Whether operators act on each of its elements. On a list they do not."""
    match value:
        case View():
            return not value.is_list
        case Ref():
            return not texture_of(value)
        case Static():
            return is_ndarray(value.value)
    return isinstance(value, Expr) and type(value.type) is Array and value.type.kind != "list"


def as_view(frame: Frame, value: Value) -> View | None:
    """Whatever NumPy would make an array of."""
    if isinstance(value, Static):
        table = as_memory(frame, value)
        return replace(view_of(frame, table), is_list=not is_array(value)) if isinstance(table, Ref) else None
    if isinstance(value, Items) or (isinstance(value, Expr) and isinstance(value.type, Tuple)):
        return replace(view_of(frame, concrete(frame, _as_lists(frame, value))), is_list=True)
    if isinstance(value, Expr):
        return view_of(frame, value) if isinstance(value.type, Array | Vector) else None
    return view_of(frame, value) if isinstance(value, View | Ref) and not texture_of(value) else None


def _as_lists(frame: Frame, value: Value) -> Value:
    value = expand(frame, value)
    if isinstance(value, Expr) and isinstance(value.type, Tuple):
        value = Items(tuple(parts_of(frame, value)))
    return (
        Items(tuple(_as_lists(frame, each) for each in value.values), True)
        if isinstance(value, Items)
        else value
    )


def needed_view(frame: Frame, value: Value, what: str) -> View:
    if (view := as_view(frame, value)) is None:
        raise Refusal(Code.ARGUMENTS, f"{what} takes an array, not {describe(value)}", "give a row or a slice")
    return view


def as_operand(frame: Frame, value: Value, *, has_vectors: bool) -> Value:
    """Beside an array of vectors, a vector is one element. Beside an array of numbers, it is an array."""
    if isinstance(value, Expr) and isinstance(value.type, Vector | Matrix | Tuple):
        return value if has_vectors else as_view(frame, frame.hold(value)) or value
    return as_view(frame, value) or value


def computed(
    frame: Frame,
    rule: Rule,
    operands: Sequence[Value],
    shape: Indices,
    *,
    is_pointwise: bool,
    is_part: bool = False,
) -> View:
    held = tuple(map(frame.hold, operands))
    base = Computed(rule, held, tuple(map(frame.hold_index, shape)), I32, is_pointwise, is_part)
    with frame.nested():
        sample = concrete(frame, element(frame, whole(base), [frame.fresh(I32)] * len(shape)))
    note_computed(frame, base := replace(base, element=sample.type))
    return whole(base)


def common_shape(frame: Frame, views: Sequence[View]) -> list[Expr]:
    """Only an axis that is known to have one element is repeated."""
    shape = []
    for axis in range(-max(view.rank for view in views), 0):
        lengths = [view.shape[axis] for view in views if view.rank >= -axis]
        longer = [length for length in lengths if number(length) != 1]
        shape.append(reduce(partial(common_length, frame), longer) if longer else ONE)
    return shape


def pointwise(frame: Frame, operation: Callable[..., Value], *values: Value) -> View:
    """`operation` takes a frame and one element of each value. It may be run in the frame of a helper."""
    arrays = [as_view(frame, value) if is_array(value) else None for value in values]
    has_vectors = any(view and not isinstance(element_of(view), Number) for view in arrays)
    operands = [
        view or as_operand(frame, value, has_vectors=has_vectors)
        for view, value in zip(arrays, values, strict=True)
    ]
    shape = common_shape(frame, [each for each in operands if isinstance(each, View)])
    operands = [with_shape(each, shape) if isinstance(each, View) else each for each in operands]
    return computed(frame, lambda frame, items, _: operation(frame, *items), operands, shape, is_pointwise=True)


def part_of_each(frame: Frame, array: Value, take: Callable[[Frame, Value], Value]) -> View:
    """`a.real` or `a.imag`."""
    view = needed_view(frame, array, "this")
    is_part = not isinstance(view.base, Computed) or view.base.is_part
    return computed(
        frame,
        lambda frame, items, _: take(frame, *items),
        [view],
        view.shape,
        is_pointwise=True,
        is_part=is_part,
    )


def on_masks(python: Callable[..., object], *values: Value) -> Expr | None:
    """NumPy's operators on bools, where they are not those of Python's integers."""
    bools = [value for value in values if isinstance(value, Expr) and value.type == BOOL]
    if len(bools) < len(values):
        return None
    if python in (operator.sub, operator.neg):
        raise Refusal(Code.OPERAND, "`-` cannot take arrays of bools", "use `^` or `~`, or `mask.astype(int)`")
    primitive = {operator.add: p.bit_or, operator.mul: p.bit_and, operator.invert: p.logical_not}.get(python)
    return apply(primitive, *bools) if primitive else None
