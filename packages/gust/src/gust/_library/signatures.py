"""How type checkers see the builtins: a scalar gives a scalar, and scalars broadcast over a vector."""

from typing import Protocol, TypeVar, overload

from gust._types import IVec2, IVec3, IVec4, UVec2, UVec3, UVec4, Vec2, Vec3, Vec4

Floats = TypeVar("Floats", Vec2, Vec3, Vec4)
Integers = TypeVar("Integers", int, IVec2, IVec3, IVec4, UVec2, UVec3, UVec4)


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
    def __call__(self, x: Integers, /) -> Integers: ...


class Integer2(Protocol):
    def __call__(self, a: Integers | int, b: Integers | int, /) -> Integers: ...


class Number1(Protocol):
    @overload
    def __call__(self, x: Integers, /) -> Integers: ...
    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: Floats, /) -> Floats: ...


class Number2(Protocol):
    @overload
    def __call__(self, a: Integers | int, b: Integers | int, /) -> Integers: ...
    @overload
    def __call__(self, a: float, b: float, /) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: Floats | float, b: Floats | float, /) -> Floats: ...


class Number3(Protocol):
    @overload
    def __call__(self, a: Integers | int, b: Integers | int, c: Integers | int, /) -> Integers: ...
    @overload
    def __call__(self, a: float, b: float, c: float, /) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, a: Floats | float, b: Floats | float, c: Floats | float, /) -> Floats: ...
