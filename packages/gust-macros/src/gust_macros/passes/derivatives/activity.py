"""Finds the values that both depend on an input and bear on an output. Only those have derivatives."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from gust_macros.passes.derivatives.linear import PRIMITIVES
from gust_macros.passes.derivatives.ssa import Op, Region, Value, carried, is_float, walk
from gust_macros.tree import Function, Memory
from gust_macros.types import BOOL, innermost

# A memory stands for its floats at any time. An integer depends on an input only through a float's bits.
Node: TypeAlias = Value | Memory | tuple[Memory, Literal["at the start", "integers"]]
Edge: TypeAlias = tuple[Iterable[Node], Iterable[Node]]


def _floats(values: Iterable[Value]) -> list[Value]:
    return [each for each in values if each.is_float]


def _contents(op: Op, value: Value) -> Node:
    return op.detail.memory if value.is_float else (op.detail.memory, "integers")


def _edges(op: Op) -> Iterator[Edge]:
    inputs, outputs = op.inputs, op.outputs
    match op.kind:
        case "apply" if op.detail in PRIMITIVES or not inputs[0].is_float:
            yield inputs, outputs
        case "convert" if outputs[0].is_float or not inputs[0].is_float:
            yield inputs, outputs
        case "scale" | "bitcast" | "pack":
            yield inputs, outputs
        case "select":
            yield inputs[1:], outputs
        case "get" | "subgroup":
            yield inputs[:1], outputs
        case "set":
            yield inputs[::2], outputs
        case "call":
            yield from _of_call(op, op.detail)
        case "cell":
            yield [(op.detail.memory, "at the start")], outputs
        case "read":
            yield inputs[op.detail.index_count :], outputs
        case "load":
            yield [_contents(op, outputs[0])], outputs
        case "store" | "atomic":
            for value in inputs[op.detail.index_count :]:
                yield [value], [_contents(op, value)]
            for value in outputs:
                yield [_contents(op, value)], [value]
        case "branch":
            for output, *sides in zip(outputs, *(each.results for each in op.regions), strict=True):
                yield sides, [output]
        case "loop":
            for output, parameter, first, following in carried(op):
                yield (first, following), [parameter]
                yield [parameter], [output]


def _of_call(op: Op, function: Function) -> Iterator[Edge]:
    if not function.rule:
        yield op.inputs, op.outputs
    elif function.rule.form != "flat":
        yield _floats(op.inputs), _floats(op.outputs)
        yield function.effects.reads, _floats(op.outputs)


def _reached(edges: dict[Node, list[Node]], starts: Iterable[Node]) -> set[Node]:
    found: set[Node] = set()
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found


class Activity:
    """A memory among the `inputs` is its contents at the start."""

    def __init__(
        self, region: Region, inputs: Iterable[Value | Memory], outputs: Iterable[Value | Memory]
    ) -> None:
        onward: dict[Node, list[Node]] = {}
        back: dict[Node, list[Node]] = {}
        edges = [edge for op in walk(region) for edge in _edges(op)]
        starts: list[Node] = []
        for each in inputs:
            if not isinstance(each, Value):
                starts.append((each, "at the start"))
                edges.append(([starts[-1]], [each]))
            elif is_float(each.type):
                starts.append(each)
        for sources, targets in edges:
            for target in targets:
                if not (isinstance(target, Value) and innermost(target.type) == BOOL):
                    for source in sources:
                        onward.setdefault(source, []).append(target)
                        back.setdefault(target, []).append(source)
        self.varied = _reached(onward, starts)
        ends = [each for each in outputs if not isinstance(each, Value) or each.is_float]
        self._active = self.varied & _reached(back, ends)

    def __contains__(self, node: Node) -> bool:
        return node in self._active
