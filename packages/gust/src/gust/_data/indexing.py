"""NumPy's basic indexing, reshaping and transposing, as arithmetic on shapes and strides."""

import math
import operator
from types import EllipsisType
from typing import Any

import numpy as np

from gust._data.shapes import MAX_AXES, Shape, merged_axes, row_major_strides, whole_numbers
from gust._errors import ArgumentError


def is_basic(index: tuple[Any, ...]) -> bool:
    """Whether it gives a view. Arrays, lists and bools do not."""
    return all(is_integer(item) or item is None or type(item) in (slice, EllipsisType) for item in index)


def is_integer(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def indexed(shape: Shape, strides: Shape, index: tuple[Any, ...]) -> tuple[int, Shape, Shape]:
    """The offset, the shape and the strides of what a basic index chooses."""
    ellipses = index.count(...)
    used = len(index) - ellipses - index.count(None)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > len(shape):
        raise IndexError(f"too many indices: the buffer has the shape {shape}, but {used} axes were indexed")
    offset, axis, axes = 0, 0, list[tuple[int, int]]()
    for item in index if ellipses else (*index, ...):
        if item is None:
            axes.append((1, 0))
        elif item is ...:
            axes += list(zip(shape, strides, strict=True))[axis : axis + len(shape) - used]
            axis += len(shape) - used
        elif type(item) is slice:
            chosen = range(shape[axis])[item]
            axes.append((len(chosen), chosen.step * strides[axis] if len(chosen) > 1 else strides[axis]))
            offset, axis = offset + chosen.start * strides[axis], axis + 1
        elif -shape[axis] <= (number := operator.index(item)) < shape[axis]:
            offset, axis = offset + number % shape[axis] * strides[axis], axis + 1
        else:
            raise IndexError(f"index {item} is out of range for axis {axis}, of length {shape[axis]}")
    sizes = tuple(size for size, _ in axes)
    return offset if all(sizes) else 0, sizes, tuple(step for _, step in axes)


def new_shape(shape: Shape, given: tuple[Any, ...]) -> Shape:
    """What `reshape(*given)` asks for, with its -1 worked out."""
    wanted = given[0] if len(given) == 1 else given
    sizes, count = whole_numbers(wanted), math.prod(shape)
    if sizes is not None and sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        sizes = tuple(count // known if size == -1 else size for size in sizes)
    if sizes is None or min(sizes, default=0) < 0 or math.prod(sizes) != count or len(sizes) > MAX_AXES:
        raise ArgumentError(f"a buffer of shape {shape} cannot take the shape {wanted!r}")
    return sizes


def reshaped(shape: Shape, strides: Shape, wanted: Shape) -> Shape | None:
    """The strides that give the same elements in the same order, or None if only a copy can."""
    sizes, (steps,) = merged_axes(shape, [strides])
    rest = list(wanted)
    found: list[int] = []
    for size, step in zip(sizes, steps, strict=True):
        run: Shape = ()
        while math.prod(run) < size:
            run += (rest.pop(0),)
        if math.prod(run) != size:
            return None
        found += row_major_strides(run, step)
    return (*found, *[0] * len(rest))


def permutation(rank: int, given: tuple[Any, ...]) -> Shape:
    """The order of axes that `transpose(*given)` asks for."""
    wanted = given[0] if len(given) == 1 else given
    if not given or wanted is None:
        return tuple(reversed(range(rank)))
    order = whole_numbers(wanted)
    order = order and tuple(axis + rank if axis < 0 else axis for axis in order)
    if order is None or sorted(order) != list(range(rank)):
        raise ArgumentError(f"transpose takes each of the buffer's {rank} axes once, and not {wanted!r}")
    return order
