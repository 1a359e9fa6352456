"""Calls of the library's routines, which take arrays of constant shapes and of one float type."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType

from gust_macros.check.conversions import coerce, constant_int, construct, expand, parts_of
from gust_macros.check.frame import Frame
from gust_macros.check.helpers import call_helper, library_source
from gust_macros.check.inference import concrete
from gust_macros.check.small import constant_shape, converted, is_packed, opened, packed, packed_type
from gust_macros.check.values import Items, Static, Value, View, describe, is_number
from gust_macros.check.views.elements import element_of, worked_out
from gust_macros.check.views.elementwise import as_view, is_array
from gust_macros.declarations import Builtin
from gust_macros.diagnostics import Code, Refusal
from gust_macros.shapes import MAX_LENGTH, fits, has_ranks, wanted
from gust_macros.tree import Expr
from gust_macros.tree.build import convert, zero
from gust_macros.types import (
    F32,
    F64,
    Array,
    Matrix,
    Scalar,
    Tuple,
    Type,
    Vector,
    is_same,
    parts,
    stated,
    with_parts,
)


def _is_live_array(value: Value) -> bool:
    return is_array(value) and not isinstance(value, Static)


def _operands(frame: Frame, name: str, arguments: Sequence[Value]) -> list[Value]:
    """Each is a number, or a view of numbers."""
    operands = [each if is_number(each) else as_view(frame, opened(frame, each)) for each in arguments]
    for operand, argument in zip(operands, arguments, strict=True):
        if operand is None or (isinstance(operand, View) and not isinstance(element_of(operand), Scalar)):
            cause = f"`{name}` cannot take {describe(argument)}"
            raise Refusal(Code.ARGUMENTS, cause, "give vectors, matrices or arrays of numbers")
    return [replace(each, is_list=False) if isinstance(each, View) else each for each in operands if each]


def _float_for(frame: Frame, operands: Sequence[Value]) -> Scalar:
    """The widest that is stated. Integers and floats of unstated width follow it."""
    found = [element_of(each) if isinstance(each, View) else getattr(each, "type", None) for each in operands]
    floats = [of for of in found if isinstance(of, Scalar) and of.kind == "float"]
    if any(is_same(of, F64) for of in floats):
        return F64
    return F32 if any(of != F64 for of in floats) else frame.unstated_float()


def _of_width(of: Type, element: Scalar) -> Type:
    return (
        element if isinstance(of, Scalar) else with_parts(of, [_of_width(each, element) for each in parts(of)])
    )


def on_arrays(frame: Frame, routine: Builtin, arguments: Sequence[Value], name: str = "") -> Expr:
    """Gives a number, an array, or a tuple of arrays. `name` is what the text calls it."""
    name = name or routine.name
    operands = _operands(frame, name, arguments)
    ranks = [each.rank if isinstance(each, View) else 0 for each in operands]
    given_shapes = " and ".join(map(describe, arguments)) or "nothing"
    shapes: list[tuple[int, ...]] = []
    if has_ranks(routine.shapes, ranks):
        shapes = [constant_shape(each, f"`{name}`") if isinstance(each, View) else () for each in operands]
        given_shapes = " and ".join(map(str, shapes))
    if not fits(routine.shapes, shapes):
        cause = f"`{name}` takes the shapes {wanted(routine.shapes)}, and not {given_shapes}"
        raise Refusal(Code.ARGUMENTS, cause, "index or slice each to such a shape")
    if (longest := max(length for shape in shapes for length in shape)) > MAX_LENGTH:
        cause = f"`{name}` takes at most {MAX_LENGTH} elements an axis, and this has {longest}"
        raise Refusal(Code.TOO_LARGE, cause, "work on smaller blocks, or write the loops")
    element = _float_for(frame, operands)
    exact = stated(element)
    given = [
        worked_out(frame, converted(frame, each, exact), partial(coerce, frame))
        if isinstance(each, View)
        else coerce(frame, convert(each, exact) if isinstance(each, Expr) else each, exact)
        for each in operands
    ]
    body = routine.bodies[0]
    assert isinstance(body, FunctionType)
    result = frame.copy(concrete(frame, call_helper(frame, library_source(body), given, {}, routine)))
    return replace(result, type=_of_width(result.type, element))


def call_routine(
    frame: Frame, routine: Builtin, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """GUST's own spelling, which gives vectors and matrices unless it is given an array."""
    name = routine.name
    for keyword, value in keywords.items():
        if keyword not in routine.options:
            remedy = "docs/linear-algebra.md lists what each function takes"
            raise Refusal(Code.ARGUMENTS, f"`{name}` has no parameter `{keyword}`", remedy)
        if constant_int(value, f"`{keyword}`"):
            routine = routine.options[keyword]
    result = on_arrays(frame, routine, arguments, name)
    if any(map(_is_live_array, arguments)):
        return result
    if isinstance(result.type, Tuple):
        return concrete(frame, Items(tuple(packed(frame, part) for part in parts_of(frame, result))))
    return packed(frame, result)


def _numbers_in(frame: Frame, value: Value) -> tuple[tuple[int, ...], list[Value]] | None:
    """The shape of a vector, a matrix, a list or a captured array, and numbers of its types."""
    if is_number(value):
        return (), [value]
    items: Sequence[Value] = ()
    if isinstance(value := expand(frame, value), Items):
        items = value.values
    elif isinstance(value, Expr) and isinstance(value.type, Vector | Array | Tuple):
        items = list(map(zero, parts(value.type)))
    found = [_numbers_in(frame, item) for item in items]
    rows = [each for each in found if each and found[0] and each[0] == found[0][0]]
    if not rows or len(rows) < len(found):
        return None
    return (len(rows), *rows[0][0]), [number for _, numbers in rows for number in numbers]


def as_vectors(frame: Frame, builtin: Builtin, arguments: Sequence[Value]) -> Sequence[Value] | None:
    """The arguments for a builtin's own bodies, which have one float type. None if they need its routine."""
    if any(map(_is_live_array, arguments)):
        return None
    found = [_numbers_in(frame, each) for each in arguments]
    element = _float_for(frame, [number for each in found if each for number in each[1]])
    values: list[Value] = []
    for argument, each in zip(arguments, found, strict=True):
        of = each and packed_type(element, each[0])
        # `length` has a body for vectors alone.
        if of is None or (builtin.name == "length" and isinstance(of, Matrix)):
            return None
        items = argument if is_packed(argument) else opened(frame, expand(frame, argument))
        values.append(
            construct(frame, of, items.values) if isinstance(items, Items) else coerce(frame, items, of)
        )
    return values
