"""The twin: runs a kernel as Python on the user's own lines, and checks what a GPU lets pass."""

import threading
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from gust._devices.capabilities import CAPABILITIES, Names, checked_requires
from gust._errors import ArgumentError, OutOfMemoryError
from gust._twin.program import TwinProgram
from gust._twin.subgroups import SIZES
from gust.devices import Backend, Bytes, HostBackend, Launch
from gust_macros.limits import MAX_WORKGROUP_SCALARS
from gust_macros.tree import Kernel


class Twin(HostBackend):
    """Its storage is a NumPy array of bytes, and a launch has finished when it returns."""

    kind = "twin"
    name = "Python twin"
    limits = MappingProxyType({"max_buffer_bytes": 1 << 32})

    def __init__(self, capabilities: frozenset[str], subgroup_size: int) -> None:
        self.capabilities, self._subgroup_size = capabilities, subgroup_size
        self.properties = replace(
            self.properties,
            subgroup_sizes=(subgroup_size,),
            is_interpreted=True,
            workgroup_bytes=4 * MAX_WORKGROUP_SCALARS,
        )
        # Launches from several threads take turns. A debugger may launch from within one.
        self._lock = threading.RLock()
        self._launches = 0

    def allocate(self, size: int) -> Bytes:
        try:
            return np.empty(size, np.uint8)
        except MemoryError:
            raise OutOfMemoryError(f"the host has no room for a buffer of {size} bytes") from None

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
        program = TwinProgram(kernel, self._subgroup_size)

        def launch(*arguments: Any) -> None:
            with self._lock:
                self._launches += 1
                program.launch(*arguments)

        return launch

    def synchronize(self) -> None:
        with self._lock:
            return

    def stats(self) -> dict[str, int]:
        return {"launches": self._launches}

    def close(self) -> None:
        """The twin holds nothing."""


def open_backend(*, capabilities: Names = CAPABILITIES, subgroup_size: int = 32) -> Backend:
    if not isinstance(subgroup_size, int | np.integer) or subgroup_size not in SIZES:
        raise ArgumentError(f"subgroup_size must be one of {', '.join(map(str, SIZES))}, not {subgroup_size!r}")
    return Twin(checked_requires(capabilities), int(subgroup_size))
