"""Builds a binary tree over boxes, with no atomics and no wait, and fits its bounds.

The boxes are sorted along a Morton curve, and each node splits its run where the highest bit changes (Karras,
"Maximizing Parallelism in the Construction of BVHs, Octrees, and k-d Trees", 2012). The two halves of the split
after leaf `k` are the nodes `2k` and `2k + 1`. The root is the last node but one, and the last is empty.
"""

import itertools
import math
from typing import Any

import gust
from gust import GpuVec, IVec3, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, UVec2, i32, u32
from gust_algo._elements import specialised
from gust_algo._indexing import gather_into
from gust_algo._radix_sort import radix_sort
from gust_algo._reduce import reduce
from gust_algo._space.points import Space, is_finite
from gust_algo._work import Work

# A leaf's key is its Morton code and then its place. Each level uses up a bit of that, which bounds the depth.
MOST_DEPTH = 64
# Bounds come from a pyramid, in which each box holds this many of the level below.
_FAN = 4


class Hierarchy:
    """`boxes` holds `Kernels.Box`es, at least one. A box with nothing in it is `Kernels.nothing`."""

    def __init__(self, work: Work, space: Space, boxes: GpuVec[Any]) -> None:
        self._space, kernels = space, kernels_of(space)
        count = len(boxes)
        bounds = work.scratch(1, kernels.Box)
        reduce(boxes, kernels.union, kernels.nothing, kernels.centre, out=bounds)
        # The high word has 30 bits of the code, and one that sets apart the boxes with no centre.
        low_bits = min(30, MOST_DEPTH - 31 - (count - 1).bit_length())
        lows, highs, moved = (work.scratch(count, u32) for _ in range(3))
        work.run(kernels.encode, count, boxes, bounds, 30 - low_bits, lows, highs)
        self._order = order = work.scratch(count, i32)
        radix_sort(work, lows, None, None, order, low_bits)
        gather_into(work, highs, order, moved)
        radix_sort(work, moved, None, order, order)
        codes = work.scratch(count, UVec2)
        work.run(_join_codes, count, highs, lows, order, codes)
        self._links = work.scratch(2 * count, IVec3)
        work.run(_link_nodes, 2 * count, codes, order, self._links)
        self.nodes = work.scratch(2 * count, kernels.Node)
        self.fit(work, boxes)

    def fit(self, work: Work, boxes: GpuVec[Any]) -> None:
        """A node is a run of leaves, so its bounds need not wait for its children's."""
        kernels, lengths = kernels_of(self._space), [len(boxes)]
        while lengths[-1] >= 2 * _FAN:
            lengths.append(lengths[-1] // _FAN)
        pyramid, start = work.scratch(sum(lengths), kernels.Box), 0
        work.run(kernels.order_boxes, len(boxes), boxes, self._order, pyramid)
        for below, length in itertools.pairwise(lengths):
            work.run(kernels.raise_level, length, start, start + below, pyramid)
            start += below
        work.run(kernels.fit_nodes, len(self.nodes), self._links, pyramid, self.nodes)


class Kernels:
    """The types and the kernels for one kind of point."""

    def __init__(self, space: Space) -> None:
        Real: Any = space.Real
        Vector: Any = space.Vector
        axes, digits = space.axes, 30 // space.axes

        @gust.struct
        class Box:
            low: Vector
            high: Vector

        @gust.struct
        class Node:
            """`down` is the first child, or `~index` in a leaf. `past` is the next node outside this one."""

            low: Vector
            down: i32
            high: Vector
            past: i32

        nothing = Box(Vector(math.inf), Vector(-math.inf))

        @gust.gpu
        def union(a: Box, b: Box) -> Box:
            low = Vector(*[min(a.low[axis], b.low[axis]) for axis in range(axes)])
            return Box(low, Vector(*[max(a.high[axis], b.high[axis]) for axis in range(axes)]))

        @gust.gpu
        def centre(box: Box) -> Box:
            """Halved, so that no difference of two overflows."""
            if not (is_finite(box.low) and is_finite(box.high)):
                return nothing
            middle = box.low * 0.25 + box.high * 0.25
            return Box(middle, middle)

        @gust.kernel(independent=("bounds",))
        def encode(
            id: SV_DispatchThreadID,
            boxes: StructuredBuffer[Box],
            bounds: StructuredBuffer[Box],
            dropped: i32,
            lows: RWStructuredBuffer[u32],
            highs: RWStructuredBuffer[u32],
        ) -> None:
            """One scale for all axes keeps the nodes of a flat scene square."""
            middle, all_of = centre(boxes[id.x]), bounds[0]
            low, high = u32(0), u32(1 << 30)
            if middle.low.x <= middle.high.x:
                side, high = max(all_of.high - all_of.low), u32(0)
                for axis in range(axes):
                    share = (middle.low[axis] - all_of.low[axis]) / side if side > 0 else Real(0)
                    place = min(u32(share * 4**digits), 4**digits - 1)
                    high |= _spread(place >> digits, axes) << axis
                    low |= _spread(place & 2**digits - 1, axes) << axis
            lows[id.x], highs[id.x] = low >> dropped, high

        @gust.kernel(independent=("pyramid",))
        def order_boxes(
            id: SV_DispatchThreadID,
            boxes: StructuredBuffer[Box],
            order: StructuredBuffer[i32],
            pyramid: RWStructuredBuffer[Box],
        ) -> None:
            pyramid[id.x] = boxes[order[id.x]]

        @gust.kernel(independent=True)
        def raise_level(
            id: SV_DispatchThreadID, below: i32, start: i32, pyramid: RWStructuredBuffer[Box]
        ) -> None:
            box = nothing
            for part in range(_FAN):
                box = union(box, pyramid[below + _FAN * id.x + part])
            pyramid[start + id.x] = box

        @gust.kernel(independent=("pyramid",))
        def fit_nodes(
            id: SV_DispatchThreadID,
            links: StructuredBuffer[IVec3],
            pyramid: StructuredBuffer[Box],
            nodes: RWStructuredBuffer[Node],
        ) -> None:
            first, stop, down = links[id.x]
            box, past, start, length = nothing, 2 * stop - 1, 0, len(nodes) >> 1
            while first < stop:
                # The ends that fill no box of the next level, or all of a short run.
                ahead, behind = -first & _FAN - 1, stop & _FAN - 1
                if stop - first < 2 * _FAN:
                    ahead, behind = stop - first, 0
                for step in range(ahead + behind):
                    place = first + step if step < ahead else stop - 1 - step + ahead
                    box = union(box, pyramid[start + place])
                first, stop = (first + ahead) // _FAN, (stop - behind) // _FAN
                start, length = start + length, length // _FAN
            # An infinite query overlaps even an empty box, so that leads nowhere.
            nodes[id.x] = Node(box.low, down if box.low.x <= box.high.x else past, box.high, past)

        self.Box, self.Node, self.nothing, self.union, self.centre = Box, Node, nothing, union, centre
        self.encode, self.order_boxes, self.raise_level, self.fit_nodes = (
            encode,
            order_boxes,
            raise_level,
            fit_nodes,
        )


kernels_of = specialised(Kernels)


@gust.gpu
def _spread(bits: u32, axes: i32) -> u32:
    """Moves each of 10 bits to three times its place, or each of 15 to twice."""
    if axes == 2:
        bits = (bits | bits << 8) & 0x00FF_00FF
        bits = (bits | bits << 4) & 0x0F0F_0F0F
        bits = (bits | bits << 2) & 0x3333_3333
        return (bits | bits << 1) & 0x5555_5555
    bits = (bits | bits << 16) & 0x0300_00FF
    bits = (bits | bits << 8) & 0x0300_F00F
    bits = (bits | bits << 4) & 0x030C_30C3
    return (bits | bits << 2) & 0x0924_9249


@gust.kernel
def _join_codes(
    id: SV_DispatchThreadID,
    highs: StructuredBuffer[u32],
    lows: StructuredBuffer[u32],
    order: StructuredBuffer[i32],
    codes: RWStructuredBuffer[UVec2],
) -> None:
    codes[id.x] = UVec2(highs[order[id.x]], lows[order[id.x]])


@gust.gpu
def _shared_bits(codes: StructuredBuffer[UVec2], code: UVec2, leaf: i32, other: i32) -> i32:
    """How many leading bits the keys of two leaves share, or -1 if there is no such other leaf."""
    if not 0 <= other < len(codes):
        return -1
    high, low = codes[other] ^ code
    word, before = (high, 0) if high else (low, 32) if low else (u32(leaf ^ other), 64)
    return before + i32(gust.leading_zeros(word))


@gust.gpu
def _run_from(codes: StructuredBuffer[UVec2], leaf: i32, way: i32, shared: i32, step: i32) -> i32:
    """How many of the next leaves share more than `shared` bits with this one. It is below twice `step`."""
    code, length = codes[leaf], 0
    while step > 0:
        if _shared_bits(codes, code, leaf, leaf + way * (length + step)) > shared:
            length += step
        step >>= 1
    return length


@gust.kernel(independent=("codes", "order"))
def _link_nodes(
    id: SV_DispatchThreadID,
    codes: StructuredBuffer[UVec2],
    order: StructuredBuffer[i32],
    links: RWStructuredBuffer[IVec3],
) -> None:
    """Gives each node the first leaf of its run, the end of that, and its `down`."""
    leaf, way = (id.x + 1) >> 1, 2 * (id.x & 1) - 1
    if leaf == len(codes):
        links[id.x] = IVec3(leaf, leaf, 0)
        return
    code = codes[leaf]
    outside, reach = _shared_bits(codes, code, leaf, leaf - way), 1
    while _shared_bits(codes, code, leaf, leaf + way * reach) > outside:
        reach *= 2
    end = leaf + way * _run_from(codes, leaf, way, outside, reach >> 1)
    down = ~order[leaf]
    if end != leaf:
        inner = leaf + way * _run_from(codes, leaf, way, _shared_bits(codes, code, leaf, end), reach >> 1)
        down = 2 * min(inner, inner + way)
    links[id.x] = IVec3(min(leaf, end), max(leaf, end) + 1, down)
