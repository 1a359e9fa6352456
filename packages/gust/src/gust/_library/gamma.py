"""`math.gamma` and `math.lgamma`."""

import math

from gust._library.declare import derivative, elementwise, shared
from gust._library.exponentials import exp
from gust._library.floats import copysign, isinf, isnan, magnitude
from gust._library.generics import Float
from gust._library.logarithms import log, log1p
from gust._library.powers import float_pow
from gust._library.trigonometry import sin, tan
from gust._types import f32, f64
from gust_macros import primitives as p

# Below this the recurrence is used, so every factorial that a float can hold comes out exactly.
_STIRLING = 23.5
_ROOT_TAU, _LOG_ROOT_TAU = math.sqrt(math.tau), math.log(math.tau) / 2


def _slope_32(t: f32) -> f32:
    """The Taylor series of (1 / gamma(1 + t) - 1) / t, for |t| <= 1/2."""
    q = p.fma(t, 0.00012805028, -0.00021524167)
    q = p.fma(q, t, -0.0011651675)
    q = p.fma(q, t, 0.0072189434)
    q = p.fma(q, t, -0.009621971)
    q = p.fma(q, t, -0.042197734)
    q = p.fma(q, t, 0.16653861)
    q = p.fma(q, t, -0.042002633)
    q = p.fma(q, t, -0.65587807)
    return p.fma(q, t, 0.5772157)


def _slope_64(t: f64) -> f64:
    q = p.fma(t, -3.696805618642206e-12, 7.782263439905071e-12)
    q = p.fma(q, t, 1.0434267116911005e-10)
    q = p.fma(q, t, -1.18127457048702e-09)
    q = p.fma(q, t, 5.002007644469223e-09)
    q = p.fma(q, t, 6.116095104481416e-09)
    q = p.fma(q, t, -2.056338416977607e-07)
    q = p.fma(q, t, 1.133027231981696e-06)
    q = p.fma(q, t, -1.2504934821426706e-06)
    q = p.fma(q, t, -2.013485478078824e-05)
    q = p.fma(q, t, 0.0001280502823881162)
    q = p.fma(q, t, -0.00021524167411495098)
    q = p.fma(q, t, -0.0011651675918590652)
    q = p.fma(q, t, 0.0072189432466631)
    q = p.fma(q, t, -0.009621971527876973)
    q = p.fma(q, t, -0.04219773455554433)
    q = p.fma(q, t, 0.16653861138229148)
    q = p.fma(q, t, -0.04200263503409524)
    q = p.fma(q, t, -0.6558780715202539)
    return p.fma(q, t, 0.5772156649015329)


_slope = shared(_slope_32, _slope_64)


def _by_recurrence(x: Float) -> Float:
    """Every factor is exact, since it is no larger than `x` and has the same fraction."""
    t = p.keep(x - p.round_even(x))
    reciprocal = p.fma(t, _slope(t), 1.0)
    product: Float = 1.0
    factor, last = p.minimum(x, t + 1.0), p.maximum(x - 1.0, t)
    while factor <= last:
        product *= factor
        factor = p.keep(factor + 1.0)
    return product / reciprocal if x > t else 1.0 / p.keep(reciprocal * product)


def _stirling_rest(y: Float) -> Float:
    """What Stirling's formula leaves of lgamma(y)."""
    r = 1.0 / y
    s = r * r
    return r * p.fma(s, p.fma(s, p.fma(s, p.fma(s, 1 / 1188, -1 / 1680), 1 / 1260), -1 / 360), 1 / 12)


def _reflection(x: Float) -> Float:
    """gamma(x) gamma(-x), for an `x` that is not whole."""
    whole = p.round_even(x)
    sine = sin(math.pi * p.keep(x - whole))
    return -math.pi / (x * (sine if p.floor(0.5 * whole) == 0.5 * whole else -sine))


def _gamma(x: Float) -> Float:
    y = p.absolute(x)
    if magnitude(x) == 0:
        return copysign(math.inf, x)
    if isnan(x) | ((x < 0.0) & (p.floor(x) == x)):
        return math.nan
    if y < _STIRLING:
        return _by_recurrence(x)
    # The power is taken in two halves, since the whole overflows before the result does.
    half = float_pow(y, 0.5 * (y - 0.5))
    if isinf(half):
        return math.inf if x > 0.0 else copysign(0.0, _reflection(x))
    rest = p.keep(half * p.keep(exp(-y) * (_ROOT_TAU * exp(_stirling_rest(y)))))
    return rest * half if x > 0.0 else p.keep(_reflection(x) / rest) / half


def _lgamma(x: Float) -> Float:
    y, whole = p.absolute(x), p.round_even(x)
    if isnan(x):
        return x
    if isinf(x) | ((x <= 0.0) & (whole == x)):
        return math.inf
    if y >= _STIRLING:
        result = p.fma(y - 0.5, p.keep(log(y) - 1.0), _stirling_rest(y) + (_LOG_ROOT_TAU - 0.5))
        return result if x > 0.0 else log(p.absolute(_reflection(x))) - result
    if (whole < 0.0) | (whole > 2.0):
        return log(p.absolute(_by_recurrence(x)))
    # These forms keep their digits at the pole at 0, and at the roots at 1 and 2.
    t = p.keep(x - whole)
    q = _slope(t)
    if whole == 2.0:
        return log1p(t * (1.0 - q) / p.fma(t, q, 1.0))
    return (0.0 if whole == 1.0 else -log(y)) - log1p(t * q)


def _host_gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def _host_lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


elementwise("gamma", _gamma, host=_host_gamma, spellings=[math.gamma])
elementwise("lgamma", _lgamma, host=_host_lgamma, spellings=[math.lgamma])


def _digamma(x: Float) -> Float:
    """Reflects to the right of 1/2, and then steps up to where the asymptotic series has all its digits."""
    total: Float = 0.0
    if x < 0.5:
        total = -math.pi / tan(math.pi * p.keep(x - p.round_even(x)))
        x = 1.0 - x
    for _ in range(12):
        total -= 1.0 / x
        x += 1.0
    s = 1.0 / (x * x)
    series = 1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132 - s * (691 / 32760)))))
    return total + log(x) - 0.5 / x - s * series


derivative(_gamma, lambda x, y: y * _digamma(x))
derivative(_lgamma, lambda x, y: _digamma(x))
