"""Cuts up the work on an array that has more elements than a kernel can index."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gust import GpuVec
from gust._data import rules
from gust._data.shapes import Shape
from gust_array._fusion.graph import Array

Index = tuple[slice, ...]


def split(shape: Shape, first: Shape | None = None) -> Iterator[tuple[Index, Shape]]:
    """The index and the shape of each piece. Each may be copied, so they are well under the limit."""
    first = first or (0,) * len(shape)
    if math.prod(shape) > max(1, rules.MAX_ELEMENTS // 8):
        axis = next(axis for axis, size in enumerate(shape) if size > 1)
        half = shape[axis] // 2
        for start, size in (first[axis], half), (first[axis] + half, shape[axis] - half):
            yield from split(_with(shape, axis, size), _with(first, axis, start))
    elif math.prod(shape):
        yield tuple(slice(start, start + size) for start, size in zip(first, shape, strict=True)), shape


def _with(numbers: Shape, axis: int, number: int) -> Shape:
    return (*numbers[:axis], number, *numbers[axis + 1 :])


def fill(result: Array, operands: Sequence[Any], compute: Callable[[list[Any]], Array]) -> None:
    """`compute` takes a piece of each operand."""
    for index, _ in split(result.shape):
        result[index] = compute([_part(each, index) if isinstance(each, GpuVec) else each for each in operands])


def _part(vec: Array, index: Index) -> Array:
    own = index[len(index) - vec.ndim :]
    return vec[(*(each if size > 1 else slice(None) for each, size in zip(own, vec.shape, strict=True)), ...)]
