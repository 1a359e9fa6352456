"""Loops over several indices at once: `np.ndindex`, `np.ndenumerate` and those of `itertools`."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from gust_macros import primitives as p
from gust_macros.check.comprehensions import spread
from gust_macros.check.conversions import coerce, common_scalar
from gust_macros.check.frame import Frame
from gust_macros.check.inlining import before_breaks, jumps
from gust_macros.check.iterators import iterator_name, lengths_of, repetitions
from gust_macros.check.loops import Iteration, counted, iteration_over, iterator
from gust_macros.check.values import Items, Ref, Static, Value, View, is_writable
from gust_macros.check.views.elements import element, report, view_of
from gust_macros.check.views.elementwise import is_array, needed_view, pointwise
from gust_macros.check.views.staleness import note_use
from gust_macros.tree import Assign, Break, Expr, For, If, Local, Stmt
from gust_macros.tree.build import FALSE, TRUE, apply, constant, convert, is_place, logical, plain, scalar
from gust_macros.types import I32, U32

_ZERO = constant(I32, 0)
# From the counter of the loop around it, a loop's first value.
Start = Callable[[Local], Expr]


def _nested(
    frame: Frame, factors: Sequence[Iteration], start: Start | None = None, *, are_distinct: bool = False
) -> Iteration:
    """A loop for each factor. Its count says only whether there is sure to be a round."""
    counters = [frame.fresh(each.limits[0].type, "k") for each in factors]
    limits = [[frame.hold_expr(limit) for limit in each.limits] for each in factors]
    for outer, inner in zip(counters, limits[1:] if start else (), strict=False):
        inner[0] = start(outer) if start else inner[0]

    def around(body: Sequence[Stmt]) -> None:
        here, block = frame.location, tuple(body)
        done = frame.copy(FALSE) if jumps(block, Break) else None
        if done is not None:
            block = before_breaks(block, lambda location: Assign(location, done, TRUE))
        for depth, (counter, (first, stop)) in reversed(list(enumerate(zip(counters, limits, strict=True)))):
            if are_distinct and depth:
                is_new = logical("and", *(apply(p.not_equal, counter, outer) for outer in counters[:depth]))
                block = (If(here, is_new, block, ()),)
            loop = For(here, counter.variable, first, stop, block)
            block = (loop,) if done is None else (loop, If(here, done, (Break(here),), ()))
        frame.emit(block[0])

    def item(_: Expr) -> Value:
        return Items(tuple(each.item(counter) for each, counter in zip(factors, counters, strict=True)))

    has_rounds = not are_distinct and all(apply(p.less, *pair) is TRUE for pair in limits)
    return Iteration(constant(I32, has_rounds), item, around=around)


def _flat(frame: Frame, factors: Sequence[Iteration]) -> Iteration:
    """One count that is taken apart in each round, for `zip` and `reversed`."""
    counts = [frame.hold_expr(convert(each.count, U32)) for each in factors]

    def item(k: Expr) -> Value:
        rest, found = convert(k, U32), list[Value]()
        for each, count in zip(factors[::-1], counts[::-1], strict=True):
            rest = frame.share(rest)
            found.insert(0, each.item(frame.copy(convert(apply(p.remainder, rest, count), scalar(each.count)))))
            rest = apply(p.quotient, rest, count)
        return Items(tuple(found))

    return Iteration(frame.hold_expr(reduce(lambda a, b: apply(p.multiply, a, b), counts)), item)


def _joined(frame: Frame, node: ast.Call, factors: Sequence[Iteration]) -> Iteration:
    if not factors:
        return Iteration(constant(I32, 1), lambda _: Items(()))
    return _nested(frame, factors) if frame.node is node else _flat(frame, factors)


def _below(frame: Frame, length: Expr) -> Iteration:
    def item(k: Expr) -> Expr:
        if frame.may_widen:
            frame.counts.add_result(k, frozenset())
        return k

    return Iteration(frame.hold_expr(length), item)


@iterator("ndindex")
def _ndindex(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    factors = []
    for each in lengths_of(frame, spread(frame, node.args)):
        length = frame.share(coerce(frame, each, plain(common_scalar(frame, [each, Static(0)]))))
        length = (
            length if length.type == I32 else frame.copy(convert(apply(p.minimum, length, I32.bounds[1]), I32))
        )
        words = "`ndindex` has the length ", ", which is below ", ""
        report(frame, apply(p.less, length, 0), length, _ZERO, *words)
        factors.append(_below(frame, apply(p.maximum, length, 0)))
    return _joined(frame, node, factors)


@iterator("ndenumerate")
def _ndenumerate(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    view = frame.hold_view(needed_view(frame, frame.evaluate(node.args[0]), "`ndenumerate`"))
    indices = _joined(frame, node, [_below(frame, length) for length in view.shape])

    def item(k: Expr) -> Value:
        at = indices.item(k)
        assert isinstance(at, Items)
        note_use(frame, view)
        return Items((at, element(frame, view, [coerce(frame, each, I32) for each in at.values])))

    return replace(indices, item=item)


def _as_it_is_now(frame: Frame, value: Value) -> Iteration:
    """`itertools` reads its arguments before the first round, so the loop must not see its own stores."""
    if isinstance(value, Expr) and is_place(value):
        value = frame.copy(value)
    elif isinstance(value, View) or (isinstance(value, Ref) and is_writable(value.memory) and is_array(value)):
        view = replace(view_of(frame, value), is_list=False)
        value = pointwise(frame, lambda _, item: item, view) if view.rank == 1 else value
    return iteration_over(frame, value, set())


def _factors(frame: Frame, node: ast.expr, *, has_bounds: bool) -> list[Iteration]:
    if isinstance(node, ast.Call) and iterator_name(frame, node):
        if not has_bounds or iterator_name(frame, node) != "range":
            return [counted(frame, node, set())]
        with frame.at(node):
            found = counted(frame, node, set())
        return [replace(found, bounds=found.bounds and (*map(frame.hold_expr, found.bounds),))]  # type: ignore[arg-type]
    return [_as_it_is_now(frame, value) for value in spread(frame, [node])]


@iterator("product")
def _product(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    is_own = frame.node is node
    factors = [each for argument in node.args for each in _factors(frame, argument, has_bounds=is_own)]
    return _joined(frame, node, factors * repetitions(frame, node))


@iterator("combinations")
def _combinations(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    factors = _factors(frame, node.args[0], has_bounds=True)[:1] * repetitions(frame, node)
    if not factors:
        return _joined(frame, node, factors)
    return _nested(frame, factors, lambda outer: apply(p.add, outer, 1))


@iterator("permutations")
def _permutations(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    items = _factors(frame, node.args[0], has_bounds=False)[0]
    factors = [items] * repetitions(frame, node, items.count)
    return _nested(frame, factors, are_distinct=True) if factors else _joined(frame, node, factors)


@iterator("pairwise")
def _pairwise(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    items = _factors(frame, node.args[0], has_bounds=False)[0]
    count = apply(p.subtract, apply(p.maximum, items.count, 1), 1)
    return Iteration(count, lambda k: Items((items.item(k), items.item(apply(p.add, k, 1)))))
