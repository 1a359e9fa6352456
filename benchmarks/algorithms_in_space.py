"""Building and querying a hash grid, a tree of boxes and a mesh, beside Warp, on the CPU and on a card.

On a card, the aims are 0.5 ms for `grid-build`, 5 ms for `mesh-build`, and 8,389 µs for the 2^22 rays of
`rays-primary`, which is 500 million a second.
"""

import importlib
from operator import methodcaller

import numpy as np
from scipy.spatial import cKDTree

from benchmarks import scenes
from benchmarks.harness import Check, Contender, peer, workload

MILLION = 1_000_000


def _contenders(device, kind, data, run, query):
    """`run` and `query` take GUST's structure or Warp's."""
    mine, calls = getattr(scenes, kind)(*data), 1 if device.kind == "cpu" else 10
    yield Contender("GUST", lambda: run(mine), lambda: query(mine).to_numpy(), device.synchronize, calls)
    warp = peer("warp")
    if warp and (device.kind == "cpu" or warp.is_cuda_available()):
        place = "cpu" if device.kind == "cpu" else "cuda"
        theirs = getattr(importlib.import_module("benchmarks.warp_space"), kind)(place, *data)
        yield Contender("Warp", lambda: run(theirs), lambda: query(theirs).numpy(), warp.synchronize, calls)


def _register(name, entries, run, query=None, *, target=1.5):
    for kind in ("cpu", "gpu"):
        workload(f"space/{kind}/{name}", kind, target if kind == "cpu" else None)(
            lambda device, scale: entries(device, scale, run, query or run)
        )


def _grid(device, scale, run, query):
    points, radius = scenes.cloud(max(100, int(MILLION * scale)))
    yield scenes.counts_check(points, radius)
    yield from _contenders(device, "Grid", (points, radius), run, query)


def _boxes(device, scale, run, query):
    vertices, triangles = scenes.bumpy_torus(MILLION * scale)
    low, high = vertices[triangles].min(1), vertices[triangles].max(1)
    sample = np.linspace(0, len(low) - 1, 20, dtype=int)
    yield Check([((low <= high[i]) & (low[i] <= high)).all(1).sum() for i in sample], rtol=0, sample=sample)
    yield from _contenders(device, "Boxes", (low, high), run, query)


def _rays(make):
    def entries(device, scale, run, query):
        count = max(16, int(scale * 2 ** (18 if device.kind == "cpu" else 22)))
        data = *scenes.bumpy_torus(MILLION * scale), *make(count)
        yield scenes.rays_check(*data)
        yield from _contenders(device, "Scene", data, run, query)

    return entries


def _closest(device, scale, run, query):
    """The closest vertex is within an edge of the closest point."""
    vertices, triangles = scenes.bumpy_torus(MILLION * scale)
    rng, count = np.random.default_rng(2), max(16, int(scale * 2 ** (16 if device.kind == "cpu" else 20)))
    points = (rng.choice(vertices, count) + rng.normal(0, 0.02, (count, 3))).astype(np.float32)
    edge = np.linalg.norm(np.diff(vertices[triangles], axis=1), axis=2).max()
    yield Check(cKDTree(vertices).query(points[:500])[0], atol=edge, sample=slice(500))
    yield from _contenders(device, "Scene", (vertices, triangles, points, points), run, query)


_build, _count, _cast = map(methodcaller, ("build", "count", "cast"))
_register("grid-build", _grid, _build, _count)
_register("grid-query", _grid, _count)
_register("grid-query-unordered", _grid, methodcaller("count", in_order=False))
_register("boxes-build", _boxes, _build, _count)
_register("boxes-query", _boxes, _count)
_register("mesh-build", _rays(scenes.primary_rays), _build, _cast)
_register("mesh-refit", _rays(scenes.primary_rays), methodcaller("refit"), _cast, target=None)
_register("rays-primary", _rays(scenes.primary_rays), _cast)
_register("rays-scattered", _rays(scenes.scattered_rays), _cast)
_register("closest", _closest, methodcaller("closest"))
