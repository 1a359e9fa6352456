"""Builtins on whole vectors and matrices."""

import operator
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gust._library.declare import DECLARED, overloaded
from gust._library.powers import rsqrt, sqrt
from gust._library.signatures import (
    Floats,
    MatrixToMatrix,
    Square,
    VectorsToFloat,
    VectorsToVector,
    VectorToVector,
)
from gust._types import Mat2, Mat3, Mat4, Vec2, Vec3, Vec4, f32
from gust._types.intrinsics import intrinsic
from gust._types.vectors import Vector

S = TypeVar("S", bound=float)


@intrinsic
def dot(a: Vector[S], b: Vector[S], /) -> S:
    """The sum of the products of two vectors' components."""
    if not isinstance(a, Vector) or not isinstance(b, Vector):
        raise TypeError(f"dot() does not take ({type(a).__name__}, {type(b).__name__})")
    products = operator.mul(a, b)
    result: S = type(products)(sum(products))[0]
    return result


DECLARED[dot] = (np.dot,)


def _cross(a: Vec3, b: Vec3) -> Vec3:
    return a.yzx * b.zxy - a.zxy * b.yzx


def _length(v: Floats) -> f32:
    return sqrt(dot(v, v))


def _distance(a: Floats, b: Floats) -> f32:
    return _length(a - b)


def _normalize(v: Floats) -> Floats:
    return v * rsqrt(dot(v, v))


def _reflect(incident: Floats, normal: Floats) -> Floats:
    return incident - normal * (2.0 * dot(incident, normal))


def _transpose(m: Square) -> Square:
    return m.T


def _determinant2(m: Mat2) -> f32:
    return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]


def _determinant3(m: Mat3) -> f32:
    return dot(m[0], _cross(m[1], m[2]))


def _cross4(a: Vec4, b: Vec4, c: Vec4) -> Vec4:
    """The vector whose dot product with any v is the determinant of the rows v, a, b, c."""
    return Vec4(
        dot(a.yzw, _cross(b.yzw, c.yzw)),
        -dot(a.xzw, _cross(b.xzw, c.xzw)),
        dot(a.xyw, _cross(b.xyw, c.xyw)),
        -dot(a.xyz, _cross(b.xyz, c.xyz)),
    )


def _determinant4(m: Mat4) -> f32:
    return dot(m[0], _cross4(m[1], m[2], m[3]))


def _inverse2(m: Mat2) -> Mat2:
    return Mat2(Vec2(m[1, 1], -m[0, 1]), Vec2(-m[1, 0], m[0, 0])) / _determinant2(m)


def _inverse3(m: Mat3) -> Mat3:
    cofactors = Mat3(_cross(m[1], m[2]), _cross(m[2], m[0]), _cross(m[0], m[1]))
    return cofactors.T / dot(m[0], cofactors[0])


def _inverse4(m: Mat4) -> Mat4:
    a, b, c, d = m[0], m[1], m[2], m[3]
    cofactors = Mat4(_cross4(b, c, d), -_cross4(a, c, d), _cross4(d, a, b), -_cross4(c, a, b))
    return cofactors.T / dot(a, cofactors[0])


cross: Callable[[Vec3, Vec3], Vec3] = overloaded("cross", _cross, spellings=[np.cross])
length: Callable[[Vec2 | Vec3 | Vec4], float] = overloaded("length", _length, spellings=[np.linalg.norm])
distance: VectorsToFloat = overloaded("distance", _distance)
normalize: VectorToVector = overloaded("normalize", _normalize)
reflect: VectorsToVector = overloaded("reflect", _reflect)
transpose: MatrixToMatrix = overloaded("transpose", _transpose, spellings=[np.transpose])
determinant: Callable[[Mat2 | Mat3 | Mat4], float] = overloaded(
    "determinant", _determinant2, _determinant3, _determinant4, spellings=[np.linalg.det]
)
inverse: MatrixToMatrix = overloaded("inverse", _inverse2, _inverse3, _inverse4, spellings=[np.linalg.inv])
