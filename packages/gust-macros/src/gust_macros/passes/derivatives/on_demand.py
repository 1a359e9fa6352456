"""Does again some additions of an invocation's sweep, with only what they need."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from gust_macros.passes.derivatives.ssa import Op, Region, Value, Values, walk
from gust_macros.passes.derivatives.writer import Writer


class OnDemand:
    """For the invocation at `position`. To enter a loop, it must be `given` the index of one round."""

    def __init__(
        self, code: Writer, position: Sequence[Value], given: Mapping[Value, Value] | None = None
    ) -> None:
        self.code, self._position = code, position
        self._scopes: list[dict[Value, Value]] = [dict(given or {})]

    def value(self, old: Value) -> Value:
        op = old.op
        for scope in self._scopes:
            if old in scope:
                return scope[old]
        # A branch gives all its results. Those that come from a loop are not needed, and will be pruned.
        if op is None or op.kind == "loop":
            return old
        if op.kind == "given" and op.detail.which == "thread" and op.detail.axis < len(self._position):
            return self._position[op.detail.axis]  # type: ignore[no-any-return]
        inputs = tuple(map(self.value, op.inputs))
        self.code.location = op.location
        if op.kind == "branch":
            sides = (partial(self._all, side.results) for side in op.regions)
            found = self.branch(inputs[0], *sides)
        else:
            # Nothing has changed a gradient yet.
            kind = "read" if op.kind == "load" else op.kind
            found = self.code.op(kind, inputs, [each.type for each in op.outputs], op.detail)
        self._scopes[-1].update(zip(op.outputs, found, strict=True))
        return self._scopes[-1][old]

    def _all(self, values: Iterable[Value]) -> Values:
        return tuple(map(self.value, values))

    def branch(self, test: Value, *sides: Callable[[], Values]) -> Values:
        def scoped(side: Callable[[], Values]) -> Values:
            self._scopes.append({})
            found = side()
            self._scopes.pop()
            return found

        return self.code.branch(test, *(partial(scoped, side) for side in sides))

    def visit(
        self, region: Region, ops: Collection[Op], visit: Callable[[Op, Values], Values], state: Values
    ) -> Values:
        """Calls `visit` for each of these ops, under the conditions that lead to it."""
        for op in region.ops:
            if op in ops:
                state = visit(op, state)
            elif op.kind == "loop" and any(each in ops for each in walk(*op.regions)):
                state = self.visit(op.regions[0], ops, visit, state)
            elif any(each in ops for each in walk(*op.regions)):
                sides = (partial(self.visit, side, ops, visit, state) for side in op.regions)
                state = self.branch(self.value(op.inputs[0]), *sides)
        return state
