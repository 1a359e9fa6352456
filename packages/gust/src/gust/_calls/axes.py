"""Turns the lengths and ranges of a `par_for` into a dispatch's extent, and the numbers that go with it."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from gust._calls.arguments import checked_extent
from gust._data.shapes import Shape
from gust._errors import DeviceLimitError
from gust_macros.types import I32

if TYPE_CHECKING:
    from gust_macros.check.axes import Axis

MOST_AXES = 8
_DISPATCH_AXES = 3
# These steps get code of their own, in which neighbouring rounds are seen to reach neighbouring elements.
_FIXED_STEPS = (1, -1, 2)
_HASHED_BY_VALUE = frozenset([int, range])
_LOW, _HIGH = I32.bounds


class Axes(NamedTuple):
    """`sizes` has x first. `numbers` are the arguments for the parameters of `gust_macros.check.axes`."""

    kinds: "tuple[Axis, ...]"
    sizes: Shape
    numbers: list[int]


def axes_of(extent: tuple[object, ...]) -> Axes:
    return _remembered(extent) if _HASHED_BY_VALUE.issuperset(map(type, extent)) else _axes_of(extent)


def _axes_of(extent: tuple[object, ...]) -> Axes:
    kinds: list[Axis] = []
    lengths: list[Any] = []
    numbers = []
    for axis in extent:
        if not isinstance(axis, range):
            kinds.append("length")
            lengths += checked_extent("par_for", (axis,))
            continue
        if axis and not (_LOW <= axis[0] <= _HIGH and _LOW <= axis[-1] <= _HIGH):
            raise DeviceLimitError(
                f"an index of par_for lies from {_LOW:,} to {_HIGH:,}, and {axis} does not; count from zero, "
                "and add the start in the body"
            )
        lengths.append(len(axis))
        start, step = axis[0] if axis else 0, axis.step if len(axis) > 1 else 1
        kinds.append(step if step in _FIXED_STEPS else "range")
        # The index is worked out with wrapping, so a step past the range of i32 may wrap too.
        numbers += [start] if step in _FIXED_STEPS else [start, (step - _LOW) % 2**32 + _LOW]
    if len(lengths) > _DISPATCH_AXES:
        shared = lengths[: 1 - _DISPATCH_AXES]
        numbers += shared[:0:-1]
        lengths[: 1 - _DISPATCH_AXES] = [math.prod(shared)]
    return Axes(tuple(kinds), checked_extent("par_for", tuple(lengths))[::-1], numbers)


_remembered = lru_cache(256)(_axes_of)
