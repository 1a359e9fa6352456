"""How type checkers see the builtins: a scalar gives a scalar, and scalars broadcast over a vector."""

from typing import Protocol, TypeVar, overload

from gust._types import IVec2, IVec3, IVec4, Mat2, Mat3, Mat4, UVec2, UVec3, UVec4, Vec2, Vec3, Vec4

Floats = TypeVar("Floats", Vec2, Vec3, Vec4)
Integers = TypeVar("Integers", IVec2, IVec3, IVec4, UVec2, UVec3, UVec4)
Square = TypeVar("Square", Mat2, Mat3, Mat4)


class Predicate(Protocol):
    def __call__(self, x: float, /) -> bool: ...


class Float1(Protocol):
    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: Floats, /) -> Floats: ...


class Float2(Protocol):
    @overload
    def __call__(self, a: float, b: float, /) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: Floats | float, b: Floats | float, /) -> Floats: ...


class Float3(Protocol):
    @overload
    def __call__(self, a: float, b: float, c: float, /) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: Floats | float, b: Floats | float, c: Floats | float, /) -> Floats: ...


class Integer1(Protocol):
    @overload
    def __call__(self, x: int, /) -> int: ...
    @overload
    def __call__(self, x: Integers, /) -> Integers: ...


class Integer2(Protocol):
    @overload
    def __call__(self, a: int, b: int, /) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: Integers | int, b: Integers | int, /) -> Integers: ...


class Number1(Protocol):
    @overload
    def __call__(self, x: int, /) -> int: ...
    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: Integers, /) -> Integers: ...
    @overload
    def __call__(self, x: Floats, /) -> Floats: ...


class Number2(Protocol):
    @overload
    def __call__(self, a: int, b: int, /) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: float, b: float, /) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: Integers | int, b: Integers | int, /) -> Integers: ...
    @overload
    def __call__(self, a: Floats | float, b: Floats | float, /) -> Floats: ...


class Number3(Protocol):
    @overload
    def __call__(self, a: int, b: int, c: int, /) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: float, b: float, c: float, /) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: Integers | int, b: Integers | int, c: Integers | int, /) -> Integers: ...
    @overload
    def __call__(self, a: Floats | float, b: Floats | float, c: Floats | float, /) -> Floats: ...


class VectorToVector(Protocol):
    def __call__(self, v: Floats, /) -> Floats: ...


class VectorsToVector(Protocol):
    def __call__(self, a: Floats, b: Floats, /) -> Floats: ...


class VectorsToFloat(Protocol):
    def __call__(self, a: Floats, b: Floats, /) -> float: ...


class MatrixToMatrix(Protocol):
    def __call__(self, m: Square, /) -> Square: ...
