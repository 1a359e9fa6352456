"""How type checkers see the builtins: a scalar gives a scalar, and scalars broadcast over a vector."""

from typing import Any, Protocol, TypeAlias, TypeVar, overload

from numpy.typing import NDArray

from gust._types import (
    DMat2,
    DMat3,
    DMat4,
    DVec2,
    DVec3,
    DVec4,
    IVec2,
    IVec3,
    IVec4,
    Mat2,
    Mat3,
    Mat4,
    UVec2,
    UVec3,
    UVec4,
    Vec2,
    Vec3,
    Vec4,
)
from gust._types.arrays import Mask, SmallArray

Floats = TypeVar("Floats", Vec2, Vec3, Vec4, DVec2, DVec3, DVec4)
Integers = TypeVar("Integers", IVec2, IVec3, IVec4, UVec2, UVec3, UVec4)
Square = TypeVar("Square", Mat2, Mat3, Mat4, DMat2, DMat3, DMat4)
AnyArray: TypeAlias = NDArray[Any]
Small: TypeAlias = SmallArray | AnyArray


class Predicate(Protocol):
    @overload
    def __call__(self, x: float, /) -> bool: ...
    @overload
    def __call__(self, x: SmallArray, /) -> Mask: ...


class Float1(Protocol):
    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: Floats, /) -> Floats: ...
    @overload
    def __call__(self, x: Square, /) -> Square: ...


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
    @overload
    def __call__(self, v: Floats, /) -> Floats: ...
    @overload
    def __call__(self, v: AnyArray, /) -> AnyArray: ...


class VectorsToVector(Protocol):
    @overload
    def __call__(self, a: Floats, b: Floats, /) -> Floats: ...
    @overload
    def __call__(self, a: AnyArray, b: Small, /) -> AnyArray: ...


class VectorsToFloat(Protocol):
    @overload
    def __call__(self, a: Floats, b: Floats, /) -> float: ...
    @overload
    def __call__(self, a: AnyArray, b: Small, /) -> float: ...


class MatrixToMatrix(Protocol):
    @overload
    def __call__(self, m: Square, /) -> Square: ...
    @overload
    def __call__(self, m: AnyArray, /) -> AnyArray: ...


class Cross(Protocol):
    @overload
    def __call__(self, a: Vec3, b: Vec3, /) -> Vec3: ...
    @overload
    def __call__(self, a: DVec3, b: DVec3 | Vec3, /) -> DVec3: ...
    @overload
    def __call__(self, a: Vec2 | DVec2, b: Vec2 | DVec2, /) -> float: ...
    @overload
    def __call__(self, a: AnyArray, b: Small, /) -> Any: ...
