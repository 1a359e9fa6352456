"""What is known of how a value differs between invocations, and of which invocations reach a statement."""

import math
from dataclasses import dataclass, field, replace
from functools import reduce

from gust_macros.analysis.polynomials import Polynomial, Symbol


@dataclass(frozen=True)
class Guard:
    """The conditions under which a statement runs. Bounds such as `0 < i < n` leave it to many neighbours.

    - `selects`: one may pick out a single invocation, or a pattern of them, by its position.
    - `filters`: one depends on the invocation's data.
    - `skips_first`: one may leave out position 0. `limit` is a constant that some position stays below.
    - `pins`: the axes on which the position equals a fixed value.
    - `sides`: the branches taken by conditions that are the same in all invocations.
    """

    selects: bool = False
    filters: bool = False
    skips_first: bool = False
    limit: float = math.inf
    pins: frozenset[tuple[int, Polynomial]] = frozenset()
    sides: frozenset[tuple[object, bool]] = frozenset()

    def __and__(self, other: "Guard") -> "Guard":
        either = self | other
        limit = min(self.limit, other.limit)
        return replace(either, limit=limit, pins=self.pins | other.pins, sides=self.sides | other.sides)

    def __or__(self, other: "Guard") -> "Guard":
        return Guard(
            self.selects or other.selects,
            self.filters or other.filters,
            self.skips_first or other.skips_first,
            max(self.limit, other.limit),
            self.pins & other.pins,
            self.sides & other.sides,
        )

    def excludes(self, other: "Guard") -> bool:
        return any((branch, not side) in other.sides for branch, side in self.sides)


@dataclass(frozen=True)
class Variation:
    """`exact` is an integer's value, and `near` what it would be if it were not clamped or wrapped.

    It is computed from the symbols in `positions`, and from data that was read at places on the axes `through`.
    If it `is_opaque`, it may differ between any two invocations. A bool may have the `guards` under which it is
    false and true, and an aggregate its `parts`.
    """

    exact: Polynomial | None = None
    positions: frozenset[Symbol] = frozenset()
    through: frozenset[int] = frozenset()
    is_opaque: bool = False
    near: Polynomial | None = None
    guards: tuple[Guard, Guard] | None = None
    parts: tuple["Variation", ...] = field(default=())

    @property
    def axes(self) -> frozenset[int]:
        return self.through.union(symbol.axis for symbol in self.positions)

    @property
    def varies(self) -> bool:
        return bool(self.positions or self.through or self.is_opaque)

    def guard(self, truth: bool) -> Guard:
        if self.guards:
            return self.guards[truth]
        return Guard(selects=bool(self.positions) or self.is_opaque, filters=bool(self.through))


UNIFORM, OPAQUE = Variation(), Variation(is_opaque=True)


def mixed(*values: Variation) -> Variation:
    """Of any value that is computed from these."""
    return reduce(_mix, values, UNIFORM)


def _mix(a: Variation, b: Variation) -> Variation:
    if not b.varies:
        return a
    return Variation(None, a.positions | b.positions, a.through | b.through, a.is_opaque or b.is_opaque)


def chosen(test: Variation, a: Variation, b: Variation) -> Variation:
    """Of a value that is one of two. Edges are often handled so: `i - 1 if i > 0 else 0`."""
    if a == b and (a.exact or a is b):
        return a
    nears = [each.near or each.exact for each in (a, b) if each.positions]
    near = next((each for each in nears if each and not each.symbol), None)
    return replace(mixed(test, a, b), near=near)
