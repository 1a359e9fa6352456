"""The queue for macOS and Windows, which end a batch that holds the GPU for too long.

Windows allows two seconds, and macOS may allow less than one. So a batch takes only as much heavy work as
earlier runs say will fit in a small part of that.

wgpu counts a batch that Metal has ended as a success (its issue 9545). So each pass with heavy work ends with a
dispatch that counts it, and a wait fails if the count falls short. A copy could not serve for that, since wgpu
puts it in another of Metal's command buffers.
"""

from collections import Counter, deque
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple, TypeAlias

from gust_wgpu._native import NULL, Handle, dispatch, set_bind_group, set_pipeline
from gust_wgpu._native.answers import Ticket
from gust_wgpu._native.connection import Connection
from gust_wgpu._queue import Queue

# A pipeline and a grid.
_Work: TypeAlias = tuple[Handle, object]

BATCH_SECONDS = 0.05
_KNOWN_WORK, _WORD = 1024, 4
_COUNTER = """
@group(0) @binding(0) var<storage, read_write> passes : u32;
@compute @workgroup_size(1) fn count() { passes += 1u; }
"""
_ENDED = (
    "the system ended a kernel before it had finished, as it does with one that holds the GPU for a second or "
    "two; give each dispatch less to do, or use the CPU device"
)


class _Receipt(NamedTuple):
    """The count as a batch left it, on its way to the host."""

    ticket: Ticket
    staging: Handle
    expected: int
    submitted_at: float
    work: Counter[_Work]


class WatchedQueue(Queue):
    def __init__(self, connection: Connection, *, spins: bool) -> None:
        self._counter = connection.buffer(_WORD, "storage")
        layout = connection.group_layout("compute", [(0, "read_write", _WORD)])
        whole = connection.pipeline_layout([layout], 0)
        self._counting = connection.compute_pipeline(connection.shader(_COUNTER), "count", whole)
        self._counter_group = connection.group(layout, [(0, self._counter, 0, _WORD)])
        self._passes, self._is_pass_heavy = 0, False
        # The open batch's heavy work, and how long it may take.
        self._work: Counter[_Work] = Counter()
        self._planned = 0.0
        self._seconds: dict[_Work, float] = {}
        self._receipts: deque[_Receipt] = deque()
        self._staging: list[Handle] = []
        super().__init__(connection, spins=spins)

    def dispatch(
        self,
        pipeline: Handle,
        group: Handle,
        block: bytes,
        block_group: Handle,
        grid: tuple[int, int, int] | Handle,
        heavy: bool,
    ) -> None:
        if heavy:
            seconds = self._seconds.get(work := (pipeline, grid), BATCH_SECONDS)
            if self._work and self._planned + seconds > BATCH_SECONDS:
                self.submit()
            # Either may submit, which must not come between this work and the note of it.
            self._make_room(block)
            self._pass = self._pass or self._begin_pass()
            self._work[work] += 1
            self._planned, self._is_pass_heavy = self._planned + seconds, True
        super().dispatch(pipeline, group, block, block_group, grid, heavy)

    def draw(
        self,
        pipeline: Handle,
        group: Handle,
        block: bytes,
        block_group: Handle,
        size: tuple[int, int],
        heavy: bool,
    ) -> None:
        """A render pass can hold no dispatch, so it is not counted, and goes at once."""
        if self._work:
            self.submit()
        super().draw(pipeline, group, block, block_group, size, heavy)
        self.submit()

    def timed(self, queries: Handle, first: int, launch: Callable[[], None]) -> bool:
        # A submission between an indirect launch's two dispatches would cut the pass short.
        if self._work:
            self.submit()
        return super().timed(queries, first, launch)

    def submit(self) -> None:
        if not self._work:
            super().submit()
            return
        staging = self._staging.pop() if self._staging else self.connection.buffer(_WORD, "download")
        self._commands = 0  # The copy belongs in this batch, even if it is full.
        self.copy(self._counter, 0, staging, 0, _WORD)
        work, self._work, self._planned, now = self._work, Counter(), 0.0, perf_counter()
        super().submit()
        ticket = self.connection.request_mapping(staging, _WORD, writable=False)
        self._receipts.append(_Receipt(ticket, staging, self._passes, now, work))
        self.connection.poll()
        self._read_receipts()

    def wait(self, ticket: Ticket) -> None:
        super().wait(ticket)
        # The poll that answered the ticket answers every earlier batch's too, before it lets go of the lock.
        with self.lock:
            self._read_receipts()

    def _end_pass(self) -> None:
        if self._pass and self._is_pass_heavy:
            self._pipeline = self._group = None
            set_pipeline(self._pass, self._counting)
            set_bind_group(self._pass, 0, self._counter_group, 0, NULL)
            dispatch(self._pass, 1, 1, 1)
            # After the dispatch, so that Ctrl-C can only leave the GPU's count the greater.
            self._passes, self._is_pass_heavy = self._passes + 1, False
        super()._end_pass()

    def _read_receipts(self) -> None:
        while self._receipts and self._receipts[0].ticket.answered:
            receipt = self._receipts.popleft()
            if receipt.ticket.failure is None:
                count = int(self.connection.mapped(receipt.staging, _WORD).view("u4")[0])
                self.connection.unmap(receipt.staging)
                self._staging.append(receipt.staging)
                if (count - receipt.expected) % 2**32 < 2**31:
                    self._learn(receipt)
                    continue
            self.connection.lose(_ENDED)
        self.connection.check()

    def _learn(self, receipt: _Receipt) -> None:
        """The time is an upper bound, since it includes the batch's other work and its wait in the queue."""
        seconds = perf_counter() - receipt.submitted_at
        if len(self._seconds) > _KNOWN_WORK:
            self._seconds.clear()
        self._seconds.update((work, seconds / count) for work, count in receipt.work.items())
