"""`f32`, `i32` and `u32`, and the conversions between them."""

import math
import operator
import struct
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gust_macros.types import F32, I32, U32, Scalar


def convert(value: Any, to: Scalar) -> Any:
    """A number as a kernel converts it: floats round, integers wrap, and a float saturates an integer."""
    if not isinstance(value, Real | np.bool_):
        raise TypeError(f"{to} takes a number, not {type(value).__name__}")
    if to.kind == "bool":
        return bool(value)
    if to.kind == "float":
        try:
            return struct.unpack("<" + to.code, struct.pack("<" + to.code, value))[0]
        except (OverflowError, struct.error):
            return -math.inf if value < 0 else math.inf
    low, high = to.bounds
    if isinstance(value, int | np.integer):
        return (operator.index(value) - low) % (1 << to.bits) + low
    number = float(value)
    return 0 if math.isnan(number) else int(min(max(number, low), high))


def reinterpret(value: Any, source: Scalar, to: Scalar) -> Any:
    return struct.unpack(to.code, struct.pack(source.code, value))[0]


def scalar_of(value: object) -> Scalar | None:
    """The type of a number that has one. A plain `int` takes its type from the context."""
    if isinstance(value, float | np.floating):
        return F32
    if isinstance(value, np.integer):
        return U32 if isinstance(value, np.unsignedinteger) else I32
    declared = getattr(value, "__gust__", None)
    return declared if isinstance(declared, Scalar) else None


if TYPE_CHECKING:
    # Subclasses would make type checkers refuse `x: f32 = 1.0`.
    f32 = float
    i32 = int
    u32 = int
else:

    class f32(float):
        """A 32-bit float. `f32(x)` rounds to the nearest one."""

        __slots__ = ()
        __gust__ = F32

        def __new__(cls, value=0.0):
            return super().__new__(cls, convert(value, F32))

    class i32(int):
        """A signed 32-bit integer. `i32(x)` wraps an integer, and truncates and saturates a float."""

        __slots__ = ()
        __gust__ = I32

        def __new__(cls, value=0):
            return super().__new__(cls, convert(value, I32))

    class u32(int):
        """An unsigned 32-bit integer. `u32(x)` wraps an integer, and truncates and saturates a float."""

        __slots__ = ()
        __gust__ = U32

        def __new__(cls, value=0):
            return super().__new__(cls, convert(value, U32))
