"""`gust.space` against a search through the images of a point."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import IVec2, Vec2, f32, i32, space


def nearest_image(start, end, size):
    """Of two that are equally near, the one behind."""
    steps = np.stack([end - start + k * size for k in range(-9, 10)])
    return np.take_along_axis(steps, abs(steps).argmin(axis=0)[None], axis=0)[0]


@gust.gpu
def on_grid(start: i32, end: i32, size: i32) -> tuple[i32, IVec2]:
    return space.torus_delta(start, end, size), space.wrap_index(IVec2(start, end), size)


@pytest.mark.parametrize("size", [2, 5, 6])
def test_cells_wrap_and_take_the_short_way(device, size):
    pairs = np.array(list(itertools.product(range(-7, 8), repeat=2)), np.int32)
    on_host = zip(*(on_grid(*pair, size) for pair in pairs.tolist()), strict=True)
    for delta, wrapped in (on_grid.map(*pairs.T, size), on_host):
        assert_array_equal(delta, nearest_image(*pairs.T, size))
        assert_array_equal(wrapped, np.arange(size).take(pairs, mode="wrap"))


@gust.gpu
def in_plane(start: Vec2, end: Vec2, size: Vec2) -> tuple[Vec2, f32, f32]:
    along = space.torus_distance(start.x, end.x, size.x)
    return space.torus_delta(start, end, size), space.torus_distance(start, end, size), along


def test_points_take_the_short_way(device):
    start, end = np.random.default_rng(0).uniform(-10, 10, (2, 50, 2)).astype(np.float32)
    size = Vec2(10, 3.5)
    expected = nearest_image(start, end, np.array(size))
    on_host = zip(*(in_plane(Vec2(*a), Vec2(*b), size) for a, b in zip(start, end, strict=True)), strict=True)
    for delta, distance, along in (in_plane.map(start, end, size), on_host):
        assert_allclose(delta, expected, atol=1e-5)
        assert_allclose(distance, np.hypot(*expected.T), atol=1e-5)
        assert_allclose(along, abs(expected[:, 0]), atol=1e-5)


def test_a_short_step_in_a_large_world_is_exact(device):
    assert in_plane.map([Vec2(0)], [Vec2(-1e-6)], Vec2(1e6))[2] == np.float32(1e-6)


def test_a_step_between_unsigned_cells_is_a_float_and_may_be_negative(device):
    @gust.gpu
    def step(start: gust.u32, end: gust.u32) -> f32:
        return space.torus_delta(start, end, 10)

    assert step.map([1], 9)[0] == step(gust.u32(1), gust.u32(9)) == -2
