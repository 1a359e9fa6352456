"""A thread that does work for others, in order.

Ctrl-C can strike inside `concurrent.futures` or a `Condition` and leave its lock held for ever. So this uses
only locks and queues that are written in C. Python looks for signals after a call, and not between assignments.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from gust._errors import DeviceError

if TYPE_CHECKING:
    from queue import SimpleQueue

# Each host array that a task uses, and whether it writes it.
Claims: TypeAlias = Sequence[tuple[Any, bool]]

# A caller that is this many tasks ahead waits, so that a loop of submissions does not fill the memory.
MAX_QUEUED = 1024


class NoThreadError(DeviceError):
    """The system refused a worker its thread. The task was not taken, and the next one tries again."""


class Task:
    """One action. It stays in each set of `registers` until it is done, and then its `watchers` are called."""

    def __init__(self, action: Callable[[], None], registers: Sequence[set[Any]], claims: Claims) -> None:
        self.is_done = False
        self.registers, self.claims = registers, claims
        self.thread: int | None = None
        self.watchers: list[Callable[[], None]] = []
        self._action, self._gate = action, threading.Lock()
        self._gate.acquire()

    def wait(self) -> None:
        """A debugger that has stopped inside a task may use the device, and must not wait for itself."""
        if not self.is_done and self.thread != threading.get_ident():
            with self._gate:
                pass

    def _run(self) -> None:
        self._action()
        del self._action
        for register in reversed(self.registers):
            register.discard(self)
        self.claims = ()
        self.is_done = True
        self._gate.release()
        for watcher in self.watchers:
            watcher()


class Worker:
    """Runs tasks, which must not raise, one at a time. Each is in the set `detours` until it has finished."""

    def __init__(self, detours: set[object] | None = None) -> None:
        self._detours = set() if detours is None else detours
        self._lock = threading.Lock()
        self._inbox: SimpleQueue[Task | None] | None = None
        self._last: Task | None = None
        self._queued: deque[Task] = deque()
        self._thread: int | None = None

    @property
    def is_this_thread(self) -> bool:
        return self._thread == threading.get_ident()

    @property
    def is_busy(self) -> bool:
        return self._last is not None and not self._last.is_done

    def put(self, action: Callable[[], None], claims: Claims = (), *registers: set[Task]) -> Task:
        task, queued = Task(action, (self._detours, *registers), claims), self._queued
        with self._lock:
            while queued and queued[0].is_done:
                queued.popleft()
            oldest = queued[0] if len(queued) >= MAX_QUEUED else None
        if oldest:
            oldest.wait()
        with self._lock:
            inbox = self._inbox or self._start()
            task.thread = self._thread
            try:
                for register in task.registers:
                    register.add(task)
            finally:
                self._last = task
                inbox.put(task)
            queued.append(task)
        return task

    def drain(self) -> None:
        if self._last is not None:
            self._last.wait()

    def close(self) -> None:
        """The thread ends after the tasks that it has."""
        with self._lock:
            inbox, self._inbox, self._thread = self._inbox, None, None
        if inbox:
            inbox.put(None)

    def _start(self) -> "SimpleQueue[Task | None]":
        from queue import SimpleQueue

        inbox: SimpleQueue[Task | None] = SimpleQueue()
        finalizer = weakref.finalize(self, inbox.put, None)
        finalizer.atexit = False
        thread = threading.Thread(target=_serve, args=(inbox, self._last), name="gust-worker", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            finalizer.detach()
            raise NoThreadError(
                f"the job was not submitted, because the thread that runs jobs could not start ({error}); "
                "raise the process's limit on threads or memory, or use dispatch(), execute() or to_numpy(), "
                "which need no thread"
            ) from None
        self._thread, self._inbox = thread.ident, inbox
        return inbox


def _serve(inbox: "SimpleQueue[Task | None]", earlier: Task | None) -> None:
    if earlier:  # A thread that was closed may still have tasks.
        earlier.wait()
    while task := inbox.get():
        task._run()


def if_free(lock: "threading.RLock", action: Callable[[], None]) -> None:
    """Calls `action` under the lock, unless another thread holds that."""
    taken: list[bool] = []
    try:
        # `extend` stores the answer before Ctrl-C can strike.
        taken.extend(map(lock.acquire, (False,)))
        if taken[0]:
            action()
    finally:
        if taken and taken[0]:
            lock.release()
