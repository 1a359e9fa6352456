"""What the passes that share out a loop's rounds have in common: each lane's own totals, and how two join."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.analysis.rounds import Total
from gust_macros.tree import Assign, Block, Expr, Function, Local, Location, Memory, Stmt, Variable
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import Type, Vector

_JOINS = {"add": p.add, "mul": p.multiply, "and": p.bit_and, "or": p.bit_or, "xor": p.bit_xor}
# The other operations do not mind if every lane begins with the variable's own value. -0.0 changes no sum.
_IDENTITIES = {"add": -0.0, "mul": 1, "xor": 0}


class PartialTotals:
    """New variables for all that a loop changes. Only they differ between lanes."""

    def __init__(self, loop: tree.For, totals: Sequence[Total], rewriter: Rewriter) -> None:
        self._loop, self._totals, self._rewriter = loop, totals, rewriter
        variables = sorted(assigned(loop), key=lambda variable: variable.name)
        self._own: dict[Variable | Memory, Local] = {each: rewriter.temporary(each.type) for each in variables}
        for total in totals:
            if isinstance(total.place, tree.Element):
                self._own[total.place.memory] = rewriter.temporary(total.place.type)
        self.counter = self._own[loop.variable]
        self.values = [value for total in totals for value in self.of(total)]

    def of(self, total: Total) -> list[Term]:
        """One for each of `places_of(total)`."""
        return [Term(self._own[_name(place)]) for place in places_of(total)]

    def beginning(self, lane: Term) -> Iterator[Stmt]:
        for total in self._totals:
            first = Term(total.place)
            if total.operation in _IDENTITIES:
                first = lane.equals(0).choose(first, _filled(first.type, _IDENTITIES[total.operation]))
            for own, value in zip(self.of(total), (first.expr, total.where), strict=False):
                assert value is not None
                yield Assign(self._loop.location, own.expr, value)

    def ending(self) -> Iterator[Assign]:
        """Once they are the whole totals."""
        for place, value in zip(chain(*map(places_of, self._totals)), self.values, strict=True):
            yield Assign(self._loop.location, place, value.expr)

    def body(self) -> Block:
        return _Renamed(self._own, self._rewriter).block(self._loop.body)


def places_of(total: Total) -> list[Local | tree.Element]:
    return [total.place, total.where] if total.where else [total.place]


def joining(at: Location, total: Total, ours: Sequence[Term], theirs: Sequence[Term]) -> Stmt:
    """Leaves the result in `ours`."""
    if not total.where:
        return Assign(at, ours[0].expr, _join(total, ours[0], theirs[0]).expr)
    is_tied = ~_beats(total, ours[0], theirs[0]) & (theirs[1] < ours[1])
    wins = _beats(total, theirs[0], ours[0]) | is_tied
    stores = (Assign(at, own.expr, other.expr) for own, other in zip(ours, theirs, strict=True))
    return tree.If(at, wins.expr, tuple(stores), ())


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
