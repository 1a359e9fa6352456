"""A hybrid logical clock. A time is milliseconds since 1970, above 16 bits that count events."""

import time

import numpy as np

from gust.ring._queue import Times

_COUNTER_BITS = 16
# Leaves room to count on from any time that a caller gives.
LATEST = 1 << 62


class Clock:
    def __init__(self) -> None:
        self._last = 0

    def stamp(self, causes: Times) -> Times:
        """A time for each event: after its cause and the event before, and not before the wall clock."""
        now, order = time.time_ns() // 1_000_000 << _COUNTER_BITS, np.arange(len(causes))
        earliest = np.maximum(causes + 1, max(now, self._last + 1))
        times: Times = np.maximum.accumulate(earliest - order) + order
        self._last = int(times.max(initial=self._last))
        return times
