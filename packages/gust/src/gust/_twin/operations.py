"""Primitives on Python numbers."""

import ast
from collections.abc import Sequence

from gust._twin.syntax import call
from gust._twin.writer import Writer
from gust_macros import primitives as p
from gust_macros.primitives import Primitive

# The primitives that Python has an operator for. The others call their `host`.
_OPERATORS: dict[Primitive, ast.operator | ast.unaryop | ast.cmpop] = {
    p.add: ast.Add(),
    p.subtract: ast.Sub(),
    p.multiply: ast.Mult(),
    p.negate: ast.USub(),
    p.quotient: ast.FloorDiv(),
    p.remainder: ast.Mod(),
    p.bit_and: ast.BitAnd(),
    p.bit_or: ast.BitOr(),
    p.bit_xor: ast.BitXor(),
    p.invert: ast.Invert(),
    p.logical_not: ast.Not(),
    p.shift_left: ast.LShift(),
    p.shift_right: ast.RShift(),
    p.less: ast.Lt(),
    p.less_equal: ast.LtE(),
    p.greater: ast.Gt(),
    p.greater_equal: ast.GtE(),
    p.equal: ast.Eq(),
    p.not_equal: ast.NotEq(),
}
# The result of these already fits the operands' type.
EXACT = {p.quotient, p.remainder, p.bit_and, p.bit_or, p.bit_xor, p.shift_right, p.minimum, p.maximum, p.keep}
# On integers these commute with wrapping, so a chain of them wraps once, at its end.
MODULAR = {p.add, p.subtract, p.multiply, p.negate, p.invert}


def apply(out: Writer, primitive: Primitive, operands: Sequence[ast.expr]) -> ast.expr:
    """The result is not yet wrapped or rounded."""
    match _OPERATORS.get(primitive):
        case ast.operator() as operator:
            return ast.BinOp(operands[0], operator, operands[1])
        case ast.unaryop() as operator:
            return ast.UnaryOp(operator, operands[0])
        case ast.cmpop() as operator:
            return ast.Compare(operands[0], [operator], [operands[1]])
    return call(out.unit.refer(primitive.host), *operands)
