"""NumPy's basic indexing, reshaping and transposing, as arithmetic on shapes and strides."""

import math
import operator
from functools import lru_cache
from typing import Any

import numpy as np

from gust._data.shapes import MAX_AXES, Shape, is_row_major, merged_axes, row_major_strides, whole_numbers
from gust._errors import ArgumentError

_SLICES = frozenset([slice])


def is_basic(index: tuple[Any, ...]) -> bool:
    """Whether it gives a view. Arrays, lists and bools do not."""
    for item in index:  # noqa: SIM110 (a generator costs more than the tests)
        if not (type(item) is slice or item is None or item is ... or is_integer(item)):
            return False
    return True


def is_integer(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def indexed(shape: Shape, strides: Shape, index: tuple[Any, ...]) -> tuple[int, Shape, Shape]:
    """The offset, the shape and the strides of what a basic index chooses."""
    offset = axis = 0
    sizes: Shape = ()
    steps: Shape = ()
    if len(index) > len(shape):
        _spare_axes(shape, index)
    for item in index:
        if type(item) is slice:
            chosen, step = range(shape[axis])[item], strides[axis]
            offset, axis, size = offset + chosen.start * step, axis + 1, len(chosen)
            sizes += (size,)
            steps += (chosen.step * step if size > 1 else step,)
        elif item is None:
            sizes, steps = (*sizes, 1), (*steps, 0)
        elif item is ...:
            first, axis = axis, axis + _spare_axes(shape, index)
            sizes, steps = sizes + shape[first:axis], steps + strides[first:axis]
        elif -shape[axis] <= (number := operator.index(item)) < shape[axis]:
            offset, axis = offset + number % shape[axis] * strides[axis], axis + 1
        else:
            raise IndexError(f"index {item} is out of range for axis {axis}, of length {shape[axis]}")
    sizes += shape[axis:]
    return 0 if 0 in sizes else offset, sizes, steps + strides[axis:]


def sliced(
    shape: Shape, strides: Shape | None, stride: int, index: object
) -> tuple[int, Shape, Shape | None, int] | None:
    """For an index of slices alone, which loops repeat: the view's offset, shape, strides and bytes."""
    items = index if type(index) is tuple else (index,)
    if len(items) == 2 <= len(shape) and type(rows := items[0]) is slice is type(columns := items[1]):
        return _sliced(shape, strides, stride, rows.indices(shape[0]), columns.indices(shape[1]))
    if not 0 < len(items) <= len(shape) or not _SLICES.issuperset(map(type, items)):
        return None
    return _sliced(shape, strides, stride, *map(slice.indices, items, shape))


@lru_cache(1024)
def _sliced(
    shape: Shape, strides: Shape | None, stride: int, *bounds: tuple[int, int, int]
) -> tuple[int, Shape, Shape | None, int]:
    # Going down, -1 stands for the place before the first element.
    index = tuple(
        slice(start, None if stop < 0 else stop, step) if start >= 0 else slice(0)
        for start, stop, step in bounds
    )
    offset, sizes, steps = indexed(shape, strides or row_major_strides(shape, stride), index)
    return offset, sizes, None if is_row_major(sizes, steps, stride) else steps, math.prod(sizes) * stride


def _spare_axes(shape: Shape, index: tuple[Any, ...]) -> int:
    """Those that an ellipsis stands for."""
    ellipses = index.count(...)
    used = len(index) - ellipses - index.count(None)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > len(shape):
        raise IndexError(f"too many indices: the buffer has the shape {shape}, but {used} axes were indexed")
    return len(shape) - used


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
