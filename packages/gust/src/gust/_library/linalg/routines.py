"""The routines, each with the shapes that it takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gust._library.linalg import elimination, jacobi, quaternions
from gust_macros.declarations import Builtin


def _routine(name: str, body: Callable[..., Any], *shapes: str, **options: Builtin) -> Builtin:
    return Builtin(name, (body,), elementwise=False, shapes=shapes, options=options)


def _cross(a: Any, b: Any) -> Any:
    return a[0] * b[1] - a[1] * b[0] if len(a) == 2 else np.cross(a, b)


def _length(a: Any) -> Any:
    return np.linalg.norm(a)


def _distance(a: Any, b: Any) -> Any:
    return np.linalg.norm(a - b)


def _normalize(v: Any) -> Any:
    return v / np.linalg.norm(v)


def _reflect(incident: Any, normal: Any) -> Any:
    return incident - normal * (2 * (incident @ normal))


def _transpose(m: Any) -> Any:
    return m.T.copy()


def _determinant(m: Any) -> Any:
    if len(m) == 2:
        return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]
    return m[0] @ np.cross(m[1], m[2]) if len(m) == 3 else elimination.pivoted_determinant(m)


def _outer(a: Any, b: Any) -> Any:
    return np.outer(a, b)


def _trace(m: Any) -> Any:
    return np.trace(m)


def _diag(a: Any) -> Any:
    return np.diag(a).copy()


CROSS = _routine("cross", _cross, "3,3", "2,2")
LENGTH = _routine("length", _length, "n", "mn")
DISTANCE = _routine("distance", _distance, "n,n")
NORMALIZE = _routine("normalize", _normalize, "n")
REFLECT = _routine("reflect", _reflect, "n,n")
TRANSPOSE = _routine("transpose", _transpose, "mn")
DETERMINANT = _routine("determinant", _determinant, "nn")
INVERSE = _routine("inverse", elimination.pivoted_inverse, "nn")

# By name, for the public functions and for NumPy's spellings.
ROUTINES = {
    routine.name: routine
    for routine in (
        DETERMINANT,
        INVERSE,
        _routine("outer", _outer, "m,n"),
        _routine("trace", _trace, "mn"),
        _routine("diag", _diag, "n", "mn"),
        _routine("solve", elimination.solve, "nn,n", "nn,nm"),
        _routine("cholesky", elimination.cholesky, "nn"),
        _routine("svd", jacobi.svd, "mn", proper=_routine("proper_svd", jacobi.proper_svd, "nn")),
        _routine("reduced_svd", jacobi.reduced_svd, "mn"),
        _routine("singular_values", jacobi.singular_values, "mn"),
        _routine("eigh", jacobi.eigh, "nn"),
        _routine("eigenvalues", jacobi.eigenvalues, "nn"),
        _routine("polar", jacobi.polar, "mn", proper=_routine("proper_polar", jacobi.proper_polar, "nn")),
        _routine("left_polar", jacobi.left_polar, "mn"),
        _routine("quat_multiply", quaternions.quat_multiply, "4,4"),
        _routine("quat_conjugate", quaternions.quat_conjugate, "4"),
        _routine("quat_rotate", quaternions.quat_rotate, "4,3"),
        _routine("quat_from_axis_angle", quaternions.quat_from_axis_angle, "3,"),
        _routine("quat_from_rotvec", quaternions.quat_from_rotvec, "3"),
        _routine("quat_to_rotvec", quaternions.quat_to_rotvec, "4"),
        _routine("quat_from_matrix", quaternions.quat_from_matrix, "33"),
        _routine("quat_to_matrix", quaternions.quat_to_matrix, "4"),
        _routine("quat_slerp", quaternions.quat_slerp, "4,4,"),
    )
}
