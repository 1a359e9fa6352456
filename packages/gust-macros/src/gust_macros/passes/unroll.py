"""Runs the rounds of a short loop several at a time, so that their loads are in flight together.

It is for shaders with teams or with invocations in lockstep, where little else hides the wait.
It follows `hoist`.
"""

from collections.abc import Iterable

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.passes.hoist import Callees
from gust_macros.tree import Assign, Buffer, Function, Kernel, Stmt
from gust_macros.tree.build import scalar
from gust_macros.tree.effects import summarise
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, U32

# What the wider leaves over goes to the narrower.
_WIDTHS = 8, 2
# In nodes, with calls inlined. A longer round waits for arithmetic.
_LONGEST, _LONGEST_IN_LOCKSTEP = 80, 400
_JUMPS = (tree.Break, tree.Continue, tree.Return)


def unroll(kernel: Kernel) -> Kernel:
    return _Unroll(_LONGEST if kernel.per_invocation > 1 else _LONGEST_IN_LOCKSTEP).kernel(kernel)


def _is_worth_it(loop: tree.For, longest: int) -> bool:
    effects, _, size = summarise(loop.body)
    if size > longest or loop.variable.type not in (I32, U32) or loop.variable in assigned(*loop.body):
        return False
    if effects.loops or effects.whole_groups or effects.prints or effects.atomics:
        return False
    if isinstance(loop.start, tree.Constant) and isinstance(loop.stop, tree.Constant):
        return False
    loads = any(isinstance(memory, Buffer) for memory in effects.reads)
    return loads and not any(isinstance(node, _JUMPS) for node in tree.walk(*loop.body))


class _Unroll(Rewriter):
    def __init__(self, longest: int) -> None:
        super().__init__()
        self._longest = longest

    def concerns(self, function: Function) -> bool:
        return function.effects.loops and bool(function.effects.reads) and not function.builtin

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        match stmt:
            case tree.If(condition=tree.Apply(primitive=p.fast_path)):
                # The other side runs only for a bad index.
                rare = Callees(self).block(stmt.otherwise)
                return (tree.If(stmt.location, stmt.condition, self.block(stmt.then), rare),)
            case tree.For() if _is_worth_it(stmt, self._longest):
                return self._unrolled(self.rebuilt(stmt))
        return (self.rebuilt(stmt),)

    def _unrolled(self, loop: tree.For) -> Iterable[Stmt]:
        at, of = loop.location, scalar(loop.start)
        counter, ahead, stop, batch = (
            tree.Local(of, loop.variable),
            *(Term(self.temporary(of)) for _ in range(3)),
        )
        yield Assign(at, ahead.expr, loop.start)
        yield Assign(at, stop.expr, loop.stop)
        for width in _WIDTHS:
            count = (ahead < stop).choose((stop - ahead).to(U32) >> width.bit_length() - 1, 0).to(of)
            rounds = [
                each for k in range(width) for each in (Assign(at, counter, (ahead + k).expr), *loop.body)
            ]
            step = Assign(at, ahead.expr, (ahead + width).expr)
            yield tree.For(at, batch.variable, make(of, 0).expr, count.expr, (*rounds, step))
        yield tree.For(at, loop.variable, ahead.expr, stop.expr, loop.body)
