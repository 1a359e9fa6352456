"""The spellings of what arrays can do: methods, NumPy's functions and Python's own."""

import ast
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gust_macros import primitives as p
from gust_macros.annotations import check_size
from gust_macros.check.builtins import call_alias
from gust_macros.check.calls import array_function, array_method, numpy_form, numpy_function
from gust_macros.check.comparisons import compare, truth
from gust_macros.check.complex_numbers import conjugate
from gust_macros.check.constructors import construct_type
from gust_macros.check.conversions import coerce, constant_int
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.intrinsics import element_type, shaped
from gust_macros.check.operators import ADD, MULTIPLY, OPERATORS, binary, of_arrays, unary
from gust_macros.check.routines import on_arrays
from gust_macros.check.small import constant_shape, is_packed, opened
from gust_macros.check.values import (
    NONE,
    Axis,
    Items,
    Static,
    Value,
    View,
    describe,
    is_any_number,
    is_none,
)
from gust_macros.check.views import reductions as r
from gust_macros.check.views.elements import (
    ONE,
    array_type,
    element_of,
    fixed_size,
    items,
    whole,
    worked_out,
)
from gust_macros.check.views.elementwise import computed, is_array, needed_view, pointwise
from gust_macros.check.views.selecting import flattened
from gust_macros.check.views.slicing import transposed
from gust_macros.check.views.stores import store_view
from gust_macros.diagnostics import Code, Refusal
from gust_macros.limits import MAX_WRITTEN_OUT
from gust_macros.tree import Expr, Zero
from gust_macros.tree.build import apply, negation
from gust_macros.types import I32, Array, Number, Type

_FALSE, _ZERO = Static(False), Static(0)


def _numbers(frame: Frame, name: str, value: Value) -> View:
    view = needed_view(frame, value, f"`{name}`")
    if not isinstance(element_of(view), Number):
        cause = f"`{name}` takes an array of numbers, and this holds `{element_of(view)}`"
        raise Refusal(Code.ARGUMENTS, cause, "write a `for` loop")
    return view


def _both(name: str, handler: Callable[..., Value], *others: str) -> None:
    array_method(name)(handler)
    array_function(name, *others)(handler)


def _keeps(keepdims: Value) -> bool:
    return bool(constant_int(keepdims, "`keepdims`"))


def _reduce(
    name: str,
    reduction: r.Reduction,
    frame: Frame,
    self: Value,
    axis: Value = NONE,
    *,
    keepdims: Value = _FALSE,
) -> Value:
    return r.reduced(frame, reduction, _numbers(frame, name, self), axis, keeps_axes=_keeps(keepdims))


def _spread(
    name: str,
    reduction: r.Reduction,
    frame: Frame,
    self: Value,
    axis: Value = NONE,
    *,
    ddof: Value = _ZERO,
    keepdims: Value = _FALSE,
) -> Value:
    return r.reduced(frame, reduction, _numbers(frame, name, self), axis, ddof, keeps_axes=_keeps(keepdims))


_REDUCTIONS: dict[str, r.Reduction] = {
    "sum": r.total,
    "prod": r.product,
    "mean": r.mean,
    "min": r.minimum,
    "max": r.maximum,
    "argmin": partial(r.place_of_extreme, "argmin"),
    "argmax": partial(r.place_of_extreme, "argmax"),
    "any": partial(r.quantified, False),
    "all": partial(r.quantified, True),
}
for _name, _reduction in _REDUCTIONS.items():
    _both(_name, partial(_reduce, _name, _reduction), *([f"a{_name}"] if _name in ("min", "max") else []))
_both("var", partial(_spread, "var", r.variance))
_both("std", partial(_spread, "std", r.deviation))
array_function("ptp")(partial(_reduce, "ptp", r.peak_to_peak))
array_function("count_nonzero")(partial(_reduce, "count_nonzero", r.count_nonzero))


@array_function("linalg.norm")
def _norm(frame: Frame, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = _FALSE) -> Value:
    view, order = _numbers(frame, "norm", x), 2 if is_none(ord) else getattr(ord, "value", None)
    axes = r.axes_of(frame, view, axis)
    if view.rank == len(axes) == 2 and is_none(axis) and not is_none(ord) and not _keeps(keepdims):
        if order in (2, "nuc"):
            values = on_arrays(frame, frame.program.library.routines["singular_values"], [view], "norm")
            return _reduce("norm", r.maximum if order == 2 else r.total, frame, values)
        if order in (1, math.inf):
            return _reduce("norm", r.maximum, frame, _norm(frame, view, Static(1), Static(int(order != 1))))
    if order == "fro" and len(axes) == 2:
        order = 2
    elif order not in (1, 2, math.inf) or (not is_none(ord) and len(axes) > 1):
        cause = '`norm` takes an order of 1, 2 or `np.inf`, and for one matrix also "fro" and "nuc"'
        raise Refusal(Code.ARGUMENTS, cause, "write it out, as in `(abs(x) ** p).sum() ** (1 / p)`")
    return r.reduced(frame, partial(r.norm, order), view, axis, keeps_axes=_keeps(keepdims))


def _dot(frame: Frame, self: Value, b: Value, /) -> Value:
    return binary(
        frame, MULTIPLY if is_any_number(self) or is_any_number(b) else OPERATORS[ast.MatMult], self, b
    )


_both("dot", _dot)
array_function("matmul", "linalg.matmul")(r.matrix_product)
of_arrays("@")(r.matrix_product)


@array_function("vdot")
def _vdot(frame: Frame, a: Value, b: Value, /) -> Value:
    conjugates = pointwise(frame, conjugate, _flat(frame, "vdot", a))
    return r.matrix_product(frame, conjugates, _flat(frame, "vdot", b))


@array_function("outer", "linalg.outer")
def _outer(frame: Frame, a: Value, b: Value) -> Value:
    column, row = (_flat(frame, "outer", each) for each in (a, b))
    return binary(frame, MULTIPLY, replace(column, axes=(*column.axes, Axis(None, ONE, ONE))), row)


def _flat(frame: Frame, name: str, value: Value) -> View:
    if (view := needed_view(frame, value, f"`{name}`")).rank > 1:
        cause = f"`{name}` takes one axis, and {describe(value)} has {view.rank}"
        raise Refusal(Code.ARGUMENTS, cause, "index the others, or use a method such as `a.max()`")
    return replace(view, is_list=False)


@array_function("inner")
def _inner(frame: Frame, a: Value, b: Value, /) -> Value:
    return r.matrix_product(frame, _flat(frame, "inner", a), _flat(frame, "inner", b))


@array_function("tensordot")
def _tensordot(frame: Frame, a: Value, b: Value) -> Value:
    views = [replace(_numbers(frame, "tensordot", each), is_list=False) for each in (a, b)]
    if any(view.rank != 2 for view in views):
        raise Refusal(
            Code.ARGUMENTS, "`tensordot` takes two matrices", "write it out, as in `(a * b).sum(axis)`"
        )
    return _reduce("sum", r.total, frame, binary(frame, MULTIPLY, *views))


@array_function("cross", "linalg.cross")
def _cross(frame: Frame, a: Value, b: Value) -> Value:
    views = [_flat(frame, "cross", each) for each in (a, b)]
    lengths = frame.program.rules.lengths
    if 2 in lengths.short and not lengths.axes and not any(map(fixed_size, views)):
        constant_shape(views[0], "`cross`")
    count = 2 if 2 in map(fixed_size, views) else 3
    u, v = ([frame.hold(x) for x in items(frame, view, count)] for view in views)
    multiply = partial(binary, frame, MULTIPLY)
    if count == 2:
        return binary(frame, OPERATORS[ast.Sub], multiply(u[0], v[1]), multiply(u[1], v[0]))
    parts = (
        binary(frame, OPERATORS[ast.Sub], multiply(u[i - 2], v[i - 1]), multiply(u[i - 1], v[i - 2]))
        for i in range(3)
    )
    return _array(frame, Items(tuple(parts)))


# Python's own functions take the items one by one, so `max` treats NaN as it does in a list.


@array_function(sum)
def _sum(frame: Frame, items: Value, /, start: Value = NONE) -> Value:
    result = r.reduced(frame, r.total, needed_view(frame, items, "`sum`"), _ZERO)
    return result if is_none(start) else binary(frame, ADD, start, result)


def _of_items(name: str, reduction: r.Reduction, frame: Frame, items: Value, /) -> Value:
    return r.reduced(frame, reduction, _numbers(frame, name, _flat(frame, name, items)))


for _function in (min, max):
    _name = _function.__name__
    array_function(_function)(partial(_of_items, _name, partial(r.extreme, _name, _function)))
for _name, _test in (("any", any), ("all", all)):
    array_function(_test)(partial(_of_items, _name, _REDUCTIONS[_name]))


# Elementwise


def _operator(op: ast.operator | ast.cmpop, frame: Frame, x1: Value, x2: Value, /) -> Value:
    if isinstance(op, ast.cmpop):
        return pointwise(frame, lambda frame, a, b: compare(frame, op, a, b), x1, x2)
    x1, x2 = (needed_view(frame, frame.hold(x), "this") if is_packed(x) else x for x in (x1, x2))
    return binary(frame, OPERATORS[type(op)], x1, x2)


def _logical(primitive: p.Primitive, frame: Frame, x1: Value, x2: Value, /) -> Value:
    return pointwise(frame, lambda frame, a, b: apply(primitive, truth(frame, a), truth(frame, b)), x1, x2)


_OPERATORS: dict[str, ast.operator | ast.cmpop] = {
    "add": ast.Add(),
    "subtract": ast.Sub(),
    "multiply": ast.Mult(),
    "divide": ast.Div(),
    "floor_divide": ast.FloorDiv(),
    "remainder": ast.Mod(),
    "equal": ast.Eq(),
    "not_equal": ast.NotEq(),
    "less": ast.Lt(),
    "less_equal": ast.LtE(),
    "greater": ast.Gt(),
    "greater_equal": ast.GtE(),
}
for _name, _op in _OPERATORS.items():
    array_function(_name)(partial(_operator, _op))
for _name, _primitive in (("and", p.bit_and), ("or", p.bit_or), ("xor", p.bit_xor)):
    array_function(f"logical_{_name}")(partial(_logical, _primitive))
array_function("negative")(lambda frame, x, /: unary(frame, ast.USub(), x))
array_function("logical_not")(lambda frame, x, /: pointwise(frame, lambda f, a: negation(truth(f, a)), x))


def _converted(frame: Frame, value: Value, of: Type) -> View:
    view = replace(needed_view(frame, value, "this"), is_list=False)
    return pointwise(frame, lambda frame, item: construct_type(frame, of, [item], {}), view)


def _kept(frame: Frame, view: View) -> Value:
    """A small array is worked out now. A later store to it is then possible."""
    return (
        worked_out(frame, view, partial(coerce, frame))
        if 0 < (fixed_size(view) or 0) <= MAX_WRITTEN_OUT
        else view
    )


def _astype(frame: Frame, self: Value, dtype: Value) -> Value:
    return _kept(frame, _converted(frame, self, element_type(frame, dtype)))


def _copy(frame: Frame, self: Value) -> Value:
    view = replace(needed_view(frame, self, "`copy`"), is_list=False)
    return _kept(frame, pointwise(frame, lambda frame, item: item, view))


_both("astype", _astype)
_both("copy", _copy)
array_method("flatten")(
    lambda frame, self: _copy(frame, flattened(frame, needed_view(frame, self, "`flatten`")))
)
_both("transpose", lambda frame, self: transposed(needed_view(frame, self, "`transpose`")))


@array_method("fill")
def _fill(frame: Frame, self: Value, value: Value) -> Value:
    store_view(frame, needed_view(frame, self, "`fill`"), value)
    return NONE


@array_method("clip")
def _clip(frame: Frame, self: Value, min: Value = NONE, max: Value = NONE) -> Value:
    for name, bound in (("maximum", min), ("minimum", max)):
        if not is_none(bound):
            choice = numpy_function(name)
            self = pointwise(frame, lambda frame, *pair, f=choice: call_alias(frame, f, pair), self, bound)
    return self


# New local arrays


@numpy_form("array")
def _array(frame: Frame, object: Value, dtype: Value = NONE) -> Value:
    view = replace(needed_view(frame, opened(frame, object), "`np.array`"), is_list=False)
    if not is_none(dtype):
        view = _converted(frame, view, element_type(frame, dtype))
    if fixed_size(view) and not is_array(object):
        return worked_out(frame, view, partial(coerce, frame))
    return _copy(frame, view)


@numpy_form("asarray")
def _asarray(frame: Frame, a: Value) -> Value:
    return a if is_array(a) else _array(frame, a)


def _filled(frame: Frame, of: Type, value: Value) -> Expr:
    assert isinstance(of, Array)
    shape = whole(Zero(of)).shape
    return worked_out(
        frame,
        computed(frame, lambda _, held, __: held[0], [value], shape, is_pointwise=True),
        partial(coerce, frame),
    )


@numpy_form("zeros", "empty")
def _zeros(frame: Frame, shape: Value, dtype: Value = NONE) -> Value:
    of = frame.unstated_float() if is_none(dtype) else element_type(frame, dtype)
    return Zero(check_size(shaped(frame, of, shape, "numpy")))


@numpy_form("full")
def _full(frame: Frame, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    item = concrete(frame, fill_value)
    if not is_none(dtype):
        item = construct_type(frame, element_type(frame, dtype), [fill_value], {})
    return _filled(frame, check_size(shaped(frame, item.type, shape, "numpy")), item)


@numpy_form("ones")
def _ones(frame: Frame, shape: Value, dtype: Value = NONE) -> Value:
    return _full(frame, shape, Static(1.0), dtype)


@array_function("zeros_like", "empty_like")
def _zeros_like(frame: Frame, a: Value) -> Value:
    return Zero(check_size(array_type(needed_view(frame, a, "`np.zeros_like`"))))


@array_function("full_like")
def _full_like(frame: Frame, a: Value, fill_value: Value) -> Value:
    view = needed_view(frame, a, "`np.full_like`")
    return _filled(
        frame, check_size(array_type(view)), construct_type(frame, element_of(view), [fill_value], {})
    )


array_function("ones_like")(lambda frame, a: _full_like(frame, a, Static(1)))


@numpy_form("arange")
def _arange(frame: Frame, stop: Value, /) -> Value:
    length = apply(p.maximum, coerce(frame, stop, I32), 0)
    return computed(frame, lambda _, __, indices: indices[0], [], [length], is_pointwise=True)
