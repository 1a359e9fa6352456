"""Lets the threads of a GPU share the rounds of one invocation's loops along rows.

`as_teams` gives every invocation a workgroup. `with_late_teams` suits uneven rows: each thread runs an
invocation of its own, but gives up one that meets a long loop, and its team then runs those from the start.

Outside the shared loops, a team's threads all do the same, so they reach the same barriers. Only the first, its
leader, touches the buffers that the kernel writes there, and it passes on what it reads. Totals are joined
through workgroup memory, in an order that depends on the number of threads alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeAlias

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.analysis.restarts import restarts_of
from gust_macros.analysis.rounds import Total
from gust_macros.analysis.rows import holders_of
from gust_macros.passes.coarsen import as_helper, new_entry, with_entry
from gust_macros.passes.partial_totals import PartialTotals, joining
from gust_macros.tree import Assign, Barrier, Block, Expr, Function, Kernel, Location, Memory, Shared, Stmt
from gust_macros.tree.build import TRUE, scalar, zero
from gust_macros.tree.effects import summarise
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Operand, Term, as_expr, make
from gust_macros.types import I32, IVEC3, U32, U64, Type

Loops: TypeAlias = Mapping[Stmt, Sequence[Total]]

_THREAD, _LOCAL = Term(tree.Position(IVEC3, "thread")), Term(tree.Position(IVEC3, "local"))
# Uneven rows wait for memory, so this many rounds run at once.
_BATCH = 4


class Seats(NamedTuple):
    """A workgroup has some `teams` of `threads`, a power of two. If there are several, each is a subgroup."""

    threads: int
    teams: int = 1

    @property
    def lane(self) -> Term:
        return _LOCAL.x if self.teams == 1 else _LOCAL.x & self.threads - 1

    @property
    def is_leader(self) -> Term:
        return self.lane.equals(0)

    def cells(self, name: str, of: Type, count: int) -> Shared:
        """With `count` for each team."""
        return Shared(name, of, count * self.teams)

    def cell(self, at: Location, cells: Shared, index: Operand) -> Term:
        """One of the team's own. Its index is in range, so it has no message."""
        place = Term(as_expr(index, I32))
        if self.teams > 1:
            place += (_LOCAL.x >> self.threads.bit_length() - 1) * (cells.count // self.teams)
        return Term(tree.Element(cells.element, cells, (place.expr,), tree.Site(at, ())))

    def barrier(self, at: Location, *, buffers: bool = False) -> Stmt:
        return Barrier(at, buffers=buffers, is_of_subgroup=self.teams > 1)


def as_teams(kernel: Kernel, loops: Loops, threads: int) -> Kernel:
    """`loops` comes from `analysis.rows`."""
    team = _Team(kernel, loops, Seats(threads))
    kernel = team.kernel(kernel)
    return replace(kernel, shared=team.cells, workgroup_size=(threads, 1, 1), per_invocation=threads)


class Tier(NamedTuple):
    """These teams take the invocations that meet a loop of more than `longest` rounds."""

    seats: Seats
    longest: int


def with_late_teams(kernel: Kernel, loops: Loops, tiers: Sequence[Tier]) -> Kernel:
    """For a flat kernel. The tiers come in the order of their lengths, and all fill the same workgroup."""
    restarts, teams = (
        restarts_of(kernel, loops),
        [_Team(kernel, loops, seats, is_batched=True) for seats, _ in tiers],
    )
    alone = _Alone(kernel, {loop: loops[loop] for loop in restarts.loops}, tiers)
    code, values = new_entry(kernel.entry)
    at, workgroup = code.location, alone.workgroup
    code.assign(workgroup.cell(at, alone.gave_up, workgroup.lane), 0)
    for (seats, _), (_, count) in zip(tiers, alone.queues, strict=True):
        with code.when(seats.is_leader):
            code.assign(seats.cell(at, count, 0), 0)
    code.emit(tiers[-1].seats.barrier(at))
    with code.when(_THREAD.x.to(U32) < Term(tree.Extent(I32, 0)).to(U32)):
        code.invoke(as_helper(alone.function(kernel.entry), ()), _THREAD, *values)
    for (seats, _), (queue, count), team in zip(tiers, alone.queues, teams, strict=True):
        code.emit(seats.barrier(at, buffers=restarts.repeats_stores))
        with code.count("late", 0, seats.cell(at, count, 0)) as number:
            position = make(IVEC3, _THREAD.x - seats.lane + seats.cell(at, queue, number), 0, 0)
            code.invoke(as_helper(team.function(kernel.entry), ()), position, *values)
    return replace(
        with_entry(kernel, code.finish(), (1, 1)),
        shared=(alone.gave_up, *chain(*alone.queues), *(each for team in teams for each in team.cells)),
        workgroup_size=(workgroup.threads, 1, 1),
        trades_invocations=True,
    )


def _when(at: Location, condition: Term, *body: Stmt) -> Stmt:
    return tree.If(at, condition.expr, body, ())


class _AroundLoops(Rewriter):
    """Rewrites the functions that lead to some loops, and turns their calls into statements."""

    def __init__(self, kernel: Kernel, loops: Iterable[Stmt]) -> None:
        super().__init__()
        self._holders = holders_of(kernel, loops)
        self._before: list[Stmt] = []
        self._at = kernel.entry.location
        self._results: list[Type | None] = []

    def concerns(self, function: Function) -> bool:
        return function in self._holders

    def _function(self, function: Function) -> Function:
        outer, self._before = (self._before, self._at), []
        self._results.append(function.result)
        rewritten = super()._function(function)
        self._results.pop()
        self._before, self._at = outer
        return rewritten

    def expression(self, expr: Expr) -> Expr:
        if type(expr) is not tree.Call or expr.function not in self._holders:
            return self.rebuilt(expr)
        result = self.temporary(expr.type)
        call = tree.Invoke(self._at, result.variable, expr.function, expr.arguments)
        outer, self._before = self._before, []
        self._before = [*outer, *self.statement(call)]
        return result

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        self._at = stmt.location
        return [*self._steps(stmt)]

    def _steps(self, stmt: Stmt) -> Iterator[Stmt]:
        raise NotImplementedError

    def _head(self, expr: Expr) -> Expr:
        """A statement's own expression. What it needs first is left for `_taken`."""
        return self.expression(expr)

    def _taken(self) -> list[Stmt]:
        before, self._before = self._before, []
        return before

    def _held(self, at: Location, value: Expr) -> Term:
        self._before.append(Assign(at, held := self.temporary(value.type), value))
        return Term(held)

    def _bounds(self, loop: tree.For) -> tuple[Term, Term, Term]:
        """Also the number of rounds, which holds only if there are any."""
        start, stop = (self._held(loop.location, self._head(each)) for each in (loop.start, loop.stop))
        unsigned = U32 if scalar(loop.start).bits == 32 else U64
        return start, stop, stop.to(unsigned) - start.to(unsigned)

    def _in_batches(
        self, loop: tree.For, bounds: Sequence[Term], own: PartialTotals, lane: Term, lanes: int
    ) -> Stmt | None:
        """For a loop that has some rounds, and changes only its totals.

        A round past the end repeats the last and is undone, so no load is under a test.
        """
        at, (start, stop, count), body = loop.location, bounds, own.body()
        if summarise(body)[0].writes or any(isinstance(node, tree.Continue) for node in tree.walk(*body)):
            return None
        unsigned, number, rounds = scalar(count.expr), Term(self.temporary(count.type)), list[Stmt]()
        kept = [(value, self.temporary(value.type)) for value in own.values]
        for item in range(_BATCH):
            offset = number * (_BATCH * lanes) + (lane + item * lanes).to(unsigned)
            counter = (start + offset.to(scalar(start.expr))).apply(p.maximum, start).apply(p.minimum, stop - 1)
            rounds += [Assign(at, own.counter, counter.expr), *(Assign(at, old, now.expr) for now, old in kept)]
            rounds += [
                *body,
                *(Assign(at, now.expr, (offset < count).choose(now, Term(old)).expr) for now, old in kept),
            ]
        batches = (count - 1 >> (_BATCH * lanes).bit_length() - 1) + 1
        return tree.For(at, number.variable, make(unsigned, 0).expr, batches.expr, tuple(rounds))

    def _compound(self, stmt: Stmt) -> Iterator[Stmt]:
        at = stmt.location
        match stmt:
            case tree.If():
                condition = self._head(stmt.condition)
                yield from self._taken()
                yield tree.If(at, condition, self.block(stmt.then), self.block(stmt.otherwise))
            case tree.For():
                start, stop = self._head(stmt.start), self._head(stmt.stop)
                yield from self._taken()
                yield tree.For(at, stmt.variable, start, stop, self.block(stmt.body))
            case tree.While():
                condition = self._head(stmt.condition)
                if first := self._taken():
                    first.append(_when(at, ~Term(condition), tree.Break(at)))
                yield tree.While(at, TRUE if first else condition, (*first, *self.block(stmt.body)))
            case tree.Return():
                value = stmt.value and self._head(stmt.value)
                yield from self._taken()
                yield tree.Return(at, value)
            case tree.Invoke():
                arguments = tuple(map(self._head, stmt.arguments))
                yield from self._taken()
                yield tree.Invoke(at, stmt.target, self.function(stmt.function), arguments)
            case _:
                new = self.rebuilt(stmt)
                yield from (*self._taken(), new)


class _Alone(_AroundLoops):
    """An invocation that meets a long loop joins a tier's queue, and returns through every caller."""

    def __init__(self, kernel: Kernel, loops: Loops, tiers: Sequence[Tier]) -> None:
        super().__init__(kernel, loops)
        self._loops, self._tiers = loops, tiers
        self.workgroup = Seats(tiers[0].seats.threads * tiers[0].seats.teams)
        self.gave_up = self.workgroup.cells("gave_up", I32, self.workgroup.threads)
        self.queues = [(s.cells("late", I32, s.threads), s.cells("late_count", I32, 1)) for s, _ in tiers]

    def _steps(self, stmt: Stmt) -> Iterator[Stmt]:
        at, result, one = stmt.location, self._results[-1], make(I32, 1).expr
        gave_up, leave = (
            self.workgroup.cell(at, self.gave_up, _LOCAL.x),
            tree.Return(at, zero(result) if result else None),
        )
        if not isinstance(stmt, tree.For) or stmt not in self._loops:
            yield from self._compound(stmt)
            if isinstance(stmt, tree.Invoke) and stmt.function in self._holders:
                yield _when(at, gave_up.differs_from(0), leave)
            return
        start, stop, count = bounds = self._bounds(stmt)
        place, own, steps = self.temporary(I32), PartialTotals(stmt, self._loops[stmt], self), list[Stmt]()
        yield from self._taken()
        for (seats, longest), (queue, length) in reversed(list(zip(self._tiers, self.queues, strict=True))):
            join = tree.Atomic(at, place.variable, "add", seats.cell(at, length, 0).expr, (one,))
            wait = Assign(at, seats.cell(at, queue, Term(place)).expr, seats.lane.expr)
            steps.append(_when(at, count > longest, join, wait, Assign(at, gave_up.expr, one), leave))
        if batches := self._in_batches(stmt, bounds, own, make(I32, 0), 1):
            steps += [*own.beginning(make(I32, 0)), batches, *own.ending()]
        else:
            steps.append(tree.For(at, stmt.variable, start.expr, stop.expr, self.block(stmt.body)))
        yield _when(at, start < stop, *steps)


class _Team(_AroundLoops):
    def __init__(self, kernel: Kernel, loops: Loops, seats: Seats, is_batched: bool = False) -> None:
        super().__init__(kernel, loops)
        self._is_batched = is_batched
        self._loops, self._seats, self._written = loops, seats, kernel.entry.effects.writes
        # Each use of these follows a barrier. Any other buffer is read-only, or else the leader's alone.
        self._contested = self._written_in(tuple(loops))
        self._cells: dict[tuple[str, Type], Shared] = {}

    @property
    def cells(self) -> tuple[Shared, ...]:
        return tuple(self._cells.values())

    def _cells_for(self, name: str, of: Type, count: int) -> Shared:
        return self._cells.setdefault((name, of), self._seats.cells(name, of, count))

    def _written_in(self, block: Block) -> frozenset[Memory]:
        effects = summarise(block)[0]
        return self._written & (effects.reads | effects.writes)

    def _head(self, expr: Expr) -> Expr:
        expr = self.expression(expr)
        if not self._written_in((tree.Return(self._at, expr),)):
            return expr
        held = self.temporary(expr.type)
        self._before += self._by_leader(Assign(self._at, held, expr))
        return held

    def _steps(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, tree.For) and stmt in self._loops:
            start, stop, count = self._bounds(stmt)
            yield from self._taken()
            yield _when(stmt.location, start < stop, *self._shared(stmt, start, stop, count))
        elif isinstance(stmt, Assign) or (isinstance(stmt, tree.Invoke) and stmt.function not in self._holders):
            new = self.rebuilt(stmt)
            yield from self._taken()
            yield from self._by_leader(new) if self._written_in((new,)) else (new,)
        else:
            yield from self._compound(stmt)

    def _by_leader(self, stmt: Stmt) -> Iterator[Stmt]:
        at, variables = stmt.location, sorted(assigned(stmt), key=lambda variable: variable.name)
        pairs = [
            (
                tree.Local(each.type, each),
                self._seats.cell(at, self._cells_for(f"passed{number}", each.type, 1), 0).expr,
            )
            for number, each in enumerate(variables)
        ]
        is_contested = bool(self._contested & self._written_in((stmt,)))
        if pairs or is_contested:
            yield self._seats.barrier(at, buffers=is_contested)
        yield _when(at, self._seats.is_leader, stmt, *(Assign(at, cell, local) for local, cell in pairs))
        if pairs:
            yield self._seats.barrier(at)
            yield from (Assign(at, local, cell) for local, cell in pairs)

    def _shared(self, loop: tree.For, start: Term, stop: Term, count: Term) -> Iterator[Stmt]:
        at, seats, totals = loop.location, self._seats, self._loops[loop]
        own = PartialTotals(loop, totals, self)
        if self._written_in(loop.body):
            yield seats.barrier(at, buffers=True)
        yield from own.beginning(seats.lane)
        batches = self._is_batched and self._in_batches(
            loop, (start, stop, count), own, seats.lane, seats.threads
        )
        yield batches or self._one_by_one(loop, start, count, own)
        if totals:
            yield from self._joined(at, totals, own)
        for store in own.ending():
            yield store if isinstance(store.place, tree.Local) else _when(at, seats.is_leader, store)

    def _one_by_one(self, loop: tree.For, start: Term, count: Term, own: PartialTotals) -> Stmt:
        of, unsigned, (threads, _), lane = scalar(loop.start), scalar(count.expr), self._seats, self._seats.lane
        number, has_one_more = self.temporary(unsigned), lane.to(unsigned) < (count & threads - 1)
        rounds = (count >> threads.bit_length() - 1) + has_one_more.to(unsigned)
        counter = Assign(
            loop.location, own.counter, (start + lane.to(of) + (Term(number) * threads).to(of)).expr
        )
        return tree.For(
            loop.location, number.variable, make(unsigned, 0).expr, rounds.expr, (counter, *own.body())
        )

    def _joined(self, at: Location, totals: Sequence[Total], own: PartialTotals) -> Iterator[Stmt]:
        """Every thread gets the totals, in two steps. Each step's barrier frees the other's cells."""
        values = own.values
        heads = 1 << (self._seats.threads.bit_length() - 1) // 2
        theirs = [[Term(self.temporary(value.type)) for value in own.of(total)] for total in totals]
        joins = [joining(at, total, own.of(total), other) for total, other in zip(totals, theirs, strict=True)]

        def gather(cells: list[Shared], places: list[Term]) -> Iterator[Stmt]:
            for place in places:
                targets = values if place is places[0] else [each for other in theirs for each in other]
                for target, memory in zip(targets, cells, strict=True):
                    yield Assign(at, target.expr, self._seats.cell(at, memory, place).expr)
                yield from () if place is places[0] else joins

        def published(name: str, count: int) -> tuple[list[Shared], list[Stmt]]:
            cells = [self._cells_for(f"{name}{k}", value.type, count) for k, value in enumerate(values)]
            places = (self._seats.cell(at, each, self._seats.lane & count - 1).expr for each in cells)
            return cells, [Assign(at, place, value.expr) for place, value in zip(places, values, strict=True)]

        (first, all_store), (second, heads_store) = (
            published("partial", self._seats.threads),
            published("head", heads),
        )
        column = [(self._seats.lane & heads - 1) + row for row in range(0, self._seats.threads, heads)]
        yield from (*all_store, self._seats.barrier(at))
        yield _when(at, self._seats.lane < heads, *gather(first, column), *heads_store)
        yield self._seats.barrier(at)
        yield from gather(second, [make(I32, head) for head in range(heads)])
