"""Clustering."""

import numpy as np

rng = np.random.default_rng(0)
truth = np.array([[0, 0], [10, 0], [0, 10]])
points = np.concatenate([rng.normal(centre, 0.2, (40, 2)) for centre in truth])
rng.shuffle(points)

centres = points[[0]]
while len(centres) < 3:
    gaps = np.linalg.norm(points[:, np.newaxis] - centres, axis=2).min(axis=1)
    centres = np.vstack([centres, points[np.argmax(gaps)]])

for _ in range(10):
    labels = ((points[:, None, :] - centres[None]) ** 2).sum(-1).argmin(1)
    moved = np.array([points[labels == k].mean(axis=0) for k in range(3)])
    if np.allclose(moved, centres):
        break
    centres = moved

print(sorted(np.rint(centres).astype(int).tolist()), np.bincount(labels))
