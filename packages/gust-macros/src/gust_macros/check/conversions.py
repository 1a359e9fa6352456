"""Gives literals their types, finds the type that values share, and makes implicit conversions explicit."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from gust_macros import types
from gust_macros.annotations import check_size
from gust_macros.check.constants import check_underflow
from gust_macros.check.frame import Frame
from gust_macros.check.storage import as_narrow, can_store, check_fields, read
from gust_macros.check.values import (
    Bundle,
    Captured,
    Cell,
    Computed,
    Items,
    Ref,
    Static,
    Typed,
    Value,
    View,
    Wrapped,
    class_of,
    describe,
    is_any_number,
    is_complex,
    is_literal,
    is_ndarray,
    is_none,
    is_number,
    texture_of,
)
from gust_macros.check.views import elements
from gust_macros.diagnostics import Code, Refusal
from gust_macros.plain import fields_of, has_only, is_record_class, simple_fields
from gust_macros.tree import Buffer, Conditional, Constant, Construct, Convert, Element, Expr, Local, Zero
from gust_macros.tree.build import FALSE, TRUE, choose, constant, convert, part, plain, zero
from gust_macros.types import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    WEAK_I64,
    Array,
    Complex,
    Matrix,
    Option,
    Record,
    Result,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
    is_same,
    unstated_parts,
)


def lifted(frame: Frame, captured: Captured) -> Value:
    """What came through the door, as a value."""
    if isinstance(captured, Local) and captured.variable in frame.parameters:
        frame.counts.add(captured.variable)
    if isinstance(captured, Ref) and isinstance(captured.memory, Buffer):
        return buffer_value(frame, captured.memory)
    if not isinstance(captured, Typed):
        return captured
    of, parts = captured.type, [lifted(frame, each) for each in captured.parts]
    if isinstance(of, Vector | Matrix):
        frame.meet(of)
    if isinstance(of, str):
        return Wrapped(of == "Ok", parts[0])
    return (
        coerce(frame, parts[0], of)
        if isinstance(of, Scalar)
        else frame.as_constant(construct(frame, of, parts))
    )


def buffer_value(frame: Frame, buffer: Buffer) -> Value:
    """What a buffer's name means: a `Uniform[T]` reads as its one element."""
    frame.meet(buffer.element)
    check_fields(buffer.element)
    return Ref(buffer) if buffer.rank else read(frame, Element(buffer.element, buffer, (), frame.site()))


def expand(frame: Frame, value: Value, *, as_table: bool = False) -> Value:
    """A captured tuple, list, range or array as its items."""
    if isinstance(value, Bundle) and isinstance(value.kind, type) and issubclass(value.kind, tuple):
        return Items(tuple(fields_in(frame, value).values()))
    thing: Any = value.value if isinstance(value, Static) else None
    if isinstance(value, Static) and (isinstance(thing, tuple | list | range | bytes) or is_ndarray(thing)):
        check_size(Array(I32, len(thing)))
        return Items(
            tuple(lifted(frame, item) for item in frame.captures.items(frame, value, as_table=as_table)),
            not isinstance(thing, tuple),
        )
    return value


def record_class(value: Value) -> type | None:
    """The named tuple or dataclass that this is one of."""
    if isinstance(value, Expr):
        return value.type.origin if isinstance(value.type, Record) else None
    cls = value.kind if isinstance(value, Bundle) else class_of(value) if isinstance(value, Static) else None
    return cls if is_record_class(cls) else None


def is_named_tuple(value: Value) -> bool:
    return issubclass(record_class(value) or object, tuple)


def fields_in(frame: Frame, record: Value) -> dict[str, Value]:
    if isinstance(record, Bundle):
        return {name: part for name, part in record.parts.items() if not isinstance(part, Cell)}
    if isinstance(record, Static):
        frame.captures.read_record(frame, cls := class_of(record))
        return {name: lifted(frame, frame.captures.attribute(frame, record, name)) for name in fields_of(cls)}
    assert isinstance(record, Expr) and isinstance(record.type, Struct)
    return {field.name: part for field, part in zip(record.type.fields, parts_of(frame, record), strict=True)}


def struct_class(frame: Frame, value: Value) -> type | None:
    """An object of an ordinary class is taken apart only where it must be a value, as in a table."""
    if isinstance(value, Static) and (fields := simple_fields(class_of(value))):
        is_whole = frame.captures.ask(frame, "fields", partial(has_only, frozenset(fields)), value)
        return class_of(value) if is_whole else None
    return record_class(value)


def parts_of(frame: Frame, expr: Expr) -> list[Expr]:
    assert not isinstance(expr.type, Scalar)
    shared = frame.share(expr)
    return [read(frame, part(shared, index)) for index in range(len(types.parts(expr.type)))]


def items_of(frame: Frame, value: Value) -> Sequence[Value] | None:
    """What iterating over a value of a fixed length gives, or None if it is not such a value."""
    value = expand(frame, value)
    if isinstance(value, Items):
        return value.values
    if isinstance(value, View) and (count := elements.number(value.shape[0])) is not None:
        return elements.items(frame, value, count)
    if not isinstance(value, Expr) or not (
        isinstance(value.type, Vector | Array | Tuple) or is_named_tuple(value)
    ):
        return None
    parts = parts_of(frame, value)
    return [as_row(frame, row) for row in parts] if isinstance(value.type, Matrix) else parts


def as_row(frame: Frame, row: Expr) -> Expr:
    """A matrix's row, which is stored as an array, as a vector."""
    assert isinstance(row.type, Array) and isinstance(row.type.element, Scalar)
    count = row.type.count
    vector = Construct(Vector(row.type.element, count), tuple(part(row, index) for index in range(count)))
    frame.origins[vector] = row
    return vector


def common_scalar(frame: Frame, values: Sequence[Value]) -> Scalar:
    """bool promotes to int and int to float. A literal follows the values that have a type."""
    exprs = [value for value in values if isinstance(value, Expr)]
    if any(expr.type == U32 for expr in exprs):
        exprs = [expr for expr in exprs if expr not in frame.pliable]
    scalars = [expr.type for expr in exprs if isinstance(expr.type, Scalar)]
    literals = {type(value.value) for value in values if is_literal(value)}
    floats = [of for of in scalars if of.kind == "float"]
    if floats or any(issubclass(cls, float) for cls in literals):
        widest = max(floats, key=_width, default=None) or frame.unstated_float()
        return widest if all(holds(widest, of) for of in scalars) else F32
    integers = sorted((of for of in scalars if of.is_integer), key=_width)
    is_plain = all(expr.type == BOOL or frame.counts.operations(expr) is not None for expr in exprs)
    if is_plain and any(literal_type(frame, value) == I64 for value in values if is_literal(value)):
        return WEAK_I64
    if not integers:
        return I32 if literals - {bool} else BOOL
    for other in integers:
        if not holds(integers[-1], other):
            cause = f"`{plain(other)}` and `{integers[-1]}` cannot be mixed: neither holds the other's values"
            remedy = (
                f"convert one with `{plain(other)}(x)` or `{integers[-1]}(x)`, which wraps what does not fit"
            )
            if integers[-1].bits < 64:
                remedy = f"to keep every value, convert one with `gust.i64(x)`; or else {remedy}"
            raise Refusal(Code.SIGNEDNESS, cause, remedy)
    return integers[-1]


def complex_parts(value: Value) -> tuple[Value, Value]:
    """The real and the imaginary part of any number. Unless it is shared, each part works it out again."""
    if isinstance(value, Static) and isinstance(value.value, complex):
        return Static(value.value.real), Static(value.value.imag)
    if isinstance(value, Expr) and isinstance(value.type, Complex):
        return part(value, 0), part(value, 1)
    return value, Static(0.0)


def common_complex(frame: Frame, values: Sequence[Value]) -> Complex:
    """It is as wide as the float that all the parts share."""
    parts = [Zero(v.type.part) if isinstance(v, Expr) and isinstance(v.type, Complex) else v for v in values]
    of = common_scalar(frame, [*parts, Static(0.0)])
    return types.complex_of(F32 if of == F16 else of)


def _width(of: Scalar) -> tuple[int, str, bool]:
    """Of two that are otherwise alike, the stated one decides."""
    return of.bits, of.kind, not of.is_unstated


def literal_type(frame: Frame, literal: Static) -> Scalar:
    """The type of a number on its own. An integer that only a u32 or a u64 holds is left to its context."""
    number: Any = literal.value
    if isinstance(number, float):
        return frame.unstated_float()
    is_long = not I32.bounds[0] <= number <= I32.bounds[1] and I64.bounds[0] <= number <= I64.bounds[1]
    # The argument of a helper whose result ends in 64 bits.
    is_long |= (
        isinstance(frame.operation, ast.Call) and frame.operation in frame.findings.wide and type(number) is int
    )
    return WEAK_I64 if is_long and frame.may_widen else BOOL if isinstance(number, bool) else I32


def narrowed(value: Value) -> Value:
    """Where only 32 bits will do, a value of unstated width takes those."""
    if isinstance(value, Expr) and isinstance(of := value.type, Scalar) and of.is_unstated and not of.is_word:
        return narrow(value, F32 if of == F64 else I32)
    return value


def narrow(expr: Expr, to: Scalar) -> Expr:
    """`int(x)` of a float goes straight to the narrow type, and saturates there."""
    is_truncation = isinstance(expr, Convert) and getattr(expr.operand.type, "kind", None) == "float"
    return convert(expr.operand if isinstance(expr, Convert) and is_truncation else expr, to)


def retyped(expr: Expr, to: Type) -> Expr:
    """The same value, with a width that is stated or not as that of `to` is."""
    is_alike = not isinstance(to, Scalar) or to.is_word or is_same(expr.type, to)
    return expr if is_alike else replace(expr, type=to)


def holds(wide: Scalar, narrow: Scalar) -> bool:
    """Whether a value converts without being asked."""
    if narrow.kind == "bool" or wide == narrow:
        return True
    if wide.kind == "float":
        # An f16 holds integers only up to 2,048.
        return narrow.bits <= wide.bits if narrow.kind == "float" else wide.bits > 16
    if not (wide.is_integer and narrow.is_integer):
        return False
    return wide.bounds[0] <= narrow.bounds[0] and narrow.bounds[1] <= wide.bounds[1]


def construct(frame: Frame, of: Vector | Array | Struct, parts: Sequence[Value]) -> Expr:
    operands = tuple(coerce(frame, v, t) for v, t in zip(parts, types.parts(of), strict=True))
    if isinstance(of, Array) and all(
        isinstance(o, Constant) and repr(o.value) in ("0", "0.0") for o in operands
    ):
        return Zero(of)
    return Construct(of, operands)


def coerce(frame: Frame, value: Value, to: Type) -> Expr:
    """A value where a `to` is expected."""
    if isinstance(to, Complex) and is_any_number(value):
        return _as_complex(frame, value, to)
    if isinstance(value, Expr) and value.type == to:
        return retyped(value, to)
    if isinstance(to, Scalar):
        if is_literal(value):
            typed = _literal(value, to)
            if isinstance(value.value, float):
                check_underflow(frame, value.value, typed)
            return typed
        if to.is_narrow and isinstance(value, Expr) and can_store(value.type, to):
            return as_narrow(value, to)
        if isinstance(value, Element) and to == F64 and value.memory in frame.program.exact_tables:
            return replace(value, type=F64, memory=frame.program.exact_tables[value.memory])
        if isinstance(value, Conditional) and value in frame.choices and not to.is_word:
            return choose(value.condition, *(coerce(frame, side, to) for side in frame.choices[value]))
        if isinstance(value, Expr) and to.words > 1:
            frame.counts.want_wide(value)
        if isinstance(value, Expr) and to == U64 and is_same(value.type, WEAK_I64):
            return convert(value, to)
        if isinstance(value, Expr) and isinstance(value.type, Scalar) and holds(to, value.type):
            return convert(value, to)
        if isinstance(short := narrowed(value), Expr) and short.type == to:
            return short
        if isinstance(value, Expr) and to == U32 and (value in frame.pliable or value in frame.masks):
            return convert(value, to)
    elif isinstance(to, Option):
        if is_none(value):
            return Zero(to)
        if not (isinstance(value, Expr) and isinstance(value.type, Option)):
            return construct(frame, to, [TRUE, value])
        if value.type.fields[1].type != to.fields[1].type and _can_convert(frame, value.type, to):
            return construct(frame, to, parts_of(frame, value))
    elif isinstance(to, Result):
        if isinstance(value, Wrapped):
            good, bad = (zero(field.type) for field in to.fields[1:])
            return construct(frame, to, [TRUE, value.value, bad] if value.ok else [FALSE, good, value.value])
        if isinstance(value, Expr) and isinstance(value.type, Result) and _can_convert(frame, value.type, to):
            return construct(frame, to, parts_of(frame, value))
    elif isinstance(to, Vector | Array) and isinstance(value, View | Ref) and not texture_of(value):
        frame.aliases.add(whole := _from_view(frame, elements.view_of(frame, value), to))
        return whole
    elif isinstance(to, Record) and struct_class(frame, value) is to.origin:
        return construct(frame, to, list(fields_in(frame, value).values()))
    elif (items := _convertible_items(frame, value, to)) and len(items) == len(types.parts(to)):
        return construct(frame, to, items)
    raise mismatch(value, to)


def _as_complex(frame: Frame, value: Value, to: Complex) -> Expr:
    if isinstance(value, Expr) and is_same(value.type, to):
        return value
    if isinstance(value, Expr) and to == types.C64 and is_same(common_complex(frame, [value]), types.C128):
        raise mismatch(value, to)
    is_used_twice = isinstance(value, Expr) and is_complex(value)
    return construct(frame, to, complex_parts(frame.share(cast(Expr, value)) if is_used_twice else value))


def rounded(frame: Frame, value: Value, to: Type) -> Value:
    """An array rounds a float or a complex number that is stored in it, as NumPy's do."""
    if not isinstance(value, Expr) or value.type == to:
        return value
    if isinstance(to, Complex) and is_any_number(value):
        parts = complex_parts(frame.share(value) if is_complex(value) else value)
        return construct(frame, to, [rounded(frame, each, to.part) for each in parts])
    is_float = isinstance(to, Scalar) and to.kind == getattr(value.type, "kind", None) == "float"
    return convert(value, to) if is_float and isinstance(to, Scalar) and not to.is_narrow else value


def _from_view(frame: Frame, view: View, to: Vector | Array) -> Expr:
    if isinstance(to, Matrix) and view.rank == 2:
        rows = (cast(View, row) for row in elements.items(frame, view, to.count))
        return construct(frame, to, [Items(tuple(elements.items(frame, row, to.count))) for row in rows])
    if isinstance(view.base, Computed) and elements.fixed_size(view) and elements.array_type(view) == to:
        return elements.worked_out(frame, view, partial(coerce, frame))
    return construct(frame, to, elements.items(frame, view, to.count))


def _can_convert(frame: Frame, of: Struct, to: Struct) -> bool:
    try:
        with frame.nested():
            construct(frame, to, [zero(part) for part in types.parts(of)])
    except Refusal:
        return False
    return True


def _convertible_items(frame: Frame, value: Value, to: Vector | Array | Struct) -> Sequence[Value] | None:
    if not isinstance(value, Expr):
        # A tuple is no vector, since `+` would mean something else on it.
        captured_array = isinstance(value, Static) and is_ndarray(value.value)
        return items_of(frame, value) if captured_array or isinstance(to, Tuple | Array) else None
    is_narrowed = type(to) is Array and bool(unstated_parts(value.type))
    is_numpys = type(value.type) is Array and value.type.kind == "numpy" and isinstance(to, Vector | Array)
    if is_numpys or (isinstance(value.type, Matrix) and type(to) is Array and to.kind == "numpy"):
        return items_of(frame, value)
    same_shape = type(value.type) is type(to) and (isinstance(to, Tuple | Vector | Matrix) or is_narrowed)
    same_shape |= isinstance(to, Tuple) and is_named_tuple(value)
    return (
        items_of(frame, value) if same_shape or (isinstance(value.type, Vector) and type(to) is Array) else None
    )


def _literal(literal: Static, to: Scalar) -> Constant:
    number: Any = literal.value
    if to.kind == "bool" and not isinstance(number, bool):
        raise mismatch(literal, to)
    if to.is_integer and isinstance(number, float):
        raise mismatch(literal, to)
    typed = constant(to, number)
    if typed.value != number and (to.is_integer or math.isinf(typed.value)):
        remedy = "work in a wider type, such as `gust.f64`, or write `math.inf` for infinity"
        if to.is_integer:
            low, high = to.bounds
            remedy = (
                f"`{plain(to)}` runs from {low:,} to {high:,}; convert the other operand to a type that holds "
                f"both, or keep the low bits of this one and of the result with `{plain(to)}(...)`"
            )
        raise Refusal(Code.LITERAL, f"{describe(literal)} does not fit in `{plain(to)}`", remedy)
    return typed


def unchecked(value: Expr) -> Refusal:
    named = isinstance(value, Local) and not value.variable.temporary
    name = value.variable.name if isinstance(value, Local) and named else "x"
    first = "test it first" if named else "assign it to a variable, and test that"
    if isinstance(value.type, Result):
        remedy = f"{first} with `if {name}.is_ok():`, or use `match` or `unwrap()`"
        return Refusal(Code.UNCHECKED, f"this `{value.type}` has not been checked", remedy)
    return Refusal(Code.UNCHECKED, f"this `{value.type}` may be None", f"{first} with `if {name} is not None:`")


def is_unchecked(value: Value) -> bool:
    return isinstance(value, Expr) and isinstance(value.type, Option | Result)


def mismatch(value: Value, to: Type) -> Refusal:
    code, remedy = Code.MISMATCH, f"give a `{to}` here"
    if isinstance(value, Expr) and is_unchecked(value) and not isinstance(to, Option | Result):
        return unchecked(value)
    if isinstance(value, View) and isinstance(to, Scalar) and elements.element_of(value) == BOOL:
        remedy = "reduce it, as in `any(u < v)` or `all(u < v)`"
    elif isinstance(value, Ref | View):
        remedy = "index it, as in `a[id.x]`"
    elif isinstance(to, Result):
        remedy = "wrap it in `gust.Ok(...)` or `gust.Err(...)`"
    elif isinstance(to, Scalar) and is_complex(value):
        remedy = "take `z.real`, `z.imag` or `abs(z)`, or make the destination complex"
    elif isinstance(to, Complex) and is_any_number(value):
        remedy = f"convert it with `{to}(...)`"
    elif isinstance(to, Scalar) and is_number(value):
        remedy = "compare it, as in `x != 0`" if to.kind == "bool" else f"convert it with `{plain(to)}(...)`"
        if (
            isinstance(value, Expr)
            and isinstance(value.type, Scalar)
            and value.type.is_integer
            and to.is_integer
            and not value.type.bits > to.bits
        ):
            code = Code.SIGNEDNESS
    elif isinstance(to, Vector | Matrix):
        remedy = f"build one with `{to}(...)`"
    elif isinstance(value, Static) and not is_none(value) and not is_number(value):
        code = Code.CAPTURE
    return Refusal(code, f"expected `{to}`, found {describe(value)}", remedy)


def known_int(value: Value) -> int | None:
    number = value.value if isinstance(value, Static | Constant) else None
    return int(number) if isinstance(number, int) else None


# A `par_for` passes the numbers that it captures as arguments.
CONSTANTS = "a literal, a global or a closure variable"


def constant_int(value: Value, what: str) -> int:
    number = known_int(value)
    if number is None:
        remedy = f"use {CONSTANTS}"
        raise Refusal(
            Code.NOT_CONSTANT, f"{what} must be an integer that is known before the kernel runs", remedy
        )
    return number
