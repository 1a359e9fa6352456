"""The nodes of the tree. Python's semantics are already settled in it:

- Expressions have no effects. They may read memory, and anything that writes, synchronises or reports
  is a statement, so an emitter may evaluate the parts of an expression in any order.
- Every conversion is explicit, and aggregates are values: assigning or passing one copies it.
- Buffers, workgroup arrays and tables belong to the kernel. A helper is specialised for the ones it is
  given and for its argument types, so no function has a buffer parameter or is generic or recursive.
- A variable is always assigned before it is read.
- No primitive takes a narrow scalar, such as a u8. It is converted first.

Variables, memories and functions are known by their identity. Expressions and statements are not: one may stand
in several places, and a copy means the same.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, dataclass_transform

from gust_macros.declarations import Builtin, SlangFile
from gust_macros.diagnostics import Notice
from gust_macros.fingerprint import Fingerprint
from gust_macros.primitives import Primitive
from gust_macros.types import Scalar, Texture, Type

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False)
def _node(cls: type[T]) -> type[T]:
    # Type checkers keep nodes frozen. Doing so at run time would double the cost of importing and making them.
    return dataclass(eq=False, repr=False)(cls)


@dataclass(frozen=True)
class Location:
    filename: str
    lineno: int


@dataclass(frozen=True)
class Hole:
    """A value in a message, shown as `format(value, spec)`, after `repr` if `as_repr` is set."""

    type: Type
    spec: str = ""
    as_repr: bool = False


@dataclass(frozen=True)
class Site:
    """A message that a running kernel can produce. A bad index fills two holes: itself, and the length."""

    location: Location
    parts: tuple[str | Hole, ...]


# Storage


@_node
class Variable:
    """A local or a parameter. Names are distinct within a function; a temporary's is not the user's."""

    name: str
    type: Type
    temporary: bool = False


@_node
class Buffer:
    """A buffer parameter of the kernel, in row-major order. Rank 0 is a `Uniform[T]`.

    A flat buffer that is not `independent` holds exactly as many elements as the extent has invocations.
    """

    name: str
    element: Type
    rank: int
    writable: bool
    independent: bool
    texture: Texture | None = None
    # Whether its axes together hold more than an i32 can count. Only the CPU and cards take such a buffer.
    is_long: bool = False
    # What the checker took the length of each axis to be, as `gust_macros.lengths` has it.
    lengths: tuple[int | None, ...] = ()


@_node
class Shared:
    """A workgroup array. Its contents are unspecified until they are written."""

    name: str
    element: Type
    count: int


@_node
class Table:
    """A constant array. `values` holds the leaves of all its elements."""

    name: str
    element: Type
    count: int
    values: tuple[bool | int | float, ...]


Memory: TypeAlias = Buffer | Shared | Table


# Expressions


@_node
class Expr:
    type: Type


@_node
class Constant(Expr):
    """A scalar, already wrapped or rounded to its type. A float may be infinite or NaN."""

    value: bool | int | float


@_node
class Zero(Expr):
    """The aggregate whose leaves are all zero."""


@_node
class Local(Expr):
    variable: Variable


@_node
class Position(Expr):
    """An `IVec3`: the invocation's place in the dispatch or its workgroup, or its workgroup's place."""

    which: Literal["thread", "local", "group"]


@_node
class Lane(Expr):
    """An i32: the invocation's place in its subgroup, or the size of a subgroup, which is a power of two."""

    which: Literal["lane", "size"]


@_node
class Length(Expr):
    """A buffer's size along one axis, as an i32."""

    buffer: Buffer
    axis: int


@_node
class Extent(Expr):
    """The dispatch's size along one axis, as an i32."""

    axis: int


@_node
class Access(Expr):
    """A place in memory. Its indices are i32 or u32."""

    memory: Memory
    indices: tuple[Expr, ...]
    site: Site


@_node
class Element(Access):
    """An element, with one index an axis, slowest first. Any may be out of range.

    After `passes.flatten` it `is_flat`, unless it has no axis: its one index needs no further check.
    That is a u32, or in a long buffer a u64.
    """

    is_flat: bool = False


@_node
class Quad(Access):
    """Elements `4 * i` to `4 * i + 3` of a flat memory, as a vector that is read or written whole.

    The elements are 32-bit scalars, and bools come as u32. A device that has no such access splits it.
    In a buffer with narrow scalars it is run `i` of one, two or four words, and is always in range.
    """


@_node
class Checked(Expr):
    """An i32 or u32 index as a u32. If it is not below `length`, an i32, that is a bad index at `site`."""

    index: Expr
    length: Expr
    site: Site


@_node
class Part(Expr):
    """A struct's field, or a vector's or an array's item at a fixed index that is in range."""

    base: Expr
    index: int


@_node
class Item(Expr):
    """A vector's or an array's item at an i32 or u32 index, which may be out of range. `base` is a place."""

    base: Expr
    index: Expr
    site: Site


@_node
class Construct(Expr):
    """An aggregate, from one operand for each of its direct parts."""

    operands: tuple[Expr, ...]


@_node
class Splat(Expr):
    """A vector whose components all equal one scalar."""

    operand: Expr


@_node
class Apply(Expr):
    """`is_asked` says that the text asks for the result to wrap, so the twin gives no warning if it does."""

    primitive: Primitive
    operands: tuple[Expr, ...]
    is_asked: bool = False


@_node
class Convert(Expr):
    """A scalar as another scalar type, which is never bool.

    Between integers it wraps. A float is truncated and saturates at the integer's bounds, and NaN gives 0.
    `is_asked` says that the text names the type, so the twin gives no warning if the value changes.
    """

    operand: Expr
    is_asked: bool = False


@_node
class Bitcast(Expr):
    """A scalar's bits as another scalar of its size. A 64-bit one and a `PAIR` of words also convert."""

    operand: Expr


@_node
class Logical(Expr):
    """`and` or `or` of two bools. `right` is evaluated only when it is needed."""

    operator: Literal["and", "or"]
    left: Expr
    right: Expr


@_node
class Conditional(Expr):
    """Only the chosen side is evaluated."""

    condition: Expr
    then: Expr
    otherwise: Expr


@_node
class Call(Expr):
    """A call of a function that has no effects."""

    function: "Function"
    arguments: tuple[Expr, ...]


# Statements


@_node
class Stmt:
    location: Location


Block: TypeAlias = tuple[Stmt, ...]
AtomicOperation: TypeAlias = Literal[
    "add", "sub", "mul", "min", "max", "and", "or", "xor", "exchange", "compare_exchange", "load", "store"
]
SubgroupOperation: TypeAlias = Literal[
    "add", "mul", "min", "max", "and", "or", "xor", "exclusive_add", "exclusive_mul", "ballot", "shuffle"
]


@_node
class Assign(Stmt):
    """`place` is a `Local` or an `Access`, or a chain of `Part` and `Item` over one. Only it is written.

    If `uniform` is set, it stands between two barriers, and the whole workgroup reads one shared element.
    If it is `agreed`, all that store to the place store the same value, so they do not race with each other.
    """

    place: Expr
    value: Expr
    uniform: bool = False
    agreed: bool = False


@_node
class Invoke(Stmt):
    """A call of a function that has effects.

    The argument for a parameter in `function.by_reference` is a `Local` that no other argument shares. It
    takes the parameter's final value, before `target` takes the result.
    """

    target: Variable | None
    function: "Function"
    arguments: tuple[Expr, ...]


@_node
class Atomic(Stmt):
    """A relaxed atomic operation on a number of 32 or 64 bits. `target` takes the old value.

    `element` is an `Element`, or a chain of `Part` and `Item` over one.

    `compare_exchange` has the operands (expected, new), compares bits, and never fails spuriously. Float
    `min` stores the operand only if it is less than the old value, and `max` only if it is greater.
    A `PAIR` that stands for a 64-bit integer has `add` alone, with no target.
    """

    target: Variable | None
    operation: AtomicOperation
    element: Expr
    operands: tuple[Expr, ...]

    @property
    def memory(self) -> Memory:
        place = self.element
        while isinstance(place, Part | Item):
            place = place.base
        assert isinstance(place, Element)
        return place.memory


@_node
class Subgroup(Stmt):
    """Combines an i32, u32 or f32 from each invocation of a subgroup. Control flow here is uniform.

    A subgroup is a run of neighbouring invocations of a workgroup, and this orders no memory. `ballot` takes
    a bool and gives a `UVec4` of bits. `shuffle` has the operands (value, lane), with an i32 lane in range.
    """

    target: Variable
    operation: SubgroupOperation
    operands: tuple[Expr, ...]


@_node
class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block


@_node
class While(Stmt):
    condition: Expr
    body: Block


@_node
class For(Stmt):
    """Python's `for variable in range(start, stop)`, on integers of one type.

    The bounds are evaluated once. The body may assign the variable, which keeps its value after the loop.
    """

    variable: Variable
    start: Expr
    stop: Expr
    body: Block


@_node
class Break(Stmt):
    pass


@_node
class Continue(Stmt):
    pass


@_node
class Return(Stmt):
    value: Expr | None


@_node
class Barrier(Stmt):
    """Orders a workgroup's accesses to workgroup arrays and buffers. Control flow here is uniform.

    Without `atomics`, it need not order a buffer that the kernel uses only through atomic operations.
    Without `buffers`, it need not order any. If it `is_of_subgroup`, only a subgroup's invocations meet, and
    only among those need control flow be uniform. No shader has such a barrier.
    """

    atomics: bool = True
    buffers: bool = True
    is_of_subgroup: bool = False


@_node
class Print(Stmt):
    """Prints a message, which holds its own line end. There is one value for each of the site's holes."""

    site: Site
    values: tuple[Expr, ...]


@_node
class Fail(Stmt):
    """Ends the dispatch with a `KernelError`.

    If `always` is false it is a check like that of an index, which a GPU makes only when debugging.
    """

    site: Site
    values: tuple[Expr, ...]
    always: bool


@_node
class Pass(Stmt):
    """A line that needs no code. The twin still visits it, and calls `breakpoint()` if `breaks` is set."""

    breaks: bool = False


# Functions


@dataclass(frozen=True)
class Effects:
    """What a function does, together with everything that it calls. Atomics count as reads and writes.

    `scalars` holds the types that it computes with, among those that are not one word. `quads` holds the
    memories that it uses through a `Quad`.
    """

    reads: frozenset[Memory] = frozenset()
    writes: frozenset[Memory] = frozenset()
    atomics: frozenset[tuple[Memory, AtomicOperation]] = frozenset()
    positions: frozenset[str] = frozenset()
    barrier: bool = False
    loops: bool = False
    prints: bool = False
    asserts: bool = False
    breaks: bool = False
    subgroups: bool = False
    scalars: frozenset[Scalar] = frozenset()
    quads: frozenset[Memory] = frozenset()

    @property
    def whole_groups(self) -> bool:
        """Whether invocations past the extent run too, to fill their workgroup."""
        return self.barrier or self.subgroups


@dataclass(frozen=True)
class Import:
    """A function of a user's Slang file, with the types that Python declares for it at `location`."""

    file: SlangFile
    name: str
    parameters: tuple[Type, ...]
    result: Type | None
    location: Location


@dataclass(frozen=True, eq=False)
class Rule:
    """A function's own derivative. Its `function` takes the arguments, and the result if it `takes_result`.

    - "partials": that gives the derivative by each parameter that holds floats.
    - "tangents": it also takes a tangent for each of those, and gives the result's.
    - "flat": the derivative is zero.
    """

    form: Literal["partials", "tangents", "flat"]
    function: Callable[[], "Function"]
    takes_result: bool = False


@_node
class Function:
    """A kernel's body or a specialised helper. If there is a result, every path ends in `Return` or `Fail`.

    If it is one of the bodies of a `builtin`, a pass or a device may replace it with its own form.
    `size` counts the nodes that the body would have with every call inlined. `memories` has the user's names,
    in this function, for buffers and workgroup arrays.
    """

    name: str
    location: Location
    parameters: tuple[Variable, ...]
    by_reference: frozenset[Variable]
    locals: tuple[Variable, ...]
    result: Type | None
    body: Block
    effects: Effects
    origin: Callable[..., Any] | None = None
    builtin: Builtin | None = None
    callees: tuple["Function", ...] = ()
    size: int = 0
    memories: tuple[tuple[str, Memory], ...] = ()
    foreign: Import | None = None
    # Of the user's own inputs to this function and its callees. It is empty if there are none.
    fingerprint: Fingerprint = Fingerprint()
    rule: Rule | None = None

    @property
    def instruction(self) -> str | None:
        """The approximate instruction that may replace the body. GPUs have those for f32 alone."""
        return self.builtin.instruction if self.builtin and not self.effects.scalars else None


@_node
class Kernel:
    """A whole program. `functions` lists callees before their callers, and ends with `entry`.

    `entry` takes the variables among `parameters`, in order. Along an axis at or past `rank`, both the
    extent and the workgroup size are 1. `requires` names the capabilities that a device needs for it.

    After `passes.coarsen`, one thread stands for `per_thread` invocations along x and y. A `Position` is then
    the thread's, and a device starts only as many threads as cover the extent.
    """

    name: str
    parameters: tuple[Variable | Buffer, ...]
    functions: tuple[Function, ...]
    shared: tuple[Shared, ...]
    tables: tuple[Table, ...]
    workgroup_size: tuple[int, int, int]
    rank: int
    requires: frozenset[str] = frozenset()
    shape: Literal["grid", "pixel"] = "grid"
    has_own_size: bool = False
    per_thread: tuple[int, int] = (1, 1)
    # This many threads run each invocation, and have one "thread" `Position`. They are its subgroup after
    # `passes.spread`, and its workgroup after `passes.teams`.
    per_invocation: int = 1
    # A thread may work on the invocations of others.
    trades_invocations: bool = False
    # Its extent is always one invocation.
    is_single: bool = False
    # Changes when what the user wrote or named changes, and not with GUST's version or with `rank`.
    fingerprint: Fingerprint = Fingerprint()
    warnings: tuple[Notice, ...] = ()

    @property
    def entry(self) -> Function:
        return self.functions[-1]

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(p for p in self.parameters if isinstance(p, Buffer))
