"""The state of one module, and of one of its functions, while they are written."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from gust_llvm.compiled import Options
from gust_llvm.emit.machines import Machine
from gust_llvm.emit.writer import TRUE, Value, Writer
from gust_macros.analysis.ranges import Ranges
from gust_macros.convention import block_of, has_shape
from gust_macros.layout import layout_of
from gust_macros.tree import Block, Buffer, Function, Kernel, Memory, Shared, Site, Table, Variable
from gust_macros.types import I32, U32, Type, leaf_count

# A value with more leaves is copied by a loop, and is never held in registers as a whole.
_MOST_LEAVES = 64


def is_large(of: Type) -> bool:
    return leaf_count(of) > _MOST_LEAVES


class Place(NamedTuple):
    """Where a value lies, in the layout of buffers. It may be written only if it is `valid`."""

    type: Type
    # The pointer's type, and its value.
    space: str
    pointer: str
    alignment: int
    valid: Value = TRUE
    memory: Memory | None = None

    def __str__(self) -> str:
        return f"{self.space} {self.pointer}"


class Routine(NamedTuple):
    """A function that has been written. It takes `context` before its own parameters."""

    name: str
    context: tuple[str, ...]


class Module:
    def __init__(
        self, kernel: Kernel, machine: Machine, options: Options, write_block: Callable[["Frame", Block], None]
    ) -> None:
        self.kernel, self.machine, self.options, self.write_block = kernel, machine, options, write_block
        self.effects, self.block = kernel.entry.effects, block_of(kernel)
        # Globals and functions, by name.
        self.definitions: dict[str, str] = {}
        self.routines: dict[Function, Routine] = {}
        self.sites: dict[Site, int] = {}
        # The lengths that a bad index is noted with, numbered from 1.
        self.lengths: dict[int | tuple[Buffer, int], int] = {}
        self.names: dict[Memory, str] = {each: f"%buffer{k}" for k, each in enumerate(kernel.buffers)}
        self.held: list[Shared | Table] = [*kernel.shared, *kernel.tables]
        for k, each in enumerate(self.held):
            self.names[each] = f"@{identifier(each.name)}_{k}"
        self.atomic = {memory for memory, _ in self.effects.atomics}
        # The bytes that a read of an empty buffer may touch.
        self.spare_bytes = 0
        self.has_report = self.has_faults = False

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.kernel)

    def site_number(self, site: Site) -> int:
        return self.sites.setdefault(site, len(self.sites) + 1)


def identifier(name: str) -> str:
    """PTX takes few characters in a name."""
    return "g_" + re.sub(r"\W", "_", name, flags=re.ASCII)[:60]


class Frame(Writer):
    """The entry point defines the context: buffers, the words of the block, positions and the state of checks.

    Each of those has one name everywhere, and a function takes as parameters the ones that it `needs`.
    """

    def __init__(self, module: Module, function: Function | None) -> None:
        super().__init__()
        self.module, self.machine, self.function = module, module.machine, function
        self.needs: dict[str, None] = {}
        self.variables: dict[Variable, Place] = {}
        self.result: Place | None = None
        # For each open loop, where `continue` and `break` go.
        self.loops: list[tuple[str, str]] = []
        self.is_cold = False

    def context(self, kind: str, name: str) -> str:
        self.needs[f"{kind} {name}"] = None
        return name

    def word(self, name: str) -> Value:
        return Value(I32, self.context("i32", f"%{name}"))

    def length(self, buffer: Buffer, axis: int) -> Value:
        block = self.module.block
        if has_shape(buffer):
            return self.word(f"word{block.offset(block.starts[buffer] + axis) // 4}")
        total = self.word("word0")
        for other in range(1, self.module.kernel.rank):
            total = self.binary("mul nuw nsw", total, self.word(f"word{other}"))
        return total

    def state(self, name: str) -> Place:
        """A word that belongs to the invocation, and starts as zero."""
        return Place(U32, self.machine.local, self.context(self.machine.local, f"%state.{name}"), 4)

    def allocate(self, of: Type) -> Place:
        layout, name = layout_of(of), self.name()
        self.prologue.append(
            f"{name} = alloca [{layout.size} x i8], align {layout.alignment}{self.machine.alloca}"
        )
        return Place(of, self.machine.local, name, layout.alignment)
