"""Typed linear algebra. Each ignore marks a use that both checkers must reject."""

from typing import assert_type

import numpy as np

import gust
from gust import (
    DMat3,
    DVec3,
    DVec4,
    IVec2,
    Mat2,
    Mat3,
    RWBuffer2D,
    RWStructuredBuffer,
    SV_DispatchThreadID,
    Vec2,
    Vec3,
    Vec4,
)


@gust.gpu
def stress(f: DMat3) -> DMat3:
    u, s, vt = gust.svd(f, proper=True)
    assert_type(s, DVec3)
    r, _ = gust.polar(f)
    f[:, 2] = gust.where(s < 0, -s, s)
    return (u @ gust.diag(s) @ vt - r) * gust.trace(abs(f)) + gust.outer(s, s) + gust.inverse(f).T


@gust.gpu
def reach(v: DVec3) -> float:
    if any(v > 0.05) and not gust.isnan(v).any():
        return gust.length(v + Vec3(1)) + float(v[:2].sum())
    return float(np.trace(np.outer(v, v)))


@gust.kernel
def spread(id: SV_DispatchThreadID, place: RWStructuredBuffer[Vec2], grid: RWBuffer2D[Vec2]) -> None:
    cell = IVec2(place[id.x])
    gust.atomic_add(grid, cell, place[id.x])
    grid[cell + 1] = grid[cell] * gust.cross(place[id.x], Vec2(1))


assert_type(Vec3() * DVec3(), DVec3)
assert_type(DVec3().zy, gust.DVec2)
assert_type(gust.solve(Mat3(), Vec3()), Vec3)
assert_type(gust.eigh(Mat2()), tuple[Vec2, Mat2])
assert_type(gust.quat_to_matrix(gust.quat_from_axis_angle(DVec3(1), 0.5)), DMat3)
assert_type(gust.quat_rotate(gust.quat_multiply(Vec4(), Vec4()), Vec3()), Vec3)
assert_type(gust.quat_slerp(DVec4(), DVec4(), 0.5), DVec4)
narrow: Vec3 = DVec3()  # type: ignore[assignment]
gust.svd(Vec3())  # type: ignore[call-overload]
gust.quat_conjugate(Vec3())  # type: ignore[type-var]
