"""A tree of boxes, for finding those that a box or a ray meets."""

import math
from collections.abc import Iterator
from typing import Any

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, f64
from gust_algo._elements import specialised
from gust_algo._space.hierarchy import Hierarchy, kernels_of
from gust_algo._space.host import query
from gust_algo._space.points import Space, points_of
from gust_algo._space.steps import on_any_arrays, write_structure
from gust_algo._space.traversal import in_order, ray_from
from gust_algo._work import Array, Work


class Bvh:
    """A bounding volume hierarchy over the boxes from `low[i]` to `high[i]`, which include their faces."""

    def __init__(self, low: Any, high: Any) -> None:
        _build(self, low, high)

    @property
    def _device(self) -> gust.Device:
        return self._nodes.device

    def __repr__(self) -> str:
        return f"<Bvh of {self._count:,} boxes in {self._space.axes}D>"

    def refit(self, low: Any, high: Any) -> None:
        """Moves the boxes and keeps the tree's shape, on the device and with no wait."""
        _refit(self, low, high)

    @query
    def overlapping(self, low: Any, high: Any) -> Iterator[int]:
        """Yields the index of each box that overlaps or touches this one, once."""
        least, most = self._space.vector(low), self._space.vector(high)
        if _is_below(least, most):
            yield from in_order(
                self._nodes, lambda node: _is_below(node.low, most) & _is_below(least, node.high)
            )

    @query
    def along(self, origin: Any, direction: Any, max_distance: float = math.inf) -> Iterator[int]:
        """Yields the index of each box that a ray meets within that distance, once."""
        ray = ray_from(self._space.vector(origin), self._space.vector(direction))
        if ray.is_valid:
            limit = self._space.Real(max_distance) / ray.length
            yield from in_order(self._nodes, lambda node: ray.entry(node, limit, self._slack) < math.inf)

    def _take(self, space: Space, count: int, tree: Hierarchy) -> None:
        self._space = space
        self._count, self._tree, self._nodes, self._slack = count, tree, tree.nodes, space.slack


def _is_below(one: Any, other: Any) -> bool:
    is_below: bool = (one.x <= other.x) & (one.y <= other.y)
    return is_below & (one.z <= other.z) if len(one) == 3 else is_below


@on_any_arrays
def _build(bvh: Bvh, low: Any, high: Any) -> None:
    work = Work("Bvh", low, high)
    low, high, space = _corners(work, low, high)
    write_structure(
        lambda: bvh._take(space, len(low), Hierarchy(work, space, _boxes(work, space, low, high))), ()
    )


@on_any_arrays
def _refit(bvh: Bvh, low: Any, high: Any) -> None:
    work = Work("Bvh.refit", bvh._nodes)
    low, high, space = _corners(work, low, high)
    bvh._space.check_refit(work, "low", bvh._count, space, len(low))
    write_structure(lambda: bvh._tree.fit(work, _boxes(work, bvh._space, low, high)), (bvh._nodes,))


def _corners(work: Work, low: Any, high: Any) -> tuple[Array, Array, Space]:
    (low, space), (high, other) = points_of(work, "low", low), points_of(work, "high", high)
    shape = len(low), space.axes
    if (len(high), other.axes) != shape:
        raise ArgumentError(f"{work.label('high')} must have the shape {shape}, not {(len(high), other.axes)}")
    return low, high, other if other.Real is f64 else space


def _boxes(work: Work, space: Space, low: Array, high: Array) -> GpuVec[Any]:
    boxes = work.scratch(max(len(low), 1), kernels_of(space).Box)
    work.run(_boxer(space), len(boxes), low, high, boxes)
    return boxes


@specialised
def _boxer(space: Space) -> gust.Kernel[...]:
    Box: Any = kernels_of(space).Box
    vector, nothing = space.vector, kernels_of(space).nothing

    @gust.kernel(independent=True)
    def make_boxes(id: SV_DispatchThreadID, low: Any, high: Any, boxes: RWStructuredBuffer[Box]) -> None:
        box = Box(vector(low[id.x]), vector(high[id.x])) if id.x < len(low) else nothing
        boxes[id.x] = box if _is_below(box.low, box.high) else nothing

    return make_boxes
