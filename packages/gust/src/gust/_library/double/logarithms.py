"""Logarithms of f64."""

import math

from gust._library.declare import shared
from gust._library.double.exponentials import LN2_HIGH, LN2_LOW, LOG2_E
from gust._library.floats import (
    FRACTION_MASK_64,
    INFINITY_BITS_64,
    LEAST_NORMAL_BITS_64,
    magnitude,
    normalized_bits,
    quick_divide,
)
from gust._types import bitcast, f64, i64, u64
from gust_macros import primitives as p

_LOG10_E = 0.4342944819032518
_LOG10_2_HIGH = 0.30102999566361177
_LOG10_2_LOW = 3.694239077158931e-13
_SQRT_HALF_BITS = 0x3FE6_A09E_667F_3BCD


@shared
def split_exponent(x: f64) -> tuple[f64, f64]:
    """(m, e), where x = m 2^e and sqrt(1/2) <= m < sqrt(2).

    Where the logarithm of `x` is infinite or NaN, so is `e`, and `m` is still in range.
    """
    bits = bitcast(x, u64)
    offset = i64(bits) - _SQRT_HALF_BITS
    exponent = f64(offset >> 52)
    if bits - LEAST_NORMAL_BITS_64 >= INFINITY_BITS_64 - LEAST_NORMAL_BITS_64:
        offset = normalized_bits(bits) - _SQRT_HALF_BITS
        exponent = x if bits == INFINITY_BITS_64 else math.nan
        exponent = f64(offset >> 52) if bits < LEAST_NORMAL_BITS_64 else exponent
        exponent = -math.inf if magnitude(x) == 0 else exponent
    return bitcast((offset & FRACTION_MASK_64) + _SQRT_HALF_BITS, f64), exponent


def _log_reduced(m: f64) -> f64:
    """2 atanh s, where s = f / (2 + f) and f = m - 1. Its leading 2s is f - sf, and f is exact."""
    f = p.keep(m - 1.0)
    s = quick_divide(f, m + 1.0)
    z = s * s
    q = p.fma(z, 0.14798045969894907, 0.15313852609439527)
    q = p.fma(q, z, 0.18183571604677884)
    q = p.fma(q, z, 0.22222198441975988)
    q = p.fma(q, z, 0.28571428743581884)
    q = p.fma(q, z, 0.3999999999940966)
    q = p.fma(q, z, 0.6666666666666735)
    return p.fma(s, p.keep(p.fma(q, z, -f)), f)


def log(x: f64) -> f64:
    m, exponent = split_exponent(x)
    return p.fma(exponent, LN2_HIGH, p.keep(p.fma(exponent, LN2_LOW, _log_reduced(m))))


def log2(x: f64) -> f64:
    m, exponent = split_exponent(x)
    return p.fma(_log_reduced(m), LOG2_E, exponent)


def log10(x: f64) -> f64:
    m, exponent = split_exponent(x)
    return p.fma(exponent, _LOG10_2_HIGH, p.keep(p.fma(exponent, _LOG10_2_LOW, _log_reduced(m) * _LOG10_E)))
