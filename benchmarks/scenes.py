"""The data of the spatial workloads, and GUST's queries on it, for the CPU and for a card."""

import math

import numpy as np
from scipy.spatial import cKDTree

import gust
import gust_algo
from benchmarks.harness import Check
from gust import GpuVec, IVec3, Vec3, f32, i32

NEIGHBOURS = 30


def cloud(count):
    """Random points in a cube, and the radius that holds about `NEIGHBOURS` of them."""
    points = np.random.default_rng(0).random((count, 3), np.float32)
    return points, float(np.float32((NEIGHBOURS / count / (4 / 3 * math.pi)) ** (1 / 3)))


def counts_check(points, radius):
    sample = slice(None, None, 1 + len(points) // 2000)
    expected = cKDTree(points).query_ball_point(points[sample], radius, return_length=True)
    return Check(expected, rtol=0, outliers=0.005, sample=sample)


def bumpy_torus(triangles):
    side = max(3, round(math.sqrt(triangles / 8)))
    u, v = np.indices((4 * side, side)) * math.tau / [[[4 * side]], [[side]]]
    tube = 0.4 + 0.05 * np.sin(24 * u) * np.sin(7 * v)
    ring = 1 + tube * np.cos(v)
    vertices = np.stack([ring * np.cos(u), ring * np.sin(u), tube * np.sin(v)], -1).reshape(-1, 3)
    a = np.arange(u.size, dtype=np.int32).reshape(u.shape)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    return vertices.astype(np.float32), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def primary_rays(count):
    """A camera's rays, row by row. Three in five meet the torus."""
    side = max(2, round(math.sqrt(count)))
    y, x = (np.indices((side, side)).reshape(2, -1) + 0.5) / side * 2 - 1
    eye, right, up = np.array([0, -2.4, 3.2]), np.array([1, 0, 0]), np.array([0, 0.8, 0.6])
    directions = 1.4 * x[:, None] * right + 1.25 * y[:, None] * up - eye
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.tile(np.float32(eye), (side**2, 1)), directions.astype(np.float32)


def scattered_rays(count):
    rng = np.random.default_rng(1)
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return (rng.uniform(-1, 1, (count, 3)) * [1.5, 1.5, 0.5]).astype(np.float32), directions.astype(np.float32)


def rays_check(vertices, triangles, origins, directions):
    """A few rays against every triangle. A miss is -1."""
    a, b, c = vertices[triangles].astype(float).transpose(1, 0, 2)
    sample, normal, expected = np.linspace(0, len(origins) - 1, 12, dtype=int), np.cross(b - a, c - a), []
    for origin, direction in zip(origins[sample], directions[sample], strict=True):
        turn, facing = np.cross(origin - a, direction), -normal @ direction
        u, v, t = (np.vecdot(*pair) / facing for pair in ((c - a, turn), (a - b, turn), (origin - a, normal)))
        hits = t[(u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0)]
        expected.append(hits.min() if len(hits) else -1)
    return Check(np.array(expected), atol=1e-4, sample=sample)


class Grid:
    def __init__(self, points, radius):
        self.points, self.counts = GpuVec(points, Vec3), GpuVec.zeros(len(points), i32)
        self.grid, self.radius = gust_algo.HashGrid(self.points, radius), radius

    def build(self):
        self.grid.update(self.points)

    def count(self, *, in_order=True):
        grid, points, counts, radius = self.grid, self.points, self.counts, self.radius

        @gust.par_for(len(points))
        def _(k):
            i = grid.order[k] if in_order else k
            counts[i] = sum(1 for _ in grid.near(points[i], radius))

        return counts


class Boxes:
    def __init__(self, low, high):
        self.low, self.high, self.counts = GpuVec(low, Vec3), GpuVec(high, Vec3), GpuVec.zeros(len(low), i32)
        self.build()

    def build(self):
        self.tree = gust_algo.Bvh(self.low, self.high)

    def count(self):
        tree, low, high, counts = self.tree, self.low, self.high, self.counts

        @gust.par_for(len(low))
        def _(i):
            counts[i] = sum(1 for _ in tree.overlapping(low[i], high[i]))

        return counts


class Scene:
    def __init__(self, vertices, triangles, origins, directions):
        self.vertices, self.triangles = GpuVec(vertices, Vec3), GpuVec(triangles, IVec3)
        self.origins, self.directions = GpuVec(origins, Vec3), GpuVec(directions, Vec3)
        self.distances = GpuVec.zeros(len(origins), f32)
        self.build()

    def build(self):
        self.mesh = gust_algo.Mesh(self.vertices, self.triangles)

    def refit(self):
        self.mesh.refit(self.vertices)

    def cast(self):
        mesh, origins, directions, distances = self.mesh, self.origins, self.directions, self.distances

        @gust.par_for(len(origins))
        def _(i):
            hit = mesh.raycast(origins[i], directions[i])
            distances[i] = -1 if hit is None else hit.distance

        return distances

    def closest(self):
        mesh, origins, distances = self.mesh, self.origins, self.distances

        @gust.par_for(len(origins))
        def _(i):
            hit = mesh.closest(origins[i])
            distances[i] = -1 if hit is None else hit.distance

        return distances
