"""Quaternions as (x, y, z, w), the order of SciPy and of Warp."""

from typing import Any

import numpy as np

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
