"""The scalar types, and the conversions between them."""

import math
import operator
import struct
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gust_macros import bfloat
from gust_macros.types import (
    BF16,
    C64,
    C128,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Scalar,
    computed,
)


def convert(value: Any, to: Scalar) -> Any:
    """A number as a kernel converts it: floats round, integers wrap, and a float saturates an integer."""
    if not isinstance(value, Real | np.bool_):
        raise TypeError(f"{to} takes a number, not {type(value).__name__}")
    if to.kind == "bool":
        return bool(value)
    if to.kind == "float":
        if isinstance(value, int | np.integer) and to != F64:
            value = _rounded_to_odd(operator.index(value))
        if to == BF16:
            return bfloat.rounded(convert(value, F32))
        try:
            return struct.unpack("<" + to.code, struct.pack("<" + to.code, value))[0]
        except (OverflowError, struct.error):
            return -math.inf if value < 0 else math.inf
    low, high = to.bounds
    if isinstance(value, int | np.integer):
        return (operator.index(value) - low) % (1 << to.bits) + low
    number = float(value)
    return 0 if math.isnan(number) else int(min(max(number, low), high))


def _rounded_to_odd(whole: int) -> int:
    """An integer that an f64 holds exactly, and that rounds to a narrower float as `whole` does."""
    excess = max(abs(whole).bit_length() - 53, 0)
    return (whole >> excess | bool(whole % (1 << excess))) << excess


def reinterpret(value: Any, source: Scalar, to: Scalar) -> Any:
    return struct.unpack(to.code, struct.pack(source.code, value))[0]


def scalar_of(value: object) -> Scalar | None:
    """The type of a number that has one. A plain `int` takes its type from the context."""
    declared = getattr(value, "__gust__", None)
    if isinstance(declared, Scalar):
        return computed(declared)
    if isinstance(value, float | np.floating):
        return F32
    if isinstance(value, np.integer):
        return U32 if isinstance(value, np.unsignedinteger) else I32
    return None


if TYPE_CHECKING:
    # Subclasses would make type checkers refuse `x: f32 = 1.0`.
    f32 = float
    i32 = int
    u32 = int
    f16 = float
    f64 = float
    i64 = int
    u64 = int
    i8 = int
    u8 = int
    i16 = int
    u16 = int
    bf16 = float
    c64 = complex
    c128 = complex
else:

    class _Scalar:
        __slots__ = ()

        def __new__(cls, value=0):
            if isinstance(value, str) and cls.__gust__.kind == "float":  # As in `f32("inf")`
                value = float(value)
            return super().__new__(cls, convert(value, cls.__gust__))

    class f16(_Scalar, float):
        """A 16-bit float, which needs the capability "f16"."""

        __slots__ = ()
        __gust__ = F16

    class f32(_Scalar, float):
        """A 32-bit float. `f32(x)` rounds to the nearest one."""

        __slots__ = ()
        __gust__ = F32

    class f64(_Scalar, float):
        """A 64-bit float, which needs the capability "f64"."""

        __slots__ = ()
        __gust__ = F64

    class i32(_Scalar, int):
        """A signed 32-bit integer. `i32(x)` wraps an integer, and truncates and saturates a float."""

        __slots__ = ()
        __gust__ = I32

    class u32(_Scalar, int):
        """An unsigned 32-bit integer. `u32(x)` wraps an integer, and truncates and saturates a float."""

        __slots__ = ()
        __gust__ = U32

    class i64(_Scalar, int):
        """A signed 64-bit integer. A GPU that has none computes it as a pair of words."""

        __slots__ = ()
        __gust__ = I64

    class u64(_Scalar, int):
        """An unsigned 64-bit integer. A GPU that has none computes it as a pair of words."""

        __slots__ = ()
        __gust__ = U64

    class i8(_Scalar, int):
        """A signed byte in memory. A kernel reads it as an i32, and a store wraps."""

        __slots__ = ()
        __gust__ = I8

    class u8(_Scalar, int):
        """An unsigned byte in memory. A kernel reads it as an i32, and a store wraps."""

        __slots__ = ()
        __gust__ = U8

    class i16(_Scalar, int):
        """A signed 16-bit integer in memory. A kernel reads it as an i32, and a store wraps."""

        __slots__ = ()
        __gust__ = I16

    class u16(_Scalar, int):
        """An unsigned 16-bit integer in memory. A kernel reads it as an i32, and a store wraps."""

        __slots__ = ()
        __gust__ = U16

    class bf16(_Scalar, float):
        """The upper half of an f32, in memory. A kernel reads it as an f32, and a store rounds to nearest."""

        __slots__ = ()
        __gust__ = BF16

    class _Complex(complex):
        __slots__ = ()

        def __new__(cls, *parts, **keywords):
            value, part = complex(*parts, **keywords), cls.__gust__.part
            return super().__new__(cls, convert(value.real, part), convert(value.imag, part))

    class c64(_Complex):
        """A complex number of two f32, as `np.complex64` is."""

        __slots__ = ()
        __gust__ = C64

    class c128(_Complex):
        """A complex number of two f64, which needs the capability "f64"."""

        __slots__ = ()
        __gust__ = C128
