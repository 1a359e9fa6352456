"""`complex`, `cmath`, and the functions that NumPy has for complex numbers alone."""

import cmath
from collections.abc import Callable
from functools import partial

from gust_macros.check import complex_numbers as c
from gust_macros.check.access import attribute
from gust_macros.check.builtins import call_alias
from gust_macros.check.calls import array_method, form, number_method, numpy_form, numpy_function
from gust_macros.check.comparisons import equals, truth
from gust_macros.check.conversions import coerce, common_complex
from gust_macros.check.frame import Frame
from gust_macros.check.values import NONE, Items, Static, Value, describe, is_complex, is_none, is_number
from gust_macros.check.views.elementwise import is_array, pointwise
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr
from gust_macros.tree.build import choose, negation

_OF_ONE = (
    *(cmath.exp, cmath.log10, cmath.sqrt, cmath.phase, cmath.isnan, cmath.isinf, cmath.isfinite),
    *(cmath.sin, cmath.cos, cmath.tan, cmath.asin, cmath.acos, cmath.atan),
    *(cmath.sinh, cmath.cosh, cmath.tanh, cmath.asinh, cmath.acosh, cmath.atanh),
)
_ZERO, _FALSE, _RELATIVE = Static(0.0), Static(False), Static(1e-9)


def _number(name: str, value: Value) -> Value:
    if not (is_number(value) or is_complex(value)):
        remedy = "give it one number; for an array, use NumPy's function, such as `np.exp`"
        raise Refusal(Code.ARGUMENTS, f"`{name}` cannot take {describe(value)}", remedy)
    return value


def _of_one(name: str, frame: Frame, z: Value, /) -> Expr:
    return c.call(frame, name, [_number(name, z)])


for _function in _OF_ONE:
    form(_function)(partial(_of_one, _function.__name__))


@form(cmath.log)
def _log(frame: Frame, z: Value, base: Value = NONE, /) -> Value:
    if is_none(base):
        return _of_one("log", frame, z)
    of = common_complex(frame, [_number("log", z), _number("log", base)])
    return c.binary(frame, "/", *(_of_one("log", frame, coerce(frame, each, of)) for each in (z, base)))


@form(cmath.polar)
def _polar(frame: Frame, z: Value, /) -> Value:
    parts = c.split(frame, _number("polar", z))
    return Items(tuple(c.call_on_parts(frame, name, parts) for name in ("abs", "phase")))


@form(cmath.rect)
def _rect(frame: Frame, r: Value, phi: Value, /) -> Value:
    of = common_complex(frame, [_number("rect", r), _number("rect", phi)]).part
    return c.call_on_parts(frame, "rect", [coerce(frame, each, of) for each in (r, phi)])


@form(cmath.isclose)
def _isclose(frame: Frame, a: Value, b: Value, *, rel_tol: Value = _RELATIVE, abs_tol: Value = _ZERO) -> Value:
    parts = c.split(frame, _number("isclose", a), _number("isclose", b))
    tolerances = [coerce(frame, each, parts[0].type) for each in (rel_tol, abs_tol)]
    return c.call_on_parts(frame, "isclose", [*parts, *tolerances])


def _elementwise(name: str, function: Callable[[Frame, Value], Value], frame: Frame, z: Value, /) -> Value:
    if is_array(z):
        return pointwise(frame, partial(_elementwise, name, function), z)
    return function(frame, _number(name, z))


def _is_real(frame: Frame, z: Value) -> Expr:
    return equals(frame, c.part_named("imag", frame, z), _ZERO)


_OF_NUMPY: dict[str, Callable[[Frame, Value], Value]] = {
    "conjugate": c.conjugate,
    "isreal": _is_real,
    "iscomplex": lambda frame, z: negation(_is_real(frame, z)),
}
for _name, _each in _OF_NUMPY.items():
    numpy_form(_name)(partial(_elementwise, _name, _each))


def _part(name: str, frame: Frame, z: Value, /) -> Value:
    return attribute(frame, z if is_array(z) else _number(name, z), name)


for _name in "real", "imag":
    numpy_form(_name)(partial(_part, _name))


@array_method("conjugate", "conj")
@number_method("conjugate", "conj")
def _conjugate(frame: Frame, self: Value) -> Value:
    return _elementwise("conjugate", c.conjugate, frame, self)


@numpy_form("angle")
def _angle(frame: Frame, z: Value, deg: Value = _FALSE) -> Value:
    in_degrees = frame.hold_expr(truth(frame, deg))

    def angle(frame: Frame, z: Value, in_degrees: Value) -> Value:
        radians = frame.share(_of_one("phase", frame, z))
        return choose(
            truth(frame, in_degrees), call_alias(frame, numpy_function("degrees"), [radians]), radians
        )

    return pointwise(frame, angle, z, in_degrees) if is_array(z) else angle(frame, z, in_degrees)
