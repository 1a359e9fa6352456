"""Splits an access of four elements at once into four accesses, where a device cannot make it whole."""

from collections.abc import Collection, Iterable

from gust_macros.tree import Assign, Construct, Element, Expr, Function, Kernel, Memory, Quad, Stmt
from gust_macros.tree.build import part
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term


def split_quads(kernel: Kernel, keep: Collection[Memory] = ()) -> Kernel:
    memories = kernel.entry.effects.quads.difference(keep)
    return _Split(memories).kernel(kernel) if memories else kernel


def without_quads(function: Function) -> Function:
    return _Split(function.effects.quads).function(function)


class _Split(Rewriter):
    def __init__(self, memories: frozenset[Memory]) -> None:
        super().__init__()
        self._split = memories

    def concerns(self, function: Function) -> bool:
        return not self._split.isdisjoint(function.effects.quads)

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, Quad) and expr.memory in self._split:
            return Construct(expr.type, self._elements(expr, self.expression(expr.indices[0])))
        return self.rebuilt(expr)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if not (isinstance(stmt, Assign) and isinstance(stmt.place, Quad) and stmt.place.memory in self._split):
            yield self.rebuilt(stmt)
            return
        # The index and the value may read what is being written.
        number, value = self.temporary(stmt.place.indices[0].type), self.temporary(stmt.value.type)
        yield Assign(stmt.location, value, self.expression(stmt.value))
        yield Assign(stmt.location, number, self.expression(stmt.place.indices[0]))
        for lane, element in enumerate(self._elements(stmt.place, number)):
            yield Assign(stmt.location, element, part(value, lane))

    def _elements(self, quad: Quad, number: Expr) -> tuple[Expr, ...]:
        indices = ((Term(number) * 4 + lane).expr for lane in range(4))
        return tuple(Element(quad.memory.element, quad.memory, (index,), quad.site) for index in indices)
