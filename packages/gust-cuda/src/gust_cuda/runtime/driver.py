"""What the runtime needs of a driver, and how that driver's codes become GUST's errors."""

import ctypes
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from ctypes import CFUNCTYPE, byref, c_int, c_void_p, cast
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from gust import DeviceError, DeviceLimitError, DeviceLostError, NoAdapterError, OutOfMemoryError

if TYPE_CHECKING:
    from gust_cuda.runtime.products import Blas
    from gust_llvm.compiled import Target

Triple: TypeAlias = tuple[int, int, int]

FORKED = (
    "{} was started before this process was forked, and does not survive a fork; start worker processes with "
    'multiprocessing.get_context("spawn"), or use gust.open_device("cpu") in them'
)
_started: dict[type["Driver"], Any] = {}
_starting = threading.Lock()


class Driver(ABC):
    """A subclass fills in the tables. Each entry of `calls` becomes a method that raises if it fails."""

    backend: ClassVar[str]
    title: ClassVar[str]
    dlpack_type: ClassVar[int]
    libraries: ClassVar[tuple[str, ...]]
    # The oldest version that will do, as the driver numbers them, and how to get a good one.
    oldest: ClassVar[int]
    remedy: ClassVar[str]
    too_old: ClassVar[type[DeviceError]] = DeviceError
    # What `get_current` gives, and `set_current` takes.
    context_type: ClassVar[type[c_void_p] | type[c_int]]
    # By the runtime's names: a symbol and the types of its parameters, or a name in the header and its value.
    calls: ClassVar[Mapping[str, tuple[Any, ...]]]
    constants: ClassVar[Mapping[str, tuple[str, int]]]
    # The codes that mean no card, a context that is of no more use, and a bad installation.
    absent_errors: ClassVar[Mapping[int, str]]
    fatal_errors: ClassVar[Mapping[int, str]]
    setup_errors: ClassVar[Mapping[int, str]]

    def __init__(self, library: Any) -> None:
        self.process = os.getpid()
        self.values = {name: value for name, (_, value) in self.constants.items()}
        # These return the code, and convert nothing: ints go as C's `int`. That halves the cost of a launch.
        self.unchecked: dict[str, Any] = {}
        for name, (symbol, *parameters) in self.calls.items():
            try:
                address = cast(library[symbol], c_void_p).value or 0
            except AttributeError:
                raise self.too_old(
                    f"the {self.title} driver is too old, as it has no {symbol}; {self.remedy}"
                ) from None
            self.unchecked[name] = CFUNCTYPE(c_int)(address)
            function: Any = CFUNCTYPE(c_int, *parameters)(address)
            function.errcheck, function.name = self._check, name
            setattr(self, name, function)
        if (version := self.number(self.version)) < self.oldest:
            raise self.too_old(
                f"the {self.title} driver is too old: its version is {version}, and GUST needs {self.oldest}; "
                f"{self.remedy}"
            )
        self.init(0)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., int]: ...

    @classmethod
    def started(cls) -> Self:
        """The process's one driver. Raises NoAdapterError where there is none, or it sees no card."""
        with _starting:
            if cls not in _started:
                _started[cls] = cls(cls.load_library())
            driver: Self = _started[cls]
        if driver.process != os.getpid():
            raise DeviceError(FORKED.format(cls.title))
        return driver

    @classmethod
    def load_library(cls) -> Any:
        errors = []
        for name in cls.libraries:
            try:
                return ctypes.CDLL(name)
            except OSError as error:
                errors.append(error)
        raise NoAdapterError(f"there is no {cls.title} driver ({errors[0]}); {cls.remedy}")

    @abstractmethod
    def error_name(self, code: int) -> str: ...

    @abstractmethod
    def context_of(self, device: int) -> int:
        """The context that other libraries use on this card."""

    @abstractmethod
    def target_of(self, device: int) -> "Target":
        """Raises NoAdapterError for a card that GUST cannot compile for."""

    @abstractmethod
    def kernel_node(self, function: int, grid: Triple, block: Triple, extra: int) -> Any:
        """The struct that `set_kernel_node` takes."""

    def open_blas(self) -> "Blas | None":
        """The vendor's library for matrix products on the current card, if it is installed."""
        return None

    def number(self, call: Callable[..., int], *arguments: object) -> int:
        """The `int` that a call stores through its first parameter."""
        call(byref(result := c_int()), *arguments)
        return result.value

    def made(self, call: Any, *arguments: object) -> int:
        """The handle, address or size that a call stores through its first parameter."""
        call(byref(result := call.argtypes[0]._type_()), *arguments)
        return int(result.value or 0)

    def attribute(self, name: str, device: int) -> int:
        return self.number(self.device_attribute, self.values[name], device)

    def is_ready(self, query: str, handle: c_void_p) -> bool:
        code = self.unchecked[query](handle)
        if code and code != self.values["not_ready"]:
            raise self.error(query, code)
        return not code

    def error(self, call: str, code: int) -> DeviceError:
        if self.process != os.getpid():
            return DeviceError(FORKED.format(self.title))
        text = f"{self.calls[call][0]} gave {self.error_name(code)} ({code})"
        if code == self.values["out_of_memory"]:
            return OutOfMemoryError(f"out of memory: {text}")
        if code in self.absent_errors:
            return NoAdapterError(f"the {self.title} driver sees no card: {text}")
        if code == self.values["out_of_resources"]:
            return DeviceLimitError(f"the kernel is too large for its workgroup_size: {text}")
        if code in self.fatal_errors:
            return DeviceLostError(
                f"the card's context was lost: {text}. Every library in this process shares that context, "
                "and any of them may have caused this; only a new process gets another"
            )
        if code in self.setup_errors:
            return DeviceError(f"the {self.title} driver is old or badly installed: {text}; {self.remedy}")
        return DeviceError(text)

    def _check(self, code: int, function: Any, arguments: object) -> int:
        if code:
            raise self.error(function.name, code)
        return code


def _after_fork() -> None:
    global _starting
    _starting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
