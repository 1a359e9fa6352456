"""Buffers and workgroup arrays during one launch, addressed in cells as wide as their narrowest scalar."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from gust._twin.values import build, flatten, on_host
from gust._types.scalars import convert
from gust.devices import Bytes
from gust_macros import types
from gust_macros.layout import element_stride, layout_of
from gust_macros.tree import Buffer, Shared
from gust_macros.types import F16, Scalar, Type

# The widest scalar, in bytes.
WIDEST = 8
# For each leaf of a value: its type, and its distance in cells from the value's start.
Leaves: TypeAlias = tuple[tuple[Scalar, int], ...]


@dataclass(frozen=True)
class Cells:
    """Measures one memory in cells of `size` bytes. A scalar is known by the first cell that it covers."""

    size: int

    def stride(self, element: Type) -> int:
        return element_stride(element) // self.size

    def offset(self, of: Type, index: int) -> int:
        layout = layout_of(of)
        return (layout.offsets[index] if isinstance(of, types.Struct) else layout.step * index) // self.size

    def width(self, scalar: Scalar) -> int:
        return scalar.size // self.size


@lru_cache(maxsize=1024)
def cells_for(element: Type) -> Cells:
    return Cells(min(leaf.size for leaf in types.leaves(element)))


@lru_cache(maxsize=1024)
def leaves_of(of: Type, cells: Cells) -> Leaves:
    if isinstance(of, Scalar):
        return ((of, 0),)
    starts = ((part, cells.offset(of, index)) for index, part in enumerate(types.parts(of)))
    return tuple((leaf, start + offset) for part, start in starts for leaf, offset in leaves_of(part, cells))


class _Halves:
    """What a `memoryview` of f16 would be. Python has one only from 3.12, and it refuses to overflow."""

    def __init__(self, data: memoryview) -> None:
        self._data = data

    def __getitem__(self, index: int) -> Any:
        return struct.unpack_from("<e", self._data, 2 * index)[0]

    def __setitem__(self, index: int, value: float) -> None:
        struct.pack_into("<e", self._data, 2 * index, convert(value, F16))


def views_of(data: Bytes) -> dict[str, Any]:
    """The same bytes as each kind of scalar, by `struct` code. Storing through a float view rounds."""
    views: dict[str, Any] = {"e": _Halves(data.data)}
    for code in "fiIdqQbBhH":
        whole = data[: data.size - data.size % struct.calcsize(code)]
        # An empty view cannot be cast.
        views[code] = (whole.data if whole.size else memoryview(bytes(WIDEST))).cast(code)  # type: ignore[call-overload]
    return views


class Region:
    """Generated code checks its indices and then uses `views`. A debugger sees a sequence of elements."""

    def __init__(self, memory: Buffer | Shared, shape: tuple[int, ...], data: Bytes) -> None:
        self.memory, self.shape, self.views = memory, shape, views_of(data)
        self._cells = cells_for(memory.element)

    @classmethod
    def for_workgroups(cls, shared: Shared) -> "Region":
        return cls(shared, (shared.count,), np.zeros(shared.count * element_stride(shared.element), np.uint8))

    @property
    def size(self) -> int:
        return prod(self.shape) * self._cells.stride(self.memory.element)

    def load(self, start: int, of: Type, leaves: Leaves) -> Any:
        views, width = self.views, self._cells.width
        return build(of, iter([views[leaf.code][(start + offset) // width(leaf)] for leaf, offset in leaves]))

    def store(self, start: int, leaves: Leaves, value: Any) -> None:
        for (leaf, offset), number in zip(leaves, flatten(value), strict=True):
            self.views[leaf.code][(start + offset) // self._cells.width(leaf)] = number

    def describe(self, cell: int) -> str:
        """The expression that names a cell, such as `bodies[3].position.x`."""
        of = self.memory.element
        number, offset = divmod(cell, self._cells.stride(of))
        text = f"{self.memory.name}[{', '.join(map(str, np.unravel_index(number, self.shape)))}]"
        while not isinstance(of, Scalar):
            parts = types.parts(of)
            index = max(index for index in range(len(parts)) if self._cells.offset(of, index) <= offset)
            if isinstance(of, types.Struct):
                text += f".{of.fields[index].name}"
            else:
                text += f".{'xyzw'[index]}" if isinstance(of, types.Vector) else f"[{index}]"
            of, offset = parts[index], offset - self._cells.offset(of, index)
        return text

    def element(self, number: int) -> Any:
        of = self.memory.element
        return self.load(number * self._cells.stride(of), of, leaves_of(of, self._cells))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        numbers = np.arange(prod(self.shape)).reshape(self.shape)[index]
        return self._elements(numbers.tolist())

    def _elements(self, numbers: Any) -> Any:
        if isinstance(numbers, list):
            return [self._elements(number) for number in numbers]
        return on_host(self.element(numbers))

    def __iter__(self) -> Iterator[Any]:
        yield from self[:]

    def __repr__(self) -> str:
        count = prod(self.shape)
        shown = [repr(self.element(number)) for number in range(min(count, 8))] + (["..."] if count > 8 else [])
        return f"<{self.memory.element} buffer of shape {self.shape}: {', '.join(shown)}>"
