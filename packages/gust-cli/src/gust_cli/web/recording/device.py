"""A device that is like a browser's. It runs a module's top level on the host, and then only takes notes."""

import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import gust
from gust._devices import providers
from gust._devices.pool import Pool, PooledStorage
from gust.devices import Backend, Bytes, Launch, Properties
from gust_cli.web.limits import obstacle
from gust_cli.web.recording.runs import Hole, Run, Uncarried
from gust_cli.web.recording.symbols import formula_of, is_symbol
from gust_macros.tree import Kernel

# The limits that every browser grants. A buffer's is left to the page, which knows its own.
_LIMITS = {"max_buffer_bytes": 1 << 40, "max_buffers": 8, "max_workgroup_invocations": 256}
_PROPERTIES = Properties(
    lanes=128,
    has_thread_per_invocation=True,
    is_asynchronous=True,
    binding_alignment=256,
    binding_padding=16,
    mixes_views=False,
    rasterizes=True,
)


class Memory:
    """Either what the module's top level made, with its `contents`, or a buffer of one run's."""

    def __init__(self, size: Any, contents: Any = None, run: Run | None = None, name: object = None) -> None:
        self.size, self.contents, self.run, self.name = size, contents, run, name


class View(NamedTuple):
    memory: Memory
    offset: Any


def _view(storage: Memory | View, offset: Any = 0) -> View:
    return (
        View(storage, offset) if isinstance(storage, Memory) else View(storage.memory, storage.offset + offset)
    )


class Notebook(Backend):
    """`shader_of` gives the number of a kernel's shader. `state` has the top level's buffers that runs use."""

    kind, name, is_hardware = "gpu", "a browser", False
    properties, limits = _PROPERTIES, _LIMITS

    def __init__(self, shader_of: Callable[[Kernel], int]) -> None:
        kinds = {each.kind: each for each in providers.installed(scan=False)}
        self._host, self._shader_of = (kinds.get("cpu") or kinds["twin"]).open({}), shader_of
        self.run: Run | None = None
        self.state: list[tuple[int, bytes]] = []

    @property
    def capabilities(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset() if self.run else self._host.capabilities & {"f64"}

    def allocate(self, size: int) -> Memory:
        if not (run := self.run):
            memory = Memory(size, self._host.allocate(size))
            self._host.clear(memory.contents, 0, size)
            return memory
        memory = Memory(size, run=run, name=("scratch", next(run.buffers)))
        run.commands.append(("allocate", memory.name, formula_of(run, size)))
        return memory

    def release(self, storage: Memory) -> None:
        """The page frees each buffer after its last use."""

    def view(self, storage: Memory | View, offset: int, size: int) -> View:
        return _view(storage, offset)

    def place(self, storage: Memory | View, offset: Any = 0) -> tuple[Any, int]:
        """A buffer's name, and the formula of an offset in it."""
        memory, offset = _view(storage, offset)
        assert self.run
        if memory.run not in (None, self.run):
            raise Uncarried(
                "this uses an array that an earlier call made and left in a Python object",
                "make the array outside the pipeline, and change it in place, as in `a[...] = b`",
            )
        if memory.name is None:
            data = np.empty(memory.size, np.uint8)
            self._host.read(memory.contents, 0, data)
            memory.name = "state", len(self.state)
            self.state.append((memory.size, zlib.compress(data.tobytes()) if data.any() else b""))
        return memory.name, formula_of(self.run, offset)

    def _on_host(self, storage: Memory | View, offset: int) -> tuple[Any, int]:
        memory, offset = _view(storage, offset)
        return memory.contents, offset

    def write(self, storage: Memory | View, offset: int, data: Bytes, size: int | None = None) -> None:
        """The data is repeated to fill `size`."""
        if not (run := self.run):
            self._host.write(*self._on_host(storage, offset), data)
        elif len(data):
            place = *self.place(storage, offset), formula_of(run, len(data) if size is None else size)
            run.commands.append(("write", *place, *self._filled(data.tobytes(), run.uploaded)))

    def read(self, storage: Memory | View, offset: int, out: Bytes) -> None:
        if self.run:
            raise Uncarried(
                "this needs an array's contents in NumPy, and a page has no NumPy",
                "give kernels only `GpuVec`s to write, and use operations that stay on the device",
            )
        self._host.read(*self._on_host(storage, offset), out)

    def clear(self, storage: Memory | View, offset: int, size: int) -> None:
        if not (run := self.run):
            self._host.clear(*self._on_host(storage, offset), size)
        else:
            run.commands.append(("clear", *self.place(storage, offset), formula_of(run, size)))

    def copy(
        self, source: Memory | View, source_offset: int, target: Memory | View, target_offset: int, size: int
    ) -> None:
        if not (run := self.run):
            self._host.copy(*self._on_host(source, source_offset), *self._on_host(target, target_offset), size)
        else:
            places = *self.place(source, source_offset), *self.place(target, target_offset)
            run.commands.append(("copy", *places, formula_of(run, size)))

    def compile(self, kernel: Kernel) -> Launch:
        on_host = cache(lambda: self._host.compile(kernel))

        @cache
        def shader() -> int:
            if found := obstacle(kernel, kernel.requires):
                raise Uncarried(*found)
            return self._shader_of(kernel)

        def launch(extent: Any, storages: tuple[Any, ...], sizes: tuple[int, ...], block: bytes) -> None:
            pairs = zip(storages, sizes, strict=True)
            if not (run := self.run):
                views = tuple(self._host.view(*self._on_host(each, 0), size) for each, size in pairs)
                on_host()(extent, views, sizes, block)
                return
            bound = tuple((*self.place(each), formula_of(run, size)) for each, size in pairs)
            axes = tuple(formula_of(run, each) for each in extent)
            run.commands.append(("launch", shader(), axes, bound, *self._filled(block)))

        return launch

    def compile_indirect(self, kernel: Kernel) -> Launch:
        """The kernel tests its count itself, so the whole extent may start."""
        return self.compile(kernel)

    def _filled(self, data: bytes, among: list[int] | None = None) -> tuple[bytes, tuple[Any, ...]]:
        """The bytes with no markers, and the offset, the code and the formula of each."""
        assert self.run
        found: list[tuple[int, Hole]] = [] if among == [] else self.run.markers.find(data, among)
        plain = bytearray(data)
        for offset, hole in found:
            hole.run.require_open()
            plain[offset : offset + 4] = bytes(4)
        return bytes(plain), tuple((offset, hole.code, hole.formula) for offset, hole in found)

    def synchronize(self) -> None:
        self._host.synchronize()

    def close(self) -> None:
        self._host.close()


class _Unpooled(Pool):
    """Reusing a block would compare sizes, and so fork."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self.drop = lambda block: None

    def acquire(self, size: int) -> PooledStorage:
        size = (size + 16) // 16 * 16 if is_symbol(size) else max(16, -(-size // 16) * 16)
        return PooledStorage(self._backend.allocate(size), size)


def open_notebook(shader_of: Callable[[Kernel], int]) -> gust.Device:
    device = gust.Device(Notebook(shader_of))
    device._pool = _Unpooled(device._backend)
    # Fast paths are generated code, which cannot be rewritten. A detour keeps every call off them.
    device._detours.add("recording")
    return device
