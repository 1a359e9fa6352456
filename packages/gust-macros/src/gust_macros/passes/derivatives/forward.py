"""Forward mode: each active value travels with its tangent."""

from collections.abc import Iterable

from gust_macros.passes.derivatives import rules, subgroups
from gust_macros.passes.derivatives.activity import Activity
from gust_macros.passes.derivatives.copier import Copier
from gust_macros.passes.derivatives.linear import terms
from gust_macros.passes.derivatives.refusals import unrepeatable
from gust_macros.passes.derivatives.ssa import Op, Region, Value, Values, carried, derivative_type
from gust_macros.passes.derivatives.writer import Writer, constant


class Forward(Copier):
    def __init__(self, code: Writer, active: Activity, of_rule: rules.Transform) -> None:
        super().__init__(code)
        self._active, self._of_rule = active, of_rule
        self.tangents: dict[Value, Value] = {}

    def tangents_of(self, values: Iterable[Value]) -> Values:
        return tuple(self.tangents.get(each) or constant(derivative_type(each.type)) for each in values)

    def op(self, op: Op, inputs: Values) -> Values:
        wanted = [number for number, each in enumerate(op.outputs) if each in self._active]
        if op.kind == "branch":
            found = self.code.branch(inputs[0], *(lambda s=side: self._side(s, wanted) for side in op.regions))
        elif op.kind == "loop":
            found = self._loop(op, inputs, wanted)
        else:
            found = super().op(op, inputs)
            if wanted:
                tangents = self._of_op(op, inputs, found)
                found += tuple(tangents[number] for number in wanted)
        self.tangents.update(zip((op.outputs[n] for n in wanted), found[len(op.outputs) :], strict=True))
        return found[: len(op.outputs)]

    def _side(self, side: Region, wanted: list[int]) -> Values:
        return self.region(side) + self.tangents_of(side.results[number] for number in wanted)

    def _loop(self, op: Op, inputs: Values, wanted: list[int]) -> Values:
        rows, count = [row for row in carried(op) if row[1] in self._active], len(op.outputs)

        def round_(index: Value, *state: Value) -> Values:
            self.tangents.update(zip((row[1] for row in rows), state[count:], strict=True))
            return self.region(op.regions[0], index, *state[:count]) + self.tangents_of(row[3] for row in rows)

        first = inputs[2:] + self.tangents_of(row[2] for row in rows)
        last = self.code.loop(inputs[0], inputs[1] if op.detail == "for" else None, first, round_)
        return last[:count] + tuple(
            d for row, d in zip(rows, last[count:], strict=True) if row[0] in self._active
        )

    def _of_op(self, op: Op, inputs: Values, outputs: Values) -> Values:
        code, given = self.code, self.tangents_of(op.inputs)
        match op.kind:
            case "select" if outputs[0].is_float:
                return (code.select(inputs[0], *given[1:]),)
            case "pack":
                return (code.pack(given),)
            case "get":
                return (code.get(given[0], inputs[1]),)
            case "set":
                return (code.set(given[0], inputs[1], given[2]),)
            case "subgroup":
                return (subgroups.tangent(code, op, inputs, outputs[0], given[0]),)
            case "load" | "atomic":
                raise unrepeatable(op)
        moving = [number for number, each in enumerate(op.inputs) if each in self._active]
        if op.kind == "call" and rules.takes_tangents(op, self._active):
            return rules.tangents(
                self._of_rule, code, op, inputs, outputs, {number: given[number] for number in moving}
            )
        found = [constant(derivative_type(each.type)) for each in outputs]
        for term in terms(code, op, inputs, outputs):
            if term.input in moving and op.outputs[term.output] in self._active:
                d = code.convert(given[term.input], found[term.output].type)
                found[term.output] = code.plus(found[term.output], term.times(d))
        return tuple(found)
