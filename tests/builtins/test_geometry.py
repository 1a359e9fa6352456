"""Builtins on vectors and matrices."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.builtins.batch import HEADER

import gust

# In each expression, u and v are vectors and m is a matrix.
REFERENCES = {
    "dot(u, v)": lambda u, v, m: u @ v,
    "length(u)": lambda u, v, m: np.linalg.norm(u),
    "distance(u, v)": lambda u, v, m: np.linalg.norm(u - v),
    "normalize(u)": lambda u, v, m: u / np.linalg.norm(u),
    "reflect(u, normalize(v))": lambda u, v, m: u - 2 * (u @ v) / (v @ v) * v,
    "dot(cross(Vec3(u.xy, 1), Vec3(2, v.xy)), Vec3(1, 10, 100))": lambda u, v, m: (
        np.cross([*u[:2], 1], [2, *v[:2]]) @ [1, 10, 100]
    ),
    "determinant(m)": lambda u, v, m: np.linalg.det(m),
    "inverse(m) @ u": lambda u, v, m: np.linalg.solve(m, u),
    "transpose(m) @ u": lambda u, v, m: m.T @ u,
    "gust.exp(u)": lambda u, v, m: np.exp(u),
    "clamp(u, -0.25, v)": lambda u, v, m: np.clip(u, -0.25, v),
    "lerp(1, v, u.x)": lambda u, v, m: 1 + (v - 1) * u[0],
}
each_size = pytest.mark.parametrize("size", [2, 3, 4])
each_case = pytest.mark.parametrize("expression", REFERENCES)


def operands(size):
    random = np.random.default_rng(size)
    return random.uniform(-1, 1, size), random.uniform(0, 1, size), random.random((size, size)) + np.eye(size)


def host_operands(size):
    u, v, m = operands(size)
    vector, matrix = getattr(gust, f"Vec{size}"), getattr(gust, f"Mat{size}")
    return vector(*u), vector(*v), matrix(*m.flat)


@cache
def results_on(device, size):
    vector = f"Vec{size}"
    source = f"{HEADER}@gust.kernel(independent=True)\n"
    source += f"def run(id: SV_DispatchThreadID, u: {vector}, v: {vector}, m: Mat{size}, "
    source += f"out: RWStructuredBuffer[{vector}]) -> None:\n"
    source += "".join(f"    out[{row}] = {vector}({expression})\n" for row, expression in enumerate(REFERENCES))
    out = np.zeros((len(REFERENCES), size), np.float32)
    gust.from_source(source).run.dispatch(1, *host_operands(size), out)
    return dict(zip(REFERENCES, out, strict=True))


@each_size
@each_case
def test_matches_numpy(device, expression, size):
    expected = REFERENCES[expression](*operands(size))
    assert_allclose(results_on(device, size)[expression], expected, rtol=1e-5, atol=1e-5)


@each_size
@each_case
def test_matches_numpy_on_the_host(expression, size):
    scope = dict(zip("uvm", host_operands(size), strict=True))
    exec(HEADER, scope)
    assert_allclose(eval(expression, scope), REFERENCES[expression](*operands(size)), rtol=1e-5, atol=1e-5)
