"""Writes ops again, with other values in place of theirs."""

from collections.abc import Collection, Iterable
from functools import partial

from gust_macros.passes.derivatives.ssa import Op, Region, Value, Values
from gust_macros.passes.derivatives.writer import Writer


class Copier:
    """A value that it has not copied stands for itself. Override `op` to change the copy."""

    def __init__(self, code: Writer) -> None:
        self.code = code
        self.values: dict[Value, Value] = {}

    def value(self, old: Value) -> Value:
        return self.values.get(old, old)

    def all(self, old: Iterable[Value]) -> Values:
        return tuple(map(self.value, old))

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before] = after
            if after.literal is None and not after.name:
                after.name = before.name

    def region(self, region: Region, *arguments: Value) -> Values:
        self.bind(region.parameters, arguments)
        for op in region.ops:
            self.code.location = op.location
            self.bind(op.outputs, self.op(op, self.all(op.inputs)))
        return self.all(region.results)

    def op(self, op: Op, inputs: Values) -> Values:
        if op.kind == "branch":
            return self.code.branch(inputs[0], *(partial(self.region, side) for side in op.regions))
        if op.kind == "loop":
            stop = inputs[1] if op.detail == "for" else None
            return self.code.loop(inputs[0], stop, inputs[2:], partial(self.region, op.regions[0]))
        return self.code.op(op.kind, inputs, [each.type for each in op.outputs], op.detail)


class Without(Copier):
    def __init__(self, code: Writer, dropped: Collection[Op]) -> None:
        super().__init__(code)
        self._dropped = dropped

    def op(self, op: Op, inputs: Values) -> Values:
        return op.outputs if op in self._dropped else super().op(op, inputs)
