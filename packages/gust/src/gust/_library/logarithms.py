"""Logarithms and inverse hyperbolic functions. The hardware's logarithm is too poor near 1 to build on."""

import math

import numpy as np

from gust._library.declare import derivative, elementwise, overloaded, real, shared, total
from gust._library.double import logarithms as double
from gust._library.exponentials import LOG2_E
from gust._library.floats import (
    FRACTION_MASK,
    INFINITY_BITS,
    LEAST_NORMAL_BITS,
    copysign,
    magnitude,
    normalized_bits,
    quick_divide,
)
from gust._library.generics import Float
from gust._library.signatures import Float1
from gust._types import bitcast, f32, f64, i32, u32
from gust_macros import primitives as p

_LN2 = math.log(2)
_LOG10_E = 1 / math.log(10)
_LOG10_2_HIGH = 0.301025390625
_LOG10_2_LOW = math.log10(2) - _LOG10_2_HIGH
_SQRT_HALF_BITS = 0x3F35_04F3
# Past this, x + 1 rounds to x even in f64. Its square is finite even in f32.
_HUGE = 2.0**60


@shared
def split_exponent(x: f32) -> tuple[f32, f32]:
    """(m, e), where x = m 2^e and sqrt(1/2) <= m < sqrt(2).

    Where the logarithm of `x` is infinite or NaN, so is `e`, and `m` is still in range.
    """
    bits = bitcast(x, u32)
    offset = i32(bits) - _SQRT_HALF_BITS
    exponent = f32(offset >> 23)
    if bits - LEAST_NORMAL_BITS >= INFINITY_BITS - LEAST_NORMAL_BITS:
        offset = normalized_bits(bits) - _SQRT_HALF_BITS
        exponent = math.inf if bits == INFINITY_BITS else math.nan
        exponent = f32(offset >> 23) if bits < LEAST_NORMAL_BITS else exponent
        exponent = -math.inf if magnitude(x) == 0 else exponent
    return bitcast((offset & FRACTION_MASK) + _SQRT_HALF_BITS, f32), exponent


def _log_reduced(m: f32) -> f32:
    """For sqrt(1/2) <= m <= sqrt(2)."""
    f = p.keep(m - 1.0)
    q = p.fma(f, 0.08739429, -0.14309408)
    q = p.fma(q, f, 0.14916946)
    q = p.fma(q, f, -0.16570106)
    q = p.fma(q, f, 0.1996215)
    q = p.fma(q, f, -0.25001782)
    q = p.fma(q, f, 0.33333948)
    q = p.fma(q, f, -0.4999999)
    return p.fma(q, f * f, f)


def _log(x: f32) -> f32:
    m, exponent = split_exponent(x)
    return p.fma(exponent, _LN2, _log_reduced(m))


def _log2(x: f32) -> f32:
    m, exponent = split_exponent(x)
    return p.fma(_log_reduced(m), LOG2_E, exponent)


def _log10(x: f32) -> f32:
    m, exponent = split_exponent(x)
    return p.fma(exponent, _LOG10_2_HIGH, p.keep(p.fma(exponent, _LOG10_2_LOW, _log_reduced(m) * _LOG10_E)))


def _log1p(x: Float) -> Float:
    whole = p.keep(1.0 + x)
    lost = quick_divide(x - p.keep(whole - 1.0), whole)
    return copysign(log(whole) + (lost if (whole > 0.0) & (whole < _HUGE) else 0.0), x)


def _asinh(x: Float) -> Float:
    a = p.absolute(x)
    excess = a + quick_divide(a * a, 1.0 + p.sqrt(p.fma(a, a, 1.0)))
    result = _log1p(a if a > _HUGE else excess)
    return copysign(result + _LN2 if a > _HUGE else result, x)


def _acosh(x: Float) -> Float:
    t = p.keep(x - 1.0)
    excess = t + p.sqrt(t * (x + 1.0))
    result = _log1p(x if x > _HUGE else excess)
    return math.nan if x < 1.0 else result + _LN2 if x > _HUGE else result


def _atanh(x: Float) -> Float:
    a = p.absolute(x)
    result = 0.5 * _log1p(quick_divide(a + a, 1.0 - a))
    return copysign(math.nan if a > 1.0 else math.inf if a == 1.0 else result, x)


def _math_log(x: Float) -> Float:
    return log(x)


def _math_log_in_base(x: f32, base: f32) -> f32:
    return log2(x) / log2(base)


def _math_log_in_base_64(x: f64, base: f64) -> f64:
    return log2(x) / log2(base)


log: Float1 = elementwise("log", _log, double.log, host=total(math.log, np.log), spellings=[np.log])
overloaded("math_log", _math_log, _math_log_in_base, _math_log_in_base_64, spellings=[math.log])
log2: Float1 = real("log2", [_log2, double.log2], math.log2, np.log2)
log10: Float1 = real("log10", [_log10, double.log10], math.log10, np.log10)
log1p: Float1 = real("log1p", [_log1p], math.log1p, np.log1p)
asinh: Float1 = real("asinh", [_asinh], math.asinh, np.arcsinh)
acosh: Float1 = real("acosh", [_acosh], math.acosh, np.arccosh)
atanh: Float1 = real("atanh", [_atanh], math.atanh, np.arctanh)

derivative(log, lambda x, y: 1 / x)
derivative(log2, lambda x, y: LOG2_E / x)
derivative(log10, lambda x, y: math.log10(math.e) / x)
derivative(log1p, lambda x, y: 1 / (1 + x))
derivative(asinh, lambda x, y: p.rsqrt(x * x + 1) if abs(x) < 2.0**30 else 1 / abs(x))
derivative(acosh, lambda x, y: p.rsqrt(x - 1) * p.rsqrt(x + 1))
derivative(atanh, lambda x, y: 1 / ((1 - x) * (1 + x)))
