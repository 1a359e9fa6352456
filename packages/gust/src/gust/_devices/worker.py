"""The thread on which a device does the work that a job must not wait for."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


class Worker:
    """Runs tasks one at a time, in order. Each is in `detours` until it has finished."""

    def __init__(self, detours: set[object]) -> None:
        self._detours = detours
        self._lock = threading.Lock()
        self._executor: ThreadPoolExecutor | None = None
        self._last: Future[None] | None = None
        self._thread: int | None = None

    @property
    def is_busy(self) -> bool:
        return self._last is not None and not self._last.done()

    @property
    def is_current(self) -> bool:
        """A debugger that has stopped inside a task may use the device, and must not wait for itself."""
        return self._thread == threading.get_ident()

    def put(self, task: Callable[[], None]) -> "Future[None]":
        from concurrent.futures import ThreadPoolExecutor

        def run() -> None:
            self._thread = threading.get_ident()
            try:
                task()
            finally:
                self._thread = None
                self._detours.discard(task)

        with self._lock:
            self._executor = self._executor or ThreadPoolExecutor(1, "gust-job")
            self._detours.add(task)
            self._last = self._executor.submit(run)
            return self._last

    def drain(self) -> None:
        if self._last is not None and not self.is_current:
            self._last.result()

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(wait=False)
