"""`Bvh` against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo
from gust import ArgumentError, GpuVec, Vec3
from gust_algo import Bvh
from gust_algo._space.hierarchy import MOST_DEPTH

slow = pytest.mark.slow
KINDS = [(3, np.float32), pytest.param(2, float, marks=slow)]
KINDS += [pytest.param(2, np.float32, marks=slow), pytest.param(3, float, marks=slow)]


def overlaps(tree, count, low, high):
    """How often each query yields each box."""
    times = np.zeros((len(low), count), np.int32)

    @gust.par_for(len(low))
    def _(i):
        for j in tree.overlapping(low[i], high[i]):
            times[i, j] += 1

    return times


def pierced(tree, count, origins, directions, limit=np.inf):
    times = np.zeros((len(origins), count), np.int32)

    @gust.par_for(len(origins))
    def _(i):
        for j in tree.along(origins[i], directions[i], limit):
            times[i, j] += 1

    return times


def all_overlaps(low, high, query_low, query_high):
    meets = ((query_low[:, None] <= high) & (low <= query_high[:, None])).all(2)
    return meets & (low <= high).all(1) & (query_low <= query_high).all(1)[:, None]


def all_pierced(low, high, origins, directions, limit=np.inf):
    o, d = origins[:, None].astype(float), directions[:, None].astype(float)
    with np.errstate(all="ignore"):
        ends = np.sort([(low - o) / d, (high - o) / d], axis=0)
    inside = (low <= o) & (o <= high)
    enters = np.where(d == 0, np.where(inside, 0, np.inf), ends[0]).max(2).clip(0)
    leaves = np.where(d == 0, np.inf, ends[1]).min(2)
    return (enters <= leaves) & (enters < np.inf) & (enters * np.linalg.norm(d, axis=2) <= limit)


def boxes(count, axes, dtype, seed=0):
    """On a lattice, so that many touch and some are flat."""
    rng = np.random.default_rng(seed)
    low = rng.integers(-8, 8, (count, axes))
    return low.astype(dtype), (low + rng.integers(0, 5, low.shape)).astype(dtype)


@pytest.mark.parametrize("axes, dtype", KINDS)
def test_boxes_and_rays_before_and_after_a_refit(device, axes, dtype):
    queries = boxes(10, axes, dtype, seed=1)
    directions = np.random.default_rng(2).choice([-2, -1, -0.0, 0, 1, 4], (10, axes)).astype(dtype)
    directions[~directions.any(1)] = 1
    tree = Bvh(*boxes(70, axes, dtype))
    for seed in (0, 3):
        low, high = boxes(70, axes, dtype, seed)
        if seed:
            tree.refit(low, high)
        assert_array_equal(overlaps(tree, 70, *queries), all_overlaps(low, high, *queries))
        for limit in (np.inf, 3.0):
            expected = all_pierced(low, high, queries[0], directions, limit)
            assert_array_equal(pierced(tree, 70, queries[0], directions, limit), expected)


@pytest.mark.only_on("cpu", "gpu")
def test_every_count(device):
    queries = boxes(20, 3, np.float32, seed=1)
    for count in (*range(1, 20), 63, 64, 65, 257, 5000):
        low, high = boxes(count, 3, np.float32, count)
        assert_array_equal(overlaps(Bvh(low, high), count, *queries), all_overlaps(low, high, *queries))


def test_hard_boxes(device):
    inf, nan = np.inf, np.nan
    low = np.float32(
        [[nan, 0, 0], [0, 0, 0], [2, 0, 0], [-inf, -inf, 0], [-3e38] * 3, [3e38] * 3, [0, 0, 0], [-inf] * 3]
    )
    high = np.float32(
        [[1, 1, 1], [1, nan, 1], [1, 1, 1], [inf, inf, 0], [3e38] * 3, [3e38] * 3, [1, 1, 1], [inf] * 3]
    )
    for part in (slice(0), slice(1), slice(3), slice(None), [6] * 9):
        expected = all_overlaps(low[part], high[part], low, high)
        assert_array_equal(overlaps(Bvh(low[part], high[part]), expected.shape[1], low, high), expected)

    origins = np.float32([[0.5, 0.5, 2], [nan, 0, 0], [0, 0, 0], [0, 0, 0], [0.5, 0.5, 2]])
    directions = np.float32([[0, 0, -1e-30], [0, 0, 1], [0, 0, 0], [nan, 0, 1], [0, 0, 1e30]])
    met = [row.nonzero()[0].tolist() for row in pierced(Bvh(low, high), 8, origins, directions)]
    assert met == [[3, 4, 6, 7], [], [], [], [4, 7]]


@pytest.mark.only_on("cpu")
def test_the_deepest_tree_is_within_the_bound(device):
    """Each of the first points is split off by a level of its own, and the rest are equal."""
    halving = np.concatenate([np.eye(3) / 2**power for power in range(40)])
    points = np.concatenate([halving, np.zeros((3000, 3)), [[np.nan] * 3]]).astype(np.float32)
    down, level, depth = Bvh(points, points)._nodes.to_numpy()["down"], np.array([2 * len(points) - 2]), 0
    while len(level := down[level][(down[level] >= 0) & (down[level] % 2 == 0)]):
        level, depth = np.concatenate([level, level + 1]), depth + 1
    assert MOST_DEPTH - 4 <= depth <= MOST_DEPTH


def test_a_refit_can_be_planned(device):
    low, high = (GpuVec(side, Vec3) for side in boxes(9, 3, np.float32))
    tree, moved = Bvh(low, high), boxes(9, 3, np.float32, seed=4)
    refit = gust_algo.plan(tree.refit, low, high)
    low.write(moved[0]), high.write(moved[1])
    refit.dispatch()
    assert_array_equal(overlaps(tree, 9, *moved), all_overlaps(*moved, *moved))


@pytest.mark.only_on("cpu")
def test_shapes_must_agree(device):
    low, high = boxes(5, 3, np.float32)
    with pytest.raises(ArgumentError, match=r"'high' of Bvh must have the shape \(5, 3\), not \(4, 3\)"):
        Bvh(low, high[1:])
    with pytest.raises(ArgumentError, match=r"must keep the shape \(5, 3\), not \(4, 3\); make a new Bvh"):
        Bvh(low, high).refit(low[1:], high[1:])
