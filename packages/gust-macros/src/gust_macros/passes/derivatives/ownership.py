"""Turns an atomic addition to a gradient into a plain one, where no other invocation adds to that element."""

from collections.abc import Iterable

from gust_macros import primitives as p
from gust_macros.analysis.accesses import Accesses, Use
from gust_macros.analysis.sharing import conditions_for_own
from gust_macros.passes.accumulate import all_hold
from gust_macros.tree import Assign, Atomic, Buffer, Expr, Function, If, Kernel, Stmt, walk
from gust_macros.tree.build import FALSE, TRUE, apply
from gust_macros.tree.rewrite import Rewriter


def with_plain_additions(kernel: Kernel) -> Kernel:
    """A plain access cannot meet another invocation's addition, or the kernel itself would have a race."""
    if kernel.is_single:
        return _Plain({each: TRUE for each in walk(*kernel.entry.body) if isinstance(each, Atomic)}).kernel(
            kernel
        )
    # The analysis tells apart only the invocations of one workgroup by their local ids.
    if not kernel.entry.effects.atomics or not kernel.entry.effects.positions <= {"thread"}:
        return kernel
    accesses = Accesses(kernel)
    uses = [use for use in accesses.uses if use.is_atomic and isinstance(use.memory, Buffer)]
    places: dict[object, Use] = {(use.memory, use.indices, use.guard.pins): use for use in uses}
    tests: dict[object, Expr] = {}
    for key, use in places.items():
        found = [conditions_for_own(use, other, accesses.axes[: kernel.rank]) for other in places.values()]
        tests[key] = FALSE if None in found else all_hold(set().union(*filter(None, found)))
    own = {use.stmt: tests[use.memory, use.indices, use.guard.pins] for use in uses}
    return _Plain(own).kernel(kernel)


class _Plain(Rewriter):
    def __init__(self, own: dict[Stmt, Expr]) -> None:
        super().__init__()
        self._own = own

    def concerns(self, function: Function) -> bool:
        return bool(function.effects.atomics)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        is_own = self._own.get(stmt, FALSE)
        if not isinstance(stmt, Atomic) or stmt.operation != "add" or is_own is FALSE:
            return (self.rebuilt(stmt),)
        plain = Assign(stmt.location, stmt.element, apply(p.add, stmt.element, *stmt.operands))
        return (plain,) if is_own is TRUE else (If(stmt.location, is_own, (plain,), (stmt,)),)
