"""Reverse mode. It stores nothing: the values of a region are computed again just before it is reversed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from gust_macros import primitives as p
from gust_macros.passes.derivatives import rules, subgroups
from gust_macros.passes.derivatives.activity import Activity
from gust_macros.passes.derivatives.checkpoints import Rounds
from gust_macros.passes.derivatives.copier import Copier
from gust_macros.passes.derivatives.gradients import Gradients
from gust_macros.passes.derivatives.linear import terms
from gust_macros.passes.derivatives.printing import LAST_ROUND
from gust_macros.passes.derivatives.refusals import unrepeatable
from gust_macros.passes.derivatives.ssa import (
    EFFECTS,
    Op,
    Region,
    Value,
    Values,
    carried,
    derivative_type,
    free_values,
    prune,
    walk,
)
from gust_macros.passes.derivatives.writer import TRUE, Writer, constant
from gust_macros.tree import Fail, Site
from gust_macros.types import U32

Adjoints: TypeAlias = dict[Value, Value]
_TOO_LONG = ("a derivative cannot follow a `while` loop of more than 2,147,483,646 rounds",)


def _all(adjoints: Mapping[Value, Value], values: Iterable[Value]) -> Values:
    return tuple(adjoints.get(each) or constant(derivative_type(each.type)) for each in values)


class Reverse(Copier):
    """`region` writes the forward sweep, and `back` the reverse one.

    Effects are written only while it `executes`. Otherwise `recall` may know what a load gave. A loop gets at
    most `slots` checkpoints.
    """

    def __init__(
        self,
        code: Writer,
        active: Activity,
        of_rule: rules.Transform,
        slots: int,
        gradients: Gradients | None = None,
        recall: Callable[[Op, Values], Value | None] = lambda op, inputs: None,
    ) -> None:
        super().__init__(code)
        self._active, self._gradients, self._recall = active, gradients, recall
        self._of_rule, self._slots, self.executes = of_rule, slots, False
        # For each loop, the index after that of its last round.
        self._ends: dict[Op, Value] = {}

    def op(self, op: Op, inputs: Values) -> Values:
        code = self.code
        if not self.executes and (op.kind in EFFECTS or op.kind == "load"):
            if op.kind == "load" and (known := self._recall(op, inputs)):
                return (known,)
            return code.op("unknown", (), [each.type for each in op.outputs], op) if op.outputs else ()
        if op.kind != "loop":
            return super().op(op, inputs)
        (body,), stop = op.regions, inputs[1] if op.detail == "for" else None
        if stop and body.results[0] is TRUE:
            self._ends[op] = stop
            return super().op(op, inputs)

        def round_(index: Value, *state: Value) -> Values:
            return (*self.region(body, index, *state[:-1]), code.add(index, 1))

        *last, self._ends[op] = code.loop(inputs[0], stop, (*inputs[2:], inputs[0]), round_)
        return tuple(last)

    def give(self, adjoints: Adjoints, values: Iterable[Value], more: Iterable[Value]) -> None:
        for value, d in zip(values, more, strict=True):
            if value in self._active and not d.is_zero:
                adjoints[value] = self.code.plus(adjoints.get(value), d)

    def back(self, region: Region, adjoints: Adjoints) -> None:
        """Turns the adjoints of its results into those of its parameters and of its free values."""
        # An element that is certainly read is certainly in range.
        read = {op.inputs[-1] for op in region.ops if op.kind == "read" and op.inputs}
        for op in reversed(region.ops):
            if not (any(each in adjoints for each in op.outputs) or self._has_effects(op)):
                continue
            self.code.location, given = op.location, _all(adjoints, op.outputs)
            if op.kind == "branch":
                self._branch(op, given, adjoints)
            elif op.kind == "loop":
                self._loop(op, given, adjoints)
            elif op.kind in ("cell", "load", "store", "atomic", "barrier"):
                self._access(op, adjoints, is_read=not read.isdisjoint(op.outputs))
            else:
                self._computed(op, given, adjoints)
            for each in op.outputs:
                adjoints.pop(each, None)

    def _has_effects(self, op: Op) -> bool:
        return bool(self._gradients and any(map(self._gradients.follows, (op, *walk(*op.regions)))))

    def _access(self, op: Op, adjoints: Adjoints, *, is_read: bool) -> None:
        if self._gradients is None or (op.kind == "atomic" and op.outputs[0] in adjoints):
            raise unrepeatable(op)
        inputs = self.all(op.inputs)
        if op.kind == "barrier":
            self.code.op("barrier", (), [], replace(op.detail, atomics=True))
        elif op.kind in ("cell", "load"):
            self._gradients.add(op.detail, inputs, adjoints[op.outputs[0]], is_read or op.kind == "load")
        elif (d := self._gradients.take(op, inputs, op.inputs[-1] in self._active)) is not None:
            self.give(adjoints, op.inputs[-1:], [d])

    def _computed(self, op: Op, given: Values, adjoints: Adjoints) -> None:
        code, inputs, outputs, d = self.code, self.all(op.inputs), self.all(op.outputs), given[0]
        moving = [number for number, each in enumerate(op.inputs) if each in self._active]
        if op.kind == "read":
            self.give(adjoints, op.inputs[-1:], given)
        elif op.kind == "pack":
            self.give(adjoints, op.inputs, [code.get(d, constant(U32, at)) for at in range(len(inputs))])
        elif op.kind == "get":
            (array,) = _all(adjoints, op.inputs[:1])
            adjoints[op.inputs[0]] = code.set(array, inputs[1], code.plus(code.get(array, inputs[1]), d))
        elif op.kind == "set":
            item = code.get(d, inputs[1])
            self.give(adjoints, op.inputs[::2], [code.set(d, inputs[1], constant(item.type)), item])
        elif op.kind == "subgroup":
            self.give(adjoints, op.inputs[:1], [subgroups.adjoint(code, op, inputs, outputs[0], d)])
        elif op.kind == "call" and rules.takes_tangents(op, self._active):
            found = rules.adjoints(self._of_rule, code, op, inputs, outputs, moving, given)
            self.give(adjoints, [op.inputs[number] for number in moving], found)
        else:
            for term in terms(code, op, inputs, outputs):
                if term.input in moving and not given[term.output].is_zero:
                    value = op.inputs[term.input]
                    more = code.convert(term.times(given[term.output]), derivative_type(value.type))
                    self.give(adjoints, [value], [more])

    def _outer(self, op: Op) -> list[Value]:
        return [each for each in free_values(*op.regions) if each in self._active]

    def _branch(self, op: Op, given: Values, adjoints: Adjoints) -> None:
        outer = self._outer(op)

        def reversed_side(side: Region) -> Values:
            inner = {each: adjoints[each] for each in outer if each in adjoints}
            self.region(side)
            self.give(inner, side.results, given)
            self.back(side, inner)
            return _all(inner, outer)

        found = self.code.branch(self.value(op.inputs[0]), *(partial(reversed_side, s) for s in op.regions))
        adjoints.update((each, d) for each, d in zip(outer, found, strict=True) if not d.is_zero)

    def _loop(self, op: Op, given: Values, adjoints: Adjoints) -> None:
        code, (body,), outer, end = self.code, op.regions, self._outer(op), self._ends[op]
        rows = [(*row, d) for row, d in zip(carried(op), given, strict=True) if row[1] in self._active]
        first, count = (*(row[4] for row in rows), *_all(adjoints, outer)), len(body.parameters)

        def reversed_round(*parameters: Value) -> Values:
            inner = dict(zip(outer, parameters[count + len(rows) :], strict=True))
            self.region(body, *parameters[:count])
            self.give(inner, [row[3] for row in rows], parameters[count : count + len(rows)])
            self.back(body, inner)
            return _all(inner, [*(row[1] for row in rows), *outer])

        if op.detail == "while":
            report = Fail(op.location, Site(op.location, _TOO_LONG), (), always=False)
            code.branch(code.apply(p.greater, end, LAST_ROUND), lambda: code.op("report", (), [], report))
        one = prune(code.region([each.type for each in (*body.parameters, *first)], reversed_round))
        last = Rounds(self, op, end, one, len(rows)).reversed(first, self._slots)
        adjoints.update((each, d) for each, d in zip(outer, last[len(rows) :], strict=True) if not d.is_zero)
        self.give(adjoints, [row[2] for row in rows], last[: len(rows)])
