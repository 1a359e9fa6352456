"""Powers and roots of f64."""

import math

from gust._library.double.exponentials import LN2_HIGH, LN2_LOW, exp_of_sum
from gust._library.double.logarithms import split_exponent
from gust._library.exponentials import exp2
from gust._library.floats import copysign, high_half, isfinite, isinf, quick_divide
from gust._library.logarithms import log2
from gust._types import bitcast, f64, u64
from gust_macros import primitives as p

# With an exponent this large, every base but 1 already gives zero or infinity.
_HUGE_EXPONENT = 2.0**64
# Keeps the leading 17 bits, whose cube is exact.
_THIRD_MASK = 0xFFFF_FFF0_0000_0000


def _precise_log(m: f64, exponent: f64) -> tuple[f64, f64]:
    """log(m 2^exponent) to about 64 bits, as a 26-bit high part and a low part.

    log m = 2 (s + s^3 / 3 + ...), where s = (m - 1) / (m + 1). Those two terms each have a high part and a
    low part, which comes from the exact remainder of a division.
    """
    f, d = p.keep(m - 1.0), m + 1.0
    reciprocal = p.keep(quick_divide(1.0, d))
    s_high, d_high = bitcast(bitcast(f * reciprocal, u64) & _THIRD_MASK, f64), high_half(d)
    d_low = p.keep(m - p.keep(d_high - 1.0))
    s_low = p.keep(p.keep(p.fma(-s_high, d_low, p.keep(p.fma(-s_high, d_high, f)))) * reciprocal)
    s = p.keep(s_high + s_low)
    cube = p.keep(s_high * s_high * s_high)
    third_high = high_half(cube * (1 / 3))
    cube_low = p.fma(s_low, p.fma(s, s + s_high, s_high * s_high), p.keep(p.fma(third_high, -3.0, cube)))
    z = s * s
    q = p.fma(z, 0.06599049408145186, 0.06628317514365804)
    q = p.fma(q, z, 0.07693382405415658)
    q = p.fma(q, z, 0.09090892106646603)
    q = p.fma(q, z, 0.11111111260788033)
    q = p.fma(q, z, 0.14285714285045473)
    q = p.fma(q, z, 0.20000000000001136)
    tail = p.keep(p.fma(exponent, LN2_LOW, 2.0 * p.fma(q * z, z * s, p.fma(cube_low, 1 / 3, s_low))))
    high = high_half(p.fma(exponent, LN2_HIGH, 2.0 * (s_high + third_high)) + tail)
    low = p.keep(p.fma(s_high, 2.0, p.keep(p.fma(exponent, LN2_HIGH, -high))))
    return high, p.keep(p.fma(third_high, 2.0, low)) + tail


def power_of_magnitude(x: f64, y: f64) -> f64:
    m, exponent = split_exponent(p.absolute(x))
    high, low = _precise_log(m, exponent)
    bounded = p.minimum(p.maximum(y, -_HUGE_EXPONENT), _HUGE_EXPONENT)
    y_high = high_half(bounded)
    return exp_of_sum(p.keep(y_high * high), p.keep(p.fma(p.keep(bounded - y_high), high, bounded * low)))


def cbrt(x: f64) -> f64:
    a = p.absolute(x)
    guess = p.keep(exp2(log2(a) * (1 / 3)))
    root = p.fma(p.keep(a / (guess * guess) - guess), 1 / 3, guess)
    return copysign(root, x) if isfinite(x) & (a > 0.0) else x


def hypot(x: f64, y: f64) -> f64:
    # Scaling by a power of two keeps the squares from overflowing or vanishing.
    larger = p.maximum(p.absolute(x), p.absolute(y))
    scale = f64(2.0**-600) if larger > 2.0**400 else f64(2.0**600) if larger < 2.0**-400 else 1.0
    unscale = f64(2.0**600) if larger > 2.0**400 else f64(2.0**-600) if larger < 2.0**-400 else 1.0
    a, b = p.keep(x * scale), p.keep(y * scale)
    return math.inf if isinf(x) | isinf(y) else p.sqrt(p.fma(a, a, b * b)) * unscale
