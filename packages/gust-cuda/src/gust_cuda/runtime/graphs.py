"""Sequences as graphs. A binding is captured at its first replay, and later replays patch only new scalars."""

import weakref
from collections.abc import Sequence
from ctypes import POINTER, addressof, byref, c_int, c_size_t, c_void_p
from functools import partial
from typing import NamedTuple

from gust.devices import ClearCommand, Command, CommandSequence, CopyCommand, Launch, LaunchCommand, Replay
from gust.devices.support import FormedLaunch
from gust_cuda.runtime.context import DEFAULT_STREAM, Context
from gust_cuda.runtime.driver import Triple
from gust_cuda.runtime.launches import Launches
from gust_cuda.runtime.memory import Storage
from gust_cuda.runtime.modules import Module


class _KernelNode(NamedTuple):
    handle: int
    module: Module
    extent: Triple
    addresses: list[Storage]


class Graphs:
    """What a device's graphs share."""

    def __init__(self, context: Context, launches: Launches) -> None:
        self.context, self.launches = context, launches
        # The graph from which each executable one was made. The handles of the nodes belong to it.
        self.live: dict[int, int] = {}
        self.replays = 0
        self._stream: c_void_p | None = None

    def can_hold(self, commands: Sequence[Command]) -> bool:
        return all(
            isinstance(each, CopyCommand | ClearCommand)
            or (isinstance(each, LaunchCommand) and _plain(each.launch) in self.launches.plain)
            for each in commands
        )

    def capture_stream(self) -> c_void_p:
        if self._stream is None:
            driver = self.context.driver
            self._stream = c_void_p(driver.made(driver.create_stream, driver.values["stream_non_blocking"]))
        return self._stream

    def destroy(self, executable: int) -> None:
        graph = self.live.pop(executable)
        self.context.driver.destroy_executable(executable)
        self.context.driver.destroy_graph(graph)

    def destroy_all(self) -> None:
        for executable in list(self.live):
            self.destroy(executable)
        if self._stream is not None:
            self.context.driver.destroy_stream(self._stream)


def _plain(launch: Launch) -> Launch:
    return launch.plain if isinstance(launch, FormedLaunch) else launch


class GraphSequence:
    """`singly` makes the same calls one by one."""

    def __init__(self, graphs: Graphs, commands: Sequence[Command], singly: CommandSequence) -> None:
        self._graphs, self._commands, self._singly = graphs, tuple(commands), singly

    def bind(self, storages: Sequence[Storage]) -> Replay:
        return _Binding(self._graphs, self._commands, tuple(storages), self._singly.bind(storages)).replay


class _Binding:
    def __init__(
        self, graphs: Graphs, commands: Sequence[Command], storages: Sequence[Storage], singly: Replay
    ) -> None:
        self._graphs, self._context, self._driver = graphs, graphs.context, graphs.context.driver
        self._commands, self._storages, self._singly = commands, storages, singly
        self._executable: int | None = None
        self._nodes: dict[int, _KernelNode] = {}
        self._blocks: list[bytes | None] = []
        self._has_run = False
        # For the fast path. A launch that fails there is tried again, and raises then.
        self._launch, self._handle = self._driver.unchecked["launch_graph"], c_void_p()

    def replay(self, blocks: Sequence[bytes]) -> None:
        context = self._context
        with context.lock:
            is_as_before = (
                blocks == self._blocks and context.thread.current() == context.stream == DEFAULT_STREAM
            )
            if is_as_before and context.is_current() and not self._launch(self._handle, context.handle):
                self._count()
                return
        # A graph costs several launches to make, so buffers that come only once get none. Nor can one be
        # launched into another library's capture.
        if not self._has_run or len(blocks) != len(self._commands) or context.is_capturing():
            self._singly(blocks)
            self._has_run = True
            return
        with context.lock:
            if self._executable is None:
                context.collect()
                context.aside(self._build, blocks)
            if list(blocks) != self._blocks:
                context.bound(self._patch, blocks)
            context.enqueue(self._driver.launch_graph, self._executable)
            self._count()

    def _count(self) -> None:
        self._graphs.replays += 1
        self._graphs.launches.count += len(self._nodes)

    def _build(self, blocks: Sequence[bytes]) -> None:
        driver, stream, graph = self._driver, self._graphs.capture_stream(), c_void_p()
        try:
            driver.begin_capture(stream, driver.values["capture_relaxed"])
            try:
                for index, block in enumerate(blocks):
                    self._capture(index, block, stream)
            finally:
                driver.end_capture(stream, byref(graph))
            executable = driver.made(driver.instantiate_graph, graph, 0)
        except BaseException:
            if graph:
                driver.destroy_graph(graph)
            raise
        self._graphs.live[executable] = graph.value or 0
        weakref.finalize(self, self._context.retire, partial(self._graphs.destroy, executable)).atexit = False
        self._handle.value = self._executable = executable
        self._blocks = list(blocks)

    def _capture(self, index: int, block: bytes, stream: c_void_p) -> None:
        driver, storages, launches = self._driver, self._storages, self._graphs.launches
        match self._commands[index]:
            case LaunchCommand(launch, extent, buffers, sizes):
                launch = launch.chosen(extent, sizes, block) if isinstance(launch, FormedLaunch) else launch
                addresses = [storages[number] for number in buffers]
                module = launches.plain[launch].for_addresses(addresses)
                launches.start(module, extent, addresses, block, stream, 0)
                latest = POINTER(c_void_p)()
                driver.capture_info(stream, c_int(), None, None, byref(latest), c_size_t())
                self._nodes[index] = _KernelNode(latest[0], module, extent, addresses)
            case CopyCommand(source, source_offset, target, target_offset, size) if size:
                places = storages[target].at(target_offset, size), storages[source].at(source_offset, size)
                driver.copy(*places, size, stream)
            case ClearCommand(target, offset, size) if size:
                driver.set_words(storages[target].at(offset, size), 0, size // 4, stream)

    def _patch(self, blocks: Sequence[bytes]) -> None:
        """Launches of the graph that are already queued keep their old scalars."""
        for index, (handle, module, extent, addresses) in self._nodes.items():
            if (block := blocks[index]) != self._blocks[index]:
                self._blocks[index], compiled = None, module.compiled  # Ctrl-C may strike in between.
                module.packer.pack_into(module.parameters.buffer, 0, *addresses, module.faults, 0, block)
                node = self._driver.kernel_node(
                    module.function.value or 0,
                    compiled.grid(extent),
                    compiled.block,
                    addressof(module.parameters.extra),
                )
                self._driver.set_kernel_node(self._executable, handle, node)
                self._blocks[index] = block
