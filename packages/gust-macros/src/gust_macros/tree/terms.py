"""Expressions with Python's operators, so that a pass can write `a.x + b.x < a.x`.

Each operator is the primitive of that name. Nothing is converted, but a bare number takes the other's type.
"""

from collections.abc import Callable
from typing import TypeAlias

from gust_macros import primitives as p
from gust_macros.primitives import Primitive
from gust_macros.tree import build
from gust_macros.tree.nodes import Bitcast, Construct, Expr, Local, Variable
from gust_macros.types import Scalar, Type, parts

Operand: TypeAlias = "Term | int | float"


def _binary(primitive: Primitive) -> Callable[["Term", Operand], "Term"]:
    return lambda self, other: self.apply(primitive, other)


def _reflected(primitive: Primitive) -> Callable[["Term", int | float], "Term"]:
    return lambda self, other: Term(as_expr(other, self.type)).apply(primitive, self)


class Term:
    def __init__(self, expr: Expr) -> None:
        self.expr, self.type = expr, expr.type

    @property
    def variable(self) -> Variable:
        assert isinstance(self.expr, Local)
        return self.expr.variable

    def apply(self, primitive: Primitive, *others: Operand) -> "Term":
        return Term(build.apply(primitive, self.expr, *(as_expr(other, self.type) for other in others)))

    __add__, __sub__, __mul__, __truediv__ = map(_binary, (p.add, p.subtract, p.multiply, p.divide))
    __radd__, __rsub__, __rmul__ = map(_reflected, (p.add, p.subtract, p.multiply))
    __and__, __or__, __xor__ = map(_binary, (p.bit_and, p.bit_or, p.bit_xor))
    __lshift__, __rshift__ = map(_binary, (p.shift_left, p.shift_right))
    __lt__, __le__, __gt__, __ge__ = map(_binary, (p.less, p.less_equal, p.greater, p.greater_equal))
    equals, differs_from = map(_binary, (p.equal, p.not_equal))

    def __neg__(self) -> "Term":
        return self.apply(p.negate)

    def __invert__(self) -> "Term":
        """On a bool, `not`."""
        is_bool = build.scalar(self.expr).kind == "bool"
        return Term(build.negation(self.expr)) if is_bool else self.apply(p.invert)

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until its kernel runs; use `when`, `choose`, `both` or `either`")

    def __getitem__(self, index: int) -> "Term":
        return Term(build.part(self.expr, index))

    @property
    def x(self) -> "Term":
        return self[0]

    @property
    def y(self) -> "Term":
        return self[1]

    def to(self, of: Scalar) -> "Term":
        return Term(build.convert(self.expr, of))

    def bits_as(self, of: Type) -> "Term":
        return Term(Bitcast(of, self.expr))

    def both(self, other: "Term") -> "Term":
        return Term(build.logical("and", self.expr, other.expr))

    def either(self, other: "Term") -> "Term":
        return Term(build.logical("or", self.expr, other.expr))

    def choose(self, then: "Term", otherwise: Operand) -> "Term":
        return Term(build.choose(self.expr, then.expr, as_expr(otherwise, then.type)))


def as_expr(operand: Operand, of: Type) -> Expr:
    """`of` is the type that a bare number takes."""
    if isinstance(operand, Term):
        return operand.expr
    assert isinstance(of, Scalar)
    return build.constant(of, operand)


def make(of: Type, *operands: Operand) -> Term:
    """A constant from its number, or an aggregate from its direct parts."""
    if isinstance(of, Scalar):
        return Term(as_expr(operands[0], of))
    return Term(Construct(of, tuple(as_expr(*pair) for pair in zip(operands, parts(of), strict=True))))
