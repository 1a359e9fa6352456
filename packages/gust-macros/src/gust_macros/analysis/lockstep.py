"""Finds the kernels whose invocations all go through the same rounds of short loops."""

from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.analysis.streams import is_blind
from gust_macros.tree import Block, Buffer, Expr, Kernel, Stmt, Variable
from gust_macros.tree.effects import summarise
from gust_macros.types import leaf_count

# In nodes, with calls inlined, and in scalars. Several copies of more would not fit in registers.
_LONGEST, _LONGEST_LOOP, _LARGEST_LOCAL = 500, 150, 4
_JUMPS = (tree.Break, tree.Continue, tree.Return)


def steers(stmt: Stmt) -> bool:
    """Whether invocations in lockstep must all take it alike."""
    return any(isinstance(node, (tree.For, tree.While, *_JUMPS)) for node in tree.walk(stmt))


def can_run_in_lockstep(kernel: Kernel) -> bool:
    """They may disagree at a branch that steers, but only before any store, so that each can start again."""
    entry = kernel.entry
    if not is_blind(kernel) or entry.effects.atomics or entry.size > _LONGEST:
        return False
    if any(leaf_count(each.type) > _LARGEST_LOCAL for each in entry.locals):
        return False
    loops = [stmt for stmt in tree.walk(*entry.body) if isinstance(stmt, tree.For | tree.While)]
    summaries = [summarise(loop.body) for loop in loops]
    if any(isinstance(loop, tree.While) for loop in loops) or any(s[2] > _LONGEST_LOOP for s in summaries):
        return False
    if not any(isinstance(memory, Buffer) for effects, _, _ in summaries for memory in effects.reads):
        return False
    varying = _varying(kernel)

    def differs(expr: Expr) -> bool:
        return _differs(kernel, expr, varying)

    def holds(block: Block, may_part: bool) -> bool:
        for stmt in block:
            if isinstance(stmt, tree.For):
                if differs(stmt.start) or differs(stmt.stop) or not holds(stmt.body, False):
                    return False
            elif isinstance(stmt, tree.If) and steers(stmt):
                sides = holds(stmt.then, may_part) and holds(stmt.otherwise, may_part)
                if not sides or (differs(stmt.condition) and not may_part):
                    return False
            may_part = may_part and not summarise((stmt,))[0].writes
        return True

    return holds(entry.body, True)


def may_part_at(kernel: Kernel) -> set[Stmt]:
    """The branches that steer, and at which invocations may disagree."""
    varying = _varying(kernel)
    branches = (stmt for stmt in tree.walk(*kernel.entry.body) if isinstance(stmt, tree.If))
    return {stmt for stmt in branches if steers(stmt) and _differs(kernel, stmt.condition, varying)}


def _differs(kernel: Kernel, node: Expr | Stmt, varying: set[Variable]) -> bool:
    written = kernel.entry.effects.writes
    for each in tree.walk(node):
        if isinstance(each, tree.Position | tree.Invoke) or (
            isinstance(each, tree.Local) and each.variable in varying
        ):
            return True
        if isinstance(each, tree.Access) and each.memory in written:
            return True
        if isinstance(each, tree.Call) and each.function.effects.reads & written:
            return True
    return False


def _varying(kernel: Kernel) -> set[Variable]:
    """Between invocations that have agreed at each branch that steers."""
    varying: set[Variable] = set()

    def visit(block: Block) -> None:
        for stmt in block:
            if steers(stmt):
                visit(tuple(each for each in tree.children(stmt) if isinstance(each, Stmt)))
            elif _differs(kernel, stmt, varying):
                varying.update(assigned(stmt))

    size = -1
    while size != (size := len(varying)):
        visit(kernel.entry.body)
    return varying
