"""Functions that make an array. `order` is accepted as in NumPy, and the result is always row-major."""

import math
import operator
from collections.abc import Callable
from typing import Any, Literal, SupportsIndex, overload

import numpy as np

from gust import Device, GpuVec
from gust._calls.borrowing import is_tensor
from gust_array import _engine
from gust_array._engine import Array
from gust_array._host import and_back
from gust_array._operands import (
    ShapeLike,
    along,
    array_of,
    arrays_of,
    as_numpys,
    as_type,
    device_of,
    dtype_of,
    lined_up,
    shape_of,
)
from gust_array._views import broadcast_to, diagonal, diagonal_view

# fmt: off
__all__ = [
    "arange", "array", "asanyarray", "asarray", "ascontiguousarray", "asnumpy", "copy", "copyto", "diag",
    "empty", "empty_like", "eye", "fill_diagonal", "from_dlpack", "fromfunction", "full", "full_like",
    "identity", "indices", "linspace", "logspace", "meshgrid", "mgrid", "ogrid", "ones", "ones_like", "tri",
    "tril", "triu", "zeros", "zeros_like",
]
# fmt: on


def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Device | None = None,
    copy: bool | None = None,
) -> Array:
    """A `GpuVec` of the right type and device is returned itself. Any other data is copied."""
    if hasattr(obj, "__dlpack_device__") and not isinstance(obj, GpuVec | np.ndarray) and copy is not False:
        obj, copy = from_dlpack(obj, device=device), None
    result: Array = array_of(obj, device, None if dtype is None else dtype_of(dtype))
    if device is not None and device is not result.device:
        result = GpuVec.from_numpy(result.to_numpy(), result.dtype, device=device)
    result = as_type(result, dtype)
    if copy is False and result is not obj:
        raise ValueError("only a GpuVec of that dtype and on that device can be taken with copy=False")
    if result is not obj:
        return as_numpys(result)
    return as_numpys(result.copy()) if copy else array_of(obj)


asanyarray = asarray


def array(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
    device: Device | None = None,
) -> Array:
    result = asarray(obj, dtype, device=device, copy=copy)
    return result if result.ndim >= ndmin else result.reshape((1,) * (ndmin - result.ndim) + result.shape)


def ascontiguousarray(x: Any, /, dtype: Any = None) -> Array:
    result = array(x, dtype, copy=None, ndmin=1)
    return result if result.flags.c_contiguous else result.copy()


def asnumpy(x: Any, /) -> np.ndarray[Any, np.dtype[Any]]:
    return x.to_numpy() if isinstance(x, GpuVec) else np.asarray(x)


def from_dlpack(x: Any, /, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """Another library's array is copied, so that its owner cannot change an expression that has yet to run."""
    if isinstance(x, GpuVec):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("a GpuVec cannot share another library's memory; pass that array to a kernel instead")
    return array_of(x, device) if is_tensor(x) else GpuVec.from_numpy(x, device=device)


def copy(x: Any, /, order: str | None = None) -> Array:
    return array(x)


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, GpuVec):
        np.copyto(dst, asnumpy(src), casting, asnumpy(where))
        return
    if type(src) in (int, float, complex):
        given = np.result_type(src, dst.dtype)
    else:
        given = (src := array_of(src, dst.device)).dtype
    if not np.can_cast(given, dst.dtype, casting):
        raise TypeError(f"cannot cast {given} to {dst.dtype} by the rule {casting!r}")
    if where is not True:
        src = _engine.elementwise("where", where, as_type(array_of(src, dst.device), dst.dtype), dst)
    dst[...] = src


def empty(
    shape: ShapeLike, dtype: Any = None, order: str | None = None, *, device: Device | None = None
) -> Array:
    return as_numpys(GpuVec.empty(shape_of(shape), dtype_of(dtype), device=device))


def zeros(
    shape: ShapeLike, dtype: Any = None, order: str | None = None, *, device: Device | None = None
) -> Array:
    return GpuVec.zeros(shape_of(shape), dtype_of(dtype), device=device)


def ones(
    shape: ShapeLike, dtype: Any = None, order: str | None = None, *, device: Device | None = None
) -> Array:
    return full(shape, 1, dtype_of(dtype), device=device)


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Device | None = None,
) -> Array:
    if np.isscalar(fill_value):
        value = np.full((), fill_value, None if dtype is None else dtype_of(dtype))
        return as_numpys(_engine.full(shape_of(shape), value[()], value.dtype, device))
    return broadcast_to(asarray(fill_value, dtype, device=device), shape).copy()


def _like(x: Any, dtype: Any, shape: ShapeLike | None, device: Device | None) -> dict[str, Any]:
    model = x if isinstance(x, GpuVec | np.ndarray) else array_of(x, device)
    return {
        "shape": model.shape if shape is None else shape,
        "dtype": model.dtype if dtype is None else dtype,
        "device": device or device_of(model),
    }


def empty_like(
    x: Any, /, dtype: Any = None, *, shape: ShapeLike | None = None, device: Device | None = None
) -> Array:
    return empty(**_like(x, dtype, shape, device))


def zeros_like(
    x: Any, /, dtype: Any = None, *, shape: ShapeLike | None = None, device: Device | None = None
) -> Array:
    return zeros(**_like(x, dtype, shape, device))


def ones_like(
    x: Any, /, dtype: Any = None, *, shape: ShapeLike | None = None, device: Device | None = None
) -> Array:
    return ones(**_like(x, dtype, shape, device))


def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    shape: ShapeLike | None = None,
    device: Device | None = None,
) -> Array:
    return full(fill_value=fill_value, **_like(x, dtype, shape, device))


def _number(value: Any) -> Any:
    return value.to_numpy()[()] if isinstance(value, GpuVec) and not value.shape else value


def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Device | None = None
) -> Array:
    device = device or device_of(start, stop, step)
    start, stop = (0, start) if stop is None else (start, stop)
    bounds = [np.asarray(_number(each)) for each in (start, stop, 1 if step is None else step)]
    element = np.result_type(np.int64, *bounds) if dtype is None else dtype_of(dtype)
    start, stop, step = (each.item() for each in bounds)
    if all(isinstance(each, int) for each in (start, stop, step)):
        count = max(0, -((start - stop) // step))
    else:
        count = max(0, math.ceil((stop - start) / step))
    if count <= 2:
        return asarray([start, start + step][:count], element, device=device)
    if element.kind == "b":
        raise TypeError("a range of bools has at most two elements")
    # As in NumPy, the step is the difference of the first two elements in the result's type.
    first, second = np.asarray([start, start + step], element)
    wide = np.dtype(np.float32) if element == np.float16 else element
    steps = _engine.positions((count,), 0, wide, device)
    if first != 0 or second != 1:
        with np.errstate(over="ignore"):
            steps = steps * (wide.type(second) - wide.type(first)) + wide.type(first)
    return as_type(steps, element)


@overload
def linspace(
    start: Any,
    stop: Any,
    /,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Array: ...
@overload
def linspace(
    start: Any,
    stop: Any,
    /,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    *,
    retstep: Literal[True],
    dtype: Any = None,
    device: Device | None = None,
) -> tuple[Array, Any]: ...
def linspace(
    start: Any,
    stop: Any,
    /,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Any:
    """NumPy works the numbers out. They have its very bits, and float32 needs no device with `f64`."""
    device = device or device_of(start, stop)
    ends = [each.to_numpy() if isinstance(each, GpuVec) else each for each in (start, stop)]
    element = None if dtype is None else dtype_of(dtype)
    points, step = np.linspace(ends[0], ends[1], operator.index(num), endpoint, retstep=True, dtype=element)
    result = asarray(points, device=device)
    return (result, step) if retstep else result


def logspace(
    start: Any,
    stop: Any,
    /,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Array:
    return as_type(base ** linspace(start, stop, num, endpoint, device=device), dtype)


def _above_diagonal(rows: SupportsIndex, columns: SupportsIndex | None, device: Device | None) -> Array:
    """How far each element of a matrix lies to the right of its diagonal."""
    shape = shape_of((rows, rows if columns is None else columns))
    return _engine.positions(shape, 1, np.int32, device) - _engine.positions(shape, 0, np.int32, device)


def _offset(k: SupportsIndex) -> int:
    return max(-(2**31), min(operator.index(k), 2**31 - 1))


def eye(
    n_rows: SupportsIndex,
    n_cols: SupportsIndex | None = None,
    /,
    k: int = 0,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Array:
    return as_type(_above_diagonal(n_rows, n_cols, device) == _offset(k), dtype_of(dtype))


def identity(n: SupportsIndex, dtype: Any = None, *, device: Device | None = None) -> Array:
    return eye(n, dtype=dtype, device=device)


def tri(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: int = 0,
    dtype: Any = None,
    *,
    device: Device | None = None,
) -> Array:
    return as_type(_above_diagonal(N, M, device) <= _offset(k), dtype_of(dtype))


def _triangle(x: Array, keeps: Callable[[Array, int], Array], k: int) -> Array:
    distances = _above_diagonal(x.shape[-min(2, x.ndim)], x.shape[-1], x.device)
    return _engine.elementwise("where", keeps(distances, _offset(k)), x, x.dtype.type(0))


def tril(x: Any, /, k: int = 0) -> Array:
    return _triangle(array_of(x), operator.le, k)


def triu(x: Any, /, k: int = 0) -> Array:
    return _triangle(array_of(x), operator.ge, k)


def diag(v: Any, /, k: int = 0) -> Array:
    x = array_of(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag takes one axis or two, and not the shape {x.shape}")
    result = zeros((len(x) + abs(k),) * 2, x.dtype, device=x.device)
    diagonal_view(result, k, 0, 1)[...] = x
    return result


def fill_diagonal(a: Any, val: Any) -> None:
    if not isinstance(a, GpuVec):
        and_back(np.fill_diagonal, a, val)
        return
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"an array of shape {a.shape} has no diagonal")
    while a.ndim > 1:
        a = diagonal_view(a, 0, 0, 1)
    if np.isscalar(val):
        a[...] = val
    elif (values := array_of(val, a.device).reshape(-1)).size:
        a[...] = broadcast_to(values, (-(-a.size // values.size), values.size)).reshape(-1)[: a.size]


def meshgrid(*arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[Array]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', and not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids = [lined_up(each, axis, len(axes)) for each, axis in zip(arrays_of(*arrays), axes, strict=True)]
    if not sparse:
        shape = np.broadcast_shapes(*(each.shape for each in grids))
        grids = [broadcast_to(each, shape) for each in grids]
    return [each.copy() for each in grids] if copy else grids


def indices(dimensions: ShapeLike, dtype: Any = int, *, device: Device | None = None) -> Array:
    shape = shape_of(dimensions)
    result = empty((len(shape), *shape), dtype, device=device)
    for axis in range(len(shape)):
        along(result, 0, axis)[...] = _engine.positions(shape, axis, result.dtype, device)
    return result


def fromfunction(function: Callable[..., Any], shape: ShapeLike, *, dtype: Any = float, **options: Any) -> Any:
    sizes = shape_of(shape)
    return function(*(_engine.positions(sizes, axis, dtype_of(dtype)) for axis in range(len(sizes))), **options)


class _Grid:
    """`mgrid` and `ogrid`. NumPy works out the points of each axis."""

    def __init__(self, *, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Any:
        if isinstance(index, slice):
            return asarray(np.ogrid[index])
        grids = meshgrid(*np.ogrid[index], indexing="ij", sparse=self._sparse, copy=self._sparse)
        return tuple(grids) if self._sparse else array(grids)


mgrid = _Grid(sparse=False)
ogrid = _Grid(sparse=True)
