"""The calls that the checker implements itself, with their meaning on the host where they have one."""

import operator
from collections.abc import Callable
from itertools import repeat
from typing import Any, NoReturn, TypeVar

from gust._types.memory import Array, RWStructuredBuffer
from gust._types.scalars import convert, reinterpret, scalar_of
from gust._types.values import LocalArray, from_leaves
from gust._types.vectors import IVec3, Vector, vector_of
from gust_macros import types
from gust_macros.declarations import Form
from gust_macros.errors import GustError
from gust_macros.types import F32, I32, U32, Type

T = TypeVar("T")
C = TypeVar("C", bound=Callable[..., Any])


def intrinsic(function: C) -> C:
    function.__gust__ = Form(function.__name__)  # type: ignore[attr-defined]
    return function


def _type_of(annotation: object) -> Type:
    from gust_macros.annotations import value_type  # It loads the checker, which `import gust` must not.

    return value_type(annotation)


def _bits_as(value: Any, to: types.Scalar) -> Any:
    source = F32 if scalar_of(value) == F32 else U32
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
def local_array(element: type[T], count: int) -> Array[T, Any]:
    """An array of zeros that belongs to one invocation. `count` is a constant."""
    if operator.index(count) < 1:
        raise ValueError(f"a local array holds at least one item, not {count}")
    of = _type_of(element)
    return LocalArray(from_leaves(of, repeat(0)) for _ in range(count))


def _needs_a_kernel(name: str) -> NoReturn:
    raise GustError(
        f"gust.{name}() has a meaning only inside a running kernel. "
        'To step through one as Python, dispatch it on gust.open_device("twin").'
    )


@intrinsic
def workgroup_array(element: type[T], count: int) -> RWStructuredBuffer[T]:
    """An array that a workgroup shares. Its items are unspecified until they are written."""
    _needs_a_kernel("workgroup_array")


@intrinsic
def workgroup_barrier() -> None:
    """Waits for the whole workgroup, and makes what it wrote before visible to all of it."""
    _needs_a_kernel("workgroup_barrier")


@intrinsic
def local_id() -> IVec3:
    """The invocation's place in its workgroup."""
    _needs_a_kernel("local_id")


@intrinsic
def group_id() -> IVec3:
    """The workgroup's place in the dispatch."""
    _needs_a_kernel("group_id")
