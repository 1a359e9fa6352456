"""Finds the type of values that stand where no type is wanted."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import cast

from gust_macros import types
from gust_macros.annotations import check_size
from gust_macros.check.conversions import (
    coerce,
    common_complex,
    common_scalar,
    expand,
    fields_in,
    struct_class,
)
from gust_macros.check.frame import Frame
from gust_macros.check.values import (
    Bundle,
    Computed,
    Items,
    Ref,
    Value,
    View,
    Wrapped,
    describe,
    is_any_number,
    is_generator,
    is_none,
    is_number,
)
from gust_macros.check.views import elements
from gust_macros.check.widening import fitted, joined
from gust_macros.diagnostics import Code, Refusal
from gust_macros.source import Source
from gust_macros.tree import Construct, Expr
from gust_macros.types import (
    F64,
    Array,
    Matrix,
    Option,
    Record,
    Type,
    Vector,
)


def concrete(frame: Frame, value: Value) -> Expr:
    """A value with the type that it has when the context gives none."""
    return value if isinstance(value, Expr) else coerce(frame, value, common_type(frame, [value]))


def common_type(frame: Frame, values: Sequence[Value]) -> Type:
    """The one type that can hold each of the values."""
    values = [expand(frame, _as_struct(frame, value)) for value in values]
    if values and all(map(is_number, values)):
        return common_scalar(frame, values)
    if values and all(map(is_any_number, values)):
        return common_complex(frame, values)
    present = [value for value in values if not is_none(value)]
    if present and len(present) < len(values):
        inner = common_type(frame, present)
        return inner if isinstance(inner, Option) else types.option_of(inner)
    typed = [v.type for v in values if isinstance(v, Expr)]
    typed += [elements.array_type(v) for v in values if isinstance(v, View) and isinstance(v.base, Computed)]
    if len(typed) > 1 and all(isinstance(of, Record) for of in typed):
        return reduce(partial(joined, frame), typed)
    if typed and isinstance(typed[0], Vector | Matrix) and F64 in map(types.innermost, typed):
        return reduce(partial(joined, frame), typed)
    if typed:
        return next((of for of in typed if isinstance(of, Option)), typed[0])
    rows = [value for value in values if isinstance(value, Items)]
    if rows and rows[0].values and all(len(row.values) == len(rows[0].values) for row in rows):
        if rows[0].is_list:
            element = common_type(frame, [item for row in rows for item in row.values])
            return check_size(Array(element, len(rows[0].values)))
        columns = zip(*(row.values for row in rows), strict=True)
        return check_size(types.tuple_of(*(common_type(frame, column) for column in columns)))
    sides = [[v.value for v in values if isinstance(v, Wrapped) and v.ok is ok] for ok in (True, False)]
    if all(sides):
        return types.result_of(common_type(frame, sides[0]), common_type(frame, sides[1]))
    raise _untyped(values[0], ragged=len(rows) > 1)


def _untyped(value: Value, *, ragged: bool) -> Refusal:
    if is_none(value) or isinstance(value, Wrapped):
        example = "i32 | None" if is_none(value) else "gust.Result[f32, i32]"
        cause = f"{describe(value)} does not say what type this is"
        return Refusal(Code.NO_ANNOTATION, cause, f"annotate the variable, as in `x: {example} = ...`")
    if isinstance(value, Items):
        cause = (
            "these rows differ in length" if ragged else "an empty list or tuple has no type, and cannot grow"
        )
        return Refusal(Code.MISMATCH, cause, "use `gust.local_array(T, n)`, which has a fixed length")
    if isinstance(value, View):
        remedy = "index it or reduce it; if its length is a constant, `.copy()` makes a value of it"
        return Refusal(Code.MISMATCH, f"{describe(value)} is not one value", remedy)
    if isinstance(value, Ref):
        return Refusal(Code.MISMATCH, f"{describe(value)} is not one value", "index it, as in `a[id.x]`")
    remedy = "use numbers, vectors, tuples and structs; pass arrays as buffer parameters"
    if is_generator(value):
        remedy = "call it where it is used: in a `for`, or in `sum`, `min`, `max`, `any` or `all`"
    elif (isinstance(value, Bundle) and isinstance(value.kind, Source)) or callable(
        getattr(value, "value", None)
    ):
        remedy = "a function is chosen before the kernel runs: call each in its own branch or statement"
    return Refusal(Code.CAPTURE, f"{describe(value)} is not a value that a kernel can hold", remedy)


def record_of(frame: Frame, cls: type, given: Mapping[str, Value]) -> Expr:
    """A record of values. A field that does not state its width takes that of its value."""
    fields, operands = [], []
    for name, declared in frame.captures.read_record(frame, cls).items():
        value = given[name]
        try:
            is_open = declared is None or isinstance(declared, types.BufferType)
            of = common_type(frame, [value]) if is_open else fitted(frame, cast(Type, declared), value)
            operands.append(coerce(frame, value, of))
        except Refusal as refusal:
            refusal.cause = f"in the field `{cls.__name__}.{name}`: {refusal.cause}"
            raise
        fields.append(types.Field(name, of))
    if not fields:
        raise Refusal(Code.ANNOTATION, f"`{cls.__name__}` has no fields", "give it an annotated field")
    return Construct(check_size(Record(cls.__name__, tuple(fields), cls)), tuple(operands))


def _as_struct(frame: Frame, value: Value) -> Value:
    """A record that is captured, or that the host passes in parts, as one value."""
    if isinstance(value, Expr) or (cls := struct_class(frame, value)) is None:
        return value
    return frame.as_constant(record_of(frame, cls, fields_in(frame, value)))
