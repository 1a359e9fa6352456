"""Finds kernels in which one thread can run several invocations, and move their data 16 bytes at a time.

A GPU reaches its memory's speed only with wide loads. A stream is a flat buffer of 32-bit scalars, or
of narrow ones, that is only ever indexed by `id.x`, so no invocation can see another's element.
"""

from collections import Counter
from dataclasses import dataclass

from gust_macros import primitives, tree
from gust_macros.layout import element_stride
from gust_macros.tree import Block, Buffer, Expr, Kernel, Variable
from gust_macros.types import WORD, Scalar, has_narrow, leaf_count, leaves

LANES, _MAX_ROWS = 4, 8
# Past this size a kernel waits for arithmetic and not for memory, and four copies only compile slower.
_MAX_SIZE = 1500
_MAX_LOCAL = 16
_RUN_BYTES = 16


@dataclass(frozen=True)
class Streams:
    """`loaded` holds the streams whose old values matter."""

    buffers: tuple[Buffer, ...]
    loaded: frozenset[Buffer]
    # The invocations that one thread takes.
    lanes: int = LANES


def is_blind(kernel: Kernel) -> bool:
    """Whether invocations cannot tell which thread runs them."""
    effects = kernel.entry.effects
    if kernel.shape == "pixel" or kernel.shared or effects.whole_groups or effects.positions - {"thread"}:
        return False
    return not (effects.prints or effects.asserts)


def can_share_thread(kernel: Kernel) -> bool:
    """Whether invocations are short, and cannot tell which thread runs them."""
    entry, effects = kernel.entry, kernel.entry.effects
    if not is_blind(kernel) or effects.loops or effects.atomics or entry.size > _MAX_SIZE:
        return False
    # Four copies of an array do not fit in registers.
    return all(leaf_count(v.type) <= _MAX_LOCAL for function in kernel.functions for v in function.locals)


def rows_of(kernel: Kernel) -> int:
    """How many neighbouring rows a thread of a 2D or 3D kernel takes.

    That keeps more loads in flight, and the driver shares the loads and the index arithmetic that rows repeat.
    """
    if kernel.rank == 1 or not can_share_thread(kernel):
        return 1
    return _MAX_ROWS if kernel.entry.size * _MAX_ROWS <= _MAX_SIZE * LANES else LANES


def find_streams(kernel: Kernel, *, packs: bool = False) -> Streams | None:
    """Where a device `packs` narrow scalars, it is always worth giving a thread whole words to write."""
    entry, effects = kernel.entry, kernel.entry.effects
    if any(has_narrow(buffer.element) and not buffer.independent for buffer in kernel.buffers):
        return _narrow_streams(kernel, packs)
    if kernel.rank > 1 or not can_share_thread(kernel):
        return None
    used = [buffer for buffer in kernel.buffers if buffer in effects.reads | effects.writes]
    streams = tuple(buffer for buffer in used if not buffer.independent)
    # Neighbouring threads would use any other large buffer four elements apart.
    if not streams or any(buffer.independent and buffer.rank for buffer in used):
        return None
    if any(not isinstance(buffer.element, Scalar) or not buffer.element.is_word for buffer in streams):
        return None
    if effects.quads or any(
        set(streams) & (callee.effects.reads | callee.effects.writes) for callee in entry.callees
    ):
        return None
    flow = OwnElements(entry.body, streams)
    for node in flow.nodes:
        if isinstance(node, tree.Element) and node.memory in streams and not flow.is_position(node.indices[0]):
            return None
    flow.leave(flow.block(entry.body, frozenset()))
    return Streams(streams, frozenset(flow.loaded))


def _narrow_streams(kernel: Kernel, packs: bool) -> Streams | None:
    """A buffer that is no stream is used as before, so a table of 256 entries does not spoil the rest."""
    entry, effects = kernel.entry, kernel.entry.effects
    if kernel.rank > 1 or not is_blind(kernel) or effects.quads:
        return None
    flow = OwnElements(entry.body, ())
    others = {memory for memory, _ in effects.atomics}
    others.update(*(callee.effects.reads | callee.effects.writes for callee in entry.callees))
    elements = (node for node in flow.nodes if isinstance(node, tree.Element) and node.indices)
    others.update(node.memory for node in elements if not flow.is_position(node.indices[0]))
    used = (effects.reads | effects.writes) - others
    streams = tuple(each for each in kernel.buffers if each in used and _can_stream(each))
    narrow = {each for each in streams if has_narrow(each.element)}
    is_short = can_share_thread(kernel)
    if not (narrow if is_short else packs and narrow & effects.writes):
        return None
    flow = OwnElements(entry.body, streams)
    flow.leave(flow.block(entry.body, frozenset()))
    # The stream with the widest scalars moves 16 bytes at a time, and neighbouring threads leave no gaps in it.
    lanes = max(_RUN_BYTES // max(leaf.size for each in streams for leaf in leaves(each.element)), LANES)
    widest = max(element_stride(each.element) for each in streams)
    is_small = is_short and entry.size * lanes <= _MAX_SIZE * LANES and widest <= WORD
    return Streams(streams, frozenset(flow.loaded), lanes if is_small else LANES)


def _can_stream(buffer: Buffer) -> bool:
    if buffer.independent:
        return False
    if has_narrow(buffer.element):
        return element_stride(buffer.element) <= _RUN_BYTES
    return isinstance(buffer.element, Scalar) and buffer.element.is_word


def unshared_stores(kernel: Kernel) -> set[str]:
    """The names of the narrow buffers in which each store is indexed by the invocation's whole position."""
    entry = kernel.entry
    written = {each for each in kernel.buffers if each in entry.effects.writes and has_narrow(each.element)}
    if not written:
        return set()
    flow = OwnElements(entry.body, ())
    # For each buffer and each axis of the extent, the indices at which every store has that axis.
    found: dict[tuple[tree.Memory, int], set[int]] = {}
    for node in flow.nodes:
        if isinstance(node, tree.Assign) and isinstance(place := tree.root(node.place), tree.Element):
            for axis in range(kernel.rank):
                own = {at for at, index in enumerate(place.indices) if flow.axis_of(index) == axis}
                found[place.memory, axis] = found.get((place.memory, axis), own) & own
    written = written.difference(*(callee.effects.writes for callee in entry.callees))
    return {each.name for each in written if all(found.get((each, axis)) for axis in range(kernel.rank))}


class OwnElements:
    """Follows which buffers have had the invocation's own element written on every path."""

    def __init__(self, body: Block, streams: tuple[Buffer, ...]) -> None:
        self.streams = frozenset(streams)
        self.loaded: set[Buffer] = set()
        # The variables that stand for an axis of the position.
        self.aliases: dict[Variable, int] = {}
        self.nodes = nodes = list(tree.walk(*body))
        stores = Counter(getattr(node, "target", None) for node in nodes)
        places = (node.place for node in nodes if isinstance(node, tree.Assign))
        stores.update(place.variable for place in places if isinstance(place, tree.Local))
        stores.update(node.variable for node in nodes if isinstance(node, tree.For))
        # A parameter has another value before its assignment, so that must be its first mention.
        mentioned: set[Variable] = set()
        top = {id(stmt) for stmt in body}
        for node in nodes:
            if isinstance(node, tree.Local):
                mentioned.add(node.variable)
            elif isinstance(node, tree.Assign) and isinstance(node.place, tree.Local) and id(node) in top:
                variable = node.place.variable
                axis = self.axis_of(node.value)
                if stores[variable] == 1 and variable not in mentioned and axis is not None:
                    self.aliases[variable] = axis

    def axis_of(self, expr: Expr) -> int | None:
        match expr:
            case tree.Part(base=tree.Position(which="thread")):
                return expr.index
        return self.aliases.get(expr.variable) if isinstance(expr, tree.Local) else None

    def is_position(self, expr: Expr) -> bool:
        return self.axis_of(expr) == 0

    def outcome(self, test: Expr) -> bool | None:
        """The value of the usual guard, `id.x < len(buffer)`, which always holds."""
        match test:
            case tree.Apply(operands=(index, tree.Length(buffer=buffer))) if not buffer.independent:
                if self.is_position(index):
                    return {primitives.less: True, primitives.greater_equal: False}.get(test.primitive)
        return None

    def leave(self, written: frozenset[Buffer]) -> None:
        self.loaded |= self.streams - written

    def read(self, written: frozenset[Buffer], *nodes: Expr | tree.Stmt) -> None:
        if unknown := self.streams - written - self.loaded:
            self.loaded |= unknown & {n.memory for n in tree.walk(*nodes) if isinstance(n, tree.Access)}

    def block(self, block: Block, written: frozenset[Buffer]) -> frozenset[Buffer]:
        for stmt in block:
            match stmt:
                case tree.Assign(place=tree.Element(memory=Buffer() as buffer, indices=indices)):
                    self.read(written, stmt.value, *indices)
                    written |= {buffer}
                case tree.If():
                    self.read(written, stmt.condition)
                    known = self.outcome(stmt.condition)
                    sides = [
                        side
                        for side, taken in ((stmt.then, True), (stmt.otherwise, False))
                        if known in (None, taken)
                    ]
                    written = frozenset.intersection(*(self.block(side, written) for side in sides))
                case tree.Return():
                    self.leave(written)
                    return self.streams
                case _:
                    self.read(written, stmt)
                    if any(isinstance(node, tree.Return) for node in tree.walk(stmt)):
                        self.leave(written)
        return written
