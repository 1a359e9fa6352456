"""Arithmetic with Python's meaning, on scalars, vectors and matrices."""

import ast
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from types import WrapperDescriptorType
from typing import Any

from gust_macros import primitives as p
from gust_macros.annotations import check_size
from gust_macros.check import complex_numbers
from gust_macros.check.builtins import call_alias, componentwise, vector_size
from gust_macros.check.constants import check_shift, check_wrap
from gust_macros.check.conversions import (
    coerce,
    common_scalar,
    construct,
    expand,
    is_unchecked,
    known_int,
    parts_of,
    record_class,
    retyped,
    unchecked,
)
from gust_macros.check.frame import Frame, registrar
from gust_macros.check.generic_types import is_type, optional_type
from gust_macros.check.helpers import call_helper
from gust_macros.check.inference import concrete
from gust_macros.check.small import narrowed_for
from gust_macros.check.structs import method_source
from gust_macros.check.values import (
    Items,
    Ref,
    Static,
    Value,
    View,
    describe,
    is_any_literal,
    is_any_number,
    is_complex,
    is_literal,
    is_none,
    is_number,
)
from gust_macros.check.views.elementwise import is_array, on_masks, pointwise
from gust_macros.diagnostics import Code, Refusal
from gust_macros.guards import MISSING
from gust_macros.primitives import Primitive
from gust_macros.source import Source
from gust_macros.tree import Constant, Construct, Expr, Splat
from gust_macros.tree.build import apply, constant, convert, plain, scalar
from gust_macros.types import (
    BOOL,
    F64,
    I32,
    I64,
    U32,
    U64,
    WEAK_I64,
    Array,
    Matrix,
    Scalar,
    Struct,
    Vector,
    matrix,
)

# Whole powers up to this one are multiplied out. Each product adds half an ulp of error.
_SMALL_POWER = 8
_MAX_LITERAL_BITS = 4096
_MAY_WRAP = ("+", "-", "*", "<<", "**")
# No id or length is taken to be this near the end of an i32.
_SMALL_STEP = 1024
_GROWING = (operator.pow, operator.lshift, pow, math.factorial, math.perm, math.comb)


@dataclass(frozen=True)
class Operator:
    symbol: str
    python: Callable[[Any, Any], Any]
    primitive: Primitive | None = None


OPERATORS: dict[type, Operator] = {
    ast.Add: Operator("+", operator.add, p.add),
    ast.Sub: Operator("-", operator.sub, p.subtract),
    ast.Mult: Operator("*", operator.mul, p.multiply),
    ast.Div: Operator("/", operator.truediv, p.divide),
    ast.FloorDiv: Operator("//", operator.floordiv),
    ast.Mod: Operator("%", operator.mod),
    ast.Pow: Operator("**", operator.pow),
    ast.LShift: Operator("<<", operator.lshift, p.shift_left),
    ast.RShift: Operator(">>", operator.rshift, p.shift_right),
    ast.BitAnd: Operator("&", operator.and_, p.bit_and),
    ast.BitOr: Operator("|", operator.or_, p.bit_or),
    ast.BitXor: Operator("^", operator.xor, p.bit_xor),
    ast.MatMult: Operator("@", operator.matmul),
}
_UNARY: dict[type, tuple[str, Callable[[Any], Any], Primitive | None]] = {
    ast.USub: ("-", operator.neg, p.negate),
    ast.UAdd: ("+", operator.pos, None),
    ast.Invert: ("~", operator.invert, p.invert),
}
ADD, MULTIPLY = OPERATORS[ast.Add], OPERATORS[ast.Mult]
# Operators on arrays that do not act on each element.
_OF_ARRAYS: dict[str, Callable[[Frame, Value, Value], Value]] = {}
of_arrays = registrar(_OF_ARRAYS)


def fold(function: Callable[..., Any], *literals: Any) -> Static:
    """Python works out arithmetic on literals, so the result is exact and still has no type."""
    try:
        grows = function in _GROWING and all(isinstance(n, int) for n in literals)
        if grows and literals[0].bit_length() * literals[-1] > _MAX_LITERAL_BITS:
            raise OverflowError("the result is too large")
        result = function(*literals)
    except (ArithmeticError, TypeError, ValueError) as error:
        remedy = "correct the constants; write infinity as `math.inf` and NaN as `math.nan`"
        raise Refusal(
            Code.ARITHMETIC, f"this constant cannot be worked out: {error.args[-1]}", remedy
        ) from None
    return Static(result)


def binary(frame: Frame, op: Operator, left: Value, right: Value) -> Value:
    if is_any_literal(left) and is_any_literal(right) and op.symbol != "@":
        return fold(op.python, left.value, right.value)
    if op.symbol == "|" and is_type(left) and is_none(right):
        return optional_type(frame, left)
    if (result := _overloaded(frame, op.python, left, right)) is not None:
        return result
    if not (is_number(left) and is_number(right)) and (is_array(left) or is_array(right)):
        if op.symbol in _OF_ARRAYS:
            return _OF_ARRAYS[op.symbol](frame, left, right)
        return pointwise(frame, partial(_on_elements, op), left, right)
    if complex_numbers.are_complex(left, right):
        return complex_numbers.binary(frame, op.symbol, left, right)
    if op.symbol == "@":
        return _matmul(frame, left, right)
    if is_number(left) and is_number(right):
        if op.symbol in _MAY_WRAP and _is_wide(frame, op.symbol, left, right):
            left, right = _as_long(frame, left), right if op.symbol in ("<<", "**") else _as_long(frame, right)
        result = _scalars(frame, op, left, right)
        if isinstance(result, Constant) and op.symbol in _MAY_WRAP:
            _check_constant(frame, op, left, right, result)
        if result.type == I32:
            _note_pliable(frame, op.symbol, left, right, result)
            _note_count(frame, op.symbol, left, right, result)
        return result
    left, right = narrowed_for([left, right])
    if _is_matrix(left) or _is_matrix(right):
        return _matrices(frame, op, left, right)
    if count := vector_size([left, right]):
        return _vectors(frame, op, count, left, right)
    for items, times in ((left, right), (right, left)) if op is MULTIPLY else ():
        if isinstance(items, Items) and items.is_list and (count := known_int(times)):
            if any(isinstance(item, Items) and item.is_list for item in items.values):
                cause = "in Python every row of this would be the same list"
                raise Refusal(
                    Code.ARRAY_ALIAS, cause, "make each row anew, as in `[[0.0] * n for _ in range(m)]`"
                )
            check_size(Array(I32, len(items.values) * count))
            return Items(tuple(frame.hold(item) for item in items.values) * count, is_list=True)
    raise bad_operands(frame, op.symbol, left, right)


def _check_constant(frame: Frame, op: Operator, left: Value, right: Value, result: Constant) -> None:
    a, b = known_int(left), known_int(right)
    if a is not None and b is not None and (op.python not in _GROWING or 0 <= b < scalar(result).bits):
        check_wrap(frame, op.python(a, b), result)


def _on_elements(op: Operator, frame: Frame, left: Value, right: Value) -> Value:
    return on_masks(op.python, left, right) or binary(frame, op, left, right)


def special_method(frame: Frame, value: Value, prefix: str, python: Callable[..., Any]) -> Source | None:
    """A struct's method for an operator, such as `__radd__` for the prefix "r", or None."""
    cls = (
        value.type.origin if isinstance(value, Expr) and isinstance(value.type, Struct) else record_class(value)
    )
    member = cls and frame.captures.member(frame, cls, f"__{prefix}{python.__name__.rstrip('_')}__")
    is_own = member is not MISSING and not isinstance(member, WrapperDescriptorType)
    return method_source(frame, cls, member) if cls and is_own else None


def _overloaded(frame: Frame, python: Callable[..., Any], *operands: Value) -> Value | None:
    for prefix, arguments in [("", operands), ("r", operands[::-1])][: len(operands)]:
        if source := special_method(frame, arguments[0], prefix, python):
            calls = frame.writing_calls
            result = call_helper(frame, source, arguments, {})
            if frame.writing_calls > calls:
                cause = f"`{source.function.__name__}` changes an operand"
                raise Refusal(Code.CHANGED_ARGUMENT, cause, "return a new value")
            return result
    return None


def _is_wide(frame: Frame, symbol: str, *operands: Value) -> bool:
    if frame.operation in frame.findings.wide:
        return True
    if not (frame.program.rules.is_single and frame.may_widen):
        return False
    if _is_small_step(symbol, *operands):
        return any(map(frame.counts.is_assigned, operands))  # The steps of a counter add up.
    return any(frame.counts.operations(each) is not None for each in operands)


def _is_small_step(symbol: str, *operands: Value) -> bool:
    steps = (known_int(value) for value in operands if is_literal(value))
    return symbol in ("+", "-") and any(abs(step or 0) <= _SMALL_STEP for step in steps)


def _as_long(frame: Frame, value: Value) -> Value:
    is_short = value.type == I32 if isinstance(value, Expr) else known_int(value) is not None
    return coerce(frame, value, frame.widened(WEAK_I64)) if is_short else value


def _note_count(frame: Frame, symbol: str, left: Value, right: Value, result: Expr) -> None:
    if not frame.may_widen:
        return
    may_wrap = symbol in _MAY_WRAP and not _is_small_step(symbol, left, right)
    frame.counts.derive(result, (left, right), frame.operation if may_wrap else None)
    if symbol in ("<<", "**") and is_literal(left):
        frame.counts.add_result(result, frozenset([frame.operation]))


def _note_pliable(frame: Frame, symbol: str, left: Value, right: Value, result: Expr) -> None:
    """These operators give the same bits whether they are signed or not."""
    if symbol != "<<" and symbol not in ("+", "-", "&", "|", "^"):
        return
    operands = [left] if symbol == "<<" else [left, right]
    if all(is_literal(value) or value in frame.pliable or value in frame.masks for value in operands):
        negative = symbol == "-" or any(
            value in frame.masks or (known_int(value) or 0) < 0 for value in operands
        )
        (frame.masks if negative else frame.pliable).add(result)


def bad_operands(frame: Frame, symbol: str, *operands: Value) -> Refusal:
    remedy = "use numbers, or vectors of one size"
    for operand in operands:
        if isinstance(operand, Expr) and is_unchecked(operand):
            return unchecked(operand)
        if isinstance(operand, Expr) and getattr(operand.type, "origin", None):
            remedy = "a struct takes the arithmetic that it defines, such as `__add__`; otherwise call a method"
        if isinstance(operand, Items) or expand(frame, operand) is not operand:
            remedy = "index it, or make an array of it with `np.array(...)`"
    if symbol in ("<", "<=", ">", ">=") and not any(isinstance(operand, Ref) for operand in operands):
        remedy = f"compare one number at a time, as in `u[0] {symbol} v[0]`"
    if symbol == "+" and len(operands) == 2 and all(isinstance(operand, Items) for operand in operands):
        remedy = "write `[*u, *v]` to join them, or use vectors such as `Vec3(x, y, z)` to add their items"
    if any(isinstance(operand, View) and operand.is_list for operand in operands):
        remedy = "on lists an operator means something else: make arrays of them, with `np.array([...])`"
    return Refusal(Code.OPERAND, f"`{symbol}` cannot take {' and '.join(map(describe, operands))}", remedy)


def _scalars(frame: Frame, op: Operator, left: Value, right: Value) -> Expr:
    if op.symbol in ("<<", ">>"):
        return _shift(frame, op, left, right)
    if op.symbol == "**":
        return _power(frame, left, right)
    if op.symbol in ("&", "|", "^") and any(isinstance(v, Expr) and v.type == U32 for v in (left, right)):
        left, right = (coerce(frame, value, U32) if value in frame.masks else value for value in (left, right))
    of = plain(common_scalar(frame, [left, right, Static(0.0)] if op.symbol == "/" else [left, right]))
    if op.symbol in ("&", "|", "^"):
        if of.kind == "float":
            remedy = "put each comparison in brackets, or take the bits with `gust.bitcast(x, u32)`"
            if op.symbol == "^":
                remedy = "use `**` for a power, or take the bits with `gust.bitcast(x, u32)`"
            raise Refusal(Code.OPERAND, f"`{op.symbol}` cannot take floats", remedy)
        if op.symbol == "&" and of.kind == "uint":
            # Masking with `~3` keeps the same bits as in Python, though -4 is no u32.
            left, right = (_mask(value, of) for value in (left, right))
    elif of == BOOL:
        of = I32
    a, b = coerce(frame, left, of), coerce(frame, right, of)
    return apply(op.primitive, a, b) if op.primitive else _floored(frame, op, a, b)


def _mask(value: Value, of: Scalar) -> Value:
    number = known_int(value) if is_literal(value) else None
    return constant(of, number) if number is not None and -of.bounds[1] <= number < 0 else value


def _floored(frame: Frame, op: Operator, a: Expr, b: Expr) -> Expr:
    of, divides = scalar(a), op.symbol == "//"
    if of.is_integer and isinstance(b, Constant):
        divisor = int(b.value)
        if divisor == 0:
            raise Refusal(Code.ARITHMETIC, "this divides by zero", "correct the divisor")
        if isinstance(a, Constant):
            return constant(plain(of), op.python(a.value, divisor))
        if divisor > 0 and divisor.bit_count() == 1:
            return (
                apply(p.shift_right, a, divisor.bit_length() - 1)
                if divides
                else apply(p.bit_and, a, divisor - 1)
            )
    if of.kind == "uint":
        return apply(p.quotient if divides else p.remainder, a, b)
    return call_alias(frame, op.python, [a, b])


def _shift(frame: Frame, op: Operator, left: Value, right: Value) -> Expr:
    assert op.primitive
    count = concrete(frame, right)
    # A literal follows an unsigned count, so that `1 << 31` is positive.
    of = plain(common_scalar(frame, [left, Static(0), count] if is_literal(left) else [left, Static(0)]))
    if "float" in (of.kind, scalar(count).kind):
        raise Refusal(
            Code.OPERAND, f"`{op.symbol}` cannot take floats", "convert with `i32(...)` or `u32(...)`"
        )
    if (number := known_int(count)) is not None:
        check_shift(frame, number, of.bits)
    return apply(op.primitive, coerce(frame, left, of), apply(p.bit_and, convert(count, of), of.bits - 1))


def _power(frame: Frame, base: Value, exponent: Value) -> Expr:
    number: Any = exponent.value if isinstance(exponent, Static | Constant) else None
    negative = number is not None and number < 0
    of = plain(common_scalar(frame, [base, exponent, Static(0.0 if negative else 0)]))
    x = coerce(frame, base, of)
    if number is None or number not in range(-2, _SMALL_POWER + 1):
        # A signed power checks its exponent while it runs, and the unsigned one has the same bits.
        unsigned = {I32: U32, I64: U64}.get(of, of) if number is not None else of
        operands = [convert(x, unsigned), convert(coerce(frame, exponent, of), unsigned)]
        return retyped(convert(call_alias(frame, operator.pow, operands), of), of)
    if negative:
        x = apply(p.divide, constant(of, 1), x)
    return _multiplied(frame, x, abs(int(number))) if number else constant(of, 1)


def _multiplied(frame: Frame, x: Expr, power: int) -> Expr:
    if power == 1:
        return x
    x = frame.share(x)
    half = frame.share(_multiplied(frame, x, power // 2))
    square = apply(p.multiply, half, half)
    return apply(p.multiply, square, x) if power % 2 else square


def _vectors(frame: Frame, op: Operator, count: int, left: Value, right: Value) -> Expr:
    elements = [v.type.element for v in (left, right) if isinstance(v, Expr) and isinstance(v.type, Vector)]
    scalars = [v.type for v in (left, right) if isinstance(v, Expr) and isinstance(v.type, Scalar)]
    fit = all(of.words == 1 or of == F64 for of in scalars)
    if op.primitive is None or not op.primitive.on_vectors or not fit:
        return componentwise(frame, count, [left, right], lambda a, b: _scalars(frame, op, a, b))
    numbers = [value for value in (left, right) if is_number(value)]
    of = Vector(plain(common_scalar(frame, [*(constant(e, 0) for e in elements), *numbers])), count)
    a, b = (
        Splat(of, coerce(frame, v, of.element)) if v in numbers else coerce(frame, v, of) for v in (left, right)
    )
    return apply(op.primitive, a, b)


def _is_matrix(value: Value) -> bool:
    return isinstance(value, Expr) and isinstance(value.type, Matrix)


def rows_of(frame: Frame, matrix: Expr) -> list[list[Expr]]:
    return [parts_of(frame, row) for row in parts_of(frame, matrix)]


def matrix_from(frame: Frame, of: Matrix, rows: Sequence[Sequence[Value]]) -> Expr:
    return construct(frame, of, [Items(tuple(row)) for row in rows])


def _matrices(frame: Frame, op: Operator, left: Value, right: Value) -> Expr:
    if (
        isinstance(left, Expr)
        and isinstance(right, Expr)
        and isinstance(left.type, Matrix)
        and isinstance(right.type, Matrix)
        and left.type.count == right.type.count
        and op.symbol in ("+", "-")
    ):
        pairs = zip(rows_of(frame, left), rows_of(frame, right), strict=True)
        rows = [[_scalars(frame, op, a, b) for a, b in zip(*pair, strict=True)] for pair in pairs]
        return _matrix_of(frame, rows)
    scaled, factor = (left, right) if _is_matrix(left) else (right, left)
    if not is_number(factor) or not (op is MULTIPLY or (op.symbol == "/" and scaled is left)):
        cause = f"`{op.symbol}` cannot take {describe(left)} and {describe(right)}"
        remedy = "use `@` for a matrix product; for arithmetic item by item, make an array with `np.array(m)`"
        raise Refusal(Code.OPERAND, cause, remedy)
    assert isinstance(scaled, Expr) and isinstance(scaled.type, Matrix)
    scale = frame.share(coerce(frame, factor, common_scalar(frame, [constant(scaled.type.scalar, 0), factor])))
    return _matrix_of(
        frame, [[_scalars(frame, op, item, scale) for item in row] for row in rows_of(frame, scaled)]
    )


def _matrix_of(frame: Frame, rows: Sequence[Sequence[Expr]]) -> Expr:
    return matrix_from(frame, matrix(len(rows), scalar(rows[0][0])), rows)


def _inner(frame: Frame, a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    products = [_scalars(frame, MULTIPLY, x, y) for x, y in zip(a, b, strict=True)]
    return reduce(lambda total, product: apply(p.add, total, product), products)


def dot(frame: Frame, left: Value, right: Value) -> Value:
    if is_array(left) or is_array(right):
        return binary(frame, OPERATORS[ast.MatMult], left, right)
    if is_any_number(left) and is_any_number(right):
        return concrete(frame, binary(frame, MULTIPLY, left, right))
    return _matmul(frame, left, right)


def _matmul(frame: Frame, left: Value, right: Value) -> Expr:
    if not (
        isinstance(left, Expr)
        and isinstance(right, Expr)
        and isinstance(left.type, Vector | Matrix)
        and isinstance(right.type, Vector | Matrix)
        and left.type.count == right.type.count
    ):
        cause = f"a product needs vectors or matrices of one size, not {describe(left)} and {describe(right)}"
        raise Refusal(Code.OPERAND, cause, "make arrays of lists, with `np.array([...])`")
    rows = rows_of(frame, left) if _is_matrix(left) else [parts_of(frame, left)]
    columns = (
        list(zip(*rows_of(frame, right), strict=True)) if _is_matrix(right) else [tuple(parts_of(frame, right))]
    )
    cells = [[_inner(frame, row, column) for column in columns] for row in rows]
    if isinstance(left.type, Matrix) and _is_matrix(right):
        return _matrix_of(frame, cells)
    flat = tuple(cell for row in cells for cell in row)
    return Construct(Vector(scalar(flat[0]), len(flat)), flat) if len(flat) > 1 else flat[0]


def unary(frame: Frame, op: ast.unaryop, operand: Value) -> Value:
    symbol, python, primitive = _UNARY[type(op)]
    if is_any_literal(operand):
        return fold(python, operand.value)
    if is_complex(operand):
        return complex_numbers.unary(frame, symbol, operand)
    if (overloaded := _overloaded(frame, python, operand)) is not None:
        return overloaded
    if is_array(operand):
        return pointwise(frame, lambda frame, x: on_masks(python, x) or unary(frame, op, x), operand)
    if _is_matrix(operand) and symbol != "~":
        return binary(frame, MULTIPLY, operand, fold(python, 1.0))
    if not isinstance(operand, Expr) or not isinstance(operand.type, Scalar | Vector):
        raise bad_operands(frame, symbol, operand)
    element = operand.type.element if isinstance(operand.type, Vector) else operand.type
    if symbol == "~" and not element.is_integer:
        raise Refusal(Code.OPERAND, f"`~` cannot take {describe(operand)}", "use `not` to negate a condition")
    if symbol == "~" and isinstance(operand.type, Vector):
        return componentwise(frame, operand.type.count, [operand], lambda x: apply(p.invert, x))
    number = convert(operand, I32) if element == BOOL else operand
    result = apply(primitive, number) if primitive else number
    frame.counts.derive(result, [operand])
    if symbol == "~" and (operand in frame.pliable or operand in frame.masks):
        frame.masks.add(result)
    return result
