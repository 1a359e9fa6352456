"""Calls that run one after another."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

from gust._calls.call import Call
from gust._calls.replay import Replayer, Runs
from gust._calls.step import Step, settle, submit
from gust._data.argument import unwrapped
from gust._data.gpu_pool import GpuPool
from gust._data.refusal import describe
from gust._data.vec import UNLOCKED, GpuVec
from gust._devices.choice import resolve_device
from gust._devices.claims import claimed
from gust._devices.device import Device
from gust._devices.job import Job
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames


class HasCalls(Protocol):
    @property
    def calls(self) -> Sequence[Call]: ...


Work: TypeAlias = Call | HasCalls


def calls_of(work: object) -> list[Call]:
    calls = getattr(work, "calls", [work])
    calls = list(calls) if isinstance(calls, Iterable) else [calls]
    for call in calls:
        if not isinstance(call, Call):
            raise ArgumentError(
                f"expected a Call, or an object with a sequence of them as `calls`, not {describe(call)}; "
                "make one with kernel.call(extent, ...)"
            )
    return calls


class _Shortcut:
    """The fast path of a batch of fixed calls. It guards each program and allocation once, and not per call."""

    __slots__ = ("runs", "_detours", "_programs", "_allocations", "_steps")

    def __init__(self, device: Device, steps: list[Step], runs: Runs) -> None:
        plans: list[Any] = [step.keeps for step in steps]
        self.runs, self._detours, self._steps = runs, device._detours, steps
        self._programs = list({plan.program: None for plan in plans})
        self._allocations = list({each.data._allocation: None for plan in plans for each in plan.operands})

    def holds(self) -> bool:
        if self._detours or claimed:
            return False
        for program in self._programs:
            if not program.is_current():
                return False
        for allocation in self._allocations:  # noqa: SIM110 (a generator costs more than the checks)
            if allocation.home is None:
                return False
        return True


class Batch:
    """Calls on one device, in order. All of them are checked before the first one runs."""

    def __init__(self, calls: Iterable[Work], /) -> None:
        if not isinstance(calls, Iterable):
            raise ArgumentError(f"a Batch takes a list of Calls, not {describe(calls)}")
        self._calls = tuple(call for work in calls for call in calls_of(work))
        devices = list(dict.fromkeys(call.device for call in self._calls))
        if len(devices) > 1:
            raise ArgumentError(
                f"the calls of a Batch are on different devices, {devices[0]!r} and {devices[1]!r}"
            )
        self._device = resolve_device(devices[0] if devices else None)
        self._has_pools = any(call._pools for call in self._calls)
        self._replayer = Replayer()
        self._shortcut: _Shortcut | None = None

    @property
    def calls(self) -> tuple[Call, ...]:
        return self._calls

    @property
    def device(self) -> Device:
        return self._device

    def dispatch(self) -> None:
        """Runs the calls. It may return before the device has finished."""
        try:
            if (shortcut := self._shortcut) is not None and shortcut.holds():
                for run in shortcut.runs:
                    run()
            elif self._has_pools:
                with self._lock:
                    self._run()
            else:
                self._run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def submit(self) -> Job[None]:
        """Starts the calls, as one job."""
        try:
            with self._lock:
                device, steps = resolve_device(self._device), [call._step() for call in self._calls]
                return submit(device, steps, self._replayer.runs(device, steps))
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def rebind(self, buffers: Mapping[GpuVec[Any], GpuVec[Any]], /) -> "Batch":
        """A batch like this one, in which each key is replaced by its value, of the same shape and dtype.

        The two batches share what the device has recorded.
        """
        try:
            replacements = self._checked_replacements(buffers)
            with self._lock:
                batch = Batch([call._rebound(replacements) for call in self._calls])
        except USER_ERRORS as error:
            raise without_our_frames(error) from None
        batch._device, batch._replayer = self._device, Replayer(self._replayer)
        return batch

    def _checked_replacements(self, buffers: object) -> dict[int, GpuVec[Any]]:
        if not isinstance(buffers, Mapping):
            raise ArgumentError(f"rebind takes a dict from old GpuVecs to new ones, not {describe(buffers)}")
        held = [unwrapped(value) for call in self._calls for value in (*call._values, call._count)]
        used = {id(vec): vec for vec in held if isinstance(vec, GpuVec)}
        for old, new in buffers.items():
            for vec in old, new:
                if not isinstance(vec, GpuVec) or isinstance(vec, GpuPool):
                    raise ArgumentError(f"rebind takes GpuVecs of a fixed length, not {describe(vec)}")
            if id(old) not in used:
                raise ArgumentError(f"rebind was given {old!r}, which no call of this batch takes")
            if (old.shape, old.dtype, old.device) != (new.shape, new.dtype, new.device):
                raise ArgumentError(f"{new!r} cannot replace {old!r}: its shape, dtype or device differs")
        replacements = {id(old): new for old, new in buffers.items()}
        # What one call wrote through a view would no longer reach the call that reads it through another.
        moved = {used[key]._allocation: key for key in replacements}
        for key, vec in used.items():
            if (other := moved.get(vec._allocation, key)) != key:
                raise ArgumentError(
                    f"{used[other]!r} cannot be replaced, since the batch also takes another view of its "
                    "memory; make the calls again"
                )
        return replacements

    def _run(self) -> None:
        steps = [call._step() for call in self._calls]
        settle(self._device, steps)
        runs, self._shortcut = self._replayer.runs(self._device, steps), None
        if self._calls and self._replayer.is_recorded(runs) and all(call._is_fixed for call in self._calls):
            self._shortcut = _Shortcut(self._device, steps, runs)
        for run in runs:
            run()

    @property
    def _lock(self) -> AbstractContextManager[object]:
        return self._device._pools_lock if self._has_pools else UNLOCKED

    def __repr__(self) -> str:
        return f"<gust.Batch of {len(self._calls)} on {self._device.kind}>"
