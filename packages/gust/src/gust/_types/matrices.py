"""Square, row-major matrices of f32 on the host."""

import operator
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from gust._types.vectors import Part, Vec2, Vec3, Vec4, Vector, flattened, show, vector_of
from gust_macros import types
from gust_macros.types import F32

V = TypeVar("V")


class Matrix(Generic[V]):
    """Built from nothing (zero), or from its numbers row by row, alone or in vectors, sequences and arrays."""

    __slots__ = ("_rows",)
    __array_priority__ = 1.0
    __hash__: ClassVar[None] = None  # type: ignore[assignment]
    __gust__: ClassVar[types.Matrix]

    def __init__(self, *parts: Part) -> None:
        size = self.__gust__.count
        items = flattened(parts) if parts else [0.0] * size**2
        if len(items) != size**2:
            raise TypeError(
                f"Mat{size} takes {size**2} scalars, {size} rows of {size}, or nothing, "
                f"but was given {len(items)} numbers"
            )
        self._rows: list[Any] = [vector_of(F32, items[at : at + size]) for at in range(0, size**2, size)]

    @classmethod
    def identity(cls) -> Self:
        size = cls.__gust__.count
        return cls(*(float(row == column) for row in range(size) for column in range(size)))

    @property
    def T(self) -> Self:
        return type(self)(*(item for column in zip(*self._rows, strict=True) for item in column))

    def copy(self) -> Self:
        return type(self)(*self._rows)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(self._rows)

    def __repr__(self) -> str:
        rows = (f"[{', '.join(map(show, row))}]" for row in self._rows)
        return f"{self.__gust__}({', '.join(rows)})"

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[V]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> V: ...
    @overload
    def __getitem__(self, index: tuple[int, int]) -> float: ...
    def __getitem__(self, index: int | tuple[int, int]) -> Any:
        if isinstance(index, tuple):
            row, column = index
            return self._rows[row][column]
        return self._rows[operator.index(index)]

    @overload
    def __setitem__(self, index: int, value: V) -> None: ...
    @overload
    def __setitem__(self, index: tuple[int, int], value: float) -> None: ...
    def __setitem__(self, index: int | tuple[int, int], value: Any) -> None:
        if isinstance(index, tuple):
            row, column = index
            self._rows[row][column] = value
        elif isinstance(value, Vector) and len(value) == len(self):
            self._rows[operator.index(index)] = vector_of(F32, value)
        else:
            raise TypeError(f"a row of {self.__gust__} is a Vec{len(self)}, not {type(value).__name__}")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return all(map(operator.eq, self._rows, other._rows))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self.__gust__} cannot become an array without a copy")
        return np.array([list(row) for row in self._rows], np.float32 if dtype is None else dtype)

    def __neg__(self) -> Self:
        return type(self)(*(-row for row in self._rows))

    def __pos__(self) -> Self:
        return self.copy()

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, type(self)):
            return NotImplemented
        return type(self)(*map(operator.add, self._rows, other._rows))

    def __sub__(self, other: Self) -> Self:
        if not isinstance(other, type(self)):
            return NotImplemented
        return type(self)(*map(operator.sub, self._rows, other._rows))

    def __mul__(self, factor: float) -> Self:
        if not _is_number(factor):
            return NotImplemented
        return type(self)(*(row * factor for row in self._rows))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        if not _is_number(divisor):
            return NotImplemented
        return type(self)(*(row / divisor for row in self._rows))

    @overload
    def __matmul__(self, other: Self) -> Self: ...
    @overload
    def __matmul__(self, other: V) -> V: ...
    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, type(self)):
            return type(self)(*(row @ other for row in self._rows))
        return self.T.__rmatmul__(other)

    def __rmatmul__(self, other: V) -> V:
        if not isinstance(other, Vector) or len(other) != len(self):
            return NotImplemented
        first, *rest = map(operator.mul, other, self._rows)
        product: V = sum(rest, first)
        return product


def _is_number(value: object) -> bool:
    return isinstance(value, Real)


class Mat2(Matrix[Vec2]):
    __slots__ = ()
    __gust__ = types.matrix(2)


class Mat3(Matrix[Vec3]):
    __slots__ = ()
    __gust__ = types.matrix(3)


class Mat4(Matrix[Vec4]):
    __slots__ = ()
    __gust__ = types.matrix(4)
