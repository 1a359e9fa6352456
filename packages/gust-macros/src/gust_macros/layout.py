"""Where values lie in a buffer, on every device.

The rules are those of std430, with one exception: a buffer whose element is a three-component vector is
packed at 12 bytes an element, so that an `(n, 3)` array needs no repacking.
"""

from functools import lru_cache
from typing import NamedTuple

from gust_macros.types import Array, Scalar, Struct, Type, Vector


class Layout(NamedTuple):
    """Sizes in bytes. `offsets` is for a struct's fields, and `step` for a vector's or an array's items."""

    size: int
    alignment: int
    offsets: tuple[int, ...] = ()
    step: int = 0

    @property
    def stride(self) -> int:
        return round_up(self.size, self.alignment)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@lru_cache(maxsize=1024)
def layout_of(of: Type) -> Layout:
    """The layout of a value inside a struct or an array."""
    match of:
        case Scalar():
            return Layout(of.size, of.size)
        case Vector():
            size = of.element.size
            return Layout(size * of.count, size * round_up(of.count, 2), step=size)
        case Array():
            item = layout_of(of.element)
            return Layout(item.stride * of.count, item.alignment, step=item.stride)
        case Struct():
            offsets, end, alignment = [], 0, 1
            for field in of.fields:
                part = layout_of(field.type)
                offsets.append(round_up(end, part.alignment))
                end, alignment = offsets[-1] + part.size, max(alignment, part.alignment)
            return Layout(round_up(end, alignment), alignment, tuple(offsets))


def is_packed(element: Type) -> bool:
    return isinstance(element, Vector) and element.count == 3


def element_stride(element: Type) -> int:
    """The distance between the elements of a buffer."""
    layout = layout_of(element)
    return layout.size if is_packed(element) else layout.stride
