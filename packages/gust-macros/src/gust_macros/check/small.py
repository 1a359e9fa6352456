"""Vectors and matrices as NumPy's arrays, and arrays as vectors and matrices."""

from collections.abc import Sequence
from typing import TypeGuard

from gust_macros.check.conversions import coerce, items_of, narrowed
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.values import Items, Ref, Static, Value, View, describe, is_number
from gust_macros.check.views.elements import array_type, element_of, number, view_of
from gust_macros.check.views.elementwise import as_view, is_array, pointwise
from gust_macros.diagnostics import Code, Refusal
from gust_macros.shapes import MAX_LENGTH
from gust_macros.tree import Construct, Element, Expr, root
from gust_macros.tree.build import convert
from gust_macros.types import F32, F64, VECTOR_ELEMENTS, Matrix, Scalar, Tuple, Type, Vector, innermost, matrix


class Shapeless(Refusal):
    """Only a constant shape will do."""


def is_packed(value: Value) -> TypeGuard[Expr]:
    """Whether it is a vector or a matrix."""
    return isinstance(value, Expr) and isinstance(value.type, Vector | Matrix)


def narrowed_for(values: Sequence[Value]) -> list[Value]:
    """A number of unstated width takes 32 bits, unless it is beside doubles or is a float beside integers."""
    elements = [innermost(value.type) for value in values if is_packed(value)]
    if F64 in elements:
        return list(values)
    keeps_floats = bool(elements) and F32 not in elements
    return [v if keeps_floats and getattr(v, "type", None) == F64 else narrowed(v) for v in values]


def constant_shape(view: View, what: str) -> tuple[int, ...]:
    lengths = [number(length) for length in view.shape]
    if None in lengths:
        cause = (
            f"{what} needs a constant shape, and {describe(view)} has none: only a call can fix an axis, "
            f"and only one of up to {MAX_LENGTH}"
        )
        remedy = (
            "give it a size, as in `gust.DMat3(a[i])` or `gust.Vec3(a[i])`, or copy it to `np.zeros(shape)`"
        )
        raise Shapeless(Code.NOT_CONSTANT, cause, remedy)
    return tuple(length or 0 for length in lengths)


def opened(frame: Frame, value: Value) -> Value:
    """A list or a tuple of rows, vectors or matrices, as nested lists of numbers."""
    if not isinstance(value, Items):
        return value

    def rows(item: Value) -> Value:
        if isinstance(item, View | Ref) and is_array(item):
            constant_shape(item := view_of(frame, item), "a row of a new array")
        inner = items_of(frame, item) if is_packed(item) or is_array(item) else None
        return opened(frame, item if inner is None else Items(tuple(inner), is_list=True))

    return Items(tuple(map(rows, value.values)), value.is_list)


def converted(frame: Frame, view: View, to: Scalar) -> View:
    def each(frame: Frame, item: Value) -> Expr:
        return coerce(frame, convert(concrete(frame, item), to), to)

    return pointwise(frame, each, view)


def packed(frame: Frame, value: Value) -> Value:
    """An array as a vector or a matrix, if one has its shape and its type. Any other value stays as it is."""
    view = None if is_packed(value) or is_number(value) else as_view(frame, value)
    if view is None or (of := _packed_as(view)) is None:
        return value
    return coerce(frame, view, of)


def packed_type(element: Type, shape: Sequence[int | None]) -> Vector | Matrix | None:
    count = shape[0] if shape else None
    if not isinstance(element, Scalar) or element not in VECTOR_ELEMENTS or not count or not 2 <= count <= 4:
        return None
    if len(shape) == 1:
        return Vector(element, count)
    return matrix(count, element) if list(shape) == [count] * 2 and element.kind == "float" else None


def _packed_as(view: View) -> Vector | Matrix | None:
    return packed_type(element_of(view), list(map(number, view.shape)))


def part_as_value(frame: Frame, part: Value) -> Value:
    """A slice of a vector or a matrix is a copy, as a swizzle is."""
    if not isinstance(part, View) or not all(map(number, part.shape)):
        return part
    return frame.copy(coerce(frame, part, _packed_as(part) or array_type(part)))


def listed_for(frame: Frame, value: Value, to: Vector | Matrix) -> Value:
    """A list or a tuple for an element of a buffer, which takes one as a row of NumPy's does."""
    is_listed = isinstance(value, Items) or (isinstance(value, Expr) and isinstance(value.type, Tuple))
    is_listed |= isinstance(value, Static) and isinstance(value.value, list | tuple)
    items = items_of(frame, value) if is_listed else None
    if items is None or len(items) != to.count:
        return value
    if isinstance(to, Matrix):
        return as_view(frame, opened(frame, Items(tuple(items), is_list=True))) or value
    if not all(map(is_number, items)):
        return value
    if to.element == F32:
        items = [convert(x, F32) if isinstance(x, Expr) and x.type == F64 else x for x in items]
    return Construct(to, tuple(coerce(frame, x, to.element) for x in items))


def rounded_for(frame: Frame, value: Value, to: Vector | Matrix) -> Value:
    """Doubles for an element of a buffer of f32 vectors or matrices, which rounds them as NumPy's arrays do."""
    holds_doubles = isinstance(value, Expr) and innermost(value.type) == F64
    view = (
        as_view(frame, value)
        if innermost(to) == F32 and (holds_doubles or isinstance(value, View | Ref))
        else None
    )
    return converted(frame, view, F32) if view and element_of(view) == F64 else value


def as_step(frame: Frame, place: Value, symbol: str, step: Value) -> Value:
    """The operand of `+=` or its kin, in the type of the vector or matrix in memory. It may then be atomic."""
    if not (is_packed(place) and isinstance(root(place), Element)):
        return step
    of = place.type
    assert isinstance(of, Vector | Matrix)
    if isinstance(step, Expr) and step.type == F64 and innermost(of) == F32:
        return convert(step, F32)
    step = rounded_for(frame, step, of)
    view = as_view(frame, step) if is_array(step) and (isinstance(of, Vector) or symbol in "+-") else None
    if view is None or view.rank != 1 + isinstance(of, Matrix) or not isinstance(element_of(view), Scalar):
        return step
    return step if 1 in map(number, view.shape) else coerce(frame, view, of)
