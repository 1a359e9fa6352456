"""Times launches with the card's own clock."""

from collections import deque
from collections.abc import Callable
from ctypes import c_float, c_void_p
from functools import partial

from gust.devices import Stopwatch
from gust_cuda.runtime.context import Context


class _Lap:
    def __init__(self, start: c_void_p, end: c_void_p) -> None:
        self.start, self.end = start, end
        self.times: tuple[int, int] | None = None


class Timers:
    """The driver gives only the time between two events, as a float. So a launch is timed from the last."""

    def __init__(self, context: Context) -> None:
        self._context, self._driver = context, context.driver
        self._events: list[c_void_p] = []
        self._idle: list[c_void_p] = []
        self._unread: deque[_Lap] = deque()
        self._latest: tuple[c_void_p, int] | None = None

    def time(self, launch: Callable[[], None]) -> Stopwatch:
        context = self._context
        context.refuse_capture("a profile")
        with context.lock:
            lap = _Lap(self._event(), self._event())
            try:
                context.enqueue(self._driver.record_event, lap.start)
                launch()
                context.enqueue(self._driver.record_event, lap.end)
            except BaseException:
                self._idle += lap.start, lap.end
                raise
            self._unread.append(lap)
        return partial(self._read, lap)

    def destroy_all(self) -> None:
        self._read_all()
        while self._events:
            self._driver.destroy_event(self._events.pop())

    def _event(self) -> c_void_p:
        if self._idle:
            return self._idle.pop()
        self._events.append(c_void_p(self._context.bound(self._driver.made, self._driver.create_event, 0)))
        return self._events[-1]

    def _read(self, lap: _Lap) -> tuple[int, int]:
        with self._context.lock:
            if lap.times is None:
                self._context.finish()
                self._context.bound(self._read_all)
        assert lap.times is not None
        return lap.times

    def _read_all(self) -> None:
        while self._unread:
            lap = self._unread[0]
            earlier, start = self._latest or (None, 0)
            if earlier:
                start += self._between(earlier, lap.start)
            lap.times = start, start + self._between(lap.start, lap.end)
            self._latest = lap.end, lap.times[1]
            self._unread.popleft()
            self._idle += [lap.start, earlier] if earlier else [lap.start]

    def _between(self, first: c_void_p, last: c_void_p) -> int:
        self._driver.elapsed_time(milliseconds := c_float(), first, last)
        return round(milliseconds.value * 1e6)
