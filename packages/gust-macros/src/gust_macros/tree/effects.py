"""What a body reads, writes and calls."""

from collections import Counter
from typing import Any

from gust_macros import tree
from gust_macros.tree import Block, Effects, Function
from gust_macros.types import Scalar, Vector


def has_effects(function: Function) -> bool:
    effects = function.effects
    reports = effects.prints or effects.asserts or effects.breaks
    return bool(function.by_reference or effects.writes or effects.atomics or effects.whole_groups or reports)


def summarise(body: Block) -> tuple[Effects, tuple[Function, ...], int]:
    """A body's effects, the functions that it calls, and its size with those inlined."""
    nodes: list[Any] = list(tree.walk(*body))
    by_class: dict[type, list[Any]] = {}
    for node in nodes:
        by_class.setdefault(type(node), []).append(node)

    def every(*classes: type) -> list[Any]:
        return [node for cls in classes for node in by_class.get(cls, ())]

    places = (tree.root(node.place) for node in every(tree.Assign))
    stores = Counter(place.memory for place in places if isinstance(place, tree.Access))
    accesses = Counter(node.memory for node in every(tree.Element, tree.Quad))
    reads = {memory for memory, count in accesses.items() if count > stores[memory]}
    atomics = {(node.memory, node.operation) for node in every(tree.Atomic)}
    calls = every(tree.Call, tree.Invoke)
    if tree.Call in by_class and tree.Invoke in by_class:  # The callees keep the order of the text.
        calls = [node for node in nodes if type(node) in (tree.Call, tree.Invoke)]
    callees = tuple(dict.fromkeys(node.function for node in calls))
    typed = (getattr(node, "type", None) for node in nodes)
    elements = (of.element if type(of) is Vector else of for of in typed)
    types = {id(of): of for of in elements if type(of) is Scalar}
    inner = [callee.effects for callee in callees]
    effects = Effects(
        reads=frozenset(reads).union(*(e.reads for e in inner)),
        writes=frozenset(stores).union((memory for memory, _ in atomics), *(e.writes for e in inner)),
        atomics=frozenset(atomics).union(*(e.atomics for e in inner)),
        positions=frozenset(node.which for node in every(tree.Position)).union(*(e.positions for e in inner)),
        barrier=tree.Barrier in by_class or any(e.barrier for e in inner),
        loops=bool(every(tree.For, tree.While)) or any(e.loops for e in inner),
        prints=tree.Print in by_class or any(e.prints for e in inner),
        asserts=any(node.always for node in every(tree.Fail)) or any(e.asserts for e in inner),
        breaks=any(node.breaks for node in every(tree.Pass)) or any(e.breaks for e in inner),
        subgroups=bool(every(tree.Subgroup, tree.Lane)) or any(e.subgroups for e in inner),
        scalars=frozenset(of for of in types.values() if not of.is_word).union(*(e.scalars for e in inner)),
        quads=frozenset(node.memory for node in every(tree.Quad)).union(*(e.quads for e in inner)),
    )
    return effects, callees, len(nodes) + sum(node.function.size for node in calls)
