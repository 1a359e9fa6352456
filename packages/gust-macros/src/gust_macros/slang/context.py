"""What the functions of one shader share: its memory, its block of scalars and its report."""

from collections import Counter
from functools import cached_property

from gust_macros import convention
from gust_macros.analysis.atomics import Atomics
from gust_macros.analysis.ranges import Ranges
from gust_macros.slang.declarations import Declarations
from gust_macros.slang.guards import Guards
from gust_macros.slang.module import Options
from gust_macros.tree import Access, Atomic, Barrier, Buffer, Function, Kernel, Memory, Site, walk
from gust_macros.tree.effects import summarise
from gust_macros.types import U32, Scalar

BLOCK, REPORT = "gust_block", "gust_report"


class Context:
    def __init__(self, kernel: Kernel, options: Options) -> None:
        self.kernel, self.options, self.effects = kernel, options, kernel.entry.effects
        self.declare = Declarations(options.fast_maths)
        self.block = convention.block_of(kernel)
        self.fields = self._field_names()
        self.sites: dict[Site, int] = {}
        self.guards = Guards()
        # Functions that use the shader's memory, and so follow its declarations.
        self.functions: dict[str, str] = {}

    def _field_names(self) -> list[str]:
        names = ["extent_x", "extent_y", "extent_z"]
        ends = [*list(self.block.starts.values())[1:], len(self.block.scalars)]
        for (parameter, start), end in zip(self.block.starts.items(), ends, strict=False):
            stem = (
                self.name(parameter)
                if isinstance(parameter, Buffer)
                else self.declare.names.of(parameter, parameter.name)
            )
            label = "size" if isinstance(parameter, Buffer) else "part"
            names += [f"{stem}{label}{index}" for index in range(end - start)]
        return names

    @cached_property
    def atomics(self) -> Atomics:
        return Atomics(self.kernel)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.kernel)

    @cached_property
    def guarded(self) -> set[Function]:
        """The functions that note their bad indices. What only a builtin calls has none."""
        if not self.options.checks or self.options.debug:
            return set()
        found = {self.kernel.entry}
        for function in reversed(self.kernel.functions):
            if function in found:
                found.update(callee for callee in function.callees if not callee.builtin)
        return found

    @cached_property
    def _separated(self) -> set[Memory]:
        """The written buffers that are used on both sides of a barrier."""
        written = {memory for memory in self.effects.writes if isinstance(memory, Buffer)}
        before: set[Memory] = set()
        behind: set[Memory] = set()
        found: set[Memory] = set()
        for stmt in self.kernel.entry.body:
            effects = summarise((stmt,))[0]
            used = written & (effects.reads | effects.writes)
            before |= used
            if effects.barrier:
                behind |= before
            found |= used & behind
        return found

    @cached_property
    def _plainly_used(self) -> set[Memory]:
        nodes = [node for function in self.kernel.functions for node in walk(*function.body)]
        accesses = Counter(node.memory for node in nodes if isinstance(node, Access))
        return set(accesses - Counter(node.memory for node in nodes if isinstance(node, Atomic)))

    def orders_buffers(self, barrier: Barrier) -> bool:
        """A barrier that orders buffers too costs more, so it does so only where that can matter."""
        if not barrier.buffers:
            return False
        return bool(self._separated if barrier.atomics else self._separated & self._plainly_used)

    def name(self, memory: Memory) -> str:
        return self.declare.names.of(memory, memory.name)

    def field(self, index: int) -> str:
        scalar, words = self.block.scalars[index], [f"{BLOCK}.{name}" for name, _ in self.words(index)]
        return words[0] if scalar.is_word else self.declare.from_words(scalar, words)

    def words(self, index: int) -> list[tuple[str, Scalar]]:
        """The block's members for one scalar. All are 32 bits wide, so that none needs padding."""
        name, scalar = self.fields[index], self.block.scalars[index]
        if scalar.is_word:
            return [(name, scalar)]
        return [(f"{name}_word{word}", U32) for word in range(scalar.words)]

    def is_volatile(self, memory: Memory) -> bool:
        """Slang moves a load `a[i]` past a barrier, or a call that writes `a`. It leaves `a.Load(i)` be."""
        return isinstance(memory, Buffer) and memory in self.effects.writes

    def length(self, memory: Buffer, axis: int) -> str:
        if convention.has_shape(memory):
            return self.field(self.block.starts[memory] + axis)
        sizes = [self.field(index) for index in range(self.kernel.rank)]
        return sizes[0] if len(sizes) == 1 else f"({' * '.join(sizes)})"

    def has_atomics(self, memory: Memory) -> bool:
        return any(target is memory for target, _ in self.effects.atomics)

    def site_number(self, site: Site) -> int:
        return self.sites.setdefault(site, len(self.sites) + 1)
