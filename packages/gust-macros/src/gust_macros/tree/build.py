"""Makes expression nodes, and folds those whose operands are constants."""

import math
import struct
from dataclasses import replace
from typing import Any, Literal

from gust_macros import bfloat, primitives
from gust_macros.primitives import Primitive
from gust_macros.tree import (
    Apply,
    Conditional,
    Constant,
    Construct,
    Convert,
    Element,
    Expr,
    Hole,
    Local,
    Logical,
    Part,
    Splat,
    Zero,
    root,
)
from gust_macros.types import BF16, BOOL, I32, Scalar, Struct, Type

TRUE, FALSE = Constant(BOOL, True), Constant(BOOL, False)
# These round as the device does, or exist to stop folding.
_UNFOLDED = (primitives.fma, primitives.keep)


def constant(of: Scalar, value: Any) -> Constant:
    """Converts as `Convert` does."""
    if of.kind == "bool":
        return TRUE if value else FALSE
    if of == BF16:
        return Constant(of, bfloat.rounded(value))
    if of.kind == "float":
        try:
            return Constant(of, struct.unpack("<" + of.code, struct.pack("<" + of.code, value))[0])
        except (OverflowError, struct.error):
            return Constant(of, math.inf if value > 0 else -math.inf)
    low, high = of.bounds
    if isinstance(value, float):
        return Constant(of, 0 if math.isnan(value) else int(min(max(value, low), high)))
    return Constant(of, (int(value) - low) % (1 << of.bits) + low)


def zero(of: Type) -> Expr:
    return constant(of, 0) if isinstance(of, Scalar) else Zero(of)


def scalar(expr: Expr) -> Scalar:
    assert isinstance(expr.type, Scalar)
    return expr.type


def plain(of: Scalar) -> Scalar:
    """The type of arithmetic on a scalar: an enum's is i32."""
    return replace(of, enum=None) if of.enum else of


def apply(primitive: Primitive, first: Expr, *rest: Expr | int | float) -> Expr:
    """A bare number among `rest` takes the type of `first`."""
    operands = (first, *(r if isinstance(r, Expr) else constant(scalar(first), r) for r in rest))
    of = BOOL if primitive.gives_bool else first.type
    if not isinstance(of, Scalar):
        return Apply(of, primitive, operands)
    values = [operand.value for operand in operands if isinstance(operand, Constant)]
    if len(values) == len(operands) and primitive not in _UNFOLDED:
        try:
            return constant(plain(of), primitive.host(*values))
        except ArithmeticError:
            pass
    return Apply(plain(of), primitive, operands)


def convert(expr: Expr, to: Scalar) -> Expr:
    if isinstance(expr, Constant):
        return constant(to, expr.value)
    return expr if expr.type == to else Convert(to, expr)


def negation(test: Expr) -> Expr:
    if isinstance(test, Apply) and test.primitive is primitives.logical_not:
        return test.operands[0]
    return apply(primitives.logical_not, test)


def logical(operator: Literal["and", "or"], *tests: Expr) -> Expr:
    """A balanced tree, so that a long chain stays shallow."""
    if len(tests) < 2:
        return tests[0] if tests else constant(BOOL, operator == "and")
    half = len(tests) // 2
    left, right = logical(operator, *tests[:half]), logical(operator, *tests[half:])
    if isinstance(left, Constant):
        return right if left.value == (operator == "and") else left
    if isinstance(right, Constant) and right.value == (operator == "and"):
        return left
    return Logical(BOOL, operator, left, right)


def choose(test: Expr, then: Expr, otherwise: Expr) -> Expr:
    if isinstance(test, Constant):
        return then if test.value else otherwise
    if then.type == BOOL and isinstance(then, Constant) and then.value:
        return logical("or", test, otherwise)
    if then.type == BOOL and isinstance(otherwise, Constant) and not otherwise.value:
        return logical("and", test, then)
    return Conditional(then.type, test, then, otherwise)


def part(base: Expr, index: int) -> Expr:
    assert not isinstance(base.type, Scalar)
    of = base.type.fields[index].type if isinstance(base.type, Struct) else base.type.element
    match base:
        case Construct():
            return base.operands[index]
        case Splat():
            return base.operand
        case Zero():
            return zero(of)
    return Part(of, base, index)


def bad_index(of: Type, name: str) -> tuple[str | Hole, ...]:
    """The message for an index of this type that is out of range."""
    subject = f"`{name}`" if name else "an array"
    return "index ", Hole(of), f" is out of range for {subject}, of length ", Hole(I32)


def is_place(expr: Expr) -> bool:
    return isinstance(root(expr), Local | Element)
