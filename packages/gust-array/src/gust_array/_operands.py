"""Turns what a caller gives, such as a list, a shape or an axis, into what the functions work on."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import gust
from gust import ArgumentError, Device, GpuVec
from gust._calls.borrowing import is_tensor
from gust._data.allocation import MADE
from gust._data.shapes import MAX_AXES
from gust._devices.tapes import tapes
from gust_array._engine import Array

T = TypeVar("T")
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
AxesLike: TypeAlias = int | Sequence[int]


def dtype_of(dtype: Any) -> np.dtype[Any]:
    """NumPy's meaning, in which None, `float` and `int` have 64 bits. GUST's own types serve too."""
    found: np.dtype[Any] = gust.dtype(dtype) if hasattr(dtype, "__gust__") else np.dtype(dtype)
    return found


def shape_of(shape: Any) -> Shape:
    sizes = tuple(map(operator.index, shape if np.ndim(shape) else [shape]))
    if min(sizes, default=0) < 0:
        raise ValueError(f"the shape {sizes} has a negative size")
    if len(sizes) > MAX_AXES:
        raise ValueError(f"an array has at most {MAX_AXES} axes, and the shape {sizes} has {len(sizes)}")
    return sizes


def axis_of(axis: SupportsIndex, rank: int) -> int:
    return normalize_axis_index(operator.index(axis), rank)


def axes_of(axes: Any, rank: int) -> Shape:
    """None stands for all of them."""
    return tuple(range(rank) if axes is None else normalize_axis_tuple(axes, rank))


def residents(value: object) -> Iterable[Array]:
    """The `GpuVec`s in nested lists and tuples."""
    if isinstance(value, GpuVec):
        yield value
    elif isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float, bool, complex}:
        for item in value:
            yield from residents(item)


def device_of(*values: object) -> Device | None:
    return next((each.device for each in residents(values)), None)


def suits_numpy(x: Array) -> bool:
    """Whether NumPy may work on it where it lies. A tape would not see that."""
    return x._can_lend and not tapes


def as_numpys(new: Array) -> Array:
    """Marks a new array: it has NumPy's truth value, and not a plain buffer's, and it is no scalar."""
    new._allocation.origin = MADE
    return new


@gust.gpu
def _same(x: T) -> T:
    return x


def _copy_of_tensor(tensor: Any, device: Device | None) -> Array:
    """A map copies it on its card, in order with its owner's stream."""
    copied = cast(Array, _same.map_gpu(tensor))
    return copied if device in (None, copied.device) else GpuVec.from_numpy(copied.to_numpy(), device=device)


def array_of(value: Any, device: Device | None = None, dtype: Any = None) -> Array:
    """A `GpuVec` stays as it is. Anything else goes to `device`, as `dtype`."""
    if isinstance(value, GpuVec):
        return value
    if is_tensor(value):
        return as_numpys(_copy_of_tensor(value, device))
    if not (parts := list(residents(value))):
        if isinstance(value, np.ma.MaskedArray):
            raise ArgumentError("a GpuVec has no mask; pass x.filled(value)")
        return as_numpys(GpuVec.from_numpy(np.asarray(value, dtype), device=device))
    items = [array_of(item, parts[0].device, dtype) for item in value]
    if len({item.shape for item in items}) > 1:
        raise ValueError(f"the items have different shapes: {sorted({item.shape for item in items})}")
    dtype = common_dtype(items) if dtype is None else dtype
    result = GpuVec.empty(shape_of((len(items), *items[0].shape)), dtype, device=parts[0].device)
    for number, item in enumerate(items):
        result[number] = item
    return as_numpys(result)


def arrays_of(*values: Any) -> list[Array]:
    """Host data goes to the device of the others."""
    device = device_of(*values)
    return [array_of(value, device) for value in values]


def common_dtype(arrays: Sequence[Array]) -> np.dtype[Any]:
    dtypes = {each.dtype for each in arrays}
    return dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)


def as_type(x: Array, dtype: Any) -> Array:
    return x if dtype is None or x.dtype == dtype_of(dtype) else x.astype(dtype_of(dtype))


def inexact(x: Array) -> Array:
    """Integers and bools become float64, as in NumPy's statistics."""
    return x.astype(np.float64) if x.dtype.kind in "biu" else x


def along(x: Array, axis: int, index: object) -> Array:
    """`index` applied to one axis. Even one element is a view."""
    return x[(*[slice(None)] * axis, index, ...)]


def lined_up(x: Array, axis: int, rank: int) -> Array:
    """One axis of numbers, as that axis of so many."""
    return x.reshape([x.size if each == axis else 1 for each in range(rank)])


def flat_or_along(x: Array, axis: SupportsIndex | None) -> tuple[Array, int]:
    return (x.reshape(-1), 0) if axis is None else (x, axis_of(axis, x.ndim))


def stored(result: Array, out: Array | None) -> Array:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"`out` has the shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out
