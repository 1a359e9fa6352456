"""Writes SSA. It folds constants, shares equal ops, and moves integer arithmetic as far out as it can go."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeAlias

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.passes.derivatives.ssa import Given, Kind, Op, Region, Value, Values
from gust_macros.tree import Location, Site, build
from gust_macros.types import BOOL, I32, U32, Array, Scalar, Type, computed

Operand: TypeAlias = Value | int | float
_ORDERED = frozenset({"load", "store", "atomic", "barrier", "report", "blank", "set", "pack"})
# These cannot fail, and cost less than a branch around them.
_CHEAP = frozenset(p.ALL) - {p.quotient, p.remainder, p.divide, p.sqrt, p.rsqrt}
_MOST_SPECULATED = 6


@cache
def _interned(of: Type, text: str, value: Any) -> Value:
    return Value(of, literal=build.constant(of, value) if isinstance(of, Scalar) else tree.Zero(of))


def constant(of: Type, value: Any = 0) -> Value:
    """An array's is zero."""
    if isinstance(of, Scalar):
        value = build.constant(of, value).value
    return _interned(of, repr(value), value if value == value else math.nan)


TRUE, FALSE = constant(BOOL, True), constant(BOOL, False)


def _is_cheap(kind: Kind, detail: object) -> bool:
    return kind in ("convert", "select", "given", "scale") or (kind == "apply" and detail in _CHEAP)


class Writer:
    """Ops go to the innermost open region, and take the present `location`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._ops: list[list[Op]] = [[]]
        self._known: list[dict[object, Values]] = [{}]

    @property
    def depth(self) -> int:
        return len(self._ops) - 1

    def finish(self, parameters: Iterable[Value], results: Iterable[Value]) -> Region:
        return Region(tuple(parameters), self._ops[0], tuple(results))

    def op(self, kind: Kind, inputs: Iterable[Value], types: Sequence[Type], detail: Any = None) -> Values:
        inputs = tuple(inputs)
        if (simpler := self._simplified(kind, inputs, types, detail)) is not None:
            return (simpler,)
        key, depth = (kind, inputs, None if isinstance(detail, Site) else detail), self.depth
        if kind not in _ORDERED and kind != "unknown":
            for known in self._known:
                if key in known:
                    return known[key]
            is_whole = _is_cheap(kind, detail) and not any(each.is_float for each in inputs)
            if kind == "cell" or (is_whole and isinstance(types[0], Scalar) and types[0].kind != "float"):
                depth = max((each.depth for each in inputs), default=0)
        outputs = self._append(Op(kind, inputs, (), detail, self.location), types, depth)
        if kind not in _ORDERED:
            self._known[depth][key] = outputs
        return outputs

    def _append(self, op: Op, types: Iterable[Type], depth: int) -> Values:
        op.outputs = tuple(Value(of, depth) for of in types)
        for output in op.outputs:
            output.op = op
        self._ops[depth].append(op)
        return op.outputs

    # Scalars

    def apply(self, primitive: p.Primitive, first: Value, *rest: Operand) -> Value:
        operands = (first, *(each if isinstance(each, Value) else constant(first.type, each) for each in rest))
        return self.op("apply", operands, [BOOL if primitive.gives_bool else first.type], primitive)[0]

    def add(self, a: Value, b: Operand) -> Value:
        return self.apply(p.add, a, b)

    def subtract(self, a: Value, b: Operand) -> Value:
        return self.apply(p.subtract, a, b)

    def multiply(self, a: Value, b: Operand) -> Value:
        return self.apply(p.multiply, a, b)

    def less(self, a: Value, b: Operand) -> Value:
        return self.apply(p.less, a, b)

    def equal(self, a: Value, b: Operand) -> Value:
        return self.apply(p.equal, a, b)

    def negation(self, test: Value) -> Value:
        return self.apply(p.logical_not, test)

    def both(self, *tests: Value) -> Value:
        return self.apply(p.bit_and, tests[0], self.both(*tests[1:])) if tests else TRUE

    def select(self, test: Value, then: Value, otherwise: Operand) -> Value:
        otherwise = otherwise if isinstance(otherwise, Value) else constant(then.type, otherwise)
        return self.op("select", (test, then, otherwise), [then.type])[0]

    def convert(self, value: Value, to: Type) -> Value:
        return self.op("convert", [value], [computed(to)], (value.type, to))[0]

    def bitcast(self, value: Value, to: Scalar) -> Value:
        return value if value.type == to else self.op("bitcast", [value], [to], (value.type, to))[0]

    def scale(self, derivative: Value, factor: Value) -> Value:
        return self.op("scale", (derivative, self.convert(factor, derivative.type)), [derivative.type])[0]

    def given(self, which: str | tree.Buffer, axis: int = 0) -> Value:
        return self.op("given", (), [I32], Given(which, axis))[0]

    def checked(self, index: Value, length: Value, site: Site) -> Value:
        return self.op("checked", (index, length), [U32], site)[0]

    # Arrays

    def get(self, array: Value, index: Value) -> Value:
        assert isinstance(array.type, Array)
        return self.op("get", (array, index), [array.type.element])[0]

    def set(self, array: Value, index: Value, value: Value) -> Value:
        return self.op("set", (array, index, value), [array.type])[0]

    def pack(self, items: Sequence[Value]) -> Value:
        return self.op("pack", items, [Array(items[0].type, len(items))])[0]

    def blank(self, of: Array) -> Value:
        """An array whose items are set before they are read."""
        return self.op("blank", (), [of])[0]

    def plus(self, a: Value | None, b: Value) -> Value:
        """Of two derivatives, which may be arrays."""
        if a is None or a.is_zero or b.is_zero:
            return b if a is None or a.is_zero else a
        if not isinstance(a.type, Array):
            return self.add(a, b)

        def add_item(index: Value, total: Value) -> Values:
            return TRUE, self.set(total, index, self.plus(self.get(total, index), self.get(b, index)))

        return self.loop(constant(I32), constant(I32, a.type.count), [a], add_item)[0]

    # Regions

    def region(self, types: Iterable[Type], body: Callable[..., Iterable[Value]]) -> Region:
        """`body` gets a parameter of each type. The region belongs to no op yet."""
        self._ops.append([])
        self._known.append({})
        location, parameters = self.location, tuple(Value(of, self.depth) for of in types)
        results = tuple(body(*parameters))
        self.location = location
        self._known.pop()
        return Region(parameters, self._ops.pop(), results)

    def branch(
        self, test: Value, then: Callable[[], Iterable[Value]], otherwise: Callable[[], Iterable[Value]] = tuple
    ) -> Values:
        if test.literal is not None:
            return tuple(then() if test.number else otherwise())
        return self.join(test, self.region((), then), self.region((), otherwise))

    def join(self, test: Value, then: Region, otherwise: Region) -> Values:
        """The branch of two regions that have been written."""
        pairs, ops = list(zip(then.results, otherwise.results, strict=True)), then.ops + otherwise.ops
        is_short = len(ops) <= _MOST_SPECULATED and all(_is_cheap(op.kind, op.detail) for op in ops)
        if is_short and all(a is b or isinstance(a.type, Scalar) for a, b in pairs):
            for op in ops:
                op.outputs[0].depth = self.depth
            self._ops[-1] += ops
            return tuple(self.select(test, a, b) for a, b in pairs)
        joined = {
            (a, b): self.select(test, a, b)
            for a, b in pairs
            if a is b or (max(a.depth, b.depth) <= self.depth and isinstance(a.type, Scalar))
        }
        rest = list(dict.fromkeys(pair for pair in pairs if pair not in joined))
        then.results, otherwise.results = (tuple(pair[side] for pair in rest) for side in (0, 1))
        op = Op("branch", (test,), (), None, self.location, (then, otherwise))
        joined.update(zip(rest, self._append(op, [a.type for a, _ in rest], self.depth), strict=True))
        return tuple(joined[pair] for pair in pairs)

    def loop(
        self, start: Value, stop: Value | None, first: Sequence[Value], body: Callable[..., Iterable[Value]]
    ) -> Values:
        """With no `stop` it runs until the body says so."""
        if stop is not None and self.less(start, stop) is FALSE:
            return tuple(first)
        region = self.region([start.type, *(each.type for each in first)], body)
        op = Op(
            "loop", (start, stop or start, *first), (), "for" if stop else "while", self.location, (region,)
        )
        outputs = self._append(op, [each.type for each in first], self.depth)
        rows = zip(outputs, first, region.parameters[1:], region.results[1:], strict=True)
        return tuple(old if following in (own, old) else new for new, old, own, following in rows)

    # Folding

    def _simplified(self, kind: Kind, inputs: Values, types: Sequence[Type], detail: Any) -> Value | None:
        first = inputs[0] if inputs else FALSE
        match kind:
            case "apply":
                return self._applied(detail, inputs)
            case "select":
                return self._selected(*inputs)
            case "scale" if any(each.is_zero for each in inputs):
                return constant(first.type)
            case "scale" if any(each.number is not None and math.isfinite(each.number) for each in inputs):
                return self.multiply(*inputs)
            case "convert" if detail[0] == detail[1]:
                return first
            case "convert" if isinstance(first.literal, tree.Constant):
                return constant(types[0], build.constant(detail[1], first.literal.value).value)
            case "checked" if first.number is not None and 0 <= first.number < (inputs[1].number or 0):
                return constant(U32, first.number)
            case "pack" if all(each is constant(each.type) for each in inputs):
                return constant(types[0])
            case "get":
                return self._known_item(first, inputs[1], types[0])
        return None

    def _applied(self, primitive: p.Primitive, inputs: Values) -> Value | None:
        literals = [each.literal for each in inputs if each.literal is not None]
        if len(literals) == len(inputs):
            folded = build.apply(primitive, *literals)
            return constant(folded.type, folded.value) if isinstance(folded, tree.Constant) else None
        a, b = inputs[0], inputs[-1]
        if primitive is p.logical_not:
            return next(iter(a.made_by("apply", primitive)), None)
        if a.literal is not None and primitive in (p.add, p.multiply, p.bit_and, p.bit_or):
            return self.apply(primitive, b, a)
        if b.number is None:
            return a if a is b and primitive in (p.bit_and, p.bit_or) else None
        if a.type == BOOL and primitive in (p.bit_and, p.bit_or):
            return a if b.number == (primitive is p.bit_and) else b
        if primitive is p.multiply and b.number == 1:
            return a
        if a.scalar.is_integer and primitive is p.subtract:
            return self.add(a, -b.number)
        if a.scalar.is_integer and primitive is p.add:
            inner = a.made_by("apply", p.add)
            if inner and inner[1].number is not None:
                return self.add(inner[0], inner[1].number + b.number)
            return None if b.number else a
        return None

    def _selected(self, test: Value, then: Value, otherwise: Value) -> Value | None:
        if test.literal is not None or then is otherwise:
            return then if test.number else otherwise
        if then.type == BOOL and otherwise.literal is not None:
            return (
                self.apply(p.bit_or, self.negation(test), then) if otherwise.number else self.both(test, then)
            )
        if then.type == BOOL and then.literal is not None:
            return self.select(self.negation(test), otherwise, then)
        return None

    def _known_item(self, array: Value, index: Value, of: Type) -> Value | None:
        while stored := array.made_by("set"):
            if stored[1] is index:
                return stored[2]
            if index.number is None or stored[1].number is None:
                return None
            if stored[1].number == index.number:
                return stored[2]
            array = stored[0]
        if array.is_zero:
            return constant(of)
        items = array.made_by("pack")
        return items[int(index.number)] if items and index.number is not None else None
