"""Gives each invocation a whole subgroup, whose lanes share the rounds of its loops along rows.

    for j in range(start, stop):          if stop - start < a few:
        total += a[i, j]                      the loop as it was
                                          else:
                                              own = total if lane == 0 else 0
                                              for j in range(start + lane, stop, lanes):
                                                  own += a[i, j]
                                              total = the lanes' sums, joined in a tree

Outside those loops, every lane does the same. The order of the joins depends on the number of lanes alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from gust_macros import tree
from gust_macros.analysis.rounds import Total
from gust_macros.passes.partial_totals import PartialTotals, joining
from gust_macros.tree import Assign, Expr, Function, Kernel, Location, Memory, Stmt
from gust_macros.tree.build import scalar
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, U32, U64, Scalar, Vector

# Fewer rounds than this are over before the lanes' totals could be joined.
_FEWEST = 8
# A vector load waits long for a scalar store just before it, so a recurrence ends with a plain round or more.
_LATEST = 1
_LANE = Term(tree.Lane(I32, "lane"))


def spread(kernel: Kernel, loops: Mapping[Stmt, Sequence[Total]], lanes: int) -> Kernel:
    """`loops` comes from `analysis.rows`, and `lanes` is a power of two."""
    return replace(_Spread(loops, lanes, kernel.entry.effects.writes).kernel(kernel), per_invocation=lanes)


class _Spread(Rewriter):
    def __init__(self, loops: Mapping[Stmt, Sequence[Total]], lanes: int, written: frozenset[Memory]) -> None:
        super().__init__()
        self._loops, self._lanes, self._written = loops, lanes, written

    def concerns(self, function: Function) -> bool:
        return function.effects.loops and not function.builtin

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if not isinstance(stmt, tree.For) or stmt not in self._loops:
            yield self.rebuilt(stmt)
            return
        at, unsigned = stmt.location, U32 if scalar(stmt.start).bits == 32 else U64
        start, stop, count = (Term(self.temporary(of)) for of in (stmt.start.type, stmt.stop.type, unsigned))
        yield Assign(at, start.expr, self.expression(stmt.start))
        yield Assign(at, stop.expr, self.expression(stmt.stop))
        yield Assign(at, count.expr, (stop.to(unsigned) - start.to(unsigned)).expr)
        plain = tree.For(at, stmt.variable, start.expr, stop.expr, self.block(stmt.body))
        if not self._is_recurrence(stmt):
            is_long = (start < stop) & (count >= _FEWEST)
            yield tree.If(at, is_long.expr, tuple(self._shared(stmt, start, count)), (plain,))
            return
        whole = Assign(at, count.expr, (count - _LATEST & ~make(unsigned, self._lanes - 1)).expr)
        rest = Assign(at, start.expr, (start + count.to(scalar(stmt.start))).expr)
        is_long = (start < stop) & (count >= self._lanes + _LATEST)
        yield tree.If(at, is_long.expr, (whole, *self._shared(stmt, start, count), rest), ())
        yield plain

    def _is_recurrence(self, loop: tree.For) -> bool:
        """Whether it only totals what the kernel has stored, as in a triangular solve."""
        nodes = list(tree.walk(*loop.body))
        stores = any(
            isinstance(each, Assign) and not isinstance(tree.root(each.place), tree.Local) for each in nodes
        )
        return not stores and any(
            isinstance(each, tree.Access) and each.memory in self._written for each in nodes
        )

    def _shared(self, loop: tree.For, start: Term, count: Term) -> Iterator[Stmt]:
        at, totals = loop.location, self._loops[loop]
        own = PartialTotals(loop, totals, self)
        yield from own.beginning(_LANE)
        yield from self._rounds(loop, start, count, own)
        for total in totals:
            yield from self._joined(at, total, own.of(total))
        for store in own.ending():
            yield from self._from_lane(at, store.place, Term(store.value), make(I32, 0))

    def _rounds(self, loop: tree.For, start: Term, count: Term, own: PartialTotals) -> Iterator[Stmt]:
        at, of, body = loop.location, loop.variable.type, own.body()
        assert isinstance(of, Scalar)
        number, whole = Term(self.temporary(count.type)), count >> self._lanes.bit_length() - 1
        counter = Assign(at, own.counter, (start + (number * self._lanes).to(of) + _LANE.to(of)).expr)
        yield tree.For(at, number.variable, make(count.type, 0).expr, whole.expr, (counter, *body))
        # The rest is a loop too, of one round at most, since the body may hold a `continue`.
        left = (count & self._lanes - 1).to(I32)
        last = tree.If(at, (left > _LANE).expr, (counter, *body), ())
        yield tree.For(at, number.variable, whole.expr, (whole + (left > 0).to(count.type)).expr, (last,))  # type: ignore[arg-type]

    def _joined(self, at: Location, total: Total, ours: Sequence[Term]) -> Iterator[Stmt]:
        """Leaves the whole total in the first lane."""
        theirs = [Term(self.temporary(each.type)) for each in ours]
        for step in reversed(range(self._lanes.bit_length() - 1)):
            for own, other in zip(ours, theirs, strict=True):
                yield from self._from_lane(at, other.expr, own, _LANE ^ 1 << step)
            yield joining(at, total, ours, theirs)

    def _from_lane(self, at: Location, target: Expr, value: Term, lane: Term) -> Iterator[Stmt]:
        parts = [value[k] for k in range(value.type.count)] if isinstance(value.type, Vector) else [value]
        found = [Term(self.temporary(part.type)) for part in parts]
        for result, part in zip(found, parts, strict=True):
            yield tree.Subgroup(at, result.variable, "shuffle", (part.expr, lane.expr))
        yield Assign(
            at, target, (make(value.type, *found) if isinstance(value.type, Vector) else found[0]).expr
        )
