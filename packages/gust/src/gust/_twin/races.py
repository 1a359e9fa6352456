"""Finds data races, and reads of workgroup memory that nothing has written.

Each cell remembers one access of each kind. That is enough, because an access is forgotten only for a later
one of its own workgroup with a barrier between them: whatever would race with it races with that one too.
Where subgroup operations let an invocation run again after others, a cell also remembers a second invocation's.
"""

import linecache
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gust._twin.faults import KernelFault
from gust._twin.memory import Leaves, Region
from gust._twin.schedule import Schedule
from gust_macros.tree import Location, Shared, Site


@dataclass(frozen=True)
class Access:
    name: str
    reads: bool
    writes: bool
    atomic: bool

    def conflicts_with(self, other: "Access") -> bool:
        return (self.writes or other.writes) and not (self.atomic and other.atomic)


READ = Access("read", reads=True, writes=False, atomic=False)
WRITE = Access("write", reads=False, writes=True, atomic=False)
ATOMIC_LOAD = Access("atomic load", reads=True, writes=False, atomic=True)
ATOMIC_STORE = Access("atomic store", reads=False, writes=True, atomic=True)
ATOMIC_UPDATE = Access("atomic update", reads=True, writes=True, atomic=True)
_ACCESSES = WRITE, ATOMIC_STORE, ATOMIC_UPDATE, READ, ATOMIC_LOAD

# watch(cell, place) records an access from `locations[place]`, and raises if it is a fault.
Watch = Callable[[int, int], None]


def watch_each(watch: Watch, start: int, leaves: Leaves, place: int) -> None:
    for _, offset in leaves:
        watch(start + offset, place)


class Detector:
    """Watches one region. A log holds, for each cell, a time plus a place's number, or zero."""

    def __init__(
        self, region: Region, accesses: Collection[Access], schedule: Schedule, locations: Sequence[Location]
    ) -> None:
        self._region, self._schedule, self._locations = region, schedule, locations
        self._stamps = np.zeros((len(accesses), 1 + schedule.interrupts_turns, max(region.size, 1)), np.int64)
        kinds = zip(sorted(accesses, key=_ACCESSES.index), self._stamps, strict=True)
        self._logs = [(access, row.data) for access, rows in kinds for row in rows]

    def forget(self) -> None:
        self._stamps.fill(0)

    def watcher(self, access: Access) -> Watch:
        clock, tick = self._schedule, self._schedule.tick
        own, *seconds = (log for other, log in self._logs if other is access)
        rivals = [(other, log) for other, log in self._logs if access.conflicts_with(other)]
        needs_value = access.reads and isinstance(self._region.memory, Shared)
        writes = [log for other, log in self._logs if other.writes]

        def watch(cell: int, place: int) -> None:
            now = clock.now
            for other, log in rivals:
                stamp = log[cell]
                if (
                    stamp
                    and not now <= stamp < now + tick
                    and not clock.group_began <= stamp < clock.phase_began
                ):
                    raise self._race(cell, access, place, other, stamp)
            if needs_value:
                for log in writes:
                    if log[cell]:
                        break
                else:
                    raise self._unwritten(cell, access, place)
            stamp = own[cell]
            if not stamp or clock.group_began <= stamp < clock.phase_began:
                own[cell] = now + place
            elif seconds and not now <= stamp < now + tick:
                seconds[0][cell] = now + place

        return watch

    def _race(self, cell: int, access: Access, place: int, other: Access, stamp: int) -> KernelFault:
        text = f"data race on {self._region.describe(cell)}: nothing orders this {access.name}"
        earlier = self._locations[stamp % self._schedule.tick]
        invocation = self._schedule.invocation_at(stamp)
        sequel = f"\nand the {other.name}\n  at {earlier.filename}:{earlier.lineno}, in invocation {invocation}"
        if source := linecache.getline(earlier.filename, earlier.lineno).strip():
            sequel += f"\n    {source}"
        return KernelFault(Site(self._locations[place], (text,)), sequel=sequel)

    def _unwritten(self, cell: int, access: Access, place: int) -> KernelFault:
        text = f"{access.name} of unwritten workgroup memory: {self._region.describe(cell)}"
        sequel = (
            "\nWorkgroup memory does not start at zero. Write it first, and if another invocation does that, "
            "put gust.workgroup_barrier() between the two, or they race."
        )
        return KernelFault(Site(self._locations[place], (text,)), sequel=sequel)
