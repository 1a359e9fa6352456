"""For an adjoint in which all invocations add to one element, as for a parameter or each `x[j]` of a loop over
`j`.
"""

from dataclasses import replace
from functools import partial

from gust_macros import primitives as p
from gust_macros.passes.derivatives.copier import Copier
from gust_macros.passes.derivatives.ssa import EFFECTS, Op, Region, Value, Values, prune, walk
from gust_macros.passes.derivatives.uniformity import varying_in
from gust_macros.passes.derivatives.writer import TRUE, Writer, constant
from gust_macros.tree import Location
from gust_macros.types import F32, Scalar


def _shared_additions(region: Region) -> set[Op]:
    varying = varying_in(region)
    additions = (op for op in walk(region) if op.kind == "atomic" and op.detail.operation == "add")
    return {op for op in additions if varying.isdisjoint(op.inputs[:-1])}


def without_guards(region: Region, at: Location) -> Region | None:
    """With plain products, if it has a loop over shared elements. Its work then dwarfs a search for NaN after
    it.
    """
    shared = _shared_additions(region)
    if not any(op.kind == "loop" and shared.intersection(walk(*op.regions)) for op in walk(region)):
        return None
    code = Writer(at)
    _Unguarded(code).region(region, *region.parameters)
    return prune(code.finish(region.parameters, ()))


class _Unguarded(Copier):
    def op(self, op: Op, inputs: Values) -> Values:
        return (self.code.multiply(*inputs),) if op.kind == "scale" else super().op(op, inputs)


def with_hopeful_loops(region: Region, at: Location) -> Region:
    """A loop with no effects runs with plain products, and then again with guarded ones if it gives a NaN."""
    code = Writer(at)
    _Hopeful(code).region(region, *region.parameters)
    return prune(code.finish(region.parameters, ()))


class _Hopeful(Copier):
    def op(self, op: Op, inputs: Values) -> Values:
        code, kinds = self.code, {each.kind for each in walk(*op.regions)}
        is_pure = kinds.isdisjoint((*EFFECTS, "subgroup")) and all(
            isinstance(x.type, Scalar) for x in op.outputs
        )
        if not (op.kind == "loop" and "scale" in kinds and is_pure):
            return super().op(op, inputs)
        plain, guarded = _Unguarded(code), Copier(code)
        plain.values, guarded.values = dict(self.values), dict(self.values)
        found = plain.op(op, inputs)
        has_no_nan = code.both(*(code.equal(each, each) for each in found if each.is_float))
        return code.branch(has_no_nan, lambda: found, partial(guarded.op, op, inputs))


def with_subgroup_sums(region: Region, rank: int, at: Location, *, has_whole_groups: bool) -> Region | None:
    """One lane adds the sum of its subgroup, since a GPU runs the atomics of one element one after another.

    A CPU's emitter does the same by itself.
    """
    varying = varying_in(region)
    shared = {op for op in _shared_additions(region) if op not in varying and op.inputs[-1].type == F32}
    if not shared:
        return None
    code = Writer(at)
    _Summing(code, shared, 0 if has_whole_groups else rank).region(region, *region.parameters)
    return prune(code.finish(region.parameters, ()))


class _Summing(Copier):
    """Invocations past the extent now run too. Each follows the last real one, and touches no gradient."""

    def __init__(self, code: Writer, shared: set[Op], rank: int) -> None:
        super().__init__(code)
        self._shared = shared
        pairs = [(code.given("thread", axis), code.given("extent", axis)) for axis in range(rank)]
        self._is_real = code.both(TRUE, *(code.less(*pair) for pair in pairs))
        self._position = [code.apply(p.minimum, own, code.subtract(size, 1)) for own, size in pairs]
        # naga has no lane's number in a workgroup of several axes. No axis is longer than 1,024.
        x, y, z = (code.given("local", axis) for axis in range(3))
        own = code.add(code.multiply(code.add(code.multiply(z, 1024), y), 1024), x)
        self._is_first = code.equal(own, code.op("subgroup", [own], [own.type], "min")[0])

    def op(self, op: Op, inputs: Values) -> Values:
        code, zeros = self.code, tuple(constant(each.type) for each in op.outputs)
        if op.kind == "given" and op.detail.which == "thread" and op.detail.axis < len(self._position):
            return (self._position[op.detail.axis],)
        if op in self._shared:
            own: Value = code.select(self._is_real, inputs[-1], 0)
            (total,) = code.op("subgroup", [own], [F32], "add")
            place = replace(op.detail, is_guarded=True)
            code.branch(self._is_first, lambda: code.op("atomic", (*inputs[:-1], total), [F32], place)[:0])
            return zeros
        if op.kind in ("load", "store", "atomic"):
            return code.branch(self._is_real, partial(super().op, op, inputs), lambda: zeros)
        return super().op(op, inputs)
