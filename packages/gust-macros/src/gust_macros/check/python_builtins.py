"""Python's own functions whose meaning is more than that of one library builtin."""

import ast
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from gust_macros import primitives as p
from gust_macros.check.access import shape_of
from gust_macros.check.build import apply, convert, logical, scalar
from gust_macros.check.builtins import call_alias
from gust_macros.check.calls import form, special
from gust_macros.check.comparisons import truth
from gust_macros.check.comprehensions import spread
from gust_macros.check.conversions import concrete, items_of
from gust_macros.check.frame import Frame
from gust_macros.check.operators import ADD, OPERATORS, binary
from gust_macros.check.values import NONE, Items, Ref, Static, Value, describe, is_none, is_number
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import Primitive
from gust_macros.tree import Expr, Pass
from gust_macros.types import BOOL, F64, I32, I64, Array, Tuple, Vector, parts

# Longer arrays are better served by a loop than by unrolled code.
_MAX_UNROLLED = 64
_ZERO = Static(0)


@form(len)
def _len(frame: Frame, items: Value, /) -> Value:
    match items:
        case Ref():
            return shape_of(items)[0]
        case Items():
            return Static(len(items.values))
        case Static(value=thing) if hasattr(thing, "__len__") and not isinstance(thing, type | dict | set):
            return Static(len(thing))
        case Expr(type=Vector() | Array() | Tuple() as of):
            return Static(len(parts(of)))
    raise Refusal(
        Code.ARGUMENTS, f"{describe(items)} has no length", "use `len` on a buffer, an array or a tuple"
    )


def _few_items(frame: Frame, name: str, value: Value) -> Sequence[Value]:
    items = items_of(frame, value)
    if not items or len(items) > _MAX_UNROLLED:
        cause = f"`{name}` takes a vector, tuple or array of 1 to {_MAX_UNROLLED} items, not {describe(value)}"
        raise Refusal(Code.ARGUMENTS, cause, "write a `for` loop")
    return items


def _extreme(function: Callable[..., Any], frame: Frame, first: Value, /, *rest: Value) -> Value:
    best, *others = [first, *rest] if rest else _few_items(frame, function.__name__, first)
    for other in others:
        best = call_alias(frame, function, [best, other])
        best = frame.share(best) if len(others) > 1 else best
    return best


form(min)(partial(_extreme, min))
form(max)(partial(_extreme, max))


@special(tuple, list)
def _sequence(frame: Frame, node: ast.Call) -> Value:
    function = frame.evaluate(node.func)
    if len(node.args) != 1 or node.keywords:
        raise Refusal(Code.ARGUMENTS, f"{describe(function)} takes one argument", "write `(x, y)` or `[x, y]`")
    is_list = isinstance(function, Static) and function.value is list
    return Items(tuple(spread(frame, [ast.Starred(node.args[0], ast.Load())])), is_list)


@form(sum)
def _sum(frame: Frame, items: Value, /, start: Value = _ZERO) -> Value:
    return reduce(partial(binary, frame, ADD), _few_items(frame, "sum", items), start)


@form(any)
def _any(frame: Frame, items: Value, /) -> Value:
    return logical("or", *(truth(frame, item) for item in _few_items(frame, "any", items)))


@form(all)
def _all(frame: Frame, items: Value, /) -> Value:
    return logical("and", *(truth(frame, item) for item in _few_items(frame, "all", items)))


@form(divmod)
def _divmod(frame: Frame, a: Value, b: Value, /) -> Value:
    a, b = (frame.share(value) if isinstance(value, Expr) else value for value in (a, b))
    return Items(tuple(binary(frame, OPERATORS[op], a, b) for op in (ast.FloorDiv, ast.Mod)))


@form(pow)
def _pow(frame: Frame, base: Value, exp: Value) -> Value:
    return binary(frame, OPERATORS[ast.Pow], base, exp)


def _to_integer(primitive: Primitive, frame: Frame, x: Value, /) -> Value:
    if not is_number(x):
        remedy = "`gust.floor`, `gust.ceil`, `gust.trunc` and `gust.rint` take vectors, and give floats"
        raise Refusal(Code.ARGUMENTS, f"this rounds one number, not {describe(x)}", remedy)
    expr = concrete(frame, x)
    if scalar(expr).kind == "float":
        return convert(apply(primitive, expr), I64 if expr.type == F64 else I32)
    return convert(expr, I32) if expr.type == BOOL else expr


form(math.floor)(partial(_to_integer, p.floor))
form(math.ceil)(partial(_to_integer, p.ceil))
form(math.trunc)(partial(_to_integer, p.trunc))


@form(round)
def _round(frame: Frame, number: Value, ndigits: Value = NONE) -> Value:
    if not is_none(ndigits):
        raise Refusal(Code.ARGUMENTS, "`round` cannot take a number of digits", "write `round(x * 100) / 100`")
    return _to_integer(p.round_even, frame, number)


@form(breakpoint)
def _breakpoint(frame: Frame) -> Value:
    frame.emit(Pass(frame.location, breaks=True))
    return NONE
