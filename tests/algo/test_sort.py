import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import DTYPES, SPECIAL, affines, around, bits, numbers

import gust
import gust_algo
from gust import GpuVec
from gust_algo import _host_sort, _radix_sort
from gust_algo._schedules import schedule_of


def any_bits(count, dtype):
    return numbers(count, np.uint32).view(dtype)


@pytest.fixture
def by_radix(monkeypatch):
    """As on a CPU with many threads."""
    monkeypatch.setattr(_host_sort, "_MANY_THREADS", 0)
    monkeypatch.setattr(_host_sort, "_MANY_ELEMENTS", 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sort_at_every_tile_boundary(device, by_radix, dtype):
    tile = _radix_sort.TILINGS[schedule_of(device)].size
    for count in around(tile, 3 * tile):
        data = any_bits(count, dtype)
        assert_array_equal(gust_algo.sort(data), np.sort(data), strict=True)


def test_sort_keeps_zeros_and_nans_in_their_order_with_their_bits(device):
    data = np.random.default_rng(0).choice(SPECIAL, 150)
    assert_array_equal(bits(gust_algo.sort(data)), bits(data[np.argsort(data, kind="stable")]))


@pytest.mark.parametrize("tied", [0.0, np.nan])
def test_sort_keeps_equal_floats_in_order_among_whole_tiles(device, by_radix, tied):
    tile = _radix_sort.TILINGS[schedule_of(device)].size
    data = numbers(3 * tile, np.float32)
    places = np.random.default_rng(0).choice(tile, 40, replace=False) + tile
    data[places] = np.where(places % 3, np.float32(tied), -np.float32(tied))
    assert_array_equal(bits(gust_algo.sort(data)), bits(data[np.argsort(data, kind="stable")]))


@pytest.mark.slow
@pytest.mark.parametrize("varying", [0xFFFF_FF01, 0xFFFF_0100, 0xFF01_0001, 0xC000_0000])
def test_sort_of_keys_whose_low_digits_fill_whole_tiles(device, by_radix, varying):
    data = numbers(5 * _radix_sort.TILINGS[schedule_of(device)].size + 3, np.uint32) & varying
    assert_array_equal(gust_algo.sort(data), np.sort(data))


@pytest.mark.slow
@pytest.mark.parametrize("distinct", [1, 2, 300])
def test_argsort_is_stable(device, distinct):
    ends = np.array([2**31 - 1, -(2**31)], np.int32)
    values = np.concatenate([ends, numbers(300)])[:distinct]
    data = np.random.default_rng(0).choice(values, 5 * _radix_sort.TILINGS[schedule_of(device)].size + 3)
    assert_array_equal(gust_algo.argsort(data), np.argsort(data, kind="stable"))


def test_sort_by_key_is_stable_and_works_in_place(device):
    keys = numbers(_radix_sort.TILINGS[schedule_of(device)].size + 9, np.float32)
    values, order = numbers(len(keys)), np.argsort(keys, kind="stable")
    vecs = GpuVec.from_numpy(keys), GpuVec.from_numpy(values)
    assert gust_algo.sort_by_key(*vecs, out=vecs) == vecs
    assert_array_equal(vecs[0].to_numpy(), keys[order])
    assert_array_equal(vecs[1].to_numpy(), values[order])


@pytest.mark.slow
def test_sort_by_key_moves_structs(device):
    keys, (values, _) = numbers(200) >> 28, affines(200)
    expected = values[np.argsort(keys, kind="stable")]
    assert_array_equal(gust_algo.sort_by_key(keys, values)[1], expected)
    gust_algo.sort_by_key(keys, values, out=(keys, values))
    assert_array_equal(values, expected)


@pytest.mark.slow
@pytest.mark.only_on("gpu")
@pytest.mark.wgpu
def test_sort_on_a_device_with_little_workgroup_memory(device):
    data = numbers(5000)
    with gust.open_device("gpu", limits="portable") as small, gust.use(small):
        assert_array_equal(gust_algo.argsort(data), np.argsort(data, kind="stable"))
        assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data, dtype=np.int32))
        assert_array_equal(gust_algo.compact(data, data > 0), data[data > 0])
        assert_array_equal(gust_algo.histogram(data, 4000), np.histogram(data, 4000)[0])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", [np.copy, GpuVec])
def test_a_sort_in_place_along_an_axis_keeps_the_bits_of_ties(device, axis, kind):
    choices = np.float32([0.0, -0.0, np.nan, -np.nan, 1.0, -1.0])
    data = np.random.default_rng(0).choice(choices, (37, 41))
    expected = np.take_along_axis(data, np.argsort(data, axis, kind="stable"), axis)
    gust_algo.sort(ours := kind(data), axis=axis, out=ours)
    assert_array_equal(bits(np.asarray(ours)), bits(expected))
