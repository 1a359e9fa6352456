"""Turns a `par_for` that reduces into variables into a kernel that has an adjoint."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gust_macros import tree
from gust_macros.passes.derivatives.printing import leaves_of
from gust_macros.passes.reduce import Accumulator, identity
from gust_macros.tree import Buffer, Kernel
from gust_macros.tree.builder import FunctionBuilder, kernel_of, summarised
from gust_macros.types import Scalar


def storing_totals(kernel: Kernel, accumulators: Sequence[Accumulator]) -> Kernel:
    """Each round starts its own totals, and joins them atomically to a buffer of one element for each."""
    entry, variables = kernel.entry, [each.variable for each in accumulators]
    one_round = replace(
        entry,
        parameters=(*entry.parameters, *variables),
        by_reference=frozenset(variables),
        locals=tuple(each for each in entry.locals if each not in variables),
        body=entry.body[len(variables) :],
    )
    code = FunctionBuilder(entry.name, entry.location)
    values = [code.parameter(each.name, each.type) for each in entry.parameters]
    totals = [code.let(each.name, identity(each.operation, each.variable.type)) for each in accumulators]
    code.invoke(summarised(one_round), *values, *totals)
    buffers = [Buffer(f"{each.name}_total", each.variable.type, 1, True, True) for each in accumulators]
    for each, total, buffer in zip(accumulators, totals, buffers, strict=True):
        operation: Any = "mul" if each.operation == "multiply" else each.operation
        for place, leaf in zip(leaves_of(code.element(buffer, 0).expr), leaves_of(total.expr), strict=True):
            if isinstance(leaf.type, Scalar) and leaf.type.kind == "float":
                code.emit(tree.Atomic(entry.location, None, operation, place, (leaf,)))
    made = code.finish()
    own = iter(made.parameters)
    parameters = [each if isinstance(each, Buffer) else next(own) for each in kernel.parameters]
    found = kernel_of(made, [*parameters, *buffers], kernel.workgroup_size, kernel.rank)
    return replace(found, fingerprint=kernel.fingerprint.including("totals"))
