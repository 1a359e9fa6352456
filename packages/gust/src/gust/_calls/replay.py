"""Runs the steps of a batch, a graph or a plan, with each stretch of launches as a sequence of the device's."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from gust._calls.step import BoundLaunch, Step
from gust._devices.device import Device
from gust.devices import CommandSequence, LaunchCommand, Replay

Runs: TypeAlias = Sequence[Callable[[], Any]]

# Pools that keep changing their lengths would otherwise leave a sequence for every length.
_MAX_SEQUENCES = 64


class _Stretch(NamedTuple):
    """The steps from `start` up to `stop`, which are all launches."""

    start: int
    stop: int
    replay: Replay


class Replayer:
    """Remembers the latest steps of its owner. Each field is replaced whole, so threads need no lock.

    Recording may cost more than a run, so launches are recorded when they come for the second time.
    """

    __slots__ = ("_sequences", "_bound", "_ready", "_is_eager")

    def __init__(self, earlier: "Replayer | None" = None) -> None:
        """`earlier` ran the same launches on other buffers, and shares its sequences with this one."""
        self._sequences: dict[tuple[LaunchCommand, ...], CommandSequence] = (
            earlier._sequences if earlier else {}
        )
        self._is_eager = earlier is not None
        self._bound: tuple[list[BoundLaunch | None], list[_Stretch] | None] = [], []
        # Only launches are kept. Any other step is made anew each time, and may hold a copy of host data.
        self._ready: tuple[list[Step], Runs] = [], ()

    def runs(self, device: Device, steps: list[Step]) -> Runs:
        """What to call, in order, to carry out the steps. The caller keeps the steps alive until then."""
        ready = self._ready
        if steps == ready[0]:
            return ready[1]
        launches = [step.launch for step in steps]
        known, stretches = self._bound
        if launches != known:
            stretches = None
            if not self._is_eager:
                self._bound, self._ready = (launches, None), ([], ())
                return [step.run for step in steps]
        if stretches is None:
            stretches = self._stretches(device, launches)
            self._bound, self._is_eager = (launches, stretches), False
        runs: list[Callable[[], Any]]
        if stretches and stretches[0].stop - stretches[0].start == len(steps):
            runs = [partial(stretches[0].replay, [step.block for step in steps])]
            self._ready = steps, runs
            return runs
        runs = [step.run for step in steps]
        for start, stop, replay in reversed(stretches):
            runs[start:stop] = [partial(replay, [step.block for step in steps[start:stop]])]
        if len(steps) == 1 and launches[0] is not None:
            self._ready = steps, runs
        return runs

    def is_recorded(self, runs: Runs) -> bool:
        """Whether these runs are of launches alone, and will be given again for the same steps."""
        return runs is self._ready[1]

    def _stretches(self, device: Device, launches: list[BoundLaunch | None]) -> list[_Stretch]:
        stretches, stop = [], 0
        for _, group in groupby(launches, lambda launch: launch is None):
            members = list(group)
            start, stop = stop, stop + len(members)
            if len(bound := [launch for launch in members if launch is not None]) > 1:
                stretches.append(_Stretch(start, stop, self._bind(device, bound)))
        return stretches

    def _bind(self, device: Device, launches: list[BoundLaunch]) -> Replay:
        storages = {id(storage): storage for launch in launches for storage in launch.storages}
        numbers = {key: number for number, key in enumerate(storages)}
        commands = tuple(
            LaunchCommand(each.launch, each.extent, tuple(numbers[id(s)] for s in each.storages), each.sizes)
            for each in launches
        )
        if (sequence := self._sequences.get(commands)) is None:
            if len(self._sequences) >= _MAX_SEQUENCES:
                self._sequences.clear()
            sequence = self._sequences[commands] = device._backend.record(commands)
        return sequence.bind(list(storages.values()))


def run_all(runs: Runs) -> None:
    for run in runs:
        run()
