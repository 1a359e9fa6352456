"""Swaps a sweep's loop with its invocations, where in round `j` they all add to the gradient of element `j`.

    for each invocation i:                for each round j, and each piece of the invocations:
        for j in range(n):                    total = 0
            atomic x[j] += f(i, j)            for i in the piece:
                                                  total += f(i, j)
                                              atomic x[j] += total

The new launch has the rounds along x, pieces of the kernel's x along y, and pieces of its other axes along z.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from gust_macros import primitives as p
from gust_macros.passes.derivatives.copier import Copier, Without
from gust_macros.passes.derivatives.lanes import with_hopeful_loops
from gust_macros.passes.derivatives.on_demand import OnDemand
from gust_macros.passes.derivatives.ssa import Op, Region, Value, Values, carried, prune, walk
from gust_macros.passes.derivatives.uniformity import varying_in
from gust_macros.passes.derivatives.writer import TRUE, Writer, constant
from gust_macros.tree import Buffer, Location
from gust_macros.types import I32, U32, U64

# As a `Given`: the extent of the new launch, where "extent" is that of the kernel's own.
OWN_EXTENT = "own extent"
Known: TypeAlias = dict[Value, Value]
_UNREPEATABLE = ("loop", "atomic", "subgroup", "set", "blank", "unknown")


class Swap(NamedTuple):
    """`bound` is about the number of rounds: a constant, a parameter, or a length that is given."""

    loop: Op
    additions: list[Op]
    bound: Value


def without_idle_state(region: Region, at: Location) -> Region:
    """No loop carries a value that it leaves as it is, such as the adjoint of a sum."""
    code = Writer(at)
    _Steady(code).region(region, *region.parameters)
    return prune(code.finish(region.parameters, ()))


class _Steady(Copier):
    def op(self, op: Op, inputs: Values) -> Values:
        if op.kind != "loop":
            return super().op(op, inputs)
        is_idle = [own is following for _, own, _, following in carried(op)]

        def body(index: Value, *state: Value) -> Values:
            rows = zip(is_idle, inputs[2:], state, strict=True)
            return self.region(op.regions[0], index, *(first if idle else own for idle, first, own in rows))

        return self.code.loop(inputs[0], inputs[1] if op.detail == "for" else None, inputs[2:], body)


def swaps_in(region: Region) -> list[Swap]:
    """It follows `without_idle_state`."""
    if any(op.kind == "given" and op.detail.which in ("local", "group") for op in walk(region)):
        return []
    varying, found = varying_in(region), list[Swap]()
    used = {op.detail.memory for op in walk(region) if op.kind in ("load", "store")}
    is_repeatable = _Repeatable(region)
    for loop, tests in _outside_loops(region, ()):
        if loop.kind != "loop" or loop.detail != "for" or loop.regions[0].results[0] is not TRUE:
            continue
        index, ends = loop.regions[0].parameters[0], loop.inputs[:2]
        if not varying.isdisjoint(ends) or any(end.depth or not is_repeatable(end, index) for end in ends):
            continue
        additions = [
            op
            for op, inner in _outside_loops(loop.regions[0], tests)
            if op.kind == "atomic" and op.detail.operation == "add" and op.detail.memory not in used
            if varying.isdisjoint(op.inputs[:-1]) and all(is_repeatable(x, index) for x in (*op.inputs, *inner))
        ]
        if additions and (bound := _bound(ends[1], region)):
            found.append(Swap(loop, additions, bound))
    return found


def _outside_loops(region: Region, tests: Values) -> Iterator[tuple[Op, Values]]:
    """With the tests of the branches around each."""
    for op in region.ops:
        yield op, tests
        for side in op.regions if op.kind == "branch" else ():
            yield from _outside_loops(side, (*tests, op.inputs[0]))


def _bound(stop: Value, region: Region) -> Value | None:
    if stop.number is not None or stop in region.parameters or (stop.op and stop.op.kind == "given"):
        return stop
    inputs = stop.made_by("convert") or stop.made_by("apply", p.add)
    return _bound(inputs[0], region) if inputs else None


class _Repeatable:
    """Whether a value can be had before the sweep has run, from a position and the index of one round."""

    def __init__(self, region: Region) -> None:
        self._parameters, self._known = set(region.parameters), dict[tuple[Value, Value], bool]()
        self._stale: set[Op] = set()
        changed: set[object] = set()
        for op in walk(region):
            ahead = walk(*op.regions) if op.kind == "loop" else (op,)
            changed.update(each.detail.memory for each in ahead if each.kind in ("store", "atomic"))
            if op.kind == "load" and op.detail.memory in changed:
                self._stale.add(op)

    def __call__(self, value: Value, index: Value) -> bool:
        if (op := value.op) is None:
            return value.literal is not None or value is index or value in self._parameters
        if (value, index) not in self._known:
            needed = (
                ()
                if op.kind == "loop"
                else (*op.inputs, *(side.results[op.outputs.index(value)] for side in op.regions))
            )
            is_pure = op.kind not in _UNREPEATABLE and op not in self._stale
            self._known[value, index] = is_pure and all(self(each, index) for each in needed)
        return self._known[value, index]


def _quotient(code: Writer, a: Value, b: Value) -> Value:
    """Of integers that are not negative."""
    unsigned = U32 if a.scalar.bits == 32 else U64
    return code.convert(code.apply(p.quotient, code.convert(a, unsigned), code.convert(b, unsigned)), a.type)


def _reads_of_a_round(code: Writer, loop: Op, round_: Value) -> Known:
    """The index and the elements that it alone leads to. One that is out of range was never used."""
    known = {loop.regions[0].parameters[0]: round_}

    def is_known(value: Value) -> bool:
        op = value.op
        if op is None or value in known:
            return value in known or not value.depth
        if op.kind == "given":
            return not isinstance(op.detail.which, str) or op.detail.which == "extent"
        is_plain = op.kind == "convert" or (op.kind == "apply" and op.detail in (p.add, p.subtract, p.multiply))
        return is_plain and all(map(is_known, op.inputs))

    for op in walk(*loop.regions):
        place = op.detail
        if op.kind != "read" or not isinstance(place.memory, Buffer) or place.is_flat or None in place.steps:
            continue
        if all(map(is_known, op.inputs[: place.axes])):
            indices, of = (
                tuple(map(OnDemand(code, (), known).value, op.inputs[: place.axes])),
                op.outputs[0].type,
            )
            tests = (
                code.less(code.convert(at, U32), code.convert(code.given(place.memory, axis), U32))
                for axis, at in enumerate(indices)
            )
            read = partial(code.op, "read", indices, [of], place)
            (known[op.outputs[0]],) = code.branch(code.both(*tests), read, partial(tuple, [constant(of)]))
    return known


def swapped(region: Region, swap: Swap, rank: int, at: Location) -> Region:
    code, (loop, additions, _), zero = Writer(at), swap, constant(I32)
    index, own = loop.regions[0].parameters[0], [code.given(OWN_EXTENT, axis) for axis in range(3)]
    width, height, depth = (code.given("extent", axis) for axis in range(3))

    def piece(length: Value, axis: int) -> tuple[Value, Value]:
        share = code.add(_quotient(code, code.subtract(length, 1), own[axis]), 1)
        first = code.multiply(code.given("thread", axis), share)
        return first, code.add(first, code.apply(p.minimum, share, code.subtract(length, first)))

    def invocation(known: Known, y: Value, z: Value, x: Value, *totals: Value) -> Values:
        there = OnDemand(code, (x, y, z), known)

        def add(op: Op, totals: Values) -> Values:
            number = additions.index(op)
            return (
                *totals[:number],
                code.add(totals[number], there.value(op.inputs[-1])),
                *totals[number + 1 :],
            )

        return TRUE, *there.visit(region, additions, add, totals)

    def row(known: Known, number: Value, *totals: Value) -> Values:
        z = _quotient(code, number, height) if rank > 2 else zero
        y = code.subtract(number, code.multiply(z, height))
        return TRUE, *code.loop(*piece(width, 1), totals, partial(invocation, known, y, z))

    def add_to_gradient(op: Op, known: Known, total: Value) -> Values:
        indices = map(OnDemand(code, (), known).value, op.inputs[:-1])
        return code.op("atomic", (*indices, total), [total.type], replace(op.detail, is_guarded=False))[:0]

    def one_round(round_: Value) -> Values:
        known, zeros = _reads_of_a_round(code, loop, round_), [constant(op.inputs[-1].type) for op in additions]
        totals = code.loop(*piece(code.multiply(height, depth), 2), zeros, partial(row, known))
        for op, total in zip(additions, totals, strict=True):
            # An index that no invocation used may be out of range.
            code.branch(code.negation(code.equal(total, 0)), partial(add_to_gradient, op, known, total))
        return ()

    # The launch is only about as wide as the loop is long.
    start, stop = map(OnDemand(code, ()).value, loop.inputs[:2])
    step, x = code.convert(own[0], index.type), code.convert(code.given("thread", 0), index.type)

    def stride(number: Value) -> Values:
        done = code.multiply(number, step)
        is_left = code.less(x, code.subtract(code.subtract(stop, start), done))
        return TRUE, *code.branch(is_left, lambda: one_round(code.add(code.add(start, done), x)))

    def strides() -> Values:
        count = code.add(_quotient(code, code.subtract(code.subtract(stop, start), 1), step), 1)
        return code.loop(constant(index.type), count, (), stride)

    code.branch(code.less(start, stop), strides)
    return with_hopeful_loops(prune(code.finish(region.parameters, ())), at)


def without(region: Region, additions: Collection[Op], at: Location) -> Region:
    """What is left to run after the swapped launches."""
    code = Writer(at)
    Without(code, additions).region(region, *region.parameters)
    return with_hopeful_loops(prune(code.finish(region.parameters, ())), at)
