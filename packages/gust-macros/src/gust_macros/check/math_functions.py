"""The functions of `math` and NumPy that take keywords, sequences or any number of arguments."""

import ast
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from gust_macros import primitives as p
from gust_macros.check.builtins import call_alias, call_on_anything
from gust_macros.check.calls import array_method, form, numpy_form, numpy_function, of_generator
from gust_macros.check.comparisons import truth
from gust_macros.check.conversions import coerce, common_scalar, constant_int, items_of, retyped
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.library_calls import call_library
from gust_macros.check.operators import MULTIPLY, OPERATORS, binary
from gust_macros.check.reductions import for_each_generated, generated_total
from gust_macros.check.values import Items, Static, Value, View, describe, is_literal, is_number
from gust_macros.check.views import reductions as r
from gust_macros.check.views.elements import element, element_of
from gust_macros.check.views.elementwise import is_array, needed_view, pointwise
from gust_macros.check.views.names import new_variable
from gust_macros.check.views.selecting import for_each_in
from gust_macros.check.views.staleness import note_use
from gust_macros.declarations import Builtin
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr, Local, Zero
from gust_macros.tree.build import apply, constant, convert, logical, plain, scalar
from gust_macros.types import I32, I64, WEAK_I64, Array, Scalar, Vector

_ZERO, _ONE, _FALSE = Static(0), Static(1), Static(False)
_REL_TOL, _RTOL, _ATOL = Static(1e-9), Static(1e-5), Static(1e-8)
# Past this many places every integer rounds to zero.
_MOST_PLACES = 21
# Forty parts as wide as an f64 cover its whole range. CPython starts with room for 32.
_MOST_PARTS = 41


def _check_integers(frame: Frame, name: str, *values: Value) -> None:
    for value in values:
        if not is_number(value) or common_scalar(frame, [value]).kind == "float":
            remedy = "use `//` to divide, or `int(...)` to convert"
            raise Refusal(Code.ARGUMENTS, f"`{name}` takes an integer here, not {describe(value)}", remedy)


def _long(frame: Frame, value: Value) -> Value:
    """Python's result would not wrap, and soon passes 32 bits."""
    return value if common_scalar(frame, [value]).words > 1 else coerce(frame, value, frame.widened(WEAK_I64))


@form(math.gcd)
def _gcd(frame: Frame, *integers: Value) -> Value:
    _check_integers(frame, "gcd", *integers)
    first, *others = integers if len(integers) > 1 else (*integers, _ZERO, _ZERO)[:2]
    return reduce(lambda a, b: call_alias(frame, math.gcd, [a, b]), others, first)


@form(math.lcm)
def _lcm(frame: Frame, *integers: Value) -> Value:
    _check_integers(frame, "lcm", *integers)
    first, *others = integers if len(integers) > 1 else (*integers, _ONE, _ONE)[:2]
    return reduce(lambda a, b: call_alias(frame, math.lcm, [a, b]), others, _long(frame, first))


@form(math.isqrt)
def _isqrt(frame: Frame, n: Value, /) -> Value:
    _check_integers(frame, "isqrt", n)
    return call_alias(frame, math.isqrt, [n])


def _count(frame: Frame, name: str, function: object, *values: Value) -> Value:
    _check_integers(frame, name, *values)
    wide = [convert(concrete(frame, _long(frame, value)), I64) for value in values]
    return retyped(call_alias(frame, function, wide), frame.widened(WEAK_I64))


@form(math.factorial)
def _factorial(frame: Frame, n: Value, /) -> Value:
    n = frame.hold(n)
    return _count(frame, "factorial", math.perm, n, n)


@form(math.perm)
def _perm(frame: Frame, n: Value, k: Value | None = None, /) -> Value:
    return _factorial(frame, n) if k is None else _count(frame, "perm", math.perm, n, k)


@form(math.comb)
def _comb(frame: Frame, n: Value, k: Value, /) -> Value:
    return _count(frame, "comb", math.comb, n, k)


@form(math.ldexp)
def _ldexp(frame: Frame, x: Value, i: Value, /) -> Value:
    _check_integers(frame, "ldexp", i)
    return call_alias(frame, math.ldexp, [x, i])


@form(math.isclose)
def _isclose(
    frame: Frame,
    a: Value,
    b: Value,
    *,
    rel_tol: Value = _REL_TOL,
    abs_tol: Value = _ZERO,
) -> Value:
    return call_alias(frame, math.isclose, [a, b, rel_tol, abs_tol])


@numpy_form("isclose")
def _numpy_isclose(
    frame: Frame,
    a: Value,
    b: Value,
    rtol: Value = _RTOL,
    atol: Value = _ATOL,
    equal_nan: Value = _FALSE,
) -> Value:
    def each(frame: Frame, *values: Value) -> Value:
        x, y, relative, absolute, takes_nan = map(frame.hold, values)
        both = (call_alias(frame, math.isnan, [one]) for one in (x, y))
        is_near = call_alias(frame, numpy_function("isclose"), [x, y, relative, absolute])
        return logical("or", is_near, logical("and", truth(frame, takes_nan), *both))

    if is_number(a) and is_number(b):
        return each(frame, a, b, rtol, atol, equal_nan)
    return pointwise(frame, each, a, b, rtol, atol, equal_nan)


@numpy_form("allclose")
def _allclose(frame: Frame, a: Value, b: Value, *others: Value, **named: Value) -> Value:
    if not named.keys() <= {"rtol", "atol", "equal_nan"} or len(others) + len(named) > 3:
        raise Refusal(
            Code.ARGUMENTS, "`allclose` cannot take these arguments", "it is `allclose(a, b, rtol, atol)`"
        )
    close = _numpy_isclose(frame, a, b, *others, **named)
    return r.reduced(frame, partial(r.quantified, True), close) if isinstance(close, View) else close


def round_to_digits(frame: Frame, number: Value, digits: Value, function: object = round) -> Value:
    """`function` is the spelling whose rule a float follows."""
    _check_integers(frame, "round", digits)
    if not is_number(number):
        remedy = "use `np.round(a, digits)`, which takes arrays and vectors"
        raise Refusal(Code.ARGUMENTS, f"this rounds one number, not {describe(number)}", remedy)
    of = plain(common_scalar(frame, [number, _ZERO]))
    if of.kind == "float":
        return call_alias(frame, function, [number, convert(concrete(frame, digits), of)])
    count = concrete(frame, digits)
    count = constant(I32, 0) if scalar(count).kind != "int" else apply(p.maximum, count, -_MOST_PLACES)
    places = convert(apply(p.negate, apply(p.minimum, count, 0)), of)
    return call_alias(frame, round, [coerce(frame, number, of), places])


@numpy_form("round", "around")
@array_method("round")
def _numpy_round(frame: Frame, a: Value, decimals: Value | None = None) -> Value:
    around, rint = numpy_function("around"), frame.program.library.aliases[numpy_function("rint")]
    if is_literal(a) and isinstance(a.value, float) and (decimals is None or is_literal(decimals)):
        return Static(float(around(a.value, constant_int(decimals or _ZERO, "`decimals`"))))  # type: ignore[operator]
    if decimals is None:
        assert isinstance(rint, Builtin)
        return call_on_anything(frame, rint, [a], {})
    if is_array(a):
        return pointwise(frame, lambda frame, x, n: round_to_digits(frame, x, n, around), a, decimals)
    if isinstance(a, Expr) and isinstance(a.type, Vector) and a.type.element.kind == "float":
        _check_integers(frame, "round", decimals)
        return call_alias(frame, around, [a, decimals])
    return round_to_digits(frame, a, decimals, around)


def _numbers(frame: Frame, name: str, value: Value) -> View:
    view = needed_view(frame, value, f"`{name}`")
    if view.rank != 1 or not isinstance(element_of(view), Scalar):
        cause = f"`{name}` takes numbers along one axis, not {describe(value)}"
        raise Refusal(Code.ARGUMENTS, cause, "give one row, or write a `for` loop")
    return View(view.base, view.origin, view.axes, view.name)


@form(math.prod)
def _prod(frame: Frame, iterable: Value, /, *, start: Value = _ONE) -> Value:
    if isinstance(iterable, Items) and all(map(is_literal, (start, *iterable.values))):
        return reduce(partial(binary, frame, MULTIPLY), iterable.values, start)
    if not is_array(iterable) and (items := items_of(frame, iterable)) is not None:
        return reduce(partial(binary, frame, MULTIPLY), items, start)
    return binary(frame, MULTIPLY, start, r.reduced(frame, r.product, _numbers(frame, "prod", iterable)))


of_generator(math.prod)(partial(generated_total, MULTIPLY))


def _exact_sum(frame: Frame, run: Callable[[Callable[[Value], None]], None]) -> Value:
    """`run` emits a loop, which calls its argument on each item."""
    count, mark, made = frame.copy(constant(I32, 0)), frame.mark(), list[Local]()

    def add(item: Value) -> None:
        if not is_number(item):
            raise Refusal(Code.ARGUMENTS, f"`fsum` takes numbers, not {describe(item)}", "use `sum`")
        of = common_scalar(frame, [item, Static(0.0)])
        if not made:
            variable = new_variable(frame, "parts", Array(of, _MOST_PARTS))
            frame.variables[variable.name] = variable
            made.append(Local(variable.type, variable))
        kept = call_library(frame, "sums.add_exactly", made[0], count, coerce(frame, item, of))
        frame.assign(count, coerce(frame, kept, I32))

    run(add)
    with frame.back_at(mark):
        frame.assign(made[0], Zero(made[0].type))
    return call_library(frame, "sums.rounded_sum", made[0], count)


@form(math.fsum)
def _fsum(frame: Frame, seq: Value, /) -> Value:
    view = frame.hold_view(_numbers(frame, "fsum", seq))
    note_use(frame, view)
    return _exact_sum(
        frame, lambda add: for_each_in(frame, view, lambda source, at: add(element(frame, source, at)))
    )


@of_generator(math.fsum)
def _generated_fsum(frame: Frame, node: ast.GeneratorExp, others: Sequence[ast.expr]) -> Value:
    if others:
        raise Refusal(Code.ARGUMENTS, "`fsum` has too many arguments", "it is `fsum(items)`")
    return _exact_sum(frame, partial(for_each_generated, frame, node))


@form(math.hypot)
def _hypot(frame: Frame, *coordinates: Value) -> Value:
    first, *others = coordinates if len(coordinates) > 1 else (*coordinates, _ZERO, _ZERO)[:2]
    if len(others) <= 2:
        return call_alias(frame, math.hypot, [first, *others])
    return reduce(lambda a, b: call_alias(frame, math.hypot, [a, b]), others, first)


@form(math.dist)
def _dist(frame: Frame, p: Value, q: Value, /) -> Value:
    steps = binary(frame, OPERATORS[ast.Sub], *(_numbers(frame, "dist", each) for each in (p, q)))
    assert isinstance(steps, View)
    return r.reduced(frame, r.length, steps)
