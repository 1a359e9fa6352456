"""An expression that has not run: a graph of operations over buffers and numbers."""

import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from gust import GpuVec
from gust._data.allocation import Allocation
from gust._data.formats import Format
from gust._data.shapes import Shape, broadcast_strides, merged_axes
from gust._data.vec import view_of
from gust_array._fusion.operations import LOAD_WEIGHT, Operation

Array: TypeAlias = GpuVec[Any]
_serials = itertools.count()


class Ramp(NamedTuple):
    """The numbers of elements: `start`, and a stride for each step along an axis."""

    shape: Shape
    strides: Shape
    start: int = 0


class Node:
    """An operation on operands. Once its value has been `stored` in a buffer, it stands for a load of that.

    `owner` is the allocation through which the user holds its value. `weight` is at least that of all that it
    needs, and `reads` has the ids of the allocations among that. It `has_run` if a kernel has computed it,
    and `was_spread` if that kernel broadcast it, and so could not store it.
    """

    __slots__ = (
        "operation",
        "operands",
        "format",
        "shape",
        "weight",
        "reads",
        "owner",
        "stored",
        "has_run",
        "was_spread",
        "serial",
    )

    def __init__(
        self,
        operation: Operation,
        operands: "list[Operand]",
        form: Format,
        shape: Shape,
        weight: int,
        reads: frozenset[int],
    ) -> None:
        self.operation, self.operands, self.format, self.shape = operation, operands, form, shape
        self.weight, self.reads = weight, reads
        self.owner: weakref.ref[Allocation] | None = None
        self.stored: Array | None = None
        self.has_run, self.was_spread, self.serial = False, False, next(_serials)


# A number is its bytes in the kernel's block.
Operand: TypeAlias = Node | Array | Ramp | bytes


class Walk:
    """Lists all that some values need, each part once and operands first.

    `entries` is the structure, by which plans are found. It has an operation with its operands' places, None
    for a number, or else a leaf's buffer, format, shape, strides and whether it is a whole allocation. The rest
    is what differs from one launch of a plan to the next.
    """

    __slots__ = (
        "entries",
        "memories",
        "allocations",
        "sizes",
        "starts",
        "numbers",
        "nodes",
        "loads",
        "_places",
    )

    def __init__(self) -> None:
        self.entries: list[Any] = []
        # The number of each buffer, and then the allocation and the size of each.
        self.memories: dict[tuple[Allocation, Format], int] = {}
        self.allocations: list[Allocation] = []
        self.sizes: list[int] = []
        self.starts: list[int] = []
        self.numbers: list[bytes] = []
        self.nodes: list[Node] = []
        self.loads: list[Array] = []
        self._places: dict[object, int] = {}

    def visit(self, value: Any) -> int:
        """Gives its place among the entries."""
        places, entries, kind = self._places, self.entries, type(value)
        if kind is Node and value.stored is None:
            if value in places:
                return places[value]
            operands, visit = value.operands, self.visit
            if len(operands) == 2:  # The usual case, in which a loop would cost as much as the rest.
                entry: Any = value.operation, visit(operands[0]), visit(operands[1])
            else:
                entry = value.operation, *map(visit, operands)
            self.nodes.append(key := value)
        elif (key := id(value := value.stored if kind is Node else value)) in places:
            return places[key]
        elif kind is bytes:
            entry = None
            self.numbers.append(value)
        elif kind is Ramp:
            entry = None, None, value.shape, value.strides, False
            self.starts.append(value.start)
        else:
            entry = self.access(value)
            self.loads.append(value)
        places[key] = place = len(entries)
        entries.append(entry)
        return place

    def access(self, vec: Array) -> tuple[Any, ...]:
        form, memory, count = vec._format, vec._allocation, len(self.sizes)
        if not vec._is_whole:
            self.starts.append(vec._offset // form.stride)
        if (buffer := self.memories.setdefault((memory, form), count)) == count:
            self.allocations.append(memory)
            self.sizes.append(memory.size)
        return buffer, form, vec._shape, vec._strides, vec._is_whole

    @property
    def weight(self) -> int:
        own = sum(node.operation.weight for node in self.nodes)
        return own + LOAD_WEIGHT * len(self.loads) + sum(map(len, self.numbers)) // 4


def walk_of(values: Iterable[Operand]) -> Walk:
    walk = Walk()
    for value in values:
        walk.visit(value)
    return walk


def _rebuilt(
    value: Operand, shape: Shape, leaf: Callable[[Array | Ramp], Operand], made: dict[int, Operand]
) -> Operand:
    """A copy of a graph, in this shape and with other leaves."""
    if isinstance(value, Node) and value.stored is not None:
        value = value.stored
    if id(value) not in made:
        if isinstance(value, Node):
            operands = []
            for each in value.operands:
                operands.append(_rebuilt(each, shape, leaf, made))
            made[id(value)] = Node(value.operation, operands, value.format, shape, value.weight, value.reads)
        else:
            made[id(value)] = value if isinstance(value, bytes) else leaf(value)
    return made[id(value)]


def viewed(node: Node, start: int, shape: Shape, strides: Shape) -> Operand | None:
    """A view of a node's value as the same operations on views of its leaves. None if there are no such views.

    `start` and `strides` count elements of the value in row-major order.
    """
    walk = walk_of([node])
    ramps = [each for inner in walk.nodes for each in inner.operands if isinstance(each, Ramp)]
    leaves: list[Array | Ramp] = [*walk.loads, *ramps]
    own = [broadcast_strides(leaf.shape, leaf.strides, node.shape) for leaf in leaves]
    sizes, merged = merged_axes(node.shape, own or [(0,) * len(node.shape)])
    first = _unravelled(start, sizes)
    low, high, moves = list(first), list(first), []
    for size, stride in zip(shape, strides, strict=True):
        # One step along the view's axis moves this far along each of the value's, unless an index carries.
        move = [b - a for a, b in zip(first, _unravelled(start + stride * (size > 1), sizes), strict=True)]
        moves.append(move)
        for axis, distance in enumerate(move):
            (low if distance < 0 else high)[axis] += distance * (size - 1)
    if min(low) < 0 or any(last >= size for last, size in zip(high, sizes, strict=True)):
        return None
    steps_of = dict(zip(map(id, leaves), merged, strict=False))

    def view(leaf: Array | Ramp) -> Operand:
        offset, *new = (sum(map(int.__mul__, each, steps_of[id(leaf)])) for each in (first, *moves))
        if isinstance(leaf, Ramp):
            return Ramp(shape, tuple(new), leaf.start + offset)
        return view_of(leaf._allocation, leaf._format, leaf._offset + offset, shape, tuple(new), True)

    return _rebuilt(node, shape, view, {})


def _unravelled(number: int, sizes: Shape) -> list[int]:
    indices = []
    for size in reversed(sizes[1:]):
        number, index = divmod(number, size)
        indices.append(index)
    return [number, *reversed(indices)]
