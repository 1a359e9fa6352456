"""Gradients through the values that a query leads to, against differences of NumPy's brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.algo.test_mesh import point_distances, ray_distances, soup

import gust
from gust import DVec3, GpuVec, Vec3
from gust_algo import Bvh, HashGrid, Mesh

slow = pytest.mark.slow
RNG = np.random.default_rng(0)


def differences(f, x, step=1e-6):
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([f(x + nudge) - f(x - nudge) for nudge in nudges], x.shape) / (2 * step)


@pytest.mark.slow
def test_sph_density_by_position(device):
    host, weights = RNG.random((20, 3)).astype(np.float32), RNG.random(20).astype(np.float32)
    x, density = GpuVec(host, Vec3), GpuVec.zeros(20, gust.f32)
    grid = HashGrid(x, 0.5)
    with gust.Tape() as tape:
        grid.update(x)

        @gust.par_for(20)
        def _(i):
            for j in grid.near(x[i], 0.5):
                density[i] += (1 - 4 * gust.dot(x[i] - x[j], x[i] - x[j])) ** 3

        loss = (density * density * GpuVec(weights)).sum()
    grid.update(host[::-1])  # The gradient is of what the tape saw.

    def expected(x):
        return weights @ ((1 - 4 * ((x[:, None] - x) ** 2).sum(2)).clip(0) ** 3).sum(1) ** 2

    assert_allclose(
        tape.gradient(loss, [x])[0].to_numpy(), differences(expected, host.astype(float)), rtol=1e-3, atol=1e-4
    )


@pytest.mark.slow
def test_overlap_by_the_boxes(device):
    host = RNG.random((12, 2)).astype(np.float32)
    low, area = GpuVec(host), GpuVec.zeros(12, gust.f32)
    with gust.Tape() as tape:
        high = low + 0.3
        tree = Bvh(low, high)

        @gust.par_for(12)
        def _(i):
            for j in tree.overlapping(low[i], high[i]):
                if j != i:
                    area[i] += (np.minimum(high[i], high[j]) - np.maximum(low[i], low[j])).prod()

        loss = area.sum()
    expected = differences(lambda x: (0.3 - abs(x[:, None] - x)).clip(0).prod(2).sum(), host.astype(float))
    assert_allclose(tape.gradient(loss, [low])[0].to_numpy(), expected, atol=1e-5)


@pytest.mark.parametrize("element", [Vec3, pytest.param(DVec3, marks=slow)])
@pytest.mark.parametrize("is_built_inside", [False, True])
def test_a_rays_distance_by_the_vertices_and_the_ray(device, element, is_built_inside):
    dtype = gust.dtype(element).base
    corners, triangles = soup(6, dtype)
    starts = RNG.uniform(-2, 2, (6, 3)).astype(dtype)
    hosts = [corners.reshape(-1, 3), starts, corners.mean(1) - starts]
    vertices, origins, directions = sources = [GpuVec(host, element) for host in hosts]
    mesh, depth = Mesh(vertices, triangles), GpuVec.zeros(6, dtype)
    with gust.Tape() as tape:
        mesh = Mesh(vertices, triangles) if is_built_inside else mesh

        @gust.par_for(6)
        def _(i):
            hit = mesh.raycast(origins[i], directions[i])
            if hit is not None:
                depth[i] = hit.distance + hit.point.y + hit.normal.x

        loss = depth.sum()

    def expected(vertices, origins, directions):
        distances = ray_distances(vertices.reshape(-1, 3, 3), origins, directions)
        a, b, c = vertices.reshape(-1, 3, 3)[distances.argmin(1)].transpose(1, 0, 2)
        unit, normal = (
            v / np.linalg.norm(v, axis=1, keepdims=True) for v in (directions, np.cross(b - a, c - a))
        )
        return (distances.min(1) * (1 + unit[:, 1]) + origins[:, 1] + normal[:, 0]).sum()

    wide = [host.astype(float) for host in hosts]
    for k, gradient in enumerate(tape.gradient(loss, sources)):
        slopes = differences(lambda x: expected(*wide[:k], x, *wide[k + 1 :]), wide[k])
        assert_allclose(gradient.to_numpy(), slopes, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_the_closest_point_by_the_vertices_and_the_query(device):
    """One query is a vertex, where the distance has no slope. One triangle is a point."""
    corners, triangles = soup(5, np.float32)
    corners[0] = corners[0, 0]
    away = np.concatenate([RNG.uniform(-1, 1, (8, 3)), corners[1:].mean(1) + 0.02]).astype(np.float32)
    vertices, points = GpuVec(corners.reshape(-1, 3)), GpuVec(np.concatenate([away, corners[1, :1]]))
    mesh, out = Mesh(vertices, triangles), GpuVec.zeros(13, gust.f32)
    with gust.Tape() as tape:
        mesh.refit(vertices)

        @gust.par_for(13)
        def _(i):
            hit = mesh.closest(points[i])
            out[i] = hit.distance + ((points[i] - hit.point) ** 2).sum()

        loss = out.sum()

    def expected(corners, points):
        least = point_distances(corners, points).min(1)
        return (least + least**2).sum()

    by_vertex, by_point = (each.to_numpy() for each in tape.gradient(loss, [vertices, points]))
    assert np.isfinite(by_vertex).all()
    assert_allclose(
        by_vertex[3:],
        differences(lambda x: expected(x, away), corners.astype(float)).reshape(-1, 3)[3:],
        atol=1e-3,
    )
    assert_allclose(
        by_point, [*differences(lambda x: expected(corners, x), away.astype(float)), [0] * 3], atol=1e-3
    )


@pytest.mark.only_on("cpu")
def test_a_normal_is_the_gradient_of_a_distance(device):
    mesh, points, out = Mesh(np.eye(3), [[0, 1, 2]]), np.array([[1.0, 1, 1], [3, 0, 0]]), np.zeros((2, 3))
    slope = gust.grad(lambda p: mesh.closest(p).distance)

    @gust.par_for(2)
    def _(i):
        out[i] = slope(DVec3(points[i]))

    assert_allclose(out, [[3**-0.5] * 3, [1, 0, 0]], atol=1e-12)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.slow
def test_steps_that_each_update_the_grid(device, checkpoint):
    def pushed(x):
        for _ in range(12):
            offsets = x[:, None] - x
            x = x + 0.1 * (offsets * (1 - 4 * (offsets**2).sum(2, keepdims=True)).clip(0) ** 2).sum(1)
        return (x**2).sum()

    host = RNG.random((15, 2))
    start, grid = GpuVec(host), HashGrid(host, 0.5)
    with gust.Tape(checkpoint=checkpoint) as tape:
        x = start
        for _ in range(12):
            grid.update(x)
            moved = x.copy()

            @gust.par_for(15)
            def _(i):
                for j in grid.near(x[i], 0.5):
                    offset = gust.DVec2(x[i] - x[j])
                    moved[i] += 0.1 * offset * (1 - 4 * gust.dot(offset, offset)) ** 2

            x = moved
        loss = (x**2).sum()
    order = grid.order.to_numpy()
    assert_allclose(tape.gradient(loss, start).to_numpy(), differences(pushed, host), atol=1e-6)
    assert (grid.order.to_numpy() == order).all()


@pytest.mark.only_on("cpu")
@pytest.mark.slow
def test_by_vertices_on_the_host_through_two_refits(device):
    near, far = (np.array([[0, 0, z], [1, 0, z], [0, 1, z]], float) for z in (1, 3))
    mesh, depths = Mesh(near, [[0, 1, 2]]), GpuVec.zeros(2, gust.f64)
    with gust.Tape() as tape:
        for k, vertices in enumerate((near, far)):
            mesh.refit(vertices)

            @gust.par_for(1)
            def _(i):
                depths[k] = mesh.raycast((0.25, 0.5, 0), (0, 0, 1)).distance

        loss = (depths**2).sum()
    for z, gradient in zip((1, 3), tape.gradient(loss, [near, far])):
        assert_allclose(gradient.to_numpy(), np.outer([0.25, 0.25, 0.5], [0, 0, 2 * z]), atol=1e-12)
