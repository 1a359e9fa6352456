"""Positions in a world whose edges join: a ring, or a torus of two or three axes."""

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from gust._library import floor, length
from gust._library.declare import elementwise, overloaded
from gust._library.generics import Float, Integer, Signed
from gust._types import DVec2, DVec3, Vec2, Vec3, f32

__all__ = ["torus_delta", "torus_distance", "wrap_index"]

T = TypeVar("T")
Point = TypeVar("Point", Vec2, Vec3, DVec2, DVec3)


class _Wrap(Protocol):
    def __call__(self, index: T, size: T | int, /) -> T: ...


class _Delta(Protocol):
    def __call__(self, start: T, end: T, size: T | float, /) -> T: ...


def _wrap_index(index: Integer, size: Integer) -> Integer:
    return index % size


def _whole_delta(start: Signed, end: Signed, size: Signed) -> Signed:
    forward = (end - start) % size
    return forward if forward < size - forward else forward - size


def _real_delta(start: Float, end: Float, size: Float) -> Float:
    # Unlike a remainder, this leaves a short step exact.
    return end - start - size * floor((end - start) / size + 0.5)


def _host_delta(start: float, end: float, size: float) -> float:
    if isinstance(start, int) and isinstance(end, int) and isinstance(size, int):
        return _whole_delta(start, end, size)
    return _real_delta(start, end, size)


def _ring_distance(start: f32, end: f32, size: f32) -> f32:
    return math.fabs(torus_delta(start, end, size))


def _torus_distance(start: Point, end: Point, size: Point) -> Any:
    return length(torus_delta(start, end, size))


wrap_index: _Wrap = elementwise("wrap_index", _wrap_index, host=operator.mod)
torus_delta: _Delta = elementwise("torus_delta", _whole_delta, _real_delta, host=_host_delta)
torus_distance: Callable[[T, T, T], f32] = overloaded("torus_distance", _ring_distance, _torus_distance)

# Pickles find a function by its module.
for _name in __all__:
    globals()[_name].__module__ = __name__
