# mypy: ignore-errors
"""NumPy's ufuncs in the kernel language, where no builtin has the same meaning.

Each is translated for the types that it is given. A bool or a narrow integer comes as an i32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import gust

_LN2 = 0.6931471805599453
_LOG2E = 1.4426950408889634


def _builtin(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    def unary(x):
        return function(x)

    def binary(a, b):
        return function(a, b)

    return unary if count == 1 else binary


def divide(a, b):
    return a / b


def reciprocal(x):
    return 1.0 / x


def cube(a, b):
    return a * a * a


def root(a, b):
    return np.sqrt(a)


def inverse(a, b):
    return 1.0 / a


def whole_reciprocal(x):
    return x if x * x == 1 and abs(x) == 1 else x - x


def whole_floor_divide(a, b):
    return a // b if b != 0 else b


def whole_remainder(a, b):
    return a % b if b != 0 else b


def whole_fmod(a, b):
    return np.fmod(a, b) if b != 0 else b


def whole_power(a, b):
    result = a - a + 1
    while b > 0:
        if b & 1 != 0:
            result *= a
        a *= a
        b >>= 1
    return result


def gcd(a, b):
    while b != 0:
        a, b = b, a % b
    return abs(a)


def lcm(a, b):
    divisor = gcd(a, b)
    return abs(a) // divisor * abs(b) if divisor != 0 else divisor


def signbit(x):
    return np.copysign(1.0, x) < 0.0


def heaviside(a, b):
    return b if a == 0.0 else a if np.isnan(a) else 0.0 if a < 0.0 else 1.0


def logaddexp(a, b):
    return a + _LN2 if a == b else np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def logaddexp2(a, b):
    return a + 1.0 if a == b else np.maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) * _LOG2E


def complex_less(a, b):
    return (a.real < b.real and not (np.isnan(a.imag) or np.isnan(b.imag))) or (
        a.real == b.real and a.imag < b.imag
    )


def complex_less_equal(a, b):
    return complex_less(a, b) or a == b


def complex_greater(a, b):
    return complex_less(b, a)


def complex_greater_equal(a, b):
    return complex_less_equal(b, a)


def complex_minimum(a, b):
    return a if np.isnan(a) or complex_less_equal(a, b) else b


def complex_maximum(a, b):
    return a if np.isnan(a) or complex_less_equal(b, a) else b


def complex_fmin(a, b):
    return a if np.isnan(b) or complex_less_equal(a, b) else b


def complex_fmax(a, b):
    return a if np.isnan(b) or complex_less_equal(b, a) else b


def complex_equal(a, b):
    return a == b


def complex_not_equal(a, b):
    return a != b


_ANY = {
    "divide": divide,
    "reciprocal": reciprocal,
    "power 3": cube,
    "power 0.5": root,
    "power -1": inverse,
    "float_power": _builtin(np.power, 2),
    "signbit": signbit,
    "heaviside": heaviside,
    "logaddexp": logaddexp,
    "logaddexp2": logaddexp2,
    "erf": _builtin(gust.erf, 1),
    "erfc": _builtin(gust.erfc, 1),
}
_WHOLE = {
    "reciprocal": whole_reciprocal,
    "floor_divide": whole_floor_divide,
    "remainder": whole_remainder,
    "fmod": whole_fmod,
    "power": whole_power,
    "gcd": gcd,
    "lcm": lcm,
}
_COMPLEX = {
    "less": complex_less,
    "less_equal": complex_less_equal,
    "greater": complex_greater,
    "greater_equal": complex_greater_equal,
    "equal": complex_equal,
    "not_equal": complex_not_equal,
    "minimum": complex_minimum,
    "maximum": complex_maximum,
    "fmin": complex_fmin,
    "fmax": complex_fmax,
}


def formula(name: str, kind: str, count: int) -> Callable[..., Any]:
    own = _COMPLEX if kind == "complex" else {} if kind == "float" else _WHOLE
    return own.get(name) or _ANY.get(name) or _builtin(getattr(np, name), count)
