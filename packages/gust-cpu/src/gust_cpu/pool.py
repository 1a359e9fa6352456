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

from gust import DeviceError
from gust_cpu.jit import Code
from gust_cpu.target import Target

MAX_THREADS = 1024
# About 200 µs of polling, before a thread goes to sleep.
_POLLS = 8000
_OFFERED, _CLOSED = 2, 4
_PADDING = c_int64 * 13
_LLVM_TYPES = {c_int64: "i64", c_void_p: "ptr", _PADDING: f"[{ctypes.sizeof(_PADDING)} x i8]"}


class Progress:
    """What `work` gives: nothing is left to claim, it has run its chunks, or one of them ran out of fuel."""

    DONE, MORE, PAUSED = range(3)


class Job(ctypes.Structure):
    """A dispatch. `buffers`, `records`, `scratch` and `cursors` point at arrays with an item for each thread.

    Nothing is begun at or past `stop`, which only a failure or Ctrl-C may lower.
    """

    _fields_ = (
        ("stop", c_int64),
        ("parts", c_int64),
        ("chunk", c_int64),
        ("run", c_void_p),
        ("buffers", c_void_p),
        ("block", c_void_p),
        ("records", c_void_p),
        ("record_bytes", c_int64),
        ("report", c_void_p),
        ("sharing", c_int64),
        ("scratch", c_void_p),
        ("scratch_bytes", c_int64),
        ("part_size", c_int64),
        ("cursors", c_void_p),
    )


class Cursor(ctypes.Structure):
    """How much of a thread's part any thread has claimed, and the rest of a chunk that it has paused in.

    It is padded to keep it off its neighbours' cache lines.
    """

    _fields_ = (("claimed", c_int64), ("held_begin", c_int64), ("held_end", c_int64), ("padding", _PADDING))


class Seat(ctypes.Structure):
    """A helper thread's mailbox, padded likewise."""

    _fields_ = (("state", c_int64), ("job", c_void_p), ("alarm", c_void_p), ("padding", _PADDING))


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


def source(target: Target) -> str:
    """pool.ll, with the structures as they are defined above."""
    types, values = [], {}
    for structure in (Job, Cursor, Seat):
        name, pointers = structure.__name__, []
        variable = name.lower()
        types.append(f"%{name} = type {{ {', '.join(_LLVM_TYPES[field[1]] for field in structure._fields_)} }}")
        for index, (field, *_) in enumerate(structure._fields_):
            values[f"{variable}_{field}"] = str(index)
            pointers.append(f"%{variable}.{field} = getelementptr %{name}, ptr %{variable}, i32 0, i32 {index}")
        values[f"{variable}_fields"] = "\n  ".join(pointers)
    template = Template(Path(__file__).with_name("pool.ll").read_text(encoding="utf-8"))
    return template.substitute(values, types="\n".join(types), pause=target.pause, polls=_POLLS)


class Pool:
    """`threads` counts the calling thread, which is number 0. The helpers serve one dispatch at a time.

    If the system refuses a thread, `threads` falls to the number that there are.
    """

    def __init__(self, threads: int, target: Target) -> None:
        self.threads = threads
        # Optimising this code would only delay the first dispatch.
        self._code = code = Code("pool", source(target), target, level=0)
        self.work = code.function("work", c_void_p, c_int64, c_int64)
        self._offer = code.function("offer", c_void_p, c_int64, c_void_p, c_int64, c_void_p)
        self._gather = code.function("gather", c_void_p, c_int64)
        self._forget_threads()
        _POOLS.add(self)

    def _forget_threads(self) -> None:
        self._seats = (Seat * (self.threads - 1))()
        self._helpers: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._owner: Job | None = None

    def invite(self, job: Job, helpers: int) -> bool:
        """Lets helpers work on a job, unless they are busy with another. `dismiss` must follow."""
        with self._lock:
            if self._owner is not None:
                return False
            self._owner = job
        while len(self._helpers) < min(helpers, self.threads - 1):
            self._start_helper()
        # The parts of any helpers that are missing are taken by the other threads.
        helpers = min(helpers, len(self._helpers))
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
            # If Ctrl-C cut its start short, it may never run. If it does, it ends at once.
            if helper.is_alive():
                helper.join()
            _free_lock(seat.alarm)

    def _start_helper(self) -> None:
        number = len(self._helpers) + 1
        seat = self._seats[number - 1]
        helper = threading.Thread(
            target=self._serve, args=(seat, number), name=f"gust-cpu-{number}", daemon=True
        )
        seat.alarm = _new_lock()
        _acquire(seat.alarm, 1)
        # It is listed first, so that Ctrl-C during `start` cannot lead to two threads on one seat.
        self._helpers.append(helper)
        try:
            helper.start()
        except (RuntimeError, MemoryError):
            self.threads = number
            self._helpers.pop()
            _free_lock(seat.alarm)

    def _serve(self, seat: Seat, number: int) -> None:
        self._code.function("serve", c_void_p, c_int64, c_void_p)(ctypes.addressof(seat), number, _acquire)


def _after_fork() -> None:
    """A child process has only the thread that forked, so it starts its own helpers."""
    for pool in _POOLS:
        pool._forget_threads()


_POOLS: weakref.WeakSet[Pool] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
