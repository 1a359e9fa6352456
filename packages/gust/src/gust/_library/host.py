"""Runs a builtin that is called from ordinary Python.

Plain numbers keep Python's precision, as they do in the arithmetic around the call. A result from an `f32`, an
`i32`, a `u32`, a NumPy scalar or a vector is rounded or wrapped to that type.
"""

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from gust._types import f32, i32, u32
from gust._types.scalars import convert, scalar_of
from gust._types.vectors import Vector, vector_of
from gust_macros.declarations import Builtin
from gust_macros.primitives import Primitive
from gust_macros.types import F32, I32, U32, Scalar

_CLASSES = {F32: f32, I32: i32, U32: u32}


def call_elementwise(
    builtin: Builtin, host: Callable[..., Any], arguments: tuple[Any, ...], wrapping: bool
) -> Any:
    arity = _arity(builtin.bodies[0])
    if len(arguments) != arity or not all(isinstance(x, Vector | Real | np.bool_) for x in arguments):
        raise _refusal(builtin, arguments)
    element = _element(builtin, arguments)
    counts = {len(x) for x in arguments if isinstance(x, Vector)}
    if len(counts) > 1:
        raise _refusal(builtin, arguments)
    if counts:
        (count,) = counts
        rows = zip(*(x if isinstance(x, Vector) else [x] * count for x in arguments), strict=True)
        results = [host(*(convert(x, element) for x in row)) for row in rows]
        if isinstance(results[0], bool):
            raise _refusal(builtin, arguments)
        return vector_of(element, results)
    if wrapping and element.is_integer:
        return _CLASSES[element](host(*(convert(x, element) for x in arguments)))
    result = host(*map(int if element.is_integer else float, arguments))
    plain = not any(isinstance(x, np.float32 | np.integer) or hasattr(x, "__gust__") for x in arguments)
    return result if plain or isinstance(result, bool) else _CLASSES[element](result)


def call_by_annotations(builtin: Builtin, arguments: tuple[Any, ...]) -> Any:
    for body in builtin.bodies:
        annotations = [value for name, value in body.__annotations__.items() if name != "return"]
        if len(annotations) == len(arguments) and all(map(_accepts, annotations, arguments)):
            return body(*arguments)
    raise _refusal(builtin, arguments)


def _element(builtin: Builtin, arguments: tuple[Any, ...]) -> Scalar:
    """The type that the checker would bring these arguments to."""
    given = {x._type.element if isinstance(x, Vector) else scalar_of(x) for x in arguments}
    taken = {element for body in builtin.bodies for element in _taken(body)}
    if F32 in given or taken == {F32}:
        if F32 not in taken:
            raise _refusal(builtin, arguments)
        return F32
    if {I32, U32} <= given:
        raise TypeError(f"{builtin.name}() of an i32 with a u32 needs a conversion")
    too_large = I32 not in given and any(isinstance(x, int) and x > I32.bounds[1] for x in arguments)
    return U32 if U32 in given or too_large else I32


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
