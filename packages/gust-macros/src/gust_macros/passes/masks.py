"""Stores each buffer of bools as bytes, which is how NumPy and PyTorch lay out a mask."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from gust_macros.tree import Assign, Buffer, Element, Expr, Kernel, Memory, Stmt
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term
from gust_macros.types import BOOL, I32, U8

M = TypeVar("M", bound=Memory)


def masks_as_bytes(kernel: Kernel) -> Kernel:
    if not any(map(_is_mask, kernel.buffers)):
        return kernel
    # An artifact of the same kernel holds a word for each bool, so it must not be found.
    return replace(_Bytes().kernel(kernel), fingerprint=kernel.fingerprint.including("byte masks"))


def _is_mask(memory: Memory) -> bool:
    return isinstance(memory, Buffer) and memory.element == BOOL


class _Bytes(Rewriter):
    def new_memory(self, memory: M) -> M:
        return replace(memory, element=U8) if _is_mask(memory) else memory

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, Element) and _is_mask(expr.memory):
            return Term(self._byte(expr)).to(I32).differs_from(0).expr
        return self.rebuilt(expr)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if isinstance(stmt, Assign) and isinstance(stmt.place, Element) and _is_mask(stmt.place.memory):
            value = Term(self.expression(stmt.value)).to(I32).to(U8)
            return (replace(stmt, place=self._byte(stmt.place), value=value.expr),)
        return (self.rebuilt(stmt),)

    def _byte(self, element: Element) -> Element:
        return replace(self.rebuilt(element), type=U8)
