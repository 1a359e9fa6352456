"""Writes out each short loop whose counter indexes a vector or an array, as `for axis in range(3)` does.

Those indices become constants, so the value need not live in memory. On a CPU, memory would also hide which of
its items are the same in all lanes.
"""

from collections.abc import Iterable

from gust_macros import tree
from gust_macros.tree import Assign, Constant, Expr, For, Function, Item, Kernel, Local, Stmt, Variable
from gust_macros.tree.build import constant, part, scalar
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import Array, Vector

_MOST_ROUNDS, _MOST_NODES = 4, 600


def unroll_axes(kernel: Kernel) -> Kernel:
    """Gives the kernel itself if nothing changes."""
    loops = {node for each in kernel.functions for node in tree.walk(*each.body) if _is_over_axes(node, each)}
    return _Unroll(loops).kernel(kernel) if loops else kernel


def _rounds(loop: For) -> range:
    if isinstance(loop.start, Constant) and isinstance(loop.stop, Constant):
        return range(int(loop.start.value), int(loop.stop.value))
    return range(0)


def _is_over_axes(loop: Expr | Stmt, function: Function) -> bool:
    if not (isinstance(loop, For) and 0 < len(_rounds(loop)) <= _MOST_ROUNDS) or function.effects.barrier:
        return False

    def is_counter(expr: Expr) -> bool:
        return isinstance(expr, Local) and expr.variable is loop.variable

    nodes, indexes = list(tree.walk(*loop.body)), False
    for node in nodes:
        match node:
            case tree.Break() | tree.Continue() | tree.Return() | For() | tree.While():
                return False
            case Assign() if is_counter(node.place):
                return False
            case tree.Invoke() | tree.Atomic() | tree.Subgroup() if node.target is loop.variable:
                return False
            case tree.Invoke() if node.function.by_reference and any(map(is_counter, node.arguments)):
                return False
            case Item():
                indexes |= is_counter(node.index) and isinstance(tree.root(node), Local)
    return indexes and len(nodes) * len(_rounds(loop)) <= _MOST_NODES


class _Unroll(Rewriter):
    def __init__(self, loops: set[Expr | Stmt]) -> None:
        super().__init__()
        self._loops = loops
        self._known: dict[Variable, Expr] = {}

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if stmt not in self._loops:
            yield self.rebuilt(stmt)
            return
        assert isinstance(stmt, For)
        counter = Local(stmt.start.type, stmt.variable)
        for number in _rounds(stmt):
            self._known[stmt.variable] = value = constant(scalar(counter), number)
            yield from self.block(stmt.body)
        del self._known[stmt.variable]
        yield Assign(stmt.location, counter, value)

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, Local) and expr.variable in self._known:
            return self.rebuilt(self._known[expr.variable])
        expr = self.rebuilt(expr)
        if isinstance(expr, Item) and isinstance(expr.index, Constant):
            assert isinstance(expr.base.type, Vector | Array)
            if 0 <= expr.index.value < expr.base.type.count:
                return part(expr.base, int(expr.index.value))
        return expr
