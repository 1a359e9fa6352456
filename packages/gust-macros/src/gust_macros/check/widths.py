"""What is known about widths that the text does not state.

A function is checked again until a check finds nothing wider than it assumed, so each pass has one type for
each variable. `docs/language.md` has the rules.
"""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from gust_macros.check.values import Value
from gust_macros.diagnostics import Refusal
from gust_macros.tree import Expr, Length, Local, Part, Position, Variable
from gust_macros.types import I32, Type

T = TypeVar("T")
Operations: TypeAlias = frozenset[ast.AST]


@dataclass
class Rules:
    """For a whole kernel. With `are_narrow`, an unstated width is always 32 bits, as in the first release.

    `widened` says that this kernel has met something for which the two differ.
    """

    is_double: bool = False
    are_narrow: bool = False
    widened: bool = False


class BecomesDouble(Exception):
    """The kernel has met an f64, so what was checked until then must be checked again."""


@dataclass
class Findings:
    """What the earlier checks of one function found. `wide` holds the operations to do in 64 bits."""

    variables: dict[str, Type] = field(default_factory=dict)
    result: Type | None = None
    wide: set[ast.AST] = field(default_factory=set)
    are_settled: bool = True

    def widen(self, operations: Operations) -> None:
        if not operations <= self.wide:
            self.wide |= operations
            self.are_settled = False


def until_settled(check: Callable[[Findings], T]) -> T:
    """A refusal may be due to a type that has since proved too narrow."""
    findings = Findings()
    while True:
        findings.are_settled = True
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

    def operations(self, value: Value) -> Operations | None:
        """None if it is no such value."""
        if not isinstance(value, Expr):
            return None
        if type(value) is Length or (type(value) is Part and type(value.base) is Position):
            return frozenset()
        return self._operations.get(value.variable if type(value) is Local else value)

    def add(self, count: Expr | Variable, operations: Operations = frozenset()) -> None:
        if count.type == I32:
            self._operations[count] = self._operations.get(count, frozenset()) | operations
            if count in self._wanted:
                self._findings.widen(operations)

    def derive(self, result: Expr, operands: Iterable[Value], may_wrap_at: ast.AST | None = None) -> None:
        found = [operations for each in operands if (operations := self.operations(each)) is not None]
        if found and type(result) is not Local:
            self.add(result, frozenset([may_wrap_at] if may_wrap_at else ()).union(*found))

    def want_wide(self, value: Expr) -> None:
        if (operations := self.operations(value)) is not None:
            self._findings.widen(operations)
            if type(value) is Local:
                self._wanted.add(value.variable)
