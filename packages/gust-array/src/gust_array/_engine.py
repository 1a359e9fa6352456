"""What the rest of this package builds on: elementwise operations and reductions, with NumPy's dtypes.

An operand is a `GpuVec`, a Python number (which is weak, as in NumPy 2), a NumPy scalar, or host data, which is
copied to the device of the others. Operands broadcast. A result is an ordinary `GpuVec`, whose kernel may run
later, fused with what follows. So write a function as a chain of these or of operators.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gust import Device, GpuVec
from gust._data.formats import DType, format_of, named_format
from gust._data.methods import private
from gust._data.shapes import checked_shape
from gust._devices.tapes import is_watched, tapes
from gust_array._fusion.expressions import apply, generated, numbers_of
from gust_array._fusion.graph import Ramp
from gust_array._fusion.operations import COMPARISONS, OperandError
from gust_array._fusion.reductions import reduced, reduced_where
from gust_macros.types import Complex

Array: TypeAlias = GpuVec[Any]
Axes: TypeAlias = int | tuple[int, ...] | None

# These exponents are part of a kernel, since a general power takes far longer.
_POWERS = {2: "power 2", 3: "power 3", 0.5: "power 0.5", -1: "power -1"}


def arrays(*operands: Any) -> list[Array]:
    """Each as a `GpuVec`. Host data goes to the device of the others, or else to the default one."""
    device = next((each.device for each in operands if isinstance(each, GpuVec)), None)
    return [each if isinstance(each, GpuVec) else GpuVec(np.asarray(each), device=device) for each in operands]


def elementwise(name: str, *operands: Any, out: Array | None = None, dtype: Any = None) -> Array:
    """The NumPy ufunc of that name, or "where", "clip", "round", "real" or "imag"."""
    if out is not None and not isinstance(out, GpuVec):
        raise TypeError(f"`out` must be a GpuVec, not {type(out).__name__}")
    return SPECIAL.get(name, apply)(name, operands, None if dtype is None else _dtype(dtype), out)


def reduce(
    name: str,
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Array | None = None,
    ddof: float = 0,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """NumPy's "sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "argmin" or "argmax"."""
    array = numbers_of(x if isinstance(x, GpuVec) else arrays(x, *[] if out is None else [out])[0])
    if dtype is None and out is not None and name in ("sum", "prod", "mean"):
        dtype = np.result_type(array.dtype, out.dtype)
    dtype = None if dtype is None else _dtype(dtype)
    if initial is None and where is True:
        result = reduced(name, array, axis, keepdims, dtype, ddof)
    else:
        result = reduced_where(name, array, axis, keepdims, dtype, ddof, initial, where)
    if out is None:
        return result
    if numbers_of(out).shape != result.shape:
        raise OperandError(f"the result has the shape {result.shape}, but `out` has {out.shape}")
    return apply("copy", (result,), result.dtype, out)


def full(shape: tuple[int, ...], value: Any, dtype: Any, device: Device | None = None) -> Array:
    """One number everywhere. In an expression it takes no memory."""
    return generated(device, checked_shape(shape), _dtype(dtype), value)


def positions(shape: tuple[int, ...], axis: int, dtype: Any = np.int64, device: Device | None = None) -> Array:
    """Each element's index along an axis, as for `arange` and `eye`. In an expression it takes no memory."""
    shape = checked_shape(shape)
    strides = tuple(int(each == range(len(shape))[axis]) for each in range(len(shape)))
    return generated(device, shape, _dtype(dtype), Ramp(shape, strides))


def _dtype(given: Any) -> DType:
    """GUST's own scalar types serve too."""
    found: DType = named_format(given).dtype if hasattr(given, "__gust__") else np.dtype(given)
    return found


def _dtype_of(operand: Any) -> DType:
    found: DType = operand._format.base if isinstance(operand, GpuVec) else np.asarray(operand).dtype
    return found


def _power(name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None) -> Array:
    base, exponent = operands
    is_number = type(exponent) in (int, float)
    if not is_number or (type(exponent) is int and exponent < 0):
        kinds = _dtype_of(base).kind + _dtype_of(exponent).kind if dtype is None else dtype.kind * 2
        is_whole = kinds[0] in "biu" and kinds[1] == "i" and (is_number or _dtype_of(base) != np.uint64)
        if is_whole and np.less(exponent, 0).any():
            raise OperandError("Integers to negative integer powers are not allowed; make the base a float")
    return apply(_POWERS.get(exponent, name) if is_number else name, operands, dtype, out)


def _comparison(name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None) -> Array:
    try:
        return apply(name, operands, dtype, out)
    except OverflowError:
        # A Python integer lies outside the other's type, so it compares alike with every element.
        answer = getattr(np, name)(*(np.sign(each) if type(each) is int else 0 for each in operands))
        array = arrays(*(each for each in operands if type(each) is not int))[0]
        return apply("equal" if answer else "not_equal", (array, array), dtype, out)


def _clip(name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None) -> Array:
    if tapes and is_watched(writes=False):  # At a bound its derivative is not that of its parts.
        return private("_gradients.elementwise").recorded(_clip, name, operands, dtype, out)  # type: ignore[no-any-return]
    x, low, high = operands
    if (own := _dtype_of(x)).kind in "iu":
        low = None if type(low) is int and low <= np.iinfo(own).min else low
        high = None if type(high) is int and high >= np.iinfo(own).max else high
    if low is None or high is None:
        name, bound = ("minimum", high) if low is None else ("maximum", low)
        return apply("copy", (x,), own, out) if bound is None else apply(name, (x, bound), dtype, out)
    return apply("minimum", (apply("maximum", (x, low), dtype), high), dtype, out)


def _round(name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None) -> Array:
    x, decimals = operands[0], operator.index(operands[1]) if operands[1:] else 0
    own = _dtype_of(x)
    if own.kind in "iu" and decimals >= 0:
        return apply("copy", (x,), own, out)
    if not decimals:
        return apply("rint", (x,), None, out)
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scale = 10.0 ** abs(decimals)
    rounded = apply(back, (apply("rint", (apply(there, (x, scale)),)), scale))
    return apply("copy", (rounded,), own, out)


def _part(name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None) -> Array:
    """As in NumPy, a view."""
    x = numbers_of(arrays(*operands)[0])
    if not isinstance(x._format.element, Complex):
        return x[...] if name == "real" else full(x.shape, 0, x.dtype, x.device)
    x._require_live()
    form = format_of(x._format.element.part)
    return x._sibling(form, x._offset + (form.stride if name == "imag" and x.size else 0), x.shape, x.strides)


def _next_after(name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None) -> Array:
    result = apply(name, operands, dtype)
    if result.dtype.itemsize < 4:  # A kernel holds these as f32, whose neighbours are nearer.
        host = [each.to_numpy() if isinstance(each, GpuVec) else each for each in operands]
        with np.errstate(all="ignore"):
            result = GpuVec(np.asarray(np.nextafter(*host, dtype=dtype)), device=result.device)
    return result if out is None else apply("positive", (result,), None, out)


# The functions that are more than one call of `apply`, whose signature they have.
SPECIAL: dict[str, Callable[[str, Sequence[Any], DType | None, Array | None], Array]] = {
    **dict.fromkeys(COMPARISONS, _comparison),
    **dict.fromkeys(["real", "imag"], _part),
    "power": _power,
    "clip": _clip,
    "round": _round,
    "nextafter": _next_after,
}
