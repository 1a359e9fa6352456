"""`HashGrid` against SciPy's k-d tree and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree

import gust
import gust_algo
from gust import ArgumentError, DVec2, GpuVec, Vec3
from gust_algo import HashGrid
from gust_algo._space.hash_grid import _hash_for

slow = pytest.mark.slow


def found(grid, queries, radius):
    """How often each query yields each point."""
    times = np.zeros((len(queries), len(grid.order)), np.int32)

    @gust.par_for(len(queries))
    def _(i):
        for j in grid.near(queries[i], radius):
            times[i, j] += 1

    return times


def brute_force(points, queries, radius, period=np.inf):
    with np.errstate(invalid="ignore"):
        lengths = np.abs(queries[:, None].astype(float) - points) % period
        return np.linalg.norm(np.minimum(lengths, period - lengths), axis=2) <= radius


def lattice(count, axes, dtype, side=40, seed=0):
    """Eighths, whose distances are exact, and often just the radius."""
    return (np.random.default_rng(seed).integers(-side, side, (count, axes)) / 8).astype(dtype)


@pytest.mark.parametrize(
    "axes, dtype",
    [(3, np.float32), (2, float), pytest.param(2, np.float32, marks=slow), pytest.param(3, float, marks=slow)],
)
def test_it_finds_what_a_kd_tree_does_at_any_radius(device, axes, dtype):
    points = lattice(150, axes, dtype, 20)
    grid, tree, queries = HashGrid(points, 0.625), cKDTree(points), points[:12]
    for radius in (0.0, 0.3, 0.625, 1.25, 3.0, np.inf):
        expected = np.zeros((12, 150), int)
        for row, near in zip(expected, tree.query_ball_point(queries, radius)):
            row[near] = 1
        assert_array_equal(found(grid, queries, radius), expected)


@pytest.mark.parametrize("axes, dtype", [(3, np.float32), pytest.param(2, float, marks=slow)])
def test_a_period_joins_the_faces(device, axes, dtype):
    points, queries = lattice(60, axes, dtype), lattice(8, axes, dtype, seed=1)
    for period in (2.0, (3, np.inf, 0.5)[:axes]):
        grid = HashGrid(points, 0.7, period=period)
        for radius in (0.25, 0.625, 1.0, 7.0):
            assert_array_equal(
                found(grid, queries, radius), brute_force(points, queries, radius, np.array(period))
            )


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize("period", [None, 1.0])
def test_many_points_have_a_kd_trees_counts(device, period):
    points = np.random.default_rng(2).random((20_000, 3))
    grid, counts = HashGrid(points, 0.04, period=period), np.zeros(len(points), int)

    @gust.par_for(len(points))
    def _(k):
        i = grid.order[k]
        counts[i] = sum(1 for _ in grid.near(points[i], 0.04))

    tree = cKDTree(points, boxsize=period)
    assert_array_equal(counts, tree.query_ball_point(points, 0.04, return_length=True))


def test_hard_points(device):
    grid, origin = HashGrid(np.zeros((0, 3), np.float32), 1), np.zeros((1, 3), np.float32)
    assert found(grid, origin, 1.0).size == 0

    grid.update(np.zeros((300, 3), np.float32))
    assert_array_equal(found(grid, origin, 0.0), 1)
    assert not found(grid, origin, -1.0).any() and not found(grid, origin, np.nan).any()

    far = np.float32(
        [[np.nan, 0, 0], [0, np.inf, 0], [0, 0, 0], [1e18, 0, 1], [1e18, 0, 1.5], [-3e9, 2**24, 0]]
    )
    far = np.concatenate([far, far + np.float32([0, 2, 0])])
    grid.update(far)
    for radius in (1.0, 2.0):
        assert_array_equal(found(grid, far, radius), brute_force(far, far, radius))


def test_neighbours_come_in_one_order_on_every_device(device):
    points = np.repeat(np.float32([[0.5, 0.5, 0.5]]), 100, axis=0)
    assert_array_equal(HashGrid(points, 1).order.to_numpy(), np.arange(100))


@pytest.mark.only_on("cpu")
def test_points_come_in_any_form(device):
    points = lattice(30, 2, float) * 8
    forms = [
        points.astype(int),
        points.tolist(),
        np.asfortranarray(points),
        GpuVec(points),
        GpuVec(points, DVec2),
    ]
    for form in (*forms, GpuVec(points.T.copy()).T, points.astype(">f8"), points.astype(np.float16)):
        assert_array_equal(found(HashGrid(form, 9), points, 9.0), brute_force(points, points, 9))


def test_an_update_can_be_planned(device):
    before, after = lattice(40, 3, np.float32, 8), lattice(40, 3, np.float32, 8, seed=3)
    points = GpuVec(before, Vec3)
    grid, graph = HashGrid(points, 0.5), gust.StagedGraph()
    graph.write(points, after)
    graph.run(gust_algo.plan(grid.update, points))
    graph.execute()
    assert_array_equal(found(grid, after[:5], 0.5), brute_force(after, after[:5], 0.5))


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("bits", [6, 7, 11, 16, 20])
def test_the_cells_of_a_window_have_their_own_buckets(axes, bits):
    buckets, along_y, along_z, window = _hash_for(1 << bits, axes)
    keys = np.tensordot([1, along_y, along_z][:axes], np.indices([window] * axes), 1) % buckets
    assert len(np.unique(keys)) == keys.size > buckets / 10


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    "points, cell, period, message",
    [
        (np.zeros((3, 9)), 1, None, r"\(n, 2\) or \(n, 3\), not \(3, 9\); pass x.T"),
        (np.zeros(5), 1, None, "must have the shape"),
        (np.zeros((5, 2), complex), 1, None, "real numbers"),
        ([[1, 2], [3]], 1, None, "different lengths"),
        (np.zeros((5, 2)), 0, None, "'cell'"),
        (np.zeros((5, 2)), np.nan, None, "'cell'"),
        (np.zeros((5, 2), np.float32), 1e-60, None, "range of float32"),
        (np.zeros((5, 2)), 1, -1, "'period'"),
        (np.zeros((5, 2)), 1, (1, 1, 1), "'period'"),
    ],
)
def test_bad_arguments_are_named(device, points, cell, period, message):
    with pytest.raises(ArgumentError, match=message):
        HashGrid(points, cell, period=period)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_points_that_have_blown_apart_do_not_crowd_a_bucket(device, dtype):
    points = (np.random.default_rng(4).normal(size=(4000, 3)) * 1e30).astype(dtype)
    assert np.diff(HashGrid(points, 1)._starts.to_numpy()).max() < 12


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=slow)])
def test_no_neighbour_is_lost_where_floats_become_sparse(device, dtype):
    edge = 2.0 ** np.finfo(dtype).nmant
    points = np.array(
        [[sign * (at + k), 0] for sign in (1, -1) for at in (edge, 2 * edge) for k in range(-3, 4)], dtype
    )
    assert_array_equal(found(HashGrid(points, 1), points, 2.0), brute_force(points, points, 2))
