"""Structured SSA over scalars, in which each value is assigned once and no jump leaves a region early.

| Kind of `Op` | Inputs | `detail` |
|---|---|---|
| apply | operands | the primitive |
| scale | a derivative, a factor | none. A product that is zero if either is, whatever the other. |
| convert, bitcast | one | the two scalar types, either of which may be narrow |
| select | a bool, two values | |
| given | none | a `Given`: a position, a lane, a length or an extent |
| checked | an index, a length | the site |
| call | the leaves of the arguments | the function |
| pack, blank | the items, or none | |
| get, set | an array, an index, and a value for `set` | the site |
| cell | indices | a `Place`. It stands for an element, and gathers the derivatives of all its reads. |
| read | indices, and perhaps the cell | a `Place` that cannot have changed since the start |
| load | indices, and perhaps a place in the log | a `Place` that may have |
| store, atomic | indices, operands | a `Place` |
| subgroup | operands | the operation |
| barrier, report | the leaves of a message's values | the statement |
| unknown | none | the op whose result cannot be had again |
| branch | a bool | none. Its two regions give its outputs. |
| loop | start, stop, the first carried values | "for", or "while", which runs at least once and has no `stop` |

A loop's region takes the index and the carried values, and gives whether to go on and the next carried values.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from gust_macros import tree
from gust_macros.tree import Buffer, Location, Memory, Site
from gust_macros.types import F16, F32, Array, Scalar, Type, innermost

Kind: TypeAlias = Literal[
    "apply", "scale", "convert", "bitcast", "select", "given", "checked", "call", "pack", "blank", "get", "set",
    "cell", "read", "load", "store", "atomic", "subgroup", "barrier", "report", "unknown", "branch", "loop",
]  # fmt: skip
EFFECTS = frozenset({"store", "atomic", "barrier", "report"})


class Value:
    """A scalar that is not narrow, or an array. `depth` counts the regions around its definition."""

    __slots__ = ("type", "depth", "op", "literal", "name")

    def __init__(self, of: Type, depth: int = 0, literal: tree.Expr | None = None, name: str = "") -> None:
        self.type, self.depth, self.literal, self.name = of, depth, literal, name
        self.op: Op | None = None

    @property
    def number(self) -> bool | int | float | None:
        return self.literal.value if isinstance(self.literal, tree.Constant) else None

    @property
    def is_zero(self) -> bool:
        return self.literal is not None and not self.number

    @property
    def is_float(self) -> bool:
        return is_float(self.type)

    @property
    def scalar(self) -> Scalar:
        assert isinstance(self.type, Scalar)
        return self.type

    def made_by(self, kind: Kind, detail: object = None) -> "tuple[Value, ...]":
        """The inputs of its op, if that is of this kind."""
        op = self.op
        return op.inputs if op and op.kind == kind and detail in (None, op.detail) else ()


Values: TypeAlias = tuple[Value, ...]


@dataclass(eq=False, repr=False)
class Region:
    parameters: Values
    ops: "list[Op]"
    results: Values


@dataclass(eq=False, repr=False)
class Op:
    kind: Kind
    inputs: Values
    outputs: Values
    detail: Any
    location: Location
    regions: tuple[Region, ...] = ()


class Given(NamedTuple):
    """`which` is a `Position`'s or a `Lane`'s, "extent", or the buffer whose length this is."""

    which: str | Buffer
    axis: int = 0


@dataclass(frozen=True)
class Place:
    """A scalar in memory: `axes` indices choose the element, and `steps` a leaf. A None takes an index."""

    memory: Memory
    axes: int
    steps: tuple[int | None, ...]
    site: Site = field(compare=False)
    is_flat: bool = False
    # For a store, "store" or "add". For an atomic, its operation.
    operation: str = ""
    # A store that no other of the invocation's can have come before.
    is_first: bool = False
    agreed: bool = False
    # An atomic addition that is left out if it adds zero, since its indices may then be out of range.
    is_guarded: bool = False
    # Tells a kernel's loads apart, however often it is lowered.
    number: int = -1

    @property
    def index_count(self) -> int:
        return self.axes + self.steps.count(None)


def is_float(of: Type) -> bool:
    inner = innermost(of)
    return isinstance(inner, Scalar) and inner.kind == "float"


def derivative_type(of: Type) -> Type:
    """An f16 has too little range for a sum of derivatives."""
    return Array(derivative_type(of.element), of.count) if isinstance(of, Array) else F32 if of == F16 else of


def walk(*regions: Region) -> Iterator[Op]:
    """Parents first."""
    for region in regions:
        for op in region.ops:
            yield op
            if op.regions:
                yield from walk(*op.regions)


def free_values(*regions: Region) -> list[Value]:
    """What they use and do not define, in a fixed order."""
    used: dict[Value, None] = {}
    defined: set[Value] = set()
    for region in (*regions, *(inner for op in walk(*regions) for inner in op.regions)):
        defined.update(region.parameters)
        for op in region.ops:
            used.update(dict.fromkeys(op.inputs))
            defined.update(op.outputs)
        used.update(dict.fromkeys(region.results))
    return [value for value in used if value not in defined and value.literal is None]


def live_in(region: Region, results: Iterable[Value] | None = None) -> set[Value | Op]:
    """The values and ops that its results need, and by default its effects too."""
    needs: dict[Value | Op, list[Value | Op]] = {}
    pending: list[Value | Op] = list(region.results if results is None else results)

    def visit(region: Region, owner: list[Value | Op]) -> None:
        for op in region.ops:
            if op.kind in EFFECTS and results is None:
                pending.append(op)
            needs[op] = [*owner, *op.inputs]
            needs.update((each, [op]) for each in op.outputs)
            if op.kind == "branch":
                for output, *sides in zip(op.outputs, *(each.results for each in op.regions), strict=True):
                    needs[output] = [op, *sides]
            elif op.kind == "loop":
                (body,) = op.regions
                needs[op] = [*owner, *op.inputs[:2], body.results[0]]
                for output, parameter, first, following in carried(op):
                    needs[output], needs[parameter] = [parameter], [op, first, following]
            for inner in op.regions:
                visit(inner, [op])

    visit(region, [])
    live: set[Value | Op] = set()
    while pending:
        if (each := pending.pop()) not in live:
            live.add(each)
            pending += needs.get(each, ())
    return live


def carried(loop: Op) -> list[tuple[Value, Value, Value, Value]]:
    """For each carried value: the last, the round's own, the first, and the next round's."""
    (body,) = loop.regions
    return list(zip(loop.outputs, body.parameters[1:], loop.inputs[2:], body.results[1:], strict=True))


def prune(region: Region) -> Region:
    """Removes dead code, in place."""
    live = live_in(region)

    def visit(region: Region) -> None:
        region.ops = [op for op in region.ops if op in live]
        for op in region.ops:
            if op.kind == "branch":
                kept = [number for number, output in enumerate(op.outputs) if output in live]
                op.outputs = tuple(op.outputs[number] for number in kept)
                for side in op.regions:
                    side.results = tuple(side.results[number] for number in kept)
            elif op.kind == "loop":
                (body,), rows = op.regions, [row for row in carried(op) if row[1] in live]
                op.outputs, parameters, firsts, nexts = (tuple(row[n] for row in rows) for n in range(4))
                op.inputs = (*op.inputs[:2], *firsts)
                body.parameters, body.results = (body.parameters[0], *parameters), (body.results[0], *nexts)
            for inner in op.regions:
                visit(inner)

    visit(region)
    return region
