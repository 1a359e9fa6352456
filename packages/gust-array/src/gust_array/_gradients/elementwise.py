# ruff: noqa: PLW0108 (a lambda's parameters say which operands it needs)
"""The derivative of each elementwise operation. At a kink it is PyTorch's."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gust import Device, GpuVec
from gust._data.formats import DType
from gust._tape import hooks
from gust._tape.steps import Rule
from gust_array import _elementwise as xp
from gust_array._engine import Array, full
from gust_array._fusion.expressions import device_of, generated, numbers_of
from gust_array._fusion.graph import Ramp

Function: TypeAlias = Callable[[str, Sequence[Any], DType | None, Array | None], Array]
# A number, or a function of the operands that its parameters name, which are `a`, `b` and `c`. None is a zero.
Partial: TypeAlias = float | Callable[..., Any] | None

_LN2, _LN10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _share(wins: Any, a: Array, b: Array) -> Any:
    """Equal operands get half each."""
    return xp.where(a == b, 0.5, xp.astype(wins, a.dtype))


def _over_squares(top: Array, a: Array, b: Array) -> Any:
    length = xp.hypot(a, b)
    return xp.where(length == 0, 0, top / length / length)


def _by_base(a: Array, b: Array) -> Any:
    return xp.where(b == 0, 0, b * a ** (b - 1))


def _by_exponent(a: Array, b: Array) -> Any:
    return xp.where((a == 0) & (b.real >= 0), 0, a**b * xp.log(a))


def _direction(a: Array) -> Any:
    return xp.where(a == 0, 0, a.conj() / abs(a)) if a.dtype.kind == "c" else xp.sign(a)


_PARTIALS: dict[str, tuple[Partial, ...]] = {
    **dict.fromkeys(["copy", "positive", "conjugate"], (1.0,)),
    **dict.fromkeys(["floor", "ceil", "trunc", "rint", "sign"], (None,)),
    **dict.fromkeys(["deg2rad", "radians"], (math.pi / 180,)),
    **dict.fromkeys(["rad2deg", "degrees"], (180 / math.pi,)),
    **dict.fromkeys(["absolute", "fabs"], (_direction,)),
    **dict.fromkeys(["power", "float_power"], (_by_base, _by_exponent)),
    "negative": (-1.0,),
    "add": (1.0, 1.0),
    "subtract": (1.0, -1.0),
    "multiply": (lambda b: b, lambda a: a),
    "divide": (lambda b: 1 / b, lambda a, b: -(a / b) / b),
    "floor_divide": (None, None),
    "remainder": (1.0, lambda a, b: -(a // b)),
    "fmod": (1.0, lambda a, b: -xp.rint((a - xp.fmod(a, b)) / b)),
    "square": (lambda a: 2 * a,),
    "sqrt": (lambda a: 0.5 / xp.sqrt(a),),
    "cbrt": (lambda a: 1 / (3 * xp.cbrt(a) ** 2),),
    "reciprocal": (lambda a: -1 / (a * a),),
    "power 2": (lambda a: 2 * a, None),
    "power 3": (lambda a: 3 * (a * a), None),
    "power 0.5": (lambda a: 0.5 / xp.sqrt(a), None),
    "power -1": (lambda a: -1 / (a * a), None),
    "exp": (lambda a: xp.exp(a),),
    "expm1": (lambda a: xp.exp(a),),
    "exp2": (lambda a: _LN2 * xp.exp2(a),),
    "log": (lambda a: 1 / a,),
    "log1p": (lambda a: 1 / (1 + a),),
    "log2": (lambda a: 1 / (_LN2 * a),),
    "log10": (lambda a: 1 / (_LN10 * a),),
    "logaddexp": (lambda a, b: 1 / (1 + xp.exp(b - a)), lambda a, b: 1 / (1 + xp.exp(a - b))),
    "logaddexp2": (lambda a, b: 1 / (1 + xp.exp2(b - a)), lambda a, b: 1 / (1 + xp.exp2(a - b))),
    "sin": (lambda a: xp.cos(a),),
    "cos": (lambda a: -xp.sin(a),),
    "tan": (lambda a: 1 + xp.tan(a) ** 2,),
    "arcsin": (lambda a: 1 / xp.sqrt((1 - a) * (1 + a)),),
    "arccos": (lambda a: -1 / xp.sqrt((1 - a) * (1 + a)),),
    "arctan": (lambda a: 1 / (1 + a * a),),
    "arctan2": (lambda a, b: _over_squares(b, a, b), lambda a, b: _over_squares(-a, a, b)),
    "sinh": (lambda a: xp.cosh(a),),
    "cosh": (lambda a: xp.sinh(a),),
    "tanh": (lambda a: 1 - xp.tanh(a) ** 2,),
    "arcsinh": (lambda a: 1 / xp.sqrt(a * a + 1),),
    "arccosh": (lambda a: 1 / (xp.sqrt(a - 1) * xp.sqrt(a + 1)),),
    "arctanh": (lambda a: 1 / ((1 - a) * (1 + a)),),
    "erf": (lambda a: _ERF * xp.exp(-(a * a)),),
    "erfc": (lambda a: -_ERF * xp.exp(-(a * a)),),
    "hypot": (
        lambda a, b: xp.where(a == 0, 0, a / xp.hypot(a, b)),
        lambda a, b: xp.where(b == 0, 0, b / xp.hypot(a, b)),
    ),
    "copysign": (lambda a, b: xp.sign(a) * xp.copysign(1, b), None),
    "nextafter": (1.0, None),
    "heaviside": (None, lambda a: a == 0),
    "maximum": (lambda a, b: _share(~(a < b), a, b), lambda a, b: _share(~(b < a), a, b)),
    "minimum": (lambda a, b: _share(~(a > b), a, b), lambda a, b: _share(~(b > a), a, b)),
    "fmax": (lambda a, b: (a >= b) | xp.isnan(b), lambda a, b: ~((a >= b) | xp.isnan(b))),
    "fmin": (lambda a, b: (a <= b) | xp.isnan(b), lambda a, b: ~((a <= b) | xp.isnan(b))),
    "where": (None, lambda a: a != 0, lambda a: a == 0),
    "clip": (
        lambda a, b, c: (a >= b) & (a <= c),
        lambda a, b, c: (a < b) & (b < c),
        lambda a, b, c: (a > c) | (c < b),
    ),
}
# What stands for a bound of `clip` that was left out.
_OPEN_BOUNDS = {1: -math.inf, 2: math.inf}


class _Operation(NamedTuple):
    """`operands` has None for each array, whose number among the arrays is in `arrays`."""

    function: Function
    name: str
    operands: tuple[Any, ...]
    arrays: dict[int, int]
    dtype: DType | None
    # That in which it is computed, if it holds floats.
    working: DType | None
    device: Device

    def compute(self, values: Mapping[int, Array]) -> Array:
        operands = [values[self.arrays[at]] if at in self.arrays else v for at, v in enumerate(self.operands)]
        return self.function(self.name, operands, self.dtype, None)

    def slope(self, values: Mapping[int, Array], result: int, gradient: Array, number: int) -> Array | None:
        derivative = _PARTIALS[self.name][list(self.arrays)[number]]
        if not callable(derivative):
            gradient = gradient.conj() if self.name == "conjugate" and gradient.dtype.kind == "c" else gradient
            return gradient if derivative == 1 else gradient * derivative
        factor = derivative(*(self._operand(values, at) for at in _places(derivative)))
        if factor.dtype.kind == "b":
            return xp.where(factor, gradient, 0)  # type: ignore[no-any-return]
        product = gradient * (factor.conj() if factor.dtype.kind == "c" else factor)
        # What has no influence may hold anything, as does the side of a `where` that was not chosen.
        return xp.where((gradient == 0) | (factor == 0), 0, product)  # type: ignore[no-any-return]

    def _operand(self, values: Mapping[int, Array], at: int) -> Array:
        assert self.working
        if at in self.arrays:
            array = numbers_of(values[self.arrays[at]])
            return array if (self.name, at) == ("where", 0) else array.astype(self.working, copy=False)
        number = self.operands[at]
        return full((), _OPEN_BOUNDS[at] if number is None else number, self.working, self.device)


@cache
def _places(derivative: Callable[..., Any]) -> tuple[int, ...]:
    code = derivative.__code__
    return tuple("abc".index(name) for name in code.co_varnames[: code.co_argcount])


def recorded(
    function: Function, name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None
) -> Array:
    """Calls `apply`, or a function of its signature, as one step."""
    device, given = device_of([*operands, out]), list(map(_array_or_number, operands))
    places = [at for at, each in enumerate(given) if isinstance(each, GpuVec | np.ndarray)]
    numbers = tuple(None if at in places else each for at, each in enumerate(given))
    working = _working(name, given, dtype)
    operation = _Operation(
        function, name, numbers, dict(zip(places, range(3), strict=False)), dtype, working, device
    )
    floats = [(number, at) for number, at in enumerate(places) if working and hooks.has_floats(given[at])]
    partials = _PARTIALS.get(name)
    if partials is None or (working and working.kind == "c" and name in _REAL_ONLY):
        rule = Rule(f"{name} of {working}", operation.compute, [number for number, _ in floats])
    else:
        depend = {number: own for number, at in floats if (own := partials[at]) is not None}
        used = {at for own in depend.values() if callable(own) for at in _places(own)}
        needs = [number for number, at in enumerate(places) if at in used]
        rule = Rule(name, operation.compute, depend, needs, operation.slope)
    run = partial(function, name, given, dtype, out)
    writes = [numbers_of(out)] if isinstance(out, GpuVec) else []
    return hooks.compute(run, rule, device, [given[at] for at in places], writes, numbers)


_REAL_ONLY = frozenset(["sign", "maximum", "minimum", "fmax", "fmin", "clip"])
_GIVE_TRUTHS = ("logical_", "is", "less", "greater", "equal", "not_equal", "signbit")


def _array_or_number(operand: Any) -> Any:
    if operand is None or isinstance(operand, GpuVec | int | float | complex | np.generic):
        return operand
    return np.asarray(operand)


def _working(name: str, operands: Sequence[Any], dtype: DType | None) -> DType | None:
    values = operands[1:] if name == "where" else operands
    kinds = [each.dtype.base if hasattr(each, "dtype") else each for each in values if each is not None]
    try:
        found = dtype or np.result_type(*kinds)
    except TypeError:  # The operation itself says why, or has a rule of its own.
        found = np.dtype(np.float32)
    if name.startswith(_GIVE_TRUTHS) or not hooks.has_floats(np.empty(0, found)):
        return None
    return found if found.itemsize >= 4 else np.dtype(np.float32)


def constant(device: Device, shape: tuple[int, ...], dtype: DType, source: Any | Ramp) -> Array:
    """`generated`, as a step."""
    run = partial(generated, device, shape, dtype, source)
    return hooks.compute(run, Rule("a constant", lambda values: run(), ()), device, [], numbers=[source])
