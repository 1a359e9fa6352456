"""`Mesh` against brute force in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull

import gust
from gust import ArgumentError, GpuVec, IVec3, KernelError, Vec3
from gust_algo import Mesh

slow = pytest.mark.slow
WIDTHS = [np.float32, pytest.param(np.float64, marks=slow)]


class Hits:
    def __init__(self, count, dtype):
        self.distance, self.triangle = np.full(count, np.inf, dtype), np.full(count, -1, np.int32)
        self.point, self.normal, self.uv = (np.zeros((count, axes), dtype) for axes in (3, 3, 2))

    def keep(self, i, hit):
        if hit is not None:
            self.distance[i], self.triangle[i] = hit.distance, hit.triangle
            self.point[i], self.normal[i], self.uv[i] = hit.point, hit.normal, hit.uv


def cast(mesh, origins, directions, limit=np.inf):
    hits = Hits(len(origins), origins.dtype)
    gust.par_for(len(origins))(lambda i: hits.keep(i, mesh.raycast(origins[i], directions[i], limit)))
    return hits


def closest(mesh, points, limit=np.inf):
    hits = Hits(len(points), points.dtype)
    gust.par_for(len(points))(lambda i: hits.keep(i, mesh.closest(points[i], limit)))
    return hits


def ray_distances(corners, origins, directions):
    """For each ray and triangle, by solving for the point where it meets the plane."""
    a, b, c = corners.astype(float).transpose(1, 0, 2)
    unit = directions / np.linalg.norm(directions.astype(float), axis=1, keepdims=True)
    matrices = np.stack(np.broadcast_arrays(b - a, c - a, -unit[:, None]), axis=-1)
    u, v, t = np.linalg.solve(matrices, (origins[:, None] - a)[..., None])[..., 0].transpose(2, 0, 1)
    return np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0), t, np.inf)


def point_distances(corners, points):
    """For each point and triangle, by least squares on each of its corners, its edges and its face."""
    best = np.full((len(points), len(corners)), np.inf)
    for first, *rest in ([0], [1], [2], [0, 1], [1, 2], [0, 2], [0, 1, 2]):
        edges = (corners[:, rest].astype(float) - corners[:, [first]]).mT
        offsets = (points[:, None].astype(float) - corners[:, first])[..., None]
        weights = np.linalg.pinv(edges) @ offsets
        is_inside = (weights >= 0).all((2, 3)) & (weights.sum((2, 3)) <= 1)
        best = np.minimum(
            best, np.where(is_inside, np.linalg.norm(offsets - edges @ weights, axis=(2, 3)), np.inf)
        )
    return best


def soup(count, dtype, seed=0):
    rng = np.random.default_rng(seed)
    corners = (rng.uniform(-1, 1, (count, 1, 3)) + rng.uniform(-0.6, 0.6, (count, 3, 3))).astype(dtype)
    return corners, np.arange(3 * count).reshape(-1, 3)


def check(hits, distances, corners, origins, limit=np.inf):
    tolerance, least = 300 * np.finfo(corners.dtype).eps, distances.min(1)
    assert_allclose(hits.distance, np.where(least <= limit, least, np.inf), atol=tolerance)
    met = np.flatnonzero(hits.triangle >= 0)
    (a, b, c), (u, v) = corners[hits.triangle[met]].transpose(1, 0, 2), hits.uv[met].T[..., None]
    across = np.cross(b - a, c - a)
    assert_allclose(distances[met, hits.triangle[met]], least[met], atol=tolerance)
    assert_allclose(hits.point[met], (1 - u - v) * a + u * b + v * c, atol=tolerance)
    assert_allclose(np.linalg.norm(hits.point - origins, axis=1)[met], least[met], atol=tolerance)
    assert_allclose(hits.normal[met], across / np.linalg.norm(across, axis=1, keepdims=True), atol=tolerance)


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.slow
def test_rays_and_closest_points_before_and_after_a_refit(device, dtype):
    count, queries = (30, 10) if device.kind == "twin" else (300, 100)
    origins, directions = np.random.default_rng(1).uniform(-1, 1, (2, queries, 3)).astype(dtype)
    corners, triangles = soup(count, dtype)
    mesh = Mesh(corners.reshape(-1, 3), triangles)
    for limit in (np.inf, 0.1):
        check(
            cast(mesh, origins, directions, limit),
            ray_distances(corners, origins, directions),
            corners,
            origins,
            limit,
        )
        check(closest(mesh, origins, limit), point_distances(corners, origins), corners, origins, limit)
        corners, _ = soup(count, dtype, seed=2)
        mesh.refit(corners.reshape(-1, 3))


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("stretch, shift", [(1, 0), ((1e3, 1, 1e-2), 0), (1e-3, 0.3), (1e7, 1e9)])
def test_no_ray_leaves_a_closed_surface(device, dtype, stretch, shift):
    """They aim at its corners and its edges."""
    rng, count = np.random.default_rng(3), 6 if device.kind == "twin" else 2000
    points = rng.normal(size=(count, 3))
    octahedron = np.concatenate([np.eye(3), -np.eye(3)])
    points = np.concatenate([octahedron, points / np.linalg.norm(points, axis=1, keepdims=True)])
    vertices, triangles = (points * stretch + shift).astype(dtype), ConvexHull(points).simplices
    a, b = vertices[triangles[:, 0]], vertices[triangles[:, 1]]
    targets = np.concatenate([vertices, a + (b - a) * rng.random((len(a), 1)).astype(dtype)])
    origins = (rng.uniform(-0.3, 0.3, targets.shape) * stretch + shift).astype(dtype)
    origins[:6] = shift
    assert (cast(Mesh(vertices, triangles), origins, targets - origins).triangle >= 0).all()


@pytest.mark.only_on("cpu", "gpu")
def test_no_ray_slips_between_long_strips_on_the_axes(device):
    """Their shared edges lie in the faces of their boxes, and their corners are far from the rays."""
    x, rng = np.arange(-8, 9) / 8, np.random.default_rng(4)
    vertices = np.float32([[each, 0, z] for each in x for z in (-3000, 4000)])
    triangles = np.arange(len(vertices) - 2)[:, None] + [0, 1, 2]
    targets = np.float32([[each, 0, 0] for each in rng.choice(x[1:-1], 20_000)])
    origins = rng.uniform(-1, 1, targets.shape).astype(np.float32)
    assert (cast(Mesh(vertices, triangles), origins, targets - origins).triangle >= 0).all()


@pytest.mark.only_on("cpu", "gpu")
def test_a_grazing_ray_hits_only_where_it_is(device):
    rng = np.random.default_rng(5)
    corners = np.float32([[0.1, 0.2, 0.3], [1.3, 0.5, 0.9], [0.4, 1.7, 1.1]])
    origins, targets = (corners[0] + rng.uniform(-1, 2, (2, 5000, 2)) @ (corners[1:] - corners[0])).astype(
        np.float32
    )
    hits = cast(Mesh(corners, [[0, 1, 2]]), origins, targets - origins)
    met, unit = (
        hits.triangle == 0,
        (targets - origins) / np.linalg.norm(targets - origins, axis=1, keepdims=True),
    )
    assert met.any()
    assert_allclose(hits.point[met], origins[met] + hits.distance[met, None] * unit[met], atol=1e-5)


def test_degenerate_triangles_are_segments_and_points(device):
    vertices = np.float32([[0, 0, 0], [1, 1, 1], [2, 2, 2], [5, 0, 0], [np.nan, 0, 0], [0, np.inf, 0]])
    mesh = Mesh(vertices, [[0, 1, 2], [3, 3, 3], [0, 3, 4], [5, 0, 3]])
    points = np.float32([[3, 0, 0], [0, 3, 0], [3, 3, 3], [1, 1, 1], [np.nan, 0, 0], [0, 0, np.inf]])
    hits = closest(mesh, points)
    assert_allclose(hits.distance, [2, 6**0.5, 3**0.5, 0, np.inf, np.inf], atol=1e-6)
    assert_array_equal(hits.triangle, [1, 0, 0, 0, -1, -1])
    assert not hits.normal.any()
    assert (cast(mesh, np.float32([[3, 3, 0], [2, 0.1, -1]]), np.float32([[0, 0, 1]] * 2)).triangle == -1).all()


def test_nothing_to_hit(device):
    origins = np.float32([[0.2, 0.2, 1], [0.2, 0.2, 1], [0.2, 0.2, 1], [np.nan, 0.2, 1], [0.2, 0.2, 1]])
    directions = np.float32([[0, 0, -1e-30], [0, 0, 0], [0, np.nan, -1], [0, 0, -1], [0, 0, 1]])
    empty = Mesh(np.zeros((0, 3), np.float32), [])
    assert (cast(empty, origins, directions).triangle == -1).all() and (
        closest(empty, origins).triangle == -1
    ).all()
    equal = Mesh(np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]]), [[0, 1, 2]] * 20)
    assert_allclose(cast(equal, origins, directions).distance, [1, np.inf, np.inf, np.inf, np.inf], rtol=1e-6)
    assert (cast(equal, origins, directions, -1.0).triangle == -1).all()
    assert (closest(equal, origins, -5.0).triangle == -1).all()


@pytest.mark.only_on("cpu", "gpu")
def test_resident_arrays(device):
    corners, triangles = soup(20, np.float32)
    points, flat = corners[:, 0] + np.float32(0.1), corners.reshape(-1, 3)
    for vertices, faces in ((GpuVec(flat, Vec3), GpuVec(triangles, IVec3)), (GpuVec(flat), GpuVec(triangles))):
        check(closest(Mesh(vertices, faces), points), point_distances(corners, points), corners, points)
    with pytest.raises(KernelError, match="triangle 19 names a vertex"):
        Mesh(GpuVec(flat[:-1]), GpuVec(triangles))
        device.synchronize()


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    "vertices, triangles, message",
    [
        (np.eye(3)[:, :2], [[0, 1, 2]], r"'vertices' of Mesh must have the shape \(n, 3\)"),
        (np.eye(3), [0, 1, 2], r"pass x.reshape\(-1, 3\)"),
        (np.eye(3), [[0, 1, 2, 0]], r"not \(1, 4\)"),
        (np.eye(3), [[0.0, 1, 2]], "must hold integers"),
        (np.eye(3), [[1, 2, 3]], "the index 3, but there are 3 vertices"),
        (np.eye(3), [[0, 1, -1]], "the index -1"),
    ],
)
def test_bad_arguments_are_named(device, vertices, triangles, message):
    with pytest.raises(ArgumentError, match=message):
        Mesh(vertices, triangles)
