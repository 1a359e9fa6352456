"""Finds the type that a variable, a parameter or a result needs, where its width is not stated."""

from collections.abc import Sequence
from dataclasses import replace

from gust_macros import types
from gust_macros.check.conversions import (
    common_complex,
    common_scalar,
    expand,
    fields_in,
    holds,
    known_int,
    literal_type,
    record_class,
)
from gust_macros.check.frame import Frame
from gust_macros.check.values import Items, Ref, Value, Wrapped, is_any_number, is_complex, is_literal, is_none
from gust_macros.tree import Expr, Table, Zero
from gust_macros.types import (
    BF16,
    BOOL,
    COMPLEX,
    F16,
    F32,
    F64,
    I32,
    I64,
    NARROW_INTEGERS,
    U32,
    WEAK_I64,
    Array,
    BufferType,
    Complex,
    Matrix,
    Number,
    Option,
    Record,
    Result,
    Scalar,
    Tuple,
    Type,
    Vector,
    computed,
    is_same,
    stated,
    unstated_parts,
    with_parts,
)


def fitted(frame: Frame, annotation: Type, value: Value | None) -> Type:
    """The annotation, with each `float` and `int` in it as wide as that part of the value."""
    if not unstated_parts(annotation) or (isinstance(annotation, Scalar) and not annotation.is_word):
        return annotation
    if value is None or is_none(value):
        return stated(annotation)
    if isinstance(annotation, Complex):
        return common_complex(frame, [value]) if is_any_number(value) else stated(annotation)
    if not isinstance(annotation, Scalar):
        pairs = zip(_distinct_parts(annotation), _parts_as(frame, annotation, value), strict=True)
        return with_parts(annotation, [_fitted_to_all(frame, *pair) for pair in pairs])
    found = value.type if isinstance(value, Expr) else literal_type(frame, value) if is_literal(value) else None
    if not isinstance(found, Scalar) or found.enum:
        return stated(annotation)
    if annotation.kind == "float":
        return found if found == F64 else F32 if found in (F32, F16) else frame.unstated_float()
    return found if found == I64 else I32


def fitted_buffer(annotation: BufferType, value: Value) -> BufferType:
    element = annotation.element
    if is_same(element, COMPLEX) and isinstance(value, Ref) and isinstance(value.memory.element, Complex):
        return annotation._replace(element=value.memory.element)
    if isinstance(element, Scalar) and element.is_unstated and isinstance(value, Ref):
        widths = (BF16, F16, F32, F64) if element.kind == "float" else (*NARROW_INTEGERS, I32, I64)
        if value.memory.element in widths:
            return annotation._replace(element=value.memory.element)
    if isinstance(value, Ref) and isinstance(value.memory, Table):
        element = computed(element)  # A captured array's numbers have no storage type.
    return annotation._replace(element=stated(element))


def fitted_item(frame: Frame, annotation: Type, item: Type) -> Type:
    """For an array that is passed as a buffer. One of a storage type is passed as it is."""
    is_read_alike = isinstance(item, Scalar) and item.is_narrow and computed(item) == annotation
    return item if is_read_alike and unstated_parts(annotation) else fitted(frame, annotation, Zero(item))


def _fitted_to_all(frame: Frame, annotation: Type, values: Sequence[Value]) -> Type:
    of = fitted(frame, annotation, values[0] if values else None)
    for value in values[1:]:
        of = joined(frame, of, fitted(frame, annotation, value))
    return of


def _distinct_parts(of: Vector | Array | types.Struct) -> tuple[Type, ...]:
    return (of.element,) if isinstance(of, Vector | Array) else types.parts(of)


def _parts_as(frame: Frame, of: Vector | Array | types.Struct, value: Value) -> list[Sequence[Value]]:
    """For each distinct part of a type, the parts of the value that would go there. It emits no code."""
    if isinstance(of, Record) and record_class(value) is of.origin and not isinstance(value, Expr):
        return [[part] for part in fields_in(frame, value).values()]
    value, count = expand(frame, value), len(_distinct_parts(of))
    if isinstance(value, Expr) and not isinstance(value.type, Scalar) and _have_one_shape(of, value.type):
        return [[Zero(part)] for part in _distinct_parts(value.type)]
    if isinstance(of, Option):
        return [[], [value]]
    if isinstance(of, Result) and isinstance(value, Wrapped):
        return [[], [value.value], []] if value.ok else [[], [], [value.value]]
    if isinstance(of, Array | Tuple) and isinstance(value, Items) and len(value.values) == len(types.parts(of)):
        return [value.values] if isinstance(of, Array) else [[item] for item in value.values]
    return [[] for _ in range(count)]


def _have_one_shape(a: Vector | Array | types.Struct, b: Vector | Array | types.Struct) -> bool:
    is_open = isinstance(a, Vector | Array | Tuple | Option | Result | Record) and not isinstance(a, Matrix)
    is_open &= getattr(a, "origin", None) is getattr(b, "origin", None)
    return is_open and type(a) is type(b) and len(types.parts(a)) == len(types.parts(b))


def joined(frame: Frame, current: Type, other: Type) -> Type:
    return wider(frame, current, Zero(other))


def wider(frame: Frame, current: Type, value: Value) -> Type:
    """The narrowest type that holds both what `current` does and the value. `current` if there is none."""
    if isinstance(value, Expr) and value.type is current:
        return current
    is_optional = is_none(value) or (isinstance(value, Expr) and isinstance(value.type, Option))
    if is_optional and not isinstance(current, Option):
        current = types.option_of(current)
    if is_none(value):
        return current
    if (
        isinstance(current, Number)
        and is_any_number(value)
        and (is_complex(value) or current.kind == "complex")
    ):
        return common_complex(frame, [Zero(current), value])
    if isinstance(current, Scalar):
        return _wider_scalar(frame, current, value)
    if (double := _as_doubles(current, value)) is not None:
        return double
    parts = []
    for part, values in zip(_distinct_parts(current), _parts_as(frame, current, value), strict=True):
        for each in values:
            part = wider(frame, part, each)
        parts.append(part)
    if isinstance(current, Vector) and parts[0] not in types.VECTOR_ELEMENTS:
        return current
    return with_parts(current, parts) if _have_one_shape(current, current) else current


def _as_doubles(current: Type, value: Value) -> Type | None:
    """For a vector, a matrix or a NumPy array that takes another of those kinds, which holds f64."""
    found = value.type if isinstance(value, Expr) else None
    if not (isinstance(current, Vector | Array) and isinstance(found, Vector | Array)):
        return None
    is_mixed = type(current) is not type(found) or isinstance(current, Matrix)
    element, held = types.innermost(found), types.innermost(current)
    if (
        not is_mixed
        or element != F64
        or held not in (F32, I32, U32)
        or (held == F32 and unstated_parts(element))
    ):
        return None
    return _holding(current, element)


def _holding(of: Type, element: Type) -> Type:
    return with_parts(of, [_holding(of.element, element)]) if isinstance(of, Vector | Array) else element


def _wider_scalar(frame: Frame, current: Scalar, value: Value) -> Scalar:
    if is_literal(value):
        number = known_int(value)
        if current.kind == "float" or isinstance(value.value, bool):
            return current
        if number is not None and current.is_integer and current.bounds[0] <= number <= current.bounds[1]:
            return current
        other: Type = literal_type(frame, value)
    elif isinstance(value, Expr) and not (current == U32 and (value in frame.pliable or value in frame.masks)):
        other = value.type
    else:
        return current
    if not isinstance(other, Scalar) or other == BOOL:
        return current
    if current == other:
        return replace(current, is_unstated=False) if current.is_unstated and not other.is_unstated else current
    if current.is_integer and other.is_integer and not holds(current, other) and not holds(other, current):
        return WEAK_I64 if {current, other} == {I32, U32} else current
    return common_scalar(frame, [Zero(current), Zero(other)])
