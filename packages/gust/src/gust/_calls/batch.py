"""Calls that run one after another."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeAlias

from gust._calls.call import Call
from gust._calls.step import settle, submit
from gust._data.refusal import describe
from gust._data.vec import UNLOCKED
from gust._devices.choice import resolve_device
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

    @property
    def calls(self) -> tuple[Call, ...]:
        return self._calls

    @property
    def device(self) -> Device:
        return self._device

    def dispatch(self) -> None:
        """Runs the calls. It may return before the device has finished."""
        try:
            with self._lock:
                steps = [call._step() for call in self._calls]
                settle(self._device, steps)
                for step in steps:
                    step.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def submit(self) -> Job[None]:
        """Starts the calls, as one job."""
        try:
            with self._lock:
                return submit(resolve_device(self._device), [call._step() for call in self._calls])
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    @property
    def _lock(self) -> AbstractContextManager[object]:
        return self._device._pools_lock if self._has_pools else UNLOCKED

    def __repr__(self) -> str:
        return f"<gust.Batch of {len(self._calls)} on {self._device.kind}>"
