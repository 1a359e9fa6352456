"""Element types: those of arrays, those that a user's functions declare, and the order of the numbers."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar, get_type_hints

import numpy as np

import gust
from gust import ArgumentError, f32, i32, i64, u32, u64

Function: TypeAlias = Callable[..., Any]
T = TypeVar("T")
Integer = TypeVar("Integer", bound=int)

# The fastest kernels are for words. A long integer takes two.
WORDS: tuple[Any, ...] = (f32, i32, u32)
LONGS: tuple[Any, ...] = (i64, u64)
NUMBERS: tuple[Any, ...] = (*WORDS, *LONGS)
INTEGERS: tuple[Any, ...] = (i32, u32, *LONGS)
# A kernel reads each of these as an i32 or an f32.
NARROW_INTEGERS: tuple[Any, ...] = (gust.i8, gust.u8, gust.i16, gust.u16)
NARROW: tuple[Any, ...] = (*NARROW_INTEGERS, gust.bf16)
ANY_NUMBER: tuple[Any, ...] = (*NUMBERS, *NARROW)
ANY_INTEGER: tuple[Any, ...] = (*INTEGERS, *NARROW_INTEGERS)
SCALARS: tuple[Any, ...] = (*ANY_NUMBER, bool)
_NAMED = (
    *NUMBERS,
    *NARROW_INTEGERS,
    bool,
    *(getattr(gust, f"{kind}{size}") for kind in ("Vec", "IVec", "UVec", "Mat") for size in (2, 3, 4)),
)
_SPELLINGS: dict[object, Any] = {float: f32, int: i32}

SIGN, MAGNITUDE, INFINITY, HIGHEST = 0x8000_0000, 0x7FFF_FFFF, 0x7F80_0000, 0xFFFF_FFFF

# Kernels and helpers are made for each combination of functions and types, and kept for the next call.
specialised = lru_cache(maxsize=256)
dtype_of = specialised(gust.dtype)


@specialised
def type_of(dtype: np.dtype[Any]) -> Any:
    """The scalar, vector or matrix type with this dtype. Any other dtype stands for itself."""
    if dtype.name == "bfloat16":  # Asking for its dtype would import ml_dtypes.
        return gust.bf16
    native = dtype if dtype.names else dtype.newbyteorder("=")
    return next((named for named in _NAMED if gust.dtype(named) == native), dtype)


def read_as(element: Any) -> Any:
    """The type that a kernel computes with, for an element of this one."""
    if element is gust.bf16:
        return f32
    return i32 if any(element is narrow for narrow in NARROW_INTEGERS) else element


def require_function(label: str, function: object) -> None:
    if not (inspect.isfunction(function) and hasattr(function, "map_gpu")):
        raise ArgumentError(f"{label} must be a function with the decorator @gust.gpu, not {function!r}")


@specialised
def annotations_of(function: Function) -> dict[str, Any]:
    try:
        return get_type_hints(function, localns=dict(inspect.getclosurevars(function).nonlocals))
    except NameError as error:
        raise ArgumentError(
            f"an annotation of {function.__name__} cannot be read: {error}; "
            "define that type at the top level of the module"
        ) from None


@specialised
def declared_types(function: Function) -> tuple[Any, Any]:
    """The types of a function's first parameter and of its result. Each is None if it is generic."""
    annotations = annotations_of(function)
    names = next(iter(inspect.signature(function).parameters), ""), "return"
    first, result = (annotations.get(name) for name in names)
    return _concrete(first), _concrete(result)


def _concrete(annotation: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        return type_of(np.dtype(annotation))
    return None if isinstance(annotation, TypeVar) else _SPELLINGS.get(annotation, annotation)


@gust.gpu
def unchanged(x: T) -> T:
    return x


@gust.gpu
def _signed_rank(bits: u32) -> u32:
    return bits ^ SIGN


@gust.gpu
def _float_rank(bits: u32) -> u32:
    magnitude = bits & MAGNITUDE
    rank = SIGN - magnitude if bits >= SIGN else SIGN + magnitude
    return HIGHEST if magnitude > INFINITY else rank


@gust.gpu
def _long_rank(bits: u64) -> u64:
    return bits ^ (SIGN << 32)


# From a number's bits to an unsigned integer in NumPy's order: the zeros are equal, and NaN comes last.
# Unlike a comparison of floats, this tells denormals apart on a device that flushes them.
RANKS: dict[Any, Function] = {
    u32: unchanged,
    i32: _signed_rank,
    f32: _float_rank,
    u64: unchanged,
    i64: _long_rank,
}


def bits_of(element: Any) -> Any:
    """The unsigned type of a number's width."""
    return u64 if element in LONGS else u32


@gust.gpu
def _is_nonzero_float(x: f32) -> bool:
    return gust.bitcast(x, u32) & MAGNITUDE != 0


@gust.gpu
def _is_nonzero_integer(x: T) -> bool:
    return x != 0


IS_NONZERO: dict[Any, Function] = {
    f32: _is_nonzero_float,
    gust.bf16: _is_nonzero_float,
    **dict.fromkeys(ANY_INTEGER, _is_nonzero_integer),
    bool: unchanged,
}
