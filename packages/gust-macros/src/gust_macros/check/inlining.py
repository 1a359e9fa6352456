"""Writes a checked function out in its caller: a generator, or one that assigns its caller's variables.

In a generator's tree, a `Return` of a value stands for a `yield`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from gust_macros.check.frame import Frame
from gust_macros.check.places import mark_assigned, note_write, referenced
from gust_macros.check.values import NONE, Generated, Value
from gust_macros.check.variables import widen_shared
from gust_macros.check.views.state import Lifetime, Views
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import (
    Assign,
    Block,
    Break,
    Continue,
    Expr,
    For,
    Function,
    If,
    Local,
    Location,
    Return,
    Stmt,
    Variable,
    While,
    walk,
)
from gust_macros.tree.build import FALSE, TRUE, constant, zero
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import I32, Scalar


class _Copier(Rewriter):
    """Copies statements. With `renames`, each other variable becomes a new temporary of the frame's.

    The marks of `views` come along, so that the frame sees where a view goes stale across a `yield`.
    """

    def __init__(self, frame: Frame, views: Views, renames: Mapping[Variable, Variable] | None = None) -> None:
        super().__init__()
        self._frame, self._views, self._renames = frame, views, renames
        self._lifetimes: dict[Lifetime, Lifetime] = {}

    def _lifetime(self, old: Lifetime) -> Lifetime:
        if self._renames is None:
            return old
        if old not in self._lifetimes:
            reads = (self.variable(each) if isinstance(each, Variable) else each for each in old.reads)
            # The callee has checked its own names.
            self._lifetimes[old] = Lifetime(frozenset(reads))
        return self._lifetimes[old]

    def concerns(self, function: Function) -> bool:
        return False

    def new_variable(self, variable: Variable) -> Variable:
        if self._renames is None:
            return variable
        if variable in self._renames:
            return self._renames[variable]
        name = "t" if variable.temporary else variable.name.replace(".", "_") + "_"
        return self._frame.fresh(variable.type, name).variable

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        copy, spans = self.rebuilt(stmt), self._frame.program.spans
        if stmt in spans:
            spans[copy] = spans[stmt]
        if stmt in self._views.starts:
            self._frame.views.starts[copy] = self._lifetime(self._views.starts[stmt])
        if stmt in self._views.uses:
            lifetimes, span = self._views.uses[stmt]
            self._frame.views.uses[copy] = list(map(self._lifetime, lifetimes)), span
        return (copy,)


def _body_of(
    frame: Frame, function: Function, arguments: Sequence[Expr], shared: Mapping[Expr, str], stored: set[str]
) -> Block:
    """Emits what gives the parameters their values. `stored` names the variables that are rebound meanwhile."""
    renames: dict[Variable, Variable] = {}
    places = (node.place for node in walk(*function.body) if isinstance(node, Assign))
    assigned = {place.variable for place in places if isinstance(place, Local)}
    assigned |= {node.variable for node in walk(*function.body) if isinstance(node, For)}
    for parameter, argument in zip(function.parameters, arguments, strict=True):
        place = frame.origins.get(argument, argument)
        is_changed = parameter in function.by_reference
        if argument in shared:
            widen_shared(frame, shared[argument], frame.program.borrowed[function][parameter])
        is_same_object = (
            isinstance(place, Local)
            and not isinstance(place.type, Scalar)
            and place.type == parameter.type
            and parameter not in assigned
            and place.variable.name not in stored | frame.shared
        )
        if isinstance(place, Local) and (argument in shared or is_same_object):
            renames[parameter] = place.variable
            if is_changed and referenced(place):
                note_write(frame, place)
            if parameter in assigned:
                mark_assigned(frame, shared[argument])
        elif is_changed and referenced(place):
            cause = f"`{function.name}` changes its parameter `{parameter.name}`, and this argument is a copy"
            raise Refusal(Code.CHANGED_ARGUMENT, cause, "pass one variable, and do not assign it meanwhile")
        else:
            renames[parameter] = frame.copy(argument).variable
    frame.writing_calls += bool(function.by_reference or function.effects.writes)
    return _Copier(frame, frame.program.views[function], renames).block(function.body)


def _once(frame: Frame, body: Sequence[Stmt]) -> Stmt:
    """A block that `break` and `continue` leave."""
    return For(frame.location, frame.fresh(I32, "k").variable, constant(I32, 0), constant(I32, 1), tuple(body))


def jumps(block: Sequence[Stmt], kind: type) -> bool:
    """Whether a `break` or a `continue` here belongs to the loop around the block."""
    return any(
        isinstance(stmt, kind) or (isinstance(stmt, If) and jumps((*stmt.then, *stmt.otherwise), kind))
        for stmt in block
    )


def before_breaks(block: Sequence[Stmt], inserted: Callable[[Location], Stmt]) -> Block:
    new: list[Stmt] = []
    for stmt in block:
        if isinstance(stmt, Break):
            new.append(inserted(stmt.location))
        elif isinstance(stmt, If) and jumps([stmt], Break):
            then, otherwise = (before_breaks(side, inserted) for side in (stmt.then, stmt.otherwise))
            stmt = replace(stmt, then=then, otherwise=otherwise)
        new.append(stmt)
    return tuple(new)


class _Splicer:
    """Replaces the `Return`s of a body. What leaves it early sets a flag, and each loop on the way breaks."""

    def __init__(
        self, frame: Frame, at_value: Callable[[Location, Expr], list[Stmt]], *, resumes: bool
    ) -> None:
        self._frame, self._at_value, self._resumes = frame, at_value, resumes
        self._done: Local | None = None
        self._exits = 0

    def emit(self, body: Block) -> None:
        frame = self._frame
        *rest, last = body or (None,)
        is_plain_end = isinstance(last, Return) and not (self._resumes and last.value)
        block = self._block(body[: len(rest)] if is_plain_end else body, in_loop=False)
        if is_plain_end and isinstance(last, Return) and last.value:
            block += self._at_value(last.location, last.value)
        for stmt in [_once(frame, block)] if self._exits else block:
            frame.emit(stmt)

    def _set_done(self, location: Location) -> Stmt:
        self._done = self._done or self._frame.copy(FALSE)
        self._exits += 1
        return Assign(location, self._done, TRUE)

    def _if_done(self, location: Location) -> Stmt:
        assert self._done
        return If(location, self._done, (Break(location),), ())

    def _block(self, block: Sequence[Stmt], *, in_loop: bool) -> list[Stmt]:
        """`in_loop` says that the block ends a round of a loop."""
        new: list[Stmt] = []
        for stmt in block:
            is_last, exits = in_loop and stmt is block[-1], self._exits
            if isinstance(stmt, Return):
                new += self._return(stmt, is_last=is_last)
            elif not any(isinstance(node, Return) for node in walk(stmt)):
                new.append(stmt)
            elif isinstance(stmt, If):
                then, otherwise = (tuple(self._block(b, in_loop=is_last)) for b in (stmt.then, stmt.otherwise))
                new.append(replace(stmt, then=then, otherwise=otherwise))
            else:
                assert isinstance(stmt, For | While)
                new.append(replace(stmt, body=tuple(self._block(stmt.body, in_loop=True))))
                if self._exits > exits:
                    new.append(self._if_done(stmt.location))
        return new

    def _return(self, stmt: Return, *, is_last: bool) -> list[Stmt]:
        block = self._at_value(stmt.location, stmt.value) if stmt.value else []
        if not (self._resumes and stmt.value):
            return [*block, self._set_done(stmt.location), Break(stmt.location)]
        breaks, flagged = jumps(block, Break), before_breaks(block, self._set_done)
        if is_last or not jumps(block, Continue):
            return list(flagged)
        return [_once(self._frame, flagged), *([self._if_done(stmt.location)] if breaks else [])]


def inline_call(
    frame: Frame, function: Function, arguments: Sequence[Expr], shared: Mapping[Expr, str]
) -> Value:
    body = _body_of(frame, function, arguments, shared, set())
    result = function.result and frame.copy(zero(function.result))

    def at_value(location: Location, value: Expr) -> list[Stmt]:
        assert result
        return [Assign(location, result, value)]

    _Splicer(frame, at_value, resumes=False).emit(body)
    return result or NONE


def inline_generator(frame: Frame, generated: Generated, stored: set[str]) -> Callable[[Sequence[Stmt]], None]:
    """Passes the arguments now. The result emits the generator, with a loop's body at each `yield`."""
    body = _body_of(frame, generated.function, generated.arguments, generated.shared, stored)

    def around(inner: Sequence[Stmt]) -> None:
        def at_value(location: Location, value: Expr) -> list[Stmt]:
            return [Assign(location, generated.item, value), *_Copier(frame, frame.views).block(tuple(inner))]

        _Splicer(frame, at_value, resumes=True).emit(body)

    return around
