"""SVD, eigenvectors, polar factors, inverses and solutions, against NumPy and SciPy in float64."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from tests.linalg import matrices

import gust
from gust._library.linalg import scaling
from gust_macros import primitives

slow = pytest.mark.slow


def cases(*quick, more):
    return [
        pytest.param(*case, marks=[] if case in quick else [slow], id=f"{case[0]}-{case[1]}")
        for case in (*quick, *more)
    ]


each_square = pytest.mark.parametrize(
    ("size", "dtype"),
    cases(
        (2, "float64"),
        (3, "float32"),
        more=[(2, "float32"), (3, "float64"), (1, "float64"), (4, "float32"), (6, "float64")],
    ),
)


def transposed(a):
    return np.swapaxes(a, -1, -2)


def assert_near(actual, expected, a, ulps=8):
    """The error is measured against the size of each matrix of `a`."""
    size = np.abs(a).max(axis=(1, 2)).astype(np.float64).reshape(-1, *[1] * (actual.ndim - 1))
    size[size == 0] = 1
    assert_allclose(
        actual / size, expected / size, rtol=0, atol=ulps * max(a.shape[1:]) * np.finfo(a.dtype).eps
    )


def assert_orthogonal(q):
    eye = np.broadcast_to(np.eye(q.shape[-1], dtype=q.dtype), (len(q), q.shape[-1], q.shape[-1]))
    assert_near(transposed(q).astype(np.float64) @ q, eye, eye, ulps=6)


def with_bad_ones(a):
    """Two more, which hold a NaN and an infinity."""
    bad = np.ones((2, *a.shape[1:]), a.dtype)
    bad[:, -1, 0] = np.nan, np.inf
    return np.concatenate([a, bad])


@pytest.mark.parametrize(
    ("shape", "dtype"),
    cases(
        ((3, 3), "float32"),
        ((2, 2), "float64"),
        ((3, 2), "float64"),
        more=[
            ((3, 3), "float64"),
            ((2, 2), "float32"),
            ((2, 3), "float32"),
            ((4, 4), "float32"),
            ((3, 1), "float32"),
            ((5, 6), "float64"),
        ],
    ),
)
def test_svd_has_numpys_values_and_orthogonal_factors(device, shape, dtype):
    a, (m, n), k = matrices.hard(shape, dtype), shape, min(shape)
    given = with_bad_ones(a)
    u, s, vt = (np.zeros((len(given), *each), dtype) for each in [(m, m), (k,), (n, n)])

    @gust.par_for(len(given))
    def _(i):
        u[i], s[i], vt[i] = np.linalg.svd(given[i])

    assert all(np.isnan(each[-2:]).all() for each in (u, s, vt))
    u, s, vt = u[:-2], s[:-2], vt[:-2]
    assert_near(s, np.linalg.svd(a.astype(np.float64), compute_uv=False), a)
    assert (s >= 0).all()
    assert (np.diff(s) <= 0).all()
    assert_near((u[..., :k] * s[:, None].astype(np.float64)) @ vt[:, :k], a, a)
    assert_orthogonal(u)
    assert_orthogonal(vt)


@each_square
def test_eigh_reads_the_lower_triangle_and_ascends(device, size, dtype):
    b = matrices.hard((size, size), dtype)
    u, s, _ = np.linalg.svd(b.astype(np.float64))
    a = np.concatenate([b, (u * s[:, None]) @ transposed(u)]).astype(dtype)
    given = with_bad_ones(a)
    values, vectors = np.zeros((len(given), size), dtype), np.zeros_like(given)

    @gust.par_for(len(given))
    def _(i):
        result = np.linalg.eigh(given[i])
        values[i], vectors[i] = result.eigenvalues, result.eigenvectors

    assert np.isnan(values[-2:]).all()
    assert np.isnan(vectors[-2:]).all()
    values, vectors, full = values[:-2], vectors[:-2], np.tril(a) + transposed(np.tril(a, -1))
    assert_near(values, np.linalg.eigvalsh(a.astype(np.float64)), full)
    assert (np.diff(values) >= 0).all()
    assert_near((vectors * values[:, None].astype(np.float64)) @ transposed(vectors), full, full)
    assert_orthogonal(vectors)


@pytest.mark.parametrize(("size", "dtype"), cases((2, "float32"), more=[(3, "float32"), (3, "float64")]))
def test_polar_factors_are_scipys_and_proper_ones_rotate(device, size, dtype):
    a = matrices.hard((size, size), dtype)
    r, s, rotation, signed = (np.zeros_like(a) for _ in range(4))

    @gust.par_for(len(a))
    def _(i):
        r[i], s[i] = scipy.linalg.polar(a[i])
        rotation[i], signed[i] = gust.polar(a[i], proper=True)

    assert_near(s, np.array([scipy.linalg.polar(each.astype(np.float64))[1] for each in a]), a)
    for turn, stretch in ((r, s), (rotation, signed)):
        assert_orthogonal(turn)
        assert_near(turn.astype(np.float64) @ stretch, a, a)
        assert_near(stretch, transposed(stretch), a, ulps=1)
    assert_allclose(np.linalg.det(rotation), 1, atol=1e-5)
    # The nearest rotation gives up the least of the singular values.
    values = np.linalg.svd(a.astype(np.float64), compute_uv=False)
    values[:, -1] *= np.linalg.slogdet(a.astype(np.float64)).sign
    assert_near(np.linalg.eigvalsh(signed.astype(np.float64)), values[:, ::-1], a)


@each_square
def test_units_do_not_matter_to_a_solution_and_a_singular_matrix_gives_nan(device, size, dtype):
    a, rows, columns = matrices.regular(size, dtype)
    given, n = (
        np.concatenate([a, with_bad_ones(matrices.singular(size, dtype)[: 1 if size == 1 else None])]),
        len(a),
    )
    # Each system has a solution, so a careless method would find one.
    b = np.nan_to_num(given.sum(axis=2))
    b[:n] = (a / columns[:, None]).sum(axis=2)
    inverses, x = np.zeros_like(given), np.zeros_like(b)

    @gust.par_for(len(given))
    def _(i):
        inverses[i], x[i] = np.linalg.inv(given[i]), np.linalg.solve(given[i], b[i])

    tolerance = 1000 * np.finfo(dtype).eps
    expected = np.linalg.inv(a / rows[..., None] / columns[:, None])
    assert_allclose(inverses[:n] * columns[..., None] * rows[:, None], expected, atol=tolerance)
    assert_allclose(x[:n] * columns, 1, atol=tolerance)
    assert np.isnan(inverses[n:]).all()
    assert np.isnan(x[n:]).all()


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases(
        ("Mat3", "float32"),
        ("DMat2", "float64"),
        more=[("Mat2", "float32"), ("Mat4", "float32"), ("DMat3", "float64"), ("DMat4", "float64")],
    ),
)
def test_the_inverse_of_a_matrix_type_is_as_careful_on_the_host_too(device, name, dtype):
    cls, size = getattr(gust, name), int(name[-1])
    a, rows, columns = matrices.regular(size, dtype)
    given, n = np.concatenate([a, with_bad_ones(matrices.singular(size, dtype))]), len(a)

    @gust.gpu
    def invert(m: cls) -> cls:
        return gust.inverse(m)

    expected = np.linalg.inv(a / rows[..., None] / columns[:, None])
    for inverses in (invert.map(given), np.array([invert(cls(each)) for each in given])):
        assert_allclose(
            inverses[:n] * columns[..., None] * rows[:, None], expected, atol=1000 * np.finfo(dtype).eps
        )
        assert np.isnan(inverses[n:]).all()


def test_cholesky_gives_nan_unless_the_matrix_is_positive_definite(device):
    b = np.random.default_rng(0).normal(size=(6, 3, 3))
    a = np.concatenate([b @ transposed(b), [-np.eye(3), np.ones((3, 3)), np.full((3, 3), np.nan)]])

    @gust.gpu
    def factor(m: gust.DMat3):
        return np.linalg.cholesky(m)

    lower = factor.map(a)
    assert_allclose(lower[:6], np.linalg.cholesky(a[:6]), rtol=1e-11)
    assert np.isnan(lower[6:]).all()


@pytest.mark.parametrize("name", ["Mat2", "Mat3", "DMat3", "DMat4"])
def test_the_host_decomposes_as_a_kernel_does(name):
    cls, size = getattr(gust, name), int(name[-1])
    a = matrices.hard((size, size), np.asarray(cls()).dtype)
    results = [gust.svd(cls(each), proper=True) for each in a]
    u, s, vt = (np.array(each) for each in zip(*results, strict=True))
    assert (type(results[0][0]), s.dtype) == (cls, a.dtype)
    assert_near((u * s[:, None].astype(np.float64)) @ vt, a, a)
    assert_allclose(np.linalg.det([u, vt]), 1, atol=1e-5)
    values = np.array([gust.eigh(cls(each))[0] for each in a])
    assert_near(values, np.linalg.eigvalsh(a.astype(np.float64)), a)


def test_an_inexact_root_does_no_harm(monkeypatch):
    """Vulkan allows 2 ulp. Here each is 8 too large, so that the errors would add up."""
    inexact = SimpleNamespace(**vars(primitives))
    inexact.rsqrt = lambda x: np.float32((1 + 8 * 2.0**-23) / np.sqrt(x))
    monkeypatch.setattr(scaling, "p", inexact)
    a = matrices.hard((3, 3), np.float32)
    u, s, vt = (np.array(each) for each in zip(*map(gust.svd, a), strict=True))
    assert_near((u * s[:, None].astype(np.float64)) @ vt, a, a)
    assert_orthogonal(u)
    assert_orthogonal(vt)
