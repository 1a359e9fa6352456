"""Control flow for a gang whose lanes may disagree.

Variables are kept in SSA form as the code is written, and hold the values of the *active* lanes alone. So
an assignment needs no blend, and a value stays uniform inside a branch that only some lanes take.

Every construct is a scope, and `break`, `continue` and `return` jump to a scope's end. If other lanes still
have work to do on the way, the jumping lanes *wait*: their mask and their variables are put aside, and are
blended back in when the scope ends. Otherwise the jump is an ordinary branch.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from gust_cpu.emit.gang import Gang, common_stride
from gust_cpu.emit.ir import FALSE, BasicBlock, Leaves, Value

Body: TypeAlias = Callable[[], None]
Bindings: TypeAlias = dict[object, Leaves]
# For each loop, the values that it carries from round to round. Only their types and strides matter.
LoopShapes: TypeAlias = dict[object, Bindings]

# Each attempt at a loop finds at least one more varying value. After this many, assume that all are.
_ATTEMPTS = 6
_MASK = "mask"


class _Waiting(NamedTuple):
    """The key of a variable, or of the mask, of the lanes that wait at a scope's end."""

    scope: object
    variable: object


@dataclass
class State:
    """`occupied` says that some lane is known to be active. Otherwise, a uniform index may be out of range."""

    mask: Value
    variables: Bindings = field(default_factory=dict)
    waiting: Bindings = field(default_factory=dict)
    occupied: bool = True
    reachable: bool = True

    def copy(self) -> "State":
        return replace(self, variables=self.variables.copy(), waiting=self.waiting.copy())


@dataclass
class _Scope:
    """`outputs` are the variables that are assigned inside and outlive it. Lanes escape a `leaky` scope."""

    key: object
    outputs: Collection[object]
    entry: State
    is_side: bool = False
    leaky: bool = False
    edges: list[tuple[BasicBlock, Bindings]] = field(default_factory=list)


class Flow:
    def __init__(self, gang: Gang, mask: Value, shapes: LoopShapes) -> None:
        self.gang, self.state, self._shapes = gang, State(mask), shapes
        self._scopes: list[_Scope] = []

    def enclose(self, key: object, outputs: Collection[object], body: Body, *, is_side: bool = False) -> bool:
        """Writes a scope, and says whether lanes may have left it for an outer one."""
        scope = _Scope(key, outputs, self.state.copy(), is_side)
        self._scopes.append(scope)
        body()
        self._leave(scope)
        self._scopes.pop()
        self._end(scope)
        return scope.leaky

    def jump(self, key: object) -> None:
        """Sends the active lanes to the end of an open scope."""
        depth = next(k for k in reversed(range(len(self._scopes))) if self._scopes[k].key == key)
        target, inner = self._scopes[depth], self._scopes[depth + 1 :]
        busy = self._innermost_with_other_lanes(inner)
        if busy is None:
            self._leave(target)
            return
        state, waiting = self.state, self.state.waiting
        for name in target.outputs:
            if new := state.variables.get(name):
                waiting[_Waiting(key, name)] = self._blend(state.mask, new, waiting.get(_Waiting(key, name)))
        (earlier,) = waiting.get(_Waiting(key, _MASK), (FALSE,))
        waiting[_Waiting(key, _MASK)] = (self.gang.union(earlier, state.mask),)
        for scope in inner:
            scope.leaky = True
        state.mask = FALSE
        self._leave(busy)

    def jump_unless(self, condition: Value, key: object) -> None:
        self.branch(condition, (), lambda: None, lambda: self.jump(key))

    def require_lanes(self) -> None:
        """Skips what follows if no lane is active. Memory, loops and effects all need an active lane."""
        if not self.state.occupied and (busy := self._innermost_with_other_lanes(self._scopes)):
            some, self.gang.block = self.gang.fork(self.gang.any(self.state.mask))
            state = self.state
            self.state = replace(state, mask=FALSE)
            self._add_edge(busy)
            self.state, self.gang.block = state, some
        self.state.occupied = True

    def stop(self) -> None:
        """Marks what follows as unreachable. Body may still be written there."""
        self.gang.block = self.gang.new_block()
        self.state = State(FALSE, reachable=False)

    def branch(self, condition: Value, outputs: Collection[object], then: Body, otherwise: Body) -> None:
        if condition.known is not None:
            (then if condition.known else otherwise)()
        elif condition.stride == 0:
            self.enclose(object(), outputs, lambda: self._take_one_side(condition, then, otherwise))
        else:
            self._take_both_sides(condition, outputs, then, otherwise)

    def loop(self, key: object, outputs: Collection[object], body: Body, counter: object, notes: str) -> None:
        """Repeats `body` until every lane has jumped out.

        `counter` is a variable that dies with the loop, and `notes` is metadata for its last branch.
        """
        self.require_lanes()
        names = [*outputs, counter]
        if self.state.reachable:
            self.enclose(key, outputs, lambda: self._repeat(key, names, body, notes))

    def _take_one_side(self, condition: Value, then: Body, otherwise: Body) -> None:
        gang, scope = self.gang, self._scopes[-1]
        for block, side in zip(gang.fork(condition.text), (then, otherwise), strict=True):
            gang.block, self.state = block, scope.entry.copy()
            side()
            self._leave(scope)

    def _take_both_sides(
        self, condition: Value, outputs: Collection[object], then: Body, otherwise: Body
    ) -> None:
        gang, before, ends, leaky = self.gang, self.state, [], False
        for chosen, side in ((condition, then), (gang.opposite(condition), otherwise)):
            mask, waiting = gang.both(before.mask, chosen), self.state.waiting
            self.state = State(mask, before.variables.copy(), waiting, False, self.state.reachable)
            leaky |= self.enclose(object(), outputs, side, is_side=True)
            ends.append(self.state)
        first, state = ends
        for name in outputs if first.mask != FALSE else ():
            if value := first.variables.get(name):
                other = state.variables.get(name) if state.mask != FALSE else None
                state.variables[name] = self._blend(condition, value, other)
        state.mask = gang.union(first.mask, state.mask)
        self._settle(before, leaky)

    def _repeat(self, key: object, names: list[object], body: Body, notes: str) -> None:
        """Writes the loop with the strides known so far, and again with wider ones until they hold."""
        gang, start, before = self.gang, self.state, self.gang.block
        marks = len(gang.blocks), [len(scope.edges) for scope in self._scopes]
        initial, attempt = self._bindings(names), 0
        shapes = self._shapes.setdefault(key, {})
        _widen(shapes, {name: initial[name] for name in names if name in initial})
        while True:
            head = gang.block = gang.new_block()
            phis = {name: tuple(map(gang.fresh, shape)) for name, shape in shapes.items()}
            self.state = start.copy()
            self._bind(phis)
            entered = self._bindings(names)
            body()
            self.require_lanes()
            final = self._bindings(names) if self.state.reachable else {}
            changed = {name: value for name, value in final.items() if value != entered.get(name)}
            starts = {name: initial[name] for name in (*phis, *changed) if name in initial}
            widened = _widen(shapes, changed) | _widen(shapes, starts)
            if not widened:
                break
            if (attempt := attempt + 1) >= _ATTEMPTS:
                _widen(shapes, {n: _varying(v) for n, v in changed.items() if n is not names[-1]})
            del gang.blocks[marks[0] :]
            for scope, count in zip(self._scopes, marks[1], strict=True):
                del scope.edges[count:]
        edges = [(before, initial), *([(gang.block, final)] if final else [])]
        for name, results in phis.items():
            self._merge(head, edges, name, results)
        for block, _ in edges:
            gang.block = block
            gang.go(head, "" if block is before else notes)
        self.stop()

    def _innermost_with_other_lanes(self, scopes: list[_Scope]) -> _Scope | None:
        waiting = self.state.waiting
        return next((s for s in reversed(scopes) if s.is_side or _Waiting(s.key, _MASK) in waiting), None)

    def _bindings(self, names: Collection[object]) -> Bindings:
        """The state as one dictionary, with just these of its variables."""
        state = self.state
        kept = {n: state.variables[n] for n in names if n in state.variables} if state.mask != FALSE else {}
        return {**kept, **state.waiting, _MASK: (state.mask,)}

    def _bind(self, bindings: Bindings) -> None:
        for name, value in bindings.items():
            if name is _MASK:
                (self.state.mask,) = value
            else:
                (self.state.waiting if isinstance(name, _Waiting) else self.state.variables)[name] = value

    def _add_edge(self, scope: _Scope) -> None:
        if self.state.reachable:
            scope.edges.append((self.gang.block, self._bindings(scope.outputs)))

    def _leave(self, scope: _Scope) -> None:
        if self.state.reachable:
            self._add_edge(scope)
            self.stop()

    def _end(self, scope: _Scope) -> None:
        """Joins the paths that reach a scope's end, and takes back the lanes that wait there."""
        if not scope.edges:
            self.stop()
            return
        joined = self._join(scope)
        self.state = state = State(FALSE, scope.entry.variables.copy())
        (returning,) = joined.pop(_Waiting(scope.key, _MASK), (FALSE,))
        for name in scope.outputs:
            if value := joined.pop(_Waiting(scope.key, name), None):
                joined[name] = self._blend(returning, value, joined.get(name))
        self._bind(joined)
        state.mask = self.gang.union(state.mask, returning)
        self._settle(scope.entry, scope.leaky)

    def _settle(self, entry: State, leaky: bool) -> None:
        """If no lane escaped, restores the mask from the scope's entry, which may be the constant `TRUE`."""
        restored = not leaky and self.state.mask != FALSE
        self.state.occupied = restored and entry.occupied
        if restored:
            self.state.mask = entry.mask

    def _join(self, scope: _Scope) -> Bindings:
        gang, edges = self.gang, scope.edges
        if len(edges) == 1:
            gang.block, bindings = edges[0]
            return bindings
        join, joined = gang.new_block(), {}
        for name in {name: None for _, bindings in edges for name in bindings}:
            values = {bindings.get(name) for _, bindings in edges}
            if len(values) == 1 or values == {None, scope.entry.variables.get(name)}:
                joined[name] = next(filter(None, values))
            else:
                joined[name] = self._merge(join, edges, name)
        for block, _ in edges:
            gang.block = block
            gang.go(join)
        gang.block = join
        return joined

    def _merge(
        self, join: BasicBlock, edges: list[tuple[BasicBlock, Bindings]], name: object, results: Leaves = ()
    ) -> Leaves:
        sources = [(block, bindings.get(name)) for block, bindings in edges]
        merged = []
        for k in range(len(results) or max(len(value or ()) for _, value in sources)):
            incoming = [(block, value[k] if value else None) for block, value in sources]
            first = incoming[0][1]
            if first and not results and all(value == first for _, value in incoming):
                merged.append(first)
            else:
                merged.append(self.gang.phi(join, incoming, results[k] if results else None))
        return tuple(merged)

    def _blend(self, condition: Value, then: Leaves, otherwise: Leaves | None) -> Leaves:
        if otherwise is None:
            return then
        return tuple(self.gang.select(condition, a, b) for a, b in zip(then, otherwise, strict=True))


def _varying(leaves: Leaves) -> Leaves:
    return tuple(leaf._replace(stride=None) for leaf in leaves)


def _widen(shapes: Bindings, values: Bindings) -> bool:
    """Widens the strides in `shapes` to cover these values, and says whether any of them changed."""
    widened = False
    for name, value in values.items():
        old = shapes.get(name)
        pairs = zip(old or value, value, strict=True)
        shapes[name] = tuple(Value(a.type, "%", common_stride([a, b])) for a, b in pairs)
        widened |= shapes[name] != old
    return widened
