"""Turns the scatter in a stencil's adjoint into a gather, which needs no atomics.

Where the invocation at `p` adds to the element at `p + shift`, an invocation for that element can do the work
again and add to it alone. An index that is clamped or wrapped is only guessed to have this form, and is tested
as the kernel runs. What fails the test is left to atomics, in a later launch.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from gust_macros import primitives as p
from gust_macros.passes.derivatives.copier import Without
from gust_macros.passes.derivatives.on_demand import OnDemand
from gust_macros.passes.derivatives.ssa import Op, Region, Value, Values, prune, walk
from gust_macros.passes.derivatives.uniformity import varying_in
from gust_macros.passes.derivatives.writer import FALSE, TRUE, Writer, constant
from gust_macros.tree import Buffer, Location, Memory
from gust_macros.types import I32, leaf_count

# The factors of a sum. A term is an axis of the position, a value that all invocations share, or None for 1.
Sum: TypeAlias = frozenset[tuple[int | Value | None, int]]
_Order: TypeAlias = dict[object, int]
_EDGES = ("min", "max", "minimum", "maximum", "clamp", "mod", "remainder", "bit_and")
# The work is done once for each shift.
_MOST_SHIFTS, _MOST_COPIED, _MOST_OPS = 49, 9, 6000


def _added(a: Sum, b: Sum, factor: int = 1) -> Sum:
    total = Counter(dict(a))
    total.update({term: own * factor for term, own in b})
    return frozenset(pair for pair in total.items() if pair[1])


def _axes(index: Sum) -> list[tuple[int, int]]:
    return [(term, factor) for term, factor in index if isinstance(term, int)]


class _Guesser:
    def __init__(self, region: Region) -> None:
        self._varying = varying_in(region)
        self._known: dict[Value, Sum | None] = {}
        self.doubtful: set[Value] = set()

    def __call__(self, value: Value) -> Sum | None:
        """What an index would be if nothing kept it inside its buffer."""
        if value not in self._known:
            self._known[value] = self._guess(value)
        return self._known[value]

    def _guess(self, value: Value) -> Sum | None:
        op = value.op
        if value.number is not None:
            return _added(frozenset(), frozenset([(None, int(value.number))]))
        if op and op.kind == "given" and op.detail.which == "thread":
            return frozenset([(op.detail.axis, 1)])
        name = op.detail.name if op and op.kind in ("apply", "call") else op and op.kind
        if op and name in ("add", "subtract"):
            a, b = map(self, op.inputs)
            if not self.doubtful.isdisjoint(op.inputs):
                self.doubtful.add(value)
            return None if a is None or b is None else _added(a, b, 1 if name == "add" else -1)
        if value not in self._varying:
            return frozenset([(value, 1)]) if value.depth == 0 else None
        if not op or name not in (*_EDGES, "select", "convert", "checked") or op.inputs[-1].is_float:
            return None
        self.doubtful.add(value)
        operands = op.inputs[1:] if name == "select" else op.inputs
        moving = [found for each in operands if (found := self(each)) and _axes(found)]
        found = min(moving, key=len, default=None)
        if found and name in ("mod", "remainder") and (period := self(operands[1])) and period <= found:
            return _added(found, period, -1)  # As in `(i - 1 + n) % n`.
        return found


class _Site(NamedTuple):
    """`indices` is the guess, and `shift` its part beside the position, for each axis of the dispatch."""

    indices: tuple[Sum, ...]
    shift: tuple[Sum, ...]
    is_certain: bool

    @property
    def axes(self) -> tuple[int, ...]:
        """For each axis of the dispatch, that of the buffer."""
        found = {_axes(index)[0][0]: number for number, index in enumerate(self.indices) if _axes(index)}
        return tuple(found[axis] for axis in range(len(found)))

    @property
    def channels(self) -> tuple[Sum | None, ...]:
        return tuple(None if _axes(index) else index for index in self.indices)


class Gather(NamedTuple):
    """Its extent is the gradient's lengths along `axes`. One that `fills` stores to all of the gradient."""

    region: Region
    gradient: Buffer
    axes: tuple[int, ...]
    fills: bool


def _sites(additions: Iterable[Op], guess: _Guesser, rank: int) -> dict[Op, _Site]:
    found: dict[Op, _Site] = {}
    for op in additions:
        indices = tuple(each for each in map(guess, op.inputs[:-1]) if each is not None)
        moving = sorted(filter(_axes, indices), key=_axes)
        if len(indices) == op.detail.axes and list(map(_axes, moving)) == [[(axis, 1)] for axis in range(rank)]:
            shift = tuple(each.difference(_axes(each)) for each in moving)
            found[op] = _Site(indices, shift, guess.doubtful.isdisjoint(op.inputs[:-1]))
    return {op: site for op, site in found.items() if site.axes == next(iter(found.values())).axes}


class _OnDemand(OnDemand):
    def __init__(self, code: Writer, position: Sequence[Value], order: _Order) -> None:
        super().__init__(code, position)
        self._order = order

    def sum(self, total: Sum) -> Value:
        found = constant(I32, dict(total).get(None, 0))
        terms = [(term, factor) for term, factor in total if term is not None]
        # Sets have no fixed order, and the emitted text must.
        for term, factor in sorted(terms, key=lambda pair: self._order.get(pair[0], -1)):
            value = self._position[term] if isinstance(term, int) else self.code.convert(self.value(term), I32)
            found = self.code.add(self.code.multiply(value, factor), found)
        return found

    def is_as_guessed(self, op: Op, site: _Site) -> Value:
        code = self.code
        pairs = [] if site.is_certain else zip(op.inputs, site.indices, strict=False)
        indices = [(code.convert(self.value(index), I32), self.sum(guess)) for index, guess in pairs]
        # A CPU sees that a difference is the same in all lanes.
        return code.both(
            *(code.equal(code.subtract(own, guess), 0) for own, guess in indices if own is not guess)
        )


def _is_below(code: Writer, index: Value, length: Value) -> Value:
    return code.both(code.apply(p.greater_equal, index, 0), code.less(index, length))


def _can_gather(region: Region) -> bool:
    """Each load of a gradient must see what was there at the start."""
    changed: set[object] = set()
    for op in walk(region):
        is_grouped = op.kind == "given" and op.detail.which in ("local", "group")
        if is_grouped or op.kind in ("loop", "barrier", "subgroup", "set"):
            return False
        if op.kind in ("load", "store", "atomic"):
            leaf = op.detail.memory, op.detail.steps
            if (
                None in op.detail.steps
                or op.detail.operation == "exchange"
                or (op.kind == "load" and leaf in changed)
            ):
                return False
            if op.kind != "load":
                changed.add(leaf)
    return True


def as_gathers(
    region: Region, rank: int, fresh: Collection[Memory], at: Location
) -> tuple[list[Gather], Region]:
    """Also gives what is left to run after them. The `fresh` gradients hold nothing yet."""
    if not _can_gather(region):
        return [], region
    used = {op.detail.memory for op in walk(region) if op.kind in ("load", "store")}
    additions: dict[Buffer, list[Op]] = {}
    for op in walk(region):
        if op.kind == "atomic" and op.detail.operation == "add" and op.detail.memory not in used:
            additions.setdefault(op.detail.memory, []).append(op)
    values = (*region.parameters, *(each for op in walk(region) for each in op.outputs))
    order: _Order = {each: number for number, each in enumerate(values)}
    guess, gathers, taken = _Guesser(region), list[Gather](), dict[Op, _Site | None]()
    for gradient, own in additions.items():
        sites = _sites(own, guess, rank)
        shifts = {site.shift for site in sites.values()}
        # Otherwise each invocation has elements of its own already.
        if (len(shifts) > 1 or not all(site.is_certain for site in sites.values())) and len(
            shifts
        ) <= _MOST_SHIFTS:
            gather = _gather(region, gradient, sites, gradient in fresh, order, Writer(at))
            if sum(1 for _ in walk(gather.region)) <= _MOST_OPS:
                gathers.append(gather)
                taken |= {op: sites.get(op) for op in own}
    return gathers, _rest(region, taken, order, Writer(at)) if gathers else region


def _gather(
    region: Region, gradient: Buffer, sites: dict[Op, _Site], is_fresh: bool, order: _Order, code: Writer
) -> Gather:
    axes = next(iter(sites.values())).axes
    position = [code.given("thread", axis) for axis in range(len(axes))]
    here = _OnDemand(code, position, order)
    targets = {(site.channels, op.detail.steps): op for op, site in sites.items()}
    totals = tuple(constant(op.inputs[-1].type) for op in targets.values())

    def add(there: _OnDemand, op: Op, totals: Values) -> Values:
        number = list(targets).index((sites[op].channels, op.detail.steps))
        old = totals[number]
        (new,) = there.branch(
            there.is_as_guessed(op, sites[op]),
            lambda: (code.plus(old, there.value(op.inputs[-1])),),
            lambda: (old,),
        )
        return (*totals[:number], new, *totals[number + 1 :])

    sources, is_inside = dict[tuple[Sum, ...], list[Value]](), dict[tuple[Sum, ...], Value]()
    for shift in dict.fromkeys(site.shift for site in sites.values()):
        source = sources[shift] = [
            code.subtract(own, here.sum(by)) for own, by in zip(position, shift, strict=True)
        ]
        is_inside[shift] = code.both(
            *(_is_below(code, at, code.given("extent", k)) for k, at in enumerate(source))
        )

    def add_all(totals: Values, tests: bool) -> Values:
        for shift, source in sources.items():
            there, own = (
                _OnDemand(code, source, order),
                {op for op, site in sites.items() if site.shift == shift},
            )
            visit = partial(there.visit, region, own, partial(add, there), totals)
            totals = code.branch(is_inside[shift] if tests else TRUE, visit, partial(tuple, totals))
        return totals

    # Away from the edges no load is under a test of its own, so a GPU has them all in flight at once.
    is_plain = len(sources) <= _MOST_COPIED and all(site.is_certain for site in sites.values())
    is_within = code.both(*is_inside.values()) if is_plain else FALSE
    totals = code.branch(is_within, partial(add_all, totals, False), partial(add_all, totals, True))
    fills = is_fresh and gradient.rank == len(axes) and len(targets) == leaf_count(gradient.element)
    for ((channels, _), op), total in zip(targets.items(), totals, strict=True):
        indices = [
            position[axes.index(n)] if each is None else here.sum(each) for n, each in enumerate(channels)
        ]
        tests = (
            _is_below(code, index, code.given(gradient, n)) for n, index in enumerate(indices) if n not in axes
        )
        place = replace(op.detail, is_flat=False, is_guarded=False, operation="store" if fills else "add")
        code.branch(code.both(*tests), partial(code.op, "store", (*indices, total), [], place))
    return Gather(prune(code.finish(region.parameters, ())), gradient, axes, fills)


def _rest(region: Region, taken: dict[Op, _Site | None], order: _Order, code: Writer) -> Region:
    """First the additions that the gathers have left, and then all else."""
    here = _OnDemand(code, [code.given("thread", axis) for axis in range(3)], order)

    def is_left(op: Op) -> Value:
        return code.negation(here.is_as_guessed(op, site)) if (site := taken[op]) else TRUE

    def add(op: Op, state: Values) -> Values:
        def atomic() -> Values:
            return code.op("atomic", map(here.value, op.inputs), [op.outputs[0].type], op.detail)[:0]

        return here.branch(is_left(op), atomic, tuple)

    # One test before any effect lets a CPU pass over the inside of the grid many invocations at a time.
    (has_work,) = here.visit(
        region, taken, lambda op, so_far: (code.apply(p.bit_or, *so_far, is_left(op)),), (FALSE,)
    )
    here.branch(has_work, partial(here.visit, region, taken, add, ()), tuple)
    Without(code, taken).region(region, *region.parameters)
    return prune(code.finish(region.parameters, ()))
