"""Calls whose number and extents depend on the lengths of pools, and which are made again when those change."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gust._calls.call import Call
from gust._calls.replay import Replayer, Runs, run_all
from gust._calls.step import Step, Tally, claims_of
from gust._data.gpu_pool import GpuPool
from gust._errors import ArgumentError

_NOTHING = Step(lambda: None, False, Tally(()), None, ())


def replanning(
    calls: Sequence[Call], pools: Sequence[GpuPool[Any]], remake: Callable[[], Sequence[Call]]
) -> list[Call]:
    """`calls` suit the pools' present lengths, and `remake` gives those for any others.

    Graphs and batches keep the calls that they were given. So at other lengths the first of these does the
    work of all the new ones, and the rest do nothing.
    """
    schedule = _Schedule(pools, remake)
    return [_Replanned(call, schedule, is_first=call is calls[0]) for call in calls]


def refers_to(calls: Sequence[Call], value: object) -> bool:
    """Whether a call sees later changes of this argument. Of any other it has kept a copy."""
    return any(held is value for call in calls for held in call._values)


class _Schedule:
    def __init__(self, pools: Sequence[GpuPool[Any]], remake: Callable[[], Sequence[Call]]) -> None:
        self._pools, self._remake = pools, remake
        self._planned = self._lengths()
        self._latest: tuple[list[int], Sequence[Call]] = self._planned, ()
        self.replayer = Replayer()

    def is_as_planned(self) -> bool:
        return self._lengths() == self._planned

    def remade(self) -> Sequence[Call]:
        lengths, latest = self._lengths(), self._latest
        if latest[0] != lengths:
            latest = self._latest = lengths, self._remake()
        return latest[1]

    def _lengths(self) -> list[int]:
        return list(map(len, self._pools))


class _Replanned(Call):
    def __init__(self, call: Call, schedule: _Schedule, *, is_first: bool) -> None:
        self.__dict__.update(call.__dict__)
        self._schedule, self._is_first = schedule, is_first
        self._updates: dict[str, Any] = {}

    def _copy(self) -> Call:
        call = object.__new__(_Replanned)
        call.__dict__ = self.__dict__.copy()
        return call

    def _update(self, arguments: dict[str, Any], *, keep_buffers: bool = False) -> None:
        super()._update(arguments, keep_buffers=keep_buffers)
        self._updates = self._updates | {name: self._values[self._place(name)] for name in arguments}

    def _step(self) -> Step:
        if self._schedule.is_as_planned():
            return super()._step()
        calls = self._schedule.remade()
        if self._updates:
            if len(calls) != 1 or calls[0]._kernel is not self._kernel:
                raise ArgumentError(
                    f"a call of a plan was given another '{next(iter(self._updates))}', but a GpuPool has "
                    "changed its length, and the plan now takes other calls; make a plan with that argument"
                )
            calls = [calls[0].replace(**self._updates)]
        if not self._is_first:
            return _NOTHING
        steps = [call._step() for call in calls]
        return _joined(steps, self._schedule.replayer.runs(self.device, steps))


def _joined(steps: list[Step], runs: Runs) -> Step:
    buffers = tuple(buffer for step in steps for buffer in step.tally.buffers)
    counts = map(sum, zip(*(step.tally[1:] for step in steps), strict=True))
    blocks = any(step.blocks for step in steps)
    return Step(partial(run_all, runs), blocks, Tally(buffers, *counts), steps, claims_of(steps))
