"""Gaussian elimination with partial pivoting, and Cholesky's factor."""

import math
from typing import Any

import numpy as np

from gust._library.declare import derivative
from gust._library.linalg.scaling import epsilon, unit_scale
from gust_macros import primitives as p

__gust_writes_loops_out__ = True


def _make_triangular(work: Any) -> None:
    n = len(work)
    for k in range(n - 1):
        for r in range(k + 1, n):
            if abs(work[r, k]) > abs(work[k, k]):
                row = work[k].copy()
                work[k] = work[r]
                work[r] = -row  # The sign keeps the determinant.
        for r in range(k + 1, n):
            if work[r, k] != 0:
                work[r] -= work[r, k] / work[k, k] * work[k]


def pivoted_determinant(a: Any) -> Any:
    work = a.copy()
    _make_triangular(work)
    return np.diag(work).prod()


def _solved(a: Any, sides: Any) -> Any:
    """`sides` starts with the identity, whose solution shows whether `a` is singular to working precision.

    Rows and columns are scaled first, so that their units do not count as ill conditioning.
    """
    n = len(a)
    heights = np.array([np.abs(a[r]).max() for r in range(n)])
    rows = np.array([unit_scale(heights[r]) for r in range(n)])
    work = p.keep(np.hstack((a, sides)) * rows[:, None]).copy()
    columns = np.array([unit_scale(np.abs(work[:, c]).max()) for c in range(n)])
    work[:, :n] = p.keep(work[:, :n] * columns)
    _make_triangular(work)
    tolerance = 2 * n * epsilon(a[0, 0])
    x = work[:, n:].copy()
    if np.isfinite(heights.max()) and np.abs(np.diag(work)).min() > tolerance:
        for k in range(n - 1, -1, -1):
            x[k] /= work[k, k]
            for r in range(k):
                x[r] -= work[r, k] * x[k]
        growth = p.keep(np.abs(x[:, :n]) * heights).sum()
        if np.isfinite(growth) and growth * tolerance < 1:
            return p.keep(x) * columns[:, None]
    return np.full_like(x, math.nan)


def pivoted_inverse(a: Any) -> Any:
    return _solved(a, np.eye(len(a), dtype=a.dtype))


def solve(a: Any, b: Any) -> Any:
    x = _solved(a, np.column_stack((np.eye(len(a), dtype=a.dtype), b)))
    return x[:, len(a) :].reshape(b.shape).copy()


def cholesky(a: Any) -> Any:
    n = len(a)
    lower = np.zeros_like(a)
    for c in range(n):
        pivot = a[c, c] - lower[c] @ lower[c]
        if not (np.isfinite(pivot) and pivot > epsilon(pivot) * a[c, c]):
            return np.full_like(a, math.nan)
        lower[c, c] = np.sqrt(pivot)
        for r in range(c + 1, n):
            lower[r, c] = (a[r, c] - lower[r] @ lower[c]) / lower[c, c]
    return lower


def _cofactors(a: Any, determinant: Any) -> Any:
    found = (determinant * pivoted_inverse(a).T).copy()
    if not np.isfinite(found.sum()):
        # A singular matrix has them too. Each is the determinant with one row replaced by a unit vector.
        entry = 0
        while entry < a.size:
            r, c = entry // len(a), entry % len(a)
            other = a.copy()
            other[r] = 0
            other[r, c] = 1
            found[r, c] = pivoted_determinant(other)
            entry += 1
    return found


derivative(pivoted_determinant, lambda a, y, da: (_cofactors(a, y) * da).sum())
derivative(pivoted_inverse, lambda a, y, da: (-(y @ da @ y)).copy())
derivative(solve, lambda a, b, x, da, db: (pivoted_inverse(a) @ (db - da @ x)).copy())
