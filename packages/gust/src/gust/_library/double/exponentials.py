"""Exponentials and hyperbolic functions of f64."""

import math

from gust._library.declare import shared
from gust._library.floats import copysign, times_power_of_two
from gust._types import bitcast, f64, i64
from gust_macros import primitives as p

LN2 = math.log(2)
LOG2_E = 1 / LN2
# The high part has 32 bits, so its product with any exponent is exact.
LN2_HIGH = 0.6931471803691238
LN2_LOW = 1.9082149292705877e-10

# Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the low bits of the sum.
_ROUNDER = 1.5 * 2**52 + 1023
_ROUNDER_BITS = 0x4338_0000_0000_0000 + 1023
# Past this, exp(-x) is lost beside 1.
_LARGE = 40.0


def _power_of_two(rounded: f64) -> f64:
    return bitcast(bitcast(rounded, i64) << 52, f64)


def _scale(small: f64, rounded: f64) -> f64:
    """`(1 + small) 2^n`, for `rounded` = n + _ROUNDER. Far out of range, `small` may be anything."""
    x = p.keep(1.0 + p.keep(small))
    result = x * _power_of_two(rounded)
    n = rounded - _ROUNDER
    if p.absolute(n) > 1022.0:
        result = times_power_of_two(x, bitcast(rounded, i64) - _ROUNDER_BITS)
        result = math.inf if n > 1100.0 else 0.0 if n < -1100.0 else result
    return result


def _expm1_reduced(r: f64) -> f64:
    """For |r| <= ln 2 / 2."""
    q = p.fma(r, 2.5060702460470224e-08, 2.762632503354498e-07)
    q = p.fma(q, r, 2.755738372502777e-06)
    q = p.fma(q, r, 2.4801504574087728e-05)
    q = p.fma(q, r, 0.00019841269749463914)
    q = p.fma(q, r, 0.001388888893216586)
    q = p.fma(q, r, 0.008333333333372496)
    q = p.fma(q, r, 0.04166666666657447)
    q = p.fma(q, r, 0.16666666666666624)
    q = p.fma(q, r, 0.5000000000000006)
    return p.fma(q, r * r, r)


def _split(x: f64) -> tuple[f64, f64]:
    """(small, n + _ROUNDER), where exp(x) = (1 + small) 2^n."""
    rounded = p.keep(p.fma(x, LOG2_E, _ROUNDER))
    n = p.keep(rounded - _ROUNDER)
    return _expm1_reduced(p.fma(n, -LN2_LOW, p.keep(p.fma(n, -LN2_HIGH, x)))), rounded


@shared
def exp_of_sum(high: f64, low: f64) -> f64:
    """`exp(high + low)` without rounding the sum, where `low` is much the smaller."""
    rounded = p.keep(p.fma(high + low, LOG2_E, _ROUNDER))
    n = p.keep(rounded - _ROUNDER)
    r = p.keep(p.fma(n, -LN2_HIGH, high)) + p.keep(p.fma(n, -LN2_LOW, low))
    return _scale(_expm1_reduced(r), rounded)


def exp(x: f64) -> f64:
    small, rounded = _split(x)
    return _scale(small, rounded)


def exp2(x: f64) -> f64:
    rounded = p.keep(x + _ROUNDER)
    return _scale(_expm1_reduced(p.keep(x - p.keep(rounded - _ROUNDER)) * LN2), rounded)


def _minus_one(small: f64, rounded: f64) -> f64:
    """`_scale(small, rounded) - 1`, while that is far from overflowing."""
    power = _power_of_two(rounded)
    return p.fma(small, power, p.keep(power - 1.0))


def expm1(x: f64) -> f64:
    small, rounded = _split(x)
    result = _minus_one(small, rounded)
    if p.absolute(x) > _LARGE:
        result = -1.0 if x < 0.0 else _scale(small, rounded)
    return copysign(result, x)


def sinh(x: f64) -> f64:
    small, rounded = _split(p.absolute(x))
    t = p.keep(_minus_one(small, rounded))
    result = 0.5 * (t + t / (t + 1.0))
    if p.absolute(x) > _LARGE:
        result = _scale(small, p.keep(rounded - 1.0))
    return copysign(result, x)


def cosh(x: f64) -> f64:
    small, rounded = _split(p.absolute(x))
    half = _scale(small, p.keep(rounded - 1.0))
    return half + 0.25 / p.minimum(half, 1e30)


def tanh(x: f64) -> f64:
    small, rounded = _split(2.0 * p.absolute(x))
    t = p.keep(_minus_one(small, rounded))
    return copysign(1.0 if p.absolute(x) > _LARGE else t / (t + 2.0), x)
