"""The device interface, on a card."""

import os
from collections.abc import Callable, Sequence
from ctypes import byref, c_int
from functools import cached_property, partial
from typing import TYPE_CHECKING

from gust import DeviceError
from gust.devices import (
    Adapter,
    Backend,
    Bytes,
    Command,
    CommandSequence,
    Launch,
    Pending,
    Product,
    Properties,
    Stopwatch,
)
from gust.devices.support import with_forms
from gust_cuda.runtime.context import DEFAULT_STREAM, Context
from gust_cuda.runtime.driver import Driver
from gust_cuda.runtime.faults import Faults
from gust_cuda.runtime.graphs import Graphs, GraphSequence
from gust_cuda.runtime.launches import Launches
from gust_cuda.runtime.memory import Memory, Storage, storage_at
from gust_cuda.runtime.modules import Modules
from gust_cuda.runtime.products import Products
from gust_cuda.runtime.timers import Timers
from gust_cuda.runtime.transfers import Transfers
from gust_llvm.compiled import MAX_SHARED_BYTES
from gust_macros.tree import Kernel

if TYPE_CHECKING:
    from gust_cuda.runtime.relay import Relay
    from gust_macros.slang.module import SlangModule

_WORD = 4
# Every card that is supported has these.
_LIMITS = {
    # The parameters of a kernel take at most 4 KiB, of which GUST's own take 28 bytes.
    "max_buffers": (4096 - 28) // 8,
    "max_uniform_bytes": 4096,
    "max_immediate_bytes": 4096,
    "max_workgroup_invocations": 1024,
    "max_workgroup_size_x": 1024,
    "max_workgroup_size_y": 1024,
    "max_workgroup_size_z": 64,
}


class CardBackend(Backend):
    kind = "gpu"

    def __init__(self, driver: Driver, adapter: Adapter, capabilities: frozenset[str]) -> None:
        device = driver.number(driver.device, adapter.index)
        target, total = driver.target_of(device), driver.made(driver.device_memory, device) // 16 * 16
        self._card, self._driver = adapter.name, driver
        self.name, self.backend = f"{adapter.name} ({driver.backend})", driver.backend
        self.capabilities = capabilities
        self.limits = _LIMITS | {
            "max_allocation_bytes": total,
            "max_buffer_bytes": total,
            "max_workgroup_bytes": MAX_SHARED_BYTES[target.family],
        }
        self.properties = Properties(
            lanes=target.lanes,
            subgroup_sizes=(target.lanes,),
            has_thread_per_invocation=True,
            has_forward_progress=True,
            workgroup_bytes=self.limits["max_workgroup_bytes"],
            is_asynchronous=True,
            dlpack_device=(driver.dlpack_type, adapter.index),
            takes_addresses=True,
            has_byte_masks=True,
            runs_slang=True,
        )
        self._context = context = Context(driver, adapter.index)
        self._memory = Memory(context, total)
        self._transfers = Transfers(context, self._memory)
        self._faults = Faults(context, self._memory)
        self._modules = Modules(context, self._memory, self._faults, target, self.limits)
        self._launches = Launches(context, self._memory, self._modules, self._transfers)
        self._graphs, self._timers = Graphs(context, self._launches), Timers(context)
        self._products = Products(context, self._memory)
        context.after_wait = self._after_wait

    def allocate(self, size: int) -> Storage:
        return self._memory.allocate(size)

    def release(self, storage: Storage) -> None:
        self._memory.release(storage)

    def when_full(self, reclaim: Callable[[], None]) -> None:
        self._memory.reclaim = reclaim

    def view(self, storage: Storage, offset: int, size: int) -> Storage:
        view = storage_at(storage.at(offset, size), size)
        view.base = storage if storage.base is None else storage.base
        return view

    def import_memory(self, address: int, size: int, owner: object) -> Storage:
        return self._memory.adopt(address, size, owner)

    def export_memory(self, storage: Storage, stream: int | None = None) -> int:
        if stream is None:
            self.synchronize()
        else:
            with self._context.lock:
                self._context.bound(self._context.order, self._context.stream, stream)
        (storage if storage.base is None else storage.base).is_exported = True
        return storage.at(0, 0)

    def index_of(self, address: int) -> int:
        attribute = self._driver.values["pointer_device"]
        self._context.aside(self._driver.pointer_attribute, byref(index := c_int()), attribute, address)
        return index.value

    def stream(self) -> int:
        return self._context.thread.current()

    def use_stream(self, stream: int | Callable[[], int] | None) -> None:
        if callable(stream):
            self._context.thread.current = stream
        else:
            self._context.thread.current = partial(int, stream or DEFAULT_STREAM)
            self._context.in_order(int)  # Now, since the caller may go on to destroy the last one.

    def await_stream(self, stream: int) -> None:
        context = self._context
        context.in_order(lambda: context.order(stream, context.stream or DEFAULT_STREAM))

    def is_capturing(self) -> bool:
        return bool(self._context.thread.current()) and self._context.is_capturing()

    def write(self, storage: Storage, offset: int, data: Bytes) -> None:
        if size := len(data):
            self._transfers.upload(storage.at(offset, size), data)

    def read(self, storage: Storage, offset: int, out: Bytes) -> None:
        if size := len(out):
            self._transfers.download(storage.at(offset, size), out)
            self._after_wait()

    def read_later(self, storage: Storage, offset: int, out: Bytes) -> Pending:
        if size := len(out):
            return self._transfers.download_later(storage.at(offset, size), out)
        return Pending()

    def clear(self, storage: Storage, offset: int, size: int) -> None:
        address = storage.at(offset, size)
        if (address | size) % _WORD:
            raise DeviceError(f"{size:,} bytes at offset {offset:,} are not whole words")
        if size:
            self._context.enqueue(self._driver.set_words, address, 0, size // _WORD)

    def copy(self, source: Storage, source_offset: int, target: Storage, target_offset: int, size: int) -> None:
        if size:
            places = target.at(target_offset, size), source.at(source_offset, size)
            self._context.enqueue(self._driver.copy, *places, size)

    def compile(self, kernel: Kernel, is_indirect: bool = False) -> Launch:
        if any(function.foreign for function in kernel.functions):
            from gust_cuda.runtime.relay import with_python_bodies

            if launch := self._relay.compile(kernel):
                self._launches.waiting.add(launch)
                return launch
            kernel = with_python_bodies(kernel)
        if is_indirect or os.environ.get("GUST_DEBUG") == "1":
            return self._launches.compile(kernel)
        return with_forms(kernel, self._launches.compile, self.properties.lanes)

    def compile_indirect(self, kernel: Kernel) -> Launch:
        """Every workgroup starts, and those past the count return at once."""
        return self.compile(kernel, is_indirect=True)

    def compile_module(self, name: str, module: "SlangModule") -> Launch:
        self._launches.waiting.add(launch := self._relay.compile_module(name, module))
        return launch

    def record(self, commands: Sequence[Command]) -> CommandSequence:
        singly = super().record(commands)
        if len(commands) > 1 and self._graphs.can_hold(commands):
            return GraphSequence(self._graphs, commands, singly)
        return singly

    def multiplies(self, dtype: str) -> bool:
        return self._products.blas_for(dtype) is not None

    def multiply(self, product: Product, a: Storage, b: Storage, out: Storage) -> None:
        self._products.multiply(product, a, b, out)
        self._launches.count += 1

    def blocks(self, launch: Launch) -> bool:
        return launch in self._launches.waiting

    def fence(self) -> Pending:
        self._context.refuse_capture("a job")
        self._context.collect()
        return self._context.fence()

    def synchronize(self) -> None:
        context = self._context
        context.refuse_capture("synchronize()")
        context.collect()
        if fence := context.in_order(context.drained):
            fence.block()
        self._after_wait()

    def timed(self, launch: Callable[[], None]) -> Stopwatch:
        return self._timers.time(launch)

    def stats(self) -> dict[str, int]:
        self._context.collect()
        return {
            "launches": self._launches.count,
            "pipelines": len(self._modules.loaded),
            "pipeline_hits": self._modules.hits,
            "pipeline_misses": self._modules.misses,
            "graphs": len(self._graphs.live),
            "graph_replays": self._graphs.replays,
            "staging_bytes": self._transfers.staging_bytes,
        }

    def begin_closing(self) -> None:
        self._context.keep_everything()

    def close(self) -> None:
        if "_relay" in vars(self):
            self._relay.close()
        self._context.close(self._free_all)
        self._faults.report()

    @cached_property
    def _relay(self) -> "Relay":
        from gust_cuda.runtime.relay import Relay

        return Relay(self._card, self.backend, self._transfers)

    def _after_wait(self) -> None:
        self._context.collect()
        self._faults.report()

    def _free_all(self) -> None:
        self._faults.forget_pages()
        self._products.close()
        self._graphs.destroy_all()
        self._timers.destroy_all()
        self._modules.unload_all()
        self._memory.free_all()
