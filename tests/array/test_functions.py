"""Each function gives NumPy's values, shape and dtype, and refuses what NumPy refuses.

A trip through the host warns on a GPU, which fails the test. So these also show that the data stays there.
"""

# ruff: noqa: E501

import numpy as np
import pytest
from tests.array.agreement import agree, run

import gust_array as xp

CASES = {
    "creation": """
        xp.array([[1, 2], [3, 4]]), xp.array(2.5), xp.array([True]), xp.array([], ndmin=2), xp.array(range(3), "f4")
        xp.array([v[0], v[1], 2]), xp.array([m, m]), xp.asarray(k, dtype=float), xp.ascontiguousarray(m.T)
        c = xp.array(v); c[0] = 9; v, xp.asarray(v) is v
        xp.zeros((2, 0)), xp.ones(3, int), xp.full((2, 2), 7), xp.full((2, 4), m[0]), xp.full(2, 1.9, np.int8)
        xp.zeros_like(n), xp.ones_like(f, shape=2), xp.full_like(k, 2.5), xp.empty_like(b, float).dtype
        xp.arange(5), xp.arange(2, 11, 3), xp.arange(1, 0, -0.25), xp.arange(0), xp.arange(k[0]), xp.arange(1, 2)
        xp.arange(9, 0, -2, dtype=np.uint8), xp.arange(2**60, 2**60 + 3), xp.arange(0.5, 4, dtype=np.float32)
        xp.linspace(0, 1, 5), xp.linspace(v[0], 2, 3, endpoint=False, retstep=True), xp.logspace(0, 2, 3)
        xp.eye(3, 4, 1), xp.identity(2, int), xp.tri(3), xp.tril(m, -1), xp.triu(t, 1), xp.triu(v)
        xp.diag(v[:2], -1), xp.diag(m, 1)
        xp.fill_diagonal(m, 0); xp.fill_diagonal(s, [1, 2]); m, s
        xp.copyto(m, 0, where=m > 0); xp.copyto(v, k); m, v
        xp.meshgrid(v, k[:2]), xp.meshgrid(v, v, k, indexing="ij", sparse=True), xp.indices((2, 3))
        xp.mgrid[0:2, 1:4], xp.ogrid[0:1:3j, :2], xp.mgrid[:3], xp.fromfunction(lambda i, j: i - j, (2, 3))
    """,
    "views": """
        xp.reshape(t, (4, -1)), xp.reshape(m, 12, order="F"), m.T.ravel(), m.flatten("F"), xp.ravel(v[::2])
        xp.transpose(t, (1, -1, 0)), xp.swapaxes(t, 0, -1), xp.moveaxis(t, (0, 1), (2, 0)), t.mT
        xp.expand_dims(m, (0, -1)), xp.squeeze(t[:1, :1]), t[:1].squeeze(0), xp.atleast_2d(v, 1.0), xp.atleast_3d(m)
        xp.flip(t), xp.flip(t, -2), xp.fliplr(m), xp.flipud(m), xp.rot90(m), xp.rot90(t, 3, (2, 0))
        xp.broadcast_to(m[0], (2, 3, 4)), xp.broadcast_arrays(v[:, None], k), xp.shape(t), xp.ndim(3), xp.size(m)
        xp.diagonal(t, 1, 2, 0), m.diagonal(-1), xp.diagonal(m, 9)
        xp.split(m, 2, 1), xp.array_split(v, 3), xp.split(v, [2, 1, 9]), xp.hsplit(m, [1]), xp.unstack(t, axis=1)
        xp.flip(m, 0)[0] = 1; xp.ravel(m)[0] = 2; m.T.flat[1] = 3; m.flatten()[5] = 4; m, m.flat[::5]
        np.lib.stride_tricks.sliding_window_view(m, (2, 2)), xp.lib.stride_tricks.sliding_window_view(v, 3)
        m.view(np.int64), b.view(np.uint32), z.view(float), m.itemsize, m.T.flags.c_contiguous, n.tolist()
    """,
    "joining": """
        xp.concatenate([m, n]), xp.concatenate([m, t], None), xp.concat([m, m[:, :0], s], axis=-1)
        xp.stack([v, v], 1), xp.vstack([v, [0] * 7]), xp.hstack([v, 1.0]), xp.hstack([m, s]), xp.dstack([m, m])
        xp.column_stack([v[:3], m]), xp.append(v, 1), xp.block([[s, m], [v[None]]]), xp.r_[0, f[0], 1], xp.c_[v, v]
        xp.tile(v, 2), xp.tile(m, (2, 1, 3)), xp.tile(m, 0), xp.repeat(m, 2), m.repeat(3, 0), xp.repeat(v, k)
        xp.repeat(m, [1, 0, 2], 0), xp.delete(v, [0, -1]), xp.delete(m, 1, 1), xp.delete(v, slice(1, 3))
        xp.roll(v, 2), xp.roll(m, -5), xp.roll(m, (1, -1), (0, 1)), xp.roll(t, 4, 2), xp.roll(e, 1, 0)
        xp.pad(m, 1), xp.pad(m, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))), xp.pad(e, 1)
        [xp.pad(m, w, mode) for mode in ("edge", "wrap", "reflect", "symmetric") for w in (1, (2, 7))]
    """,
    "selection": """
        xp.nonzero(n), xp.flatnonzero(m > 0), xp.argwhere(n), xp.where(k > 2), xp.nonzero(e), xp.count_nonzero(n, 0)
        xp.take(m, [0, -1]), xp.take(t, k % 3, 1), m.take(k * 2, mode="wrap"), xp.take(v, [-1, 9], mode="clip")
        xp.take_along_axis(m, xp.argsort(m), 1), xp.compress([1, 0, 1], m, 0), xp.extract(m > 0, m)
        xp.put(m, [0, 5, 6], [1, 2]); xp.put_along_axis(s, xp.array([[0], [2], [1]]), 9, 1); m, s
        xp.select([v > 1, v > 0], [k, v], -1), m[xp.ix_([0, 2], m[0] > 0)], xp.triu_indices(3, 1)
        xp.unravel_index(k, (2, 4)), xp.unravel_index(m.argmax(), m.shape), xp.ravel_multi_index((k, k), (7, 9))
        m[e[:, 0] > 0] = 1; m, m[e[:, :0] > 0], m[:, e[:, 0] > 0], m[[]]
        row = m[v[:3].argmax()]; row += 1; m, v[k[0] : k[4]], [1, 2, 3, 4][k[0]]
        m[m > 0] = 0; n[n < 0] *= 2; s[v[:3] > 0] = v[0]; v[k] += 1; m, n, s, v
    """,
    "methods": """
        m.reshape(2, 6, order="F"), m.copy(order="C"), m.item(3), m.item(1, 2), m.compress([True, False], 0)
        z.imag = 1; z.real *= 2; v.partition(2); z, v[2], m[np.array(1)], xp.take(m, 1), xp.arange(stop=3)
    """,
    "scalars": """
        total = k.sum(); before = total; total += 1; total /= 2; before, total
        first = v[0]; before = first; first *= 2; v[1] += 1; before, first, v
        c = xp.array(1.0); d = xp.ones(()); view = v[0, ...]; held = c, d; c += 1; d += 2; view += 3; held, v
        [0] * k.max(), k[0] * (1, 2), k[:2] * [1, 2]
    """,
    "scans": """
        xp.cumsum(m), m.cumsum(0), xp.cumsum(b), xp.cumsum(b, dtype=np.uint8), xp.cumsum(m > 0, 1), xp.cumsum(e, 0)
        xp.cumprod(v), xp.cumprod(z), xp.cumulative_sum(n, axis=1, include_initial=True), xp.cumulative_prod(k + 1)
        xp.maximum.accumulate(v), np.minimum.accumulate(g, 1), xp.logical_or.accumulate(v > 0)
        xp.add.at(v, k, 1); np.subtract.at(m, (k % 3, k % -2), v); xp.add.at(s, [0, 0, 2], v[:3]); v, m, s
        xp.maximum.at(v, k, -v); xp.multiply.at(n, k[3], 3); xp.add.at(b, [0, 0], np.uint8(40)); v, n, b
        xp.multiply.outer(k, v), np.subtract.outer(v, v)
    """,
    "sorting": """
        xp.sort(m), xp.sort(m, 0), xp.sort(g, None), xp.argsort(k, kind="stable"), xp.sort(z), xp.sort(e)
        m.sort(0); m, xp.partition(v, 3)[3], xp.argpartition(v, -1)[-1], xp.lexsort((v, k))
        xp.searchsorted(xp.sort(k), v), xp.sort(v).searchsorted(0.5, "right"), xp.digitize(v, [1, 0, -1])
        xp.unique(k, True, True, True), xp.unique(n), xp.unique(g), xp.unique_counts(g), xp.unique_inverse(n)
        xp.unique(n.T // 3, True, True, True, axis=0)
        xp.isin(n, k), xp.isin(k, []), xp.intersect1d(n, k), xp.setdiff1d(k, n), xp.union1d(k, n)
    """,
    "statistics": """
        xp.bincount(k), xp.bincount(k, v, 9), xp.histogram(v), xp.histogram(k, 3, (0, 4), weights=v)
        xp.histogram(v, xp.linspace(-2, 2, 5), density=True), xp.histogram2d(v, k, (2, 3)), xp.histogram(f, 4)
        xp.median(v), xp.median(n, 1), xp.median(t, (0, 2), keepdims=True), xp.median(g, 1), xp.ptp(m, 0)
        xp.percentile(v, [5, 50, 100]), xp.quantile(m, 0.3, 1), xp.percentile(k, 90), xp.quantile(f, 0.5)
        xp.average(m, 0, v[:3]), xp.average(k, weights=k), xp.cov(m), xp.cov(v, k), xp.corrcoef(m, rowvar=False)
        xp.nansum(g, 0), xp.nanmean(g, 1), xp.nanmin(g, 1), xp.nanmax(g), xp.nanstd(g, 1, ddof=1), xp.nanmean(k)
    """,
    "numerics": """
        xp.isclose(g, g + 1e-9), xp.isclose(f, 0.5, atol=1), xp.allclose(g, g, equal_nan=True), xp.array_equal(m, n)
        xp.nan_to_num(g), xp.nan_to_num(g, nan=5, neginf=-1), xp.angle(z), xp.sinc(k / 2), xp.polyval([2, 0, 1], v)
        xp.diff(m), xp.diff(k, 2, prepend=0), xp.diff(m > 0, axis=0), xp.trapezoid(m, dx=2), xp.trapezoid(v, k)
        xp.gradient(m), xp.gradient(k, 0.5), xp.interp(v, [-1, 0, 1], k[:3]), xp.interp(0.5, xp.sort(v), v, 0, 1)
        [(xp.convolve(v, w, mode), xp.correlate(w, v, mode)) for mode in ("full", "same", "valid") for w in (k[:3], z)]
    """,
    "products": """
        m @ m.T, t @ m[0], v @ k, v[:3] @ t, [1, 2, 3] @ m, e.T @ e, (n > 0) @ (n > 0).T
        s @= s; s, xp.dot(m, t.mT), xp.dot(2, v), m.dot(m[0]), xp.inner(m, t), xp.vdot(z, z), xp.vecdot(t, m)
        xp.outer(v, k), xp.tensordot(t, m), xp.tensordot(t, s, (1, 0)), xp.kron(s, m), xp.cross(s, v[:3]), s.trace()
        xp.einsum("ij,kj", m, m), xp.einsum("ii", s), xp.einsum("...j,...j->...", t, m), xp.einsum("ij->ji", m)
        xp.einsum("bij,bkj->bki", t, t), xp.einsum("i,ij,j", v[:3], s, v[:3]), xp.einsum("i,j", v, k)
        [xp.linalg.norm(m, o, a) for o in (None, 1, np.inf) for a in (None, 1)], xp.linalg.norm(z), np.linalg.norm(k)
        xp.linalg.norm(v, 3), xp.linalg.norm(n, 0, 0), xp.linalg.vector_norm(t, axis=(0, 1), keepdims=True)
    """,
}

REFUSED = """
    xp.zeros(-1)
    xp.array([v, m])
    xp.reshape(m, 5)
    xp.reshape(m.T, 12, copy=False)
    xp.squeeze(m, 0)
    xp.expand_dims(m, 3)
    xp.broadcast_to(m, (4,))
    xp.split(v, 2)
    xp.concatenate([m, s])
    xp.concatenate([])
    xp.stack([v, m])
    xp.repeat(v, k - 1)
    xp.pad(v, -1)
    xp.take(v, k + 1)
    xp.take(v, v)
    v[k - 8]
    v[v]
    m[k, 0]
    m[:, k]
    m[v > 0]
    m[[0, 1], [0, 1, 2]]
    e[k]
    v[k + 1] = 0; v
    xp.add.at(v, k + 1, 1)
    xp.bincount(k - 1)
    xp.unravel_index(k, (2, 3))
    xp.percentile(v, 101)
    xp.average(v, weights=0 * v)
    m @ m
    xp.einsum("ij,j", m, v)
    xp.random.default_rng(0).integers(3, 3, 2)
    xp.random.default_rng(0).normal(0, -1, 2)
    xp.random.default_rng(0).choice(3, 4, replace=False)
    xp.random.default_rng(0).choice(7, 4, p=v)
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about rows of NaN
@pytest.mark.parametrize("text", [line for group in CASES.values() for line in lines(group)])
def test_a_function_agrees_with_numpy(device, text):
    agree(text)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("text", lines(REFUSED))
def test_a_refusal_has_the_type_of_numpys(device, text):
    with pytest.raises(Exception) as numpys:
        run(text, np, np.copy)
    with pytest.raises(numpys.type):
        run(text, xp, xp.asarray)
