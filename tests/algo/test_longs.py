"""64-bit integers, which are NumPy's default."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import numbers

import gust
import gust_algo
from gust import GpuVec

pytestmark = pytest.mark.parametrize("dtype", [np.int64, pytest.param(np.uint64, marks=pytest.mark.slow)])


def longs(device, dtype):
    """More than a tile, in which many share a high word, a low word or both."""
    count, ends = 150 if device.kind == "twin" else 20_000, np.iinfo(dtype)
    pool = np.concatenate([numbers(9, dtype), np.array([ends.min, ends.max, 0], dtype)])
    highs, lows = np.random.default_rng(0).choice(pool, (2, count))
    return highs >> 32 << 32 | lows & 0xFFFF_FFFF


@pytest.mark.slow
def test_sums_wrap_as_in_numpy(device, dtype):
    data = longs(device, dtype)
    assert_array_equal(gust_algo.sum(data), data.sum(), strict=True)
    assert_array_equal(gust_algo.dot(data, data[::-1]), data @ data[::-1], strict=True)
    assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_extremes(device, dtype, name):
    data = longs(device, dtype)
    for part in data, data[data >> 32 == data[0] >> 32]:
        assert getattr(gust_algo, name)(part) == getattr(np, name)(part)


def test_a_number_whose_low_word_is_zero_is_not_zero(device, dtype):
    data = np.array([0, 2**32, 0, 5], dtype)
    assert gust_algo.indices(data).tolist() == [1, 3]
    assert_array_equal(gust_algo.compact(data, data), data[[1, 3]], strict=True)


def test_sort(device, dtype):
    data = longs(device, dtype)
    vec = GpuVec.from_numpy(data)
    assert_array_equal(gust_algo.sort(vec, out=vec).to_numpy(), np.sort(data), strict=True)


@pytest.mark.slow
def test_sorts_with_values_are_stable(device, dtype):
    keys = longs(device, dtype)
    order = np.argsort(keys, kind="stable")
    assert_array_equal(gust_algo.argsort(keys), order)
    for values in numbers(len(keys), np.float32), numbers(len(keys), dtype):
        vecs = GpuVec.from_numpy(keys), GpuVec.from_numpy(values)
        gust_algo.sort_by_key(*vecs, out=vecs)
        assert_array_equal(vecs[0].to_numpy(), keys[order])
        assert_array_equal(vecs[1].to_numpy(), values[order])


def test_an_index_is_not_cut_to_its_low_word(device, dtype):
    data, indices = numbers(5), np.array([3, 2**32 + 1], dtype)
    assert gust_algo.gather(data, indices, check=False).tolist() == [data[3], 0]
    with pytest.raises(gust.KernelError, match=f"index {2**32 + 1} is out of range"):
        gust_algo.scatter(data[:2], indices, data.copy())


def test_histogram_rounds_as_numpy_does(device, dtype):
    near = np.arange(2**62 - 600, 2**62 + 600, 16, dtype) + np.arange(75, dtype=dtype) % 2
    data = np.concatenate([longs(device, dtype), near, np.arange(9, dtype=dtype)])
    for bins, span in (
        (7, None),
        (4, (0.5, 6.0)),
        (3, (-1e30, 1e30)),
        (2, (1e30, 2e30)),
        (2, (-2e30, -1e30)),
        ([0.0, 2.0**62 - 512, 2.0**62, 2.0**62], None),
        (np.array([0, 2**62 + 1, 2**62 + 9], dtype), None),
    ):
        assert_array_equal(gust_algo.histogram(data, bins, span), np.histogram(data, bins, span)[0])


@pytest.mark.slow
@pytest.mark.only_on("gpu")
def test_as_pairs_of_words(device, dtype):
    data = longs(device, dtype)
    with gust.open_device("gpu", capabilities=()) as bare, gust.use(bare):
        assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data))
        assert_array_equal(gust_algo.sort(data), np.sort(data))
        assert gust_algo.argmax(data) == data.argmax()
