"""`random` and `np.random` in a `par_for`: their distributions, independent rounds, and seeds."""

# ruff: noqa: NPY002

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import gust


@pytest.fixture(autouse=True)
def seeded():
    states = random.getstate(), np.random.get_state()
    random.seed(1)
    np.random.seed(1)
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])


def jitter(scale):
    return np.random.normal(0, scale)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distributions(device, dtype):
    out = np.zeros((40, 25, 12), dtype)

    @gust.par_for(40, 25)
    def _(i, j):
        out[i, j, :3] = random.random(), np.random.uniform(-1, 3), random.gauss(2, 0.5)
        out[i, j, 3:6] = jitter(2), jitter(2), random.expovariate(4)
        out[i, j, 6:8] = np.random.rand(2)
        out[i, j, 8:] = (
            random.randint(-1, 2),
            np.random.randint(4),
            random.choice((0, 1, 2, 3)),
            np.random.choice(4),
        )

    columns = out.reshape(-1, 12).T
    laws = [stats.uniform(), stats.uniform(-1, 4), stats.norm(2, 0.5), stats.norm(0, 2), stats.norm(0, 2)]
    laws += [stats.expon(0, 0.25), stats.uniform(), stats.uniform()]
    for column, law in zip(columns, laws, strict=False):
        assert stats.kstest(column, law.cdf).pvalue > 1e-3
    for column, low in zip(columns[8:], (-1, 0, 0, 0), strict=True):
        values, counts = np.unique(column, return_counts=True)
        assert values.tolist() == list(range(low, low + 4))
        assert stats.chisquare(counts).pvalue > 1e-3
    assert abs(np.corrcoef(columns) - np.eye(12)).max() < 0.13
    assert len(np.unique(columns[0])) > 995
    assert np.any(columns[0] != columns[0].astype(np.float32)) == (dtype is np.float64)


def test_each_loop_draws_anew_and_a_seed_repeats_them(device):
    out = np.zeros(50)

    def body(i):
        out[i] = np.random.random()

    def twice():
        np.random.seed(7)
        return [gust.par_for(50)(body) or out.copy() for _ in range(2)]

    first, again = twice(), twice()
    assert_array_equal(first, again)
    assert len(np.unique(first)) == 100


def test_the_rounds_of_a_reduction_differ(device):
    inside, n = 0, 3000 if device.kind == "twin" else 200_000

    @gust.par_for(n)
    def _(i):
        nonlocal inside
        inside += random.random() ** 2 + random.random() ** 2 < 1

    assert abs(inside / n - np.pi / 4) < 4 * 0.41 / n**0.5


def test_an_empty_range_is_an_error(device):
    out = np.zeros(3, int)
    with pytest.raises(gust.KernelError, match="no integer"):

        @gust.par_for(3)
        def _(i):
            out[i] = np.random.randint(i)
