"""GUST's functions that the checker implements itself: workgroups, arrays and bit casts."""

from typing import Literal

from gust_macros import limits
from gust_macros.annotations import check_size
from gust_macros.check.access import name_of, subscript
from gust_macros.check.calls import form
from gust_macros.check.conversions import coerce, constant_int, items_of, known_int, narrowed, retyped
from gust_macros.check.frame import Frame
from gust_macros.check.generic_types import array_length, named_type
from gust_macros.check.inference import concrete
from gust_macros.check.operators import dot
from gust_macros.check.places import store
from gust_macros.check.storage import place_of, read
from gust_macros.check.values import NONE, Ref, Value, Wrapped, describe, is_literal, is_number
from gust_macros.check.views.elements import whole
from gust_macros.declarations import Form
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import greater_equal
from gust_macros.tree import (
    Assign,
    Barrier,
    Bitcast,
    Element,
    Fail,
    Hole,
    If,
    Position,
    Quad,
    Shared,
    Zero,
)
from gust_macros.tree.build import TRUE, apply, convert, plain, scalar
from gust_macros.types import (
    BOOL,
    F32,
    I32,
    IVEC3,
    U32,
    U64,
    Array,
    Number,
    Scalar,
    Type,
    Vector,
    leaf_count,
    settled,
    stated,
)

_INTEGER_ONLY = ("and", "or", "xor")


def _type(frame: Frame, value: Value) -> Type:
    of = frame.captures.value_type(frame, named_type(frame, value))
    frame.meet(of)
    return of


def element_type(frame: Frame, value: Value) -> Type:
    """An array of `float` or `complex` is as wide as the kernel's floats."""
    of = _type(frame, value)
    return settled(of, frame.unstated_float) if isinstance(of, Number) else stated(of)


@form(Form("Ok"))
def _ok(frame: Frame, value: Value) -> Value:
    return Wrapped(True, value)


@form(Form("Err"))
def _err(frame: Frame, error: Value) -> Value:
    return Wrapped(False, error)


@form(Form("dot"))
def _dot(frame: Frame, a: Value, b: Value) -> Value:
    return dot(frame, a, b)


@form(Form("bitcast"))
def _bitcast(frame: Frame, value: Value, to: Value) -> Value:
    of = stated(_type(frame, to))
    if isinstance(of, Scalar) and of.is_word and is_number(value) and known_int(value) is None:
        value = narrowed(concrete(frame, value))
    if is_number(value) and isinstance(of, Scalar) and not of.is_narrow:
        is_large = is_literal(value) and (known_int(value) or 0) > I32.bounds[1]
        expr = coerce(frame, value, U32 if of.is_word else U64) if is_large else concrete(frame, value)
        if BOOL not in (of, expr.type) and scalar(expr).size == of.size:
            return retyped(expr, of) if expr.type == of else Bitcast(of, expr)
    raise Refusal(
        Code.ARGUMENTS, f"{describe(value)} has not the bits of `{of}`", "use two number types of one width"
    )


@form(Form("local_array"))
def _local_array(frame: Frame, element: Value, count: Value) -> Value:
    kind: Literal["local", "numpy"] = "local" if known_int(count) is not None else "numpy"
    return Zero(check_size(shaped(frame, element_type(frame, element), count, kind)))


def shaped(frame: Frame, element: Type, shape: Value, kind: Literal["local", "numpy"]) -> Array:
    """An array of arrays, from a length or a tuple of them."""
    *outer, last = items_of(frame, shape) or [shape]
    of = Array(element, array_length(last), kind)
    for length in reversed(outer):
        of = Array(of, array_length(length), kind)
    return of


def needs_size(frame: Frame) -> None:
    frame.program.needs_size = frame.program.needs_size or frame.span(frame.node)


@form(Form("workgroup_array"))
def _workgroup_array(frame: Frame, element: Value, count: Value) -> Value:
    needs_size(frame)
    of = shaped(frame, element_type(frame, element), count, "numpy")
    shared = Shared("shared", of.element, of.count)
    if leaf_count(shared.element) * shared.count > limits.MAX_WORKGROUP_SCALARS:
        cause = f"a workgroup array holds at most {limits.MAX_WORKGROUP_SCALARS:,} scalars"
        raise Refusal(Code.TOO_LARGE, cause, "work on smaller tiles")
    return whole(shared) if getattr(of.element, "kind", None) == "numpy" else Ref(shared)


@form(Form("workgroup_barrier"))
def _barrier(frame: Frame, *, atomics: Value = TRUE) -> Value:
    needs_size(frame)
    frame.emit_located(Barrier(frame.location, bool(constant_int(atomics, "`atomics`"))))
    return NONE


@form(Form("workgroup_uniform_load"))
def _uniform_load(frame: Frame, array: Value, index: Value, *, atomics: Value = TRUE) -> Value:
    element = place_of(subscript(frame, array, index))
    if not isinstance(element, Element) or not isinstance(element.memory, Shared):
        raise Refusal(Code.ARGUMENTS, f"{describe(array)} is not a workgroup array", "index it as usual")
    element, value = frame.pin(element), frame.fresh(element.type)
    _barrier(frame, atomics=atomics)
    frame.emit_located(Assign(frame.location, value, element, uniform=True))
    _barrier(frame, atomics=atomics)
    return read(frame, value)


def _four(frame: Frame, buffer: Value, index: Value) -> Quad:
    if isinstance(buffer, Ref) and (back := -(known_int(index) or 0)) > 0:
        remedy = f"write `len({name_of(frame, buffer)}) // 4 - {back}`"
        raise Refusal(Code.NEGATIVE_INDEX, "an index cannot be negative", remedy)
    first = subscript(frame, buffer, index) if isinstance(buffer, Ref) else None
    if not isinstance(first, Element) or len(first.indices) != 1 or first.type not in (F32, I32, U32):
        cause = f"four elements at once need a flat buffer of f32, i32 or u32, not {describe(buffer)}"
        raise Refusal(Code.ARGUMENTS, cause, "index it one element at a time")
    number = frame.hold_expr(first.indices[0])
    # Four times a larger number would wrap round into the buffer.
    site = frame.site("the run of four numbered ", Hole(number.type), " is out of range")
    fail = Fail(frame.location, site, (number,), always=False)
    frame.block.append(If(frame.location, apply(greater_equal, convert(number, U32), 1 << 29), (fail,), ()))
    return Quad(Vector(plain(scalar(first)), 4), first.memory, (number,), first.site)


@form(Form("load4"))
def _load4(frame: Frame, buffer: Value, i: Value) -> Value:
    return frame.copy(_four(frame, buffer, i))


@form(Form("store4"))
def _store4(frame: Frame, buffer: Value, i: Value, value: Value) -> Value:
    store(frame, _four(frame, buffer, i), value)
    return NONE


@form(Form("local_id"))
def _local_id(frame: Frame) -> Value:
    needs_size(frame)
    return Position(IVEC3, "local")


@form(Form("group_id"))
def _group_id(frame: Frame) -> Value:
    needs_size(frame)
    return Position(IVEC3, "group")
