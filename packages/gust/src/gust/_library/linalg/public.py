"""The public functions of linear algebra. Vectors and matrices give their own kind, and arrays give arrays."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from gust._library.linalg.host import call_routine
from gust._library.linalg.routines import ROUTINES
from gust._library.signatures import AnyArray, Small
from gust._types import DMat2, DMat3, DMat4, DVec2, DVec3, DVec4, Mat2, Mat3, Mat4, Vec2, Vec3, Vec4
from gust._types.arrays import SmallArray
from gust._types.intrinsics import intrinsic
from gust._types.matrices import Matrix, packed

C = TypeVar("C", bound=Callable[..., Any])
T = TypeVar("T", bound=Small)
V = TypeVar("V")
Quaternion = TypeVar("Quaternion", Vec4, DVec4, AnyArray)


def _declared(function: C) -> C:
    function.__gust__ = ROUTINES[function.__name__]  # type: ignore[attr-defined]
    function.__module__ = "gust"
    return function


def _run(name: str, *arguments: Any, proper: bool = False) -> Any:
    return call_routine(ROUTINES[name].options["proper"] if proper else ROUTINES[name], arguments)


@overload
def outer(a: Vec2, b: Vec2, /) -> Mat2: ...
@overload
def outer(a: Vec3, b: Vec3, /) -> Mat3: ...
@overload
def outer(a: Vec4, b: Vec4, /) -> Mat4: ...
@overload
def outer(a: DVec2, b: DVec2, /) -> DMat2: ...
@overload
def outer(a: DVec3, b: DVec3, /) -> DMat3: ...
@overload
def outer(a: DVec4, b: DVec4, /) -> DMat4: ...
@overload
def outer(a: Small, b: Small, /) -> Any: ...
@_declared
def outer(a: Small, b: Small, /) -> Any:
    """The matrix whose item at `[r, c]` is `a[r] * b[c]`."""
    return _run("outer", a, b)


@overload
def diag(a: Vec2, /) -> Mat2: ...
@overload
def diag(a: Vec3, /) -> Mat3: ...
@overload
def diag(a: Vec4, /) -> Mat4: ...
@overload
def diag(a: DVec2, /) -> DMat2: ...
@overload
def diag(a: DVec3, /) -> DMat3: ...
@overload
def diag(a: DVec4, /) -> DMat4: ...
@overload
def diag(a: Matrix[V], /) -> V: ...
@overload
def diag(a: AnyArray, /) -> AnyArray: ...
@_declared
def diag(a: Small, /) -> Any:
    """The matrix that has a vector on its diagonal, or the diagonal of a matrix."""
    return _run("diag", a)


@_declared
def trace(m: Small, /) -> float:
    """The sum of the diagonal."""
    return float(_run("trace", m))


@_declared
def solve(a: Small, b: T, /) -> T:
    """The `x` for which `a @ x` is `b`. It is all NaN if `a` is singular to working precision."""
    result: T = _run("solve", a, b)
    return result


@_declared
def cholesky(m: T, /) -> T:
    """The lower triangular `l` for which `l @ l.T` is `m`. It is all NaN unless `m` is positive definite."""
    result: T = _run("cholesky", m)
    return result


@overload
def svd(m: Mat2, /, *, proper: bool = False) -> tuple[Mat2, Vec2, Mat2]: ...
@overload
def svd(m: Mat3, /, *, proper: bool = False) -> tuple[Mat3, Vec3, Mat3]: ...
@overload
def svd(m: Mat4, /, *, proper: bool = False) -> tuple[Mat4, Vec4, Mat4]: ...
@overload
def svd(m: DMat2, /, *, proper: bool = False) -> tuple[DMat2, DVec2, DMat2]: ...
@overload
def svd(m: DMat3, /, *, proper: bool = False) -> tuple[DMat3, DVec3, DMat3]: ...
@overload
def svd(m: DMat4, /, *, proper: bool = False) -> tuple[DMat4, DVec4, DMat4]: ...
@overload
def svd(m: AnyArray, /, *, proper: bool = False) -> tuple[AnyArray, AnyArray, AnyArray]: ...
@_declared
def svd(m: Small, /, *, proper: bool = False) -> Any:
    """`u, s, vt`, for which `u @ diag(s) @ vt` is `m`. `s` descends.

    With `proper`, `u` and `vt` are rotations, and the last of `s` is negative if `m` reflects.
    """
    return _run("svd", m, proper=proper)


@overload
def eigh(m: Mat2, /) -> tuple[Vec2, Mat2]: ...
@overload
def eigh(m: Mat3, /) -> tuple[Vec3, Mat3]: ...
@overload
def eigh(m: Mat4, /) -> tuple[Vec4, Mat4]: ...
@overload
def eigh(m: DMat2, /) -> tuple[DVec2, DMat2]: ...
@overload
def eigh(m: DMat3, /) -> tuple[DVec3, DMat3]: ...
@overload
def eigh(m: DMat4, /) -> tuple[DVec4, DMat4]: ...
@overload
def eigh(m: AnyArray, /) -> tuple[AnyArray, AnyArray]: ...
@_declared
def eigh(m: Small, /) -> Any:
    """The ascending eigenvalues of a symmetric matrix, and a matrix whose columns are its eigenvectors."""
    return _run("eigh", m)


@_declared
def polar(m: T, /, *, proper: bool = False) -> tuple[T, T]:
    """An orthogonal `r` and a symmetric `s`, for which `r @ s` is `m`. With `proper`, `r` is a rotation."""
    result: tuple[T, T] = _run("polar", m, proper=proper)
    return result


@intrinsic
def where(condition: Small | bool, a: T | float, b: T | float, /) -> T:
    """Takes each component from `a` where the condition holds, and otherwise from `b`."""
    chosen = np.where(
        np.asarray(condition), *(np.asarray(each) if isinstance(each, SmallArray) else each for each in (a, b))
    )
    has_array = isinstance(a, np.ndarray) or isinstance(b, np.ndarray)
    result: T = chosen if has_array else packed(chosen)  # type: ignore[assignment]
    return result


@_declared
def quat_multiply(a: Quaternion, b: Quaternion, /) -> Quaternion:
    """Hamilton's product, which rotates by `b` and then by `a`. A quaternion is `(x, y, z, w)`."""
    result: Quaternion = _run("quat_multiply", a, b)
    return result


@_declared
def quat_conjugate(q: Quaternion, /) -> Quaternion:
    """The opposite rotation."""
    result: Quaternion = _run("quat_conjugate", q)
    return result


@_declared
def quat_rotate(q: Small, v: T, /) -> T:
    """Rotates a vector. `q` need not have length 1."""
    result: T = _run("quat_rotate", q, v)
    return result


@_declared
def quat_slerp(a: Quaternion, b: Quaternion, t: float, /) -> Quaternion:
    """The rotation that is the fraction `t` of the shorter way from `a` to `b`."""
    result: Quaternion = _run("quat_slerp", a, b, t)
    return result


@overload
def quat_from_axis_angle(axis: Vec3, angle: float, /) -> Vec4: ...
@overload
def quat_from_axis_angle(axis: DVec3, angle: float, /) -> DVec4: ...
@overload
def quat_from_axis_angle(axis: AnyArray, angle: float, /) -> AnyArray: ...
@_declared
def quat_from_axis_angle(axis: Small, angle: float, /) -> Any:
    """The rotation by `angle` radians about an axis of any length but 0."""
    return _run("quat_from_axis_angle", axis, angle)


@overload
def quat_from_rotvec(v: Vec3, /) -> Vec4: ...
@overload
def quat_from_rotvec(v: DVec3, /) -> DVec4: ...
@overload
def quat_from_rotvec(v: AnyArray, /) -> AnyArray: ...
@_declared
def quat_from_rotvec(v: Small, /) -> Any:
    """The rotation about a vector by its length in radians."""
    return _run("quat_from_rotvec", v)


@overload
def quat_to_rotvec(q: Vec4, /) -> Vec3: ...
@overload
def quat_to_rotvec(q: DVec4, /) -> DVec3: ...
@overload
def quat_to_rotvec(q: AnyArray, /) -> AnyArray: ...
@_declared
def quat_to_rotvec(q: Small, /) -> Any:
    """A rotation's axis, times its angle from 0 to pi."""
    return _run("quat_to_rotvec", q)


@overload
def quat_from_matrix(m: Mat3, /) -> Vec4: ...
@overload
def quat_from_matrix(m: DMat3, /) -> DVec4: ...
@overload
def quat_from_matrix(m: AnyArray, /) -> AnyArray: ...
@_declared
def quat_from_matrix(m: Small, /) -> Any:
    """The quaternion of a rotation matrix. Its `w` is not negative."""
    return _run("quat_from_matrix", m)


@overload
def quat_to_matrix(q: Vec4, /) -> Mat3: ...
@overload
def quat_to_matrix(q: DVec4, /) -> DMat3: ...
@overload
def quat_to_matrix(q: AnyArray, /) -> AnyArray: ...
@_declared
def quat_to_matrix(q: Small, /) -> Any:
    """The matrix of a rotation. `q` need not have length 1."""
    return _run("quat_to_matrix", q)
