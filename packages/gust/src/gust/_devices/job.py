"""Work that runs while its caller does something else."""

import threading
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from gust._devices.claims import Claims, await_jobs, claimed, conflicts_elsewhere
from gust._devices.device import Device
from gust._devices.tapes import is_recorded, tapes
from gust._devices.worker import NoThreadError, Task, Worker
from gust._errors import USER_ERRORS, DeviceError, without_our_frames
from gust.devices import Pending

T_co = TypeVar("T_co", covariant=True)

# An awaited job is polled at each turn of the event loop at first, and then ever less often.
_BUSY_POLLS, _SHORTEST_SLEEP, _LONGEST_SLEEP = 20, 1e-4, 2e-3


class Started(NamedTuple):
    """Work that a backend has been given. `result` is called once, when all of it has been waited for."""

    pending: Sequence[Pending]
    result: Callable[[], Any]
    # Whether waiting or the result copies data, which may take long even after the device has finished.
    copies: bool = False


class Job(Generic[T_co]):
    """Work in progress, in order with everything else on its device. It can be awaited."""

    # The finaliser reads these, even if Ctrl-C ended `__init__`.
    _error: BaseException | None = None
    _was_reported = False

    def __init__(
        self, device: Device, start: Callable[[], Started], *, blocks: bool, claims: Claims = ()
    ) -> None:
        """`start` runs on the worker if it blocks, if the worker is busy, or if the device's queue is long.

        `claims` is the host memory that it uses.
        """
        self._device = device
        self._lock = threading.Lock()
        self._started: Started | None = None
        self._result: Any = None
        self._task = None
        if device._detours:
            device._run_expressions()
        if tapes and is_recorded():  # A tape records its own thread alone.
            device._drain()
            await_jobs(claims)
            self._start_on_worker(start, ())
        elif claims:
            # Only tasks that are already queued are waited for, so two workers never wait for each other.
            earlier = conflicts_elsewhere(claims, device._claimed)
            self._task = device._worker.put(
                lambda: self._start_on_worker(start, earlier), claims, claimed, device._claimed
            )
        elif blocks or device._worker.is_busy or _is_far_ahead(device):
            self._task = device._worker.put(lambda: self._start_on_worker(start, ()))
        else:
            self._start(start)
        device._unfinished[self] = None

    def done(self) -> bool:
        """Whether the device has finished, well or badly. It never waits."""
        if self._task is not None and not self._task.is_done:
            return False
        started = self._started
        if started is None:
            return True
        self._device._require_open()
        return all(pending.done() for pending in started.pending)

    def wait(self) -> T_co:
        """Waits for the work, and returns its result or raises its error, as often as it is called."""
        self._complete()
        if self._error is not None:
            self._was_reported = True
            error = self._error
            raise without_our_frames(error) if isinstance(error, USER_ERRORS) else error
        result: T_co = self._result
        return result

    def __await__(self) -> Generator[Any, None, T_co]:
        return self._wait_async().__await__()

    def __repr__(self) -> str:
        return f"<gust.Job on {self._device.kind}>"

    def __del__(self) -> None:
        if self._error is not None and not self._was_reported:
            warnings.warn(
                f"a job failed, and nothing waited for it: {self._error}", RuntimeWarning, stacklevel=1
            )

    def _start(self, start: Callable[[], Started]) -> None:
        started, fence = start(), self._device._backend.fence()
        self._device._fences.append(fence)
        self._started = started._replace(pending=[*started.pending, fence])

    def _start_on_worker(self, start: Callable[[], Started], earlier: Sequence[Task]) -> None:
        try:
            for task in earlier:
                task.wait()
            self._start_unless_closed(start)
        except BaseException as error:
            # GUST's frames refer to this job, and that cycle would delay the warning in `__del__`.
            self._error = without_our_frames(error) if isinstance(error, USER_ERRORS) else error

    def _start_unless_closed(self, start: Callable[[], Started]) -> None:
        try:
            self._start(start)
        except DeviceError:
            self._device._require_open()  # Closing has released its buffers, which is the true cause.
            raise

    def _complete(self) -> None:
        if self._task is not None:
            self._task.wait()
        with self._lock:
            if (started := self._started) is not None:
                self._device._require_open()
                for pending in started.pending:
                    pending.wait()
                self._result = started.result()
                self._started = None

    async def _wait_async(self) -> T_co:
        import asyncio

        if self._task is not None:
            await _finished(self._task)
        polls, pause = 0, _SHORTEST_SLEEP
        while not self.done():
            polls += 1
            if polls > _BUSY_POLLS:
                pause = min(2 * pause, _LONGEST_SLEEP)
            await asyncio.sleep(pause if polls > _BUSY_POLLS else 0)
        if (started := self._started) is not None and started.copies:
            # With no thread, `wait` copies on this one. The loop's own executor would fail again as it closed.
            with suppress(NoThreadError):
                await _finished(Worker().put(self._try_to_complete))
        return self.wait()

    def _try_to_complete(self) -> None:
        with suppress(Exception):  # `wait` tries again, and raises.
            self._complete()


async def _finished(task: Task) -> None:
    import asyncio

    loop, ran = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # The await was cancelled, and its loop has been closed.
            loop.call_soon_threadsafe(ran.set)

    task.watchers.append(wake)
    if not task.is_done:
        await ran.wait()


def _is_far_ahead(device: Device) -> bool:
    fences = device._fences.copy()  # Another thread may be closing the device, which clears them.
    return len(fences) == fences.maxlen and not fences[0].done()
