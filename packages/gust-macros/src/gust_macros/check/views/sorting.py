"""Sorting, order statistics and binary search, in NumPy's spellings and in Python's.

A short array of a constant length goes through a network of comparisons, and a longer one through heapsort.
The sorted form of any other has nowhere to be kept, so each of its elements is found when it is read.
"""

import ast
import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gust_macros import primitives as p
from gust_macros.check.access import subscript
from gust_macros.check.builtins import call_alias
from gust_macros.check.calls import Arguments, array_method, callable_of, form, numpy_form, of_generator
from gust_macros.check.comparisons import compare
from gust_macros.check.comprehensions import rounds_of
from gust_macros.check.conversions import coerce, constant_int, items_of, known_int
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.library_calls import call_library
from gust_macros.check.operators import ADD, MULTIPLY, OPERATORS, binary
from gust_macros.check.places import store_name
from gust_macros.check.values import (
    NONE,
    Computed,
    Items,
    Slice,
    Static,
    Value,
    View,
    describe,
    is_none,
    is_number,
)
from gust_macros.check.views import reductions as r
from gust_macros.check.views.elements import (
    ONE,
    ZERO,
    Indices,
    common_length,
    element,
    element_of,
    fixed_size,
    items,
    minus,
    report,
    set_to,
    view_of,
    worked_out,
)
from gust_macros.check.views.elementwise import computed, needed_view, pointwise
from gust_macros.check.views.selecting import flattened, masked, ranked
from gust_macros.check.views.stores import store_view
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Construct, Expr, If
from gust_macros.tree.build import FALSE, apply, choose, constant, convert, logical, negation, scalar
from gust_macros.types import I32, Array, Scalar, Tuple

# A network keeps its items in registers. For this many it makes 191 comparisons.
_MOST_IN_NETWORK = 32
# A GPU's local arrays are small, and a longer row is as well read where it lies.
_MOST_COPIED = 256
_LAST, _FALSE, _LEFT = Static(-1), Static(False), Static("left")
_SUBTRACT = OPERATORS[ast.Sub]


def _network(count: int) -> Iterator[tuple[int, int]]:
    """The pairs of Batcher's odd-even merge sort."""
    run = 1
    while run < count:
        gap = run
        while gap:
            for start in range(gap % run, count - gap, 2 * gap):
                for i in range(start, min(start + gap, count - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap
            gap //= 2
        run *= 2


def _is_nan(frame: Frame, x: Expr) -> Expr:
    return call_alias(frame, math.isnan, [x]) if scalar(x).kind == "float" else FALSE


def _is_less(frame: Frame, a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    """As tuples compare, with NaN last."""

    def is_below(x: Expr, y: Expr) -> Expr:
        is_before_nan = logical("and", _is_nan(frame, y), negation(_is_nan(frame, x)))
        return logical("or", compare(frame, ast.Lt(), x, y), is_before_nan)

    result = is_below(a[-1], b[-1])
    for x, y in zip(a[-2::-1], b[-2::-1], strict=True):
        result = logical("or", is_below(x, y), logical("and", negation(is_below(y, x)), result))
    return result


def _by_network(frame: Frame, rows: Sequence[Sequence[Expr]]) -> list[list[Expr]]:
    held = [[frame.hold_expr(each) for each in row] for row in rows]
    for i, j in _network(len(held)):
        swaps, a, b = frame.copy(_is_less(frame, held[j], held[i])), held[i], held[j]
        held[i] = [frame.copy(choose(swaps, y, x)) for x, y in zip(a, b, strict=True)]
        held[j] = [frame.copy(choose(swaps, x, y)) for x, y in zip(a, b, strict=True)]
    return held


def _line(frame: Frame, name: str, value: Value, axis: Value = _LAST) -> View:
    view = replace(needed_view(frame, value, f"`{name}`"), is_list=False)
    view = flattened(frame, view) if is_none(axis) else view
    if view.rank != 1 or not isinstance(element_of(view), Scalar):
        cause = f"`{name}` takes numbers along one axis, not {describe(value)}"
        raise Refusal(Code.ARGUMENTS, cause, "give it one row at a time, in a `for` loop")
    r.axes_of(frame, view, axis)
    return view


def _items(frame: Frame, view: View) -> list[Expr]:
    return [concrete(frame, each) for each in items(frame, view, fixed_size(view) or 0)]


def _array(found: Sequence[Expr]) -> Expr:
    return Construct(Array(found[0].type, len(found), "numpy"), tuple(found))


def _sorted(frame: Frame, view: View) -> Value:
    count = fixed_size(view) or 0
    if 0 < count <= _MOST_IN_NETWORK:
        return _array([row[0] for row in _by_network(frame, [[each] for each in _items(frame, view)])])
    if 0 < count <= _MOST_COPIED:
        return call_library(frame, "searching.sorted_copy", worked_out(frame, view, partial(coerce, frame)))
    return ranked(frame, view, gives_places=False)


def _order(frame: Frame, view: View) -> Value:
    count = fixed_size(view) or 0
    if not 0 < count <= _MOST_COPIED:
        return ranked(frame, view, gives_places=True)
    places = [constant(I32, place) for place in range(count)]
    if count > _MOST_IN_NETWORK:
        return call_library(frame, "searching.sorted_places", view, _array(places))
    return _array([row[1] for row in _by_network(frame, list(zip(_items(frame, view), places, strict=True)))])


@numpy_form("sort")
def _sort(frame: Frame, a: Value, axis: Value = _LAST, kind: Value = NONE, *, stable: Value = NONE) -> Value:
    return _sorted(frame, _line(frame, "sort", a, axis))


@numpy_form("argsort")
@array_method("argsort")
def _argsort(frame: Frame, a: Value, axis: Value = _LAST, kind: Value = NONE, *, stable: Value = NONE) -> Value:
    return _order(frame, _line(frame, "argsort", a, axis))


# NumPy leaves the order on each side of `kth` open, so a sorted array will do.
numpy_form("partition")(lambda frame, a, kth, axis=_LAST: _sort(frame, a, axis))
numpy_form("argpartition")(lambda frame, a, kth, axis=_LAST: _argsort(frame, a, axis))


def _key_parts(frame: Frame, key: Value) -> list[Expr]:
    if is_number(key):
        return [concrete(frame, key)]
    is_tuple = isinstance(key, Items) or (isinstance(key, Expr) and isinstance(key.type, Tuple))
    if not is_tuple or not (parts := items_of(frame, key)):
        cause = f"numbers and tuples of them can be sorted, and this is {describe(key)}"
        raise Refusal(
            Code.ARGUMENTS, cause, "give a `key` that makes a number of it, as in `key=lambda p: p.x`"
        )
    return [each for one in parts for each in _key_parts(frame, one)]


@form(sorted)
def _python_sorted(frame: Frame, iterable: Value, /, *, key: Value = NONE, reverse: Value = _FALSE) -> Value:
    is_reversed = constant_int(reverse, "`reverse`")
    view = replace(needed_view(frame, iterable, "`sorted`"), is_list=False)
    count, backwards = fixed_size(view) or 0, Slice(NONE, NONE, _LAST)
    if is_none(key) and view.rank == 1 and isinstance(element_of(view), Scalar):
        result = _sorted(frame, view)
        result = subscript(frame, result, backwards) if is_reversed else result
    elif view.rank == 1 and 0 < count <= _MOST_IN_NETWORK:
        given = frame.copy(worked_out(frame, view, partial(coerce, frame)))
        call = (lambda arguments: arguments.positional[0]) if is_none(key) else callable_of(frame, key)
        keys = [frame.hold(call(Arguments([each], {}))) for each in _items(frame, view_of(frame, given))]
        # Equal keys keep their order, also when it is reversed.
        sign = -1 if is_reversed else 1
        rows = [[*_key_parts(frame, each), constant(I32, sign * place)] for place, each in enumerate(keys)]
        places = [apply(p.absolute, row[-1]) for row in _by_network(frame, rows)[::sign]]
        result = _array([frame.copy(concrete(frame, subscript(frame, given, place))) for place in places])
    else:
        cause = f"a sort by a key, or of tuples, takes up to {_MOST_IN_NETWORK} items of a constant number"
        raise Refusal(Code.ARGUMENTS, cause, "put the keys in an array, and loop over `np.argsort` of it")
    # The result is a list, on which `+` and `*` do not act on each item.
    if 0 < count <= _MOST_COPIED:
        return Items(tuple(map(frame.hold, items_of(frame, result) or ())), is_list=True)
    return result


@of_generator(sorted)
def _generated_sorted(frame: Frame, node: ast.GeneratorExp, others: Sequence[ast.expr]) -> Value:
    if others:
        raise Refusal(Code.ARGUMENTS, "`sorted` has too many arguments", "it is `sorted(items)`")
    found = frame.in_order(frame.evaluate(node.elt) for _ in rounds_of(frame, node))
    return _python_sorted(frame, Items(tuple(found), is_list=True))


@array_method("sort")
def _sort_in_place(
    frame: Frame,
    self: Value,
    axis: Value = _LAST,
    kind: Value = NONE,
    *,
    stable: Value = NONE,
    key: Value = NONE,
    reverse: Value = _FALSE,
) -> Value:
    target = needed_view(frame, self, "`sort`")
    if isinstance(self, View) and self.is_list:
        raise Refusal(
            Code.ARRAY_ALIAS, "in Python this sorts a copy of the list", "use `sorted`, and keep its result"
        )
    if (
        not is_none(key)
        or known_int(reverse) != 0
        or (target.is_list and not isinstance(element_of(target), Scalar))
    ):
        result = _python_sorted(frame, self, key=key, reverse=reverse)
        store_view(frame, replace(target, is_list=False), view_of(frame, concrete(frame, result)))
        return NONE
    view = frame.hold_view(_line(frame, "sort", self, axis))
    if isinstance(view.base, Computed) and (name := _only_name(frame, view.base)):
        store_name(frame, name, _sorted(frame, view))
    elif isinstance(view.base, Computed) or 0 < (fixed_size(view) or 0) <= _MOST_IN_NETWORK:
        store_view(frame, view, _sorted(frame, view))
    else:
        call_library(frame, "searching.sort", view)
    return NONE


def _only_name(frame: Frame, base: Computed) -> str | None:
    """The name in `name.sort()`, if nothing else can show that array. It can then just take the sorted one."""
    match frame.operation:
        case ast.Call(ast.Attribute(ast.Name(name))) if frame.views.names.get(base) == {name}:
            return name
    return None


# Order statistics


def _statistic(name: str, frame: Frame, view: View, q: Value) -> Value:
    """NumPy's default, which is linear between the two nearest ranks."""
    view = frame.hold_view(flattened(frame, view))
    zero = concrete(frame, binary(frame, MULTIPLY, constant(_number_type(name, view), 0), Static(1.0)))
    in_order = frame.hold_view(view_of(frame, frame.hold(_sorted(frame, view))))  # type: ignore[arg-type]
    last = frame.copy(apply(p.maximum, minus(view.shape[0], ONE), 0))
    if name.endswith("median"):
        low, high = apply(p.shift_right, last, 1), apply(p.shift_right, apply(p.add, last, 1), 1)
    else:
        report(
            frame, negation(_is_share(frame, q)), ONE, ZERO, f"`{name}` takes a share from ", " down to ", ""
        )
        position = frame.hold(binary(frame, MULTIPLY, q, last))
        low = frame.copy(apply(p.minimum, apply(p.maximum, convert(concrete(frame, position), I32), 0), last))
        high = apply(p.minimum, apply(p.add, low, 1), last)
    result = frame.copy(constant(scalar(zero), math.nan))
    is_missing = r.quantified(False, frame, pointwise(frame, _is_nan, view)) if _has_floats(view) else FALSE
    with frame.nested() as block:
        a, b = (frame.copy(coerce(frame, element(frame, in_order, [k]), result.type)) for k in (low, high))
        if name.endswith("median"):
            between = binary(frame, MULTIPLY, binary(frame, ADD, a, b), Static(0.5))
        else:
            step = binary(
                frame, MULTIPLY, binary(frame, _SUBTRACT, b, a), binary(frame, _SUBTRACT, position, low)
            )
            between = binary(frame, ADD, a, step)
        set_to(
            frame, result, choose(apply(p.equal, a, b), a, convert(concrete(frame, between), scalar(result)))
        )
    is_known = logical("and", apply(p.greater, view.shape[0], 0), negation(is_missing))
    frame.block.append(If(frame.location, is_known, tuple(block), ()))
    return result


def _number_type(name: str, view: View) -> Scalar:
    if not isinstance(of := element_of(view), Scalar):
        raise Refusal(Code.ARGUMENTS, f"`{name}` takes numbers, and this holds `{of}`", "write a `for` loop")
    return of


def _has_floats(view: View) -> bool:
    return getattr(element_of(view), "kind", None) == "float"


def _is_share(frame: Frame, q: Value) -> Expr:
    return logical("and", compare(frame, ast.GtE(), q, Static(0)), compare(frame, ast.LtE(), q, Static(1)))


def _without_nan(name: str, frame: Frame, view: View, q: Value) -> Value:
    if _has_floats(view):
        view = masked(frame, view, pointwise(frame, lambda frame, x: negation(_is_nan(frame, x)), view))
    return _statistic(name, frame, view, q)


def _quantile(name: str, frame: Frame, a: Value, q: Value, axis: Value = NONE) -> Value:
    if not is_number(q):
        raise Refusal(Code.ARGUMENTS, f"`{name}` takes one `q`, not {describe(q)}", "call it once for each")
    q = frame.hold(binary(frame, OPERATORS[ast.Div], q, Static(100)) if name.endswith("percentile") else q)
    reduction = partial(_without_nan if name.startswith("nan") else _statistic, name)
    return r.reduced(frame, reduction, needed_view(frame, a, f"`{name}`"), axis, q)


def _median(name: str, frame: Frame, a: Value, axis: Value = NONE) -> Value:
    return _quantile(name, frame, a, Static(0.5), axis)


for _prefix in ("", "nan"):
    numpy_form(f"{_prefix}median")(partial(_median, f"{_prefix}median"))
    for _name in ("quantile", "percentile"):
        numpy_form(_prefix + _name)(partial(_quantile, _prefix + _name))


# Searches


def _for_each_of(
    frame: Frame, routine: str, wanted: Value, call: Callable[..., Value], *others: Value
) -> Value:
    """`call` gets one of the numbers that are `wanted`, and the others whole."""
    if is_number(wanted):
        return call(frame, wanted, *others)
    numbers = replace(needed_view(frame, wanted, f"`{routine}`"), is_list=False)

    def rule(frame: Frame, operands: Sequence[Value], at: Indices) -> Value:
        assert isinstance(operands[0], View)
        return call(frame, element(frame, operands[0], at), *operands[1:])

    return computed(frame, rule, [numbers, *others], numbers.shape, is_pointwise=False)


def _search(frame: Frame, name: str, a: Value, v: Value, *, is_right: bool) -> Value:
    def one(frame: Frame, x: Value, line: Value) -> Value:
        return call_library(frame, "searching.search", line, x, Static(is_right))

    return _for_each_of(frame, name, v, one, _line(frame, name, a))


@numpy_form("searchsorted")
@array_method("searchsorted")
def _searchsorted(frame: Frame, a: Value, v: Value, side: Value = _LEFT) -> Value:
    if not isinstance(side, Static) or not isinstance(side.value, str) or side.value not in ("left", "right"):
        raise Refusal(Code.ARGUMENTS, f"{describe(side)} is no side", 'give "left" or "right"')
    return _search(frame, "searchsorted", a, v, is_right=side.value == "right")


form(bisect.bisect_left)(lambda frame, a, x: _search(frame, "bisect_left", a, x, is_right=False))
form(bisect.bisect_right)(lambda frame, a, x: _search(frame, "bisect_right", a, x, is_right=True))


@numpy_form("interp")
def _interp(frame: Frame, x: Value, xp: Value, fp: Value, left: Value = NONE, right: Value = NONE) -> Value:
    def as_float(frame: Frame, number: Value) -> Value:
        return concrete(frame, binary(frame, MULTIPLY, number, Static(1.0)))

    def one(frame: Frame, number: Value, *others: Value) -> Value:
        return call_library(frame, "searching.interpolate", as_float(frame, number), *others)

    knots, values = (pointwise(frame, as_float, _line(frame, "interp", each)) for each in (xp, fp))
    common_length(frame, knots.shape[0], values.shape[0])
    ends = [subscript(frame, values, Static(k)) if is_none(end) else end for k, end in ((0, left), (-1, right))]
    return _for_each_of(frame, "interp", x, one, knots, values, *(as_float(frame, end) for end in ends))
