"""Functions that give another view of the same elements, and so run no kernel."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gust import ArgumentError, GpuVec
from gust._data import indexing
from gust._data.formats import format_on, named_format
from gust._data.shapes import broadcast_strides
from gust_array._engine import Array
from gust_array._operands import (
    AxesLike,
    Shape,
    ShapeLike,
    along,
    array_of,
    arrays_of,
    axes_of,
    axis_of,
    dtype_of,
    shape_of,
)

# fmt: off
__all__ = [
    "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "diagonal", "expand_dims", "flip", "fliplr", "flipud", "hsplit", "matrix_transpose",
    "moveaxis", "ndim", "permute_dims", "ravel", "reshape", "rot90", "shape", "size", "split", "squeeze",
    "swapaxes", "transpose", "unstack", "vsplit",
]
# fmt: on

broadcast_shapes = np.broadcast_shapes


def shape(x: Any, /) -> Shape:
    return x.shape if isinstance(x, GpuVec) else np.shape(x)


def ndim(x: Any, /) -> int:
    return len(shape(x))


def size(x: Any, /, axis: int | None = None) -> int:
    return int(np.prod(shape(x))) if axis is None else shape(x)[axis]


def _is_fortran(order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', and not {order!r}")
    return order == "F"


def reshape(x: Any, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Array:
    array = array_of(x)
    try:
        wanted = indexing.new_shape(array.shape, (shape,))
    except ArgumentError as error:
        raise ValueError(str(error)) from None
    if _is_fortran(order):
        return reshape(array.T, wanted[::-1], copy=copy).T
    if copy is False and array.size > 1 and indexing.reshaped(array.shape, array.strides, wanted) is None:
        raise ValueError(f"this view of shape {array.shape} can take the shape {wanted} only as a copy")
    return (array.copy() if copy else array).reshape(wanted)


def ravel(x: Any, /, order: str = "C") -> Array:
    array = array_of(x).T if _is_fortran(order) else array_of(x)
    return (array if array.flags.c_contiguous else array.copy()).reshape(-1)


def permute_dims(x: Any, /, axes: Sequence[int] | None = None) -> Array:
    array = array_of(x)
    if axes is not None and len(axes := axes_of(axes, array.ndim)) != array.ndim:
        raise ValueError(f"{axes} does not name each axis of the shape {array.shape}")
    return array.transpose(axes)


transpose = permute_dims


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    array = array_of(x)
    order, first, second = list(range(array.ndim)), axis_of(axis1, array.ndim), axis_of(axis2, array.ndim)
    order[first], order[second] = second, first
    return array.transpose(order)


def matrix_transpose(x: Any, /) -> Array:
    return swapaxes(x, -2, -1)


def moveaxis(x: Any, source: AxesLike, destination: AxesLike) -> Array:
    array = array_of(x)
    moved, places = axes_of(source, array.ndim), axes_of(destination, array.ndim)
    if len(moved) != len(places):
        raise ValueError(f"source names {len(moved)} axes, but destination names {len(places)}")
    order = [axis for axis in range(array.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return array.transpose(order)


def expand_dims(x: Any, /, axis: AxesLike = 0) -> Array:
    array = array_of(x)
    rank = array.ndim + np.size(axis)
    new, sizes = axes_of(axis, rank), iter(array.shape)
    return array.reshape(shape_of([1 if each in new else next(sizes) for each in range(rank)]))


def squeeze(x: Any, /, axis: AxesLike | None = None) -> Array:
    array = array_of(x)
    single = [each for each, length in enumerate(array.shape) if length == 1]
    dropped = single if axis is None else axes_of(axis, array.ndim)
    if not set(dropped) <= set(single):
        raise ValueError(f"only an axis of length 1 can be squeezed, and not {axis} of the shape {array.shape}")
    return array.reshape([length for each, length in enumerate(array.shape) if each not in dropped])


def _each(arrays: Sequence[Any], indexes: Sequence[object]) -> Any:
    """Indexes each array by what is listed for its rank."""
    results = [x[indexes[x.ndim]] if x.ndim < len(indexes) else x for x in arrays_of(*arrays)]
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arrays: Any) -> Any:
    return _each(arrays, [None])


def atleast_2d(*arrays: Any) -> Any:
    return _each(arrays, [(None, None), None])


def atleast_3d(*arrays: Any) -> Any:
    return _each(arrays, [(None, None, None), (None, ..., None), (..., None)])


def flip(x: Any, /, axis: AxesLike | None = None) -> Array:
    array = array_of(x)
    flipped = axes_of(axis, array.ndim)
    return array[(*(slice(None, None, -1 if each in flipped else 1) for each in range(array.ndim)), ...)]


def flipud(x: Any, /) -> Array:
    return flip(x, 0)


def fliplr(x: Any, /) -> Array:
    return flip(x, 1)


def rot90(x: Any, /, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    array = array_of(x)
    first, second = axes_of(axes, array.ndim)
    for _ in range(k % 4):
        array = swapaxes(flip(array, second), first, second)
    return array[...]


def _repeating(x: Array, sizes: Shape, strides: Shape) -> Array:
    """A view that may show an element several times. No kernel may write it."""
    view = x._view(0, shape_of(sizes), strides)
    view._read_only, view._is_whole = True, False
    return view


def broadcast_to(x: Any, /, shape: ShapeLike) -> Array:
    array, sizes = array_of(x), shape_of(shape)
    if array.shape == sizes:
        return array[...]
    if np.broadcast_shapes(array.shape, sizes) != sizes:
        raise ValueError(f"an array of shape {array.shape} cannot be broadcast to {sizes}")
    return _repeating(array, sizes, broadcast_strides(array.shape, array.strides, sizes))


def broadcast_arrays(*arrays: Any) -> list[Array]:
    operands = arrays_of(*arrays)
    common = np.broadcast_shapes(*(each.shape for each in operands))
    return [broadcast_to(each, common) for each in operands]


def sliding_window_view(x: Any, window_shape: ShapeLike, axis: AxesLike | None = None) -> Array:
    array, window = array_of(x), shape_of(window_shape)
    axes = range(array.ndim) if axis is None else [axis_of(each, array.ndim) for each in np.ravel(axis)]
    if len(axes) != len(window):
        raise ValueError(f"the window {window} needs a size for each of {len(axes)} axes")
    sizes = list(array.shape)
    for each, length in zip(axes, window, strict=True):
        if length > sizes[each]:
            raise ValueError(f"the window {window} does not fit in the shape {array.shape}")
        sizes[each] -= length - 1
    return _repeating(array, (*sizes, *window), (*array.strides, *(array.strides[each] for each in axes)))


def diagonal_view(x: Array, offset: int, axis1: int, axis2: int) -> Array:
    """Unlike NumPy's, it can be written."""
    matrices = moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    (*outer, rows, columns), (*steps, down, across) = matrices.shape, matrices.strides
    return matrices._view(0, (*outer, min(rows, columns)), (*steps, down + across))


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return diagonal_view(array_of(x), offset, axis1, axis2)


def reinterpreted(x: Array, dtype: Any) -> Array:
    """`x.view(dtype)`"""
    x._require_ready()
    form = format_on(named_format(dtype_of(dtype)), x.device.properties)
    if not (form.direct and x._format.direct):
        raise ValueError(f"{x.dtype} and {form.dtype} do not both lie on {x.device.name} as they do in NumPy")
    old, new = x._format.stride, form.stride
    if old == new:
        return x._sibling(form, x._offset, x.shape, x.strides)
    starts = x._offset, *x.strides[:-1]
    if not x.ndim or x.strides[-1] != old or any(each % new for each in (x.shape[-1] * old, *starts)):
        raise ValueError(f"the last axis must be contiguous, and hold whole, aligned elements of {form.dtype}")
    return x._sibling(form, x._offset, (*x.shape[:-1], x.shape[-1] * old // new), (*x.strides[:-1], new))


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    array = moveaxis(x, axis, 0)
    return tuple(array[row, ...] for row in range(len(array)))


def array_split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    array = array_of(x)
    axis = axis_of(axis, array.ndim)
    if ndim(indices_or_sections):
        cuts = list(map(operator.index, indices_or_sections))
    elif (count := int(indices_or_sections)) > 0:
        length, longer = divmod(array.shape[axis], count)
        cuts = [part * length + min(part, longer) for part in range(1, count)]
    else:
        raise ValueError(f"an array cannot be split into {count} parts")
    return [along(array, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    parts = array_split(x, indices_or_sections, axis)
    if not ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(f"a length of {shape(x)[axis]} does not split into {len(parts)} equal parts")
    return parts


def vsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    return split(x, indices_or_sections, 0)


def hsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    return split(x, indices_or_sections, 1 if ndim(x) > 1 else 0)
