import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import SPECIAL, affines, around, is_positive, numbers

import gust
import gust_algo
from gust import GpuVec, i32
from gust_algo._compact import TILINGS
from gust_algo._schedules import schedule_of


def test_compact_is_stable_at_every_tile_boundary(device):
    tile = TILINGS[schedule_of(device)].size
    for count in around(32, tile, 2 * tile):
        data = numbers(count)
        assert_array_equal(gust_algo.compact(data, is_positive), data[data > 0], strict=True)


@pytest.mark.parametrize("share", [0, 0.01, 0.99, 1])
def test_compact_with_a_mask_of_any_density(device, share):
    data = numbers(TILINGS[schedule_of(device)].size + 40)
    mask = np.random.default_rng(0).random(len(data)) < share
    assert_array_equal(gust_algo.compact(data, mask), data[mask])


@pytest.mark.slow
def test_compact_moves_structs(device):
    data, _ = affines(100)
    assert_array_equal(gust_algo.compact(data, data["shift"] > 2**31), data[data["shift"] > 2**31])


def test_indices_are_flat(device):
    data = numbers(2 * TILINGS[schedule_of(device)].size + 6).reshape(2, -1)
    assert_array_equal(gust_algo.indices(data, is_positive), np.flatnonzero(data > 0))


@pytest.mark.slow
def test_indices_without_a_predicate_are_those_of_nonzero_elements(device):
    assert_array_equal(gust_algo.indices(SPECIAL), np.flatnonzero(SPECIAL))


@pytest.mark.parametrize("room", [0, 3, 12])
def test_with_a_count_only_the_start_of_out_is_written(device, room):
    data = np.array([1, -1, 2, 3, -1, 4, 5], np.int32)
    out, count = GpuVec.from_numpy(np.full(room, 77, np.int32)), GpuVec.empty(1, i32)
    assert gust_algo.compact(data, is_positive, out=out, count=count) is out
    assert out.to_numpy().tolist() == ([1, 2, 3, 4, 5] + [77] * 7)[:room]
    assert count.to_numpy().tolist() == [5]


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("share", [0.02, 0.5, 1])
def test_nothing_is_written_past_the_kept_elements_or_the_room(device, share):
    data, count = numbers(2 * TILINGS["looped"].size + 21), np.zeros(1, np.int32)
    mask = np.random.default_rng(0).random(len(data)) < share
    for room in around(16, int(mask.sum()), len(data)):
        whole, kept = np.full(room + 64, 77, np.int32), data[mask][:room]
        gust_algo.compact(data, mask, out=whole[:room], count=count)
        assert_array_equal(whole, np.pad(kept, (0, len(whole) - len(kept)), constant_values=77))
        assert count[0] == mask.sum()


def test_compact_into_its_own_input(device):
    data, count = GpuVec.from_numpy([-1, 2, -3, 4], i32), np.zeros(1, np.int32)
    gust_algo.compact(data, is_positive, out=data, count=count)
    assert (data.to_numpy().tolist(), count.tolist()) == ([2, 4, -3, 4], [2])


def test_without_a_count_out_must_fit_exactly(device):
    out = np.zeros(3, np.int32)
    with pytest.raises(gust.ArgumentError, match=r"must have the shape \(2,\), not \(3,\)"):
        gust_algo.compact(np.array([1, -1, 2], np.int32), is_positive, out=out)
    assert not out.any()


def test_a_mask_may_be_resident_or_strided(device):
    data = numbers(2 * TILINGS[schedule_of(device)].size + 6).reshape(2, -1).T
    mask = data > 0
    assert_array_equal(gust_algo.compact(data, mask), data[mask])
    assert_array_equal(gust_algo.compact(data, GpuVec.from_numpy(mask)), data[mask])
    assert_array_equal(gust_algo.indices(mask), np.flatnonzero(mask))
