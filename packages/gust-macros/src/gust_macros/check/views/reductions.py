"""Reductions and products of views, with NumPy's types and its rules for NaN."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from gust_macros import primitives as p
from gust_macros.check.builtins import call_alias
from gust_macros.check.calls import numpy_function
from gust_macros.check.comparisons import truth
from gust_macros.check.complex_numbers import REAL_INSTEAD
from gust_macros.check.conversions import coerce, complex_parts, constant_int, items_of
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.operators import ADD, MULTIPLY, OPERATORS, Operator, binary
from gust_macros.check.values import NONE, Axis, Static, Value, View, describe, is_complex, is_none
from gust_macros.check.views.elements import (
    ONE,
    ZERO,
    Indices,
    common_length,
    element,
    element_of,
    fixed_size,
    for_each,
    minus,
    plus,
    position,
    report,
    set_to,
    times,
)
from gust_macros.check.views.elementwise import computed, needed_view
from gust_macros.check.views.selecting import for_each_in
from gust_macros.check.views.staleness import note_use
from gust_macros.check.widening import wider
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Assign, Expr, If
from gust_macros.tree.build import apply, constant, convert, logical, negation, plain, zero
from gust_macros.types import BOOL, F16, F32, I32, WEAK_I64, Complex, Number, Scalar, Type

# Reduces all of a view. Any further values are the same for each result.
Reduction = Callable[..., Value]
_SUBTRACT, _DIVIDE = OPERATORS[ast.Sub], OPERATORS[ast.Div]
_NO_CHANGE = Static(0)


def _fold(frame: Frame, view: View, start: Expr, step: Callable[[Expr, Expr], Value]) -> Expr:
    total = frame.copy(start)

    def each(source: View, indices: Indices) -> None:
        item = concrete(frame, element(frame, source, indices))
        set_to(frame, total, coerce(frame, step(total, item), total.type))

    for_each_in(frame, view, each)
    return total


def folded(step: Callable[[Value, Value], Value], start: Expr | None, frame: Frame, view: View) -> Expr:
    """`functools.reduce` along one axis. The result takes the type that its steps widen it to."""
    if start is None:
        start = _first(frame, "reduce", view)
        rest = replace(view.axes[0], length=apply(p.maximum, minus(view.shape[0], ONE), 0))
        view = replace(view, origin=tuple(position(view, [ONE])), axes=(rest,))
    for _ in range(2):
        with frame.nested():
            of = wider(frame, start.type, step(frame.fresh(start.type), frame.fresh(element_of(view))))
        start = coerce(frame, start, of)
    return _fold(frame, view, start, step)


def length(frame: Frame, view: View) -> Expr:
    """The Euclidean norm, by steps that cannot overflow."""
    start = concrete(frame, binary(frame, MULTIPLY, zero(element_of(view)), Static(1.0)))
    return _fold(frame, view, start, lambda *pair: call_alias(frame, math.hypot, pair))


def _accumulator(frame: Frame, of: Type) -> Type:
    """NumPy adds narrow integers in 64 bits, and halves in 32."""
    if not isinstance(of, Scalar):
        return of
    if of.is_integer and of.is_word and frame.may_widen:
        return frame.widened(WEAK_I64)
    return I32 if of == BOOL else F32 if of == F16 else plain(of)


def _total(op: Operator, frame: Frame, view: View) -> Expr:
    of = _accumulator(frame, element_of(view))
    start = coerce(frame, Static(int(op is MULTIPLY)), of) if isinstance(of, Number) else zero(of)
    return _fold(frame, view, start, partial(binary, frame, op))


def _like_elements(view: View, result: Value) -> Value:
    return convert(result, F16) if element_of(view) == F16 and isinstance(result, Expr) else result


def total(frame: Frame, view: View) -> Value:
    return _like_elements(view, _total(ADD, frame, view))


def product(frame: Frame, view: View) -> Value:
    return _like_elements(view, _total(MULTIPLY, frame, view))


def _size(view: View) -> Expr:
    return reduce(times, view.shape)


def _mean(frame: Frame, view: View) -> Value:
    return binary(frame, _DIVIDE, _total(ADD, frame, view), _size(view))


def mean(frame: Frame, view: View) -> Value:
    return _like_elements(view, _mean(frame, view))


def _real(of: Type) -> Type:
    return of.part if isinstance(of, Complex) else of


def _squared_length(frame: Frame, number: Value) -> Value:
    parts = complex_parts(number) if is_complex(number) else [number]
    return reduce(partial(binary, frame, ADD), (binary(frame, MULTIPLY, each, each) for each in parts))


def _variance(frame: Frame, view: View, ddof: Value) -> Value:
    centre = frame.copy(concrete(frame, _mean(frame, view)))

    def add(so_far: Expr, item: Expr) -> Value:
        deviation = frame.hold(binary(frame, _SUBTRACT, item, centre))
        return binary(frame, ADD, so_far, _squared_length(frame, deviation))

    count = call_alias(frame, max, [binary(frame, _SUBTRACT, _size(view), ddof), Static(0)])
    return binary(frame, _DIVIDE, _fold(frame, view, zero(_real(centre.type)), add), count)


def variance(frame: Frame, view: View, ddof: Value = _NO_CHANGE) -> Value:
    return _like_elements(view, _variance(frame, view, ddof))


def deviation(frame: Frame, view: View, ddof: Value = _NO_CHANGE) -> Value:
    return _like_elements(view, call_alias(frame, math.sqrt, [_variance(frame, view, ddof)]))


def _first(frame: Frame, name: str, view: View) -> Expr:
    if isinstance(element_of(view), Complex):
        raise Refusal(
            Code.ARGUMENTS, f"complex numbers have no order, so `{name}` cannot take them", REAL_INSTEAD
        )
    if fixed_size(view) == 0:
        raise Refusal(Code.ARGUMENTS, f"`{name}` needs an element, and this has none", "take a longer slice")
    is_empty = logical("or", *(apply(p.equal, length, 0) for length in view.shape))
    report(frame, is_empty, ONE, ZERO, f"`{name}` needs ", " element, and this has ", "")
    return concrete(frame, element(frame, view, [ZERO] * view.rank))


def extreme(name: str, choice: object, frame: Frame, view: View) -> Expr:
    """`choice` is the function that chooses between two elements."""
    if element_of(view) == BOOL:
        _first(frame, name, view)
        return quantified(name == "min", frame, view)
    return _fold(frame, view, _first(frame, name, view), lambda *pair: call_alias(frame, choice, pair))


def minimum(frame: Frame, view: View) -> Expr:
    return extreme("min", numpy_function("minimum"), frame, view)


def maximum(frame: Frame, view: View) -> Expr:
    return extreme("max", numpy_function("maximum"), frame, view)


def peak_to_peak(frame: Frame, view: View) -> Value:
    return binary(frame, _SUBTRACT, maximum(frame, view), minimum(frame, view))


def place_of_extreme(name: str, frame: Frame, view: View) -> Expr:
    """The first of equal elements wins, and so does the first NaN."""

    def comparable(item: Expr) -> Expr:
        return frame.copy(convert(item, I32) if item.type == BOOL else item)

    best, found = comparable(_first(frame, name, view)), frame.copy(ZERO)

    def each(indices: Indices) -> None:
        item = comparable(concrete(frame, element(frame, view, indices)))
        is_better = apply(p.less if name == "argmin" else p.greater, item, best)
        if getattr(item.type, "kind", None) == "float":
            is_nan, was_nan = (call_alias(frame, math.isnan, [each]) for each in (item, best))
            is_better = apply(p.bit_or, is_better, apply(p.bit_and, is_nan, negation(was_nan)))
        flat: Expr = ZERO
        for index, length in zip(indices, view.shape, strict=True):
            flat = plus(times(flat, length), index)
        taken = Assign(frame.location, best, item), Assign(frame.location, found, flat)
        frame.block.append(If(frame.location, is_better, taken, ()))

    for_each(frame, view.shape, each)
    return found


def quantified(is_all: bool, frame: Frame, view: View) -> Expr:
    result = frame.copy(constant(BOOL, is_all))

    def each(indices: Indices) -> None:
        test = truth(frame, element(frame, view, indices))
        set_to(frame, result, apply(p.bit_and if is_all else p.bit_or, result, test))

    for_each(frame, view.shape, each, negation(result) if is_all else result)
    return result


def count_nonzero(frame: Frame, view: View) -> Expr:
    return _fold(frame, view, ZERO, lambda count, item: binary(frame, ADD, count, truth(frame, item)))


def norm(order: float, frame: Frame, view: View) -> Value:
    """`order` is 1, 2 or infinity."""
    of = _real(element_of(view))
    assert isinstance(of, Scalar)
    of = frame.unstated_float() if of.kind != "float" else F32 if of == F16 else of

    def add(so_far: Expr, item: Expr) -> Value:
        if is_complex(item) and order == 2:
            return binary(frame, ADD, so_far, _squared_length(frame, frame.share(item)))
        item = frame.share(call_alias(frame, abs, [item]) if is_complex(item) else convert(item, of))
        if order == math.inf:
            return call_alias(frame, numpy_function("maximum"), [so_far, apply(p.absolute, item)])
        return apply(p.add, so_far, apply(p.multiply, item, item) if order == 2 else apply(p.absolute, item))

    result = _fold(frame, view, zero(of), add)
    return _like_elements(view, apply(p.sqrt, result) if order == 2 else result)


def _only(view: View, axes: Sequence[int], others: Indices) -> View:
    """The view along these axes, at an index on each of the others."""
    rest = iter(others)
    at = position(view, [ZERO if axis in axes else next(rest) for axis in range(view.rank)])
    return replace(view, origin=tuple(at), axes=tuple(view.axes[axis] for axis in axes))


def axes_of(frame: Frame, view: View, axis: Value) -> list[int]:
    if is_none(axis):
        return list(range(view.rank))
    numbers = [constant_int(each, "an axis") for each in items_of(frame, axis) or [axis]]
    axes = sorted({each % view.rank for each in numbers})
    if len(axes) < len(numbers) or not all(-view.rank <= each < view.rank for each in numbers):
        cause = f"{describe(view)} has no such axis, or one is named twice"
        raise Refusal(Code.ARGUMENTS, cause, f"name axes from 0 to {view.rank - 1}")
    return axes


def reduced(
    frame: Frame, reduction: Reduction, view: View, axis: Value = NONE, *extras: Value, keeps_axes: bool = False
) -> Value:
    """A single result is worked out here and now."""
    axes = axes_of(frame, view, axis)
    if len(axes) == view.rank:
        view = frame.hold_view(view)
        note_use(frame, view)
        result = reduction(frame, view, *extras)
        if not keeps_axes:
            return result
        return computed(frame, lambda _, held, __: held[0], [result], [ONE] * view.rank, is_pointwise=True)

    def rule(frame: Frame, operands: Sequence[Value], indices: Indices) -> Value:
        assert isinstance(operands[0], View)
        return reduction(frame, _only(operands[0], axes, indices), *operands[1:])

    shape = [length for at, length in enumerate(view.shape) if at not in axes]
    rest = computed(frame, rule, [view, *extras], shape, is_pointwise=False)
    kept = iter(rest.axes)
    with_ones = tuple(Axis(None, ONE, ONE) if at in axes else next(kept) for at in range(view.rank))
    return replace(rest, axes=with_ones) if keeps_axes else rest


def _inner(frame: Frame, view: View) -> Value:
    """Unlike a sum, this keeps the type of its integers."""
    of = element_of(view)
    if of == BOOL:
        return quantified(False, frame, view)
    return total(frame, view) if of == F16 else _fold(frame, view, zero(of), partial(binary, frame, ADD))


def matrix_product(frame: Frame, left: Value, right: Value) -> Value:
    a, b = (replace(needed_view(frame, each, "a product"), is_list=False) for each in (left, right))
    if max(a.rank, b.rank) > 2 or not all(isinstance(element_of(each), Number) for each in (a, b)):
        cause = f"a product takes numbers on one or two axes, not {describe(left)} and {describe(right)}"
        raise Refusal(Code.OPERAND, cause, "loop over the other axes")
    length = common_length(frame, a.shape[-1], b.shape[0])
    # The axis that is summed over comes last in both.
    rows, columns, spare = a.axes[:-1], b.axes[1:], [Axis(None, ONE, ONE)] * (b.rank - 1)
    a = replace(a, axes=(*rows, *spare, replace(a.axes[-1], length=length)))
    b = replace(b, axes=(*columns, replace(b.axes[0], length=length)))
    products = binary(frame, MULTIPLY, a, b)
    assert isinstance(products, View)
    return reduced(frame, _inner, products, Static(-1))
