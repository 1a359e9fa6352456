"""What is known about widths that the text does not state.

A function is checked again until a check finds nothing wider than it assumed, so each pass has one type for
each variable. `docs/language.md` has the rules.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar

from gust_macros.check.onward import Onward, Path
from gust_macros.check.values import Value
from gust_macros.diagnostics import Refusal
from gust_macros.lengths import Lengths
from gust_macros.tree import (
    Apply,
    Conditional,
    Constant,
    Construct,
    Expr,
    Item,
    Length,
    Local,
    Part,
    Position,
    Variable,
    root,
)
from gust_macros.types import I32, Array, Tuple, Type

T = TypeVar("T")
Operations: TypeAlias = frozenset[ast.AST]


@dataclass
class Rules:
    """For a whole kernel. With `are_narrow`, an unstated width is always 32 bits, as in the first release.

    `widened` says that this kernel has met something for which the two differ. A kernel that `is_single` has
    one invocation, whose loops may count past 2**31, so its arithmetic on counts is done in 64 bits.
    """

    is_double: bool = False
    are_narrow: bool = False
    widened: bool = False
    is_single: bool = False
    lengths: Lengths = field(default_factory=Lengths)


class BecomesDouble(Exception):
    """The kernel has met an f64, so what was checked until then must be checked again."""


@dataclass
class Findings:
    """What the earlier checks of one function found. `wide` holds the operations to do in 64 bits."""

    variables: dict[str, Type] = field(default_factory=dict)
    result: Type | None = None
    wide: set[ast.AST] = field(default_factory=set)
    # For the present check: each variable that holds a copy, with its original and how that is spelled.
    originals: dict[str, tuple[Expr, Path]] = field(default_factory=dict)
    onward: Onward | None = None
    # The names that are assigned more than once and hold a view, and which of its numbers then differ.
    views: set[str] = field(default_factory=set)
    varying: set[tuple[str, int, int]] = field(default_factory=set)
    are_settled: bool = True

    def widen(self, operations: Operations) -> None:
        if not operations <= self.wide:
            self.wide |= operations
            self.are_settled = False


def until_settled(check: Callable[[Findings], T]) -> T:
    """A refusal may be due to a type that has since proved too narrow."""
    findings = Findings()
    while True:
        findings.are_settled, findings.originals = True, {}
        try:
            result = check(findings)
        except Refusal:
            if findings.are_settled:
                raise
        else:
            if findings.are_settled:
                return result


class Counts:
    """Follows the i32 values that are plain integers in Python: ids, lengths, literals and their arithmetic.

    For each it knows the operations on the way that may have wrapped. If the value then becomes a 64-bit one,
    those are done in 64 bits.
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._operations: dict[Expr | Variable, Operations] = {}
        # The variables that have become 64-bit values. A later store in a loop matters as much.
        self._wanted: set[Variable] = set()
        self._sources: dict[Variable, set[Variable]] = {}
        self._stated: set[Expr] = set()

    def operations(self, value: Value) -> Operations | None:
        """None if it is no such value."""
        if not isinstance(value, Expr) or not _holds_counts(value.type) or value in self._stated:
            return None
        if type(value) is Length or (type(value) is Part and type(value.base) is Position):
            return frozenset()
        if (known := self._operations.get(value.variable if type(value) is Local else value)) is not None:
            return known
        # The items of a tuple or an array are followed together.
        if isinstance(value, Part | Item):
            return self.operations(value.base)
        if isinstance(value, Construct):
            return self._of_any(value.operands)
        if not isinstance(value, Conditional):
            return None
        sides = value.then, value.otherwise
        return frozenset() if all(type(side) is Constant for side in sides) else self._of_any(sides)

    def is_assigned(self, value: Value) -> bool:
        """Whether it is read from a variable in which a count has been stored."""
        return isinstance(value, Expr) and any(each in self._sources for each in self._variables_in(value))

    def stated(self, value: Expr) -> Expr:
        """`i32(x)` says that x is meant to wrap, so it is no longer followed as a plain integer."""
        if self.operations(value) is not None:
            value = replace(value)
            self._stated.add(value)
        return value

    def _of_any(self, values: Iterable[Value]) -> Operations | None:
        found = [operations for each in values if (operations := self.operations(each)) is not None]
        return frozenset[ast.AST]().union(*found) if found else None

    def add(self, count: Expr | Variable, operations: Operations = frozenset()) -> None:
        if _holds_counts(count.type):
            self._operations[count] = self._operations.get(count, frozenset()) | operations
            if count in self._wanted:
                self._findings.widen(operations)

    def derive(self, result: Expr, operands: Iterable[Value], may_wrap_at: ast.AST | None = None) -> None:
        if (found := self._of_any(operands)) is not None:
            self.add_result(result, found | {may_wrap_at} if may_wrap_at else found)

    def add_result(self, result: Expr, operations: Operations) -> None:
        if type(result) is not Local:
            self.add(result, operations)
        elif result.variable.temporary:
            self.add(result.variable, operations)

    def want_wide(self, value: Expr) -> None:
        if (operations := self.operations(value)) is not None:
            self._findings.widen(operations)
            self._want(self._variables_in(value))

    def note_store(self, variable: Variable, value: Expr) -> None:
        """In a loop, the variables in the value may get operations after this, as in `a, b = b, a + b`."""
        sources = set(self._variables_in(value))
        self._sources.setdefault(variable, set()).update(sources)
        if variable in self._wanted:
            self._want(sources)

    def _want(self, variables: Iterable[Variable]) -> None:
        for variable in set(variables) - self._wanted:
            self._wanted.add(variable)
            self._findings.widen(self._operations.get(variable, frozenset()))
            self._want(self._sources.get(variable, ()))

    def _variables_in(self, value: Expr) -> Iterator[Variable]:
        """Those whose numbers it is made of, which leaves out indices and conditions."""
        if self.operations(value) is None:
            return
        if type(base := root(value)) is Local:
            yield base.variable
        elif isinstance(value, Apply | Construct | Conditional):
            for each in (value.then, value.otherwise) if isinstance(value, Conditional) else value.operands:
                yield from self._variables_in(each)


def _holds_counts(of: Type) -> bool:
    return isinstance(of, Tuple) or type(of) is Array or of == I32
