"""A running ring kernel: its queues on the host, and its state on a device."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from gust._data.arrays import as_buffer
from gust._data.foreign import ForeignArray
from gust._data.formats import AnyArray, format_of
from gust._data.refusal import RefusalError, describe
from gust._data.shapes import checked_count
from gust._data.values import flattener
from gust._data.vec import GpuVec
from gust._devices.claims import await_writers
from gust._devices.device import Device
from gust._errors import ArgumentError, DeviceError
from gust.ring._clock import LATEST, Clock
from gust.ring._handler import Handler
from gust.ring._queue import Ring, Times

M = TypeVar("M")


class Actor(Generic[M]):
    """Handles each message once, in the order sent. Made by `RingKernel.start`. Threads may share it.

    A `timeout` is how many seconds to wait for another thread, or None for no limit.
    """

    def __init__(
        self,
        handler: Handler,
        capacity: int,
        clock: bool,
        state: object,
        memory: GpuVec[Any] | None,
        device: Device | None,
    ) -> None:
        self._handler, self._capacity = handler, capacity
        self._memory = _checked_memory(handler, memory)
        home = memory.device if device is None and memory is not None else device
        self._state = GpuVec.zeros(1, handler.context, device=home)
        self._state.write(self._state._one(_initial(handler, state), f"the state of {handler.name}")[None])
        self._form, self._flatten = format_of(handler.request), flattener(handler.request)
        self._requests = Ring(self._form.dtype, capacity)
        # Closing answers the requests that are still queued, so it needs room for both queues.
        self._responses = Ring(format_of(handler.response).dtype, 2 * capacity)
        self._clock = Clock() if clock else None
        self._changed = threading.Condition()
        self._last_state: AnyArray | None = None
        self._failure: BaseException | None = None
        # A mistake shows now, while no message is at stake.
        handler.kernel.call(*self._arguments(1))

    @property
    def device(self) -> Device:
        return self._state.device

    @property
    def closed(self) -> bool:
        return self._last_state is not None or self._failure is not None

    @property
    def room(self) -> int:
        """How many more messages it takes before responses have to be received."""
        with self._changed:
            held = self._requests.length + self._responses.length
            return 0 if self.closed else min(2 * self._capacity - held, self._capacity)

    @property
    def state(self) -> Any:
        """A copy of the context as a NumPy record, after the messages that there is room to answer."""
        with self._changed:
            if self._last_state is not None:
                return self._last_state.copy()[0]
            self._require_open()
            self.step()
            return self._state.to_numpy()[0]

    def send(self, message: M, *, after: int = 0, timeout: float | None = 0) -> None:
        """Queues a message, or raises `queue.Full`. With a clock, its time is later than `after`."""
        await_writers(message)
        try:
            record = self._form.from_leaves([self._flatten(message)], (1,))
        except RefusalError as refusal:
            raise refusal.about(f"the message for {self._handler.name}") from None
        self._send(record, after, timeout)

    def send_many(
        self, messages: AnyArray | ForeignArray | Sequence[M], *, after: int = 0, timeout: float | None = 0
    ) -> None:
        """Queues all of these messages, or none of them and raises `queue.Full`."""
        subject = f"the batch for {self._handler.name}"
        try:
            array, shape = as_buffer(messages, self._form)
        except RefusalError as refusal:
            raise refusal.about(subject) from None
        if len(shape) != 1 or shape[0] > self._capacity:
            raise ArgumentError(
                f"{subject} must be flat and hold at most {self._capacity:,} messages, but its shape is {shape}"
            )
        if array.dtype != self._form.dtype:  # NumPy would assign fields by position, and not by name.
            data, array = self._form.pack(array, shape), np.zeros(shape, self._form.dtype)
            self._form.unpack(data, array, shape)
        self._send(array, after, timeout)

    def receive(self, *, timeout: float | None = 0) -> Any:
        """The next response as a NumPy record, or raises `queue.Empty`."""
        records = self.receive_many(1, timeout=timeout)
        if not len(records):
            raise queue.Empty(f"{self._handler.name} has answered every message")
        return records[0]

    def receive_many(self, limit: int | None = None, *, timeout: float | None = 0) -> AnyArray:
        """The next responses, at most `limit` and at most the capacity. There may be none."""
        return self.receive_timed(limit, timeout=timeout)[0]

    def receive_timed(self, limit: int | None = None, *, timeout: float | None = 0) -> tuple[AnyArray, Times]:
        """Like `receive_many`, with the time of each response's message."""
        wanted = self._capacity if limit is None else min(checked_count(limit, "limit"), self._capacity)
        with self._changed:
            self._wait(lambda: bool(self._requests.length or self._responses.length or not wanted), timeout)
            if self._responses.length < wanted:
                self.step()
            if self._failure and not self._responses.length:
                self._require_open()
            self._changed.notify_all()
            return self._responses.pop(min(wanted, self._responses.length))

    def step(self) -> int:
        """Handles the queued messages that there is room to answer, and returns how many."""
        with self._changed:
            count = 0 if self.closed else min(self._requests.length, self._capacity - self._responses.length)
            self._handle(count)
            return count

    def close(self) -> None:
        """Handles every queued message, and frees the state. The responses can still be received."""
        with self._changed:
            if not self.closed:
                self._handle(self._requests.length)
                self._last_state = self._state.to_numpy()
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        queued = f"{self._requests.length} requests, {self._responses.length} responses"
        return f"<gust.ring.Actor {self._handler.name}, {'closed, ' * self.closed}{queued}>"

    def _send(self, records: AnyArray, after: int, timeout: float | None) -> None:
        if checked_count(after, "after") > LATEST:
            raise ArgumentError(f"after must be a time that an actor gave, not {after}")
        with self._changed:
            if not self._wait(lambda: len(records) <= self.room, timeout):
                raise queue.Full(
                    f"{self._handler.name} has room for {self.room:,} messages, not {len(records):,}; "
                    "receive some responses first"
                )
            self._make_room(len(records))
            self._accept(records, np.full(len(records), after, np.int64))

    def _make_room(self, count: int) -> None:
        self._require_open()
        if self._requests.length + count > self._capacity:
            self.step()

    def _accept(self, records: AnyArray, causes: Times) -> None:
        self._requests.push(records, self._clock.stamp(causes) if self._clock else np.zeros_like(causes))
        self._changed.notify_all()

    def _wait(self, is_ready: Callable[[], bool], timeout: float | None) -> bool:
        return self._changed.wait_for(lambda: self.closed or is_ready(), timeout)

    def _require_open(self) -> None:
        if self._failure is not None:
            raise DeviceError(
                f"{self._handler.name} stopped after answering {self._requests.taken:,} messages"
            ) from self._failure
        if self.closed:
            raise ArgumentError(f"this actor of {self._handler.name} is closed")

    def _arguments(self, count: int) -> tuple[Any, ...]:
        """The extent and the arguments of one dispatch, for at most `count` messages."""
        requests, times = self._requests.front(min(count, self._handler.run))
        responses = np.zeros(len(requests), self._responses.records.dtype)
        extent = 1 if self._handler.is_serial else len(requests)
        return extent, self._requests.taken, requests, times, responses, self._state, *self._memory

    def _handle(self, count: int) -> None:
        if count:
            self.device.synchronize()  # Another kernel's failure must not be taken for the handler's.
        while count:
            arguments = self._arguments(count)
            times, responses = arguments[3:5]
            try:
                self._handler.kernel.dispatch(*arguments)
                self._responses.push(responses, times)
                self._requests.drop(len(responses))
            except BaseException as error:
                # The state may hold part of this run, so to try again could repeat a message.
                self._failure = error
                self._release()
                raise
            count -= len(responses)

    def _release(self) -> None:
        self._state.free()
        self._memory = ()
        self._changed.notify_all()


def _initial(handler: Handler, state: object) -> object:
    try:
        return handler.context() if state is None else state
    except TypeError:
        name = handler.context.__name__
        raise ArgumentError(f"{name} has fields with no default, so write start({name}(...))") from None


def _checked_memory(handler: Handler, memory: object) -> tuple[object, ...]:
    if not handler.has_memory and memory is not None:
        raise ArgumentError(f"{handler.name} has no third parameter, so it takes no memory")
    if handler.has_memory and not isinstance(memory, GpuVec):
        raise ArgumentError(f"the memory of {handler.name} must be a GpuVec, not {describe(memory)}")
    return (memory,) * handler.has_memory
