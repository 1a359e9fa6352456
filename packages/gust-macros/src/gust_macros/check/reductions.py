"""`sum`, `min`, `max`, `any` and `all`. A few items are written out, and any other generator becomes a loop."""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any, Literal

from gust_macros.check.builtins import call_alias
from gust_macros.check.calls import (
    Arguments,
    arguments_of,
    callable_of,
    each_of,
    form,
    of_generator,
    special,
    with_keywords,
)
from gust_macros.check.comparisons import compare, is_tuple, truth
from gust_macros.check.comprehensions import NotFixed, bound, check_clauses, own_scope, rounds_of
from gust_macros.check.conditions import Test, condition, make_test, short_circuit
from gust_macros.check.conversions import coerce, items_of, parts_of
from gust_macros.check.frame import UNREACHABLE, Frame
from gust_macros.check.inference import concrete
from gust_macros.check.loops import Iteration, iteration_of
from gust_macros.check.operators import ADD, binary
from gust_macros.check.operators import Operator as Arithmetic
from gust_macros.check.values import NONE, Items, Static, Value, describe, is_complex, is_none
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import add
from gust_macros.tree import Break, Construct, Continue, Expr, Fail, If, Local
from gust_macros.tree.build import FALSE, TRUE, apply, choose, constant, logical, negation, zero
from gust_macros.types import BOOL, I32, Struct, option_of

# More items are better served by a loop.
_MAX_UNROLLED = 64
_ZERO = Static(0)
Operator = Literal["and", "or"]


def _few_items(frame: Frame, name: str, value: Value) -> Sequence[Value]:
    items = items_of(frame, value)
    if not items or len(items) > _MAX_UNROLLED:
        cause = f"`{name}` takes a vector, tuple or array of 1 to {_MAX_UNROLLED} items, not {describe(value)}"
        remedy = f"for a loop in each invocation, write `{name}(x for x in items)`"
        if name in ("any", "all") and getattr(value, "type", None) == BOOL:
            remedy = f"`==` compares two vectors whole; for each component, write `{name}(np.equal(u, v))`"
        raise Refusal(Code.ARGUMENTS, cause, remedy)
    return items


def _wins(frame: Frame, function: Callable[..., Any], later: Value, earlier: Value) -> Expr:
    return compare(frame, ast.Lt() if function is min else ast.Gt(), later, earlier)


def _better(frame: Frame, function: Callable[..., Any], best: Value, other: Value) -> Expr:
    if not (is_tuple(frame, best) and is_tuple(frame, other)):
        return call_alias(frame, function, [best, other])
    best, other = parts_of(frame, frame.copy(concrete(frame, Items((best, other), is_list=True))))
    return choose(_wins(frame, function, other, best), other, best)


def _extreme(function: Callable[..., Any], frame: Frame, first: Value, /, *rest: Value) -> Value:
    best, *others = [first, *rest] if rest else _few_items(frame, function.__name__, first)
    for other in others:
        best = _better(frame, function, best, other)
        best = frame.share(best) if len(others) > 1 else best
    return best


@form(sum)
def _sum(frame: Frame, items: Value, /, start: Value = _ZERO) -> Value:
    return reduce(partial(binary, frame, ADD), _few_items(frame, "sum", items), start)


def _quantified(name: str, operator: Operator, frame: Frame, items: Value, /) -> Value:
    return logical(operator, *(truth(frame, item) for item in _few_items(frame, name, items)))


def _either_way(frame: Frame, written_out: Callable[[], Value], looped: Callable[[], Value]) -> Value:
    before = frame.flow, frame.renamed, frame.rounds
    try:
        with frame.nested() as block:
            result = written_out()
    except NotFixed:
        frame.flow, frame.renamed, frame.rounds = before
        return looped()
    frame.block += block
    return result


def _written_out(frame: Frame, node: ast.GeneratorExp, rounds: Iterator[bool], *start: Value) -> list[Value]:
    values = frame.in_order(chain(start, (frame.evaluate(node.elt) for _ in rounds)))
    if not 0 < len(values) - len(start) <= _MAX_UNROLLED:
        raise NotFixed(Code.TOO_LARGE, "these items need a loop", "write one")
    return values


def _first_iteration(frame: Frame, node: ast.GeneratorExp) -> Iteration:
    check_clauses(node)
    with frame.at(node.generators[0].iter):
        return iteration_of(frame, node.generators[0].iter, set())


def _loop(
    frame: Frame, node: ast.GeneratorExp, first: Iteration, each: Callable[[], None], done: Expr | None = None
) -> None:
    """Nests a loop for each `for` around `each`. They all end once `done` is true."""

    def nest(clauses: list[ast.comprehension], iteration: Iteration) -> None:
        counter, before = frame.fresh(iteration.limits[0].type, "k"), frame.flow
        with frame.nested() as body, bound(frame, clauses[0].target, iteration.item(counter)):
            for test in (condition(frame, one) for one in clauses[0].ifs):
                frame.emit(If(frame.location, negation(test.expr), (Continue(frame.location),), ()))
                frame.flow = test.if_false if test.if_true == UNREACHABLE else test.if_true
            if clauses[1:]:
                with frame.at(clauses[1].iter):
                    inner = iteration_of(frame, clauses[1].iter, set())
                nest(clauses[1:], inner)
            else:
                each()
            if done:
                frame.emit(If(frame.location, done, (Break(frame.location),), ()))
        iteration.emit(frame, counter, body)
        frame.flow = before

    with own_scope(frame, node):
        nest(node.generators, first)


def for_each_generated(frame: Frame, node: ast.GeneratorExp, each: Callable[[Value], None]) -> None:
    _loop(frame, node, _first_iteration(frame, node), lambda: each(frame.evaluate(node.elt)))


def _start(frame: Frame, nodes: Sequence[ast.expr]) -> Value:
    """Python works it out between a generator's first iterable and its first item."""
    mark = frame.mark()
    start = frame.evaluate(nodes[0]) if nodes else _ZERO
    if frame.has_changed(mark):
        cause = "an argument that follows a generator expression cannot have effects"
        raise Refusal(Code.SYNTAX, cause, "assign it to a variable first")
    return frame.hold(start)


def _refuse_others(name: str, others: Sequence[ast.expr], most: int) -> None:
    if len(others) > most:
        remedy = f"write `{name}(x for x in items)`, and combine its result with the others"
        raise Refusal(Code.ARGUMENTS, f"`{name}` has too many arguments", remedy)


def generated_total(op: Arithmetic, frame: Frame, node: ast.GeneratorExp, others: Sequence[ast.expr]) -> Value:
    """`sum` or `math.prod`."""
    _refuse_others("sum" if op is ADD else "prod", others, int(op is ADD))

    def first_value() -> Value:
        return _start(frame, others) if op is ADD else Static(1)

    def written_out() -> Value:
        rounds = rounds_of(frame, node)
        return reduce(partial(binary, frame, op), _written_out(frame, node, rounds, first_value()))

    def looped() -> Value:
        first = _first_iteration(frame, node)
        start, totals, mark = first_value(), list[Local](), frame.mark()

        def include() -> None:
            item = frame.evaluate(node.elt)
            with frame.nested():
                total = frame.fresh(concrete(frame, binary(frame, op, start, item)).type)
            frame.assign(total, coerce(frame, binary(frame, op, total, item), total.type))
            totals.append(total)

        _loop(frame, node, first, include)
        (total,) = totals
        with frame.back_at(mark):
            is_typed = isinstance(start, Expr) and start.type == total.type
            if isinstance(total.type, Struct) and not (is_typed or is_complex(total)):
                cause = f"a sum of `{total.type}` has no value if there are no items"
                raise Refusal(Code.ARGUMENTS, cause, f"give it a start, as in `sum((...), {total.type}(...))`")
            initial = start if is_typed else binary(frame, ADD, start, zero(total.type))
            frame.assign(total, coerce(frame, initial, total.type))
        return total

    return _either_way(frame, written_out, looped)


def _generated_extreme(
    function: Callable[..., Any], frame: Frame, node: ast.GeneratorExp, others: Sequence[ast.expr]
) -> Value:
    _refuse_others(function.__name__, others, 0)

    def written_out() -> Value:
        return _extreme(function, frame, Items(tuple(_written_out(frame, node, rounds_of(frame, node)))))

    def looped() -> Value:
        first, found = _first_iteration(frame, node), list[Local]()
        empty, mark = frame.copy(TRUE), frame.mark()

        def keep_better() -> None:
            item = frame.share(concrete(frame, frame.evaluate(node.elt)))
            found.append(best := frame.fresh(item.type))
            better = coerce(frame, _better(frame, function, best, item), item.type)
            frame.assign(best, choose(empty, item, better))
            frame.assign(empty, FALSE)

        _loop(frame, node, first, keep_better)
        with frame.back_at(mark):
            frame.assign(found[0], zero(found[0].type))
        _fail_if(frame, empty, function)
        return found[0]

    return _either_way(frame, written_out, looped)


def _fail_if(frame: Frame, empty: Expr, function: Callable[..., Any]) -> None:
    fail = Fail(frame.location, frame.site(f"{function.__name__}() of no items"), (), always=True)
    frame.emit(If(frame.location, empty, (fail,), ()))


def _extreme_by(function: Callable[..., Any], frame: Frame, node: ast.Call) -> Value:
    """`min` or `max` with `key` or `default`."""
    named = {keyword.arg: keyword.value for keyword in node.keywords}
    is_spread = len(node.args) != 1 or isinstance(node.args[0], ast.Starred)
    if not node.args or named.keys() - ({"key"} if is_spread else {"key", "default"}):
        name = function.__name__
        raise Refusal(
            Code.ARGUMENTS, f"`{name}` cannot take these arguments", f"write `{name}(items, key=f, default=x)`"
        )
    items = each_of(ast.copy_location(ast.Tuple(node.args, ast.Load()), node) if is_spread else node.args[0])
    first, found = _first_iteration(frame, items), list[Local]()
    given = {name: _start(frame, [value]) for name, value in named.items()}
    key = None if is_none(given.get("key", NONE)) else callable_of(frame, given["key"])
    empty, mark = frame.copy(TRUE), frame.mark()

    def keep_better() -> None:
        item = frame.copy(concrete(frame, frame.evaluate(items.elt)))
        rank = frame.copy(concrete(frame, key(Arguments([item], {})))) if key else item
        found.extend((frame.fresh(item.type), frame.fresh(rank.type)))
        wins = frame.copy(logical("or", empty, _wins(frame, function, rank, found[1])))
        for best, value in zip(found, (item, rank), strict=True):
            frame.assign(best, choose(wins, value, best))
        frame.assign(empty, FALSE)

    _loop(frame, items, first, keep_better)
    with frame.back_at(mark):
        for best in found:
            frame.assign(best, zero(best.type))
    if "default" not in given:
        _fail_if(frame, empty, function)
        return found[0]
    if is_none(given["default"]):
        of = option_of(found[0].type)
        return choose(empty, zero(of), Construct(of, (TRUE, found[0])))
    default, chosen = parts_of(
        frame, frame.copy(concrete(frame, Items((given["default"], found[0]), is_list=True)))
    )
    return choose(empty, default, chosen)


@special(len)
def _length(frame: Frame, node: ast.Call) -> Value:
    """A list that is made only to be counted needs no room, and so no constant length."""

    def counted() -> Value:
        (items,) = node.args
        if isinstance(items, ast.Call):
            each = each_of(items.args[0])
        else:
            assert isinstance(items, ast.ListComp)
            each = ast.copy_location(ast.GeneratorExp(items.elt, items.generators), items)
        count = frame.copy(zero(I32))
        for_each_generated(frame, each, lambda _: frame.assign(count, apply(add, count, 1)))
        return count

    def measured() -> Value:
        return callable_of(frame, Static(len))(arguments_of(frame, node))

    match node.args:
        case [ast.ListComp() | ast.Call(func=ast.Name(id="list" | "tuple"), args=[_], keywords=[])]:
            return _either_way(frame, measured, counted)
    return measured()


def _generated_quantified(
    name: str, operator: Operator, frame: Frame, node: ast.GeneratorExp, others: Sequence[ast.expr]
) -> Value:
    """It stops at the item that decides it."""
    _refuse_others(name, others, 0)
    neutral = constant(BOOL, operator == "and")

    def written_out() -> Value:
        rounds, is_open, outer = rounds_of(frame, node), True, frame.renamed

        def step() -> Test:
            nonlocal is_open
            is_open = next(rounds, False)
            return condition(frame, node.elt) if is_open else make_test(frame, neutral)

        steps = iter(lambda: step if is_open else None, None)
        result = short_circuit(frame, operator, steps).as_value(frame)
        frame.renamed = outer  # A constant may have decided it before the last round.
        return result

    def looped() -> Value:
        first, result = _first_iteration(frame, node), frame.copy(neutral)
        done = negation(result) if operator == "and" else result
        _loop(frame, node, first, lambda: frame.assign(result, condition(frame, node.elt).expr), done)
        return result

    return _either_way(frame, written_out, looped)


for _function in (min, max):
    form(_function)(partial(_extreme, _function))
    of_generator(_function)(partial(_generated_extreme, _function))
    with_keywords(_function)(partial(_extreme_by, _function))
of_generator(sum)(partial(generated_total, ADD))
form(any)(partial(_quantified, "any", "or"))
form(all)(partial(_quantified, "all", "and"))
of_generator(any)(partial(_generated_quantified, "any", "or"))
of_generator(all)(partial(_generated_quantified, "all", "and"))
