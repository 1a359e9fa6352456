"""Scalar arithmetic, conversions and builtins. In the user's functions they are watched for differences."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from gust._twin import operations
from gust._twin.differences import Line
from gust._twin.syntax import between, call, constant, negation
from gust._twin.writer import Writer
from gust._types.scalars import convert
from gust_macros import primitives as p
from gust_macros import tree, types
from gust_macros.tree import Expr, Function, Location
from gust_macros.tree.build import scalar
from gust_macros.types import U32, Scalar

# These mean their integers to wrap, and their floats to follow NumPy.
_OUR_PACKAGES = ("gust", "gust_macros", "gust_algo", "gust_array")
# `abs` of the least integer wraps, and still has the bits that these count.
_OF_BITS = ("count_ones", "leading_zeros", "trailing_zeros")
_BITWISE = {p.bit_and, p.bit_or, p.bit_xor}
_POLES = {p.divide, p.sqrt, p.rsqrt}
_GROWING = {p.add, p.subtract, p.multiply, p.fma}


class Lower(Protocol):
    def __call__(self, node: Expr, *, wrapped: bool = True) -> ast.expr: ...


def _is_users(function: Function) -> bool:
    module = getattr(function.origin, "__globals__", {}).get("__name__", "gust")
    return function.origin is not None and str(module).partition(".")[0] not in _OUR_PACKAGES


def _rounded_integer(node: Expr) -> Expr | None:
    """The integer, if this makes a float of one and the text does not say which float."""
    is_implied = isinstance(node, tree.Convert) and not node.is_asked and scalar(node).kind == "float"
    return (
        node.operand
        if isinstance(node, tree.Convert) and is_implied and scalar(node.operand).is_integer
        else None
    )


class Arithmetic:
    def __init__(self, out: Writer, function: Function, value: Lower) -> None:
        self._out, self._refer, self._value = out, out.unit.refer, value
        self._filename, self._watches = function.location.filename, _is_users(function)

    def _report(self, method: str, *arguments: ast.expr) -> ast.expr:
        location = Location(self._filename, self._out.lineno)
        line = self._out.unit.lines.setdefault(location, Line(location))
        return call(self._refer(getattr(line, method)), *arguments)

    def apply(self, node: tree.Apply, wrapped: bool) -> ast.expr:
        of, primitive = scalar(node), node.primitive
        if self._watches and of.is_integer:
            return self._watched_integers(node, wrapped)
        if self._watches and primitive.gives_bool and any(map(_rounded_integer, node.operands)):
            exact = [self._value(_rounded_integer(operand) or operand) for operand in node.operands]
            return self._report("compare", self._refer(primitive), self._refer(node.operands[0].type), *exact)
        if self._watches and of.kind == "float" and primitive not in operations.EXACT:
            return self._watched_floats(node)
        modular = of.is_integer and primitive in operations.MODULAR
        operands = [self._value(operand, wrapped=not modular) for operand in node.operands]
        result = operations.apply(self._out, primitive, operands)
        if primitive in operations.EXACT or (modular and not wrapped):
            return result
        return self._out.fit(result, of)

    def _watched_integers(self, node: tree.Apply, wrapped: bool) -> ast.expr:
        """A chain is worked out exactly, so one that wraps on the way to the right result gets no warning."""
        of, primitive = scalar(node), node.primitive
        modular = primitive in operations.MODULAR or primitive in _BITWISE or primitive is p.shift_left
        operands = [self._value(node.operands[0], wrapped=not modular)]
        if primitive in (p.shift_left, p.shift_right):
            operands.append(self._count(node.operands[1], of))
        else:
            operands += (self._value(operand, wrapped=not modular) for operand in node.operands[1:])
        result = operations.apply(self._out, primitive, operands)
        if node.is_asked:
            return self._out.fit(result, of)
        if not wrapped if modular else primitive in operations.EXACT:
            return result
        return self.fit(result, of)

    def _count(self, node: Expr, of: Scalar) -> ast.expr:
        """The checker has masked a count that is no constant."""
        if not (isinstance(node, tree.Apply) and node.primitive is p.bit_and):
            return self._value(node)
        given = node.operands[0]
        is_implied = isinstance(given, tree.Convert) and not given.is_asked and scalar(given.operand).is_integer
        count = self._out.once(
            self._value(given.operand if isinstance(given, tree.Convert) and is_implied else given)
        )
        bits = constant(of.bits)
        return ast.IfExp(between(0, count, bits), count, self._report("shift", count, bits))

    def _watched_floats(self, node: tree.Apply) -> ast.expr:
        of, primitive = scalar(node), node.primitive
        operands = []
        for operand in node.operands:
            integer = _rounded_integer(operand)
            # A hash is scaled to a fraction so, and its low bits are not wanted.
            if integer and integer.type == U32 and primitive in (p.multiply, p.divide):
                operands.append(self._out.fit(self._value(integer), of))
            else:
                operands.append(self._value(operand))
        # Python's own sums and products overflow to infinity too, but only past an f64.
        if primitive not in _POLES and (primitive not in _GROWING or of.bits == 64):
            return self._out.fit(operations.apply(self._out, primitive, operands), of)
        operands = list(map(self._repeatable, operands))
        result = self._out.fit(operations.apply(self._out, primitive, operands), of)
        return self._finite(primitive.name, of, result, operands)

    def _repeatable(self, value: ast.expr) -> ast.expr:
        is_load = isinstance(value, ast.Subscript) and isinstance(value.value, ast.Name)
        return value if is_load else self._out.once(value)

    def _finite(self, name: str, of: Scalar, result: ast.expr, operands: Sequence[ast.expr]) -> ast.expr:
        is_finite = ast.Compare(constant(-math.inf), [ast.Lt(), ast.Lt()], [result, constant(math.inf)])
        report = self._report("check_finite", constant(name), self._refer(of), result, *operands)
        self._out.emit(ast.If(negation(is_finite), [ast.Expr(report)], []))
        return result

    def fit(self, value: ast.expr, to: Scalar) -> ast.expr:
        """An unsigned integer is meant to wrap, and a signed one is not."""
        if not self._watches or to.kind != "int":
            return self._out.fit(value, to)
        value, (low, high) = self._out.once(value), to.bounds
        return ast.IfExp(
            between(low, value, constant(high + 1)), value, self._report("wrap", value, self._refer(to))
        )

    def convert(self, node: tree.Convert) -> ast.expr:
        source, to = scalar(node.operand), scalar(node)
        # An unsigned integer, as for a texel, and a storage type are meant to take what they can of a value.
        watches = self._watches and not node.is_asked and to.kind != "uint" and not to.is_narrow
        if self._watches and to.enum:
            return self._report("member", self._value(node.operand), self._refer(to))
        if source.is_integer and to.is_integer:
            return self._between_integers(node, watches)
        operand = self._value(node.operand)
        if source.kind == "float" and to.is_integer:
            operand, (low, high) = self._out.once(operand), to.bounds
            slow = (
                self._report("saturate", operand, self._refer(to))
                if watches
                else call(self._refer(convert), operand, self._refer(to))
            )
            return ast.IfExp(between(low, operand, constant(high)), call(self._refer(int), operand), slow)
        if watches and source.is_integer and to.bits < 64:
            operand = self._out.once(operand)
            exact_up_to = 1 << (24 if to.bits == 32 else 11)
            is_exact = between(-exact_up_to, operand, constant(exact_up_to))
            return ast.IfExp(
                is_exact, call(self._refer(float), operand), self._report("round", operand, self._refer(to))
            )
        if source.is_integer and source.words > 1 and to.kind == "float":
            # A store would round twice, first to f64.
            return call(self._refer(convert), operand, self._refer(to))
        if watches and source.kind == "float" and to.bits < source.bits:
            operand = self._repeatable(operand)
            return self._finite(to.name, to, self._out.fit(operand, to), [operand])
        return self._out.fit(operand, to)

    def _between_integers(self, node: tree.Convert, watches: bool) -> ast.expr:
        source, to, operand = scalar(node.operand), scalar(node), node.operand
        if watches and isinstance(operand, tree.Call) and _builtin_name(operand.function) == "pow":
            # The checker works out a signed power with a constant exponent as an unsigned one.
            first = operand.arguments[0]
            if isinstance(first, tree.Convert) and first.operand.type == to and not first.is_asked:
                base, exponent = self._out.once(self._value(first.operand)), self._value(operand.arguments[1])
                result = self._out.fit(self._value(operand), to)
                return self._report("power", result, base, exponent, self._refer(to))
        value = self._value(operand, wrapped=watches or to.bits > source.bits)
        return self.fit(value, to) if watches else self._out.fit(value, to)

    def call(self, function: Function, arguments: Sequence[Expr]) -> ast.expr:
        builtin, of, name = function.builtin, function.result, _builtin_name(function)
        is_wrapping = name.startswith("wrapping_")
        if name in _OF_BITS and isinstance(first := arguments[0], tree.Apply) and first.primitive is p.absolute:
            arguments = [replace(first, is_asked=True)]
        values = [self._value(argument, wrapped=not is_wrapping) for argument in arguments]
        leaf = next(iter(types.leaves(of))) if of else None
        watches = self._watches and bool(name) and not is_wrapping and name != "keep"
        if watches and leaf and (leaf.kind == "float" or name == "pow"):
            values = list(map(self._out.once, values))
        if builtin and builtin.host and isinstance(of, Scalar):
            result = call(self._refer(builtin.host), *values)
            result = self.fit(result, of) if watches else self._out.fit(result, of)
        else:
            self._out.unit.called.add(function)
            result = call(self._out.unit.member(function), *values)
        if not (watches and leaf):
            return result
        if name == "pow" and leaf.kind == "int":
            return self._report("power", result, *values, self._refer(of))
        if leaf.kind != "float":
            return result
        result = self._repeatable(result)
        if isinstance(of, Scalar):
            return self._finite(name, of, result, values)
        self._out.emit(
            ast.Expr(self._report("check_finite", constant(name), self._refer(leaf), result, *values))
        )
        return result


def _builtin_name(function: Function) -> str:
    return function.builtin.name if function.builtin and not function.foreign else ""
