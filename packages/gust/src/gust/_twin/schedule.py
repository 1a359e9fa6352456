"""The order in which invocations run, and the clock that tells which accesses that order really fixes.

Workgroups run one after another. Within one, each invocation runs up to its next barrier in turn: a phase.
The clock ticks once for each such turn, so a time identifies its workgroup, phase and invocation. A subgroup
operation interrupts a turn, and orders nothing, so the invocation resumes at the time that it had.
"""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from math import prod
from typing import Any, TypeAlias

from gust._reports import Invocation
from gust._twin.subgroups import answers
from gust._twin.values import class_of
from gust_macros.tree import Kernel
from gust_macros.types import IVEC3

_Position = class_of(IVEC3)
Steps: TypeAlias = Generator[Any, Any, None]


def _grid(size: Invocation, start: Invocation = (0, 0, 0)) -> Iterator[Any]:
    xs, ys, zs = (range(low, low + count) for low, count in zip(start, size, strict=True))
    return (_Position((x, y, z)) for z in zs for y in ys for x in xs)


def _triple(items: Iterator[int]) -> Invocation:
    x, y, z = items
    return x, y, z


class Schedule:
    """Times step by `tick`, which leaves room to add the number of a place in the source to one.

    An earlier access is ordered before the present one if it is in the tick from `now` (the same turn), or from
    `group_began` up to `phase_began` (the same workgroup, before a barrier).
    """

    def __init__(self, kernel: Kernel, extent: Invocation, tick: int, subgroup_size: int) -> None:
        self.tick, self.subgroup_size = tick, subgroup_size
        self.interrupts_turns = kernel.entry.effects.subgroups
        self.now = self.group_began = self.phase_began = 0
        self.thread: Any = _Position((0, 0, 0))
        self.extent, self._workgroup = extent, kernel.workgroup_size
        self._whole_groups = kernel.entry.effects.whole_groups
        # Where workgroups make no difference, the whole extent runs in order as one.
        self._size = self._workgroup if self._whole_groups or kernel.shared else extent
        self._groups: list[tuple[int, Invocation, Invocation]] = []

    @property
    def local(self) -> Any:
        return _Position(at % size for at, size in zip(self.thread, self._workgroup, strict=True))

    @property
    def group(self) -> Any:
        return _Position(at // size for at, size in zip(self.thread, self._workgroup, strict=True))

    @property
    def subgroup_lane(self) -> int:
        return (self.now - self.phase_began) // self.tick % self.subgroup_size

    @property
    def invocation(self) -> Invocation:
        return _triple(iter(self.thread))

    def invocation_at(self, time: int) -> Invocation:
        began, (x, y, z), size = self._groups[bisect_right(self._groups, time, key=lambda g: g[0]) - 1]
        row, column = divmod((time - began) // self.tick % prod(size), size[0])
        return x + column, y + row % size[1], z + row // size[1]

    def run(self, entry: Callable[..., Any], arguments: list[Any], new_group: Callable[[], None]) -> None:
        counts = _triple(-(-whole // size) for whole, size in zip(self.extent, self._size, strict=True))
        for group in _grid(counts):
            start = _triple(at * size for at, size in zip(group, self._size, strict=True))
            size = self._size
            if not self._whole_groups:
                size = _triple(map(lambda n, whole, at: min(n, whole - at), size, self.extent, start))
            self.group_began = self.phase_began = self.now + self.tick
            self._groups.append((self.group_began, start, size))
            new_group()
            if self._whole_groups:
                self._interleave([(thread, entry(thread, *arguments)) for thread in _grid(size, start)])
                continue
            for thread in _grid(size, start):
                self.thread = thread
                self.now += self.tick
                entry(thread, *arguments)

    def _interleave(self, invocations: list[tuple[Any, Steps]]) -> None:
        """Control flow is uniform, so all invocations stop at one barrier or one subgroup operation."""
        replies: Iterable[Any] = repeat(None)
        while True:
            self.now, stops = self.phase_began - self.tick, []
            for (self.thread, steps), reply in zip(invocations, replies, strict=False):
                self.now += self.tick
                with suppress(StopIteration):
                    stops.append(steps.throw(reply) if isinstance(reply, Exception) else steps.send(reply))
            if not stops:
                return
            if stops[0] is None:
                self.phase_began, replies = self.now + self.tick, repeat(None)
            else:
                replies = answers(stops, self.subgroup_size)
