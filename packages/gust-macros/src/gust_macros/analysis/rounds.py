"""Finds whether the rounds of a loop can run at once, and what they then have to join."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.analysis.liveness import exposed, read_in
from gust_macros.analysis.slopes import Slope, Slopes
from gust_macros.analysis.updates import Updates
from gust_macros.tree import AtomicOperation, Block, Element, Expr, Memory, Stmt, Variable
from gust_macros.tree.effects import summarise
from gust_macros.types import I32, I64, Scalar, Vector

_ORDERS: dict[p.Primitive, AtomicOperation] = {p.greater: "max", p.less: "min"}
_OPPOSITE: dict[AtomicOperation, AtomicOperation] = {"max": "min", "min": "max"}
_ALLOWED = (Expr, tree.Assign, tree.If, tree.Continue, tree.Fail, tree.Pass)


class Total(NamedTuple):
    """A variable or an element that the rounds only accumulate in. `where` keeps the round of the extreme."""

    place: tree.Local | Element
    operation: AtomicOperation
    nan_wins: bool = False
    where: tree.Local | None = None


def slopes_in(loop: tree.For) -> list[tuple[Element, tuple[Slope, ...]]]:
    """Each access of the body, with how far its indices move in a round."""
    found: list[tuple[Element, tuple[Slope, ...]]] = []

    def visit(slopes: Slopes, node: Expr | Stmt) -> None:
        if isinstance(node, Element):
            found.append((node, tuple(map(slopes.of, node.indices))))

    known: dict[Variable, Slope] = {loop.variable: 1, **dict.fromkeys(assigned(*loop.body))}
    Slopes(known, visit, summarise(loop.body)[0].writes).follow(loop.body)
    return found


def totals_of(loop: tree.For, live: set[Variable], updates: Updates) -> list[Total] | None:
    """None if a round may depend on another. `live` has the variables that are read after the loop."""
    nodes, changed = list(tree.walk(*loop.body)), assigned(*loop.body)
    if loop.variable in changed | live or not all(isinstance(node, _ALLOWED) for node in nodes):
        return None
    if (elements := _accumulated_elements(loop, updates)) is None:
        return None
    carried = sorted(changed & (live | exposed(loop.body)), key=lambda variable: variable.name)
    places: list[tree.Local | Element] = [*(tree.Local(each.type, each) for each in carried), *elements]
    found = [total for place in places if (total := _total(loop, place, updates))]
    followers = [total.where for total in found if total.where]
    is_complete = {updates.key(each) for each in (*followers, *(total.place for total in found))} == set(
        map(updates.key, places)
    )
    return found if is_complete and len(found) + len(followers) == len(places) else None


def _accumulated_elements(loop: tree.For, updates: Updates) -> list[Element] | None:
    """None unless each memory that is written has one element for all rounds, or else its own for each."""
    effects, callees, _ = summarise(loop.body)
    if any(effects.writes & callee.effects.reads for callee in callees):
        return None
    stores = Counter(variable for stmt in _assignments(loop.body) for variable in assigned(stmt))
    uses: dict[Memory, list[tuple[Element, tuple[Slope, ...]]]] = {}
    for element, slopes in slopes_in(loop):
        if element.memory in effects.writes:
            uses.setdefault(element.memory, []).append((element, slopes))
    found = []
    for (first, slopes), *others in uses.values():
        names = read_in(first).union(*(read_in(element) for element, _ in others))
        is_one_text = all(updates.key(element) == updates.key(first) for element, _ in others)
        if not is_one_text or None in slopes or any(stores[name] > 1 for name in names):
            return None
        if any(own != slopes for _, own in others):
            return None
        if not any(slopes):
            # It is read before the loop and written after it, so every round must have done as much.
            always = _assignments(loop.body, may_branch=False)
            if stores.keys() & names or not any(
                updates.key(each.place) == updates.key(first) for each in always
            ):
                return None
            found.append(first)
    return found if len(uses) == len(effects.writes) else None


def _assignments(block: Block, may_branch: bool = True) -> Iterator[tree.Assign]:
    for stmt in tree.walk(*block) if may_branch else block:
        if isinstance(stmt, tree.Assign):
            yield stmt
        elif not may_branch and any(isinstance(node, tree.Continue) for node in tree.walk(stmt)):
            return


def _total(loop: tree.For, place: tree.Local | Element, updates: Updates) -> Total | None:
    def is_it(node: Expr | Stmt) -> bool:
        return type(node) is type(place) and _name(node) is _name(place)

    def mentions(*nodes: Expr | Stmt) -> int:
        return sum(map(is_it, tree.walk(*nodes)))

    part = place.type.element if isinstance(place.type, Vector) else place.type
    if not isinstance(part, Scalar) or part.is_narrow or part.bits == 16 or part.enum:
        return None
    kinds, explained = set[tuple[AtomicOperation, str | None]](), 0
    for stmt in _assignments(loop.body):
        if is_it(stmt.place):
            steps = updates.combination(stmt.value, is_it)
            if not steps or mentions(*(step.operand for step in steps)):
                return _best(loop, place, updates) if isinstance(place, tree.Local) else None
            kinds.update(("add" if step.operation == "sub" else step.operation, step.nan) for step in steps)
            explained += mentions(stmt)
    if len(kinds) != 1 or explained != mentions(*loop.body):
        return None
    operation, nan = kinds.pop()
    return None if nan == "yields" else Total(place, operation, nan == "wins")


def _name(node: Expr | Stmt) -> object:
    return node.variable if isinstance(node, tree.Local) else getattr(node, "memory", None)


def _best(loop: tree.For, place: tree.Local, updates: Updates) -> Total | None:
    """`if x > best: best = x`, which may keep the counter too."""
    for stmt in tree.walk(*loop.body):
        if not isinstance(stmt, tree.If) or stmt.otherwise or place.variable not in assigned(stmt):
            continue
        stores = {
            each.place.variable: each.value
            for each in stmt.then
            if isinstance(each, tree.Assign) and isinstance(each.place, tree.Local)
        }
        if len(stores) != len(stmt.then):
            continue
        own, value = set(stores), stores.pop(place.variable)
        order = _order(stmt.condition, updates.key(value), updates.key(place), updates)
        if order is None or len(stores) > 1 or own & read_in(value):
            return None
        everywhere, here = (Counter(map(_name, tree.walk(*nodes))) for nodes in (loop.body, [stmt]))
        if any(everywhere[each] != here[each] for each in own):
            return None
        if not all(_is_counter(each, loop.variable) for each in stores.values()):
            return None
        return Total(place, *order, where=next((tree.Local(each.type, each) for each in stores), None))
    return None


def _is_counter(value: Expr, counter: Variable) -> bool:
    if isinstance(value, tree.Convert) and (value.operand.type, value.type) == (I32, I64):
        value = value.operand
    return _name(value) is counter


def _order(test: Expr, new: object, old: object, updates: Updates) -> tuple[AtomicOperation, bool] | None:
    """Which of two values a test prefers, and whether that is the first NaN, as in `argmax`."""
    match test:
        case tree.Apply(primitive=primitive, operands=(left, right)) if primitive in _ORDERS:
            sides = updates.key(left), updates.key(right)
            if sides in ((new, old), (old, new)):
                return _ORDERS[primitive] if sides[0] == new else _OPPOSITE[_ORDERS[primitive]], False
        case tree.Apply(
            primitive=p.bit_or,
            operands=(
                better,
                tree.Apply(
                    primitive=p.bit_and,
                    operands=(
                        tree.Call() as a,
                        tree.Apply(primitive=p.logical_not, operands=(tree.Call() as b,)),
                    ),
                ),
            ),
        ) if all(call.function.builtin and call.function.builtin.name == "isnan" for call in (a, b)):
            order = _order(better, new, old, updates)
            if order and (updates.key(a.arguments[0]), updates.key(b.arguments[0])) == (new, old):
                return order[0], True
    return None
