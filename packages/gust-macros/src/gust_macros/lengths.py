"""Which axes of its buffers a kernel takes to be constants.

A kernel is first checked for buffers of any shape. If it cannot be, as when it takes the SVD of `a[i]`, it is
checked again with the lengths of the short axes that this call has. That translation serves only such calls.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from types import MappingProxyType
from typing import TypeAlias

from gust_macros.shapes import MAX_LENGTH
from gust_macros.types import BufferType, Scalar

Shape: TypeAlias = tuple[int, ...]
# For each axis, its length if that is a constant. It is empty if none is.
Fixed: TypeAlias = tuple[int | None, ...]
# The shape of each parameter's argument.
Shapes: TypeAlias = Mapping[str, Shape | None]
NO_SHAPES: Shapes = MappingProxyType({})


class Axes(IntEnum):
    NONE = 0
    # The first usually counts particles or elements, unless the buffer is one square matrix.
    LATER = 1
    ALL = 2


@dataclass
class Lengths:
    """`short` has the short lengths that the checks so far have met."""

    shapes: Shapes = field(default_factory=dict)
    axes: Axes = Axes.NONE
    short: set[int] = field(default_factory=set)

    def fixed(self, of: BufferType, shape: Shape | None) -> Fixed:
        if shape is None or len(shape) != of.rank or of.texture or not isinstance(of.element, Scalar):
            return ()
        found = list(short_axes(shape))
        self.short.update(filter(None, found))
        if found and self.axes < Axes.ALL and shape[1:] != shape[:1]:
            found[0] = None
        return tuple(found) if self.axes and any(found) else ()


def short_axes(shape: Shape | None) -> Fixed:
    """A length that is still open, as in a pipeline that is being recorded, is no `int`."""
    return tuple(each if type(each) is int and 0 < each <= MAX_LENGTH else None for each in shape or ())


def has_lengths(shape: Shape | None, fixed: Fixed) -> bool:
    if shape is None or len(shape) != len(fixed):
        return False
    return all(length in (None, actual) for length, actual in zip(fixed, shape, strict=True))
