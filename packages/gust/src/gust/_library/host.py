"""Runs a builtin that is called from ordinary Python.

Plain numbers keep Python's precision, as they do in the arithmetic around the call. A result from a typed
scalar such as an `f32`, a NumPy scalar or a vector is rounded or wrapped to that type.
"""

from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from gust._library.linalg.host import call_routine
from gust._types import f16, f32, f64, i32, i64, u32, u64
from gust._types.matrices import Matrix, matrix_of
from gust._types.scalars import convert
from gust._types.vectors import Vector, vector_of
from gust_macros.declarations import Builtin
from gust_macros.primitives import Primitive
from gust_macros.types import F16, F32, F64, I32, I64, U32, U64, VECTOR_ELEMENTS, Scalar

_CLASSES = {F16: f16, F32: f32, F64: f64, I32: i32, I64: i64, U32: u32, U64: u64}
NUMPY_TYPES: dict[object, Scalar] = {np.dtype(f"{of.kind}{of.bits}").type: of for of in _CLASSES}


def call_elementwise(
    builtin: Builtin, host: Callable[..., Any], arguments: tuple[Any, ...], wrapping: bool, sized: bool
) -> Any:
    arity = _arity(builtin.bodies[0])
    if sizes := {len(x) for x in arguments if isinstance(x, Matrix)}:
        if len(sizes) > 1 or any(isinstance(x, Vector) for x in arguments):
            raise _refusal(builtin, arguments)
        by_rows = (tuple(x[r] if isinstance(x, Matrix) else x for x in arguments) for r in range(sizes.pop()))
        items = [call_elementwise(builtin, host, row, wrapping, sized) for row in by_rows]
        return matrix_of(items[0]._type.element, items) if isinstance(items[0], Vector) else np.array(items)
    if len(arguments) != arity or not all(isinstance(x, Vector | Real | np.bool_) for x in arguments):
        raise _refusal(builtin, arguments)
    element = _element(builtin, arguments)
    host = partial(host, element.bits) if sized else host
    counts = {len(x) for x in arguments if isinstance(x, Vector)}
    if len(counts) > 1 or (counts and element not in VECTOR_ELEMENTS):
        raise _refusal(builtin, arguments)
    if counts:
        (count,) = counts
        rows = zip(*(x if isinstance(x, Vector) else [x] * count for x in arguments), strict=True)
        results = [host(*(convert(x, element) for x in row)) for row in rows]
        return np.array(results) if isinstance(results[0], bool) else vector_of(element, results)
    if wrapping and element.is_integer:
        return _CLASSES[element](host(*(convert(x, element) for x in arguments)))
    result = host(*map(int if element.is_integer else float, arguments))
    plain = not any(map(_type_of, arguments))
    return result if plain or isinstance(result, bool) else _CLASSES[element](result)


def call_by_annotations(builtin: Builtin, arguments: tuple[Any, ...]) -> Any:
    for body in builtin.bodies:
        annotations = [value for name, value in body.__annotations__.items() if name != "return"]
        if len(annotations) == len(arguments) and all(map(_accepts, annotations, arguments)):
            with np.errstate(all="ignore"):
                return body(*arguments)
    if builtin.general and not any(isinstance(x, Real) for x in arguments):
        return call_routine(builtin.general, arguments)
    raise _refusal(builtin, arguments)


def _type_of(x: Any) -> Scalar | None:
    """A plain number has none, and takes its type from the others. `np.float64` is a plain float."""
    if isinstance(x, Vector):
        return x._type.element
    if isinstance(x, np.generic):
        return None if isinstance(x, float) else NUMPY_TYPES.get(type(x))
    return getattr(x, "__gust__", None)


def _element(builtin: Builtin, arguments: tuple[Any, ...]) -> Scalar:
    """The type that the checker would bring these arguments to."""
    given = sorted(filter(None, map(_type_of, arguments)), key=lambda of: (of.bits, of.kind))
    taken = {element for body in builtin.bodies for element in _taken(body)}
    floats = [of for of in given if not of.is_integer]
    if floats or I32 not in taken or any(isinstance(x, float) for x in arguments):
        if F32 not in taken:
            raise _refusal(builtin, arguments)
        return floats[-1] if floats else F32
    if not given:
        return U32 if any(x > I32.bounds[1] for x in arguments) else I32
    if given[-1].kind == "uint" and (signed := [of for of in given if of.kind == "int"]):
        raise TypeError(f"{builtin.name}() of an {signed[-1]} with a {given[-1]} needs a conversion")
    return given[-1] if given[-1] in taken else F32


def _taken(body: Primitive | Callable[..., Any]) -> Iterator[Scalar]:
    if isinstance(body, Primitive):
        return (element for element in _CLASSES if element.kind in body.kinds)
    return (option.__gust__ for option in _options(next(iter(body.__annotations__.values()))))


def _arity(body: Primitive | Callable[..., Any]) -> int:
    return body.arity if isinstance(body, Primitive) else body.__code__.co_argcount


def _options(annotation: object) -> tuple[Any, ...]:
    return annotation.__constraints__ if isinstance(annotation, TypeVar) else (annotation,)


def _accepts(annotation: object, argument: object) -> bool:
    classes = [Real | np.bool_ if x in (bool, f32, i32, u32) else x for x in _options(annotation)]
    return isinstance(argument, tuple(classes))


def _refusal(builtin: Builtin, arguments: tuple[Any, ...]) -> TypeError:
    hint = ": call it in a @gust.gpu function, and map that" * any(isinstance(x, np.ndarray) for x in arguments)
    return TypeError(f"{builtin.name}() does not take ({', '.join(type(x).__name__ for x in arguments)}){hint}")
