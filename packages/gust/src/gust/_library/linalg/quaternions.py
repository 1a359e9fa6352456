"""Quaternions as (x, y, z, w), the order of SciPy and of Warp."""

from typing import Any

import numpy as np

from gust._library.declare import derivative
from gust._library.linalg.scaling import epsilon, safe_length


def quat_multiply(a: Any, b: Any) -> Any:
    x, y, z = a[3] * b[:3] + b[3] * a[:3] + np.cross(a[:3], b[:3])
    return np.array([x, y, z, a[3] * b[3] - a[:3] @ b[:3]])


def quat_conjugate(q: Any) -> Any:
    return np.array([-q[0], -q[1], -q[2], q[3]])


def quat_rotate(q: Any, v: Any) -> Any:
    turned = np.cross(q[:3], v) * (2 / (q @ q))
    return v + q[3] * turned + np.cross(q[:3], turned)


def quat_from_axis_angle(axis: Any, angle: Any) -> Any:
    x, y, z = axis / safe_length(axis) * np.sin(angle / 2)
    return np.array([x, y, z, np.cos(angle / 2)])


def quat_from_rotvec(v: Any) -> Any:
    angle = safe_length(v)
    x, y, z = v * (np.sin(angle / 2) / angle if angle > epsilon(angle) else 0.5)
    return np.array([x, y, z, np.cos(angle / 2)])


def quat_to_rotvec(q: Any) -> Any:
    sine = safe_length(q[:3].copy())
    angle = 2 * np.arctan2(sine, abs(q[3]))
    return q[:3] / (sine if sine > 0 else abs(q[3])) * (-angle if q[3] < 0 else angle)


def quat_to_matrix(q: Any) -> Any:
    x, y, z, w = q
    s = 2 / (q @ q)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


def quat_from_matrix(m: Any) -> Any:
    """Each candidate is the quaternion times four of its own components. The largest has lost no digits."""
    xx, yy, zz = m[0, 0], m[1, 1], m[2, 2]
    xy, xz, yz = m[0, 1] + m[1, 0], m[0, 2] + m[2, 0], m[1, 2] + m[2, 1]
    xw, yw, zw = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
    if xx + yy + zz >= max(xx, yy, zz):
        q = np.array([xw, yw, zw, 1 + xx + yy + zz])
    elif xx >= max(yy, zz):
        q = np.array([1 + xx - yy - zz, xy, xz, xw])
    elif yy >= zz:
        q = np.array([xy, 1 - xx + yy - zz, yz, yw])
    else:
        q = np.array([xz, yz, 1 - xx - yy + zz, zw])
    length = np.sqrt(q @ q)
    return q / (-length if q[3] < 0 else length)


def quat_slerp(a: Any, b: Any, t: Any) -> Any:
    whole_turn = quat_to_rotvec(quat_multiply(quat_conjugate(a), b))
    return quat_multiply(a, quat_from_rotvec(t * whole_turn))


# Near no rotation at all the bodies divide zero by zero, so these use series there.


def _from_rotvec_tangent(v: Any, q: Any, dv: Any) -> Any:
    t = v @ v
    ratio = 0.5 - t * (1 / 48 - t * (1 / 3840 - t * (1 / 645120 - t / 185794560)))
    slope = t * (1 / 960 - t * (1 / 107520 - t * (1 / 23224320 - t / 8174960640))) - 1 / 24
    if t > 0.05:
        ratio = np.sin(np.sqrt(t) / 2) / np.sqrt(t)
        slope = (0.5 * q[3] - ratio) / t
    x, y, z = ratio * dv + slope * (v @ dv) * v
    return np.array([x, y, z, -0.5 * ratio * (v @ dv)])


def _to_rotvec_tangent(q: Any, rotvec: Any, dq: Any) -> Any:
    v, w = q[:3].copy(), q[3]
    t = v @ v
    u = t / (w * w)
    ratio = 2 / w * (1 - u * (1 / 3 - u * (1 / 5 - u * (1 / 7 - u / 9))))
    slope = 4 / (w * w * w) * (u * (2 / 5 - u * (3 / 7 - u * (4 / 9 - u * (5 / 11)))) - 1 / 3)
    if u > 0.002:
        ratio = (rotvec @ v) / t
        slope = (2 * w / (q @ q) - ratio) / t
    return (ratio * dq[:3] + (slope * (v @ dq[:3]) - 2 * dq[3] / (q @ q)) * v).copy()


derivative(quat_from_rotvec, _from_rotvec_tangent)
derivative(quat_to_rotvec, _to_rotvec_tangent)
