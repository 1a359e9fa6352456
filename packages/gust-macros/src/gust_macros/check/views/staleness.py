"""Refuses a view that would no longer give what NumPy's array holds.

NumPy works out `a - b` at once, and a kernel only where it is used. So nothing that it reads may be written in
between. The checker marks both places, and follows every path between them once the function is whole.
"""

from collections.abc import Iterator, Sequence

from gust_macros import tree
from gust_macros.check.frame import Frame
from gust_macros.check.values import Computed, View, is_writable
from gust_macros.check.views.state import Lifetime
from gust_macros.diagnostics import Code, Refusal, Span
from gust_macros.tree import Expr, Memory, Stmt, Variable

# What has gone stale on some path to a point, each with the statement at fault. None if no path gets there.
Stale = dict[Lifetime, Stmt] | None


def storage_of(base: Memory | Expr) -> Memory | Variable:
    if not isinstance(base, Expr):
        return base
    root = tree.root(base)
    assert isinstance(root, tree.Local | tree.Access)
    return root.variable if isinstance(root, tree.Local) else root.memory


def begin(frame: Frame, lifetime: Lifetime) -> None:
    frame.block.append(mark := tree.Pass(frame.location))
    frame.views.starts[mark] = lifetime


def need(frame: Frame, lifetimes: Sequence[Lifetime]) -> None:
    if lifetimes:
        frame.block.append(mark := tree.Pass(frame.location))
        frame.views.uses[mark] = lifetimes, frame.span(frame.operation)


def note_computed(frame: Frame, computed: Computed) -> None:
    views = (each for each in computed.operands if isinstance(each, View))
    reads = frozenset(storage_of(view.base) for view in views if not isinstance(view.base, Computed))
    frame.views.lifetimes[computed] = lifetime = Lifetime(reads)
    begin(frame, lifetime)


def computed_in(view: View) -> list[Computed]:
    found: dict[Computed, None] = {}
    pending = [view]
    while pending:
        if isinstance(base := pending.pop().base, Computed) and base not in found:
            found[base] = None
            pending += [each for each in base.operands if isinstance(each, View)]
    return list(found)


def note_use(frame: Frame, view: View) -> None:
    need(frame, [frame.views.lifetimes[each] for each in computed_in(view)])


def check_views(frame: Frame) -> None:
    if frame.views.uses:
        _Paths(frame).block(frame.block, {})


def _joined(*states: Stale) -> Stale:
    reached = [state for state in states if state is not None]
    return {key: stmt for state in reached for key, stmt in state.items()} if reached else None


def _written(stmt: Stmt) -> Iterator[Memory | Variable]:
    if isinstance(stmt, tree.Assign):
        yield storage_of(stmt.place)
    elif isinstance(stmt, tree.Atomic) and stmt.operation != "load":
        yield stmt.memory
    elif isinstance(stmt, tree.Invoke):
        yield from stmt.function.effects.writes
        for parameter, argument in zip(stmt.function.parameters, stmt.arguments, strict=True):
            if parameter in stmt.function.by_reference:
                yield storage_of(argument)


class _Paths:
    def __init__(self, frame: Frame) -> None:
        self._views, self._all = frame.views, set(frame.views.starts.values())
        self._breaks: Stale = None
        self._continues: Stale = None
        # What each loop makes stale for its next round, so that an outer loop's rounds need not find it again.
        self._carried: dict[Stmt, Stale] = {}

    def block(self, block: Sequence[Stmt], stale: Stale) -> Stale:
        for stmt in block:
            if stale is not None:
                stale = self._statement(stmt, stale)
        return stale

    def _statement(self, stmt: Stmt, stale: dict[Lifetime, Stmt]) -> Stale:
        match stmt:
            case tree.If():
                return _joined(self.block(stmt.then, stale), self.block(stmt.otherwise, stale))
            case tree.For() | tree.While():
                return self._loop(stmt, stale)
            case tree.Break():
                self._breaks = _joined(self._breaks, stale)
            case tree.Continue():
                self._continues = _joined(self._continues, stale)
            case tree.Return():
                pass
            case _ if stmt in self._views.starts:
                new = self._views.starts[stmt]
                replaced = {each: stmt for each in self._all if new.name and each.name == new.name}
                return {each: cause for each, cause in (stale | replaced).items() if each is not new}
            case _ if stmt in self._views.uses:
                self._check(stmt, stale)
                return stale
            case _:
                return {each: stmt for each in self._all if self._spoils(stmt, each)} | stale
        return None

    def _loop(self, loop: tree.For | tree.While, stale: Stale) -> Stale:
        outer = self._breaks, self._continues
        stale = _joined(self._carried.get(loop), stale)
        while True:
            self._breaks = self._continues = None
            end = self.block(loop.body, stale)
            again = _joined(end, self._continues, stale)
            if len(again or ()) == len(stale or ()):
                break
            stale = self._carried[loop] = again
        is_endless = isinstance(loop, tree.While) and isinstance(loop.condition, tree.Constant)
        after = self._breaks if is_endless and self._breaks is not None else _joined(self._breaks, stale)
        self._breaks, self._continues = outer
        return after

    def _spoils(self, stmt: Stmt, lifetime: Lifetime) -> bool:
        # Past a barrier, the rest of the workgroup may write.
        waits = (
            stmt.function.effects.barrier if isinstance(stmt, tree.Invoke) else isinstance(stmt, tree.Barrier)
        )
        if waits and any(not isinstance(each, Variable) and is_writable(each) for each in lifetime.reads):
            return True
        place = stmt.place if isinstance(stmt, tree.Assign) else None
        if isinstance(place, tree.Local) and place.variable is lifetime.within:
            return True
        return any(each in lifetime.reads for each in _written(stmt))

    def _check(self, use: Stmt, stale: dict[Lifetime, Stmt]) -> None:
        lifetimes, span = self._views.uses[use]
        for lifetime in lifetimes:
            if lifetime not in stale:
                continue
            line = stale[lifetime].location.lineno
            if lifetime.name:
                raise ambiguous(lifetime.name, f", since line {line} may have replaced it", span)
            cause = (
                f"arithmetic on arrays is done where it is used, and by then line {line} may have changed them"
            )
            remedy = "use it before that line, or keep it in an array: `d = np.zeros(3)`, and then `d[:] = ...`"
            raise Refusal(Code.STALE_VIEW, cause, remedy, span)


def ambiguous(name: str, reason: str = "", span: Span | None = None) -> Refusal:
    cause = f"it is not known which array `{name}` names here{reason}"
    remedy = (
        f"let it name rows of one array on every path, or give it room of its own: `{name} = np.zeros(3)`, "
        f"and then `{name}[:] = ...`"
    )
    return Refusal(Code.STALE_VIEW, cause, remedy, span)
