"""Numbers that a page works out: a table of expressions, in which equal ones have one index."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

Bounds: TypeAlias = tuple[float, float]
# A polynomial has a coefficient for each product of formulas. The empty product is its constant.
Terms: TypeAlias = dict[tuple[int, ...], int]
# A formula that is true or false, and whether the question was its negation.
Question: TypeAlias = tuple[int, bool]

ANY: Bounds = (-math.inf, math.inf)
# A node is its operation, a detail such as a name or a constant, and its operands. These two have none.
VARIABLES = ("input", "read")


class Formulas:
    """Integers are kept as polynomials, so that `4 * n // 4` is `n`, and most questions answer themselves."""

    def __init__(self) -> None:
        self.nodes: list[tuple[Any, ...]] = []
        self.bounds: list[Bounds] = []
        self.is_integer: list[bool] = []
        self._indices: dict[tuple[Any, ...], int] = {}

    def node(self, name: str, detail: object, *operands: int, integer: bool, bounds: Bounds = ANY) -> int:
        node = name, detail, *operands
        if (index := self._indices.get(node)) is None:
            index = self._indices[node] = len(self.nodes)
            self.nodes.append(node)
            self.bounds.append(bounds)
            self.is_integer.append(integer)
        return index

    def number(self, value: float) -> int:
        if isinstance(value, int):
            return self.polynomial({(): int(value)})
        return self.node("number", repr(float(value)), integer=False)

    def constant(self, index: int) -> int | None:
        low, high = self.bounds[index]
        return int(low) if low == high and self.is_integer[index] else None

    def operands(self, index: int) -> Iterator[int]:
        name, detail, *operands = self.nodes[index]
        yield from (each for product, _ in detail for each in product) if name == "sum" else operands

    def variables(self, index: int) -> set[int]:
        found, waiting = set[int](), [index]
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                waiting += self.operands(each)
        return {each for each in found if self.nodes[each][0] in VARIABLES}

    def terms(self, index: int) -> Terms:
        name, detail, *_ = self.nodes[index]
        return dict(detail) if name == "sum" else {(index,): 1}

    def polynomial(self, terms: Terms) -> int:
        kept = tuple(sorted(term for term in terms.items() if term[1]))
        if len(kept) == 1 and kept[0][1] == 1 and len(kept[0][0]) == 1:
            return kept[0][0][0]
        if (index := self._indices.get(("sum", kept))) is not None:
            return index
        low = high = 0  # type: float
        for product, coefficient in kept:
            own: Bounds = coefficient, coefficient
            for factor in product:
                corners = [a * b if a and b else 0 for a in own for b in self.bounds[factor]]
                own = min(corners), max(corners)
            low, high = low + own[0], high + own[1]
        return self.node("sum", kept, integer=True, bounds=(low, high))

    def add(self, a: int, b: int, sign: int = 1) -> int:
        terms = self.terms(a)
        for product, coefficient in self.terms(b).items():
            terms[product] = terms.get(product, 0) + sign * coefficient
        return self.polynomial(terms)

    def subtract(self, a: int, b: int) -> int:
        return self.add(a, b, -1)

    def multiply(self, a: int, b: int) -> int:
        terms: Terms = {}
        for ours, first in self.terms(a).items():
            for theirs, second in self.terms(b).items():
                product = tuple(sorted(ours + theirs))
                terms[product] = terms.get(product, 0) + first * second
        return self.polynomial(terms)

    def floor_divide(self, a: int, b: int) -> int:
        """The divisor is not zero."""
        terms, (low, high) = self.terms(a), self.bounds[a]
        if (divisor := self.constant(b)) is None:
            if (quotient := self._exact_quotient(terms, self.terms(b))) is not None:
                return quotient
            most = max(-low, high)
            least, most = (min(low, 0), max(high, 0)) if self.bounds[b][0] >= 0 else (-most, most)
            return self.node("floor_divide", None, a, b, integer=True, bounds=(least, most))
        if divisor < 0:
            return self.floor_divide(self.subtract(self.number(0), a), self.number(-divisor))
        whole = self.polynomial({key: each // divisor for key, each in terms.items() if not each % divisor})
        terms = {key: each for key, each in terms.items() if each % divisor}
        common = math.gcd(divisor, *(each for key, each in terms.items() if key))
        rest, divisor = self.polynomial({key: each // common for key, each in terms.items()}), divisor // common
        low, high = (end // divisor if abs(end) < math.inf else end for end in self.bounds[rest])
        if divisor > 1 and low == high:
            rest = self.number(int(low))
        elif divisor > 1:
            rest = self.node("floor_divide", None, rest, self.number(divisor), integer=True, bounds=(low, high))
        return self.add(whole, rest)

    def _exact_quotient(self, terms: Terms, divisor: Terms) -> int | None:
        if len(divisor) != 1:
            return None
        ((factors, scale),) = divisor.items()
        found: Terms = {}
        for product, coefficient in terms.items():
            if coefficient % scale or any(product.count(each) < factors.count(each) for each in factors):
                return None
            rest = list(product)
            for each in factors:
                rest.remove(each)
            found[tuple(rest)] = coefficient // scale
        return self.polynomial(found)

    def remainder(self, a: int, b: int) -> int:
        difference = self.subtract(a, self.multiply(self.floor_divide(a, b), b))
        if self.constant(difference) is not None:
            return difference
        low, high = self.bounds[b]
        return self.node("remainder", None, a, b, integer=True, bounds=(min(low + 1, 0), max(high - 1, 0)))

    def minimum(self, a: int, b: int) -> int:
        return self._extreme("minimum", a, b)

    def maximum(self, a: int, b: int) -> int:
        return self._extreme("maximum", a, b)

    def _extreme(self, name: str, a: int, b: int) -> int:
        low, high = self.bounds[self.subtract(a, b)]
        if high <= 0 or low >= 0:
            return a if (high <= 0) == (name == "minimum") else b
        low, high = map(min if name == "minimum" else max, self.bounds[a], self.bounds[b])
        return self.node(name, None, a, b, integer=True, bounds=(low, high))

    def is_negative(self, index: int) -> Question | bool:
        low, high = self.bounds[index]
        if high < 0 or low >= 0:
            return high < 0
        terms, scale = self._normal(index)
        if scale < 0:  # p < 0 unless -p - 1 < 0
            terms[()] = terms.get((), 0) + 1
        return self._question("is_negative", terms, scale), scale < 0

    def is_zero(self, index: int) -> Question | bool:
        low, high = self.bounds[index]
        if low > 0 or high < 0 or low == high:
            return low == high == 0
        terms, scale = self._normal(index)
        return False if terms.get((), 0) % scale else (self._question("is_zero", terms, scale), False)

    def _normal(self, index: int) -> tuple[Terms, int]:
        """Also what to divide by, so that one question has one form."""
        terms = self.terms(index)
        coefficients = [each for product, each in sorted(terms.items()) if product]
        return terms, math.gcd(*coefficients) * (1 if coefficients[0] > 0 else -1)

    def _question(self, name: str, terms: Terms, scale: int) -> int:
        scaled = self.polynomial({product: each // scale for product, each in terms.items()})
        return self.node(name, None, scaled, integer=False)
