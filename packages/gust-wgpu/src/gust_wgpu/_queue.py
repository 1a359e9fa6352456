"""Records work into an open batch, and decides when to submit it.

A submission costs as much as dozens of recorded dispatches, so small work waits for more to join it. A batch
goes when it is full, when the host needs a result, when it holds heavy work and the GPU may have run dry, or
when a background thread finds that it was left open.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from time import perf_counter, sleep

from gust import DeviceError
from gust.devices import Bytes, Pending
from gust.devices.support import if_free
from gust_wgpu import _native as native
from gust_wgpu._native import NULL, Handle, dispatch, drawing, set_bind_group, set_immediates, set_pipeline
from gust_wgpu._native.answers import Ticket
from gust_wgpu._native.connection import Connection

BATCH_COMMANDS = 256
UNIFORM_BYTES = 1 << 18
# Heavy work is submitted at once, unless it follows the last submission within this many seconds, or within
# this share of the burst so far. The GPU then starts early, and a long burst pays for few submissions.
_PAUSE, _PAUSE_SHARE = 150e-6, 0.25
# The background thread looks this often, and stops looking after this long with no new batch.
_TICK, _IDLE = 1e-3, 0.1
# The host may run ahead of the GPU by this many submissions, and at most twice as many.
_LEAD = 32
# Waking from a sleep can take as long as a kernel does, so a wait spins for this long first. Then it sleeps
# for a share of the time that it has waited.
_SPIN, _OVERSLEEP = 20e-3, 0.002


class Queue:
    """Methods take effect in the order of the calls. They need `lock` to be held, unless they say otherwise."""

    def __init__(self, connection: Connection, *, spins: bool) -> None:
        self.lock = threading.RLock()
        self.connection = connection
        self.uniforms = connection.buffer(UNIFORM_BYTES, "uniform")
        self.submissions = self.launches = 0
        self._spin = _SPIN if spins else 0.0
        self._encoder: Handle = None
        self._pass: Handle = None
        self._pipeline: Handle = None
        self._group: Handle = None
        self._timestamps: Handle = None
        self._target: tuple[int, Handle] = 0, None
        self._finished: list[Handle] = []
        # Each call into wgpu may cost a busy interpreter's whole time slice, so releases follow the submission.
        self._spent: list[tuple[Callable[[Handle], None], Handle]] = []
        self._blocks = bytearray()
        self._commands = 0
        self._pending = False
        self._checkpoint: Ticket | None = None
        self._busy_until = self._opened_at = self._burst_start = 0.0
        # Not an Event, whose lock Ctrl-C could leave held.
        self._alarm: SimpleQueue[None] = SimpleQueue()
        self._is_tended = False
        weakref.finalize(self, self._alarm.put, None).atexit = False
        # Where the system refuses the thread, an open batch waits until it is full or its results are needed.
        with suppress(RuntimeError):
            threading.Thread(
                target=_tend, args=(weakref.ref(self), self._alarm), name="gust-gpu", daemon=True
            ).start()

    def dispatch(
        self,
        pipeline: Handle,
        group: Handle,
        block: bytes,
        block_group: Handle,
        grid: tuple[int, int, int] | Handle,
        heavy: bool,
    ) -> None:
        """The block travels as immediates if `block_group` is None, and otherwise in `uniforms`.

        The grid is three counts of workgroups, or a buffer that will hold them.
        """
        if block_group is not None:
            self._make_room(block)
        recording = self._pass or self._begin_pass()
        if pipeline is not self._pipeline:
            self._pipeline = None
            set_pipeline(recording, pipeline)
            self._pipeline = pipeline
        if group is not self._group:
            self._group = None
            set_bind_group(recording, 0, group, 0, NULL)
            self._group = group
        if block_group is None:
            set_immediates(recording, 0, block, len(block))
        else:
            set_bind_group(recording, 1, block_group, 1, [self._stage(block)])
        if type(grid) is tuple:
            dispatch(recording, *grid)
        else:
            native.dispatch_indirect(recording, grid, 0)
        self.launches += 1
        self._commands += 1
        if self._commands >= BATCH_COMMANDS or (heavy and perf_counter() > self._busy_until):
            self.submit()

    def draw(
        self,
        pipeline: Handle,
        group: Handle,
        block: bytes,
        block_group: Handle,
        size: tuple[int, int],
        heavy: bool,
    ) -> None:
        """Like `dispatch`, for a pixel kernel on a rectangle of this width and height."""
        if size[1] > self._target[0]:
            rows = 1 << (size[1] - 1).bit_length()
            self._target = rows, drawing.pixel_target(self.connection, rows)
        self._make_room(block)
        encoder = self._outside_pass()
        scalars = block if block_group is None else (block_group, self._stage(block))
        timestamps, self._timestamps = self._timestamps, None
        drawing.draw(encoder, self._target[1], timestamps, pipeline, group, scalars, size)
        self.launches += 1
        if heavy and perf_counter() > self._busy_until:
            self.submit()

    def timed(self, queries: Handle, first: int, launch: Callable[[], None]) -> bool:
        """Gives `launch` a pass of its own that writes two queries, and says whether it used the pass."""
        # A batch that filled up between an indirect launch's two dispatches would cut the pass short.
        if self._commands + 4 >= BATCH_COMMANDS:
            self.submit()
        self._end_pass()
        try:
            self._timestamps = native.timestamp_writes(queries, first)
            launch()
            return self._timestamps is None
        finally:
            self._timestamps = None
            self._end_pass()

    def resolve(self, queries: Handle, count: int, target: Handle) -> None:
        native.resolve_queries(self._outside_pass(), queries, 0, count, target, 0)

    def copy(self, source: Handle, source_offset: int, target: Handle, target_offset: int, size: int) -> None:
        native.copy_buffer(self._outside_pass(), source, source_offset, target, target_offset, size)

    def clear(self, buffer: Handle, offset: int, size: int) -> None:
        native.clear_buffer(self._outside_pass(), buffer, offset, size)

    def write(self, buffer: Handle, offset: int, data: Bytes) -> None:
        # wgpu puts a write before everything in the next submission, so what is recorded must go first.
        if self._encoder or self._finished or self._commands >= BATCH_COMMANDS:
            self.submit()
        self._open()
        self._commands += 1
        self.connection.write(buffer, offset, data)

    def submit(self) -> None:
        """Sends the open batch, if there is one.

        Ctrl-C may strike after any call in here. No recorded work is lost then, and none is sent twice.
        """
        if not self._pending:
            return
        self._end_pass()
        if not self._finished or self._encoder:
            # Writes alone get an encoder too: finishing it reports a lost device, where submitting aborts.
            self._encoder = self._encoder or native.create_encoder(self.connection.device, NULL)
            # `extend` stores the result before Python can run a signal handler.
            finishing = map(native.finish_encoder, [self._encoder], [NULL])
            encoder, self._encoder = self._encoder, None
            self._finished.extend(finishing)
            self._spent.append((native.release_encoder, encoder))
        try:
            self.connection.check()
            if self._blocks:
                self.connection.write(self.uniforms, 0, self._blocks)
        except DeviceError as error:
            self.connection.lose(f"work that was already launched could not be submitted: {error}")
            self.connection.check()
        count, blocks = len(self._finished), bytearray()
        finished, self._finished, self._blocks = self._finished, [], blocks
        native.submit(self.connection.queue, count, finished)
        self._pending, self._commands = False, 0
        for commands in finished:
            native.release_commands(commands)
        while self._spent:
            release, handle = self._spent.pop()
            release(handle)
        self.submissions += 1
        if self.submissions % _LEAD == 0:
            earlier, self._checkpoint = self._checkpoint, self.connection.request_notice()
            if earlier:
                self.wait(earlier)
        now = perf_counter()
        if self._opened_at > self._busy_until:
            self._burst_start = self._opened_at
        self._busy_until = now + min(max(_PAUSE, (now - self._burst_start) * _PAUSE_SHARE), _TICK)

    def is_answered(self, ticket: Ticket) -> bool:
        """Needs no lock. A thread that holds it is submitting or waiting, and either answers tickets."""
        if not ticket.answered:
            if_free(self.lock, self.connection.poll)
        return ticket.answered

    def wait(self, ticket: Ticket) -> None:
        """Needs no lock. It polls, because Ctrl-C cannot break wgpu's own wait."""
        start = perf_counter()
        while not self.is_answered(ticket):
            if (waited := perf_counter() - start) > self._spin:
                sleep(min(waited * _OVERSLEEP, _TICK))
        self.connection.check()
        if ticket.failure is not None:
            self.connection.probe()
            raise DeviceError(f"the GPU did not complete a transfer or a wait: {ticket.failure}")
        self._busy_until = 0.0

    def fence(self) -> "Fence":
        self.submit()
        return Fence(self, self.connection.request_notice())

    def _make_room(self, block: bytes) -> None:
        if len(self._blocks) + len(block) > UNIFORM_BYTES:
            self.submit()

    def _stage(self, block: bytes) -> int:
        """The offset that the block will have in `uniforms`."""
        offset = len(self._blocks)
        self._blocks += block + bytes(-len(block) % self.connection.uniform_alignment)
        return offset

    def _open(self) -> None:
        self.connection.check()
        if not self._pending:
            self._opened_at = perf_counter()
            self._pending = True
        if not self._is_tended:
            self._is_tended = True
            self._alarm.put(None)

    def _outside_pass(self) -> Handle:
        if self._commands >= BATCH_COMMANDS:
            self.submit()
        self._end_pass()
        if not self._encoder:
            self._open()
            self._encoder = native.create_encoder(self.connection.device, NULL)
        self._commands += 1
        return self._encoder

    def _begin_pass(self) -> Handle:
        # As in `submit`: a pass that was begun and then forgotten would spoil the whole batch.
        begun: list[Handle] = []
        timestamps, self._timestamps = self._timestamps, None
        descriptor = native.timed_pass(timestamps) if timestamps else NULL
        try:
            begun.extend(map(native.begin_pass, [self._outside_pass()], [descriptor]))
        finally:
            self._pass = begun[0] if begun else None
        return self._pass

    def _end_pass(self) -> None:
        if self._pass:
            recording, self._pass, self._pipeline, self._group = self._pass, None, None, None
            native.end_pass(recording)
            self._spent.append((native.release_pass, recording))

    def tend(self) -> bool:
        """Submits a batch that has been open for a tick, and says whether the queue has been used lately.

        Needs no lock. A failure loses the device, so the next call reports it.
        """
        age = perf_counter() - self._opened_at
        if self._pending and age > _TICK and self.lock.acquire(blocking=False):
            try:
                self.submit()
            except DeviceError:
                self._pending = False
            finally:
                self.lock.release()
        if self._pending or age < _IDLE:
            return True
        self._is_tended = False
        # A batch may have been opened just before the flag fell.
        return self._pending


class Fence(Pending):
    def __init__(self, queue: Queue, ticket: Ticket) -> None:
        self._queue, self._ticket = queue, ticket

    def done(self) -> bool:
        return self._queue.is_answered(self._ticket)

    def wait(self) -> None:
        self._queue.wait(self._ticket)


def _tend(reference: "weakref.ref[Queue]", alarm: SimpleQueue[None]) -> None:
    """The background thread. It keeps no queue alive while it sleeps."""
    while queue := reference():
        is_in_use = queue.tend()
        del queue
        if is_in_use:
            sleep(_TICK)
        else:
            alarm.get()
