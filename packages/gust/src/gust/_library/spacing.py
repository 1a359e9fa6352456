"""A float's exponent and its neighbours: `frexp`, `ldexp`, `nextafter`, `ulp`, `isclose` and their kin."""

import math

import numpy as np

from gust._library.declare import derivative, elementwise, flat, overloaded, shared
from gust._library.floats import (
    FRACTION_MASK,
    FRACTION_MASK_64,
    copysign,
    isfinite,
    isinf,
    isnan,
    magnitude,
    normalized_bits,
    sign_word,
    times_power_of_two,
)
from gust._library.generics import Float
from gust._types import bitcast, f32, f64, i32, i64, u32, u64
from gust_macros import primitives as p


def _frexp_32(x: f32) -> tuple[f32, i32]:
    if (magnitude(x) == 0) | (not isfinite(x)):
        return x, 0
    bits = normalized_bits(magnitude(x))
    return copysign(bitcast((bits & FRACTION_MASK) | (126 << 23), f32), x), (bits >> 23) - 126


def _frexp_64(x: f64) -> tuple[f64, i32]:
    if (magnitude(x) == 0) | (not isfinite(x)):
        return x, 0
    bits = normalized_bits(magnitude(x))
    return copysign(bitcast((bits & FRACTION_MASK_64) | (1022 << 52), f64), x), i32(bits >> 52) - 1022


def _ldexp_32(x: f32, n: f32) -> f32:
    # Scaling the fraction rounds only once, also where the result is a denormal.
    fraction, exponent = _frexp_32(x)
    return times_power_of_two(fraction, i32(p.minimum(p.maximum(n + exponent, -200.0), 200.0)))


def _ldexp_64(x: f64, n: f64) -> f64:
    fraction, exponent = _frexp_64(x)
    return times_power_of_two(fraction, i64(p.minimum(p.maximum(n + exponent, -1200.0), 1200.0)))


def _host_ldexp(x: float, n: float) -> float:
    try:
        return math.ldexp(x, int(n))
    except OverflowError:
        return math.copysign(math.inf, x)


def _modf(x: Float) -> tuple[Float, Float]:
    return copysign(0.0 if isinf(x) else x - p.trunc(x), x), copysign(p.trunc(x), x)


def _stepped_32(x: f32, steps: i32) -> f32:
    return bitcast(bitcast(x, i32) + steps, f32)


def _stepped_64(x: f64, steps: i32) -> f64:
    return bitcast(bitcast(x, i64) + steps, f64)


_stepped = shared(_stepped_32, _stepped_64)


def _nextafter(x: Float, y: Float) -> Float:
    if isnan(x) | isnan(y):
        return math.nan
    if magnitude(x) == 0:
        return y if magnitude(y) == 0 else _stepped(copysign(x, y), 1)
    # Only bits are compared, since a GPU may take a denormal for zero.
    if (i32(sign_word(x) ^ sign_word(y)) < 0) | (magnitude(y) < magnitude(x)):
        return _stepped(x, -1)
    return _stepped(x, i32(magnitude(y) > magnitude(x)))


def _host_nextafter(bits: int, x: float, y: float) -> float:
    return float(np.nextafter(x, y, dtype=f"float{bits}"))


def _ulp_32(x: f32) -> f32:
    field = p.maximum(magnitude(x) >> 23, 1)
    bits = (field - 23) << 23 if field > 23 else u32(1) << (field - 1)
    return bitcast(bits, f32) if isfinite(x) else p.absolute(x)


def _ulp_64(x: f64) -> f64:
    field = p.maximum(magnitude(x) >> 52, 1)
    bits = (field - 52) << 52 if field > 52 else u64(1) << (field - 1)
    return bitcast(bits, f64) if isfinite(x) else p.absolute(x)


def _signbit(x: Float) -> bool:
    return i32(sign_word(x)) < 0


def _isclose(a: Float, b: Float, relative: Float, absolute: Float) -> bool:
    tolerance = p.maximum(relative * p.maximum(p.absolute(a), p.absolute(b)), absolute)
    return (a == b) | (isfinite(a) & isfinite(b) & (p.absolute(a - b) <= tolerance))


def _numpy_isclose(a: Float, b: Float, relative: Float, absolute: Float) -> bool:
    return (a == b) | (isfinite(b) & (p.absolute(a - b) <= absolute + relative * p.absolute(b)))


# As `overloaded`, these run their bodies on the twin too: Python's own know only one width.
overloaded("frexp", _frexp_32, _frexp_64, spellings=[math.frexp, np.frexp])
overloaded("modf", _modf, spellings=[math.modf, np.modf])
overloaded("ulp", _ulp_32, _ulp_64, spellings=[math.ulp])
elementwise("ldexp", _ldexp_32, _ldexp_64, host=_host_ldexp, spellings=[math.ldexp, np.ldexp])
elementwise("nextafter", _nextafter, host=_host_nextafter, spellings=[math.nextafter, np.nextafter], sized=True)
elementwise("signbit", _signbit, host=lambda x: math.copysign(1.0, x) < 0, spellings=[np.signbit])
elementwise("isclose", _isclose, host=_isclose, spellings=[math.isclose])
elementwise("isclose", _numpy_isclose, host=_numpy_isclose, spellings=[np.isclose])

derivative(_frexp_32, lambda x, y: (_ldexp_32(1.0, -y[1]), 0))
derivative(_frexp_64, lambda x, y: (_ldexp_64(1.0, -y[1]), 0))
derivative(_ldexp_32, lambda x, n, y: (_ldexp_32(1.0, n), 0))
derivative(_ldexp_64, lambda x, n, y: (_ldexp_64(1.0, n), 0))
derivative(_modf, lambda x, y: (1, 0))
derivative(_nextafter, lambda x, towards, y: (1, 0))
flat(_ulp_32, _ulp_64)
