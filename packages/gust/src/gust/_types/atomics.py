"""Atomic operations. On the host they update an array or a list in place, and are not atomic."""

import copy
import operator
import struct
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from gust._types.intrinsics import intrinsic
from gust._types.memory import RWBuffer2D, RWBuffer3D, RWBufferND, RWStructuredBuffer
from gust._types.scalars import convert, scalar_of
from gust._types.vectors import Vector
from gust_macros.types import F64, I64, U64

T = TypeVar("T")
Target: TypeAlias = RWStructuredBuffer[T] | RWBuffer2D[T] | RWBuffer3D[T] | RWBufferND[T]
Index: TypeAlias = int | tuple[int, int] | tuple[int, int, int] | Vector[int]

# A lone NumPy number counts as 32 bits wide, but an array's element has the array's width.
_WIDE = {"int64": I64, "uint64": U64, "float64": F64}


def _compare_exchange(old: Any, expected: Any, new: Any) -> Any:
    if isinstance(old, float):
        return new if struct.pack("d", old) == struct.pack("d", expected) else old
    return new if old == expected else old


# What each operation stores, from the old value and its operands, before wrapping or rounding.
UPDATES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exchange": lambda old, value: value,
    "store": lambda old, value: value,
    "compare_exchange": _compare_exchange,
    "load": lambda old: old,
}


def _update(operation: str, buffer: Any, index: Index, *operands: T) -> T:
    if isinstance(index, Vector):
        return _update(operation, buffer, cast(Index, tuple(index)), *operands)
    old: T = buffer[index]
    if hasattr(old, "__len__"):
        return _update_vector(operation, buffer, index, operands)
    element = _WIDE.get(old.dtype.name) if isinstance(old, np.number) else None
    element = element or (buffer._type.element if isinstance(buffer, Vector) else scalar_of(old))
    if element is None:
        buffer[index] = UPDATES[operation](old, *operands)
        return old
    old, *values = (convert(value, element) for value in (old, *operands))
    buffer[index] = convert(UPDATES[operation](old, *values), element)
    return old


def _update_vector(operation: str, buffer: Any, index: Index, operands: tuple[T, ...]) -> T:
    old: T = copy.copy(buffer[index])
    new = copy.copy(buffer[index])
    for axis in range(len(new)):
        _update(operation, new, axis, *(_component(each, axis) for each in operands))
    buffer[index] = new
    return old


def _component(operand: Any, axis: int) -> Any:
    return operand[axis] if hasattr(operand, "__len__") else operand


@intrinsic
def atomic_add(buffer: Target[T], index: Index, value: T) -> T:
    """Adds `value`, and returns the old value."""
    return _update("add", buffer, index, value)


@intrinsic
def atomic_sub(buffer: Target[T], index: Index, value: T) -> T:
    """Subtracts `value`, and returns the old value."""
    return _update("sub", buffer, index, value)


@intrinsic
def atomic_min(buffer: Target[T], index: Index, value: T) -> T:
    """Stores `value` if it is less, and returns the old value."""
    return _update("min", buffer, index, value)


@intrinsic
def atomic_max(buffer: Target[T], index: Index, value: T) -> T:
    """Stores `value` if it is greater, and returns the old value."""
    return _update("max", buffer, index, value)


@intrinsic
def atomic_and(buffer: Target[int], index: Index, value: int) -> int:
    """Clears the bits that `value` lacks, and returns the old value."""
    return _update("and", buffer, index, value)


@intrinsic
def atomic_or(buffer: Target[int], index: Index, value: int) -> int:
    """Sets the bits of `value`, and returns the old value."""
    return _update("or", buffer, index, value)


@intrinsic
def atomic_xor(buffer: Target[int], index: Index, value: int) -> int:
    """Flips the bits of `value`, and returns the old value."""
    return _update("xor", buffer, index, value)


@intrinsic
def atomic_exchange(buffer: Target[T], index: Index, value: T) -> T:
    """Stores `value`, and returns the old value."""
    return _update("exchange", buffer, index, value)


@intrinsic
def atomic_compare_exchange(buffer: Target[T], index: Index, expected: T, new: T) -> T:
    """Stores `new` if the element has the bits of `expected`, and returns the old value either way."""
    return _update("compare_exchange", buffer, index, expected, new)


@intrinsic
def atomic_load(buffer: Target[T], index: Index) -> T:
    """Reads an element that other invocations may be updating."""
    return _update("load", buffer, index)


@intrinsic
def atomic_store(buffer: Target[T], index: Index, value: T) -> None:
    """Writes an element that other invocations may be updating."""
    _update("store", buffer, index, value)
