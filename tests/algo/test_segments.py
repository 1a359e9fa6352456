"""Segments, runs of equal keys, and bins."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import each_dtype, latest_nonzero, sample, stable_order

import gust
import gust_algo
from gust import GpuVec


@pytest.fixture
def offsets(device):
    long = [] if device.properties.is_interpreted else [20_000, 4_096]
    return np.cumsum([0, 0, 1, 15, 16, 0, 3, 290, *long, 17, 0])


def test_segmented_reductions(offsets):
    data = sample(offsets[-1], np.int32)
    sums = [data[start:end].sum() for start, end in pairwise(offsets)]
    assert_array_equal(gust_algo.segmented_reduce(data, offsets), np.array(sums), strict=True)
    data *= sample(len(data), np.int8) == 1
    latest = [[0, *filter(None, data[start:end])][-1] for start, end in pairwise(offsets[3:-2])]
    assert_array_equal(gust_algo.segmented_reduce(data, offsets[3:-2], latest_nonzero, 0), latest)


def test_segmented_sorts(offsets):
    data = sample(offsets[-1], np.float32, special=True)
    order = np.concatenate([a + stable_order(data[a:b], descending=True) for a, b in pairwise(offsets)])
    assert_array_equal(gust_algo.segmented_argsort(data, offsets, descending=True), order)
    assert_array_equal(
        gust_algo.segmented_sort(data[:9], np.array([0, 4, 9])), [*np.sort(data[:4]), *np.sort(data[4:9])]
    )


@pytest.mark.parametrize(
    ("bad", "message"), [([0, 3, 2, 4], "must ascend"), ([0, 2**32 + 4], "out of range"), ([0, 3], "must be 4")]
)
def test_bad_offsets_are_reported(device, bad, message):
    with pytest.raises(gust.KernelError, match=message):
        gust_algo.segmented_sort(np.ones(4, np.float32), np.array(bad))


@pytest.mark.only_on("cpu")
def test_plans_follow_their_pools(device):
    data, offsets, out = gust.GpuPool(gust.f32), gust.GpuPool(gust.i64), gust.GpuPool(gust.f32)
    data.extend([0, 0])
    offsets.extend([0, 1, 2])
    out.resize(2)
    sums, best = (
        gust_algo.plan(gust_algo.segmented_reduce, data, offsets),
        gust_algo.plan(gust_algo.top_k, data, 2),
    )
    batch = gust.Batch([sums, best, gust_algo.plan(gust_algo.segmented_sort, data, offsets, out=out)])
    data.extend([5, -1, 3])
    offsets[1:] = 3, 5
    out.resize(5)
    batch.dispatch()
    assert [each.to_numpy().tolist() for each in (sums.result, *best.result)] == [[5, 2], [5, 3], [2, 4]]
    assert_array_equal(out.to_numpy(), [0, 0, 5, -1, 3])


def test_reduce_by_key_joins_equal_neighbours(device):
    keys = np.float32([3, 3, 0, -0.0, np.nan, np.nan, 3])
    found, sums = gust_algo.reduce_by_key(GpuVec.from_numpy(keys), np.arange(7, dtype=np.int32))
    assert_array_equal(found.to_numpy(), [3, 0, np.nan, 3])
    assert_array_equal(sums.to_numpy(), [1, 5, 9, 6])


@each_dtype(np.float32)
def test_unique_and_searchsorted(device, dtype):
    data = sample((4, 10), dtype, special=True)
    options = {
        "return_index": True,
        "return_inverse": True,
        "return_counts": True,
        "equal_nan": dtype.kind != "c",
    }
    for found, expected in zip(gust_algo.unique(data, **options), np.unique(data, **options), strict=True):
        assert_array_equal(found, expected)
    ordered = np.sort(data[:2], axis=None)
    for side in "left", "right":
        assert_array_equal(gust_algo.searchsorted(ordered, data, side), np.searchsorted(ordered, data, side))


def test_counts_and_weights_by_bin(device):
    count = 60 if device.properties.is_interpreted else 20_000
    weights = sample(count, np.float32)
    data = np.random.default_rng(0).integers(0, 30, count, np.int32)
    assert_array_equal(gust_algo.bincount(data, minlength=33), np.bincount(data, minlength=33))
    assert_array_equal(gust_algo.bincount(data, weights), np.bincount(data, weights))
    expected = np.histogram(data, 7, (3, 25), weights=weights)[0]
    assert_array_equal(gust_algo.histogram(data, 7, (3, 25), weights=weights), expected, strict=True)


@pytest.mark.only_on("cpu", "twin")
def test_empty_data(device):
    nothing, no_numbers = np.zeros(0, np.float32), np.zeros(0, np.int32)
    assert [len(each) for each in gust_algo.unique(nothing, True, True, True)] == [0] * 4
    assert [len(each) for each in gust_algo.reduce_by_key(nothing, no_numbers)] == [0] * 2
    assert len(gust_algo.bincount(no_numbers)) == len(gust_algo.bincount(no_numbers, nothing)) == 0
    assert_array_equal(gust_algo.bincount(no_numbers, nothing, 2), [0, 0])
    assert_array_equal(gust_algo.searchsorted(nothing, np.float32([1])), [0])
    assert_array_equal(gust_algo.segmented_reduce(no_numbers, np.array([0, 0])), [0])
