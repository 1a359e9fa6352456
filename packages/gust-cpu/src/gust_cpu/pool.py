"""The threads that share a dispatch.

Each starts on its own part, whose data its caches may hold from the last dispatch, and then helps the others.
"""

import ctypes
import os
import threading
import time
import weakref
from ctypes import c_int64, c_void_p
from pathlib import Path
from string import Template

from gust._errors import DeviceError
from gust_cpu.jit import Code
from gust_cpu.target import Target

MAX_THREADS = 1024
# About 200 µs of polling, before a thread goes to sleep.
_POLLS = 8000
_OFFERED, _CLOSED = 2, 4
_JOB_FIELDS = (
    "stop parts chunk run buffers block records record_bytes report sharing scratch scratch_bytes"
    " part_size cursors"
)
# How much of a part has been claimed, padded to keep it off its neighbours' cache lines.
Cursor = c_int64 * 16


class Job(ctypes.Structure):
    """A dispatch. `buffers`, `records`, `scratch` and `cursors` point at arrays with an item for each thread.

    No chunk is claimed past `stop`, which a failure or Ctrl-C lowers.
    """

    _fields_ = tuple((name, c_int64) for name in _JOB_FIELDS.split())


class _Seat(ctypes.Structure):
    """A helper thread's mailbox, padded to keep it off its neighbours' cache lines."""

    _fields_ = (("state", c_int64), ("job", c_void_p), ("alarm", c_void_p), ("padding", c_int64 * 13))


# The owner of a closed pool.
_NOBODY = Job()

# CPython's plain locks work on every system, and need no GIL.
_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_release_lock", ctypes.pythonapi))


def thread_count(threads: object) -> int:
    """The option if it is given, else GUST_CPU_THREADS, else the cores that this process may use."""
    name, value = "threads", threads
    if threads is None:
        name, text = "GUST_CPU_THREADS", os.environ.get("GUST_CPU_THREADS", "").strip()
        if not text:
            return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        value = int(text) if text.isdecimal() and len(text) < 10 else text
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MAX_THREADS:
        raise DeviceError(f"{name} must be a whole number from 1 to {MAX_THREADS}, not {value!r}")
    return value


class Pool:
    """`threads` counts the calling thread, which is number 0. The helpers serve one dispatch at a time."""

    def __init__(self, threads: int, target: Target) -> None:
        self.threads = threads
        template = Template(Path(__file__).with_name("pool.ll").read_text(encoding="utf-8"))
        # Optimising this code would only delay the first dispatch.
        self._code = code = Code("pool", template.substitute(pause=target.pause, polls=_POLLS), target, level=0)
        self.work = code.function("work", c_void_p, c_int64, c_int64)
        self._offer = code.function("offer", c_void_p, c_int64, c_void_p, c_int64, c_void_p)
        self._gather = code.function("gather", c_void_p, c_int64)
        self._forget_threads()
        _POOLS.add(self)

    def _forget_threads(self) -> None:
        self._seats = (_Seat * (self.threads - 1))()
        self._helpers: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._owner: Job | None = None

    def invite(self, job: Job, helpers: int) -> bool:
        """Lets helpers work on a job, unless they are busy with another. `dismiss` must follow."""
        with self._lock:
            if self._owner is not None:
                return False
            self._owner = job
        while len(self._helpers) < helpers:
            self._start_helper()
        self._offer(self._seats, helpers, ctypes.addressof(job), _OFFERED, _release)
        return True

    def dismiss(self, job: Job) -> None:
        """Returns once no helper is inside the job, even after Ctrl-C, since its memory is about to go.

        Only an interrupt lowers `stop`: a helper may have claimed a chunk that it has yet to begin.
        """
        interrupt, pause = None, 5e-5
        while self._owner is job:
            try:
                if self._gather(self._seats, len(self._helpers)):
                    time.sleep(pause)
                    pause = min(1.2 * pause, 0.005)
                else:
                    self._owner = None
            except BaseException as error:
                job.stop, interrupt = 0, error
        if interrupt:
            raise interrupt

    def close(self) -> None:
        """Ends the helpers, once they are free. Any later dispatch stays on its own thread."""
        while self._owner is not _NOBODY and not self.invite(_NOBODY, 0):
            time.sleep(0.001)
        helpers, self._helpers = self._helpers, []
        self._offer(self._seats, len(helpers), None, _CLOSED, _release)
        for helper, seat in zip(helpers, self._seats, strict=False):
            helper.join()
            _free_lock(seat.alarm)

    def _start_helper(self) -> None:
        number = len(self._helpers) + 1
        seat = self._seats[number - 1]
        seat.alarm = _new_lock()
        _acquire(seat.alarm, 1)
        helper = threading.Thread(
            target=self._serve, args=(seat, number), name=f"gust-cpu-{number}", daemon=True
        )
        helper.start()
        self._helpers.append(helper)

    def _serve(self, seat: _Seat, number: int) -> None:
        self._code.function("serve", c_void_p, c_int64, c_void_p)(ctypes.addressof(seat), number, _acquire)


def _after_fork() -> None:
    """A child process has only the thread that forked, so it starts its own helpers."""
    for pool in _POOLS:
        pool._forget_threads()


_POOLS: weakref.WeakSet[Pool] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
