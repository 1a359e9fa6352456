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

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.analysis.rounds import Total
from gust_macros.tree import Assign, Expr, Function, Kernel, Local, Location, Memory, Stmt, Variable
from gust_macros.tree.build import scalar
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, U32, U64, Scalar, Type, Vector

# Fewer rounds than this are over before the lanes' totals could be joined.
_FEWEST = 8
_JOINS = {"add": p.add, "mul": p.multiply, "and": p.bit_and, "or": p.bit_or, "xor": p.bit_xor}
# The other operations do not mind if every lane begins with the variable's own value. -0.0 changes no sum.
_IDENTITIES = {"add": -0.0, "mul": 1, "xor": 0}
_LANE = Term(tree.Lane(I32, "lane"))


def spread(kernel: Kernel, loops: Mapping[Stmt, Sequence[Total]], lanes: int) -> Kernel:
    """`loops` comes from `analysis.rows`, and `lanes` is a power of two."""
    return replace(_Spread(loops, lanes).kernel(kernel), per_invocation=lanes)


class _Renamed(Rewriter):
    def __init__(self, names: Mapping[Variable | Memory, Local], outer: Rewriter) -> None:
        super().__init__()
        self._names, self._outer = names, outer

    def function(self, function: Function) -> Function:
        return self._outer.function(function)

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, Local | tree.Element) and (name := _name(expr)) in self._names:
            return self._names[name]
        return self.rebuilt(expr)


def _name(place: Local | tree.Element) -> Variable | Memory:
    return place.variable if isinstance(place, Local) else place.memory


class _Spread(Rewriter):
    def __init__(self, loops: Mapping[Stmt, Sequence[Total]], lanes: int) -> None:
        super().__init__()
        self._loops, self._lanes = loops, lanes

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
        is_long = (start < stop) & (count >= _FEWEST)
        yield tree.If(at, is_long.expr, tuple(self._shared(stmt, start, count)), (plain,))

    def _shared(self, loop: tree.For, start: Term, count: Term) -> Iterator[Stmt]:
        """New variables differ between lanes, so that the function's own never do."""
        at, totals = loop.location, self._loops[loop]
        places = [place for total in totals for place in (total.place, total.where) if place]
        variables = sorted(assigned(loop), key=lambda variable: variable.name)
        own: dict[Variable | Memory, Local] = {each: self.temporary(each.type) for each in variables}
        own |= {each.memory: self.temporary(each.type) for each in places if isinstance(each, tree.Element)}
        for total in totals:
            first = Term(total.place)
            if total.operation in _IDENTITIES:
                first = _LANE.equals(0).choose(first, _filled(first.type, _IDENTITIES[total.operation]))
            yield Assign(at, own[_name(total.place)], first.expr)
            if total.where:
                yield Assign(at, own[total.where.variable], total.where)
        yield from self._rounds(loop, start, count, own)
        for total in totals:
            yield from self._joined(
                at, total, [Term(own[_name(each)]) for each in (total.place, total.where) if each]
            )
        for place in places:
            yield from self._from_lane(at, place, Term(own[_name(place)]), make(I32, 0))

    def _rounds(
        self, loop: tree.For, start: Term, count: Term, own: Mapping[Variable | Memory, Local]
    ) -> Iterator[Stmt]:
        at, of, body = loop.location, loop.variable.type, _Renamed(own, self).block(loop.body)
        assert isinstance(of, Scalar)
        number, whole = Term(self.temporary(count.type)), count >> self._lanes.bit_length() - 1
        counter = Assign(at, own[loop.variable], (start + (number * self._lanes).to(of) + _LANE.to(of)).expr)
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
            if total.where:
                is_tied = ~_beats(total, ours[0], theirs[0]) & (theirs[1] < ours[1])
                wins = _beats(total, theirs[0], ours[0]) | is_tied
                stores = (Assign(at, own.expr, other.expr) for own, other in zip(ours, theirs, strict=True))
                yield tree.If(at, wins.expr, tuple(stores), ())
            else:
                yield Assign(at, ours[0].expr, _join(total, ours[0], theirs[0]).expr)

    def _from_lane(self, at: Location, target: Expr, value: Term, lane: Term) -> Iterator[Stmt]:
        parts = [value[k] for k in range(value.type.count)] if isinstance(value.type, Vector) else [value]
        found = [Term(self.temporary(part.type)) for part in parts]
        for result, part in zip(found, parts, strict=True):
            yield tree.Subgroup(at, result.variable, "shuffle", (part.expr, lane.expr))
        yield Assign(
            at, target, (make(value.type, *found) if isinstance(value.type, Vector) else found[0]).expr
        )


def _filled(of: Type, number: float) -> Term:
    return make(of, *[number] * of.count) if isinstance(of, Vector) else make(of, number)


def _beats(total: Total, a: Term, b: Term) -> Term:
    is_better = a > b if total.operation == "max" else a < b
    return is_better | a.differs_from(a) & b.equals(b) if total.nan_wins else is_better


def _join(total: Total, a: Term, b: Term) -> Term:
    if isinstance(a.type, Vector):
        return make(a.type, *(_join(total, a[k], b[k]) for k in range(a.type.count)))
    return (
        a.apply(_JOINS[total.operation], b) if total.operation in _JOINS else _beats(total, b, a).choose(b, a)
    )
