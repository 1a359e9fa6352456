"""Works out what `gust_macros.passes.strides` needs to reach the elements of strided views."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gust._data import rules
from gust._data.shapes import Shape, byte_bounds, merged_axes
from gust._devices.device import Device

if TYPE_CHECKING:
    from gust_macros.passes.strides import Grid, Layout

# A shorter axis would leave most lanes of a grid idle. Its size is compiled in, to divide by it fast.
_SHORT = 16
# The elements that a GPU's thread takes of a short map.
_ITEMS = 4
# In a tile of 8 by 32, a subgroup's loads and its stores both cover whole sectors, or share them with the next.
_TILE, _ROWS, _LINE = (8, 32, 1), (32, 8, 1), (256, 1, 1)


class Window(NamedTuple):
    """The `count` elements from byte `offset` that hold a view. Its first element is number `start`."""

    offset: int
    count: int  # type: ignore[assignment]
    start: int


class Axes(NamedTuple):
    """A buffer's shape, and its strides in elements. It is `flat` if the kernel gives it one index."""

    shape: Shape
    strides: Shape
    flat: bool


class Arrangement(NamedTuple):
    """The arguments of the pass, and the `words` that follow the starts. A grid has an `extent` of its own."""

    layouts: "tuple[Layout | None, ...]"
    words: tuple[int, ...]
    grid: "Grid | None" = None
    extent: Shape = ()


def in_elements(shape: Shape, strides: Shape, stride: int) -> Shape | None:
    """None if the elements are not whole strides apart."""
    steps = [step if size > 1 else 0 for size, step in zip(shape, strides, strict=True)]
    return None if any(step % stride for step in steps) else tuple(step // stride for step in steps)


def window_of(device: Device, offset: int, shape: Shape, strides: Shape, stride: int) -> Window | None:
    """For a view at a byte offset, with strides in elements. None if the device cannot bind them."""
    low, high = byte_bounds(shape, strides, 1)
    alignment, first = device.properties.binding_alignment, offset + low * stride
    before = next((count for count in range(alignment) if (first - count * stride) % alignment == 0), None)
    if before is None or before * stride > first:
        return None
    count = before + high - low
    if count > rules.MAX_ELEMENTS or count * stride > device._backend.limits["max_buffer_bytes"]:
        return None
    return Window(first - before * stride, count, before - low)


@lru_cache(maxsize=1024)
def by_index(buffers: tuple[Axes | None, ...]) -> Arrangement:
    """For any kernel."""
    described = []
    for axes in buffers:
        if axes and axes.flat:
            sizes, (strides,) = merged_axes(axes.shape, [axes.strides])
            known = (None, *(size if size < _SHORT else None for size in sizes[1:]))
            described.append((known, sizes, strides))
        elif axes:
            described.append(((None,) * len(axes.shape), axes.shape, axes.strides))
    return _arrangement(buffers, described)


@lru_cache(maxsize=1024)
def on_grid(buffers: tuple[Axes | None, ...], has_threads: bool, is_short: bool) -> Arrangement | None:
    """For a map, whose buffers have one shape, and of which the last is written. None if no grid suits."""
    from gust_macros.passes.strides import Grid

    streams = [axes for axes in buffers if axes]
    shape = streams[0].shape
    order = sorted(range(len(shape)), key=lambda axis: -abs(streams[-1].strides[axis]))
    sizes, strides = merged_axes(_taken(shape, order), [_taken(axes.strides, order) for axes in streams])
    if len(sizes) > 1 and sizes[-1] < _SHORT:
        return None
    last = len(sizes) - 1
    across = next((axis for each in strides if (axis := _fastest(each)) != last and each[last]), None)
    if across is not None:
        order = [*(axis for axis in range(last) if axis != across), across, last]
        sizes, strides = _taken(sizes, order), [_taken(each, order) for each in strides]
    size = _TILE if across is not None else _ROWS if last and sizes[-1] < _ITEMS * _LINE[0] else _LINE
    grid = Grid(size, _ITEMS if has_threads and is_short else 1)
    x = sizes[-1] if grid.items == 1 else -(-sizes[-1] // (size[0] * grid.items)) * size[0]
    extent = (x, sizes[-2] if last else 1, math.prod(sizes[:-2]))
    # The kernel reads the sizes of the first alone.
    described = [((0 if number else None,) * len(sizes), sizes, each) for number, each in enumerate(strides)]
    return _arrangement(buffers, described)._replace(grid=grid, extent=extent)


def _arrangement(
    buffers: Sequence[Axes | None], described: Sequence[tuple[tuple[int | None, ...], Shape, Shape]]
) -> Arrangement:
    from gust_macros.passes.strides import Layout

    layouts, words = [], []
    for known, sizes, strides in described:
        # Only along the last axis does a known stride make better code.
        last = strides[-1] if strides[-1] in (0, 1) else None
        layouts.append(layout := Layout(known, (*[None] * (len(strides) - 1), last)))
        pairs = zip((*sizes, *strides), (*layout.sizes, *layout.strides), strict=True)
        words += [number for number, compiled in pairs if compiled is None]
    rest = iter(layouts)
    return Arrangement(tuple(next(rest) if axes else None for axes in buffers), tuple(words))


def _taken(numbers: Shape, order: Sequence[int]) -> Shape:
    return tuple(numbers[axis] for axis in order)


def _fastest(strides: Shape) -> int:
    return min(reversed(range(len(strides))), key=lambda axis: abs(strides[axis]) or math.inf)
