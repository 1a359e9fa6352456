"""Graphs: PageRank, a breadth-first search and all shortest paths."""

import numpy as np

n = 12
source = np.arange(30) % n
target = (np.arange(30) ** 2 + 3 * np.arange(30) // 2 + 1) % n
degree = np.bincount(source, minlength=n)
rank = np.full(n, 1 / n)
for _ in range(4):
    rank = 0.15 / n + 0.85 * np.bincount(target, weights=(rank / degree)[source], minlength=n)
print(np.sort(rank)[::-1][:3])

depth = -np.ones(n, dtype=np.int32)
frontier, level = np.array([0]), 0
while frontier.size:
    depth[frontier] = level
    reached = np.unique(target[np.isin(source, frontier)])
    frontier, level = reached[depth[reached] < 0], level + 1
print(depth, {int(k): int(c) for k, c in zip(*np.unique(depth, return_counts=True), strict=True)})

cost = np.full((n, n), np.inf)
cost[source, target] = 1
cost[np.diag_indices(n)] = 0
for k in range(n):
    np.minimum(cost, cost[:, k, None] + cost[k], out=cost)
print(cost[np.isfinite(cost)].max(), 3 in depth, list(depth[:2] + 1))
