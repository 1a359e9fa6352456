"""A first-in, first-out queue of timed records, in a circular array."""

import numpy as np
from numpy.typing import NDArray

from gust._data.formats import AnyArray, DType

Times = NDArray[np.int64]


class Ring:
    """`taken` counts the records that have ever left, so it is also the number of the next one to leave."""

    def __init__(self, dtype: DType, size: int) -> None:
        self.records, self.times = np.zeros(size, dtype), np.zeros(size, np.int64)
        self.taken = self.length = 0

    def push(self, records: AnyArray, times: Times) -> None:
        first, second = self._spans(self.taken + self.length, len(records))
        split = first.stop - first.start
        self.records[first], self.times[first] = records[:split], times[:split]
        if second.stop:
            self.records[second], self.times[second] = records[split:], times[split:]
        self.length += len(records)

    def front(self, count: int) -> tuple[AnyArray, Times]:
        """Views of the first `count` records, or of as many as lie before the array's end."""
        span = self._spans(self.taken, count)[0]
        return self.records[span], self.times[span]

    def drop(self, count: int) -> None:
        self.taken, self.length = self.taken + count, self.length - count

    def pop(self, count: int) -> tuple[AnyArray, Times]:
        records, times = np.zeros(count, self.records.dtype), np.empty(count, np.int64)
        first, second = self._spans(self.taken, count)
        split = first.stop - first.start
        records[:split], times[:split] = self.records[first], self.times[first]
        if second.stop:
            records[split:], times[split:] = self.records[second], self.times[second]
        self.drop(count)
        return records, times

    def _spans(self, number: int, count: int) -> tuple[slice, slice]:
        size = len(self.records)
        start = number % size
        return slice(start, min(start + count, size)), slice(0, max(start + count - size, 0))
