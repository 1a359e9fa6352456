"""Random arrays have the distributions that SciPy gives them, and a seed fixes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gust
import gust_array as xp

COUNT = 600
DRAWS = {
    "float32": (lambda rng: rng.random(COUNT, np.float32), stats.uniform()),
    "uniform": (lambda rng: rng.uniform(-1, 3, COUNT), stats.uniform(-1, 4)),
    "normal float32": (lambda rng: rng.standard_normal(COUNT, np.float32), stats.norm()),
    "normal": (lambda rng: rng.normal(np.full(COUNT, 2.0), 3), stats.norm(2, 3)),
    "exponential": (lambda rng: rng.exponential(2, COUNT), stats.expon(scale=2)),
    "wide integers": (lambda rng: rng.integers(-(2**62), 2**63, COUNT), stats.uniform(-(2.0**62), 3 * 2.0**62)),
    "numpy's": (lambda rng: rng.gamma(2, size=COUNT), stats.gamma(2)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_distribution(device, name):
    draw, distribution = DRAWS[name]
    rng = xp.random.default_rng(1)
    first, second = draw(rng).to_numpy(), draw(rng).to_numpy()
    assert first.dtype == draw(np.random.default_rng(1)).dtype
    assert stats.kstest(first, distribution.cdf).pvalue > 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


def test_integers_cover_their_range_evenly(device):
    draws = xp.random.default_rng(2).integers(-2, 2, COUNT, np.int8, endpoint=True).to_numpy()
    values, counts = np.unique(draws, return_counts=True)
    assert_array_equal(values, np.arange(-2, 3, dtype=np.int8), strict=True)
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_seed_gives_the_same_draws_on_every_device(device):
    def draws():
        xp.random.seed(5)
        return xp.random.rand(2, 3).tolist(), xp.random.randint(9, size=4).tolist(), xp.random.randn()

    with gust.open_device("twin") as twin, gust.use(twin):
        expected = draws()
    assert draws() == expected


@pytest.mark.slow
def test_choices_and_permutations(device):
    rng, p = xp.random.default_rng(3), [0.1, 0, 0.6, 0.3]
    assert_allclose(np.bincount(rng.choice(4, COUNT, p=p).to_numpy()) / COUNT, p, atol=0.06)
    assert sorted(rng.choice([5, 6, 7, 8], 3, replace=False, p=p).tolist()) == [5, 7, 8]
    rows = xp.arange(40).reshape(20, 2)
    rng.shuffle(rows)
    assert rows.tolist() != sorted(rows.tolist()) == np.arange(40).reshape(20, 2).tolist()
