import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import DTYPES, Affine, affines, around, bits, compose, latest_nonzero, numbers

import gust
import gust_algo
from gust import GpuVec, RWStructuredBuffer, i32, u32
from gust_algo import _lookback
from gust_algo._scan import _LEAST_SPAN
from gust_algo._schedules import schedule_of
from gust_algo._tiles import ORDERED, Tiling, fitted


def one_pass_tile(device):
    return ORDERED["looped"].size if device.kind == "cpu" else 4 * _lookback.tiling_for(device).size


@pytest.mark.parametrize("dtype", DTYPES)
def test_inclusive_scan_at_every_tile_boundary(device, dtype):
    tile = one_pass_tile(device)
    for count in around(4, tile, 2 * tile, *[4 * tile, 8 * tile, 13 * tile] * (device.kind == "twin")):
        data = numbers(count, dtype)
        assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data, dtype=dtype), strict=True)


def test_exclusive_scan_starts_with_zero(device):
    for count in around(2 * one_pass_tile(device)):
        data = numbers(count)
        assert_array_equal(gust_algo.exclusive_scan(data), np.cumsum(data, dtype=np.int32) - data)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("threads", [1, 3])
def test_a_scan_of_integers_at_every_boundary_between_threads(device, threads):
    block = _LEAST_SPAN * ORDERED["looped"].size
    with gust.open_device("cpu", threads=threads) as cpu, gust.use(cpu):
        for count in around(16, block, 2 * block, 3 * block, 7 * block):
            data = numbers(count)
            sums = np.cumsum(data, dtype=np.int32)
            assert_array_equal(gust_algo.inclusive_scan(data), sums)
            data[np.random.default_rng(0).random(count) * count > 3] = 0
            latest = np.maximum.accumulate(np.where(data, np.arange(count), 0))
            assert_array_equal(gust_algo.inclusive_scan(data, latest_nonzero, 0), data[latest])
            data = numbers(count)
            assert_array_equal(gust_algo.exclusive_scan(data, out=data), sums - numbers(count))


def test_a_scan_in_place_at_every_tile_boundary(device):
    tile = ORDERED[schedule_of(device)].size
    for count in around(tile, 2 * tile, *[tile * tile] * (device.kind == "twin")):
        data = numbers(count)
        vec = GpuVec.from_numpy(data)
        assert gust_algo.exclusive_scan(vec, out=vec) is vec
        assert_array_equal(vec.to_numpy(), np.cumsum(data, dtype=np.int32) - data)


@pytest.mark.parametrize("values", [[-0.0, -0.0, 0.0], [1, np.inf, 2, -np.inf, 3], [1, np.nan, 2]])
def test_a_scan_of_special_values(device, values):
    data = np.array(values, np.float32)
    with np.errstate(all="ignore"):
        assert repr(gust_algo.inclusive_scan(data)) == repr(np.cumsum(data))


def test_a_scan_of_numbers_that_does_not_commute(device):
    data = numbers(5 * one_pass_tile(device) + 3)
    data[np.random.default_rng(0).random(len(data)) > 12 / len(data)] = 0
    latest = np.maximum.accumulate(np.where(data, np.arange(len(data)), 0))
    assert_array_equal(gust_algo.inclusive_scan(data, latest_nonzero, 0), data[latest])


def test_a_scan_of_structs_that_does_not_commute(device):
    for count in around(2 * fitted(ORDERED[schedule_of(device)], Affine, True).size):
        data, running = affines(count)
        assert_array_equal(gust_algo.inclusive_scan(data, compose, Affine(1, 0)), running)


@pytest.mark.slow
def test_an_exclusive_scan_of_structs_starts_with_the_identity(device):
    data, running = affines(5000)
    assert gust_algo.exclusive_scan(data, compose, Affine(1, 0)).tolist() == [(1, 0), *running[:-1].tolist()]


@pytest.mark.only_on("gpu", "cpu")
def test_a_float_scan_is_accurate_and_repeats(device):
    data = np.random.default_rng(0).random(200_003, np.float32)
    first, second = gust_algo.inclusive_scan(data), gust_algo.inclusive_scan(data)
    assert_array_equal(bits(first), bits(second))
    np.testing.assert_allclose(first, np.cumsum(data, dtype=np.float64), rtol=1e-5)


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("period", [1, 3])
def test_stalled_tiles_change_no_bit_of_a_scan(device, monkeypatch, period):
    check_stalls(device, monkeypatch, period, tiles=14)


@pytest.mark.slow
@pytest.mark.only_on("gpu")
def test_stalled_tiles_change_no_bit_of_a_scan_on_a_gpu(device, monkeypatch):
    monkeypatch.setitem(_lookback.TILINGS, "parallel", Tiling(32, 3))
    check_stalls(device, monkeypatch, 3, tiles=100)


@pytest.mark.slow
@pytest.mark.only_on("gpu")
@pytest.mark.parametrize("is_hardware", [True, False])
def test_a_scan_is_the_same_whether_or_not_its_tiles_are_dealt(device, monkeypatch, is_hardware):
    monkeypatch.setattr(gust.Device, "is_hardware", is_hardware)
    monkeypatch.setitem(_lookback.TILINGS, "parallel", Tiling(32, 3))
    data = numbers(100 * one_pass_tile(device) - 1)
    assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data, dtype=np.int32))


def check_stalls(device, monkeypatch, period, tiles):
    """To the others, a tile whose total is never published is one that has stalled for ever."""
    publish = _lookback._publish

    @gust.gpu
    def publish_some(board: RWStructuredBuffer[u32], entry: i32, bits: u32) -> None:
        if entry % period != 0:
            publish(board, entry, bits)

    data = np.random.default_rng(0).random(tiles * one_pass_tile(device) - 1, np.float32)
    prompt = gust_algo.inclusive_scan(data)
    monkeypatch.setattr(_lookback, "_publish", publish_some)
    stalled = gust_algo.inclusive_scan(data)
    np.testing.assert_allclose(stalled, np.cumsum(data, dtype=np.float64), rtol=1e-5)
    assert_array_equal(bits(stalled), bits(prompt))
    whole = numbers(len(data))
    assert_array_equal(gust_algo.inclusive_scan(whole), np.cumsum(whole, dtype=np.int32))
