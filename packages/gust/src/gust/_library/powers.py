"""Powers and roots."""

import builtins
import math
import operator

import numpy as np

from gust._library.declare import derivative, elementwise, overloaded, real, shared, total
from gust._library.double import powers as double
from gust._library.exponentials import LN2_HIGH, LN2_LOW, exp_of_sum, quick_exp2
from gust._library.floats import (
    copysign,
    high_half,
    is_positive_finite,
    isfinite,
    isinf,
    isnan,
    magnitude,
    quick_divide,
)
from gust._library.generics import Float, Integer, Number, Signed
from gust._library.logarithms import log, log2, split_exponent
from gust._library.signatures import Float1, Float2, Number1, Number2
from gust._types import f32, f64
from gust_macros import primitives as p

# With an exponent this large, every base but 1 already gives zero or infinity.
_HUGE_EXPONENT = 2.0**32


def _precise_log(m: f32, exponent: f32) -> tuple[f32, f32]:
    """log(m 2^exponent) to about 29 bits, as a 12-bit high part and a low part.

    log m = 2 atanh s, where s = (m - 1) / (m + 1). The quotient's low part comes from its exact remainder.
    """
    f, d = p.keep(m - 1.0), m + 1.0
    reciprocal = quick_divide(1.0, d)
    s_high, d_high = high_half(f * reciprocal), high_half(d)
    d_low = m - p.keep(d_high - 1.0)
    s_low = p.keep(p.fma(-s_high, p.keep(d_low), p.keep(p.fma(-s_high, d_high, f)))) * reciprocal
    s = p.keep(s_high + s_low)
    z = p.fma(s_high, s_high, p.keep(s_low * (s + s_high)))
    q = p.fma(z, 0.24279211, 0.28498784)
    q = p.fma(q, z, 0.40000972)
    q = p.fma(q, z, 0.6666666)
    tail = p.keep(p.fma(q * z, s, p.keep(p.fma(exponent, LN2_LOW, 2.0 * s_low))))
    high = high_half(p.fma(exponent, LN2_HIGH, 2.0 * s_high) + tail)
    return high, p.keep(p.fma(s_high, 2.0, p.keep(p.fma(exponent, LN2_HIGH, -high)))) + tail


def _power_of_magnitude(x: f32, y: f32) -> f32:
    m, exponent = split_exponent(p.absolute(x))
    high, low = _precise_log(m, exponent)
    bounded = p.minimum(p.maximum(y, -_HUGE_EXPONENT), _HUGE_EXPONENT)
    y_high = high_half(bounded)
    return exp_of_sum(p.keep(y_high * high), p.keep(p.fma(p.keep(bounded - y_high), high, bounded * low)))


_positive_pow = shared(_power_of_magnitude, double.power_of_magnitude)


def _float_pow(x: Float, y: Float) -> Float:
    result = _positive_pow(x, y)
    if (not is_positive_finite(x)) | isnan(y):
        result = _unusual_pow(x, y, result)
    return result


def _unusual_pow(x: Float, y: Float, of_magnitude: Float) -> Float:
    """C's rules for a base that is negative, zero or infinite, and for NaN."""
    zero = magnitude(x) == 0
    extreme = zero | isinf(x)
    whole = p.floor(y) == y
    odd = whole & (p.floor(0.5 * y) != 0.5 * y)
    result = (math.inf if zero == (y < 0.0) else 0.0) if extreme else of_magnitude if whole else math.nan
    result = copysign(result, x) if odd else result
    result = math.nan if isnan(x) | isnan(y) else result
    return 1.0 if (magnitude(y) == 0) | (x == 1.0) else result


_host_float_pow = total(math.pow, np.power)
float_pow: Float2 = elementwise(
    "float_pow", _float_pow, host=_host_float_pow, spellings=[math.pow, np.float_power]
)


def _pow_float(x: Float, y: Float) -> Float:
    return float_pow(x, y)


def _pow_integer(base: Integer, exponent: Integer) -> Integer:
    result: Integer = 1
    while exponent > 0:
        result = result * base if exponent & 1 else result
        base *= base
        exponent >>= 1
    return result


def _pow_signed(base: Signed, exponent: Signed) -> Signed:
    assert exponent >= 0, "an integer to a negative power is not an integer: write `float(base) ** exponent`"
    return _pow_integer(base, exponent)


def _host_pow(bits: int, x: float, y: float) -> float:
    if not isinstance(x, int) or not isinstance(y, int):
        return _host_float_pow(x, y)
    if y < 0:
        raise ValueError("an integer to a negative power is not an integer: convert the base to a float")
    return builtins.pow(x, y, 1 << bits)


pow: Number2 = elementwise(
    "pow",
    _pow_float,
    _pow_signed,
    _pow_integer,
    host=_host_pow,
    spellings=[operator.pow, builtins.pow, np.power],
    wrapping=True,
    sized=True,
)


def _square(x: Number) -> Number:
    return x * x


def _cbrt(x: f32) -> f32:
    a = p.absolute(x)
    guess = p.keep(quick_exp2(log2(a) * (1 / 3)))
    root = p.fma(p.keep(quick_divide(a, guess * guess) - guess), 1 / 3, guess)
    return copysign(root, x) if isfinite(x) & (a > 0.0) else x


def _hypot(x: f32, y: f32) -> f32:
    # Scaling by a power of two keeps the squares from overflowing or vanishing.
    larger = p.maximum(p.absolute(x), p.absolute(y))
    scale = 2.0**-70 if larger > 2.0**50 else 2.0**90 if larger < 2.0**-50 else 1.0
    unscale = 2.0**70 if larger > 2.0**50 else 2.0**-90 if larger < 2.0**-50 else 1.0
    a, b = p.keep(x * scale), p.keep(y * scale)
    return math.inf if isinf(x) | isinf(y) else p.sqrt(p.fma(a, a, b * b)) * unscale


# Not generic, since a type variable would refuse an i32 beside a u32.
def _math_hypot2(x: f32, y: f32) -> f32:
    return hypot(x, y)


def _math_hypot3(x: f32, y: f32, z: f32) -> f32:
    return hypot(hypot(x, y), z)


def _math_hypot2_64(x: f64, y: f64) -> f64:
    return hypot(x, y)


def _math_hypot3_64(x: f64, y: f64, z: f64) -> f64:
    return hypot(hypot(x, y), z)


square: Number1 = elementwise("square", _square, host=_square, spellings=[np.square])
sqrt: Float1 = elementwise("sqrt", p.sqrt, host=p.sqrt.host, spellings=[math.sqrt, np.sqrt])
rsqrt: Float1 = elementwise("rsqrt", p.rsqrt, host=p.rsqrt.host)
cbrt: Float1 = real("cbrt", [_cbrt, double.cbrt], math.cbrt, np.cbrt)
hypot: Float2 = elementwise("hypot", _hypot, double.hypot, host=math.hypot, spellings=[np.hypot])
overloaded("math_hypot", _math_hypot2, _math_hypot3, _math_hypot2_64, _math_hypot3_64, spellings=[math.hypot])


def _pow_derivative(x: Float, y: Float, power: Float) -> tuple[Float, Float]:
    """As in PyTorch, `0 ** y` is flat in `y` from zero up, and `x ** 0` is flat in `x`."""
    by_base = 0.0 if (y == 0) & (x == 0) else y * float_pow(x, y - 1)
    return by_base, 0.0 if (x == 0) & (y >= 0) else power * log(x)


derivative(float_pow, _pow_derivative)
derivative(cbrt, lambda x, y: 1 / (3 * y * y))
derivative(hypot, lambda x, y, length: (0.0 if length == 0 else x / length, 0.0 if length == 0 else y / length))
