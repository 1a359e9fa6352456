"""Singular values, symmetric eigenvectors and polar factors, by Jacobi's rotations.

A product of rotations stays orthogonal whatever errors went into their angles, so none of this needs exact
division or a fixed order of additions. Each step turns rows 0 and 1 and then moves the rows on. Every index is
then a constant, which keeps a small matrix in registers, and the step is compiled once.
"""

import math
from typing import Any

import numpy as np

from gust._library.declare import derivative
from gust._library.linalg.elimination import pivoted_inverse
from gust._library.linalg.scaling import direction, epsilon, normalized, safe_length, unit_scale
from gust_macros import primitives as p

__gust_writes_loops_out__ = True

# Convergence is quadratic, and takes about six.
_MOST_SWEEPS = 16


def _angle(alpha: Any, beta: Any, gamma: Any) -> Any:
    """The cosine and sine of the least rotation that makes [[alpha, gamma], [gamma, beta]] diagonal."""
    cosine, sine = direction(abs(alpha - beta), 2 * gamma if alpha >= beta else -2 * gamma)
    return normalized(1 + cosine, sine)


def _is_negligible(alpha: Any, beta: Any, gamma: Any) -> Any:
    """For a matrix near 1 in size. The last term ends the chase of rounding errors in a singular one."""
    gap = epsilon(gamma)
    return abs(gamma) <= 2 * gap * np.sqrt(abs(alpha * beta)) + gap**4


def _rotate(rows: Any, cosine: Any, sine: Any) -> None:
    first = cosine * rows[0] + sine * rows[1]
    rows[1] = cosine * rows[1] - sine * rows[0]
    rows[0] = first


def _cycle(rows: Any) -> None:
    first = rows[0].copy()
    rows[:-1] = rows[1:]
    rows[-1] = first


def _next_pair(rows: Any, step: int) -> None:
    """Any n (n - 1) steps bring each pair of rows to the top. Up to three rows need half as many."""
    n = len(rows)
    if n > 3:
        _cycle(rows[1:])
        if step % (n - 1) == 0:
            _cycle(rows)
    elif n == 3:
        _cycle(rows)


def _sort(keys: Any, rows: Any) -> None:
    """Ascending."""
    for k in range(len(keys) - 1):
        for r in range(k + 1, len(keys)):
            if keys[r] < keys[k]:
                keys[k], keys[r] = keys[r], keys[k]
                row = rows[k].copy()
                rows[k] = rows[r]
                rows[r] = row


def _tall_svd(a: Any) -> Any:
    """Makes the columns orthogonal. Their QR factors then give a whole `u`, even where a column is zero."""
    m, n = a.shape
    largest = np.abs(a).max()
    scale = unit_scale(largest)
    work = np.hstack((p.keep(a.T * scale), np.eye(n, dtype=a.dtype)))
    if n > 1:
        sweep = n * (n - 1) if n > 3 else n * (n - 1) // 2
        settled = 0
        for step in range(_MOST_SWEEPS * sweep):
            alpha, beta, gamma = work[0, :m] @ work[0, :m], work[1, :m] @ work[1, :m], work[0, :m] @ work[1, :m]
            settled += 1
            if not _is_negligible(alpha, beta, gamma):
                cosine, sine = _angle(alpha, beta, gamma)
                _rotate(work, cosine, sine)
                settled = 0
            if settled == sweep:
                break
            _next_pair(work, step)
    keys = np.array([-safe_length(work[k, :m]) for k in range(n)])
    _sort(keys, work)
    factors = np.hstack((work[:, :m].T, np.eye(m, dtype=a.dtype)))
    for k in range(n):
        for r in range(k + 1, m):
            cosine, sine = direction(factors[k, k], factors[r, k])
            row = cosine * factors[k] + sine * factors[r]
            factors[r] = cosine * factors[r] - sine * factors[k]
            factors[k] = row
    if m == n and factors[-1, n - 1] < 0:
        factors[-1] = -factors[-1]
    if not np.isfinite(largest):
        factors[:], keys[:], work[:] = math.nan, math.nan, math.nan
    return factors[:, n:].T.copy(), p.keep(np.abs(keys)) * unit_scale(scale), work[:, m:].copy()


def svd(a: Any) -> Any:
    if a.shape[0] >= a.shape[1]:
        return _tall_svd(a)
    v, s, ut = _tall_svd(a.T.copy())
    return ut.T.copy(), s, v.T.copy()


def reduced_svd(a: Any) -> Any:
    u, s, vt = svd(a)
    return u[:, : len(s)].copy(), s, vt[: len(s)].copy()


def singular_values(a: Any) -> Any:
    return svd(a)[1]


def proper_svd(a: Any) -> Any:
    u, s, vt = svd(a)
    if np.linalg.det(u) < 0:
        u[:, -1], s[-1] = -u[:, -1], -s[-1]
    if np.linalg.det(vt) < 0:
        vt[-1], s[-1] = -vt[-1], -s[-1]
    return u, s, vt


def _stretch(axes: Any, s: Any) -> Any:
    product = (axes.T * s) @ axes
    return 0.5 * product + 0.5 * product.T


def polar(a: Any) -> Any:
    u, s, vt = reduced_svd(a)
    return u @ vt, _stretch(vt, s)


def left_polar(a: Any) -> Any:
    u, s, vt = reduced_svd(a)
    return u @ vt, _stretch(u.T.copy(), s)


def proper_polar(a: Any) -> Any:
    u, s, vt = proper_svd(a)
    return u @ vt, _stretch(vt, s)


def eigh(a: Any) -> Any:
    """Like NumPy, it reads only the lower triangle."""
    n = len(a)
    full = np.array([[a[max(r, c), min(r, c)] for c in range(n)] for r in range(n)])
    largest = np.abs(full).max()
    scale = unit_scale(largest)
    work = np.hstack((p.keep(full * scale), np.eye(n, dtype=a.dtype)))
    if n > 1:
        sweep = n * (n - 1) if n > 3 else n * (n - 1) // 2
        settled = 0
        for step in range(_MOST_SWEEPS * sweep):
            alpha, beta, gamma = work[0, 0], work[1, 1], work[0, 1]
            settled += 1
            if not _is_negligible(alpha, beta, 4 * gamma):
                cosine, sine = _angle(alpha, beta, gamma)
                _rotate(work, cosine, sine)
                _rotate(work[:, :n].T, cosine, sine)
                shift = gamma * sine / cosine
                work[0, 0], work[1, 1], work[0, 1], work[1, 0] = alpha + shift, beta - shift, 0, 0
                settled = 1
            if settled == sweep:
                break
            _next_pair(work, step)
            _next_pair(work[:, :n].T, step)
    values = np.diag(work).copy()
    _sort(values, work)
    if not np.isfinite(largest):
        values[:], work[:] = math.nan, math.nan
    return p.keep(values) * unit_scale(scale), work[:, n:].T.copy()


def eigenvalues(a: Any) -> Any:
    return eigh(a)[0]


def _turning(inner: Any, s: Any, size: Any) -> Any:
    """How fast the left singular vectors turn into each other, where `inner` is the tangent in the two bases.

    `size` is a square of their number. Those that no singular value fixes turn as little as they can.
    """
    rate = np.zeros_like(size)
    for c in range(len(s)):
        for r in range(c + 1, len(rate)):
            if r < len(s):
                rate[r, c] = (s[c] * inner[r, c] + s[r] * inner[c, r]) / ((s[c] - s[r]) * (s[c] + s[r]))
            else:
                rate[r, c] = inner[r, c] / s[c]
            rate[c, r] = -rate[r, c]
    return rate


def _svd_tangent(a: Any, y: Any, da: Any) -> Any:
    u, s, vt = y
    inner = (u.T @ da @ vt.T).copy()
    left, right = _turning(inner, s, u), _turning(inner.T.copy(), s, vt)
    return (u @ left).copy(), np.diag(inner).copy(), (right.T @ vt).copy()


def _eigh_tangent(a: Any, y: Any, da: Any) -> Any:
    (values, vectors), n = y, len(a)
    full = np.array([[da[max(r, c), min(r, c)] for c in range(n)] for r in range(n)])
    inner = (vectors.T @ full @ vectors).copy()
    rate = np.zeros_like(a)
    for c in range(n):
        for r in range(c + 1, n):
            rate[r, c] = inner[r, c] / (values[c] - values[r])
            rate[c, r] = -rate[r, c]
    return np.diag(inner).copy(), (vectors @ rate).copy()


def _rotation_tangent(a: Any, rotation: Any, da: Any) -> Any:
    """Of the polar factor. It divides by sums of singular values, so equal ones do no harm, as they do to an
    SVD.
    """
    if a.shape[0] < a.shape[1]:
        return _tall_rotation_tangent(a.T.copy(), rotation.T.copy(), da.T.copy()).T.copy()
    return _tall_rotation_tangent(a, rotation, da)


def _tall_rotation_tangent(a: Any, rotation: Any, da: Any) -> Any:
    n = a.shape[1]
    stretch, moved = (rotation.T @ a).copy(), (rotation.T @ da).copy()
    skew = (moved - moved.T).copy()
    rate = np.zeros_like(skew)
    if n == 2:
        rate[:] = skew / np.trace(stretch)
    elif n == 3:
        shifted = (np.trace(stretch) * np.eye(3, dtype=a.dtype) - stretch).copy()
        adjugate = np.array([np.cross(shifted[(k + 1) % 3], shifted[(k + 2) % 3]) for k in range(3)])
        x, y, z = np.array([skew[2, 1], skew[0, 2], skew[1, 0]]) @ adjugate / (shifted[0] @ adjugate[0])
        rate[2, 1], rate[0, 2], rate[1, 0], rate[1, 2], rate[2, 0], rate[0, 1] = x, y, z, -x, -y, -z
    elif n > 3:
        s, axes = eigh(stretch)
        rate[:] = axes @ ((axes.T @ skew @ axes) / (s[:, None] + s[None, :])) @ axes.T
    tangent = (rotation @ rate).copy()
    if a.shape[0] > n:
        tangent += (da - rotation @ moved) @ pivoted_inverse(stretch)
    return tangent


def _polar_tangent(a: Any, y: Any, da: Any) -> Any:
    turned = _rotation_tangent(a, y[0], da)
    return turned, (turned.T @ a + y[0].T @ da).copy()


def _left_polar_tangent(a: Any, y: Any, da: Any) -> Any:
    turned = _rotation_tangent(a, y[0], da)
    return turned, (a @ turned.T + da @ y[0].T).copy()


derivative(_tall_svd, _svd_tangent)
derivative(eigh, _eigh_tangent)
derivative(polar, _polar_tangent)
derivative(proper_polar, _polar_tangent)
derivative(left_polar, _left_polar_tangent)
