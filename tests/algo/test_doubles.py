"""float64, which is NumPy's default, and functions whose `float` and `int` take the data's width."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
import gust_algo
from gust import GpuVec

SPECIAL = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1e308, -1e308, 1, 1 + 2**-52])


def doubles(device):
    """More than a tile, of numbers that float32 cannot tell apart."""
    random, count = np.random.default_rng(0), 150 if device.kind == "twin" else 20_000
    return random.choice([-1, 1], count) * (1 + random.integers(0, count, count) * 2.0**-45)


def mixed(device):
    return np.random.default_rng(1).permutation(np.concatenate([doubles(device), SPECIAL, SPECIAL]))


def test_sums_keep_their_digits(device):
    data = np.abs(doubles(device))
    assert_allclose(gust_algo.sum(data), np.float64(math.fsum(data)), 1e-14, strict=True)
    assert_allclose(gust_algo.dot(data, data[::-1]), data @ data[::-1], 1e-14, strict=True)
    assert_allclose(gust_algo.inclusive_scan(data), np.cumsum(data), 1e-12, strict=True)


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_extremes(device, name):
    data = mixed(device)
    for part in data, data[~np.isnan(data)], doubles(device), np.array([0.0, -0.0, 0.0]):
        assert_array_equal(getattr(gust_algo, name)(part), getattr(np, name)(part))


def test_the_least_number_is_not_zero(device):
    assert_array_equal(gust_algo.indices(SPECIAL), np.flatnonzero(SPECIAL))


def test_sorts_are_stable_and_keep_bits(device):
    keys = mixed(device)
    order = np.argsort(keys, kind="stable")
    assert_array_equal(gust_algo.argsort(keys), order)
    assert gust_algo.sort(keys).tobytes() == keys[order].tobytes()
    for values in np.arange(len(keys), dtype=np.int32), keys[::-1]:
        vecs = GpuVec.from_numpy(keys), GpuVec.from_numpy(values)
        gust_algo.sort_by_key(*vecs, out=vecs)
        assert [vec.to_numpy().tobytes() for vec in vecs] == [keys[order].tobytes(), values[order].tobytes()]


def test_histogram(device):
    data = np.abs(doubles(device))
    assert_array_equal(gust_algo.histogram(data, 7), np.histogram(data, 7)[0])
    edges = [-np.inf, -5e-324, -0.0, 5e-324, 1, 1 + 2**-52, 1e308]
    assert_array_equal(gust_algo.histogram(mixed(device), edges), np.histogram(mixed(device), edges)[0])


@gust.gpu
def is_above_one(x: float) -> bool:
    return x > 1


@gust.gpu
def larger(a: float, b: float) -> float:
    return max(a, b)


@gust.gpu
def excess(x: float) -> float:
    return abs(x) - 1


@gust.gpu
def is_large(x: int) -> bool:
    return x > 2**31 - 1


def test_float_and_int_have_the_width_of_the_data(device):
    data = doubles(device)
    assert_array_equal(gust_algo.compact(data, is_above_one), data[data > 1], strict=True)
    assert_array_equal(gust_algo.reduce(data, larger, 0.0, excess), np.abs(data).max() - 1, strict=True)
    assert_array_equal(gust_algo.inclusive_scan(data, larger, -2.0), np.maximum.accumulate(data), strict=True)
    assert_array_equal(gust_algo.fuse(larger, excess).map(data, 0.0), np.maximum(data, 0) - 1, strict=True)
    assert gust_algo.count(np.array([5, 2**32, 2**40]), is_large) == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_function_needs_no_annotation_or_decorator(device, dtype):
    def is_negative(x):
        return x < 0

    def square(x):
        return x * x

    def plus(a, b):
        return a + b

    def weighted(x, index, weights):
        return x * weights[index % len(weights)]

    data, weights = np.arange(-4, 5, dtype=dtype), dtype([1, 2, 3])
    assert_array_equal(gust_algo.compact(data, is_negative), data[:4], strict=True)
    assert_array_equal(gust_algo.compact(data, lambda x: x > 2), data[7:], strict=True)
    assert_array_equal(gust_algo.reduce(data[:6], max, 0, np.abs), dtype(4), strict=True)
    assert_array_equal(gust_algo.reduce(data, plus, 0, square), data @ data, strict=True)
    assert_array_equal(gust_algo.map_indexed(weighted, data, weights), data * np.tile(weights, 3), strict=True)
    assert_array_equal(gust_algo.fuse(plus, square, is_negative).map(data, data), [False] * 9, strict=True)


@pytest.mark.only_on("twin")
def test_a_device_without_f64_refuses_with_both_remedies(device):
    with gust.open_device("twin", capabilities=()) as bare, gust.use(bare):
        for algorithm in gust_algo.sum, gust_algo.sort:
            with pytest.raises(gust.MissingCapabilityError, match=r"(?s)(?=.*float32)(?=.*cpu)"):
                algorithm(SPECIAL)
