"""Launches, and sequences of commands that are recorded once and replayed on any buffers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
# A device's handle for a run of bytes. Only that device looks inside it.
Storage: TypeAlias = Any
# launch(extent, storages, sizes, block): one storage and one size in bytes for each of the kernel's
# buffers, and the block of scalars that gust_macros.convention describes. The extent is never empty,
# though a buffer may be. It prints what the kernel prints, and raises KernelError if the kernel fails.
Launch: TypeAlias = Callable[[tuple[int, int, int], tuple[Storage, ...], tuple[int, ...], bytes], None]


class LaunchCommand(NamedTuple):
    """In every command, a buffer is an index into the storages that the sequence is bound to."""

    launch: Launch
    extent: tuple[int, int, int]
    buffers: tuple[int, ...]
    sizes: tuple[int, ...]


class CopyCommand(NamedTuple):
    source: int
    source_offset: int
    target: int
    target_offset: int
    size: int


class ClearCommand(NamedTuple):
    target: int
    offset: int
    size: int


Command: TypeAlias = LaunchCommand | CopyCommand | ClearCommand
# replay(blocks): does what the commands would do as single calls, and stops at a kernel that fails. There is
# one block of scalars for each command, which is empty for a copy or a clear.
Replay: TypeAlias = Callable[[Sequence[bytes]], None]


class CommandSequence(Protocol):
    """What `Backend.record` gives."""

    def bind(self, storages: Sequence[Storage]) -> Replay:
        """It does no work. Earlier bindings stay valid, and any thread may replay any of them."""


class _Memory(Protocol):
    def clear(self, storage: Storage, offset: int, size: int) -> None: ...

    def copy(
        self, source: Storage, source_offset: int, target: Storage, target_offset: int, size: int
    ) -> None: ...


class SingleCalls:
    """The sequence of a device that has no faster way than to make each call again."""

    def __init__(self, backend: _Memory, commands: Sequence[Command]) -> None:
        self._backend, self._commands = backend, tuple(commands)

    def bind(self, storages: Sequence[Storage]) -> Replay:
        calls = [self._bound(command, storages) for command in self._commands]

        def replay(blocks: Sequence[bytes]) -> None:
            for call, block in zip(calls, blocks, strict=True):
                call(block)

        return replay

    def _bound(self, command: Command, storages: Sequence[Storage]) -> Callable[[bytes], None]:
        match command:
            case LaunchCommand(launch, extent, buffers, sizes):
                return partial(launch, extent, tuple([storages[index] for index in buffers]), sizes)
            case CopyCommand(source, source_offset, target, target_offset, size):
                arguments = storages[source], source_offset, storages[target], target_offset, size
                return lambda block: self._backend.copy(*arguments)
            case ClearCommand(target, offset, size):
                storage = storages[target]
                return lambda block: self._backend.clear(storage, offset, size)
        raise TypeError(f"{command!r} is not a command")
