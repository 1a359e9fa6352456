"""Receives wgpu's callbacks.

wgpu may call back after the object that asked is gone, so the callbacks are global. An error is filed under
the thread that caused it, and anything else under a ticket's number.
"""

import itertools
import threading
from types import TracebackType
from typing import Any

from gust import DeviceError, OutOfMemoryError
from gust_wgpu._native import NULL, Handle, ffi, lib, text_of

_SUCCESS = lib.WGPUMapAsyncStatus_Success  # Every kind of status gives success this number.
_SPONTANEOUS = lib.WGPUCallbackMode_AllowSpontaneous

errors: dict[int, BaseException] = {}
losses: dict[int, str] = {}
_waiting: dict[int, "Ticket"] = {}
_numbers = itertools.count(1)


class ValidationError(DeviceError):
    """wgpu refused a call."""


class Ticket:
    """A request. Once it is `answered`, `failure` is None if it succeeded."""

    answered = False
    failure: str | None = None
    device: Handle = None

    def __init__(self) -> None:
        self.number = next(_numbers)
        self.pointer = ffi.cast("void *", self.number)
        _waiting[self.number] = self

    def call(self, callback: Any) -> list[Any]:
        """The initialiser of a callback's description."""
        return [NULL, _SPONTANEOUS, callback, self.pointer, NULL]


def _number(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def _file_error(device: Handle, kind: int, message: Any, pointer: Any, _: Any) -> None:
    text = text_of(message)
    # wgpu reports a lost device and a full one as failures of validation.
    if "device is lost" in text:
        losses.setdefault(_number(pointer), "its driver reset or removed it")
    full = kind == lib.WGPUErrorType_OutOfMemory or "Not enough memory left" in text
    errors.setdefault(threading.get_ident(), OutOfMemoryError(text) if full else ValidationError(text))


def _file_loss(device: Handle, reason: int, message: Any, pointer: Any, _: Any) -> None:
    losses.setdefault(_number(pointer), text_of(message) or "its driver gave no reason")


def _file_outcome(status: int, message: Any, pointer: Any, _: Any) -> None:
    if ticket := _waiting.get(_number(pointer)):
        ticket.failure = None if status == _SUCCESS else text_of(message)
        ticket.answered = True
        del _waiting[ticket.number]


def _file_device(status: int, device: Handle, message: Any, pointer: Any, _: Any) -> None:
    if ticket := _waiting.get(_number(pointer)):
        ticket.device = device
    _file_outcome(status, message, pointer, _)


def _callback(signature: str, function: Any) -> Any:
    def file_interrupt(kind: type, error: BaseException, traceback: TracebackType) -> None:
        """Ctrl-C can strike inside a callback, where cffi would swallow both it and wgpu's answer."""
        code = function.__code__
        function(*(traceback.tb_frame.f_locals[name] for name in code.co_varnames[: code.co_argcount]))
        errors[threading.get_ident()] = error

    return ffi.callback(signature, function, onerror=file_interrupt)


ON_ERROR = _callback("WGPUUncapturedErrorCallback", _file_error)
ON_LOSS = _callback("WGPUDeviceLostCallback", _file_loss)
ON_DEVICE = _callback("WGPURequestDeviceCallback", _file_device)
ON_MAPPING = _callback("WGPUBufferMapCallback", _file_outcome)
ON_DONE = _callback("WGPUQueueWorkDoneCallback", _file_outcome)
