"""Buffers and workgroup arrays during one launch. They are addressed in cells of one scalar each."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from gust._backend import Bytes
from gust._twin.values import build, flatten, on_host
from gust_macros import types
from gust_macros.layout import element_stride, layout_of
from gust_macros.tree import Buffer, Shared
from gust_macros.types import Scalar, Type

CELL = 4
CODES = "fiI"
# For each leaf of a value: its `struct` code, and its distance in cells from the value's start.
Cells: TypeAlias = tuple[tuple[str, int], ...]


def stride_of(element: Type) -> int:
    return element_stride(element) // CELL


def offset_of(of: Type, index: int) -> int:
    layout = layout_of(of)
    return (layout.offsets[index] if isinstance(of, types.Struct) else layout.step * index) // CELL


@lru_cache(maxsize=1024)
def cells_of(of: Type) -> Cells:
    if isinstance(of, Scalar):
        return ((of.code, 0),)
    starts = ((part, offset_of(of, index)) for index, part in enumerate(types.parts(of)))
    return tuple((code, start + offset) for part, start in starts for code, offset in cells_of(part))


def views_of(data: Bytes) -> dict[str, Any]:
    """The same bytes as each kind of scalar. Storing through the float view rounds."""
    # An empty view cannot be cast.
    whole = data.data if data.size else memoryview(bytes(CELL))
    return {code: whole.cast(code) for code in CODES}  # type: ignore[call-overload]


class Region:
    """Generated code checks its indices and then uses `views`. A debugger sees a sequence of elements."""

    def __init__(self, memory: Buffer | Shared, shape: tuple[int, ...], data: Bytes) -> None:
        self.memory, self.shape, self.views = memory, shape, views_of(data)

    @classmethod
    def for_workgroups(cls, shared: Shared) -> "Region":
        return cls(shared, (shared.count,), np.zeros(shared.count * element_stride(shared.element), np.uint8))

    @property
    def size(self) -> int:
        return prod(self.shape) * stride_of(self.memory.element)

    def load(self, start: int, of: Type, cells: Cells) -> Any:
        views = self.views
        return build(of, iter([views[code][start + offset] for code, offset in cells]))

    def store(self, start: int, cells: Cells, value: Any) -> None:
        for (code, offset), leaf in zip(cells, flatten(value), strict=True):
            self.views[code][start + offset] = leaf

    def describe(self, cell: int) -> str:
        """The expression that names a cell, such as `bodies[3].position.x`."""
        of = self.memory.element
        number, offset = divmod(cell, stride_of(of))
        text = f"{self.memory.name}[{', '.join(map(str, np.unravel_index(number, self.shape)))}]"
        while not isinstance(of, Scalar):
            parts = types.parts(of)
            index = max(index for index in range(len(parts)) if offset_of(of, index) <= offset)
            if isinstance(of, types.Struct):
                text += f".{of.fields[index].name}"
            else:
                text += f".{'xyzw'[index]}" if isinstance(of, types.Vector) else f"[{index}]"
            of, offset = parts[index], offset - offset_of(of, index)
        return text

    def element(self, number: int) -> Any:
        of = self.memory.element
        return self.load(number * stride_of(of), of, cells_of(of))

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
        shown = [repr(self.element(number)) for number in range(min(count, 8))] + ["..."] * (count > 8)
        return f"<{self.memory.element} buffer of shape {self.shape}: {', '.join(shown)}>"
