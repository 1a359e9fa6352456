"""One card's context: its streams, the order of calls across them, and waiting.

The device's own stream is the default one, which PyTorch, CuPy and Numba also use unless told otherwise.
So memory that was lent to them needs no further ordering.
"""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_int, c_void_p
from functools import partial
from typing import Any, TypeVar

from gust import DeviceError
from gust.devices import Pending
from gust.devices.support import if_free
from gust_cuda.runtime.driver import FORKED, Driver

T = TypeVar("T")

DEFAULT_STREAM = 0
# The driver's own waits ignore Ctrl-C. So a wait polls, busily at first.
_SPIN_SECONDS, _SLEEP_SECONDS = 0.02, 0.0002
# A stream that drains within this many polls, of under a microsecond each, needs no event.
_QUICK_POLLS = 200
_open: "weakref.WeakSet[Context]" = weakref.WeakSet()


class _PerThread(threading.local):
    # Gives the stream for this thread's next call.
    current: Callable[[], int] = int

    def __init__(self, context: "Context") -> None:
        """It runs on each thread. One that has no context gets this one, so its first launch succeeds."""
        with suppress(DeviceError):
            context.bound(int)


class Context:
    """`stream` took the latest call, and holds or follows all earlier work. It is None after the end."""

    def __init__(self, driver: Driver, index: int) -> None:
        self.driver, self.index = driver, index
        self.device = driver.number(driver.device, index)
        self.identity = driver.context_of(self.device)
        self.lock = threading.RLock()
        self.stream: int | None = DEFAULT_STREAM
        self.handle = c_void_p(DEFAULT_STREAM)
        # Whether any call has gone to another library's stream, and so perhaps into its graph.
        self.has_left_default = False
        # Called after each wait that a user asked for.
        self.after_wait: Callable[[], None] = lambda: None
        self._why_ended = "the device is closed"
        self._events: list[c_void_p] = []
        self._idle_events: list[c_void_p] = []
        # What is no longer wanted, and then batches of that which wait for their work to finish.
        self._dropped: deque[Callable[[], object]] = deque()
        self._retiring: deque[tuple[Fence, deque[Callable[[], object]]]] = deque()
        self._is_collecting = False
        self._get_current, self._current = driver.unchecked["get_current"], driver.context_type()
        self._current_place, self._query_stream = byref(self._current), driver.unchecked["query_stream"]
        self.thread = _PerThread(weakref.proxy(self))
        _open.add(self)

    def is_current(self) -> bool:
        """The caller holds the lock."""
        self._get_current(self._current_place)
        return self._current.value == self.identity

    def bound(self, action: Callable[..., T], *arguments: object) -> T:
        """Calls `action` in this context. The earlier one comes back, since it is PyTorch's current card."""
        if self.stream is None:
            raise DeviceError(self._why_ended)
        return self._bound(action, arguments)

    def after_closing(self, action: Callable[..., object], *arguments: object) -> None:
        """For a finaliser. The context itself lasts as long as the process."""
        if self.driver.process == os.getpid():
            with suppress(DeviceError):
                self._bound(self._relaxed, (action, arguments))

    def _bound(self, action: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        driver = self.driver
        driver.get_current(previous := driver.context_type())
        if previous.value == self.identity:
            return action(*arguments)
        try:
            driver.set_current(self.identity)
            return action(*arguments)
        finally:
            if previous.value is not None or self.index:  # With no context, the first card is the current one.
                driver.set_current(previous.value)

    def aside(self, action: Callable[..., T], *arguments: object) -> T:
        """Like `bound`, for a call that would otherwise spoil a capture, as allocating does."""
        with self.lock:
            return self.bound(lambda: self._relaxed(action, arguments))

    def in_order(self, action: Callable[..., T], *arguments: object) -> T:
        """Like `bound`, with `stream` and `handle` set to this thread's stream, after all earlier calls."""
        with self.lock:
            if (wanted := self.thread.current()) != self.stream:
                self.bound(self._switch, wanted)
            if self.is_current():
                return action(*arguments)
            return self.bound(action, *arguments)

    def enqueue(self, call: Callable[..., int], *arguments: object) -> None:
        """For a call of the driver's whose last parameter is the stream."""
        self.in_order(call, *arguments, self.handle)

    def order(self, first: int, then: int) -> None:
        """What goes on `then` from now on follows what `first` has been given. The caller is `bound`."""
        if first == then:
            return
        first_captures, then_captures = self._captures(first), self._captures(then)
        if first_captures and (first == DEFAULT_STREAM or not then_captures):
            return  # None of that work has started.
        fence = self.fence_on(first)
        if then_captures and not first_captures:
            self._relaxed(fence.block, ())  # A graph cannot depend on work outside it.
        else:
            self.driver.wait_event(then, fence.event, 0)

    def is_capturing(self) -> bool:
        stream = self.thread.current()
        return stream != DEFAULT_STREAM and self.bound(self._captures, stream)

    def refuse_capture(self, what: str) -> None:
        if self.is_capturing():
            raise DeviceError(
                f"{what} waits for the card, which no call may do while a graph is being captured; "
                "move it out of the capture"
            )

    def fence(self) -> "Fence":
        return self.in_order(self.fence_on, self.handle)

    def fence_on(self, stream: int | c_void_p) -> "Fence":
        """The caller is `bound`, and holds the lock."""
        if self._idle_events:
            event = self._idle_events.pop()
        else:
            event = c_void_p(self.driver.made(self.driver.create_event, self.driver.values["event_untimed"]))
            self._events.append(event)
        fence = Fence(self, event)
        self.driver.record_event(event, stream)
        return fence

    def drained(self) -> "Fence | None":
        """A fence for the work so far, or None if that has finished meanwhile. The caller is `in_order`."""
        query, handle, not_ready = self._query_stream, self.handle, self.driver.values["not_ready"]
        for _ in range(_QUICK_POLLS):
            if not (code := query(handle)):
                return None
            if code != not_ready:
                raise self.driver.error("query_stream", code)
        return self.fence_on(handle)

    def finish(self) -> None:
        """Waits for all work so far, on whichever stream took the last of it."""
        with self.lock:
            fence = self.bound(self.drained)
        if fence:
            fence.block()

    def retire(self, free: Callable[[], object]) -> None:
        """Calls `free` once the work so far has finished. A finaliser may call this."""
        if self.stream is not None:
            self._dropped.append(free)

    def collect(self) -> None:
        """Frees what has retired. It waits neither for the card nor for the lock."""
        if (self._dropped or self._retiring) and self.stream is not None:
            with suppress(DeviceError):  # A lost context is reported by the calls that need it.
                if_free(self.lock, partial(self.aside, self._collect))

    def keep_everything(self) -> None:
        """Nothing is freed from now until `close`, which also ends launches. One on freed memory is fatal."""
        with self.lock:
            self._is_collecting = True

    def close(self, free: Callable[[], None]) -> None:
        """Waits, and calls `free` in the context. Memory in a lost one cannot be freed, and is left."""
        with self.lock:
            if self.stream is None:
                return
            try:
                with suppress(DeviceError):
                    self.finish()
                    self.aside(self._free_all, free)
            finally:
                self.stream = None
                self._dropped.clear()
                self._retiring.clear()

    def _switch(self, wanted: int) -> None:
        self.order(self.stream or DEFAULT_STREAM, wanted)
        self.stream = self.handle.value = wanted
        self.has_left_default = True

    def _captures(self, stream: int) -> bool:
        """The default stream counts as captured while a stream that waits for it is."""
        code = self.driver.unchecked["query_capture"](c_void_p(stream), byref(status := c_int()))
        if code and code != self.driver.values["capture_implicit"]:
            raise self.driver.error("query_capture", code)
        return bool(code or status.value)

    def _relaxed(self, action: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        mode = c_int(self.driver.values["capture_relaxed"])
        try:
            self.driver.exchange_capture_mode(mode)
            return action(*arguments)
        finally:
            self.driver.exchange_capture_mode(mode)

    def _collect(self) -> None:
        # Freeing runs finalisers, which come back here.
        if self._is_collecting or self._captures(self.stream or DEFAULT_STREAM):
            return
        try:
            self._is_collecting = True
            if count := len(self._dropped):
                fence = self.fence_on(self.handle)
                self._retiring.append((fence, deque(self._dropped.popleft() for _ in range(count))))
            while self._retiring and self._retiring[0][0].done():
                _call_each(self._retiring[0][1])
                self._retiring.popleft()
        finally:
            self._is_collecting = False

    def _free_all(self, free: Callable[[], None]) -> None:
        self._is_collecting = True
        for _, batch in self._retiring:
            _call_each(batch)
        _call_each(self._dropped)
        free()
        self.stream = None
        while self._events:
            self.driver.destroy_event(self._events.pop())


class Fence(Pending):
    """The work on a stream, up to an event."""

    def __init__(self, context: Context, event: c_void_p) -> None:
        self._context, self.event, self._is_done = context, event, False

    def done(self) -> bool:
        context = self._context
        if not self._is_done and context.stream is not None:
            self._is_done = context.bound(context.driver.is_ready, "query_event", self.event)
        return self._is_done or context.stream is None

    def wait(self) -> None:
        self.block()
        self._context.after_wait()

    def block(self) -> None:
        """Waits, and reports nothing."""
        sleeps_from = time.perf_counter() + _SPIN_SECONDS
        while not self.done():
            if time.perf_counter() > sleeps_from:
                time.sleep(_SLEEP_SECONDS)

    def __del__(self) -> None:
        with suppress(AttributeError):  # Ctrl-C ended `__init__`.
            self._context._idle_events.append(self.event)


def _call_each(calls: deque[Callable[[], object]]) -> None:
    while calls:
        calls.popleft()()


def _after_fork() -> None:
    for context in _open:
        context.stream, context.lock = None, threading.RLock()
        context._why_ended = FORKED.format(context.driver.title)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
