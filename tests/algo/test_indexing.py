import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import SPECIAL, around, numbers

import gust
import gust_algo
from gust import GpuVec, Vec3
from gust_algo._histogram import TILINGS
from gust_algo._schedules import schedule_of

OUTSIDE = [5, -6, 2**31 - 1, -(2**31)]


def test_gather_gives_the_shape_of_the_indices_and_counts_negative_ones_from_the_end(device):
    data, indices = numbers(5), np.array([[0, 4, 4], [-1, -5, 2]], np.int32)
    assert_array_equal(gust_algo.gather(data, indices), data[indices], strict=True)


def test_gather_moves_vectors_by_unsigned_indices(device):
    points, indices = numbers(12, np.float32).reshape(4, 3), np.array([3, 0], np.uint32)
    assert_array_equal(gust_algo.gather(GpuVec.from_numpy(points, Vec3), indices).to_numpy(), points[indices])


@pytest.mark.parametrize("index", OUTSIDE)
def test_an_index_out_of_range_is_an_error(device, index):
    indices, out = np.array([1, index], np.int32), GpuVec.from_numpy(numbers(5))
    with pytest.raises(gust.KernelError, match=f"index {index} is out of range for a length of 5"):
        gust_algo.gather(out, indices)
    with pytest.raises(gust.KernelError, match=f"index {index} is out of range for a length of 5"):
        gust_algo.scatter(indices, indices, out)
    assert_array_equal(out.to_numpy(), numbers(5))


def test_unchecked_an_index_out_of_range_reads_zero_and_writes_nothing(device):
    data, indices, out = numbers(5), np.array([1, *OUTSIDE], np.int32), np.full(5, 7, np.int32)
    assert gust_algo.gather(data, indices, check=False).tolist() == [data[1], 0, 0, 0, 0]
    assert gust_algo.gather(data[:0], indices, check=False).tolist() == [0] * 5
    assert gust_algo.scatter(data, indices, out, check=False).tolist() == [7, data[0], 7, 7, 7]


def test_the_last_of_equal_indices_wins_a_scatter(device):
    data, indices = numbers(900), numbers(900, seed=1) >> 26
    expected = np.arange(70, dtype=np.int32)
    out = expected.copy()
    for value, index in zip(data, indices, strict=True):
        expected[index] = value
    assert gust_algo.scatter(data, indices, out) is out
    assert_array_equal(out, expected)


def test_a_permutation_may_be_applied_in_place(device):
    data, order = numbers(99), np.random.default_rng(0).permutation(99).astype(np.int32)
    vec = GpuVec.from_numpy(data)
    assert_array_equal(gust_algo.gather(vec, order, out=vec).to_numpy(), data[order])
    assert_array_equal(gust_algo.scatter(vec, order, vec, unique=True).to_numpy(), data)


def test_histogram_at_every_tile_boundary(device):
    for count in around(TILINGS[schedule_of(device)].size):
        data = numbers(count, np.float32)
        assert_array_equal(gust_algo.histogram(data, 7, (-5, 9)), np.histogram(data, 7, (-5, 9))[0])


@pytest.mark.parametrize("bins", [1, 13, pytest.param(1000, marks=pytest.mark.slow), 5000])
def test_histogram_agrees_with_numpy_on_and_beside_the_edges(device, bins):
    edges = np.histogram_bin_edges(np.empty(0, np.float32), bins, (-0.3, 7.1))[:: 1 + bins // 50]
    data = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), SPECIAL, np.float32([7.1])])
    assert_array_equal(gust_algo.histogram(data, bins, (-0.3, 7.1)), np.histogram(data, bins, (-0.3, 7.1))[0])


def test_histogram_takes_its_range_from_the_data(device):
    for data in numbers(200, np.float32), np.ones(3, np.float32), np.empty(0, np.float32):
        assert_array_equal(gust_algo.histogram(data), np.histogram(data)[0])


def test_histogram_between_uneven_edges(device):
    data, edges = SPECIAL[2:], [-np.inf, -1e300, -1, 0, 0, 1e-50, 0.1, 1e39, np.inf]
    assert_array_equal(gust_algo.histogram(data, edges), np.histogram(data, edges)[0])


@pytest.mark.parametrize("dtype", [np.int32, pytest.param(np.uint32, marks=pytest.mark.slow)])
def test_histogram_of_integers_is_exact_where_floats_are_not(device, dtype):
    ends = np.iinfo(dtype)
    data = np.concatenate([numbers(50, dtype), np.array([ends.min, ends.max, 2**30, 2**30 + 1, 0, 3], dtype)])
    for bins, span in (
        (9, (-1e10, 1e10)),
        (3, (2**30, 2**30 + 1)),
        (4, (0.5, 3)),
        (2, (1e10, 2e10)),
        (2, (-2e10, -1e10)),
    ):
        assert_array_equal(gust_algo.histogram(data, bins, span), np.histogram(data, bins, span)[0])
