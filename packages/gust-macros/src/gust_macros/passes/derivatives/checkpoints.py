"""Visits the rounds of a loop from the last to the first, each with the values that it started from.

Most loops only add up, and their rounds need nothing but the index. The others keep a stack of checkpoints of
a fixed size, and run forward again from the nearest. The checkpoints are spaced by Griewank's binomial rule:
with `s` of them, `t` more passes serve up to C(s + t, t) rounds. So no number of rounds can overflow the stack.
"""

from collections.abc import Sequence

from gust_macros import primitives as p
from gust_macros.passes.derivatives.copier import Copier
from gust_macros.passes.derivatives.ssa import Op, Region, Value, Values, carried, live_in, walk
from gust_macros.passes.derivatives.writer import TRUE, constant
from gust_macros.types import F32, I32, Array, leaf_count

# A state as large as a CPU's first cache gets only a few checkpoints.
_LEAST_SLOTS, _MOST_SCALARS = 4, 4096


class Rounds:
    """`one` reverses a round. It takes the body's parameters and then adjoints, and gives those adjoints.

    The first `threaded` of them belong to carried values, and the others are sums.
    """

    def __init__(self, primal: Copier, loop: Op, end: Value, one: Region, threaded: int) -> None:
        self._primal, self._code, self._end, self._one, self._threaded = primal, primal.code, end, one, threaded
        (self._body,), self._start = loop.regions, primal.value(loop.inputs[0])
        self._first = {parameter: primal.value(first) for _, parameter, first, _ in carried(loop)}
        self._next = {parameter: following for _, parameter, _, following in carried(loop)}
        self._steps = {each: step for each in self._next if (step := self._step_of(each)) is not None}
        live = live_in(one)
        wanted = [old for old, own in zip(self._body.parameters, one.parameters, strict=False) if own in live]
        self._state = self._with_sources(wanted)

    def _step_of(self, parameter: Value) -> Value | None:
        """What each round adds to an integer, if that is always the same."""
        terms = () if parameter.is_float else self._next[parameter].made_by("apply", p.add)
        for own, other in zip(terms, terms[::-1], strict=True):
            if own is parameter and other.depth < parameter.depth:
                return self._primal.value(other)
        return None

    def _with_sources(self, wanted: Sequence[Value]) -> list[Value]:
        """Of these parameters and all that their next values need, those that must be stored."""
        changing = [each for each, following in self._next.items() if following is not each]
        stored, state = [each for each in changing if each not in self._steps], list[Value]()
        while (more := [each for each in stored if each in wanted or each in state]) != state:
            state = more
            live = live_in(self._body, (self._next[each] for each in state))
            wanted = [each for each in live if isinstance(each, Value)]
        return state

    def _parameters(self, index: Value, state: Sequence[Value]) -> Values:
        code, found = self._code, self._first | dict(zip(self._state, state, strict=True))
        for each, step in self._steps.items():
            rounds = code.convert(code.subtract(index, self._start), each.type)
            found[each] = code.add(found[each], code.multiply(rounds, step))
        return (index, *found.values())

    def _reverse_one(self, index: Value, state: Sequence[Value], adjoints: Sequence[Value]) -> Values:
        return Copier(self._code).region(self._one, *self._parameters(index, state), *adjoints)

    def _from_the_end(self, index: Value) -> Value:
        code = self._code
        return code.subtract(code.subtract(self._end, 1), code.subtract(index, self._start))

    def _has_no_order(self) -> bool:
        """Lanes that leave a loop at different rounds then still share its index."""
        one, count = self._one, len(self._body.parameters)
        if one.results[: self._threaded] != one.parameters[count : count + self._threaded]:
            return False
        loaded, added = ({op.detail.memory for op in walk(one) if op.kind == k} for k in ("load", "atomic"))
        return loaded.isdisjoint(added) and not any(op.kind in ("store", "barrier") for op in walk(one))

    def reversed(self, adjoints: Values, most_slots: int) -> Values:
        if self._state:
            return self._by_checkpoints(adjoints, self._slots(most_slots))
        has_no_order = self._has_no_order()

        def visit(index: Value, *adjoints: Value) -> Values:
            return TRUE, *self._reverse_one(index if has_no_order else self._from_the_end(index), (), adjoints)

        return self._code.loop(self._start, self._end, adjoints, visit)

    def _slots(self, most: int) -> int:
        size = sum(leaf_count(each.type) for each in self._state)
        slots = min(most, max(_LEAST_SLOTS, _MOST_SCALARS // size))
        if self._start.number is None or self._end.number is None:
            return slots
        return max(1, min(slots, int(self._end.number - self._start.number)))

    def _by_checkpoints(self, adjoints: Values, slots: int) -> Values:
        """A checkpoint is the index of a round, and then the state that it starts from."""
        code, bottom = self._code, constant(I32)
        first = (self._start, *(self._first[each] for each in self._state))
        stacks = [code.set(code.blank(Array(each.type, slots)), bottom, each) for each in first]
        width = len(stacks)

        def visit(index: Value, top: Value, *rest: Value) -> Values:
            target, here = self._from_the_end(index), [code.get(stack, top) for stack in rest[:width]]

            def advance(_: Value, top: Value, *rest: Value) -> Values:
                stacks, (at, *state) = rest[:width], rest[width:]
                room = code.subtract(constant(I32, slots), top)
                to = code.add(at, self._stride(code.subtract(target, at), room))
                reached, is_short = (to, *code.loop(at, to, state, self._round)), code.less(to, target)

                def push() -> Values:
                    above = code.add(top, 1)
                    return above, *(code.set(s, above, each) for s, each in zip(stacks, reached, strict=True))

                has_room = code.both(is_short, code.apply(p.greater, room, 1))
                return is_short, *code.branch(has_room, push, lambda: (top, *stacks)), *reached

            before, is_behind = (top, *rest[:width], *here), code.less(here[0], target)
            top, *after = code.branch(
                is_behind, lambda: code.loop(bottom, None, before, advance), lambda: before
            )
            # A checkpoint at the round itself has served its last.
            top = code.select(is_behind, top, code.apply(p.maximum, code.subtract(top, 1), 0))
            return TRUE, top, *after[:width], *self._reverse_one(target, after[width + 1 :], rest[width:])

        return code.loop(self._start, self._end, (bottom, *stacks, *adjoints), visit)[width + 1 :]

    def _round(self, index: Value, *state: Value) -> Values:
        self._primal.region(self._body, *self._parameters(index, state))
        return TRUE, *self._primal.all(self._next[each] for each in self._state)

    def _stride(self, distance: Value, room: Value) -> Value:
        """How far to go before the next checkpoint. `room` counts the free slots and the top one."""
        code, one = self._code, constant(distance.type, 1)

        def binomial() -> Values:
            slots, far = code.convert(room, F32), code.convert(distance, F32)

            def another_pass(_: Value, passes: Value, fewer: Value, served: Value) -> Values:
                passes = code.add(passes, 1)
                more = code.apply(p.divide, code.multiply(served, code.add(slots, passes)), passes)
                return code.less(more, code.add(far, 0.5)), passes, served, more

            first = constant(F32, 1), constant(F32, 1), code.add(slots, 1)
            fewer = code.loop(constant(I32), None, first, another_pass)[1]
            return (code.apply(p.minimum, code.convert(code.add(fewer, 0.5), distance.type), distance),)

        is_far = code.less(code.convert(room, distance.type), distance)
        return code.branch(
            code.equal(room, 1), lambda: (distance,), lambda: code.branch(is_far, binomial, lambda: (one,))
        )[0]
