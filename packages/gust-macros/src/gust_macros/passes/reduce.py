"""Turns a loop whose rounds add to variables into a kernel that stores partial results.

The rounds are cut into tiles of `lanes` neighbours along x. A row of invocations takes a run of tiles, and each
of them keeps its own totals. A workgroup of several rows then joins them in a tree. Nothing depends on timing,
so a device gives the same bits each time.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from gust_macros import primitives, tree
from gust_macros.tree import Buffer, Expr, Function, Kernel, Local, Position, Shared, Variable
from gust_macros.tree.builder import FunctionBuilder, kernel_of, summarised
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import BOOL, I32, IVEC3, U32, Array, Complex, Scalar, Type, Vector, tuple_of

Operation: TypeAlias = Literal["add", "multiply", "min", "max", "and", "or", "xor"]

_PRIMITIVES = {
    "add": primitives.add,
    "multiply": primitives.multiply,
    "and": primitives.bit_and,
    "or": primitives.bit_or,
    "xor": primitives.bit_xor,
}


class Accumulator(NamedTuple):
    """The loop's first statements give these variables their first values."""

    name: str
    variable: Variable
    operation: Operation


def reducing(kernel: Kernel, accumulators: Sequence[Accumulator], lanes: int, rows: int) -> Kernel:
    """The extent is (lanes, runs). With one row to a workgroup each invocation stores, and else each workgroup.

    After the loop's parameters come its extent, the number of tiles, the tiles of a run, and the results.
    """
    variables = [each.variable for each in accumulators]
    body = Round(kernel.entry, variables).made
    code = FunctionBuilder(kernel.name, kernel.entry.location)
    values = [code.parameter(each.name, each.type) for each in kernel.entry.parameters]
    *sizes, tiles, share = (
        code.parameter(name, I32) for name in ("width", "height", "depth", "tiles", "share")
    )
    extent = code.let("extent", make(IVEC3, *sizes))
    totals = [code.let(each.name, identity(each.operation, each.variable.type)) for each in accumulators]
    thread = Term(Position(IVEC3, "thread"))
    lane, first = thread.x, code.let("first", thread.y * share)

    def visit(tile: Term, y: Term, z: Term) -> None:
        code.invoke(body, *values, make(IVEC3, tile * lanes + lane, y, z), extent, *totals)

    left = code.let("left", share.apply(primitives.minimum, tiles - first))
    whole = code.let("whole", _divided(extent.x, make(I32, lanes))[0])
    across = code.let("across", whole + (whole * lanes < extent.x).to(I32))
    row, at = (code.let(*pair) for pair in zip(("row", "at"), _divided(first, across), strict=True))
    with code.loop(left > 0):
        z, y = make(I32, 0), row if kernel.rank > 1 else make(I32, 0)
        if kernel.rank == 3:
            z, y = (code.let(*pair) for pair in zip("zy", _divided(row, extent.y), strict=True))
        stop = code.let("stop", whole.apply(primitives.minimum, at + left))
        with code.count("tile", at, stop) as tile:
            visit(tile, y, z)
        with code.when((at + left > whole).both(lane < extent.x - whole * lanes)):
            visit(whole, y, z)
        code.assign(left, left - (across - at))
        code.assign(at, 0)
        code.assign(row, row + 1)

    element = tuple_of(*(each.type for each in variables))
    results = Buffer("results", element, 1, writable=True, independent=True)
    if rows == 1:
        code.assign(code.element(results, thread.y * lanes + lane), make(element, *totals))
    else:
        _join_in_a_tree(code, accumulators, totals, results, lanes, rows)
    entry = code.finish()
    own = iter(entry.parameters)
    parameters = [each if isinstance(each, Buffer) else next(own) for each in kernel.parameters]
    made = kernel_of(entry, [*parameters, *own, results], (lanes, rows, 1) if rows > 1 else None, 2)
    return replace(
        made,
        requires=made.requires | kernel.requires,
        has_own_size=rows > 1,
        fingerprint=kernel.fingerprint.including(f"reducing {lanes} {rows}"),
        warnings=kernel.warnings,
    )


def _divided(a: Term, b: Term) -> tuple[Term, Term]:
    a, b = a.to(U32), b.to(U32)
    return a.apply(primitives.quotient, b).to(I32), a.apply(primitives.remainder, b).to(I32)


def _join_in_a_tree(
    code: FunctionBuilder,
    accumulators: Sequence[Accumulator],
    totals: Sequence[Term],
    results: Buffer,
    lanes: int,
    rows: int,
) -> None:
    local = Term(Position(IVEC3, "local"))
    own, half = code.let("own", local.y * lanes + local.x), code.let("half", make(I32, lanes * rows // 2))
    # The upper half hands its totals down, so the array holds half a workgroup.
    shared = Shared("totals", results.element, lanes * rows // 2)
    with code.loop(half > 0):
        with code.when((own >= half).both(own < half * 2)):
            code.assign(code.element(shared, own - half), make(results.element, *totals))
        code.emit(tree.Barrier(code.location))
        with code.when(own < half):
            other = code.let("other", code.element(shared, own))
            for index, (each, total) in enumerate(zip(accumulators, totals, strict=True)):
                code.assign(total, _joined(each.operation, total, other[index]))
        code.emit(tree.Barrier(code.location))
        code.assign(half, half >> 1)
    with code.when(own.equals(0)):
        code.assign(code.element(results, Term(Position(IVEC3, "group")).y), make(results.element, *totals))


def _joined(operation: Operation, a: Term, b: Term) -> Term:
    if isinstance(a.type, Vector | Array):
        return make(a.type, *(_joined(operation, a[index], b[index]) for index in range(a.type.count)))
    if isinstance(a.type, Complex):
        if operation == "add":
            return make(a.type, a[0] + b[0], a[1] + b[1])
        return make(a.type, a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0])
    if operation in _PRIMITIVES:
        return a.apply(_PRIMITIVES[operation], b)
    # A total is NaN only if the body's own `min` or `max` passes a NaN on.
    return (b < a if operation == "min" else b > a).either(b.differs_from(b)).choose(b, a)


def identity(operation: Operation, of: Type) -> Term:
    if isinstance(of, Vector | Array):
        return make(of, *[identity(operation, of.element)] * of.count)
    if isinstance(of, Complex):
        return make(of, identity(operation, of.part), 0)
    assert isinstance(of, Scalar)
    low, high = (-math.inf, math.inf) if of.kind == "float" else (0, 1) if of == BOOL else of.bounds
    return make(of, {"multiply": 1, "min": high, "max": low, "and": -1}.get(operation, 0))


class Round(Rewriter):
    """Makes a function of the entry. It takes the position, the extent and the totals after its parameters."""

    def __init__(self, entry: Function, totals: Sequence[Variable]) -> None:
        super().__init__()
        self._position, self._extent = (Variable(f"round.{name}", IVEC3, True) for name in ("id", "extent"))
        self._entry = replace(
            entry,
            parameters=(*entry.parameters, self._position, self._extent, *totals),
            by_reference=frozenset(totals),
            locals=tuple(each for each in entry.locals if each not in totals),
            body=entry.body[len(totals) :],
        )
        self.made = summarised(self.function(self._entry))

    def concerns(self, function: Function) -> bool:
        return function is self._entry

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, Position):
            return Local(IVEC3, self._position)
        if isinstance(expr, tree.Extent):
            return Term(Local(IVEC3, self._extent))[expr.axis].expr
        return self.rebuilt(expr)
