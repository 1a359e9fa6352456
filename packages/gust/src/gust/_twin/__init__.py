"""The twin: runs a kernel as Python on the user's own lines, and checks what a GPU lets pass."""

import threading
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gust._backend import Backend, Bytes, Launch
from gust._errors import OutOfMemoryError
from gust._twin.program import Program
from gust_macros.tree import Kernel


class Twin(Backend):
    """Its storage is a NumPy array of bytes, and a launch has finished when it returns."""

    kind = "twin"
    name = "Python twin"
    capabilities: frozenset[str] = frozenset()
    limits = MappingProxyType({"max_buffer_bytes": 1 << 32})

    def __init__(self) -> None:
        # Launches from several threads take turns. A debugger may launch from within one.
        self._lock = threading.RLock()

    def allocate(self, size: int) -> Bytes:
        try:
            return np.empty(size, np.uint8)
        except MemoryError:
            raise OutOfMemoryError(f"the host has no room for a buffer of {size} bytes") from None

    def release(self, storage: Bytes) -> None:
        """The array is freed with its last reference."""

    def borrow(self, array: NDArray[Any]) -> Bytes:
        return array.reshape(-1).view(np.uint8)

    def write(self, storage: Bytes, offset: int, data: Bytes) -> None:
        with self._lock:
            storage[offset : offset + data.size] = data

    def read(self, storage: Bytes, offset: int, out: Bytes) -> None:
        with self._lock:
            out[:] = storage[offset : offset + out.size]

    def clear(self, storage: Bytes, offset: int, size: int) -> None:
        with self._lock:
            storage[offset : offset + size] = 0

    def copy(self, source: Bytes, source_offset: int, target: Bytes, target_offset: int, size: int) -> None:
        self.write(target, target_offset, source[source_offset : source_offset + size])

    def compile(self, kernel: Kernel) -> Launch:
        program = Program(kernel)

        def launch(*arguments: Any) -> None:
            with self._lock:
                program.launch(*arguments)

        return launch

    def synchronize(self) -> None:
        with self._lock:
            return

    def close(self) -> None:
        """The twin holds nothing."""


def open_backend() -> Backend:
    return Twin()
