"""The algorithms on storage types, against NumPy on the same numbers in 64 bits."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo
from gust import GpuVec, u8

pytestmark = pytest.mark.usefixtures("device")
BFLOAT = ml_dtypes.bfloat16
SOME = [np.uint8, np.int16, BFLOAT]


def numbers(dtype, count=203):
    random = np.random.default_rng(0)
    if dtype is BFLOAT:
        return (random.integers(-100, 100, count) / 4).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)


def wide(data):
    return data.astype(np.float32 if data.dtype == BFLOAT else np.int32)


@pytest.mark.parametrize("dtype", SOME)
def test_reductions(dtype):
    data = numbers(dtype)
    assert gust_algo.sum(data) == wide(data).sum()
    assert gust_algo.dot(data, data) == wide(data) @ wide(data)
    assert_array_equal(gust_algo.min(data), data.min(), strict=True)
    assert gust_algo.argmax(data) == wide(data).argmax()
    assert gust_algo.count(data) == np.count_nonzero(wide(data))


def test_a_wrapping_sum_keeps_its_type():
    data = numbers(np.int8)
    assert_array_equal(gust_algo.sum_wrapping(data), data.sum(dtype=np.int8), strict=True)


@pytest.mark.parametrize("dtype", SOME)
def test_a_scan_has_32_bit_totals(dtype):
    data = wide(narrow := numbers(dtype))
    assert_array_equal(gust_algo.inclusive_scan(narrow), data.cumsum(dtype=data.dtype), strict=True)


def test_the_users_functions():
    @gust.gpu
    def larger(a: u8, b: u8) -> u8:
        return max(a, b)

    @gust.gpu
    def is_odd(x: int) -> bool:
        return x % 2 == 1

    @gust.gpu
    def shifted(x: np.uint8, index: int) -> np.uint8:
        return x + index

    data = numbers(np.uint8)
    assert_array_equal(gust_algo.reduce(data, larger, 0), data.max(), strict=True)
    assert_array_equal(gust_algo.inclusive_scan(data, larger, 0), np.maximum.accumulate(data), strict=True)
    assert_array_equal(gust_algo.compact(data, is_odd), data[data % 2 == 1], strict=True)
    assert_array_equal(gust_algo.map_indexed(shifted, data), data + np.arange(203, dtype=np.uint8), strict=True)


@pytest.mark.parametrize("dtype", SOME)
def test_sorts(dtype):
    data = numbers(dtype)
    order, vec = np.argsort(wide(data), kind="stable"), GpuVec.from_numpy(data)
    keys, values = gust_algo.sort_by_key(data, data[::-1].copy())
    gust_algo.sort(vec, out=vec)
    assert_array_equal(vec.to_numpy(), data[order], strict=True)
    assert_array_equal(keys, data[order], strict=True)
    assert_array_equal(values, data[::-1][order], strict=True)


def test_gather_and_scatter():
    table, places = numbers(np.int16, 256), numbers(np.uint8)
    assert_array_equal(gust_algo.gather(table, places), table[places], strict=True)
    out, expected = np.ones(257, np.uint8), np.ones(257, np.uint8)
    expected[places] = places[::-1]
    assert_array_equal(gust_algo.scatter(places[::-1], places, out), expected)


@pytest.mark.parametrize("dtype", SOME)
def test_a_histogram(dtype):
    data = numbers(dtype)
    assert_array_equal(gust_algo.histogram(data, 16), np.histogram(wide(data), 16)[0])
