"""`for` and `while`. Every `for` becomes a count from one integer to another."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from gust_macros import primitives as p
from gust_macros.check import variables
from gust_macros.check.access import shape_of, subscript
from gust_macros.check.assignment import assign
from gust_macros.check.calls import form
from gust_macros.check.conditions import condition
from gust_macros.check.conversions import (
    coerce,
    common_scalar,
    expand,
    fields_in,
    is_named_tuple,
    items_of,
    known_int,
    retyped,
)
from gust_macros.check.frame import UNREACHABLE, Frame, Loop, registrar, statement
from gust_macros.check.inference import concrete
from gust_macros.check.inlining import inline_generator
from gust_macros.check.iterators import iterator_name
from gust_macros.check.operators import ADD, binary
from gust_macros.check.places import mark_assigned
from gust_macros.check.returning import returned
from gust_macros.check.special_methods import call_special
from gust_macros.check.tables import as_memory
from gust_macros.check.values import Bundle, Generated, Items, Ref, Static, Value, View, describe, is_number
from gust_macros.check.views.elements import element, row
from gust_macros.check.views.staleness import note_use
from gust_macros.check.written_out import write_out
from gust_macros.diagnostics import Code, Refusal
from gust_macros.syntax import stored_names
from gust_macros.tree import (
    Assign,
    Break,
    Constant,
    Continue,
    Element,
    Expr,
    Fail,
    For,
    If,
    Local,
    Stmt,
    Table,
    While,
    root,
    walk,
)
from gust_macros.tree.build import (
    FALSE,
    TRUE,
    apply,
    choose,
    constant,
    convert,
    is_place,
    logical,
    negation,
    plain,
    scalar,
)
from gust_macros.types import I32, U32, U64, Array, Tuple, Vector

_ONE = Static(1)


@dataclass(frozen=True)
class Iteration:
    """`item(k)` for each k below `count`. A loop's own range with a step of 1 gives `bounds` instead.

    A generator has no count. Its `around` emits it, with a body at each `yield`.
    """

    count: Expr
    item: Callable[[Expr], Value]
    bounds: tuple[Expr, Expr] | None = None
    around: Callable[[Sequence[Stmt]], None] | None = None

    def emit(self, frame: Frame, counter: Local, body: Sequence[Stmt]) -> None:
        if self.around is None:
            frame.emit(For(frame.location, counter.variable, *self.limits, tuple(body)))
        elif any(isinstance(node, Local) and node.variable is counter.variable for node in walk(*body)):
            frame.assign(counter, constant(I32, -1))
            self.around([Assign(frame.location, counter, apply(p.add, counter, 1)), *body])
        else:
            self.around(body)

    @property
    def limits(self) -> tuple[Expr, Expr]:
        return self.bounds or (constant(scalar(self.count), 0), self.count)


_ITERATORS: dict[str, Callable[[Frame, ast.Call, set[str]], Iteration]] = {}
iterator = registrar(_ITERATORS)


@statement(ast.For)
def _for(frame: Frame, node: ast.For) -> None:
    if write_out(frame, node):
        return
    stored = stored_names([node.target, *node.body])
    with frame.at(node.iter):
        iteration = iteration_of(frame, node.iter, set(stored))
    start, stop = iteration.limits
    name = node.target.id if isinstance(node.target, ast.Name) and iteration.bounds else None
    is_new = name not in frame.variables
    direct = variables.counter(frame, name, start.type) if name and name not in frame.bindings else None
    counter = Local(start.type, direct) if direct else frame.fresh(start.type, "k")
    if not direct and frame.may_widen:
        frame.counts.add(counter.variable)
    frame.forget_narrowings(stored)
    before = frame.flow
    with _loop(frame, node) as (loop, body):
        if name and direct:
            mark_assigned(frame, name)
            frame.only_literals.discard(direct)
            if is_new:
                frame.homes[name] = body, 0
        else:
            item = iteration.item(counter)
            # A constant table's row can be copied, since nothing can change either.
            if isinstance(item, Element) and isinstance(item.memory, Table) and type(item.type) is Array:
                item = frame.copy(item)
            assign(frame, node.target, item)
        frame.execute(node.body)
    iteration.emit(frame, counter, body)
    _leave(frame, node, loop, frame.flow & loop.continues if apply(p.less, start, stop) is TRUE else before)


@statement(ast.While)
def _while(frame: Frame, node: ast.While) -> None:
    frame.forget_narrowings(stored_names([node.test, *node.body]))
    with _loop(frame, node) as (loop, body):
        test = condition(frame, node.test)
        if has_setup := bool(body):
            frame.emit(If(frame.location, negation(test.expr), (Break(frame.location),), ()))
        frame.flow = test.if_true
        frame.execute(node.body)
    frame.emit(While(frame.location, TRUE if has_setup else test.expr, tuple(body)))
    _leave(frame, node, loop, test.if_false)


@contextmanager
def _loop(frame: Frame, node: ast.For | ast.While) -> Iterator[tuple[Loop, list[Stmt]]]:
    frame.loops.append(Loop(frame.copy(TRUE) if node.orelse else None))
    with frame.nested() as body:
        yield frame.loops[-1], body
    frame.loops.pop()


def _leave(frame: Frame, node: ast.For | ast.While, loop: Loop, finished: int) -> None:
    frame.flow = finished
    if loop.finished:
        with frame.nested() as block:
            frame.execute(node.orelse)
        frame.emit(If(frame.location, loop.finished, tuple(block), ()))
    frame.flow &= loop.breaks


@statement(ast.Break)
def _break(frame: Frame, node: ast.Break) -> None:
    loop = frame.loops[-1]
    if loop.finished:
        frame.assign(loop.finished, FALSE)
    frame.emit(Break(frame.location))
    loop.breaks &= frame.flow
    frame.flow = UNREACHABLE


@statement(ast.Continue)
def _continue(frame: Frame, node: ast.Continue) -> None:
    frame.emit(Continue(frame.location))
    frame.loops[-1].continues &= frame.flow
    frame.flow = UNREACHABLE


def iteration_of(frame: Frame, node: ast.expr, stored: set[str]) -> Iteration:
    if isinstance(node, ast.Call) and (name := iterator_name(frame, node)):
        return _ITERATORS[name](frame, node, stored)
    return iteration_over(frame, frame.evaluate(node), stored)


def iteration_over(frame: Frame, value: Value, stored: set[str]) -> Iteration:
    value = as_memory(frame, call_special(frame, value, "__iter__") or value)
    if isinstance(value, Bundle) and value.kind is range:
        return _steps(frame, list(fields_in(frame, value).values()), is_own=False)
    value = expand(frame, value) if isinstance(value, Bundle) else value
    if isinstance(value, View):
        view = frame.hold_view(value)
        return Iteration(view.shape[0], lambda k: _item_of(frame, view, convert(k, I32)))
    if isinstance(value, Generated):
        item = partial(returned, frame, value.function, value.item)
        return Iteration(constant(I32, 0), lambda k: item(), around=inline_generator(frame, value, stored))
    if isinstance(value, Ref):
        held = frame.hold(value)
        count = frame.share(coerce(frame, shape_of(value)[0], I32))
        return Iteration(count, lambda k: subscript(frame, held, k))
    if isinstance(value, Items) or is_named_tuple(value) or isinstance(getattr(value, "type", None), Tuple):
        value = concrete(frame, Items(tuple(items_of(frame, value) or ()), is_list=True))
    if not isinstance(value, Expr) or not isinstance(value.type, Vector | Array):
        remedy = "write `range(n)`" if is_number(value) else "loop over a range, a buffer, an array or a tuple"
        raise Refusal(Code.LOOP, f"a loop cannot run over {describe(value)}", remedy)
    # A loop sees changes to an array's items, as it does with a list, but not a new value of its name.
    base, length = root(value), constant(I32, value.type.count)
    live = is_place(value) and not (isinstance(base, Local) and base.variable.name in stored)
    array = frame.pin(value) if live else frame.copy(value)
    return Iteration(length, lambda k: subscript(frame, array, k))


def _item_of(frame: Frame, view: View, index: Expr) -> Value:
    if view.rank > 1:
        return row(view, index)
    note_use(frame, view)
    return element(frame, view, [index])


def counted(frame: Frame, node: ast.expr, stored: set[str]) -> Iteration:
    """An iteration whose items can be taken in any order."""
    iteration = iteration_of(frame, node, stored)
    if iteration.around:
        cause = "a generator gives its items only to a loop of its own"
        raise Refusal(Code.LOOP, cause, "loop over it with `enumerate`, and index the others", frame.span(node))
    return iteration


@iterator("range")
def _range(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    return _steps(frame, frame.evaluate_all(node.args), is_own=frame.node is node)


@form(range)
def _range_value(frame: Frame, first: Value, stop: Value | None = None, step: Value = _ONE, /) -> Value:
    """One that is named, passed or returned."""
    values = (first, stop, step) if stop else (Static(0), first, step)
    return Bundle(range, dict(zip(("start", "stop", "step"), map(frame.hold, values), strict=True)))


def _steps(frame: Frame, values: Sequence[Value], *, is_own: bool) -> Iteration:
    for value in values:
        if not is_number(value) or common_scalar(frame, [value]).kind == "float":
            remedy = "use `//` to divide, `int(...)` to convert, or `len(a)`"
            raise Refusal(Code.LOOP, f"`range` takes integers, not {describe(value)}", remedy)
    first, last, step = [*([Static(0)] if len(values) == 1 else []), *values, Static(1)][:3]
    of = plain(common_scalar(frame, [first, last, Static(0)]))
    of = of if of.is_word else replace(of, is_unstated=True)
    start, stop = coerce(frame, first, of), coerce(frame, last, of)
    if known_int(step) == 1 and is_own:
        return Iteration(stop, partial(_counted, frame), (start, stop))
    if known_int(step) == 0:
        raise Refusal(Code.LOOP, "the step of a `range` cannot be zero", "use `while`")
    start, stop = frame.hold_expr(start), frame.hold_expr(stop)
    stride = frame.hold_expr(coerce(frame, step, common_scalar(frame, [step, Static(0)])))
    count = _count(frame, start, stop, stride)

    def item(k: Expr) -> Expr:
        offset = (
            convert(k, of) if known_int(stride) == 1 else apply(p.multiply, convert(k, of), convert(stride, of))
        )
        return _counted(frame, retyped(offset if known_int(start) == 0 else apply(p.add, start, offset), of))

    return Iteration(count, item)


def _counted(frame: Frame, number: Expr) -> Expr:
    if frame.may_widen:
        frame.counts.add_result(number, frozenset())
    return number


def _count(frame: Frame, start: Expr, stop: Expr, step: Expr) -> Expr:
    """The length of a range, in unsigned arithmetic so that nothing overflows."""
    unsigned = U32 if scalar(start).is_word and scalar(step).is_word else U64

    def length(low: Expr, high: Expr, size: Expr) -> Expr:
        distance = apply(p.subtract, convert(high, unsigned), convert(low, unsigned))
        if known_int(size) != 1:
            distance = apply(p.add, apply(p.quotient, apply(p.subtract, distance, 1), size), 1)
        return choose(apply(p.less, low, high), distance, constant(unsigned, 0))

    size, none = convert(step, unsigned), constant(unsigned, 0)
    backward = length(stop, start, apply(p.subtract, none, size))
    count = choose(
        apply(p.greater, step, 0), length(start, stop, size), choose(apply(p.less, step, 0), backward, none)
    )
    if not isinstance(step, Constant):
        fail = Fail(frame.location, frame.site("the step of a range is zero"), (), always=False)
        frame.block.append(If(frame.location, apply(p.equal, step, 0), (fail,), ()))
    number = known_int(count)
    return constant(I32, number) if number is not None and number <= I32.bounds[1] else frame.hold_expr(count)


@iterator("enumerate")
def _enumerate(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    inner = iteration_of(frame, node.args[0], stored)
    starts = [
        frame.hold(frame.evaluate(n)) for n in (*node.args[1:], *(keyword.value for keyword in node.keywords))
    ]

    def item(k: Expr) -> Value:
        number = _counted(frame, convert(k, I32))
        return Items((binary(frame, ADD, starts[0], number) if starts else number, inner.item(k)))

    return Iteration(inner.count, item, around=inner.around)


@iterator("zip")
def _zip(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    inner = [counted(frame, argument, stored) for argument in node.args]
    counts = [iteration.count for iteration in inner]
    if len({count.type for count in counts}) > 1:
        widest = U32 if all(scalar(count).is_word for count in counts) else U64
        counts = [convert(count, widest) for count in counts]
    strict = node.keywords and condition(frame, node.keywords[0].value).as_value(frame)
    shortest = counts[0]
    for count in counts[1:]:
        if strict and (differ := logical("and", strict, apply(p.not_equal, shortest, count))) is not FALSE:
            fail = Fail(frame.location, frame.site("the arguments of zip differ in length"), (), always=True)
            frame.emit(If(frame.location, differ, (fail,), ()))
        shortest = frame.hold_expr(apply(p.minimum, shortest, count))
    return Iteration(shortest, lambda k: Items(tuple(iteration.item(k) for iteration in inner)))


@iterator("reversed")
def _reversed(frame: Frame, node: ast.Call, stored: set[str]) -> Iteration:
    inner = counted(frame, node.args[0], stored)
    last = apply(p.subtract, inner.count, 1)
    return Iteration(inner.count, lambda k: inner.item(apply(p.subtract, last, convert(k, scalar(last)))))
