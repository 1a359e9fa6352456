"""The calls that the checker implements itself, with their meaning on the host where they have one."""

import operator
from collections.abc import Callable
from itertools import repeat
from typing import Any, NoReturn, TypeVar, overload

import numpy as np

from gust._types.memory import RWStructuredBuffer, StructuredBuffer
from gust._types.scalars import convert, reinterpret, scalar_of
from gust._types.values import LocalArray, from_leaves
from gust._types.vectors import IVec3, IVec4, UVec4, Vec4, Vector, vector_of
from gust_macros import types
from gust_macros.declarations import Form
from gust_macros.errors import GustError
from gust_macros.types import F16, F32, F64, I32, U32, U64, Type

T = TypeVar("T")
C = TypeVar("C", bound=Callable[..., Any])
# By whether the number is a float, and by width.
_BITCAST_SOURCES = {(True, 16): F16, (True, 32): F32, (True, 64): F64, (False, 32): U32, (False, 64): U64}


def intrinsic(function: C) -> C:
    function.__gust__ = Form(function.__name__)  # type: ignore[attr-defined]
    return function


def _type_of(annotation: object) -> Type:
    from gust_macros.annotations import value_type  # It loads the checker, which `import gust` must not.

    return value_type(annotation)


def _bits_as(value: Any, to: types.Scalar) -> Any:
    """A number with no type of its own is taken to be as wide as `to`."""
    declared = getattr(value, "__gust__", None)
    if declared and declared.bits != to.bits:
        raise TypeError(f"cannot bitcast {declared} to {to}, which has another size")
    source = _BITCAST_SOURCES.get((isinstance(value, float | np.floating), to.bits))
    if source is None:
        raise TypeError(f"cannot bitcast {type(value).__name__} to {to}")
    return reinterpret(convert(value, source), source, to)


@intrinsic
def bitcast(value: float | Vector[Any], to: type[T]) -> T:
    """The same bits as another type of the same size."""
    target = getattr(to, "__gust__", None) or {float: F32, int: I32}.get(to)
    if isinstance(target, types.Scalar) and not isinstance(value, Vector):
        return to(_bits_as(value, target))  # type: ignore[call-arg]
    if isinstance(target, types.Vector) and isinstance(value, Vector) and len(value) == target.count:
        vector: T = vector_of(target.element, (_bits_as(item, target.element) for item in value))
        return vector
    raise TypeError(f"cannot bitcast {type(value).__name__} to {getattr(to, '__name__', to)}")


@intrinsic
def local_array(element: type[T], count: int | tuple[int, ...]) -> Any:
    """An array of zeros that belongs to one invocation. `count` is a constant length, or a shape."""
    if isinstance(count, tuple):
        if element is float or not isinstance(of := _type_of(element), types.Scalar):
            return np.zeros(count) if element is float else _nested(element, *count)
        return np.zeros(count, bool if of.kind == "bool" else of.code)
    if operator.index(count) < 1:
        raise ValueError(f"a local array holds at least one item, not {count}")
    of = _type_of(element)
    return LocalArray(from_leaves(of, repeat(0)) for _ in range(count))


def _nested(element: type[Any], count: int, *inner: int) -> Any:
    return LocalArray(_nested(element, *inner) for _ in range(count)) if inner else local_array(element, count)


def _run_of_four(buffer: Any, index: int) -> range:
    start = 4 * operator.index(index)
    if not 0 <= start <= len(buffer) - 4:
        raise IndexError(
            f"elements {start} to {start + 3} are out of range for a buffer of length {len(buffer)}"
        )
    return range(start, start + 4)


# Type checkers see i32 and u32 as one type, so they cannot tell an IVec4 from a UVec4 here.
@overload
def load4(buffer: StructuredBuffer[float], index: int) -> Vec4: ...
@overload
def load4(buffer: StructuredBuffer[int], index: int) -> IVec4: ...
@intrinsic
def load4(buffer: Any, index: int) -> Any:
    """Elements `4 * index` to `4 * index + 3` of a flat buffer of f32, i32 or u32, read at once."""
    items = [buffer[place] for place in _run_of_four(buffer, index)]
    if isinstance(items[0], np.generic | np.ndarray) and items[0].nbytes != 4:
        raise TypeError(f"load4 reads a flat buffer of 32-bit scalars, not one of {items[0].dtype}")
    return vector_of(scalar_of(items[0]) or I32, items)


@overload
def store4(buffer: RWStructuredBuffer[float], index: int, value: Vec4) -> None: ...
@overload
def store4(buffer: RWStructuredBuffer[int], index: int, value: IVec4 | UVec4) -> None: ...
@intrinsic
def store4(buffer: Any, index: int, value: Any) -> None:
    """Writes elements `4 * index` to `4 * index + 3` of a flat buffer of f32, i32 or u32 at once."""
    if not isinstance(value, Vector) or len(value) != 4:
        raise TypeError(f"store4 takes a vector of four components, not {type(value).__name__}")
    for place, item in zip(_run_of_four(buffer, index), value, strict=True):
        buffer[place] = item


def needs_a_kernel(name: str) -> NoReturn:
    raise GustError(
        f"gust.{name}() has a meaning only inside a running kernel. "
        'To step through one as Python, dispatch it on gust.open_device("twin").'
    )


@intrinsic
def workgroup_array(element: type[T], count: int | tuple[int, ...]) -> RWStructuredBuffer[T]:
    """An array that a workgroup shares. Its items are unspecified until they are written."""
    needs_a_kernel("workgroup_array")


@intrinsic
def workgroup_barrier(*, atomics: bool = True) -> None:
    """Waits for the whole workgroup, and makes what it wrote before visible to all of it."""
    needs_a_kernel("workgroup_barrier")


@intrinsic
def workgroup_uniform_load(array: RWStructuredBuffer[T], index: int, *, atomics: bool = True) -> T:
    """An item of a workgroup array, read between two barriers. It may decide who reaches a later one."""
    needs_a_kernel("workgroup_uniform_load")


@intrinsic
def local_id() -> IVec3:
    """The invocation's place in its workgroup."""
    needs_a_kernel("local_id")


@intrinsic
def group_id() -> IVec3:
    """The workgroup's place in the dispatch."""
    needs_a_kernel("group_id")
