"""Molecular dynamics in a periodic box."""

import numpy as np

box = 3.6
grid = np.stack(np.meshgrid(*[np.arange(3) * 1.2] * 3, indexing="ij"), axis=-1).reshape(-1, 3)
x = grid + 0.05 * np.sin(np.arange(grid.size) ** 2).reshape(grid.shape)
v = np.zeros_like(x)
i, j = np.triu_indices(len(x), k=1)

for _ in range(3):
    d = x[i] - x[j]
    d -= box * np.round(d / box)
    r2 = np.einsum("ij,ij->i", d, d)
    pull = np.where(r2 < 1.7**2, 48 / r2**7 - 24 / r2**4, 0.0)[:, None] * d
    force = np.zeros_like(x)
    np.add.at(force, i, pull)
    np.subtract.at(force, j, pull)
    v += 0.005 * force
    x = (x + 0.005 * v) % box

distances = np.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))
np.fill_diagonal(distances, np.inf)
nearest = np.argsort(distances, axis=1)[:, :2]
print(0.5 * np.sum(v * v), np.cross(x, v).sum(0), nearest[:3], np.histogram(np.sqrt(r2), bins=4)[0])
