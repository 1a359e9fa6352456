"""Densities and pressure forces of fluid particles, with neighbours from a grid."""
from dataclasses import dataclass

import numpy as np

import gust
from gust import Vec3


@dataclass
class Grid:
    first: np.ndarray
    members: np.ndarray
    dim: int
    cell: float


def neighbors(grid: Grid, x: Vec3):
    cx, cy, cz = int(x[0] / grid.cell), int(x[1] / grid.cell), int(x[2] / grid.cell)
    for i in range(max(cx - 1, 0), min(cx + 2, grid.dim)):
        for j in range(max(cy - 1, 0), min(cy + 2, grid.dim)):
            for k in range(max(cz - 1, 0), min(cz + 2, grid.dim)):
                c = (i * grid.dim + j) * grid.dim + k
                for slot in range(grid.first[c], grid.first[c + 1]):
                    yield grid.members[slot]


@gust.gpu
def cube(x: float):
    return x * x * x


@gust.gpu
def push(offset: Vec3, rho: float, other_rho: float, h: float):
    r = np.sqrt(np.dot(offset, offset))
    if r < h:
        return -offset / r * ((rho + other_rho) / (2.0 * other_rho)) * (h - r) * (h - r)
    else:
        return Vec3()


def forces(grid: Grid, x: gust.GpuVec[Vec3], rho: gust.GpuVec[float], f: gust.GpuVec[Vec3], h: float):
    @gust.par_for(len(x))
    def _(i):
        total = float(0.0)
        for index in neighbors(grid, x[i]):
            offset = x[i] - x[index]
            total += max(cube(h * h - np.dot(offset, offset)), 0.0)
        rho[i] = total

    @gust.par_for(len(x))
    def _(i):
        force = Vec3()
        for index in neighbors(grid, x[i]):
            if index != i:
                force += push(x[index] - x[i], rho[i], rho[index], h)
        f[i] = force + Vec3(0.0, -0.1, 0.0)


P = np.random.default_rng(30).uniform(0, 4, (400, 3)).astype(np.float32)
key = P.astype(int) @ [16, 4, 1]
grid = Grid(np.searchsorted(np.sort(key), np.arange(65)).astype(np.int32), np.argsort(key).astype(np.int32), 4, 1.0)
rho, f = gust.GpuVec.zeros(400, dtype=float), gust.GpuVec.zeros(400, dtype=Vec3)
forces(grid, gust.GpuVec.from_numpy(P, dtype=Vec3), rho, f, 1.0)
d = P[None].astype(float) - P[:, None]
r = np.linalg.norm(d, axis=2)
R = (np.maximum(1 - r * r, 0) ** 3).sum(1)
w = np.maximum(1 - r, 0) ** 2 * (R[:, None] + R) / (2 * R) / (r + np.eye(400))
np.testing.assert_allclose(rho.to_numpy(), R, rtol=1e-4)
np.testing.assert_allclose(f.to_numpy(), -np.einsum("ij,ijk->ik", w, d) + [0, -0.1, 0], atol=1e-4)
