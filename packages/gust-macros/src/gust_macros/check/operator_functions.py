"""The module `operator`, and `functools.reduce`, which is its usual companion."""

import ast
import functools
import operator
from functools import partial
from typing import Any

from gust_macros.check.access import subscript
from gust_macros.check.builtins import call_on_anything
from gust_macros.check.calls import Arguments, callable_of, called, form
from gust_macros.check.comparisons import compare, compare_arrays, truth
from gust_macros.check.conversions import coerce, common_scalar, constant_int, items_of
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.operators import OPERATORS, Operator, binary, unary
from gust_macros.check.values import Static, Value, View, describe, is_number
from gust_macros.check.views import reductions as r
from gust_macros.check.views.elementwise import needed_view
from gust_macros.declarations import Builtin
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree.build import negation, plain

_COMPARISONS: dict[object, ast.cmpop] = {
    operator.lt: ast.Lt(),
    operator.le: ast.LtE(),
    operator.eq: ast.Eq(),
    operator.ne: ast.NotEq(),
    operator.ge: ast.GtE(),
    operator.gt: ast.Gt(),
    operator.is_: ast.Is(),
    operator.is_not: ast.IsNot(),
}
_UNARY: dict[object, ast.unaryop] = {
    operator.neg: ast.USub(),
    operator.pos: ast.UAdd(),
    operator.invert: ast.Invert(),
    operator.inv: ast.Invert(),
}


def _binary(op: Operator, frame: Frame, a: Value, b: Value, /) -> Value:
    return binary(frame, op, a, b)


def _compare(op: ast.cmpop, frame: Frame, a: Value, b: Value, /) -> Value:
    return compare_arrays(frame, op, a, b) or compare(frame, op, a, b)


def _unary(op: ast.unaryop, frame: Frame, a: Value, /) -> Value:
    return unary(frame, op, a)


for _op in OPERATORS.values():
    form(_op.python)(partial(_binary, _op))
for _function, _comparison in _COMPARISONS.items():
    form(_function)(partial(_compare, _comparison))
for _function, _sign in _UNARY.items():
    form(_function)(partial(_unary, _sign))
form(operator.truth)(lambda frame, a, /: truth(frame, a))
form(operator.not_)(lambda frame, a, /: negation(truth(frame, a)))
form(operator.contains)(lambda frame, a, b, /: compare(frame, ast.In(), b, a))
form(operator.getitem)(lambda frame, a, b, /: subscript(frame, a, b))


@form(operator.itemgetter)
def _itemgetter(frame: Frame, item: Value, /) -> Value:
    return Static(operator.itemgetter(constant_int(item, "the index of `itemgetter`")))


@called(operator.itemgetter)
def _get_item(getter: Static, frame: Frame, obj: Value, /) -> Value:
    index = frame.captures.ask(frame, "index", _index_of, getter)
    if index is None:
        raise Refusal(
            Code.NOT_CALLABLE, "an `itemgetter` takes one integer here", "write `lambda x: (x[0], x[1])`"
        )
    return subscript(frame, obj, Static(index))


def _index_of(getter: Any) -> int | None:
    first, *others = getter.__reduce__()[1]
    return first if isinstance(first, int) and not others else None


@form(operator.abs)
def _abs(frame: Frame, a: Value, /) -> Value:
    builtin = frame.program.library.aliases[abs]
    assert isinstance(builtin, Builtin)
    return call_on_anything(frame, builtin, [a], {})


@form(operator.index)
def _index(frame: Frame, a: Value, /) -> Value:
    if not is_number(a) or (of := plain(common_scalar(frame, [a, Static(0)]))).kind == "float":
        raise Refusal(Code.ARGUMENTS, f"{describe(a)} is not an integer", "convert it with `int(...)`")
    return coerce(frame, a, of)


@form(functools.reduce)
def _reduce(frame: Frame, function: Value, sequence: Value, initial: Value | None = None, /) -> Value:
    call = callable_of(frame, function)

    def step(so_far: Value, item: Value) -> Value:
        return call(Arguments([so_far, item], {}))

    if not isinstance(sequence, View) and (items := items_of(frame, sequence)):
        first, *others = map(frame.hold, items if initial is None else (initial, *items))
        return functools.reduce(lambda so_far, item: frame.hold(step(so_far, item)), others, first)
    view = needed_view(frame, sequence, "`reduce`")
    if view.rank != 1:
        cause = f"`reduce` takes one axis, and {describe(sequence)} has {view.rank}"
        raise Refusal(Code.ARGUMENTS, cause, "write a `for` loop")
    return r.reduced(
        frame, partial(r.folded, step, None if initial is None else concrete(frame, initial)), view
    )
