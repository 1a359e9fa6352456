"""Reductions, scans and sorts along axes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import each_dtype, is_positive, latest_nonzero, sample, stable_order

import gust
import gust_algo
from gust import GpuVec

pytestmark = pytest.mark.usefixtures("device")


def shapes(device):
    """With the axis in the middle: long and short lines, many and few, side by side and one after another."""
    if device.properties.is_interpreted:
        return [(2, 70, 1), (9, 3, 1), (1, 37, 3), (3, 2, 5)]
    return [(2, 40_001, 1), (300, 3, 1), (9, 200, 1), (1, 5_000, 3), (3, 70, 45)]


def latest(data):
    places = np.where(data != 0, np.arange(data.shape[1])[:, None], 0)
    return np.take_along_axis(data, np.maximum.accumulate(places, axis=1), 1)


def test_sums_and_scans_of_every_shape(device):
    for shape in shapes(device):
        data = sample(shape, np.float32)
        assert_array_equal(gust_algo.sum(data, axis=1), data.sum(1), strict=True)
        assert_array_equal(gust_algo.inclusive_scan(data, axis=1), data.cumsum(1), strict=True)


def test_a_function_that_does_not_commute(device):
    for shape in shapes(device)[::3]:
        data = sample(shape, np.int32) * (sample(shape, np.int8) == 1)
        running = latest(data)
        assert_array_equal(gust_algo.reduce(data, latest_nonzero, 0, axis=1), running[:, -1])
        before = gust_algo.exclusive_scan(data, latest_nonzero, 0, axis=-2)
        assert_array_equal(before, np.insert(running[:, :-1], 0, 0, axis=1))


def test_sorts_of_every_shape(device):
    for number, shape in enumerate(shapes(device)):
        data, descending = sample(shape, np.float32, special=True), number % 2 == 1
        order = gust_algo.argsort(data, axis=1, descending=descending)
        assert_array_equal(order, stable_order(data, 1, descending))


@pytest.mark.parametrize("largest", [True, False])
def test_top_k_is_the_start_of_a_stable_sort(device, largest):
    for shape in shapes(device):
        data = sample(shape, np.float32, special=True)
        data[:, : shape[1] // 2], data[0, -1] = 1, np.nan if largest else -np.inf
        order = stable_order(data, 1, largest)[:, :2]
        values, places = gust_algo.top_k(data, 2, axis=1, largest=largest)
        assert_array_equal(places, order)
        assert_array_equal(values, np.take_along_axis(data, order, 1))


@each_dtype(np.bool_, np.uint64)
def test_arithmetic_on_every_dtype(dtype):
    data = sample((3, 5), dtype)
    widened = data.astype(np.float32) if dtype == np.float16 else data
    assert_array_equal(gust_algo.sum(data, axis=1), widened.sum(1), strict=True)
    assert_array_equal(gust_algo.prod(data, axis=1), widened.prod(1), strict=True)
    totals = widened.cumsum(1, np.int32 if widened.itemsize < 4 else widened.dtype)
    assert_array_equal(gust_algo.inclusive_scan(data, axis=1), totals, strict=True)


@each_dtype(np.float16, np.complex64)
def test_order_on_every_dtype(dtype):
    data = sample((4, 11), dtype, special=True)
    expected = np.take_along_axis(data, stable_order(data, descending=True), 1)
    assert gust_algo.sort(data, descending=True).tobytes() == expected.tobytes()
    if dtype.kind != "c":
        assert_array_equal(gust_algo.max(data, axis=1), data.max(1), strict=True)
        assert_array_equal(gust_algo.argmin(data, axis=1), data.argmin(1))


@pytest.mark.slow
@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("dtype", [np.bool_, np.float16])
def test_bools_and_halves_with_no_axis(dtype):
    data = sample(50, dtype)
    wide = data.astype(np.int32 if dtype is np.bool_ else np.float32)
    assert (gust_algo.sum(data), gust_algo.dot(data, data)) == (wide.sum(), wide @ wide)
    assert gust_algo.count(data) == np.count_nonzero(data)
    assert_array_equal(gust_algo.min(data), data.min(), strict=True)
    assert_array_equal(gust_algo.inclusive_scan(data), wide.cumsum(dtype=wide.dtype), strict=True)
    assert_array_equal(gust_algo.sort(data), np.sort(data), strict=True)
    assert_array_equal(gust_algo.histogram(data, 7), np.histogram(wide if dtype is np.bool_ else data, 7)[0])


@pytest.mark.only_on("cpu", "twin")
def test_several_axes_and_views():
    data = sample((3, 4, 2, 5), np.float32)
    for axis in (), (0, 2), (-1, 1, 2), (0, 1, 2, 3):
        total = gust_algo.sum(GpuVec.from_numpy(data), axis=axis)
        assert_array_equal(total.to_numpy(), data.sum(axis), strict=True)
    view = GpuVec.from_numpy(data).T[::-2]
    assert_array_equal(gust_algo.min(view, axis=(0, 3)).to_numpy(), data.T[::-2].min((0, 3)))
    numbers = data.astype(np.int32)
    assert_array_equal(gust_algo.count(numbers, is_positive, axis=1), (numbers > 0).sum(1))
    assert_array_equal(gust_algo.all(numbers, axis=1), numbers.all(1), strict=True)


@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_data(shape):
    data = np.zeros(shape, np.float32)
    for axis in range(2):
        assert_array_equal(gust_algo.sum(data, axis=axis), data.sum(axis), strict=True)
        assert_array_equal(gust_algo.inclusive_scan(data, axis=axis), data, strict=True)
        assert_array_equal(gust_algo.sort(data, axis=axis), data, strict=True)
    with pytest.raises(gust.ArgumentError, match="empty along axis"):
        gust_algo.max(data, axis=shape.index(0))


@pytest.mark.only_on("cpu", "twin")
def test_out_may_be_the_data_in_a_plan():
    data = sample((4, 6), np.float32)
    keys, values = GpuVec.from_numpy(data), GpuVec.from_numpy(-data)
    gust_algo.plan(gust_algo.sort_by_key, keys, values, axis=0, out=(keys, values)).dispatch()
    gust_algo.plan(gust_algo.inclusive_scan, values, axis=1, out=values).dispatch()
    assert_array_equal(keys.to_numpy(), np.sort(data, 0))
    assert_array_equal(values.to_numpy(), -np.sort(data, 0).cumsum(1))


@pytest.mark.only_on("cpu")
def test_only_a_call_with_no_axis_runs_in_pieces(monkeypatch):
    monkeypatch.setattr(gust_algo._work, "_SURELY_FITS", 0)
    monkeypatch.setattr(gust_algo._work, "MOST_ELEMENTS", 8)
    monkeypatch.setattr(gust_algo._long, "_HOST_PIECE", 4)
    data = np.arange(1, 13).reshape(3, 4)
    assert gust_algo.prod(data) == data.prod()
    assert_array_equal(gust_algo.inclusive_scan(data > 2), (data > 2).cumsum())
    with pytest.raises(gust.DeviceLimitError, match="split the data"):
        gust_algo.sum(data, axis=0)
