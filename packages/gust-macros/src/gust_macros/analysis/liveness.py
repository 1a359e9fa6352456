"""Finds the variables whose values may yet be read."""

from collections.abc import Iterator

from gust_macros import tree
from gust_macros.tree import Block, Expr, Function, Stmt, Variable


def read_in(*nodes: Expr | Stmt) -> set[Variable]:
    return {node.variable for node in tree.walk(*nodes) if isinstance(node, tree.Local)}


def exposed(block: Block) -> set[Variable]:
    """Those that it may read before it assigns them. A store to a part counts as a read."""
    return _before(block, set(), set(), {})


def live_after_loops(function: Function) -> dict[Stmt, set[Variable]]:
    """For each loop, those that may be read once it has ended. It errs towards more."""
    found: dict[Stmt, set[Variable]] = {}
    _before(function.body, set(function.by_reference), set(function.by_reference), found)
    return found


def loops_in(block: Block) -> Iterator[tree.For | tree.While]:
    return (node for node in tree.walk(*block) if isinstance(node, tree.For | tree.While))


def _before(
    block: Block, live: set[Variable], at_jump: set[Variable], found: dict[Stmt, set[Variable]] | None
) -> set[Variable]:
    """`at_jump` has all that is live wherever a `break`, a `continue` or a `return` leads."""
    for stmt in reversed(block):
        match stmt:
            case tree.Assign(place=tree.Local(variable=variable)):
                live = (live - {variable}) | read_in(stmt.value)
            case tree.If():
                sides = (_before(side, live, at_jump, found) for side in (stmt.then, stmt.otherwise))
                live = read_in(stmt.condition).union(*sides)
            case tree.For() | tree.While():
                own = {stmt.variable} if isinstance(stmt, tree.For) else set()
                heads = read_in(*(each for each in tree.children(stmt) if isinstance(each, Expr)))
                after, live = live, live | heads | (_before(stmt.body, set(), at_jump, None) - own)
                if found is not None:
                    found.setdefault(stmt, set()).update(after)
                    _before(stmt.body, live, live | at_jump, found)
            case tree.Break() | tree.Continue() | tree.Return():
                live = at_jump | read_in(stmt)
            case _:
                live = (live - {getattr(stmt, "target", None)}) | read_in(stmt)
    return live
