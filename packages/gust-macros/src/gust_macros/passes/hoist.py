"""Tests the indices of a loop once, before it, and runs a copy that has no checks if all are in range.

    if fast_path(every span lies below its length):
        the loop, without those checks
    else:
        the loop as it was

A short entry with several checks is treated in the same way. This follows `flatten`, and is for GPUs, which
have no use for any earlier `fast_path`: so afterwards each one marks a copy that was made here.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, reduce

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.analysis.ranges import Ranges
from gust_macros.analysis.spans import Spans
from gust_macros.convention import has_shape
from gust_macros.tree import Block, Expr, Function, Kernel, Stmt
from gust_macros.tree.build import FALSE, convert
from gust_macros.tree.effects import summarise
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term
from gust_macros.types import U32

# In nodes, with calls inlined. In longer code the checks matter less, and a copy is slow to compile.
_LONGEST_LOOP, _LONGEST_ENTRY = 2000, 500
_FEWEST_IN_ENTRY = 4


def hoist_checks(kernel: Kernel, loops_only: bool = False) -> Kernel:
    return _Hoist(kernel, loops_only).kernel(kernel)


class _Hoist(Rewriter):
    def __init__(self, kernel: Kernel, loops_only: bool) -> None:
        super().__init__()
        self._kernel, self._loops_only = kernel, loops_only

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self._kernel)

    def concerns(self, function: Function) -> bool:
        return bool(function.effects.reads or function.effects.writes) and not function.builtin

    def expression(self, expr: Expr) -> Expr:
        return FALSE if type(expr) is tree.Apply and expr.primitive is p.fast_path else self.rebuilt(expr)

    def block(self, block: Block) -> Block:
        entry = self._kernel.entry
        if block is entry.body and not (entry.effects.loops or self._loops_only):
            return self._versions(block, _LONGEST_ENTRY, _FEWEST_IN_ENTRY) or super().block(block)
        return super().block(block)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if isinstance(stmt, tree.For):
            # The bounds may read memory, or a variable that the loop changes. The test needs their values.
            bounds = []
            for bound in (stmt.start, stmt.stop):
                if type(bound) is not tree.Constant:
                    yield tree.Assign(stmt.location, held := self.temporary(bound.type), self.expression(bound))
                    bound = held
                bounds.append(bound)
            stmt = replace(stmt, start=bounds[0], stop=bounds[1])
        is_loop = isinstance(stmt, tree.For | tree.While)
        yield from (is_loop and self._versions((stmt,), _LONGEST_LOOP, 1)) or (self.rebuilt(stmt),)

    def _versions(self, region: Block, longest: int, fewest: int) -> Block | None:
        effects, _, size = summarise(region)
        # Invocations that meet must run the same copy.
        if effects.whole_groups or size > longest or not (effects.reads or effects.writes):
            return None
        unchecked = _Unchecked(self, region)
        fast = unchecked.block(region)
        if unchecked.count < fewest:
            return None
        holds = reduce(Term.__and__, unchecked.tests).apply(p.fast_path)
        # A loop inside may have checks that only it can hoist.
        fast = tuple(map(self.rebuilt, fast))
        return (tree.If(region[0].location, holds.expr, fast, Callees(self).block(region)),)


class Callees(Rewriter):
    """Changes nothing but the functions that are called."""

    def __init__(self, outer: Rewriter) -> None:
        super().__init__()
        self._outer = outer

    def function(self, function: Function) -> Function:
        return self._outer.function(function)


class _Unchecked(Rewriter):
    """Drops each check of an index whose span is known, and collects the `tests` that stand for them."""

    def __init__(self, hoist: _Hoist, region: Block) -> None:
        super().__init__()
        self._hoist, self._spans = hoist, Spans(assigned(*region))
        self.tests: list[Term] = []
        # Of those checks, the ones that LLVM is unlikely to remove by itself.
        self.count = 0

    def concerns(self, function: Function) -> bool:
        return False

    def expression(self, expr: Expr) -> Expr:
        if type(expr) is not tree.Checked:
            return self.rebuilt(expr)
        if type(expr.length) is tree.Constant and self._hoist.ranges.is_below(
            expr.index, int(expr.length.value)
        ):
            return convert(self.expression(expr.index), U32)
        span, length = self._spans.of(expr.index), self._spans.fixed(expr.length)
        if span is None or length is None:
            return self.rebuilt(expr)
        self.tests += span.lies_below(length)
        is_own = isinstance(expr.length, tree.Length) and not has_shape(expr.length.buffer)
        if not is_own or span.above is not None or span.below is not None or not _is_thread(span.first.expr):
            self.count += 1
        return convert(self.expression(expr.index), U32)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        spans, changed = self._spans, assigned(stmt)
        new: Stmt
        match stmt:
            case tree.Assign(place=tree.Local(variable=variable)):
                new = self.rebuilt(stmt)
                spans.assign(variable, stmt.value)
                return (new,)
            case tree.If():
                condition = self.expression(stmt.condition)
                new = tree.If(stmt.location, condition, self._inner(stmt.then), self._inner(stmt.otherwise))
            case tree.For():
                start, stop, span = self.expression(stmt.start), self.expression(stmt.stop), spans.count(stmt)
                spans.forget(changed)
                spans.note(stmt.variable, span)
                new = tree.For(stmt.location, stmt.variable, start, stop, self._inner(stmt.body))
            case tree.While():
                spans.forget(changed)
                new = tree.While(stmt.location, self.expression(stmt.condition), self._inner(stmt.body))
            case _:
                # Any block that it holds may run at any time.
                spans.forget(changed)
                new = self.rebuilt(stmt)
        spans.forget(changed)
        return (new,)

    def _inner(self, block: Block) -> Block:
        before = dict(self._spans.known)
        new = self.block(block)
        self._spans.known = before
        return new


def _is_thread(expr: Expr) -> bool:
    match expr:
        case tree.Convert(operand=tree.Part(base=tree.Position(which="thread"), index=0)):
            return True
    return False
