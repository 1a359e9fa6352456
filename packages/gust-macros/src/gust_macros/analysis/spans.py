"""Bounds on an index that can be computed before the statements that use it.

Unlike those of `ranges`, they are expressions: over lengths, positions and variables that do not change there.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.tree import Expr, Variable
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, U32, U64

_PURE = (
    *(tree.Constant, tree.Zero, tree.Position, tree.Lane, tree.Length, tree.Extent),
    *(tree.Part, tree.Construct, tree.Splat, tree.Apply, tree.Convert, tree.Bitcast),
)
# Substitution can double an expression at each step.
_MOST_NODES = 120
# A reach stops here, so that sums and products of them never wrap. It is past every length.
_FAR = 1 << 32


class Span(NamedTuple):
    """Modulo 2**32, an integer is `first` + d, where -`below` <= d <= `above`. Those two are u64s."""

    first: Term
    below: Term | None = None
    above: Term | None = None

    def lies_below(self, length: Term) -> list[Term]:
        """Conditions under which every such integer, as a u32, is less than `length`."""
        if self.below is None and self.above is None:
            return [self.first < length.to(U32)]
        first = self.first.to(U64)
        tests = [(first if self.above is None else first + self.above) < length.to(U32).to(U64)]
        return tests if self.below is None else [*tests, self.below <= first]


def _sum(a: Term | None, b: Term | None) -> Term | None:
    return b if a is None else a if b is None else a + b


def _scaled(reach: Term | None, factor: Term) -> Term | None:
    if reach is None:
        return None
    return (reach.apply(p.minimum, _FAR) * factor.to(U64)).apply(p.minimum, _FAR)


def _between(low: Term, high: Term) -> Span:
    """Of two integers of one type. If `high` is the less, the span reaches past every length."""
    first = low.to(U32)
    return Span(first, above=(low <= high).choose((high.to(U32) - first).to(U64), _FAR))


def _is_small(*terms: Term | None) -> bool:
    nodes = tree.walk(*(each.expr for each in terms if each is not None))
    return next(islice(nodes, _MOST_NODES, None), None) is None


class Spans:
    """Follows a region in order. `changing` holds the variables that it assigns."""

    def __init__(self, changing: set[Variable]) -> None:
        self._changing = changing
        # What is known of those at this point: a value that can be computed before the region, or a span.
        self.known: dict[Variable, Expr | Span] = {}

    def forget(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            self.known.pop(variable, None)

    def assign(self, variable: Variable, value: Expr) -> None:
        fixed = self.fixed(value)
        self.note(variable, self.of(value) if fixed is None else fixed.expr)

    def count(self, loop: tree.For) -> Span | None:
        """Of the loop's variable, as its body begins."""
        start, stop = self.fixed(loop.start), self.fixed(loop.stop)
        if start is None or stop is None:
            return None
        # Any span will do for a loop that does not run.
        return Span(start.to(U32), above=(stop - start - 1).to(U32).to(U64))

    def note(self, variable: Variable, found: Expr | Span | None) -> None:
        if found is None:
            self.forget([variable])
        else:
            self.known[variable] = found

    def fixed(self, expr: Expr) -> Term | None:
        """The same value, as an expression for the start of the region that cannot fail."""
        # Floats may round another way in another place.
        if not all(self._is_fixed(node) and not _has_floats(node) for node in tree.walk(expr)):
            return None
        term = Term(_Substitution(self.known).expression(expr))
        return term if _is_small(term) else None

    def _is_fixed(self, node: Expr | tree.Stmt) -> bool:
        if type(node) is tree.Local:
            return node.variable not in self._changing or isinstance(self.known.get(node.variable), Expr)
        if type(node) is tree.Element:
            return not node.indices  # A uniform.
        return type(node) in _PURE or _builtin(node) in ("floordiv", "mod", "clamp")

    def of(self, expr: Expr) -> Span | None:
        if expr.type not in (I32, U32):
            return None
        if (fixed := self.fixed(expr)) is not None:
            return Span(fixed.to(U32))
        span = self._varying(expr)
        return span if span is not None and _is_small(*span) else None

    def _varying(self, expr: Expr) -> Span | None:
        match expr:
            case tree.Local() if isinstance(span := self.known.get(expr.variable), Span):
                return span
            case tree.Convert():
                return self.of(expr.operand)
            case tree.Apply(primitive=p.add | p.subtract, operands=(left, right)):
                if (a := self.of(left)) is None or (b := self.of(right)) is None:
                    return None
                if expr.primitive is p.add:
                    return Span(a.first + b.first, _sum(a.below, b.below), _sum(a.above, b.above))
                return Span(a.first - b.first, _sum(a.below, b.above), _sum(a.above, b.below))
            case tree.Apply(primitive=p.multiply, operands=(left, right)):
                return self._product(left, right) or self._product(right, left)
            case tree.Apply(primitive=p.bit_and, operands=(_, mask)):
                return self._up_to(mask, 0)
            case tree.Apply(primitive=p.remainder, operands=(_, divisor)):
                return self._up_to(divisor, 1)
            case tree.Call(arguments=(_, divisor)) if _builtin(expr) == "mod":
                return self._up_to(divisor, 1)
            case tree.Call(arguments=(_, low, high)) if _builtin(expr) == "clamp":
                return self._clamped(low, high)
            case tree.Apply(primitive=p.minimum, operands=(tree.Apply(primitive=p.maximum) as inner, high)):
                return self._clamped(inner.operands[1], high) or self._clamped(inner.operands[0], high)
            case tree.Apply(primitive=p.maximum, operands=(tree.Apply(primitive=p.minimum) as inner, low)):
                return self._clamped(low, inner.operands[1]) or self._clamped(low, inner.operands[0])
            case tree.Apply(primitive=p.maximum, operands=(low, tree.Apply(primitive=p.minimum) as inner)):
                return self._clamped(low, inner.operands[1]) or self._clamped(low, inner.operands[0])
        return None

    def _product(self, varying: Expr, other: Expr) -> Span | None:
        if (factor := self.fixed(other)) is None or (span := self.of(varying)) is None:
            return None
        size = factor.to(U32)
        return Span(span.first * size, _scaled(span.below, size), _scaled(span.above, size))

    def _up_to(self, bound: Expr, less: int) -> Span | None:
        """From zero to `bound - less`."""
        if (fixed := self.fixed(bound)) is None:
            return None
        return Span(make(U32, 0), above=(fixed >= less).choose((fixed - less).to(U32).to(U64), _FAR))

    def _clamped(self, low: Expr, high: Expr) -> Span | None:
        if (least := self.fixed(low)) is None or (most := self.fixed(high)) is None:
            return None
        return _between(least, most)


def _has_floats(node: Expr | tree.Stmt) -> bool:
    of = getattr(node, "type", None)
    return getattr(getattr(of, "element", of), "kind", None) == "float"


def _builtin(node: Expr | tree.Stmt) -> str | None:
    return node.function.builtin.name if isinstance(node, tree.Call) and node.function.builtin else None


class _Substitution(Rewriter):
    def __init__(self, known: dict[Variable, Expr | Span]) -> None:
        super().__init__()
        self._known = known

    def concerns(self, function: tree.Function) -> bool:
        return False

    def expression(self, expr: Expr) -> Expr:
        if type(expr) is tree.Local and isinstance(value := self._known.get(expr.variable), Expr):
            return value
        return self.rebuilt(expr)
