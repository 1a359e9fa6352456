"""Element types: those of arrays, those that a user's functions declare, and the order of the numbers."""

import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

import gust
from gust import ArgumentError, GpuVec, f32, f64, i32, i64, u32, u64

Function: TypeAlias = Callable[..., Any]
T = TypeVar("T")
Integer = TypeVar("Integer", bound=int)

# The fastest kernels are for words. A long integer takes two.
WORDS: tuple[Any, ...] = (f32, i32, u32)
LONGS: tuple[Any, ...] = (i64, u64)
WIDE: tuple[Any, ...] = (*LONGS, f64)
FLOATS: tuple[Any, ...] = (f32, f64)
NUMBERS: tuple[Any, ...] = (*WORDS, *WIDE)
INTEGERS: tuple[Any, ...] = (i32, u32, *LONGS)
# A kernel reads each of these as an i32 or an f32.
NARROW_INTEGERS: tuple[Any, ...] = (gust.i8, gust.u8, gust.i16, gust.u16)
NARROW: tuple[Any, ...] = (*NARROW_INTEGERS, gust.bf16)
ANY_NUMBER: tuple[Any, ...] = (*NUMBERS, *NARROW)
ANY_INTEGER: tuple[Any, ...] = (*INTEGERS, *NARROW_INTEGERS)
# These have sums and products, and no order.
COMPLEXES: tuple[Any, ...] = (gust.c64, gust.c128)
SUMMANDS: tuple[Any, ...] = (*ANY_NUMBER, *COMPLEXES)
# A kernel reads these as they are, so an algorithm converts them before it computes.
CONVERTED: tuple[Any, ...] = (gust.f16, bool)
REALS: tuple[Any, ...] = (*ANY_NUMBER, *CONVERTED)
SCALARS: tuple[Any, ...] = (*SUMMANDS, *CONVERTED)
_NAMED = (
    *NUMBERS,
    *NARROW_INTEGERS,
    *COMPLEXES,
    *CONVERTED,
    *(getattr(gust, f"{kind}{size}") for kind in ("Vec", "IVec", "UVec", "Mat") for size in (2, 3, 4)),
)

SIGN, MAGNITUDE, INFINITY, HIGHEST = 0x8000_0000, 0x7FFF_FFFF, 0x7F80_0000, 0xFFFF_FFFF
WIDE_SIGN, WIDE_MAGNITUDE, WIDE_INFINITY, WIDE_HIGHEST = 2**63, 2**63 - 1, 0x7FF << 52, 2**64 - 1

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


@specialised
def read_as(element: Any) -> Any:
    """The type that a kernel computes with, for an element of this one."""
    if element is gust.bf16:
        return f32
    return i32 if any(element is narrow for narrow in NARROW_INTEGERS) else element


@specialised
def computed_as(element: Any) -> Any:
    """The type in which an algorithm adds and compares elements of this one."""
    return f32 if element is gust.f16 else i32 if element is bool else read_as(element)


@specialised
def total_of(element: Any) -> Any:
    """The type of a sum or a product. As in NumPy, integers have 64 bits."""
    return {"b": i64, "i": i64, "u": u64}.get(dtype_of(element).kind) or computed_as(element)


def helper_of(label: str, function: object, operands: int | None = None) -> Function:
    """A builtin, such as `max`, has no signature, so it serves only where the number of `operands` is known."""
    if inspect.isfunction(function):
        return function if hasattr(function, "map_gpu") else _decorated(function)
    if not (operands and (inspect.isbuiltin(function) or isinstance(function, np.ufunc))):
        raise ArgumentError(f"{label} must be a function written in Python, not {function!r}")
    return _calling(function, operands)


@specialised
def _decorated(function: Function) -> Function:
    return gust.gpu(function)


@specialised
def _calling(builtin: Function, operands: int) -> Function:
    return gust.gpu((lambda x: builtin(x)) if operands == 1 else (lambda a, b: builtin(a, b)))  # noqa: PLW0108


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
    return None if isinstance(annotation, TypeVar) else annotation


def at_width_of(element: Any, declared: Any) -> Any:
    """`float`, `int` and `complex` have the width of the data."""
    if declared is complex:
        return gust.c128 if _is_wide(element) else gust.c64
    if declared is float:
        return f64 if _is_wide(element) else f32
    if declared is int:
        return next((long for long in LONGS if element is long), i32)
    return declared


def result_of(function: Function, data: GpuVec[Any] | NDArray[Any], others: Iterable[object] = ()) -> Any:
    """The type that `function(element, *others)` gives. None if a type variable makes it the element's."""
    element, declared = type_of(data.dtype), declared_types(function)[1]
    if "return" in annotations_of(function) and not (declared in (float, int, complex) and _is_wide(element)):
        return at_width_of(element, declared)
    # Only the compiler knows, and a map of no elements asks it.
    nothing = (data if data.shape else data[None])[:0] if isinstance(data, GpuVec) else GpuVec.empty(0, element)
    return type_of(function.map_gpu(nothing, *others).dtype)  # type: ignore[attr-defined]


def _is_wide(element: Any) -> bool:
    return any(element is wide for wide in (*WIDE, gust.c128))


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


@gust.gpu
def _double_rank(bits: u64) -> u64:
    magnitude = bits & WIDE_MAGNITUDE
    rank = WIDE_SIGN - magnitude if bits >= WIDE_SIGN else WIDE_SIGN + magnitude
    return WIDE_HIGHEST if magnitude > WIDE_INFINITY else rank


# From a number's bits to an unsigned integer in NumPy's order: the zeros are equal, and NaN comes last.
# Unlike a comparison of floats, this tells denormals apart on a device that flushes them.
RANKS: dict[Any, Function] = {
    u32: unchanged,
    i32: _signed_rank,
    f32: _float_rank,
    u64: unchanged,
    i64: _long_rank,
    f64: _double_rank,
}


def bits_of(element: Any) -> Any:
    """The unsigned type of a number's width."""
    return u64 if element in WIDE else u32


@gust.gpu
def _is_nonzero_float(x: f32) -> bool:
    return gust.bitcast(x, u32) & MAGNITUDE != 0


@gust.gpu
def _is_nonzero_double(x: f64) -> bool:
    return gust.bitcast(x, u64) & WIDE_MAGNITUDE != 0


@gust.gpu
def _is_nonzero_integer(x: T) -> bool:
    return x != 0


IS_NONZERO: dict[Any, Function] = {
    f32: _is_nonzero_float,
    f64: _is_nonzero_double,
    gust.bf16: _is_nonzero_float,
    **dict.fromkeys((*ANY_INTEGER, *COMPLEXES, gust.f16), _is_nonzero_integer),
    bool: unchanged,
}
