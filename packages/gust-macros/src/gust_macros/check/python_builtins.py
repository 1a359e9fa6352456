"""Python's own functions whose meaning is more than that of one library builtin."""

import ast
import math
from functools import partial
from itertools import dropwhile

from gust_macros import primitives as p
from gust_macros.check.access import shape_of
from gust_macros.check.calls import form, special
from gust_macros.check.comprehensions import spread
from gust_macros.check.conversions import fields_in, is_named_tuple, lifted, record_class
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.math_functions import round_to_digits
from gust_macros.check.operators import OPERATORS, binary
from gust_macros.check.special_methods import call_special, on_the_device
from gust_macros.check.values import (
    NONE,
    Bundle,
    Items,
    Ref,
    Static,
    Value,
    View,
    class_of,
    describe,
    is_none,
    is_number,
)
from gust_macros.check.variables import read_variable
from gust_macros.diagnostics import Code, Refusal
from gust_macros.plain import is_plain_function
from gust_macros.primitives import Primitive
from gust_macros.syntax import syntax_of
from gust_macros.tree import Expr, Pass
from gust_macros.tree.build import apply, convert, scalar
from gust_macros.types import BOOL, F64, I32, I64, WEAK_I64, Array, Scalar, Tuple, Vector, parts


@form(len)
def _len(frame: Frame, items: Value, /) -> Value:
    own = on_the_device if isinstance(items, Static) else call_special
    if length := own(frame, items, "__len__"):  # type: ignore[arg-type]
        return length
    match items:
        case Ref() | View():
            return shape_of(items)[0]
        case Items():
            return Static(len(items.values))
        case Static() if hasattr(cls := class_of(items), "__len__") and not issubclass(cls, type | dict | set):
            return Static(frame.captures.ask(frame, "len", len, items))
        case Expr() | Bundle() if is_named_tuple(items) or getattr(items, "kind", None) is tuple:
            return Static(len(fields_in(frame, items)))
        case Expr(type=Vector() | Array() | Tuple() as of):
            return Static(len(parts(of)))
    raise Refusal(
        Code.ARGUMENTS, f"{describe(items)} has no length", "use `len` on a buffer, an array or a tuple"
    )


@special(tuple, list)
def _sequence(frame: Frame, node: ast.Call) -> Value:
    function = frame.evaluate(node.func)
    if len(node.args) != 1 or node.keywords:
        raise Refusal(Code.ARGUMENTS, f"{describe(function)} takes one argument", "write `(x, y)` or `[x, y]`")
    is_list = isinstance(function, Static) and function.value is list
    return Items(tuple(spread(frame, [ast.Starred(node.args[0], ast.Load())])), is_list)


@form(super)
def _super(frame: Frame) -> Value:
    """It has those methods of the bases that this function's text takes from it."""
    defining = lifted(frame, frame.captures.name(frame, "__class__"))
    receiver = read_variable(frame, first := [*frame.own_parameters, "self"][0], first)
    cls = record_class(receiver) or (class_of(receiver) if isinstance(receiver, Static) else object)
    bases = list(dropwhile(lambda base: base is not getattr(defining, "value", None), cls.__mro__))[1:]
    methods: dict[str, Value] = {}
    for node in syntax_of(frame.source).nodes:
        if isinstance(node, ast.Attribute) and node.value is frame.operation and bases:
            method = getattr(super(defining.value, cls), node.attr, None)  # type: ignore[union-attr]
            if is_plain_function(method) and method in [
                frame.captures.member(frame, b, node.attr) for b in bases
            ]:
                methods[node.attr] = Bundle(partial, {"function": Static(method), "0": receiver})
    return Bundle(super, methods)


@form(ord)
def _ord(frame: Frame, character: Value, /) -> Value:
    text = character.value if isinstance(character, Static) else None
    if not isinstance(text, str | bytes) or len(text) != 1:
        cause = f"`ord` takes one constant character, not {describe(character)}"
        raise Refusal(Code.ARGUMENTS, cause, 'write it as `ord("a")`; an item of `bytes` is a number already')
    return Static(ord(text))


@form(divmod)
def _divmod(frame: Frame, a: Value, b: Value, /) -> Value:
    a, b = (frame.share(value) if isinstance(value, Expr) else value for value in (a, b))
    return Items(tuple(binary(frame, OPERATORS[op], a, b) for op in (ast.FloorDiv, ast.Mod)))


@form(pow)
def _pow(frame: Frame, base: Value, exp: Value) -> Value:
    return binary(frame, OPERATORS[ast.Pow], base, exp)


def _integer_for(of: Scalar) -> Scalar:
    return I32 if of != F64 else WEAK_I64 if of.is_unstated else I64


def _to_integer(primitive: Primitive, frame: Frame, x: Value, /) -> Value:
    if not is_number(x):
        remedy = "`gust.floor`, `gust.ceil`, `gust.trunc` and `gust.rint` take vectors, and give floats"
        raise Refusal(Code.ARGUMENTS, f"this rounds one number, not {describe(x)}", remedy)
    expr = concrete(frame, x)
    if scalar(expr).kind == "float":
        return convert(apply(primitive, expr), _integer_for(scalar(expr)))
    return convert(expr, I32) if expr.type == BOOL else expr


form(math.floor)(partial(_to_integer, p.floor))
form(math.ceil)(partial(_to_integer, p.ceil))
form(math.trunc)(partial(_to_integer, p.trunc))


@form(round)
def _round(frame: Frame, number: Value, ndigits: Value = NONE) -> Value:
    if not is_none(ndigits):
        return round_to_digits(frame, number, ndigits)
    return _to_integer(p.round_even, frame, number)


@form(breakpoint)
def _breakpoint(frame: Frame) -> Value:
    frame.emit(Pass(frame.location, breaks=True))
    return NONE
