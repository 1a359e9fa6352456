"""What a kernel's atomic operations need of a shader's target.

A 64-bit integer that is only added to can be a counter of two words, which needs nothing. On the SPIR-V route
naga drops the old value of a compare-and-swap, so what is built on one there gives no old value either.
"""

from typing import NamedTuple

from gust_macros import tree
from gust_macros.analysis.places import are_at_other_constants
from gust_macros.slang.module import Options
from gust_macros.tree import Atomic, Buffer, Kernel, Location, Memory
from gust_macros.types import F32, F64, I64, U64, Type

_NATIVE_FLOAT = frozenset({"add", "sub", "load", "store", "exchange"})
_ARITHMETIC = ("add", "sub", "mul", "min", "max")
# On the SPIR-V route these take the element's value out for a while. Those of one class can do so together.
_CARRIED = {"add": "add", "sub": "add", "mul": "mul"}
_OTHER_DEVICE = 'run it on the CPU or on CUDA, with `gust.use(gust.open_device("cpu"))`'


class Obstacle(NamedTuple):
    location: Location
    cause: str
    remedy: str


class Atomics:
    """The atomic operations of one kernel, by the memory and the type that they work on."""

    def __init__(self, kernel: Kernel) -> None:
        functions = kernel.functions if kernel.entry.effects.atomics else ()
        nodes = [node for function in functions for node in tree.walk(*function.body)]
        self._read = {node.variable for node in nodes if isinstance(node, tree.Local)}
        self._uses: dict[tuple[Memory, Type], list[Atomic]] = {}
        for node in nodes:
            if isinstance(node, Atomic):
                self._uses.setdefault((node.memory, node.element.type), []).append(node)

    def gives_old(self, stmt: Atomic) -> bool:
        return stmt.target in self._read

    def is_whole(self, memory: Memory, of: Type) -> bool:
        """Whether a 64-bit scalar needs atomics of 64 bits."""
        return any(self._needs_64_bits(stmt) for stmt in self._uses.get((memory, of), ()))

    def suits_float_atomics(self, memory: Memory) -> bool:
        """Whether a device that adds f32 atomically can do all that is done to those of this memory."""
        operations = {stmt.operation for stmt in self._uses.get((memory, F32), ())}
        return isinstance(memory, Buffer) and bool(operations) and operations <= _NATIVE_FLOAT

    def obstacle(self, options: Options) -> Obstacle | None:
        for (memory, of), uses in self._uses.items():
            is_native = of == F32 and options.float_atomics and self.suits_float_atomics(memory)
            for stmt in uses:
                if not (options.int64 and options.int64_atomics) and self._needs_64_bits(stmt):
                    cause = f"{_described(stmt)} needs 64-bit atomics, which this target lacks"
                    remedy = f"make `{memory.name}` hold {str(of).replace('64', '32')}, or {_OTHER_DEVICE}"
                    return Obstacle(stmt.location, cause, remedy)
                if options.spirv and not is_native and (found := self._on_spirv(stmt, uses)):
                    return found
        return None

    def _needs_64_bits(self, stmt: Atomic) -> bool:
        is_count = stmt.operation == "add" and stmt.target is None and isinstance(stmt.memory, Buffer)
        return stmt.element.type == F64 or (stmt.element.type in (I64, U64) and not is_count)

    def _on_spirv(self, stmt: Atomic, uses: list[Atomic]) -> Obstacle | None:
        is_float = stmt.element.type in (F32, F64)
        if stmt.operation not in ("compare_exchange", "mul", *(_ARITHMETIC if is_float else ())):
            return None
        route = "the kernel runs through SPIR-V, as f64 requires on wgpu"
        elsewhere = _OTHER_DEVICE
        if stmt.element.type != F64:
            elsewhere = "move it to a kernel with no f64, on a device that was not opened with `spirv=True`"
        if self.gives_old(stmt):
            cause = f"{route}, where {_described(stmt)} cannot give its old value"
            return Obstacle(stmt.location, cause, f"make the call a statement of its own, or {elsewhere}")
        for other in uses if stmt.operation in _CARRIED else ():
            if _CARRIED.get(other.operation) != _CARRIED[stmt.operation] and not are_at_other_constants(
                stmt.element, other.element
            ):
                cause = f"{route}, where {_described(stmt)} cannot share an element with {_described(other)}"
                return Obstacle(stmt.location, cause, f"do the two in separate dispatches, or {elsewhere}")
        return None


def obstacle(kernel: Kernel, options: Options) -> Obstacle | None:
    """The first atomic operation that such a target cannot do."""
    return Atomics(kernel).obstacle(options)


def _described(stmt: Atomic) -> str:
    return f"an atomic `{stmt.operation}` on the {stmt.element.type} of `{stmt.memory.name}`"
