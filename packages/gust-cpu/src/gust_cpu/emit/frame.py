"""The state of one module, and of one function in it, while they are written."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gust_cpu.emit import arithmetic
from gust_cpu.emit.flow import Flow, LoopShapes
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import LOOP_METADATA, BasicBlock, Leaves, Value, constant
from gust_cpu.emit.storage import packed_format
from gust_cpu.emit.survey import Survey
from gust_cpu.target import Target
from gust_macros import primitives as p
from gust_macros.convention import block_of, has_shape
from gust_macros.layout import round_up
from gust_macros.primitives import Primitive
from gust_macros.tree import Buffer, Function, Kernel, Site, Stmt, Table, Variable
from gust_macros.types import I32, Type

# Every function takes these first:
# - buffers: a Python tuple of NumPy arrays. Reading their pointers here is far cheaper than through ctypes.
# - block: the scalars, as `gust_macros.convention` lays them out.
# - record: where this thread describes its failure, in the form of a report's record.
# - report: the report that collects prints.
# - sharing: a `Sharing`.
# - shared, private: this workgroup's arrays, and this gang's large variables.
# - fuel: an i64 that says how much more work `run` may do before it pauses.
CONTEXT = (
    "ptr %buffers, ptr %block, ptr %record, ptr %report, i64 %sharing, ptr %shared, ptr %private, ptr %fuel"
)
CACHE_LINE = 64
_TUPLE_ITEMS, _ARRAY_DATA = tuple.__basicsize__, object.__basicsize__
_INVARIANT = ", !invariant.load !{}"


class Sharing:
    """Which buffers no other thread touches during a dispatch. Atomics on those need no bus lock."""

    NONE, REDUCTIONS, ALL = range(3)


@dataclass(frozen=True)
class Address:
    """Where each lane's value lies: `index + offset` units past `base`. A unit is `unit` bytes.

    A buffer has the device's layout, and `spread` 0. Other memory is packed, with its words `spread` apart.
    `pitch` is the stride that `index` has if neighbouring lanes use neighbouring elements. Memory `is_constant`
    if nothing writes it during a dispatch, under any name.
    """

    type: Type
    base: str
    index: Value
    spread: int
    tag: str
    pitch: int = 0
    unit: int = 4
    offset: int = 0
    is_constant: bool = False


class Routine(NamedTuple):
    """A helper that is not inlined. `results` gives the types and strides of what it returns."""

    name: str
    results: dict[object, Leaves]
    can_fail: bool


class Arena:
    """Assigns each key its own offset in a block of memory."""

    def __init__(self) -> None:
        self.size = 0
        self._offsets: dict[object, int] = {}

    def offset(self, key: object, size: int) -> int:
        if key not in self._offsets:
            self._offsets[key], self.size = self.size, self.size + round_up(size, CACHE_LINE)
        return self._offsets[key]


class Module:
    """`write_statements` is handed in, since statements hold expressions, whose calls hold statements again."""

    def __init__(
        self, kernel: Kernel, target: Target, write_statements: Callable[["Frame", tuple[Stmt, ...]], None]
    ) -> None:
        self.kernel, self.target, self.write_statements = kernel, target, write_statements
        self.survey, self.block = Survey(kernel), block_of(kernel)
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []
        self.sites: dict[Site, int] = {}
        self.routines: dict[object, dict[object, Routine]] = {}
        self.shapes: LoopShapes = {}
        self.shared, self.private = Arena(), Arena()
        # How many accesses so far move data between lanes. A wide gang gains nothing on those.
        self.shuffles = 0
        # Whether an atomic adds up the floats of all lanes, which costs the same in a gang of any width.
        self.sums_lanes = False
        self._tags: dict[object, int] = {}
        self._tables: dict[Table, str] = {}

    def tag(self, memory: object) -> str:
        """Metadata that tells LLVM that different memories never overlap, where one of them is written."""
        kind = f'!{{!"{self._tags.setdefault(memory, len(self._tags))}", !{{!"gust"}}, i64 0}}'
        return f", !tbaa !{{{kind}, {kind}, i64 0}}"

    def table(self, table: Table) -> str:
        if table not in self._tables:
            name = self._tables[table] = f"@table{len(self._tables)}"
            data = struct.pack("<" + packed_format(table.element) * table.count, *table.values)
            text = "\\" + data.hex("\\")
            self.definitions.append(f'{name} = private constant [{len(data)} x i8] c"{text}", align 64\n')
        return self._tables[table]

    def render(self) -> str:
        return "\n".join([*self.definitions, *self.declarations.values(), LOOP_METADATA, ""])


class Frame:
    """`positions` holds the leaves of each `Position`, and `homes` the resident parameters that are aliases."""

    def __init__(self, module: Module, gang: Gang, mask: Value, positions: dict[str, Leaves]) -> None:
        self.module, self.survey, self.gang, self.positions = module, module.survey, gang, positions
        self.flow = Flow(gang, mask, module.shapes)
        self.homes: dict[Variable, Address] = {}
        # The open loops and functions, innermost last, and the inlined calls that led here.
        self.loops: list[object] = []
        self.calls: list[Function] = []
        self.path: tuple[object, ...] = ()
        self.failed, self.can_fail = BasicBlock("failed"), False
        # Where the gang goes when it loses a bet, for as long as it may make one: see `speculation`.
        self.retreat: BasicBlock | None = None
        # How many lanes the tests of a value with a stride cover, and how many of them precede this gang.
        self.covered, self.lag = constant(I32, gang.width), constant(I32, 0)
        # The values that have come out of a fence: see `barriers`.
        self.fenced: set[str] = set()

    @property
    def mask(self) -> Value:
        return self.flow.state.mask

    def apply(self, primitive: Primitive, *operands: Value) -> Value:
        return arithmetic.apply(self.gang, primitive, *operands)

    def reach(self, ramp: Value) -> Value:
        """How far a value with a stride moves from the first lane to the last that is covered."""
        steps = self.apply(p.subtract, self.covered, constant(I32, 1))
        return self.apply(p.multiply, steps, constant(I32, ramp.stride or 0))._replace(type=ramp.type)

    def rewind(self, ramp: Value) -> tuple[Value, Value]:
        """The value in the first lane of the span, which LLVM can hoist, and how far it has moved since."""
        moved = self.apply(p.multiply, self.lag, constant(I32, ramp.stride or 0))._replace(type=ramp.type)
        return self.apply(p.subtract, ramp._replace(stride=0), moved), moved

    def is_below(self, value: Value, limit: Value) -> bool:
        """Whether `0 <= value < limit` holds in every active lane, because it does for the whole extent."""
        if self.module.kernel.entry.effects.whole_groups:
            return False
        for axis, position in enumerate(self.positions.get("thread", ())):
            if position[1:] == value[1:]:
                return limit.text in (self.size(axis).text, self._invocations().text)
        return False

    def size(self, index: int) -> Value:
        """One of the sizes in the block."""
        block, gang = self.module.block, self.gang

        def load() -> str:
            pointer = gang.emit(f"getelementptr i8, ptr %block, i64 {block.offset(index)}", ("%block",))
            return gang.emit(f"load i32, ptr {pointer}, align 4{_INVARIANT}", (pointer,))

        return Value(I32, gang.once(("size", index), load))

    def length(self, buffer: Buffer, axis: int) -> Value:
        return self.size(self.module.block.starts[buffer] + axis) if has_shape(buffer) else self._invocations()

    def data(self, buffer: Buffer) -> str:
        gang = self.gang

        def follow(pointer: str, offset: int) -> str:
            field = gang.emit(f"getelementptr i8, ptr {pointer}, i64 {offset}")
            return gang.emit(f"load ptr, ptr {field}{_INVARIANT}")

        item = _TUPLE_ITEMS + 8 * self.module.kernel.buffers.index(buffer)
        return gang.once(buffer, lambda: follow(follow("%buffers", item), _ARRAY_DATA))

    def _invocations(self) -> Value:
        x, y, z = map(self.size, range(3))
        return Value(
            I32, self.gang.once("all", lambda: self.apply(p.multiply, self.apply(p.multiply, x, y), z).text)
        )
