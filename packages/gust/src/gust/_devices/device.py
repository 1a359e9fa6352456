"""An open device, and what becomes of it at exit and across a fork."""

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Hashable, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, Self, TypeVar

from gust._devices.claims import register_of
from gust._devices.pool import Pool
from gust._devices.tapes import TAPED, tapes
from gust._devices.worker import Worker
from gust._errors import DeviceError
from gust.devices import Backend, Pending, Properties

T = TypeVar("T")


class Device:
    """A GPU, the CPU target or the twin. `gust.open_device` makes one."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pool = Pool(backend)
        self._uses_host_memory = backend.properties.shares_host_memory
        # Why the device can no longer be used, or None while it can.
        self._ended: str | None = None
        # Empty when a call may take the fast path. Else it holds queued jobs, open profiles, `_ended`,
        # `TAPED`, or weak references to the results of array expressions that have not run.
        self._detours: set[object] = set()
        # What runs those expressions. `gust_array` sets it before it makes the first.
        self._evaluator: Any = None
        # Whether a card has met another library's memory, and so may have launched into that one's graphs.
        self._is_shared = False
        # What `_calls/rehearsals.py` knows of libraries' calls. Only an asynchronous device gains by it.
        self._rehearsed: dict[Hashable, Any] | None = {} if backend.properties.is_asynchronous else None
        self._worker = Worker(self._detours)
        self._claimed = register_of(self)
        # The fences of the latest jobs. A driver may block a caller that queues more, so those use the worker.
        self._fences: deque[Pending] = deque(maxlen=8)
        # Jobs and profiles, whose `_complete` fetches what they still need from the device.
        self._unfinished: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        # Held while an expression runs, or a `GpuPool` changes or is used.
        # One lock serves all pools, so they cannot deadlock.
        self._pools_lock = threading.RLock()
        _open_devices[self] = None
        # Other threads' profiles may begin or end meanwhile, and from here on they find this device.
        for profile in profiles.copy():
            self._detours.add(profile)
            if profile not in profiles:
                self._detours.discard(profile)
        if tapes:
            self._detours.add(TAPED)
            if not tapes:
                self._detours.discard(TAPED)
        _backends.add(backend)

    @property
    def kind(self) -> str:
        """`"gpu"`, `"cpu"`, `"twin"` or another package's kind. Routes and profiles choose by it."""
        return self._backend.kind

    @property
    def backend(self) -> str:
        """What drives a GPU, such as `"vulkan"` or `"metal"`. For any other device it is the kind."""
        return self._backend.backend or self._backend.kind

    @property
    def properties(self) -> Properties:
        """What the device is like, for code that suits its work to the device."""
        return self._backend.properties

    @property
    def name(self) -> str:
        return self._backend.name

    @property
    def is_hardware(self) -> bool:
        """False for a GPU adapter that is software, such as lavapipe."""
        return self._backend.is_hardware

    @property
    def capabilities(self) -> frozenset[str]:
        return self._backend.capabilities

    @property
    def limits(self) -> Mapping[str, int]:
        return MappingProxyType(self._backend.limits)

    def synchronize(self) -> None:
        """Waits until all the work that was given to this device has finished."""
        self._settle()
        self._pool.collect()
        self._backend.synchronize()

    def stats(self) -> dict[str, int]:
        """Counts of launches, live objects, pooled bytes and cache hits."""
        self._require_open()
        return {**self._backend.stats(), **self._pool.stats()}

    def close(self) -> None:
        """Finishes its jobs, and frees its buffers and itself. Closing it again does nothing."""
        if self._ended:
            return
        self._worker.drain()
        for unfinished in _keys(self._unfinished):
            with suppress(DeviceError):
                unfinished._complete()
        with self._pool.lock:
            if self._ended:
                return
            self._end(_CLOSED)
            self._worker.close()
            self._fences.clear()
            self._rehearsed = None
            try:
                self._backend.begin_closing()
                self._pool.close()
            finally:
                self._backend.close()
                _backends.discard(self._backend)

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Every buffer refers to its device, so nothing can still be using this one.
        if not getattr(self, "_ended", True):
            self.close()

    def __repr__(self) -> str:
        return f"<gust.Device {self.kind}: {self.name}{', closed' if self._ended else ''}>"

    def __reduce__(self) -> str:
        raise TypeError("a device cannot be copied or pickled; call gust.open_device() where it is needed")

    @property
    def _was_closed(self) -> bool:
        return self._ended is _CLOSED

    def _require_open(self) -> None:
        if self._ended:
            raise DeviceError(f"the {self.kind} device ({self.name}) {self._ended}")

    def _settle(self) -> None:
        """Runs array expressions, and waits for queued jobs. Work outside a job calls this first."""
        if self._detours:
            self._run_expressions()
            self._drain()

    def _run_expressions(self) -> bool:
        """Says whether that has left no detour."""
        if self._evaluator and not self._ended:
            self._evaluator.run_all(self)
        return not self._detours

    def _drain(self) -> None:
        self._worker.drain()
        self._require_open()

    def _end(self, why: str) -> None:
        self._ended = why
        self._detours.add(why)


_CLOSED = "is closed; open another with gust.open_device(), and make its buffers again"
_FORKED = (
    "was opened before this process was forked, and its driver does not survive a fork; start worker "
    'processes with multiprocessing.get_context("spawn"), or use gust.open_device("cpu") in them'
)
_open_devices: weakref.WeakKeyDictionary[Device, None] = weakref.WeakKeyDictionary()
# The collector finalises a cycle in any order. This keeps a backend alive until its device has closed it.
_backends: set[Backend] = set()
# The profiles that are recording.
profiles: list[Any] = []
# A forked child keeps these alive, so that no finaliser of theirs calls into the parent's driver.
_inherited: list[Device] = []


def _keys(weak: weakref.WeakKeyDictionary[T, None]) -> list[T]:
    """Iterating would fail if another thread added one meanwhile."""
    return [key for reference in weak.keyrefs() if (key := reference()) is not None]


def open_devices() -> list[Device]:
    return [device for device in _keys(_open_devices) if not device._ended]


@atexit.register
def _close_all() -> None:
    """Drivers must be shut down before the interpreter starts to unload modules."""
    for device in open_devices():
        device.close()


def _before_fork() -> None:
    """The child has no worker to finish a job that is half done."""
    for device in open_devices():
        device._worker.drain()


def _after_fork() -> None:
    for device in _open_devices:
        device._pool.lock, device._pools_lock = threading.RLock(), threading.RLock()
        device._worker = Worker(device._detours)
        if not device._uses_host_memory and not device._ended:
            device._end(_FORKED)
            _inherited.append(device)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
