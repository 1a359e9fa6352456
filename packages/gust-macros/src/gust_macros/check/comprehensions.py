"""Comprehensions and `*` unpacking. Their lengths are known now, so they are written out item by item."""

import ast
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from gust_macros import limits, types
from gust_macros.check.assignment import unpacked
from gust_macros.check.conditions import condition
from gust_macros.check.conversions import CONSTANTS, as_row, items_of, known_int
from gust_macros.check.frame import Frame, expression
from gust_macros.check.iterators import iterator_name, lengths_of, repetitions
from gust_macros.check.places import store_name
from gust_macros.check.values import Items, Ref, Static, Value, describe
from gust_macros.check.views.elements import view_of
from gust_macros.check.views.elementwise import is_array
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Constant, Expr
from gust_macros.tree.build import is_place, part
from gust_macros.types import Array, Matrix, Vector

_LOOP = "write a `for` loop"
Comprehension = ast.ListComp | ast.GeneratorExp


class NotFixed(Refusal):
    """The number of items is too large, or is not known now. A reduction then makes a loop of them."""


def spread(frame: Frame, nodes: Iterable[ast.expr]) -> list[Value]:
    """The values of a call's arguments or of a display, with each `*x` as its items."""

    def values() -> Iterator[Value]:
        for node in nodes:
            if not isinstance(node, ast.Starred):
                yield frame.evaluate(node)
            elif isinstance(node.value, ast.GeneratorExp):
                yield from _comprehension(frame, node.value).values
            else:
                yield from _items(frame, node.value)

    return frame.in_order(values())


@expression(ast.ListComp)
def _comprehension(frame: Frame, node: Comprehension) -> Items:
    return Items(tuple(frame.in_order(frame.evaluate(node.elt) for _ in rounds_of(frame, node))), is_list=True)


def check_clauses(node: Comprehension) -> None:
    for inner in ast.walk(node):
        if isinstance(inner, ast.NamedExpr) or (isinstance(inner, ast.comprehension) and inner.is_async):
            raise Refusal(Code.SYNTAX, "`:=` and `async` cannot be used in a comprehension", _LOOP)


def rounds_of(frame: Frame, node: Comprehension) -> Iterator[bool]:
    """Evaluates the first iterable now. Each round then gives the targets their values, for one item."""
    check_clauses(node)
    if not frame.renamed:
        frame.rounds = 0

    def walk(clauses: list[ast.comprehension], items: Sequence[Value]) -> Iterator[bool]:
        for item in items:
            frame.rounds += 1
            _check_length(frame.rounds)
            with bound(frame, clauses[0].target, item):
                if all(_passes(frame, test) for test in clauses[0].ifs):
                    yield from walk(clauses[1:], _items(frame, clauses[1].iter)) if clauses[1:] else [True]

    def run(first: Sequence[Value]) -> Iterator[bool]:
        with own_scope(frame, node):
            yield from walk(node.generators, first)

    return run(_items(frame, node.generators[0].iter))


@contextmanager
def own_scope(frame: Frame, node: Comprehension) -> Iterator[None]:
    """As in Python, every target hides the outer name from the start. The name "" is never assigned."""
    outer = frame.renamed
    targets = (name for clause in node.generators for name in ast.walk(clause.target))
    frame.renamed = outer | {name.id: "" for name in targets if isinstance(name, ast.Name)} | {"": ""}
    yield
    frame.renamed = outer  # Not in a `finally`, which an abandoned round would run at any later time.


@contextmanager
def bound(frame: Frame, target: ast.expr, value: Value) -> Iterator[None]:
    rows, calls = _bind(frame, target, value), frame.writing_calls
    yield
    if rows and frame.writing_calls > calls:
        cause = f"in Python `{rows[0]}` would be another name for an array that a call here may change"
        raise Refusal(Code.ARRAY_ALIAS, cause, "loop over the indices, and index the array itself")


def _check_length(length: int) -> None:
    if length > limits.MAX_WRITTEN_OUT:
        cause = f"a comprehension or a `*` is written out, for at most {limits.MAX_WRITTEN_OUT} items"
        raise NotFixed(Code.TOO_LARGE, cause, _LOOP)


def _passes(frame: Frame, node: ast.expr) -> bool:
    test = condition(frame, node).as_value(frame)
    if not isinstance(test, Constant):
        cause = "the `if` of a comprehension must be known before the kernel runs, since it sets the length"
        remedy = f"{_LOOP}, or where zeros do no harm, use `x if condition else 0` as the item"
        raise NotFixed(Code.NOT_CONSTANT, cause, remedy, frame.span(node))
    return bool(test.value)


def _bind(frame: Frame, target: ast.expr, value: Value) -> list[str]:
    """Each round has variables of its own, so their types may differ, and constants stay constants.

    An array is not copied. The result lists the targets that name one.
    """
    if isinstance(target, ast.Name):
        name = f"{target.id}_{len(frame.variables) + len(frame.bindings)}"
        while name in frame.stores or name in frame.variables or name in frame.bindings:
            name += "_"
        frame.renamed[target.id] = name
        is_row = isinstance(value, Expr) and type(value.type) is Array and is_place(value)
        if is_row or isinstance(value, Static | Constant | Items):
            frame.bindings[name] = value if is_row else frame.hold(value)
            frame.flow |= frame.fact(name)
        else:
            store_name(frame, name, value)
        return [target.id] if is_row else []
    if not isinstance(target, ast.Tuple | ast.List):
        raise Refusal(Code.SYNTAX, "the target of a comprehension must be a name, or a tuple of names", _LOOP)
    return [row for pair in unpacked(frame, target.elts, value) for row in _bind(frame, *pair)]


def _items(frame: Frame, node: ast.expr) -> Sequence[Value]:
    with frame.at(node):
        if isinstance(node, ast.Call) and (name := iterator_name(frame, node)):
            return _iterated(frame, name, node)
        value = frame.evaluate(node)
        if isinstance(value, Expr) and isinstance(value.type, Vector | Array) and is_place(value):
            # Each item is read when its turn comes, as a list's is.
            place = frame.pin(value)
            rows = [part(place, index) for index in range(len(types.parts(value.type)))]
            items: Sequence[Value] | None = (
                [as_row(frame, row) for row in rows] if isinstance(value.type, Matrix) else rows
            )
        else:
            row = view_of(frame, value) if isinstance(value, Ref) and is_array(value) else value
            items = items_of(frame, frame.hold(row))
        if items is None:
            cause = f"a comprehension or a `*` needs items of a known number, and this is {describe(value)}"
            raise NotFixed(Code.LOOP, cause, f"use a constant range, a tuple, a vector or an array, or {_LOOP}")
        _check_length(len(items))
        return items


def _tuples(frame: Frame, name: str, node: ast.Call) -> Iterable[tuple[Value, ...]]:
    if name == "combinations":
        return itertools.combinations(_items(frame, node.args[0]), repetitions(frame, node))
    if name == "permutations":
        items = _items(frame, node.args[0])
        return itertools.permutations(items, repetitions(frame, node, Static(len(items))))
    if name == "pairwise":
        return itertools.pairwise(_items(frame, node.args[0]))
    if name == "product" and not any(isinstance(argument, ast.Starred) for argument in node.args):
        factors = [[frame.hold(item) for item in _items(frame, argument)] for argument in node.args]
        return itertools.product(*factors, repeat=repetitions(frame, node))
    if name == "ndindex":
        lengths = [known_int(length) for length in lengths_of(frame, spread(frame, node.args))]
        if all(length is not None and 0 <= length <= limits.MAX_WRITTEN_OUT for length in lengths):
            return itertools.product(*(map(Static, range(length or 0)) for length in lengths))
    raise NotFixed(Code.NOT_CONSTANT, f"this `{name}` sets a length, which is not known now", _LOOP)


def _iterated(frame: Frame, name: str, node: ast.Call) -> Sequence[Value]:
    """Python's own iterators do the work, on sequences of values."""
    if name not in ("range", "enumerate", "zip", "reversed"):
        rows = list(itertools.islice(_tuples(frame, name, node), limits.MAX_WRITTEN_OUT + 1))
        _check_length(len(rows))
        return [Items(row) for row in rows]
    numbers = [*node.args[{"range": 0, "enumerate": 1}.get(name, len(node.args)) :]]
    sequences = [_items(frame, argument) for argument in node.args[: len(node.args) - len(numbers)]]
    numbers += [keyword.value for keyword in node.keywords]
    known = [number for n in numbers if (number := known_int(frame.evaluate(n))) is not None]
    if len(known) < len(numbers):
        cause = f"this `{name}` sets a length, so it needs integers that are known before the kernel runs"
        raise NotFixed(Code.NOT_CONSTANT, cause, f"{_LOOP}, or use {CONSTANTS}")
    if name == "range":
        try:
            steps = range(*known)
        except ValueError:
            raise Refusal(Code.LOOP, "the step of a `range` cannot be zero", "give another step") from None
        _check_length(len(steps[: limits.MAX_WRITTEN_OUT + 1]))
        return [Static(number) for number in steps]
    if name == "enumerate":
        return [Items((Static(index), item)) for index, item in enumerate(sequences[0], *known)]
    if name == "reversed":
        return sequences[0][::-1]
    if any(known) and len(set(map(len, sequences))) > 1:
        raise Refusal(Code.LOOP, "the arguments of `zip` differ in length", "give them one length")
    return [Items(row) for row in zip(*sequences, strict=False)]
