"""Polynomials with integer coefficients, over what an index is made of."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gust_macros.tree import Expr


@dataclass(frozen=True, eq=False)
class Symbol:
    """An integer. It runs from 0 to `last` if that is known, unless it is `fixed`.

    - `fixed`: the same in all invocations, all the time. `expr` may give it, in the entry function.
    - `position`: the invocation's place along `axis`, or the quotient or the remainder of the symbol `whole`.
    - `counter`: the number of a loop's round.
    """

    number: int
    kind: Literal["fixed", "position", "counter"]
    last: "Polynomial | None" = None
    expr: Expr | None = None
    axis: int = 0
    whole: "tuple[Symbol, Polynomial] | None" = None


Monomial: TypeAlias = tuple[Symbol, ...]


@dataclass(frozen=True)
class Polynomial:
    terms: frozenset[tuple[Monomial, int]] = frozenset()

    @staticmethod
    def of(value: "int | Symbol") -> "Polynomial":
        return summed([((value,), 1) if isinstance(value, Symbol) else ((), value)])

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return summed([*self.terms, *other.terms])

    def __neg__(self) -> "Polynomial":
        return summed((monomial, -factor) for monomial, factor in self.terms)

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + -other

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        return summed(
            (tuple(sorted(a + b, key=lambda symbol: symbol.number)), m * n)
            for a, m in self.terms
            for b, n in other.terms
        )

    @property
    def symbols(self) -> Iterator[Symbol]:
        return (symbol for monomial, _ in self.terms for symbol in monomial)

    @property
    def is_fixed(self) -> bool:
        return all(symbol.kind == "fixed" for symbol in self.symbols)

    @property
    def number(self) -> int | None:
        """Its value, if it has no symbol."""
        return None if any(self.symbols) else sum(factor for _, factor in self.terms)

    @property
    def symbol(self) -> Symbol | None:
        """The symbol that it equals, if there is one."""
        symbol = next(self.symbols, None)
        return symbol if self.terms == {((symbol,), 1)} else None

    def linear(self) -> "dict[Symbol | None, Polynomial] | None":
        """The factor of each symbol that varies, and the rest under None, unless two such are multiplied."""
        found: dict[Symbol | None, Polynomial] = {None: ZERO}
        for monomial, factor in self.terms:
            varying = [symbol for symbol in monomial if symbol.kind != "fixed"]
            if len(varying) > 1:
                return None
            key = varying[0] if varying else None
            rest = tuple(symbol for symbol in monomial if symbol is not key)
            found[key] = summed([*found.get(key, ZERO).terms, (rest, factor)])
        return found


def summed(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    factors: dict[Monomial, int] = {}
    for monomial, factor in terms:
        factors[monomial] = factors.get(monomial, 0) + factor
    return Polynomial(frozenset(term for term in factors.items() if term[1]))


ZERO, ONE = Polynomial(), Polynomial.of(1)
