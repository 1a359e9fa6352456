"""Turns a `par_for` that reduces into variables into a kernel that has an adjoint."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gust_macros import tree
from gust_macros.passes.derivatives.printing import leaves_of
from gust_macros.passes.reduce import Accumulator, Round, identity
from gust_macros.tree import Buffer, Kernel
from gust_macros.tree.builder import FunctionBuilder, kernel_of
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, IVEC3, Scalar


def storing_totals(kernel: Kernel, accumulators: Sequence[Accumulator], *, by_round: bool) -> Kernel:
    """Each round starts its own totals. There is a buffer for each, whose one element it joins atomically.

    With `by_round` the buffers have an element for each round, to which it only stores.
    """
    entry, at = kernel.entry, Term(tree.Position(IVEC3, "thread"))
    extent = [Term(tree.Extent(I32, axis)) for axis in range(3)]
    code = FunctionBuilder(entry.name, entry.location)
    values = [code.parameter(each.name, each.type) for each in entry.parameters]
    totals = [code.let(each.name, identity(each.operation, each.variable.type)) for each in accumulators]
    one_round = Round(entry, [each.variable for each in accumulators]).made
    code.invoke(one_round, *values, at, make(IVEC3, *extent), *totals)
    buffers = [Buffer(f"{each.name}_total", each.variable.type, 1, True, True) for each in accumulators]
    for each, total, buffer in zip(accumulators, totals, buffers, strict=True):
        if by_round:
            code.assign(code.element(buffer, (at[2] * extent[1] + at.y) * extent[0] + at.x), total)
            continue
        operation: Any = each.operation
        for place, leaf in zip(leaves_of(code.element(buffer, 0).expr), leaves_of(total.expr), strict=True):
            if isinstance(leaf.type, Scalar) and leaf.type.kind == "float":
                code.emit(tree.Atomic(entry.location, None, operation, place, (leaf,)))
    made = code.finish()
    own = iter(made.parameters)
    parameters = [each if isinstance(each, Buffer) else next(own) for each in kernel.parameters]
    found = kernel_of(made, [*parameters, *buffers], kernel.workgroup_size, kernel.rank)
    return replace(found, fingerprint=kernel.fingerprint.including(f"totals {by_round}"))
