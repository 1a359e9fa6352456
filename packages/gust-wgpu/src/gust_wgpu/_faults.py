"""Bad indices. Each kernel has a record on the GPU, which comes back with the next read or wait."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gust.devices import Bytes, Pending
from gust.devices.support import ExtentHint, warn_of_bad_index
from gust_macros.convention import FAULT_WORDS, REPORT_FAILED
from gust_macros.layout import round_up
from gust_macros.tree import Site
from gust_wgpu._native import Handle
from gust_wgpu._native.answers import Ticket
from gust_wgpu._queue import Fence, Queue

PAGE_BYTES = 8192
_RECORD_BYTES = 4 * FAULT_WORDS
_SPARE_STAGING = 16


@dataclass(eq=False, slots=True)
class Owner:
    """`cleared` counts the copies that were made before its record was last cleared."""

    sites: Sequence[Site]
    hint: ExtentHint | None
    cleared: int = 0


@dataclass(eq=False, slots=True)
class Page:
    """The records of several kernels, in its first `used` bytes. It lives as long as any of them."""

    buffer: Handle
    used: int = 0
    owners: list[Owner] = field(default_factory=list)


class Record(NamedTuple):
    page: Page
    offset: int
    size: int = _RECORD_BYTES


class _Copy(NamedTuple):
    """A page on its way to the host, through a staging buffer of its own."""

    page: Page
    size: int
    number: int
    staging: Handle
    ticket: Ticket


class Faults:
    """Methods need the queue's lock, unless they say otherwise. A launch adds its page to `launched`."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._connection = queue, queue.connection
        self._stride = round_up(_RECORD_BYTES, self._connection.storage_alignment)
        self.launched: set[Page] = set()
        self._page: Page | None = None
        self._copies: deque[_Copy] = deque()
        self._copy_count = 0
        self._staging: deque[Handle] = deque(maxlen=_SPARE_STAGING)
        self._found: deque[tuple[Sequence[Site], NDArray[np.uint32], ExtentHint | None]] = deque()

    def record_for(self, sites: Sequence[Site], hint: ExtentHint | None) -> Record:
        if self._page is None or self._page.used + self._stride > PAGE_BYTES:
            self._page = Page(self._connection.buffer(PAGE_BYTES, "storage"))
        page = self._page
        page.owners.append(Owner(sites, hint))
        page.used = self._stride * len(page.owners)
        return Record(page, page.used - self._stride)

    def ride(self, staging: Handle, offset: int) -> Page:
        """Copies a page to the end of a download. The caller keeps the lock until it has called `arrive`."""
        page = next(iter(self.launched))
        self._queue.copy(page.buffer, 0, staging, offset, page.used)
        if len(self.launched) > 1:
            self._send(self.launched - {page})
        return page

    def arrive(self, page: Page, data: Bytes) -> None:
        self._copy_count += 1
        self._gather(page, data, self._copy_count)
        self.launched.discard(page)

    def send(self) -> None:
        """Submits the open batch, with a copy of each launched page at its end."""
        self._collect()
        self._send(self.launched)

    def _send(self, pages: set[Page]) -> None:
        stagings = {}
        for page in pages:
            spare = self._staging
            stagings[page] = spare.pop() if spare else self._connection.buffer(PAGE_BYTES, "download")
            self._queue.copy(page.buffer, 0, stagings[page], 0, page.used)
        self._queue.submit()
        self._copy_count += 1
        for page, staging in stagings.items():
            ticket = self._connection.request_mapping(staging, page.used, writable=False)
            self._copies.append(_Copy(page, page.used, self._copy_count, staging, ticket))
            self.launched.discard(page)

    def fence(self) -> Pending:
        if not self.launched:
            return self.reporting(self._queue.fence())
        self.send()
        # The copy is the last of all the work, so its ticket stands for that too.
        return self.reporting(Fence(self._queue, self._copies[-1].ticket))

    def reporting(self, pending: Pending) -> Pending:
        return _Reporting(pending, self)

    def report(self) -> None:
        """Needs no lock. Warns of each bad index that has reached the host."""
        if self._copies:
            with self._queue.lock:
                self._collect()
        # If a filter makes a warning an error, the next wait gives the others.
        while self._found:
            try:
                found = self._found.popleft()
            except IndexError:  # Another thread took it.
                return
            warn_of_bad_index(*found)

    def _collect(self) -> None:
        while self._copies and self._copies[0].ticket.answered:
            page, size, number, staging, ticket = self._copies.popleft()
            if ticket.failure is None:
                self._gather(page, self._connection.mapped(staging, size), number)
                self._connection.unmap(staging)
                self._staging.append(staging)

    def _gather(self, page: Page, data: Bytes, number: int) -> None:
        if data[4 * REPORT_FAILED :: self._stride].tobytes().strip(b"\0"):
            records = data.view(np.uint32).reshape(-1, self._stride // 4)
            for row in np.flatnonzero(records[:, REPORT_FAILED]).tolist():
                # An older copy shows a fault that has been found already.
                if number > (owner := page.owners[row]).cleared:
                    self._found.append((owner.sites, records[row].copy(), owner.hint))
                    self._queue.clear(page.buffer, row * self._stride, _RECORD_BYTES)
                    owner.cleared = self._copy_count


class _Reporting(Pending):
    def __init__(self, pending: Pending, faults: Faults) -> None:
        self._pending, self._faults = pending, faults

    def done(self) -> bool:
        return self._pending.done()

    def wait(self) -> None:
        self._pending.wait()
        self._faults.report()
