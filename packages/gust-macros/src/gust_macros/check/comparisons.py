"""Truth and comparison of values, with Python's meaning."""

import ast
import operator
from typing import Any

from gust_macros import primitives as p
from gust_macros.check import complex_numbers
from gust_macros.check.conversions import (
    coerce,
    common_scalar,
    complex_parts,
    expand,
    holds,
    items_of,
    narrowed,
    parts_of,
)
from gust_macros.check.frame import Frame
from gust_macros.check.operators import bad_operands, fold
from gust_macros.check.small import is_packed, narrowed_for
from gust_macros.check.special_methods import call_special
from gust_macros.check.values import (
    Items,
    Ref,
    Static,
    Value,
    View,
    describe,
    is_any_number,
    is_ndarray,
    is_none,
    is_number,
)
from gust_macros.check.views.elementwise import is_array, pointwise
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import Primitive
from gust_macros.tree import Expr
from gust_macros.tree.build import FALSE, apply, choose, constant, convert, logical, negation, part, plain
from gust_macros.types import (
    BOOL,
    F32,
    F64,
    I32,
    Complex,
    Number,
    Option,
    Result,
    Scalar,
    Struct,
    Tuple,
    Vector,
)

_METHODS: dict[type, tuple[str, str]] = {
    ast.Lt: ("__lt__", "__gt__"),
    ast.LtE: ("__le__", "__ge__"),
    ast.Gt: ("__gt__", "__lt__"),
    ast.GtE: ("__ge__", "__le__"),
}
_ORDER: dict[type, tuple[str, Primitive]] = {
    ast.Lt: ("<", p.less),
    ast.LtE: ("<=", p.less_equal),
    ast.Gt: (">", p.greater),
    ast.GtE: (">=", p.greater_equal),
    ast.Eq: ("==", p.equal),
    ast.NotEq: ("!=", p.not_equal),
}


def truth(frame: Frame, value: Value) -> Expr:
    if isinstance(value, Static) and (known := frame.captures.ask(frame, "truth", _truth, value)) is not None:
        return constant(BOOL, known)
    if isinstance(value, Expr):
        if isinstance(value.type, Scalar):
            return value if value.type == BOOL else apply(p.not_equal, value, 0)
        if isinstance(value.type, Complex):
            return logical("or", *(truth(frame, each) for each in parts_of(frame, value)))
        if isinstance(value.type, Option):
            present, inner = parts_of(frame, value)
            return logical("and", present, truth(frame, inner)) if isinstance(inner.type, Number) else present
    if isinstance(value, View):
        raise _ambiguous(value)
    is_result = isinstance(value, Expr) and isinstance(value.type, Result)
    remedy = "call `is_ok()`" if is_result else "compare a number, as in `v.x != 0` or `len(a) > 0`"
    raise Refusal(Code.OPERAND, f"{describe(value)} is neither true nor false", remedy)


def _truth(thing: object) -> bool | None:
    is_plain = type(thing).__module__ in ("builtins", "enum") and not isinstance(thing, dict | set | bytearray)
    return bool(thing) if is_plain else None


def compare(frame: Frame, op: ast.cmpop, left: Value, right: Value) -> Expr:
    match op:
        case ast.Is() | ast.IsNot():
            test = _identical(frame, left, right)
        case ast.In() | ast.NotIn():
            test = _contains(frame, right, left)
        case _:
            return _ordered(frame, type(op), left, right)
    return negation(test) if isinstance(op, ast.IsNot | ast.NotIn) else test


def compare_arrays(frame: Frame, op: ast.cmpop, left: Value, right: Value) -> View | None:
    """None unless this gives a bool for each element."""
    if type(op) not in _ORDER:
        return None
    if not (is_array(left) or is_array(right)):
        if not _is_by_component(type(op), left, right):
            return None
        left, right = narrowed_for([left, right])
    if isinstance(op, ast.Eq | ast.NotEq) and not any(_is_numpys(v) or is_any_number(v) for v in (left, right)):
        return None
    return pointwise(frame, lambda frame, a, b: compare(frame, op, a, b), left, right)


def _is_by_component(op: type, left: Value, right: Value) -> bool:
    """`==` compares two vectors whole, and a vector with a number component by component."""
    if is_packed(left) and is_packed(right):
        return op not in (ast.Eq, ast.NotEq)
    return (is_packed(left) and is_number(right)) or (is_number(left) and is_packed(right))


def _is_numpys(value: Value) -> bool:
    if isinstance(value, Expr):
        return getattr(value.type, "kind", None) == "numpy"
    return isinstance(value, View | Ref) and is_array(value)


def _ambiguous(value: Value) -> Refusal:
    cause = f"{describe(value)} gives a truth for each element, where one is needed"
    return Refusal(
        Code.OPERAND, cause, "reduce it, as in `(a > b).any()` or `(a == b).all()`, or use `len(a) > 0`"
    )


def equals(frame: Frame, left: Value, right: Value) -> Expr:
    return _ordered(frame, ast.Eq, left, right)


def _ordered(frame: Frame, op: type, left: Value, right: Value) -> Expr:
    symbol, primitive = _ORDER[op]
    if (
        isinstance(left, Static)
        and isinstance(right, Static)
        and not any(is_ndarray(v.value) for v in (left, right))
    ):

        def answer(a: Any, b: Any) -> bool:
            return fold(lambda: bool(primitive.host(a, b))).value is True

        return constant(BOOL, frame.captures.ask(frame, symbol, answer, left, right))
    if op in _METHODS:
        own, mirrored = _METHODS[op]
        if found := call_special(frame, left, own, right) or call_special(frame, right, mirrored, left):
            return coerce(frame, found, BOOL)
    if is_number(left) and is_number(right):
        return _numbers(frame, primitive, left, right)
    if complex_numbers.are_complex(left, right):
        if symbol not in ("==", "!="):
            cause = f"complex numbers have no order, so `{symbol}` cannot take them"
            raise Refusal(Code.OPERAND, cause, complex_numbers.REAL_INSTEAD)
        left, right = (frame.share(each) if isinstance(each, Expr) else each for each in (left, right))
        pairs = zip(complex_parts(left), complex_parts(right), strict=True)
        return logical("and" if symbol == "==" else "or", *(_ordered(frame, op, *pair) for pair in pairs))
    for operand in filter(_is_numpys, (left, right)):
        raise _ambiguous(operand)
    if _is_by_component(op, left, right):
        raise _ambiguous(left if is_packed(left) else right)
    if symbol not in ("==", "!="):
        if not (is_tuple(frame, left) and is_tuple(frame, right)):
            raise bad_operands(frame, symbol, left, right)
        return _tuples(frame, op, left, right)
    test = (
        _identical(frame, left, right)
        if is_none(left) or is_none(right)
        else _equal_parts(frame, symbol, left, right)
    )
    return test if symbol == "==" else negation(test)


def is_tuple(frame: Frame, value: Value) -> bool:
    return _kind(frame, value) == "tuple"


def _tuples(frame: Frame, op: type, left: Value, right: Value) -> Expr:
    """The first items that differ decide, and else the lengths."""
    ones, others = (items_of(frame, frame.hold(side)) or () for side in (left, right))
    test: Expr = constant(BOOL, _ORDER[op][1].host(len(ones), len(others)))
    for one, other in reversed(list(zip(ones, others, strict=False))):
        test = choose(equals(frame, one, other), test, _ordered(frame, op, one, other))
    return test


def _numbers(frame: Frame, primitive: Primitive, left: Value, right: Value) -> Expr:
    # As in NumPy, `x == limit` holds for an f32 that was given that limit.
    if {getattr(left, "type", None), getattr(right, "type", None)} == {F32, F64}:
        left, right = narrowed(left), narrowed(right)
    if isinstance(left, Expr) and isinstance(right, Expr) and not frame.pliable & {left, right}:
        a, b = left.type, right.type
        if isinstance(a, Scalar) and isinstance(b, Scalar) and _cannot_mix(a, b):
            # A negative number is below every unsigned one; the rest compare as unsigned.
            left, right, flipped = frame.share(left), frame.share(right), b.kind == "int"
            unsigned = a if flipped else b
            if_negative = constant(BOOL, primitive.host(0, -1) if flipped else primitive.host(-1, 0))
            otherwise = apply(primitive, convert(left, unsigned), convert(right, unsigned))
            return choose(apply(p.less, right if flipped else left, 0), if_negative, otherwise)
    of = plain(common_scalar(frame, [left, right]))
    of = of if of.kind in primitive.kinds else I32
    return apply(primitive, coerce(frame, left, of), coerce(frame, right, of))


def _cannot_mix(a: Scalar, b: Scalar) -> bool:
    return a.is_integer and b.is_integer and not holds(a, b) and not holds(b, a)


def _equal_parts(frame: Frame, symbol: str, left: Value, right: Value) -> Expr:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Expr) and isinstance(one.type, Option | Result):
            # The side that is not in use is always zero, so these compare like any struct.
            left, right = one, coerce(frame, other, one.type)
            break
    if (
        isinstance(left, Expr)
        and isinstance(right, Expr)
        and isinstance(left.type, Struct)
        and left.type == right.type
    ):
        if left.type.origin and frame.captures.has_own_equality(left.type.origin):
            cause = f"`{left.type}` has its own idea of equality, which `{symbol}` cannot use in a kernel"
            raise Refusal(Code.OPERAND, cause, "compare the fields, or call a method")
        pairs: list[tuple[Value, Value]] = list(zip(parts_of(frame, left), parts_of(frame, right), strict=True))
    elif (
        _kind(frame, left) == _kind(frame, right)
        and (a := items_of(frame, left))
        and (b := items_of(frame, right))
    ):
        if len(a) != len(b):
            raise bad_operands(frame, symbol, left, right)
        pairs = list(zip(a, b, strict=True))
    else:
        raise bad_operands(frame, symbol, left, right)
    return logical("and", *(equals(frame, *pair) for pair in pairs))


def _kind(frame: Frame, value: Value) -> str:
    """Python finds a tuple equal to no list and no vector, whatever they hold."""
    value = expand(frame, value)
    if isinstance(value, Items):
        return "list" if value.is_list else "tuple"
    of = value.type if isinstance(value, Expr) else None
    return "tuple" if isinstance(of, Tuple) else "vector" if isinstance(of, Vector) else "list"


def _identical(frame: Frame, left: Value, right: Value) -> Expr:
    if isinstance(left, Static) and isinstance(right, Static):
        return constant(BOOL, frame.captures.ask(frame, "is", operator.is_, left, right))
    if is_none(left) or is_none(right):
        other = right if is_none(left) else left
        return negation(part(other, 0)) if isinstance(other, Expr) and isinstance(other.type, Option) else FALSE
    enums = {getattr(getattr(side, "type", None), "enum", None) for side in (left, right)}
    if isinstance(left, Expr) and isinstance(right, Expr) and len(enums) == 1 and None not in enums:
        return apply(p.equal, left, right)
    raise Refusal(Code.OPERAND, "`is` compares with None or an enum's member", "use `==`")


def _contains(frame: Frame, container: Value, item: Value) -> Expr:
    if found := call_special(frame, container, "__contains__", item):
        return coerce(frame, found, BOOL)
    options = None if isinstance(container, Ref) else items_of(frame, container)
    if options is None:
        remedy = "use a tuple, as in `x in (1, 2)`, a comparison such as `0 <= x < n`, or a `for` loop"
        raise Refusal(Code.OPERAND, f"`in` cannot search {describe(container)}", remedy)
    item = frame.share(item) if isinstance(item, Expr) else item
    return logical("or", *(equals(frame, item, option) for option in options))
