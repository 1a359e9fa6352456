"""Exponentials and hyperbolic functions.

Here and in the neighbouring modules, each polynomial is a minimax fit of the relative error over the range
that its function states, as made by benchmarks/polynomials.py. Nothing relies on `fma` being fused.
"""

import math

import numpy as np

from gust._library.declare import derivative, real, shared
from gust._library.double import exponentials as double
from gust._library.floats import copysign, quick_divide, times_power_of_two
from gust._library.signatures import Float1
from gust._types import bitcast, f32, i32
from gust_macros import primitives as p

LOG2_E = 1 / math.log(2)
# The high part has 15 bits, so its product with any exponent is exact.
LN2_HIGH = 0.693145751953125
LN2_LOW = math.log(2) - LN2_HIGH

# Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the low bits of the sum.
_ROUNDER = 1.5 * 2**23 + 127
_ROUNDER_BITS = 0x4B40_0000 + 127


def _power_of_two(rounded: f32) -> f32:
    return bitcast(bitcast(rounded, i32) << 23, f32)


def _scale(x: f32, rounded: f32) -> f32:
    """`x * 2^n`, for `x` near 1 and `rounded` = n + _ROUNDER. Far out of range, `x` may be anything."""
    result = x * _power_of_two(rounded)
    n = rounded - _ROUNDER
    if p.absolute(n) > 126.0:
        result = times_power_of_two(x, bitcast(rounded, i32) - _ROUNDER_BITS)
        result = math.inf if n > 160.0 else 0.0 if n < -160.0 else result
    return result


def _reduce(x: f32) -> tuple[f32, f32]:
    """(r, n + _ROUNDER), where x = r + n ln 2 and |r| <= ln 2 / 2."""
    rounded = p.keep(p.fma(x, LOG2_E, _ROUNDER))
    n = rounded - _ROUNDER
    return p.fma(n, -LN2_LOW, p.keep(p.fma(n, -LN2_HIGH, x))), rounded


def _expm1_reduced(r: f32) -> f32:
    """For |r| <= ln 2 / 2."""
    q = p.fma(r, 0.0013870527, 0.008366447)
    q = p.fma(q, r, 0.04166744)
    q = p.fma(q, r, 0.16666545)
    q = p.fma(q, r, 0.49999997)
    return p.fma(q, r * r, r)


def _exp_polynomial(r: f32) -> f32:
    """For |r| <= ln 2 / 2."""
    q = p.fma(r, 0.0013818698, 0.008368716)
    q = p.fma(q, r, 0.041668292)
    q = p.fma(q, r, 0.16666521)
    q = p.fma(q, r, 0.49999994)
    q = p.fma(q, r, 1.0)
    return p.fma(q, r, 1.0)


def _exp2_polynomial(r: f32) -> f32:
    """For |r| <= 1/2."""
    q = p.fma(r, 0.00015326461, 0.0013390806)
    q = p.fma(q, r, 0.009618506)
    q = p.fma(q, r, 0.0555036)
    q = p.fma(q, r, 0.24022648)
    q = p.fma(q, r, 0.6931472)
    return p.fma(q, r, 1.0)


def _exp2_in_range(x: f32) -> f32:
    """For |x| <= 126."""
    rounded = p.keep(x + _ROUNDER)
    return _exp2_polynomial(x - p.keep(rounded - _ROUNDER)) * _power_of_two(rounded)


# Vulkan bounds these instructions by 3 + 2|x| ulp, so a GPU uses them wherever the argument is small.
_exp_reduced = shared(_exp_polynomial, instruction="exp")
_exp2_reduced = shared(_exp2_polynomial, instruction="exp2")
quick_exp2 = shared(_exp2_in_range, instruction="exp2")


@shared
def exp_of_sum(high: f32, low: f32) -> f32:
    """`exp(high + low)` without rounding the sum, where `low` is much the smaller."""
    rounded = p.keep(p.fma(high + low, LOG2_E, _ROUNDER))
    n = rounded - _ROUNDER
    r = p.keep(p.fma(n, -LN2_HIGH, high)) + p.keep(p.fma(n, -LN2_LOW, low))
    return _scale(1.0 + p.keep(_expm1_reduced(r)), rounded)


def _exp(x: f32) -> f32:
    r, rounded = _reduce(x)
    return _scale(_exp_reduced(r), rounded)


def _exp2(x: f32) -> f32:
    rounded = p.keep(x + _ROUNDER)
    return _scale(_exp2_reduced(x - p.keep(rounded - _ROUNDER)), rounded)


def _expm1(x: f32) -> f32:
    r, rounded = _reduce(x)
    small = _expm1_reduced(r)
    power = _power_of_two(rounded)
    result = p.fma(small, power, p.keep(power - 1.0))
    if p.absolute(x) > 80.0:
        result = -1.0 if x < 0.0 else _scale(1.0 + small, rounded)
    return copysign(result, x)


def _half_exp(x: f32) -> f32:
    """`exp(x) / 2`, which is finite a little further than `exp(x)` is."""
    r, rounded = _reduce(x)
    return _scale(_exp_polynomial(r), p.keep(rounded - 1.0))


def _sinh(x: f32) -> f32:
    a, s = p.absolute(x), x * x
    q = p.fma(s, 0.00020372942, 0.008330273)
    q = p.fma(q, s, 0.16666716)
    small = p.fma(q, s * a, a)
    half = _half_exp(a)
    large = half - quick_divide(0.25, p.minimum(half, 1e30))
    return copysign(large if a > 1.0 else small, x)


def _cosh(x: f32) -> f32:
    half = _half_exp(p.absolute(x))
    return half + quick_divide(0.25, p.minimum(half, 1e30))


def _tanh(x: f32) -> f32:
    a, s = p.absolute(x), x * x
    q = p.fma(s, -0.005692296, 0.020628167)
    q = p.fma(q, s, -0.053736515)
    q = p.fma(q, s, 0.13331406)
    q = p.fma(q, s, -0.3333328)
    small = p.fma(q, s * a, a)
    large = 1.0 - quick_divide(2.0, quick_exp2(p.minimum(a, 10.0) * (2 * LOG2_E)) + 1.0)
    return copysign(large if a > 0.625 else small, x)


exp: Float1 = real("exp", [_exp, double.exp], math.exp, np.exp)
exp2: Float1 = real("exp2", [_exp2, double.exp2], math.exp2, np.exp2)
expm1: Float1 = real("expm1", [_expm1, double.expm1], math.expm1, np.expm1)
sinh: Float1 = real("sinh", [_sinh, double.sinh], math.sinh, np.sinh)
cosh: Float1 = real("cosh", [_cosh, double.cosh], math.cosh, np.cosh)
tanh: Float1 = real("tanh", [_tanh, double.tanh], math.tanh, np.tanh)

derivative(exp, lambda x, y: y)
derivative(exp2, lambda x, y: y * math.log(2))
derivative(expm1, lambda x, y: exp(x))
derivative(sinh, lambda x, y: cosh(x))
derivative(cosh, lambda x, y: sinh(x))
derivative(tanh, lambda x, y: (1 - y) * (1 + y))
