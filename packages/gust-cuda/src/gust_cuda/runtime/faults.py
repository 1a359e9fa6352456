"""Bad indices. Each kernel has a record in host memory that the card writes, so looking costs no wait."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gust.devices.support import ExtentHint, warn_of_bad_index
from gust_cuda.runtime.context import Context
from gust_cuda.runtime.memory import Memory, Pinned
from gust_macros.convention import FAULT_WORDS, REPORT_FAILURE
from gust_macros.tree import Site

_RECORDS = 32
_RECORD_BYTES = 4 * FAULT_WORDS
_CLEAN = bytes(_RECORDS * _RECORD_BYTES)


class Record(NamedTuple):
    """`address` is the card's for it."""

    page: int
    row: int
    address: int


class Faults:
    def __init__(self, context: Context, memory: Memory) -> None:
        self._context, self._memory = context, memory
        self._pages: list[Pinned] = []
        self._free: list[Record] = []
        self._sites: dict[tuple[int, int], tuple[Sequence[Site], ExtentHint]] = {}
        self._found: list[tuple[Sequence[Site], NDArray[np.uint32], ExtentHint]] = []

    def record_for(self, sites: Sequence[Site], hint: ExtentHint) -> Record:
        """The caller holds the lock."""
        if not self._free:
            driver, page = self._context.driver, self._memory.pin(len(_CLEAN), mapped=True)
            page.bytes[:] = 0
            start = self._context.aside(driver.made, driver.pinned_address, page.address, 0)
            self._pages.append(page)
            number = len(self._pages) - 1
            self._free = [Record(number, row, start + row * _RECORD_BYTES) for row in range(_RECORDS)]
        record = self._free.pop()
        self._sites[record[:2]] = sites, hint
        return record

    def give_back(self, record: Record) -> None:
        """Its kernel has finished. What that noted is still reported."""
        self._gather(record.page)
        del self._sites[record[:2]]
        self._free.append(record)

    def report(self) -> None:
        """Warns of each bad index that has been noted so far."""
        with self._context.lock:
            for number, page in enumerate(self._pages):
                if page.raw.raw != _CLEAN:
                    self._gather(number)
            if not self._found:
                return
            found, self._found = self._found, []
        try:
            while found:
                warn_of_bad_index(*found.pop(0))
        finally:
            self._found += found  # A filter made the warning an error. The next wait gives the others.

    def forget_pages(self) -> None:
        """Before they are freed."""
        for number in range(len(self._pages)):
            self._gather(number)
        self._pages = []

    def _gather(self, page: int) -> None:
        records = self._pages[page].bytes.view(np.uint32).reshape(_RECORDS, FAULT_WORDS)
        for row in np.flatnonzero(records[:, REPORT_FAILURE]).tolist():
            sites, hint = self._sites[page, row]
            self._found.append((sites, records[row].copy(), hint))
            # The flag that claims the record goes last, since a later launch may be running.
            records[row, REPORT_FAILURE:] = 0
            records[row, :REPORT_FAILURE] = 0
