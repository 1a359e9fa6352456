"""Typed use of gust_array. Each ignore marks a call that both checkers must reject."""

from typing import Any, assert_type

import gust_array as xp
from gust import GpuVec

Array = GpuVec[Any]

rng = xp.random.default_rng(0)
a = rng.standard_normal((4, 3), dtype=xp.float32)
assert_type(rng.random(), float)
assert_type(xp.pad(a, 1, mode="edge") @ xp.ones(5) + xp.pi, Array)
assert_type(xp.concatenate([a, xp.roll(a, 1, axis=0)]).cumsum(0).mT.ravel(), Array)
assert_type(xp.linalg.norm(a[a[:, 0] > 0, xp.newaxis], axis=-1), Array)
assert_type(xp.unique_counts(a).counts, Array)
assert_type(xp.allclose(a, 0), bool)
assert_type(xp.finfo(a.dtype).eps, float)
points, step = xp.linspace(0, 1, 5, retstep=True)
counts, edges = xp.histogram(points, bins=3)
rows = range(counts.argmax())
a[xp.argsort(a[:, 0])] = xp.fft.fft(a).real
xp.zeros(2.5)  # type: ignore[arg-type]
xp.sort(a, axis="rows")  # type: ignore[arg-type]
a.cumsum(keepdims=True)  # type: ignore[call-arg]
