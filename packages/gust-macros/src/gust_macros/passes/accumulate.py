"""Makes atomic the accumulating stores of a `par_for` whose element several rounds may share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.accesses import Accesses, Use
from gust_macros.analysis.polynomials import Polynomial
from gust_macros.analysis.sharing import conditions_for_own
from gust_macros.analysis.updates import Step, Update, Updates
from gust_macros.tree import Assign, Atomic, Constant, Expr, Function, If, Kernel, Location, Logical, Stmt
from gust_macros.tree.build import FALSE, TRUE, apply, constant, convert, logical, negation, part
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import BOOL, I32, I64, U64, Vector


def accumulate(kernel: Kernel, accesses: Accesses) -> Kernel:
    """Gives the kernel itself if nothing changes."""
    stores = [use for use in accesses.uses if use.value]
    functions = dict.fromkeys(use.function for use in stores if use.memory in use.function.effects.reads)
    updates = {store: update for each in functions for store, update in Updates(each).found.items()}
    axes = accesses.axes[: kernel.rank]
    rivals = [use for use in stores if use.is_atomic or use.stmt in updates]
    # For each shared update, the condition under which it is the round's own after all.
    shared: dict[Update, Expr] = {}
    for use in rivals:
        if (update := updates.get(use.stmt)) and update.has_atomics:
            found = [conditions_for_own(use, other, axes) for other in rivals]
            if any(each != set() for each in found):
                is_plain = use.function is kernel.entry and None not in found and not update.absorbed
                shared[update] = (
                    all_hold(set().union(*filter(None, found))) if is_plain and update not in shared else FALSE
                )
    agreed = {
        use.stmt for use in stores if _is_agreed(use, stores) and conditions_for_own(use, use, axes) is None
    }
    return _Accumulate(shared, agreed).kernel(kernel) if shared or agreed else kernel


def _is_agreed(use: Use, stores: list[Use]) -> bool:
    """As in `seen[keys[i]] = True`, whose result is the same in any order."""
    values = {_constant_of(other.stmt) for other in stores if other.memory is use.memory}
    return len(values) == 1 and None not in values


def _constant_of(stmt: Stmt) -> str | None:
    return repr(stmt.value.value) if isinstance(stmt, Assign) and isinstance(stmt.value, Constant) else None


def all_hold(conditions: set[Polynomial]) -> Expr:
    """True where none is negative."""
    if any(symbol.expr is None for each in conditions for symbol in each.symbols):
        return FALSE
    # Sets have no fixed order, and the emitted text must.
    ordered = sorted(
        sorted(([symbol.number for symbol in monomial], factor, monomial) for monomial, factor in each.terms)
        for each in conditions
    )
    tests = []
    for terms in ordered:
        products = [
            _folded(p.multiply, constant(I32, factor), *(convert(s.expr, I32) for s in monomial if s.expr))
            for _, factor, monomial in terms
        ]
        tests.append(apply(p.greater_equal, _folded(p.add, *products), 0))
    return logical("and", *tests)


def _folded(primitive: p.Primitive, *operands: Expr) -> Expr:
    return reduce(lambda a, b: apply(primitive, a, b), operands)


class _Accumulate(Rewriter):
    def __init__(self, shared: dict[Update, Expr], agreed: set[Stmt]) -> None:
        super().__init__()
        self._shared = {update.stmt: (update, is_own) for update, is_own in shared.items()}
        self._absorbed = {stmt for update in shared for stmt in update.absorbed}
        self._agreed = agreed

    def concerns(self, function: Function) -> bool:
        return bool(function.effects.writes)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if stmt in self._absorbed:
            return ()
        if stmt in self._agreed:
            assert isinstance(stmt, Assign)
            return (replace(self.rebuilt(stmt), agreed=True),)
        if stmt not in self._shared:
            return (self.rebuilt(stmt),)
        update, is_own = self._shared[stmt]
        atomic = (*self._flags(update), *self._update(update))
        if update.only_if:
            atomic = (If(stmt.location, update.only_if, atomic, ()),)
        return atomic if is_own is FALSE else (If(stmt.location, is_own, (self.rebuilt(stmt),), atomic),)

    def _flags(self, update: Update) -> Iterator[Stmt]:
        """Of the rounds that improve an element, the first at least sees that it does."""
        if update.flags and isinstance(stmt := update.stmt, If):
            test = (
                stmt.condition.right
                if update.only_if and isinstance(stmt.condition, Logical)
                else stmt.condition
            )
            assert isinstance(test, tree.Apply)
            place, operand = update.steps[0].place, update.steps[0].operand
            old = self.temporary(place.type)
            yield Atomic(stmt.location, old.variable, "load", place, ())
            is_left = (test.primitive in (p.less, p.less_equal)) == (update.steps[0].operation == "min")
            operands = (operand, old) if is_left else (old, operand)
            yield If(stmt.location, replace(test, operands=operands), self.block(update.flags), ())

    def _update(self, update: Update) -> Iterator[Stmt]:
        at, steps = update.stmt.location, update.steps
        if len(steps) > 1 or steps[0].nan or isinstance(steps[0].place.type, Vector):
            # An operand may read what an earlier step changes.
            held = [self.temporary(step.operand.type) for step in steps]
            yield from (Assign(at, each, step.operand) for each, step in zip(held, steps, strict=True))
            steps = tuple(step._replace(operand=each) for each, step in zip(held, steps, strict=True))
        for step in steps:
            if isinstance(of := step.place.type, Vector):
                for index in range(of.count):
                    yield from self._step(
                        at, Step(part(step.place, index), step.operation, part(step.operand, index))
                    )
            else:
                yield from self._step(at, step)

    def _step(self, at: Location, step: Step) -> Iterator[Stmt]:
        place, operation, operand, nan = step
        if place.type == BOOL:
            test, value = (operand, TRUE) if operation == "or" else (negation(operand), FALSE)
            yield If(at, test, (Assign(at, place, value, agreed=True),), ())
            return
        if operation == "sub" and place.type in (I64, U64):
            operation, operand = "add", apply(p.negate, operand)
        if nan == "wins":
            yield If(at, _is_nan(operand), (Atomic(at, None, "store", place, (operand,)),), ())
        elif nan == "yields":
            old = self.temporary(place.type)
            yield Atomic(at, old.variable, "load", place, ())
            yield If(at, _is_nan(old), (Atomic(at, None, "compare_exchange", place, (old, operand)),), ())
        yield Atomic(at, None, operation, place, (operand,))


def _is_nan(value: tree.Expr) -> Expr:
    return apply(p.not_equal, value, value)
