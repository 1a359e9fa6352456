"""What a body reads, writes and calls."""

from gust_macros import tree
from gust_macros.tree import AtomicOperation, Block, Effects, Expr, Function, Memory
from gust_macros.types import Scalar


def has_effects(function: Function) -> bool:
    effects = function.effects
    reports = effects.prints or effects.asserts or effects.breaks
    return bool(function.by_reference or effects.writes or effects.atomics or effects.whole_groups or reports)


def summarise(body: Block) -> tuple[Effects, tuple[Function, ...], int]:
    """A body's effects, the functions that it calls, and its size with those inlined."""
    reads: set[Memory] = set()
    writes: set[Memory] = set()
    atomics: set[tuple[Memory, AtomicOperation]] = set()
    positions: set[str] = set()
    callees: dict[Function, None] = {}
    kinds: set[type] = set()
    scalars: set[Scalar] = set()
    stored: Expr | None = None
    size, asserts, breaks = 0, False, False
    for node in tree.walk(*body):
        size += 1
        kinds.add(type(node))
        if isinstance(of := getattr(node, "type", None), Scalar) and of.bits != 32:
            scalars.add(of)
        match node:
            case tree.Assign():
                stored = tree.root(node.place)
            case tree.Element():
                # A place is visited before its value, which may hold the same node again.
                (writes if node is stored else reads).add(node.memory)
                stored = None
            case tree.Atomic():
                writes.add(node.element.memory)
                atomics.add((node.element.memory, node.operation))
            case tree.Position():
                positions.add(node.which)
            case tree.Call() | tree.Invoke():
                callees[node.function] = None
                size += node.function.size
            case tree.Fail():
                asserts |= node.always
            case tree.Pass():
                breaks |= node.breaks
    inner = [callee.effects for callee in callees]
    effects = Effects(
        reads=frozenset(reads.union(*(e.reads for e in inner))),
        writes=frozenset(writes.union(*(e.writes for e in inner))),
        atomics=frozenset(atomics.union(*(e.atomics for e in inner))),
        positions=frozenset(positions.union(*(e.positions for e in inner))),
        barrier=tree.Barrier in kinds or any(e.barrier for e in inner),
        loops=bool(kinds & {tree.For, tree.While}) or any(e.loops for e in inner),
        prints=tree.Print in kinds or any(e.prints for e in inner),
        asserts=asserts or any(e.asserts for e in inner),
        breaks=breaks or any(e.breaks for e in inner),
        subgroups=bool(kinds & {tree.Subgroup, tree.Lane}) or any(e.subgroups for e in inner),
        scalars=frozenset(scalars.union(*(e.scalars for e in inner))),
    )
    return effects, tuple(callees), size
