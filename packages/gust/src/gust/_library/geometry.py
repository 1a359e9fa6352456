"""Builtins on whole vectors and matrices. Each also names its routine for NumPy's arrays."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gust._library.declare import DECLARED, derivative, overloaded
from gust._library.linalg import routines
from gust._library.linalg.elimination import pivoted_inverse
from gust._library.powers import rsqrt, sqrt
from gust._library.signatures import (
    Cross,
    Floats,
    MatrixToMatrix,
    Small,
    Square,
    VectorsToFloat,
    VectorsToVector,
    VectorToVector,
)
from gust._types import DMat2, DMat3, DMat4, DVec2, DVec3, DVec4, Mat2, Mat3, Mat4, Vec2, Vec3, Vec4
from gust._types.intrinsics import intrinsic
from gust._types.vectors import Vector

S = TypeVar("S", bound=float)
V2 = TypeVar("V2", Vec2, DVec2)
V3 = TypeVar("V3", Vec3, DVec3)
V4 = TypeVar("V4", Vec4, DVec4)
M2 = TypeVar("M2", Mat2, DMat2)
M3 = TypeVar("M3", Mat3, DMat3)
M4 = TypeVar("M4", Mat4, DMat4)


@intrinsic
def dot(a: Vector[S], b: Vector[S], /) -> S:
    """The sum of the products of two vectors' components."""
    if not all(isinstance(each, Vector | np.ndarray) for each in (a, b)):
        raise TypeError(f"dot() does not take ({type(a).__name__}, {type(b).__name__})")
    return a @ b


DECLARED[dot] = (np.dot,)


def _cross(a: V3, b: V3) -> V3:
    return a.yzx * b.zxy - a.zxy * b.yzx


def _cross2(a: V2, b: V2) -> Any:
    return a.x * b.y - a.y * b.x


def _length(v: Floats) -> Any:
    return sqrt(dot(v, v))


def _distance(a: Floats, b: Floats) -> Any:
    return _length(a - b)


def _normalize(v: Floats) -> Floats:
    return v * rsqrt(dot(v, v))


def _reflect(incident: Floats, normal: Floats) -> Floats:
    return incident - normal * (2.0 * dot(incident, normal))


def _transpose(m: Square) -> Square:
    return m.T


def _determinant2(m: M2) -> Any:
    return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]


def _determinant3(m: M3) -> Any:
    return dot(m[0], _cross(m[1], m[2]))


def _cross4(a: V4, b: V4, c: V4) -> V4:
    """The vector whose dot product with any v is the determinant of the rows v, a, b, c."""
    result = a.copy()
    result[:] = (
        dot(a.yzw, _cross(b.yzw, c.yzw)),
        -dot(a.xzw, _cross(b.xzw, c.xzw)),
        dot(a.xyw, _cross(b.xyw, c.xyw)),
        -dot(a.xyz, _cross(b.xyz, c.xyz)),
    )
    return result


def _determinant4(m: M4) -> Any:
    return dot(m[0], _cross4(m[1], m[2], m[3]))


def _inverse(m: Any, cofactors: Any, determinant: Any) -> Any:
    """Cofactors are quick, but a matrix that is near singular or badly scaled leaves them no digits."""
    size = sqrt((np.array(m) ** 2).mean() * len(m))
    if 2.0**-24 < size < 2.0**24 and abs(determinant) > size ** len(m) / 128:
        return cofactors.T / determinant
    result = m.copy()
    result[:] = pivoted_inverse(np.array(m))
    return result


def _inverse2(m: M2) -> Any:
    cofactors = m.copy()
    cofactors[0, 0], cofactors[0, 1], cofactors[1, 0], cofactors[1, 1] = m[1, 1], -m[1, 0], -m[0, 1], m[0, 0]
    return _inverse(m, cofactors, _determinant2(m))


def _inverse3(m: M3) -> Any:
    cofactors = m.copy()
    cofactors[0], cofactors[1], cofactors[2] = _cross(m[1], m[2]), _cross(m[2], m[0]), _cross(m[0], m[1])
    return _inverse(m, cofactors, dot(m[0], cofactors[0]))


def _inverse4(m: M4) -> Any:
    a, b, c, d = m[0], m[1], m[2], m[3]
    cofactors = m.copy()
    cofactors[0], cofactors[1] = _cross4(b, c, d), -_cross4(a, c, d)
    cofactors[2], cofactors[3] = _cross4(d, a, b), -_cross4(c, a, b)
    return _inverse(m, cofactors, dot(a, cofactors[0]))


cross: Cross = overloaded("cross", _cross, _cross2, spellings=[np.cross], general=routines.CROSS)
length: Callable[[Small], float] = overloaded(
    "length", _length, spellings=[np.linalg.norm], general=routines.LENGTH
)
distance: VectorsToFloat = overloaded("distance", _distance, general=routines.DISTANCE)
normalize: VectorToVector = overloaded("normalize", _normalize, general=routines.NORMALIZE)
reflect: VectorsToVector = overloaded("reflect", _reflect, general=routines.REFLECT)
transpose: MatrixToMatrix = overloaded(
    "transpose", _transpose, spellings=[np.transpose], general=routines.TRANSPOSE
)
determinant: Callable[[Small], float] = overloaded(
    "determinant",
    _determinant2,
    _determinant3,
    _determinant4,
    spellings=[np.linalg.det],
    general=routines.DETERMINANT,
)
inverse: MatrixToMatrix = overloaded(
    "inverse", _inverse2, _inverse3, _inverse4, spellings=[np.linalg.inv], general=routines.INVERSE
)

for _body in _inverse2, _inverse3, _inverse4:
    derivative(_body, lambda m, y, dm: -(y @ dm @ y))
