"""Triangles in a tree, for rays and closest points."""

import math
from typing import Any, NamedTuple

import numpy as np

import gust
from gust import (
    ArgumentError,
    GpuVec,
    IVec3,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    f32,
    i32,
)
from gust_algo._elements import specialised
from gust_algo._space.hierarchy import Hierarchy, kernels_of
from gust_algo._space.host import query
from gust_algo._space.points import Space, host_array, is_finite, points_of, space_of
from gust_algo._space.steps import on_any_arrays, write_structure
from gust_algo._space.traversal import nearest_first, ray_from
from gust_algo._space.triangles import crossing, foot, unit_normal
from gust_algo._work import Array, Work


class Hit(NamedTuple):
    """`point` is `a + u * (b - a) + v * (c - a)`, and `normal` faces the side from which a, b, c turn left."""

    distance: Any
    triangle: int
    point: Any
    normal: Any
    uv: Any


class Mesh:
    """Triangles in 3D, as rows of three indices into `vertices`.

    It reads a `GpuVec` of vertices where it lies, so call `refit` after changing that. Other arrays are copied.
    """

    def __init__(self, vertices: Any, triangles: Any) -> None:
        _build(self, vertices, triangles)

    @property
    def _device(self) -> gust.Device:
        return self._nodes.device

    def __repr__(self) -> str:
        return f"<Mesh of {len(self._triangles):,} triangles on {len(self._vertices):,} vertices>"

    def refit(self, vertices: Any) -> None:
        """Moves the vertices and keeps the tree's shape, on the device and with no wait."""
        _refit(self, vertices)

    @query
    def raycast(self, origin: Any, direction: Any, max_distance: float = math.inf) -> Hit | None:
        """The first point of the mesh on a ray, from either side. `direction` has any length."""
        ray = ray_from(self._space.vector(origin), self._space.vector(direction))
        found = self._first_on(ray, self._space.Real(max_distance) / ray.length) if ray.is_valid else -1
        if found < 0:
            return None
        a, b, c = self._corners(found)
        _, steps, u, v = crossing(ray, a, b, c, self._splitter)
        return Hit(
            steps * ray.length, found, a + u * (b - a) + v * (c - a), unit_normal(a, b, c), self._Pair(u, v)
        )

    @query
    def closest(self, p: Any, max_distance: float = math.inf) -> Hit | None:
        """The point of the mesh that is closest to `p`."""
        target, limit = self._space.vector(p), self._space.Real(max_distance)
        found = self._closest_to(target, limit * limit) if is_finite(target) and limit >= 0 else -1
        if found < 0:
            return None
        a, b, c = self._corners(found)
        square, u, v = foot(target, a, b, c)
        distance = gust.sqrt(square) if square > 0 else square  # The root has no slope at zero.
        return Hit(distance, found, a + u * (b - a) + v * (c - a), unit_normal(a, b, c), self._Pair(u, v))

    def _first_on(self, ray: Any, limit: Any) -> int:
        def gap_to(node: Any) -> Any:
            return ray.entry(node, limit, self._slack)

        found = -1
        for triangle in nearest_first(self._nodes, gap_to):
            a, b, c = self._corners(triangle)
            is_hit, steps, _, _ = crossing(ray, a, b, c, self._splitter)
            if is_hit and steps <= limit:
                found, limit = triangle, steps
        return found

    def _closest_to(self, target: Any, limit: Any) -> int:
        def gap_to(node: Any) -> Any:
            square = 0 * self._slack
            for axis in range(3):
                square += max(node.low[axis] - target[axis], target[axis] - node.high[axis], 0) ** 2
            return square if square <= limit else math.inf

        found = -1
        for triangle in nearest_first(self._nodes, gap_to):
            a, b, c = self._corners(triangle)
            square = foot(target, a, b, c).square
            if square <= limit:
                found, limit = triangle, square
        return found

    def _corners(self, triangle: int) -> tuple[Any, Any, Any]:
        i, j, k = self._triangles[triangle]
        return (
            self._space.vector(self._vertices[i]),
            self._space.vector(self._vertices[j]),
            self._space.vector(self._vertices[k]),
        )

    def _take(self, space: Space, triangles: GpuVec[Any]) -> None:
        self._space = space
        self._Pair, self._slack = space_of(2, space.Real).Vector, space.slack
        self._splitter = np.float32(2**12 + 1) if space.Real is f32 else np.float64(2**27 + 1)
        self._triangles: Any = triangles
        self._own_vertices: GpuVec[Any] | None = None

    def _move_to(self, work: Work, vertices: Array) -> None:
        """Vertices from the host always go to one buffer, which a `Call` may have kept."""
        space = self._space
        if not isinstance(vertices, GpuVec):
            if self._own_vertices is None:
                self._own_vertices = work.scratch(len(vertices), space.Vector)
            self._own_vertices.write(vertices.astype(gust.dtype(space.Real), copy=False))
            vertices = self._own_vertices
        self._vertices: Any = vertices

    def _boxes(self, work: Work) -> GpuVec[Any]:
        boxes = work.scratch(max(len(self._triangles), 1), kernels_of(self._space).Box)
        work.run(_boxer(self._space), len(boxes), self._vertices, self._triangles, boxes)
        return boxes

    def _plant(self, tree: Hierarchy) -> None:
        self._tree, self._nodes = tree, tree.nodes


@on_any_arrays
def _build(mesh: Mesh, vertices: Any, triangles: Any) -> None:
    work = Work("Mesh", vertices, triangles)
    vertices, space = points_of(work, "vertices", vertices, (3,), uploads=False)
    mesh._take(space, _triangles_of(work, triangles, len(vertices)))
    mesh._move_to(work, vertices)
    write_structure(lambda: mesh._plant(Hierarchy(work, space, mesh._boxes(work))), ())


@on_any_arrays
def _refit(mesh: Mesh, vertices: Any) -> None:
    work = Work("Mesh.refit", mesh._nodes)
    vertices, space = points_of(work, "vertices", vertices, (3,), uploads=False)
    mesh._space.check_refit(work, "vertices", len(mesh._vertices), space, len(vertices))
    mesh._move_to(work, vertices)
    write_structure(lambda: mesh._tree.fit(work, mesh._boxes(work)), (mesh._nodes,))


def _triangles_of(work: Work, given: Any, vertices: int) -> GpuVec[Any]:
    triangles, label = work.checked("triangles", host_array(work, "triangles", given)), work.label("triangles")
    shape, dtype = (*triangles.shape, *triangles.dtype.shape), triangles.dtype.base
    if shape in ((0,), (0, 3)):
        return work.scratch(0, IVec3)
    if len(shape) != 2 or shape[1] != 3:
        remedy = "; pass x.reshape(-1, 3)" if len(shape) == 1 and shape[0] % 3 == 0 else ""
        raise ArgumentError(f"{label} must have the shape (n, 3), not {shape}{remedy}")
    if dtype.kind not in "iu":
        raise ArgumentError(f"{label} must hold integers, not {dtype}")
    if isinstance(triangles, GpuVec):
        own = work.scratch(len(triangles), IVec3)
        work.run(_copy_triangles, len(own), triangles, vertices, own)
        return own
    for index in (triangles.min(), triangles.max()):
        if not 0 <= index < vertices:
            raise ArgumentError(f"{label} holds the index {index}, but there are {vertices:,} vertices")
    return GpuVec.from_numpy(triangles.astype(np.int32, copy=False), IVec3, device=work.device)


@gust.kernel(independent=True)
def _copy_triangles(id: SV_DispatchThreadID, given: Any, vertices: i32, own: RWStructuredBuffer[IVec3]) -> None:
    i, j, k = given[id.x]
    own[id.x] = IVec3(i32(i), i32(j), i32(k))
    assert min(i, j, k) >= 0 and max(i, j, k) < vertices, f"triangle {id.x} names a vertex that the mesh lacks"


@specialised
def _boxer(space: Space) -> gust.Kernel[...]:
    Box: Any = kernels_of(space).Box
    vector, nothing, slack = space.vector, kernels_of(space).nothing, float(space.slack)

    @gust.kernel(independent=True)
    def box_triangles(
        id: SV_DispatchThreadID,
        vertices: Any,
        triangles: StructuredBuffer[IVec3],
        boxes: RWStructuredBuffer[Box],
    ) -> None:
        """A margin covers what `crossing` rounds off corners that lie far from the point of a hit."""
        box = nothing
        if id.x < len(triangles):
            i, j, k = triangles[id.x]
            a, b, c = vector(vertices[i]), vector(vertices[j]), vector(vertices[k])
            if is_finite(a) and is_finite(b) and is_finite(c):
                low, high = gust.minimum(gust.minimum(a, b), c), gust.maximum(gust.maximum(a, b), c)
                margin = max(high - low) * slack + gust.maximum(-low, high) * (slack / 8)
                box = Box(low - margin, high + margin)
        boxes[id.x] = box

    return box_triangles
