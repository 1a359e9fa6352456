"""The thread on which a device does the work that a job must not wait for."""

import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

# A caller that is this many tasks ahead waits, so that a loop of submissions does not fill the memory.
MAX_QUEUED = 1024


class Worker:
    """Runs tasks one at a time, in order. Each is in `detours` until it has finished."""

    def __init__(self, detours: set[object]) -> None:
        self._detours = detours
        self._lock = threading.Lock()
        self._executor: ThreadPoolExecutor | None = None
        self._last: Future[None] | None = None
        self._queued: deque[Future[None]] = deque()
        self._thread: int | None = None

    @property
    def is_busy(self) -> bool:
        return self._last is not None and not self._last.done()

    @property
    def is_current(self) -> bool:
        """A debugger that has stopped inside a task may use the device, and must not wait for itself."""
        return self._thread == threading.get_ident()

    def put(self, task: Callable[[], None]) -> "Future[None]":
        from concurrent import futures

        def run() -> None:
            self._thread = threading.get_ident()
            try:
                task()
            finally:
                self._thread = None
                self._detours.discard(task)

        with self._lock:
            queued = self._queued
            while queued and queued[0].done():
                queued.popleft()
            oldest = queued[0] if len(queued) >= MAX_QUEUED else None
        if oldest and not self.is_current:
            oldest.result()
        with self._lock:
            self._detours.add(task)
            try:
                self._executor = self._executor or futures.ThreadPoolExecutor(1, "gust-job")
                self._last = self._executor.submit(run)
            except RuntimeError:
                # No thread can be started, or the main thread has ended, after which a pool takes no work.
                self.drain()
                if self._executor:
                    self._executor.shutdown(wait=False, cancel_futures=True)
                self._executor = None
                run()
                self._last = futures.Future()
                self._last.set_result(None)
            queued.append(self._last)
            return self._last

    def drain(self) -> None:
        if self._last is not None and not self.is_current:
            self._last.result()

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(wait=False)
