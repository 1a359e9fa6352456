"""Checks of the counts and shapes that users give, and the arithmetic of strides."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from gust._devices.claims import await_writers, claimed
from gust._errors import ArgumentError

Shape: TypeAlias = tuple[int, ...]

MAX_AXES = 32


def whole_numbers(value: Any) -> Shape | None:
    """An integer, or a tuple or a list of integers, as a tuple. A bool is not an integer here."""
    items = value if isinstance(value, tuple | list) else (value,)
    if claimed:
        await_writers(items)
    try:
        return None if any(isinstance(item, bool) for item in items) else tuple(map(operator.index, items))
    except TypeError:
        return None


def checked_count(value: object, what: str) -> int:
    numbers = None if isinstance(value, tuple | list) else whole_numbers(value)
    if numbers is None or numbers[0] < 0:
        raise ArgumentError(f"{what} must be an integer that is not negative, not {value!r}")
    return numbers[0]


def checked_shape(shape: object) -> Shape:
    if type(shape) is int and shape >= 0:
        return (shape,)
    sizes = whole_numbers(shape)
    if sizes is None or any(size < 0 for size in sizes):
        raise ArgumentError(f"a shape is an integer or a tuple of integers, none negative, not {shape!r}")
    if len(sizes) > MAX_AXES:
        raise ArgumentError(f"a shape has at most {MAX_AXES} axes, not {len(sizes)}")
    return sizes


def row_major_strides(shape: Shape, stride: int) -> Shape:
    strides: Shape = ()
    for size in shape[::-1]:
        strides = (stride, *strides)
        stride *= size
    return strides


def is_row_major(shape: Shape, strides: Shape, stride: int) -> bool:
    for axis in range(len(shape) - 1, -1, -1):
        if strides[axis] != stride and shape[axis] != 1:
            return 0 in shape
        stride *= shape[axis]
    return True


def merged_axes(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """The fewest axes, but at least one, that visit the same elements of each view in the same order."""
    sizes: list[int] = []
    steps: list[Shape] = []
    for size, own in zip(shape, zip(*strides, strict=True), strict=True):
        if size == 1:
            continue
        if steps and steps[-1] == tuple(size * step for step in own):
            size *= sizes.pop()
            steps.pop()
        sizes.append(size)
        steps.append(own)
    return (tuple(sizes), list(zip(*steps, strict=True))) if sizes else ((1,), [(1,)] * len(strides))


def broadcast_strides(shape: Shape, strides: Shape, wanted: Shape) -> Shape:
    """For a view of this shape, which is known to broadcast to the wanted one."""
    own = (0 if size == 1 else step for size, step in zip(shape, strides, strict=True))
    return (*[0] * len(wanted), *own)[len(shape) :]


def byte_bounds(shape: Shape, strides: Shape, stride: int) -> tuple[int, int]:
    """Where a view's bytes begin and end, counted from its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * step for size, step in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + stride
