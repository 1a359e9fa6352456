"""Compiles kernels, and loads their code onto the card."""

import weakref
from collections.abc import Mapping
from ctypes import addressof, c_size_t, c_void_p, create_string_buffer
from functools import partial
from math import prod
from struct import Struct

from gust import DeviceError, DeviceLimitError
from gust.devices.support import ExtentHint, keep_for_report
from gust_cuda.runtime.context import Context
from gust_cuda.runtime.faults import Faults, Record
from gust_cuda.runtime.memory import Memory
from gust_llvm.compiled import Compiled, Options, Target
from gust_macros.analysis.stack import stack_bytes
from gust_macros.convention import block_of, workgroup_bytes
from gust_macros.tree import Kernel

# The driver reserves this much for every thread that the card can hold, which on a large one is 17 GiB.
_MAX_STACK_BYTES = 64 << 10


class Parameters:
    """A launch packs `buffer`, under the lock, and the driver finds that in `extra`."""

    def __init__(self, size: int, values: Mapping[str, int]) -> None:
        self.buffer, self._size = create_string_buffer(size), c_size_t(size)
        self.extra = (c_void_p * 5)(
            *(values["extra_buffer"], addressof(self.buffer)),
            *(values["extra_size"], addressof(self._size)),
            values["extra_end"],
        )


class Module:
    """One loaded kernel."""

    def __init__(
        self, context: Context, compiled: Compiled, function: int, faults: int, block_size: int
    ) -> None:
        self.compiled, self.function, self.faults = compiled, c_void_p(function), faults
        self.packer = Struct(f"{compiled.addresses.format}{block_size}s")
        self.parameters = Parameters(self.packer.size, context.driver.values)


class Modules:
    def __init__(
        self, context: Context, memory: Memory, faults: Faults, target: Target, limits: Mapping[str, int]
    ) -> None:
        self._context, self._driver, self._memory, self._faults = context, context.driver, memory, faults
        self._target, self._limits = target, limits
        self.loaded: set[int] = set()
        self.hits = self.misses = 0

    def load(self, kernel: Kernel, options: Options) -> Module:
        from gust_llvm import compiler  # LLVM is slow to load.

        self._check_limits(kernel)
        compiled = compiler.compile_kernel(kernel, self._target, options)
        context, driver = self._context, self._driver
        context.collect()
        with context.lock:
            self.hits += compiled.was_cached
            self.misses += not compiled.was_cached
            handle = self._load(kernel.name, compiled)
            self.loaded.add(handle)
            function = context.aside(driver.made, driver.get_function, handle, compiled.entry.encode())
            record = (
                self._faults.record_for(compiled.sites, ExtentHint(kernel)) if compiled.has_faults else None
            )
            block_size = block_of(kernel).size
            module = Module(context, compiled, function, record.address if record else 0, block_size)
        unload = partial(self._unload, handle, record)
        weakref.finalize(module, context.retire, unload).atexit = False
        return module

    def unload_all(self) -> None:
        while self.loaded:
            self._driver.unload_module(self.loaded.pop())

    def _load(self, name: str, compiled: Compiled) -> int:
        try:
            return self._memory.with_room(self._driver.made, self._driver.load_module, compiled.code)
        except DeviceError as error:
            if type(error) is DeviceError and self._target.family == "nvptx":
                path = keep_for_report(name, "ptx", compiled.code.decode())
                error.add_note(f"The driver was loading `{name}`. If it is up to date, report this with {path}")
            raise

    def _unload(self, handle: int, record: Record | None) -> None:
        if self._context.has_left_default:
            return  # Another library may have captured a launch, and may replay it at any time.
        self.loaded.discard(handle)
        self._driver.unload_module(handle)
        if record:
            self._faults.give_back(record)

    def _check_limits(self, kernel: Kernel) -> None:
        x, y, z = kernel.workgroup_size
        parameter_bytes = 8 * (len(kernel.buffers) + 2) + block_of(kernel).size
        needs = {
            "max_workgroup_size_x": (x, "invocations along x in a workgroup"),
            "max_workgroup_size_y": (y, "invocations along y in a workgroup"),
            "max_workgroup_size_z": (z, "invocations along z in a workgroup"),
            "max_workgroup_invocations": (prod(kernel.workgroup_size), "invocations in a workgroup"),
            "max_workgroup_bytes": (workgroup_bytes(kernel), "bytes of workgroup memory"),
            "max_uniform_bytes": (parameter_bytes, "bytes of addresses, shapes and values"),
        }
        for limit, (need, what) in needs.items():
            if need > self._limits[limit]:
                raise DeviceLimitError(
                    f"`{kernel.name}` needs {need:,} {what}, and this device's {limit} is "
                    f"{self._limits[limit]:,}"
                )
        if (need := stack_bytes(kernel)) > _MAX_STACK_BYTES:
            raise DeviceLimitError(
                f"`{kernel.name}` needs {need:,} bytes of local arrays, and this GPU gives an invocation "
                f"{_MAX_STACK_BYTES:,}; keep them in a buffer, with a part for each invocation"
            )
