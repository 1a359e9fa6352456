"""Unroll and jam: a GPU's thread runs four invocations in lockstep, with one copy of each loop.

Their loads are then in flight together, and the driver shares those that all four make. Where they disagree at
a branch around a loop, or where some lie past the extent, the thread runs them one by one from the start.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import or_

from gust_macros import tree
from gust_macros.analysis.lockstep import may_part_at, steers
from gust_macros.passes.coarsen import as_helper, new_entry, with_entry
from gust_macros.tree import Assign, Block, Expr, Function, Kernel, Stmt, Variable
from gust_macros.tree.builder import FunctionBuilder
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import BOOL, I32, IVEC3, U32

_COPIES = 4
_THREAD = Term(tree.Position(IVEC3, "thread"))


def jam(kernel: Kernel) -> Kernel:
    """For one that `can_run_in_lockstep`. The four are neighbouring rows, or else a workgroup's width apart."""
    code, values = new_entry(kernel.entry)
    axis, width = min(kernel.rank - 1, 1), kernel.workgroup_size[0]
    own, extent = _THREAD[axis].to(U32), Term(tree.Extent(I32, axis)).to(U32)
    step = 1 if axis else width
    first = code.let("first", (own - (own & step - 1)) * _COPIES + (own & step - 1))

    def position(number: Term | int) -> Term:
        place = (first + number * step).to(I32)
        return make(IVEC3, _THREAD.x, place, _THREAD[2]) if axis else make(IVEC3, place, 0, 0)

    alone = FunctionBuilder(f"{kernel.name}_alone", code.location)
    start, passed = (
        alone.parameter("start", IVEC3),
        [alone.parameter(each.name, each.type) for each in kernel.entry.parameters],
    )
    with alone.count("number", make(U32, 0), _COPIES) as number:
        place = alone.let("place", start[axis].to(U32) + number * step)
        with alone.when(place < extent):
            at = (place.to(I32) if k == axis else start[k] for k in range(3))
            alone.invoke(as_helper(kernel.entry, ()), make(IVEC3, *at), *passed)
    has_parted = code.let("has_parted", first + (_COPIES - 1) * step >= extent)
    with code.when(~has_parted):
        code.invoke(_Together(kernel).function, *map(position, range(_COPIES)), has_parted, *values)
    with code.when(has_parted):
        code.invoke(alone.finish(), position(0), *values)
    return replace(
        with_entry(kernel, code.finish(), (1, _COPIES) if axis else (_COPIES, 1)), trades_invocations=True
    )


class _Copy(Rewriter):
    """One invocation's variables and position."""

    def __init__(self, code: FunctionBuilder, position: Term) -> None:
        super().__init__()
        self._code, self._position = code, position

    def concerns(self, function: Function) -> bool:
        return False

    def new_variable(self, variable: Variable) -> Variable:
        return self._code.variable(variable.name, variable.type).variable

    def expression(self, expr: Expr) -> Expr:
        return self._position.expr if type(expr) is tree.Position else self.rebuilt(expr)


class _Together:
    """Its `function` takes the four positions, a flag that it sets if they part, and the kernel's values."""

    def __init__(self, kernel: Kernel) -> None:
        entry, self._parts_at = kernel.entry, may_part_at(kernel)
        self._code = code = FunctionBuilder(f"{kernel.name}_together", entry.location)
        self._copies = [_Copy(code, code.parameter("id", IVEC3)) for _ in range(_COPIES)]
        self._has_parted = code.parameter("has_parted", BOOL, by_reference=True)
        for each, given in [(each, code.parameter(each.name, each.type)) for each in entry.parameters]:
            for copy in self._copies:
                code.assign(Term(tree.Local(each.type, copy.variable(each))), given)
        for stmt in self._block(entry.body):
            code.emit(stmt)
        self.function = code.finish()

    def _block(self, block: Block) -> Block:
        return tuple(new for stmt in block for new in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Iterator[Stmt]:
        at, first = stmt.location, self._copies[0]
        if not steers(stmt):
            yield from (copy.rebuilt(stmt) for copy in self._copies)
        elif isinstance(stmt, tree.For):
            counter = self._code.variable("round", stmt.variable.type)
            own = (
                Assign(at, tree.Local(counter.type, c.variable(stmt.variable)), counter.expr)
                for c in self._copies
            )
            bounds = first.expression(stmt.start), first.expression(stmt.stop)
            yield tree.For(at, counter.variable, *bounds, (*own, *self._block(stmt.body)))
        elif isinstance(stmt, tree.If):
            tests = [Term(copy.expression(stmt.condition)) for copy in self._copies]
            if stmt in self._parts_at:
                yield Assign(at, self._has_parted.expr, reduce(or_, (tests[0] ^ t for t in tests[1:])).expr)
                yield tree.If(at, self._has_parted.expr, (tree.Return(at, None),), ())
            yield tree.If(at, tests[0].expr, self._block(stmt.then), self._block(stmt.otherwise))
        else:
            yield stmt
