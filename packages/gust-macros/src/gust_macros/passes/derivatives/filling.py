"""Stores a gradient whole, where each invocation has the one term of its own element. Nobody need clear it
first.
"""

from dataclasses import replace

from gust_macros.passes.derivatives.copier import Copier
from gust_macros.passes.derivatives.memory import leaf_steps
from gust_macros.passes.derivatives.ssa import Given, Op, Region, Values, prune, walk
from gust_macros.passes.derivatives.writer import Writer
from gust_macros.tree import Buffer, Location


def filling(region: Region, gradient: Buffer, at: Location) -> Region | None:
    """For a kernel of one axis, whose invocations are all inside the extent."""
    uses = [
        op for op in walk(region) if op.kind in ("load", "store", "atomic") and op.detail.memory is gradient
    ]
    are_own = all(
        op.kind == "atomic" and op in region.ops and len(op.inputs) == 2 and _is_position(op.inputs[0].op)
        for op in uses
    )
    leaves = sorted(steps for steps, _ in leaf_steps(gradient.element))
    if gradient.independent or not are_own or sorted(op.detail.steps for op in uses) != leaves:
        return None
    code = Writer(at)
    _Storing(code, uses).region(region, *region.parameters)
    return prune(code.finish(region.parameters, ()))


def _is_position(op: Op | None) -> bool:
    return op is not None and op.detail == Given("thread", 0)


class _Storing(Copier):
    def __init__(self, code: Writer, additions: list[Op]) -> None:
        super().__init__(code)
        self._additions = additions

    def op(self, op: Op, inputs: Values) -> Values:
        if op not in self._additions:
            return super().op(op, inputs)
        self.code.op("store", inputs, [], replace(op.detail, operation="store"))
        return op.outputs
