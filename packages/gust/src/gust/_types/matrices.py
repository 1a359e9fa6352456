"""Square, row-major matrices on the host."""

import operator
from collections.abc import Iterable, Iterator
from functools import partialmethod
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeGuard, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from gust._types.arrays import SmallArray, beside_array
from gust._types.vectors import DVec2, DVec3, DVec4, Part, Vec2, Vec3, Vec4, Vector, flattened, show, vector_of
from gust_macros import types
from gust_macros.types import F32, F64, I32, U32, Scalar

V = TypeVar("V")
_Index: TypeAlias = slice | tuple[slice, int | slice] | tuple[int, slice]
_ELEMENTS = {"float32": F32, "float64": F64, "int32": I32, "uint32": U32}


def matrix_of(element: Scalar, rows: Iterable[Any]) -> Any:
    items = list(rows)
    return _CLASSES[types.matrix(len(items), element)](*items)


def packed(array: Any) -> Any:
    """A NumPy array as a vector or a matrix, if one has its shape and type. A NumPy scalar becomes a number."""
    element = _ELEMENTS.get(array.dtype.name)
    if not array.shape:
        return array.item()
    if element is None or not 2 <= len(array) <= 4:
        return array
    if array.ndim == 1:
        return vector_of(element, array)
    return matrix_of(element, array) if array.shape[1:] == (len(array),) and not element.is_integer else array


def _from_rows(rows: Iterable[Any]) -> Any:
    """It is as wide as they are."""
    items = list(rows)
    return matrix_of(items[0]._type.element, items)


class Matrix(SmallArray, Generic[V]):
    """Built from nothing (zero), or from its numbers row by row, alone or in vectors, sequences and arrays."""

    __slots__ = ("_rows",)
    __hash__: ClassVar[None] = None  # type: ignore[assignment]
    __gust__: ClassVar[types.Matrix]

    def __init__(self, *parts: Part) -> None:
        size, element = self.__gust__.count, self.__gust__.scalar
        items = flattened(parts) if parts else [0.0] * size**2
        if len(items) != size**2:
            raise TypeError(
                f"{self.__gust__} takes {size**2} scalars, {size} rows of {size}, or nothing, "
                f"but was given {len(items)} numbers"
            )
        self._rows: list[Any] = [vector_of(element, items[at : at + size]) for at in range(0, size**2, size)]

    @classmethod
    def identity(cls) -> Self:
        size = cls.__gust__.count
        return cls(*(float(row == column) for row in range(size) for column in range(size)))

    @classmethod
    def from_rows(cls, *rows: Part) -> Self:
        return cls(*rows)

    @classmethod
    def from_cols(cls, *columns: Part) -> Self:
        return cls(*columns).T

    @property
    def T(self) -> Self:
        return type(self)(*(item for column in zip(*self._rows, strict=True) for item in column))

    @overload
    def transpose(self) -> Self: ...
    @overload
    def transpose(self, axes: Any, /) -> NDArray[Any]: ...
    def transpose(self, *axes: Any) -> Any:
        """`np.transpose` passes `axes`, and gets an array."""
        return np.asarray(self).transpose(*axes) if axes else self.T

    def copy(self) -> Self:
        return type(self)(*self._rows)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(self._rows)

    def __repr__(self) -> str:
        rows = (f"[{', '.join(show(item, self.__gust__.scalar) for item in row)}]" for row in self._rows)
        return f"{self.__gust__}({', '.join(rows)})"

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[V]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> V: ...
    @overload
    def __getitem__(self, index: tuple[int, int]) -> float: ...
    @overload
    def __getitem__(self, index: _Index) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        if _has_slice(index):
            return packed(np.asarray(self)[index])
        if isinstance(index, tuple):
            row, column = index
            return self._rows[row][column]
        return self._rows[operator.index(index)]

    @overload
    def __setitem__(self, index: int, value: V) -> None: ...
    @overload
    def __setitem__(self, index: tuple[int, int], value: float) -> None: ...
    @overload
    def __setitem__(self, index: _Index, value: Part) -> None: ...
    def __setitem__(self, index: Any, value: Any) -> None:
        if _has_slice(index):
            changed = np.asarray(self)
            changed[index] = value
            for row, items in zip(self._rows, changed, strict=True):
                row[:] = items
        elif isinstance(index, tuple):
            row, column = index
            self._rows[row][column] = value
        elif isinstance(value, Vector | np.ndarray) and len(value) == len(self):
            self._rows[operator.index(index)] = vector_of(self.__gust__.scalar, value)
        else:
            raise TypeError(f"a row of {self.__gust__} is a {self._rows[0]._type}, not {type(value).__name__}")

    def _is_like(self, other: object) -> "TypeGuard[Matrix[Any]]":
        return isinstance(other, Matrix) and len(other) == len(self)

    def __eq__(self, other: object) -> Any:
        if not self._is_like(other):
            return self._equalities(other, are_wanted=True)
        return all(map(operator.eq, self._rows, other._rows))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self.__gust__} cannot become an array without a copy")
        return np.array(
            [list(row) for row in self._rows], self.__gust__.scalar.code if dtype is None else dtype
        )

    def __neg__(self) -> Self:
        return type(self)(*(-row for row in self._rows))

    def __pos__(self) -> Self:
        return self.copy()

    def __abs__(self) -> Self:
        return type(self)(*map(abs, self._rows))

    def _by_items(self, name: str, other: Any) -> Any:
        if not self._is_like(other):
            return beside_array(name, self, other)
        return _from_rows(map(getattr(operator, name), self._rows, other._rows))

    def _scaled(self, name: str, other: Any) -> Any:
        if not isinstance(other, Real):
            return beside_array(name, self, other)
        return _from_rows(getattr(operator, name)(row, other) for row in self._rows)

    @overload
    def __matmul__(self, other: Self) -> Self: ...
    @overload
    def __matmul__(self, other: V) -> V: ...
    @overload
    def __matmul__(self, other: "NDArray[Any] | SmallArray") -> Any: ...
    def __matmul__(self, other: Any) -> Any:
        if self._is_like(other):
            return _from_rows(map(other.__rmatmul__, self._rows))
        if isinstance(other, Vector):
            return self.T.__rmatmul__(cast(V, other))
        return beside_array("matmul", self, other)

    def __rmatmul__(self, other: V) -> V:
        if not isinstance(other, Vector) or len(other) != len(self):
            return beside_array("matmul", other, self)  # type: ignore[no-any-return]
        rows = (vector_of(F64, row) for row in self._rows) if other._type.element == F64 else self._rows
        first, *rest = map(operator.mul, other, rows)
        product: V = sum(rest, first)
        return product

    if TYPE_CHECKING:

        def __add__(self, other: Self | NDArray[Any]) -> Self: ...
        def __sub__(self, other: Self | NDArray[Any]) -> Self: ...
        def __mul__(self, factor: float) -> Self: ...
        def __rmul__(self, factor: float) -> Self: ...
        def __truediv__(self, divisor: float) -> Self: ...
        # Their bodies are in `gust._library.methods`.
        def determinant(self) -> float: ...
        def inverse(self) -> Self: ...


for _name in ("add", "sub", "mul", "truediv"):
    _method = Matrix._by_items if _name in ("add", "sub") else Matrix._scaled
    setattr(Matrix, f"__{_name}__", partialmethod(_method, _name))
    setattr(Matrix, f"__r{_name}__", lambda self, other, name=_name: beside_array(name, other, self))
Matrix.__rmul__ = partialmethod(Matrix._scaled, "mul")  # type: ignore[method-assign, assignment]


def _has_slice(index: object) -> bool:
    return any(isinstance(each, slice) for each in (index if isinstance(index, tuple) else [index]))


class Mat2(Matrix[Vec2]):
    __slots__ = ()
    __gust__ = types.matrix(2)


class Mat3(Matrix[Vec3]):
    __slots__ = ()
    __gust__ = types.matrix(3)


class Mat4(Matrix[Vec4]):
    __slots__ = ()
    __gust__ = types.matrix(4)


class DMat2(Matrix[DVec2]):
    __slots__ = ()
    __gust__ = types.matrix(2, F64)


class DMat3(Matrix[DVec3]):
    __slots__ = ()
    __gust__ = types.matrix(3, F64)


class DMat4(Matrix[DVec4]):
    __slots__ = ()
    __gust__ = types.matrix(4, F64)


_CLASSES = {cls.__gust__: cls for cls in (Mat2, Mat3, Mat4, DMat2, DMat3, DMat4)}
