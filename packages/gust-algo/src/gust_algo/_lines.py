"""An array as lines along one axis, and how the threads of a workgroup share out those lines."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

import gust
from gust import ArgumentError, i32, u32
from gust_algo._elements import Function, specialised
from gust_algo._work import Work


class Lines(NamedTuple):
    """Element `k` of the line at `(row, column)` has the flat index `(row * length + k) * inner + column`."""

    outer: int
    length: int
    inner: int

    @property
    def number(self) -> int:
        return self.outer * self.inner

    @property
    def size(self) -> int:
        return self.number * self.length


def lines_of(shape: tuple[int, ...], first: int, last: int | None = None) -> Lines:
    """The lines that run through the axes from `first` to `last`."""
    end = (first if last is None else last) + 1
    return Lines(math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:]))


class AxisError(ArgumentError, np.exceptions.AxisError):
    """Code that was written for NumPy catches this too."""


def axis_of(work: Work, axis: Any, shape: tuple[int, ...]) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise ArgumentError(f"{work.label('axis')} must be an integer, not {axis!r}")
    if not -len(shape) <= (number := operator.index(axis)) < len(shape):
        raise AxisError(f"{work.label('axis')} is {number}, which is out of range for the shape {shape}")
    return number % len(shape)


def axes_of(work: Work, axis: Any, shape: tuple[int, ...]) -> list[int]:
    axes = sorted(axis_of(work, each, shape) for each in (axis if isinstance(axis, tuple) else (axis,)))
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"{work.label('axis')} names an axis twice: {axis}")
    return axes


def blocks(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The least that is not below `count`."""
    return 1 << max(count - 1, 0).bit_length()


class Team(NamedTuple):
    """A workgroup takes `tall` rows of `wide` columns, and gives each of those lines `deep` threads.

    Threads lie in the order of the memory, so neighbours read neighbours. `wide` is 1 only where `inner` is.
    """

    tall: int
    deep: int
    wide: int

    @property
    def threads(self) -> int:
        return self.tall * self.deep * self.wide

    def groups(self, lines: Lines) -> int:
        """How many workgroups take one part of every line."""
        return blocks(lines.outer, self.tall) * blocks(lines.inner, self.wide)


# A CPU's compiler sees that an index is contiguous only if all the lanes lie along one axis.
LANES = 32
ALONE, ACROSS_ROWS, ALONG_A_ROW = Team(1, 1, 1), Team(LANES, 1, 1), Team(1, LANES, 1)
ACROSS_COLUMNS = Team(1, 1, LANES)


def team_of(lines: Lines, threads: int, items: int) -> Team:
    """For a GPU. A line has a thread for each `items` elements, if the workgroup has that many."""
    if threads == 1:  # The totals are too large to be joined through workgroup memory.
        return ACROSS_COLUMNS if lines.inner > 1 else ACROSS_ROWS
    columns = power_of_two(lines.inner)
    deep = min(power_of_two(blocks(lines.length, items)), threads // min(columns, max(2, threads // 8)))
    wide = min(columns, threads // deep)
    return Team(threads // (deep * wide), deep, wide)


@specialised
def locators(team: Team) -> tuple[Function, Function]:
    """Helpers for a workgroup's part of its lines, and for a thread's row, column and lane in its line."""
    tall, deep, wide = team

    @gust.gpu
    def column_blocks(inner: i32) -> u32:
        return (u32(inner) + wide - 1) // wide if wide > 1 else 1

    @gust.gpu
    def part_of(parts: i32, inner: i32) -> i32:
        return i32(u32(gust.group_id().x) // column_blocks(inner) % u32(parts))

    @gust.gpu
    def seat_of(parts: i32, inner: i32) -> tuple[i32, i32, i32]:
        group, thread, count = u32(gust.group_id().x), gust.local_id().x, column_blocks(inner)
        row, column, lane = i32(group // count // u32(parts)) * tall, i32(group % count) * wide, 0
        if tall > 1:
            row += thread // (deep * wide) if deep * wide > 1 else thread
        if deep > 1:
            lane = thread // wide % deep if tall * wide > 1 else thread
        if wide > 1:
            column += thread % wide if tall * deep > 1 else thread
        return row, column, lane

    return part_of, seat_of
