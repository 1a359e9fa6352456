"""Collects the statements of one generated function, and keeps numbers within their types."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from gust._twin.memory import WIDEST
from gust._twin.syntax import assign, at, constant, item, name
from gust._twin.unit import Unit, scratch_name
from gust_macros.types import Scalar


class Writer:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.lineno = 0
        self._block: list[ast.stmt] = []
        self._temporaries = 0

    def begin(self, lineno: int) -> None:
        """Starts one of the user's statements. No temporary outlives the one before."""
        self.lineno, self._temporaries = lineno, 0

    def emit(self, *statements: ast.stmt) -> None:
        """A statement that has no line yet goes on the present one."""
        self._block.extend(s if hasattr(s, "lineno") else at(self.lineno, s) for s in statements)

    @contextmanager
    def nested(self) -> Iterator[list[ast.stmt]]:
        """Diverts what is emitted into a new block."""
        outer, lineno = self._block, self.lineno
        self._block = []
        yield self._block
        self._block, self.lineno = outer, lineno

    def temporary(self) -> ast.expr:
        self._temporaries += 1
        return name(f".{self._temporaries}")

    def once(self, value: ast.expr) -> ast.expr:
        """An expression for the value that is cheap to repeat."""
        if isinstance(value, ast.Name | ast.Constant):
            return value
        temporary = self.temporary()
        self.emit(assign(temporary, value))
        return temporary

    def through_memory(self, value: ast.expr, stored: Scalar, loaded: Scalar) -> ast.expr:
        cell = constant(self.unit.scratch_cell() * WIDEST // stored.size)
        self.emit(assign(item(name(scratch_name(stored.code)), cell), value))
        return item(name(scratch_name(loaded.code)), cell)

    def fit(self, value: ast.expr, to: Scalar) -> ast.expr:
        """Rounds a float or wraps an integer."""
        if to.kind == "bool":
            return value
        if to.kind == "float":
            # A store and a load are the quickest way to round in Python, and overflow to infinity.
            return self.through_memory(value, to, to)
        mask, half = constant((1 << to.bits) - 1), constant(1 << to.bits - 1)
        if to.kind == "uint":
            return ast.BinOp(value, ast.BitAnd(), mask)
        return ast.BinOp(ast.BinOp(ast.BinOp(value, ast.Add(), half), ast.BitAnd(), mask), ast.Sub(), half)
