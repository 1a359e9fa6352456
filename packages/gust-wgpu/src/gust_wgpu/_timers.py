"""Measures launches on the GPU's own clock, with timestamp queries."""

from collections.abc import Callable

import numpy as np

from gust.devices import Stopwatch
from gust_wgpu._queue import Queue
from gust_wgpu._transfers import Transfers

_PAGE_QUERIES = 512


class _Page:
    """A set of queries, of which `used` have been recorded. It lives as long as its stopwatches do."""

    def __init__(self, queue: Queue) -> None:
        self.queries = queue.connection.timestamp_queries(_PAGE_QUERIES)
        self.used = 0
        self.ticks: list[int] = []


class Timers:
    def __init__(self, queue: Queue, transfers: Transfers) -> None:
        self._queue, self._transfers = queue, transfers
        self._results = queue.connection.buffer(8 * _PAGE_QUERIES, "queries")
        self._page = _Page(queue)

    def time(self, launch: Callable[[], None]) -> Stopwatch:
        with self._queue.lock:
            if self._page.used == _PAGE_QUERIES:
                self._page = _Page(self._queue)
            page, first = self._page, self._page.used
            # Reading a query that no pass wrote would hang the GPU, so a launch that made none keeps its two.
            if not self._queue.timed(page.queries, first, launch):
                return lambda: (0, 0)
            page.used += 2
        return lambda: self._read(page, first)

    def _read(self, page: _Page, first: int) -> tuple[int, int]:
        with self._queue.lock:
            if first >= len(page.ticks):
                ticks = np.empty(page.used, np.uint64)
                # Metal gives zeros for a query that is resolved before its pass has finished.
                self._queue.fence().wait()
                self._queue.resolve(page.queries, page.used, self._results)
                self._transfers.download(self._results, 0, ticks.view(np.uint8))
                page.ticks = ticks.tolist()
        numerator, denominator = self._queue.connection.nanoseconds_a_tick.as_integer_ratio()
        start, end = (tick * numerator // denominator for tick in page.ticks[first : first + 2])
        return start, max(start, end)
