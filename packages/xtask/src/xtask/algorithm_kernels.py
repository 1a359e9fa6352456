"""Finds every kernel that gust_algo launches on a GPU for data of GUST's own types, with no code of the user's.

It calls the public functions on devices that run nothing, so it needs to know nothing of their schedules.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import gust
import gust_algo as algo
from gust import GpuVec, f32, f64, i32, i64, u32, u64
from gust._artifacts.record import key_of
from gust.devices import Backend, Bytes, Launch, Properties, Storage
from gust_macros.tree import Kernel

NUMBERS: tuple[Any, ...] = (f32, i32, u32, i64, u64, f64)
FLOATS = (f32, f64)
# Algorithms only move these, or test them for being zero.
MOVED: tuple[Any, ...] = (
    bool,
    gust.f16,
    *(getattr(gust, f"{kind}{size}") for kind in ("Vec", "IVec", "UVec", "Mat") for size in (2, 3, 4)),
)
# These take the user's functions, or no data.
LEFT_OUT = {"reduce", "map_indexed", "fuse", "plan", "Plan"}
# These have kernels for many shapes, which would make the package several times larger. A program records them.
LEFT_OUT |= {"prod", "matmul", "bincount", "top_k", "searchsorted", "unique", "reduce_by_key"}
LEFT_OUT |= {"segmented_reduce", "segmented_sort", "segmented_argsort"}
LEFT_OUT |= {"HashGrid", "Bvh", "Mesh"}
SIZES = (0, 1, 2**8, 2**12, 2**16, 2**20, 2**24, 2**28, 2**31 - 1)
FEW_SIZES = (1, 2**31 - 1)
BINS = tuple(2**power for power in range(0, 16, 2))
# Threads and KiB of memory in a workgroup: Vulkan's least, WebGPU's, and what GPUs and lavapipe offer.
LIMITS = ((128, 16), (256, 16), (1024, 32), (1024, 48), (1024, 64))
CAPABILITIES = frozenset({"f16", "f64", "i64", "subgroups"})


class Collector(Backend):
    """A GPU that has no memory, and only notes the kernels that it is asked to compile."""

    kind, name = "gpu", "collector"

    def __init__(self, threads: int, kibibytes: int, capabilities: frozenset[str], is_hardware: bool) -> None:
        self.capabilities, self.is_hardware = capabilities, is_hardware
        self.properties = Properties(has_thread_per_invocation=True, workgroup_bytes=kibibytes * 1024)
        self.limits = {
            "max_buffer_bytes": 2**40,
            "max_allocation_bytes": 2**40,
            "max_workgroup_bytes": kibibytes * 1024,
            "max_workgroup_invocations": threads,
            "max_workgroup_size_x": threads,
        }
        self.kernels: dict[str, Kernel] = {}

    def compile(self, kernel: Kernel) -> Launch:
        self.kernels[key_of(kernel)] = kernel
        return lambda *arguments: None

    def view(self, storage: Storage, offset: int, size: int) -> Storage:
        return storage

    def allocate(self, size: int) -> Storage:
        return object()

    def read(self, storage: Storage, offset: int, out: Bytes) -> None:
        out[:] = 0

    def _ignore(self, *arguments: Any, **keywords: Any) -> None:
        pass

    release = write = clear = copy = synchronize = close = _ignore


def kernels() -> dict[str, Kernel]:
    """By the keys of their artifacts. Every size is tried on one GPU, and a few sizes on every other."""
    found = kernels_on(Collector(1024, 48, CAPABILITIES, True), NUMBERS, SIZES)
    found |= kernels_on(Collector(1024, 48, CAPABILITIES, True), MOVED, FEW_SIZES)
    for (threads, kibibytes), is_hardware in itertools.product(LIMITS, (True, False)):
        found |= kernels_on(Collector(threads, kibibytes, frozenset({"f64"}), is_hardware), NUMBERS, FEW_SIZES)
    return found


def kernels_on(collector: Collector, elements: Sequence[Any], sizes: Sequence[int]) -> dict[str, Kernel]:
    with gust.Device(collector) as device, gust.use(device):
        for element, size in itertools.product(elements, sizes):
            for call in calls(element, size):
                call()
    return collector.kernels


def calls(element: Any, size: int) -> Iterator[Callable[[], object]]:
    """Each way to call an algorithm on this data. An output that is also an input may go through a copy."""
    data = GpuVec.empty(size, element)
    yield from _moves(data, element)
    if element is bool or element in NUMBERS:
        yield from (partial(algorithm, data) for algorithm in (algo.any, algo.all, algo.count, algo.indices))
    if element in NUMBERS:
        yield from _arithmetic(data, element)


def _moves(data: GpuVec[Any], element: Any) -> Iterator[Callable[[], object]]:
    size, count = len(data), GpuVec.empty(1, i32)
    yield partial(algo.compact, data, GpuVec.empty(size, bool), out=data, count=count)
    if size <= 2**20:
        yield partial(algo.compact, data, np.zeros(size, bool))
    for number in NUMBERS:
        others = GpuVec.empty(size, number)
        yield partial(algo.sort_by_key, others, data)
        yield partial(algo.sort_by_key, others, data, out=(others, data))
        for check in () if number in FLOATS else (True, False):
            yield partial(algo.gather, data, others, out=data, check=check)
            yield partial(algo.scatter, data, others, data, check=check)
            yield partial(algo.scatter, data, others, data, check=check, unique=True)


def _arithmetic(data: GpuVec[Any], element: Any) -> Iterator[Callable[[], object]]:
    yield partial(algo.dot, data, data)
    yield partial(algo.sum, data)
    yield partial(algo.argsort, data)
    if element not in FLOATS:
        yield partial(algo.sum_wrapping, data)
    if len(data):
        yield from (partial(algorithm, data) for algorithm in (algo.min, algo.max, algo.argmin, algo.argmax))
    for algorithm in algo.sort, algo.inclusive_scan, algo.exclusive_scan:
        yield partial(algorithm, data)
        yield partial(algorithm, data, out=data)
    # The edges are worked out on the host, which takes a while.
    for bins in BINS if len(data) == 1 else BINS[:1]:
        yield partial(algo.histogram, data, bins, (0, 2**20))
