"""`gust.profile`: how long each kernel took on its device."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from gust._devices.device import Device, open_devices, profiles
from gust.devices import Stopwatch

# A device holds a query for each launch that has not been read, so they are read once there are this many.
_UNREAD = 4096


class Timing(NamedTuple):
    """One launch. `start` is in seconds from the first launch on that device, and so is `duration`."""

    kernel: str
    device: Device
    extent: tuple[int, int, int]
    start: float
    duration: float


class Profile:
    """The launches inside a `with gust.profile()` block. Printing it gives `table()`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._unread: deque[tuple[str, Device, tuple[int, int, int], Stopwatch]] = deque()
        self._timings: list[Timing] = []
        self._origins: dict[Device, int] = {}

    @property
    def timings(self) -> list[Timing]:
        """Every launch so far, in order. It waits for those that are still running."""
        self._complete()
        return list(self._timings)

    def table(self) -> str:
        """One row for each kernel and device, with the largest total first."""
        groups: dict[tuple[str, Device], list[float]] = {}
        for timing in self.timings:
            groups.setdefault((timing.kernel, timing.device), []).append(timing.duration)
        whole = sum(map(sum, groups.values())) or 1.0
        rows = [["kernel", "device", "calls", "total ms", "mean us", "min us", "max us", "share"]]
        for (kernel, device), times in sorted(groups.items(), key=lambda group: -sum(group[1])):
            total = sum(times)
            spread = [f"{1e6 * time:.1f}" for time in (total / len(times), min(times), max(times))]
            rows.append(
                [kernel, device.kind, str(len(times)), f"{1e3 * total:.3f}", *spread, f"{total / whole:.0%}"]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(cell.ljust(widths[n]) if n < 2 else cell.rjust(widths[n]) for n, cell in enumerate(row))
            for row in rows
        )

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a Chrome trace, for Perfetto or chrome://tracing, with a track for each device."""
        import json
        from pathlib import Path

        timings = self.timings
        tracks = {device: number for number, device in enumerate(self._origins)}
        events: list[dict[str, object]] = [
            {
                "ph": "M",
                "name": "process_name",
                "pid": number,
                "args": {"name": f"{device.kind}: {device.name}"},
            }
            for device, number in tracks.items()
        ]
        for kernel, device, extent, start, duration in timings:
            place = {"pid": tracks[device], "tid": 0, "ts": 1e6 * start, "dur": 1e6 * duration}
            events.append({"ph": "X", "cat": "kernel", "name": kernel, **place, "args": {"extent": extent}})
        Path(path).write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}), encoding="utf-8")

    def __str__(self) -> str:
        return self.table()

    def _complete(self) -> None:
        with self._lock:
            while self._unread:
                # One at a time, so that an error or Ctrl-C in one wait does not lose the later launches.
                kernel, device, extent, stopwatch = self._unread.popleft()
                start, end = stopwatch()
                origin = self._origins.setdefault(device, start)
                self._timings.append(
                    Timing(kernel, device, extent, (start - origin) / 1e9, (end - start) / 1e9)
                )


def record(kernel: str, device: Device, extent: tuple[int, int, int], launch: Callable[[], None]) -> None:
    """Times a launch for every open profile."""
    stopwatch = cache(device._backend.timed(launch))
    for each in tuple(profiles):
        with each._lock:
            device._unfinished[each] = None
            each._unread.append((kernel, device, extent, stopwatch))
            if len(each._unread) >= _UNREAD:
                each._complete()


@contextmanager
def profile() -> Iterator[Profile]:
    """Times every kernel that is launched inside the block, on any device and from any thread."""
    result = Profile()
    for device in open_devices():
        device._settle()
    try:
        profiles.append(result)
        for device in open_devices():
            device._detours.add(result)
        yield result
        for device in open_devices():
            device._settle()
    finally:
        profiles.remove(result)
        for device in open_devices():
            device._detours.discard(result)
    result._complete()
