"""Masks and integer arrays, as indices and as targets."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_array as xp
from gust import GpuVec, Vec3


def random_index(rng, shape):
    """Mixes every kind of item, and has at least one array."""
    items, axis, count = [], 0, rng.randrange(4)
    while axis < len(shape):
        kind, length = rng.choice("aaamiissn."), shape[axis]
        if kind == "a":
            numbers = [rng.randrange(-length, length) for _ in range(count)]
            items.append(np.array(numbers, int).reshape(rng.choice([(count,), (count, 1)])))
        elif kind == "m":
            covered = shape[axis : axis + rng.choice([1, 1, 2])]
            mask = np.zeros(covered, bool)
            mask.flat[rng.sample(range(mask.size), min(count, mask.size))] = True
            items.append(mask)
            axis += len(covered) - 1
        elif kind == "i":
            items.append(rng.randrange(-length, length))
        elif kind == "s":
            items.append(slice(rng.choice([None, 1]), None, rng.choice([1, -1, 2])))
        elif kind == "n":
            items.append(rng.choice([None, None, True]))
        elif all(item is not ... for item in items):
            items.append(...)
            axis += rng.randrange(2)
            continue
        axis += kind in "amis"
    return tuple(items) if any(isinstance(item, np.ndarray) for item in items) else random_index(rng, shape)


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 40), marks=pytest.mark.slow)], ids=str)
def test_random_indices_read_and_write_what_numpys_do(device, seeds):
    for seed in seeds:
        rng, base = random.Random(seed), np.arange(96, dtype=np.int32).reshape(4, 6, 4)
        ours, view = xp.asarray(base), rng.choice([np.s_[...], np.s_[1:, ::-2]])
        index = random_index(rng, base[view].shape)
        placed = tuple(xp.asarray(x) if isinstance(x, np.ndarray) and rng.random() < 0.7 else x for x in index)
        try:
            expected = base[view][index]
        except IndexError:
            with pytest.raises(IndexError):
                ours[view][placed]
            continue
        assert_array_equal(ours[view][placed].to_numpy(), expected, f"seed {seed}", strict=True)
        value = rng.choice([-1, -expected - np.arange(expected.size).reshape(expected.shape)])
        base[view][index], ours[view][placed] = value, value
        assert_array_equal(ours.to_numpy(), base, f"seed {seed}")


def test_a_bad_index_leaves_the_target_unchanged(device):
    a = xp.zeros((2, 3), np.float32)
    with pytest.raises(IndexError, match="index 3 is out of range for an axis of length 3"):
        a[xp.array([0, 0]), xp.array([0, 3])] = 1
    assert not a.to_numpy().any()


def test_a_value_may_overlap_its_target(device):
    a = xp.arange(4, dtype=np.int32)
    a[[3, 2, 1, 0]] = a
    assert a.tolist() == [3, 2, 1, 0]


def test_elements_of_any_type_are_moved_whole(device):
    host = np.arange(12, dtype=np.float32).reshape(4, 3)
    points = GpuVec.from_numpy(host, Vec3)
    points[xp.array([True, False, False, True])] = points[xp.array([1, 2])]
    assert_array_equal(points.to_numpy(), host[[1, 1, 2, 2]])


def test_a_number_that_does_not_fit_is_refused_under_a_mask(device):
    a = xp.zeros(2, np.uint8)
    with pytest.raises(gust.ArgumentError, match="outside the range of u8"):
        a[xp.array([True, False])] = 256
