"""What a fused kernel is like. It holds no size, offset or number, and so one kernel serves all of those.

A kernel's parameters are its buffers, then the words of its plan, then each start, and then each number. The
words are the sizes that are None here, the strides that are None, layout by layout, and last a `Fold`'s own.
"""

from typing import NamedTuple

from gust_array._fusion.operations import Operation
from gust_macros.types import Number


class Layout(NamedTuple):
    """Strides, of which those that are None are passed. If it `is_linear`, they are those of x itself."""

    strides: tuple[int | None, ...]
    is_linear: bool = False


class Access(NamedTuple):
    """The elements of a buffer, or with no buffer their numbers."""

    buffer: int | None
    layout: int
    has_start: bool


class Apply(NamedTuple):
    operation: Operation
    operands: tuple[int, ...]


class Stream(NamedTuple):
    """Each buffer is one number, or else is as long as the extent. Devices widen such a kernel's accesses."""

    singles: frozenset[int]


class Tiles(NamedTuple):
    """A thread takes `items` elements. On a grid, x is the last axis and y all others. Else x is all."""

    workgroup: tuple[int, int, int]
    items: int
    is_grid: bool


class Fold(NamedTuple):
    """Reduces the last axis, in pieces. `lanes` threads share a piece, and a workgroup gives `width` results.

    Neighbours along x share a piece if it runs `along_x`, and else take different results. On a grid, x is only
    the last of the other axes. Its words are the length of a piece, and the stride from one's result to the
    next's.
    """

    name: str
    lanes: int
    width: int
    along_x: bool
    is_grid: bool
    items: int


class Outline(NamedTuple):
    """An entry that is None is a number. Each of `stores` has an entry's place, and each of `results` too.

    The `results` are what a fold reduces: one value, or for argmin and argmax a value and its index.
    """

    buffers: tuple[Number, ...]
    sizes: tuple[int | None, ...]
    layouts: tuple[Layout, ...]
    entries: tuple[Access | Apply | None, ...]
    stores: tuple[tuple[int, Access], ...]
    results: tuple[tuple[int, Access], ...]
    schedule: Stream | Tiles | Fold
