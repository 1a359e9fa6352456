"""Calls of types: conversions, vectors, matrices and structs."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from gust_macros.check.comparisons import truth
from gust_macros.check.complex_numbers import REAL_INSTEAD
from gust_macros.check.constants import check_member
from gust_macros.check.conversions import (
    coerce,
    common_complex,
    complex_parts,
    construct,
    is_unchecked,
    items_of,
    known_int,
    narrow,
    retyped,
    unchecked,
)
from gust_macros.check.frame import Frame
from gust_macros.check.helpers import bind
from gust_macros.check.operators import fold, matrix_from
from gust_macros.check.storage import as_narrow, read
from gust_macros.check.values import (
    Items,
    Ref,
    Static,
    Value,
    View,
    describe,
    is_any_number,
    is_complex,
    is_literal,
    is_number,
)
from gust_macros.check.views import elements
from gust_macros.check.views.elementwise import is_array
from gust_macros.diagnostics import Code, Refusal, WarningCode
from gust_macros.tree import Apply, Constant, Construct, Convert, Expr, Splat
from gust_macros.tree.build import constant, convert, zero
from gust_macros.types import (
    BOOL,
    COMPLEX,
    F16,
    F32,
    F64,
    I32,
    I64,
    INT,
    U64,
    WEAK_I64,
    Complex,
    Matrix,
    Scalar,
    Struct,
    Type,
    Vector,
    is_same,
    stated,
)

_COMPLEX_PARTS = inspect.signature(lambda real=0.0, imag=0.0: None)


def construct_type(frame: Frame, of: Type, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Expr:
    frame.meet(of)
    if isinstance(of, Complex):
        return _complex(frame, of, arguments, keywords)
    names_width = not (isinstance(of, Scalar) and of.is_unstated)
    if isinstance(of, Scalar) and of.is_unstated and of.is_word:
        of = _plain_type(frame, of, arguments[0] if arguments else Static(0))
    if isinstance(of, Struct) and of.origin:
        return _struct(frame, of, of.origin, arguments, keywords)
    if not arguments and not keywords:
        return read(frame, zero(I32 if is_same(of, INT) else of))
    if isinstance(of, Scalar) and len(arguments) == 1 and not keywords:
        return (cast if names_width else _cast)(frame, arguments[0], of)
    if isinstance(of, Vector) and len(arguments) == 1 and not keywords and is_number(arguments[0]):
        return Splat(of, _component(frame, of, arguments[0]))
    if isinstance(of, Vector) and keywords and all(map(is_number, arguments)):
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in "xyzw"[: of.count]])
        arguments, keywords = list(bind(frame, str(of), signature, arguments, keywords).values()), {}
    if isinstance(of, Vector | Matrix):
        arguments = _with_lengths(frame, of, arguments)
    numbers = [number for argument in arguments for number in _flatten(frame, argument)]
    if isinstance(of, Vector) and len(numbers) == of.count and not keywords:
        return Construct(of, tuple(_component(frame, of, number) for number in numbers))
    if isinstance(of, Matrix) and len(numbers) == of.count**2 and not keywords:
        numbers = [
            _component(frame, of, n) if isinstance(n, Expr) and is_same(n.type, F64) else n for n in numbers
        ]
        return matrix_from(frame, of, [numbers[row * of.count :][: of.count] for row in range(of.count)])
    needed = of.count if isinstance(of, Vector) else of.count**2 if isinstance(of, Matrix) else 1
    cause = f"`{of}` takes {needed} number{'' if needed == 1 else 's'}, and this gives {len(numbers)}"
    raise Refusal(Code.ARGUMENTS, cause, "give each number in order; a vector counts as its components")


def _complex(frame: Frame, of: Complex, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Expr:
    name = "complex" if of.part.is_unstated else of.name
    given = bind(frame, name, _COMPLEX_PARTS, arguments, keywords, lambda _: Static(0.0))
    real, imag = given.values()
    if isinstance(real, Static) and isinstance(real.value, str):
        real = fold(complex, real.value)
    if not (is_any_number(real) and is_number(imag)) or (
        is_complex(real) and len(arguments) + len(keywords) > 1
    ):
        cause = f"`{name}` takes one number or two real ones, not {describe(real)} and {describe(imag)}"
        raise Refusal(Code.ARGUMENTS, cause, "write `a + 1j * b`")
    if is_same(of, COMPLEX):
        of = common_complex(frame, [real, imag])
    if is_complex(real):
        real, imag = complex_parts(frame.share(real) if isinstance(real, Expr) else real)
    return Construct(of, tuple((_cast if name == "complex" else cast)(frame, x, of.part) for x in (real, imag)))


def _plain_type(frame: Frame, of: Scalar, value: Value) -> Scalar:
    """What `float(x)` or `int(x)` gives. Neither narrows."""
    found = value.type if isinstance(value, Expr) else None
    if not frame.may_widen:
        return stated(of)
    if of.kind == "float":
        return F32 if found in (F32, F16) else frame.unstated_float()
    if found in (I64, U64):
        return frame.widened(replace(found, is_unstated=True))
    is_long = is_literal(value) and I32.bounds[1] < abs(value.value) < math.inf  # type: ignore[arg-type]
    return frame.widened(WEAK_I64) if found == F64 or is_long else INT


def _component(frame: Frame, of: Vector | Matrix, value: Value) -> Expr:
    element = of.scalar if isinstance(of, Matrix) else of.element
    if element == F32 and isinstance(value, Expr) and is_same(value.type, F64):
        cause = f"`{of}` holds f32, so this f64 loses its digits past the seventh"
        remedy = f"use `D{of}` to keep them, or write `f32(x)` if that is meant"
        frame.warn(WarningCode.NARROW_VECTOR, cause, remedy, frame.span(frame.operation))
    return cast(frame, value, element)


def _with_lengths(frame: Frame, of: Vector | Matrix, arguments: Sequence[Value]) -> Sequence[Value]:
    """A row of no known length must be as long as a matrix's row, or as what a vector still needs."""

    def sized(value: Value, count: int) -> Value:
        if not (isinstance(value, View | Ref) and is_array(value)):
            return value
        length = elements.number(elements.view_of(frame, value).shape[0])
        found = elements.items(frame, value, count if length is None else length)
        return Items(tuple(sized(item, of.count) for item in found))

    if not any(isinstance(value, View | Ref) for value in arguments):
        return arguments
    others = sum(getattr(getattr(value, "type", None), "count", 1) for value in arguments) - 1
    return [
        sized(value, of.count if isinstance(of, Matrix) else max(of.count - others, 1)) for value in arguments
    ]


def _flatten(frame: Frame, value: Value) -> list[Value]:
    items = items_of(frame, value)
    return [value] if items is None else [number for item in items for number in _flatten(frame, item)]


def cast(frame: Frame, value: Value, to: Scalar) -> Expr:
    """An explicit conversion. It names its width, and so asks for the value to wrap or to be rounded."""
    result = _cast(frame, value, to)
    if to.enum and (number := known_int(result)) is not None:
        check_member(frame, number, to)
    if to == BOOL or not isinstance(result, Apply | Convert) or result.is_asked:
        return result
    asked = replace(result, is_asked=True)
    frame.counts.derive(asked, [result])
    for kind in (frame.pliable, frame.masks):
        if result in kind:
            kind.add(asked)
    return asked


def _cast(frame: Frame, value: Value, to: Scalar) -> Expr:
    if to == BOOL:
        return truth(frame, value)
    if to.kind == "float" and isinstance(value, Static) and isinstance(value.value, str):
        value = fold(float, value.value)
    if is_literal(value):
        return read(frame, constant(I32 if is_same(to, INT) else to, value.value))
    if to.is_narrow and isinstance(value, Expr) and isinstance(value.type, Scalar):
        return read(frame, as_narrow(value, to))
    if (to == F64 and is_number(value)) or (
        to == I64 and getattr(value, "type", None) == I32 and frame.may_widen
    ):
        return coerce(frame, value, to)
    if isinstance(value, Expr) and value.type == I32 == to and not value.type.enum and not to.enum:
        return value if to.is_unstated else frame.counts.stated(value)
    to = stated(to) if to.is_word else to
    if isinstance(value, Expr) and isinstance(value.type, Scalar):
        # An enum and i32 have the same bits, and print differently.
        renamed = value.type == to and value.type.enum is not to.enum and not isinstance(value, Constant)
        if is_same(value.type, WEAK_I64) and to == I32:
            return narrow(value, to)
        return Convert(to, value) if renamed else retyped(convert(value, to), to)
    if isinstance(value, Expr) and is_unchecked(value):
        raise unchecked(value)
    remedy = REAL_INSTEAD if is_complex(value) else "convert one number at a time"
    raise Refusal(Code.MISMATCH, f"{describe(value)} cannot be converted to `{to}`", remedy)


def identity(frame: Frame, of: Matrix) -> Expr:
    return matrix_from(frame, of, [[Static(float(r == c)) for c in range(of.count)] for r in range(of.count)])


def _struct(
    frame: Frame, of: Struct, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Expr:
    if (signature := frame.captures.constructor(cls)) is None:
        cause = f"`{of}` has its own initialisation, which a kernel cannot run"
        raise Refusal(Code.NOT_CALLABLE, cause, "move that code into a `@staticmethod` that builds the struct")
    given = bind(
        frame, of.name, signature, arguments, keywords, partial(frame.captures.field_default, frame, cls)
    )
    operands = []
    for member in of.fields:
        try:
            operands.append(coerce(frame, given[member.name], member.type))
        except Refusal as refusal:
            refusal.cause = f"in the field `{of}.{member.name}`: {refusal.cause}"
            raise
    return construct(frame, of, operands)
