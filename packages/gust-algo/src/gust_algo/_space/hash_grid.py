"""Points sorted by the bucket of their cell, for finding neighbours.

The cell (x, y, z) is in the bucket (x + A·y + B·z) modulo the size of the table. So a row of cells is one run
of the sorted points, and two cells share a bucket only if they are at least a `window` apart on some axis. A
query of fewer cells than that meets no point twice, and a larger one tests every point.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import gust
from gust import (
    ArgumentError,
    GpuVec,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    f32,
    i32,
    i64,
    u32,
)
from gust_algo._elements import specialised
from gust_algo._folding import adding
from gust_algo._scan import scan_into
from gust_algo._space.host import query
from gust_algo._space.points import Space, is_finite, points_of
from gust_algo._space.steps import on_any_arrays, write_structure
from gust_algo._work import Array, Work, fill

# A table's size is a power of two, so a hash may wrap.
_LEAST_BUCKETS, _MOST_BUCKETS = 1 << 6, 1 << 26
# A bucket's points are put in order of index by counting, which is quadratic. Past this they stay as they came.
_MOST_RANKED = 256


class Hash(NamedTuple):
    buckets: int
    along_y: int
    along_z: int
    window: int


class HashGrid:
    """Finds the points near a point. `cell` is the side of a cell, at best the radius of the usual query.

    `period` is the side of a box whose faces join, or a side for each axis with None where they do not.
    """

    def __init__(
        self, points: Any, cell: float, *, period: float | Sequence[float | None] | Array | None = None
    ) -> None:
        if not _is_length(cell):
            raise ArgumentError(f"argument 'cell' of HashGrid must be a positive, finite number, not {cell!r}")
        self._cell, self._given_period = float(cell), period
        self._count = -1
        _build("HashGrid", self, points)

    @property
    def cell(self) -> float:
        return self._cell

    @property
    def order(self) -> GpuVec[i32]:
        """The indices of the points, cell by cell. Queries that are made in this order share their reads."""
        return self._order

    @property
    def _device(self) -> gust.Device:
        return self._order.device

    def __repr__(self) -> str:
        return f"<HashGrid of {len(self._order):,} points in {self._space.axes}D, with cells of {self._cell:g}>"

    def update(self, points: Any) -> None:
        """Sorts the points again, on the device and with no wait. Their number may change."""
        _build("HashGrid.update", self, points)

    @query
    def near(self, p: Any, radius: float) -> Iterator[int]:
        """Yields the index of each point that is at most `radius` from `p`, once."""
        centre, limit = self._space.vector(p), self._space.Real(radius)
        if not (is_finite(centre) and limit >= 0):
            return
        # A little further, for a point whose distance rounds down to the radius.
        reach = self._space.Vector(limit + limit * self._slack)
        if self._period is None:

            def is_near(point: Any) -> Any:
                return gust.dot(point - centre, point - centre) <= limit * limit

            yield from self._within(centre - reach, centre + reach, is_near)
        else:
            centre, image = _wrapped(centre, self._period), 0

            def is_near_across(point: Any) -> Any:
                offset, nearest = _across(point - centre, self._period)
                return (nearest == image) & (gust.dot(offset, offset) <= limit * limit)

            for image in range(1 << len(centre)):
                low, high = self._box_of(image, centre, reach)
                if all([low[axis] <= high[axis] for axis in range(len(centre))]):  # noqa: C419
                    yield from self._within(low, high, is_near_across)

    def _box_of(self, image: int, centre: Any, reach: Any) -> tuple[Any, Any]:
        """Where those neighbours lie that are nearest across a face on each axis whose bit `image` has."""
        low, high = centre - reach, centre + reach
        for axis in range(len(centre)):
            side, is_across = self._period[axis], image >> axis & 1 != 0
            if side > 0:
                shift = 0 if not is_across else side if 2 * centre[axis] < side else -side
                low[axis] = max(low[axis] + shift - side * self._slack, 0)
                high[axis] = min(high[axis] + shift + side * self._slack, side)
            elif is_across:
                low[axis], high[axis] = 1, 0
        return low, high

    def _within(self, low: Any, high: Any, accepts: Callable[[Any], Any]) -> Iterator[int]:
        """Each point that is accepted, of those whose cells may meet a box."""
        buckets, along_y, along_z, window = self._hash
        first, last = _cell(low * self._scale, self._space.Real), _cell(high * self._scale, self._space.Real)
        spans = [end - start for start, end in zip(first, last, strict=True)]
        is_small = all([span < window for span in spans])  # noqa: C419 (a comprehension is written out)
        width, height, rows, bucket = buckets, 1, 1, 0
        if is_small:
            width, height, bucket = i32(spans[0]) + 1, i32(spans[1]) + 1, _bucket(first, self._hash)
            rows = height * (i32(spans[-1]) + 1) if len(spans) == 3 else height
        y, layer = 0, bucket
        for _ in range(rows):
            # A row that passes the end of the table goes on at its start.
            count, end = self._starts[buckets], bucket + width
            stop = self._starts[end] if end <= buckets else self._starts[end - buckets] + count
            for start in range(self._starts[bucket], stop, 32):
                # Most points fail. Marking first lets neighbouring invocations run the caller's body together.
                marks = u32(0)
                for step in range(min(32, stop - start)):
                    marks |= u32(accepts(self._sorted[_around(start + step, count)])) << step
                while marks:
                    slot = _around(start + i32(gust.trailing_zeros(marks)), count)
                    marks &= marks - 1
                    yield self._order[slot]
            y += 1
            if y == height:
                y, layer = 0, (layer + along_z) & (buckets - 1)
            bucket = layer if y == 0 else (bucket + along_y) & (buckets - 1)

    def _allocate(self, work: Work, space: Space, count: int) -> None:
        period = _period_of(self._given_period, space)
        dtype = gust.dtype(space.Real)
        if not np.finfo(dtype).tiny < self._cell < 1 / np.finfo(dtype).tiny:
            raise ArgumentError(f"a cell of {self._cell:g} is out of the range of {dtype}")
        self._space, self._count = space, count
        self._period: Any = period
        self._scale, self._slack = dtype.type(1 / self._cell), space.slack
        self._hash = _hash_for(
            min(max(1 << (count - 1).bit_length(), _LEAST_BUCKETS), _MOST_BUCKETS), space.axes
        )
        self._sorted, self._order = work.scratch(count, space.Vector), work.scratch(count, i32)
        # One more bucket holds the points that are not finite, which no query finds.
        self._starts = work.scratch(self._hash.buckets + 2, i32)


@on_any_arrays
def _build(name: str, grid: HashGrid, points: Any) -> None:
    work = Work(name, points, getattr(grid, "_order", None))
    points, space = points_of(work, "points", points)
    count = len(points)
    if grid._count != count or (grid._device, grid._space) != (work.device, space):
        work.require_now("the points must keep their number, their type and their device")
        grid._allocate(work, space, count)
    write_structure(lambda: _sort(work, grid, points), (grid._starts, grid._order, grid._sorted))


def _sort(work: Work, grid: HashGrid, points: Array) -> None:
    space, count = grid._space, grid._count
    starts, period = grid._starts, space.Vector(0) if grid._period is None else grid._period
    locate, gather = _kernels(space, grid._period is not None)
    counts, keys, ranks = (work.scratch(length, i32) for length in (len(starts), count, count))
    work.run(fill, len(counts), 0, counts)
    work.run(locate, count, points, grid._scale, period, *grid._hash, keys)
    is_serial = work.schedule == "looped"
    work.run(_count_in_turn if is_serial else _count_at_once, 1 if is_serial else count, keys, ranks, counts)
    scan_into(work, adding(i32), 0, counts, starts, inclusive=False)
    placed = grid._order if is_serial else work.scratch(count, i32)
    work.run(_place, count, keys, ranks, starts, placed)
    if not is_serial:
        work.run(_rank, count, keys, placed, starts, grid._order)
    work.run(gather, count, points, period, grid._order, grid._sorted)


def _cell(place: Any, Real: Any) -> Any:
    return [
        _whole(gust.floor(x), i32, 23, 127) if Real is f32 else _whole(gust.floor(x), i64, 52, 1023)
        for x in place
    ]


def _whole(x: Any, Whole: Any, digits: Any, bias: Any) -> Any:
    """Where floats are over 1 apart, each has the next number, so that far points do not share buckets."""
    sparse = Whole(1) << digits
    far = gust.bitcast(abs(x), Whole) - (bias + digits - 1) * sparse
    return Whole(x) if far <= sparse else far if x > 0 else -far


def _bucket(cell: Any, hashing: Hash) -> Any:
    total = u32(cell[0]) + u32(cell[1]) * u32(hashing.along_y)
    if len(cell) == 3:
        total += u32(cell[2]) * u32(hashing.along_z)
    return i32(total) & (hashing.buckets - 1)


def _around(slot: int, count: int) -> int:
    return slot if slot < count else slot - count


def _wrapped(point: Any, period: Any) -> Any:
    inside = point.copy()
    for axis in range(len(point)):
        if period[axis] > 0 and not 0 <= point[axis] < period[axis]:
            inside[axis] = point[axis] % period[axis]
    return inside


def _across(offset: Any, period: Any) -> tuple[Any, int]:
    """The lengths of the shortest way, and a bit for each axis on which it crosses a face."""
    lengths, image = abs(offset), 0
    for axis in range(len(offset)):
        if 0 < period[axis] < 2 * lengths[axis]:
            lengths[axis] = period[axis] - lengths[axis]
            image |= 1 << axis
    return lengths, image


@specialised
def _kernels(space: Space, is_periodic: bool) -> tuple[gust.Kernel[...], gust.Kernel[...]]:
    Real: Any = space.Real
    Vector: Any = space.Vector
    vector = space.vector

    @gust.kernel(independent=True)
    def locate_points(
        id: SV_DispatchThreadID,
        points: Any,
        scale: Real,
        period: Vector,
        buckets: i32,
        along_y: i32,
        along_z: i32,
        window: i32,
        keys: RWStructuredBuffer[i32],
    ) -> None:
        point, key = vector(points[id.x]), buckets
        if is_finite(point):
            cell = _cell((_wrapped(point, period) if is_periodic else point) * scale, Real)
            key = _bucket(cell, Hash(buckets, along_y, along_z, window))
        keys[id.x] = key

    @gust.kernel(independent=("points",))
    def gather_points(
        id: SV_DispatchThreadID,
        points: Any,
        period: Vector,
        order: StructuredBuffer[i32],
        ordered: RWStructuredBuffer[Vector],
    ) -> None:
        point = vector(points[order[id.x]])
        ordered[id.x] = _wrapped(point, period) if is_periodic and is_finite(point) else point

    return locate_points, gather_points


@gust.kernel(independent=("counts",))
def _count_at_once(
    id: SV_DispatchThreadID,
    keys: StructuredBuffer[i32],
    ranks: RWStructuredBuffer[i32],
    counts: RWStructuredBuffer[i32],
) -> None:
    ranks[id.x] = gust.atomic_add(counts, keys[id.x], 1)


@gust.kernel(workgroup_size=1, independent=True)
def _count_in_turn(
    id: SV_DispatchThreadID,
    keys: StructuredBuffer[i32],
    ranks: RWStructuredBuffer[i32],
    counts: RWStructuredBuffer[i32],
) -> None:
    """One thread of a CPU does this sooner than several that lock the bus, and leaves nothing to rank."""
    if gust.group_id().x == 0:
        for index, key in enumerate(keys):
            ranks[index] = counts[key]
            counts[key] += 1


@gust.kernel(independent=("starts",))
def _rank(
    id: SV_DispatchThreadID,
    keys: StructuredBuffer[i32],
    placed: StructuredBuffer[i32],
    starts: StructuredBuffer[i32],
    order: RWStructuredBuffer[i32],
) -> None:
    """The atomics came in any order. Once ranked, a sum over neighbours has the same bits each time."""
    index, slot = placed[id.x], id.x
    start, stop = starts[keys[index]], starts[keys[index] + 1]
    if stop - start <= _MOST_RANKED:
        slot = start + sum(i32(placed[other] < index) for other in range(start, stop))
    order[slot] = index


@gust.kernel(independent=True)
def _place(
    id: SV_DispatchThreadID,
    keys: StructuredBuffer[i32],
    ranks: StructuredBuffer[i32],
    starts: StructuredBuffer[i32],
    placed: RWStructuredBuffer[i32],
) -> None:
    placed[starts[keys[id.x]] + ranks[id.x]] = id.x


def _is_length(value: Any) -> bool:
    is_number = isinstance(value, int | float) or getattr(value, "shape", None) == ()
    return is_number and 0 < float(value) < math.inf


def _period_of(given: Any, space: Space) -> Any:
    """A vector with zero for an axis that has no period, or None if none has one."""
    is_one = not hasattr(given, "__len__") or getattr(given, "shape", None) == ()
    sides = [given] * space.axes if is_one else list(given)
    sides = [None if isinstance(side, float | np.floating) and side == math.inf else side for side in sides]
    if len(sides) != space.axes or not all(side is None or _is_length(side) for side in sides):
        raise ArgumentError(
            f"argument 'period' of HashGrid must be a positive number, or {space.axes} of them with None for "
            f"an axis that has no period, not {given!r}"
        )
    lengths = [0 if side is None else float(side) for side in sides]
    return None if not any(lengths) else space.Vector(*lengths)


@functools.cache
def _hash_for(buckets: int, axes: int) -> Hash:
    """Of some multipliers, those that best keep apart the cells of a block, and of a sheet across each axis."""

    def evenness(steps: tuple[int, ...]) -> float:
        sheets = [*steps, steps[1] * pow(steps[0], -1, buckets) % buckets] if axes == 3 else []
        flat = (_window(buckets, (step,)) / buckets**0.5 for step in sheets)
        return float(min([_window(buckets, steps) / buckets ** (1 / axes), *flat]))

    roots = math.sqrt(2), math.sqrt(3)
    tried = [tuple(int(n * root % 1 * buckets) | 1 for root in roots[: axes - 1]) for n in range(1, 33)]
    steps = max(tried, key=evenness)
    return Hash(buckets, steps[0], steps[1] if axes == 3 else 0, _window(buckets, steps))


def _window(buckets: int, steps: tuple[int, ...]) -> int:
    """The side of the largest cube of cells that all have their own buckets."""
    most = math.ceil(buckets ** (1 / (len(steps) + 1)))  # No larger cube fits in the table.
    others = np.meshgrid(np.arange(most + 1), *[np.arange(-most, most + 1)] * (len(steps) - 1), sparse=True)
    x = sum(step * other for step, other in zip(steps, others, strict=True)) & (buckets - 1)
    apart = functools.reduce(np.maximum, map(abs, others), np.minimum(x, buckets - x))
    return int(apart[apart > 0].min())
