"""Trigonometric functions. The hardware's sine loses all its digits as the argument grows."""

import math

import numpy as np

from gust._library.declare import derivative, real, shared
from gust._library.double import trigonometry as double
from gust._library.floats import (
    FRACTION_MASK,
    LEAST_NORMAL_BITS,
    copysign,
    flip_sign,
    isfinite,
    isnan,
    magnitude,
    quick_divide,
    sign_word,
)
from gust._library.generics import Float
from gust._library.integers import mul_hi
from gust._library.signatures import Float1, Float2
from gust._types import bitcast, f32, i32, u32
from gust_macros import primitives as p

_HALF_PI_HIGH = 1.5707963705062866
_HALF_PI_LOW = math.pi / 2 - _HALF_PI_HIGH

# pi/2 in pieces. The first three have 12 bits, so their products with a count of up to 4,096 are exact.
_PIECE_1 = 1.57080078125
_PIECE_2 = -4.453584551811218e-06
_PIECE_3 = -8.706138032721356e-10
_PIECE_4 = 6.223371969669989e-14
_PIECES_LIMIT = 6400.0

# Adding this rounds to a whole number, and leaves it in the low bits of the sum.
_ROUNDER = 1.5 * 2**23

# The binary digits of 2/pi, after a word for the places before the point.
_TWO_OVER_PI = tuple(
    map(u32, (0, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB))
)


def _join(high: u32, low: u32, shift: u32) -> u32:
    """The 32 bits that start `shift` places into `high`."""
    return (high << shift) | ((low >> 1) >> (31 - shift))


def _reduce_large(a: f32) -> tuple[f32, u32]:
    """Payne and Hanek's reduction: only 96 digits of 2/pi, chosen by the exponent, matter modulo 4."""
    significand = (magnitude(a) & FRACTION_MASK) | LEAST_NORMAL_BITS
    place = (magnitude(a) >> 23) - 120
    word, shift = place >> 5, place & 31
    first, second = _TWO_OVER_PI[word], _TWO_OVER_PI[word + 1]
    third, fourth = _TWO_OVER_PI[word + 2], _TWO_OVER_PI[word + 3]
    middle = _join(second, third, shift)
    carried = mul_hi(significand, _join(third, fourth, shift))
    low = significand * middle + carried
    high = significand * _join(first, second, shift) + mul_hi(significand, middle) + u32(low < carried)
    # high:low is now the angle in quarter turns, with 62 bits after the point. Both parts become signed.
    high += low >> 31
    quarters = (high + (1 << 29)) >> 30
    fraction = i32(high - (quarters << 30))
    head = p.keep(f32(fraction))
    tail = p.fma(f32(i32(low)), 2.0**-32, f32(fraction - i32(head)))
    r = p.fma(head, _HALF_PI_HIGH, p.keep(p.fma(head, _HALF_PI_LOW, tail * _HALF_PI_HIGH))) * 2.0**-30
    return (r if isfinite(a) else math.nan), quarters


def _reduce_32(x: f32) -> tuple[f32, u32]:
    """(r, n), where |x| = r + n pi/2 and |r| <= pi/4. Only the low two bits of n are meant."""
    a = p.absolute(x)
    rounded = p.keep(p.fma(a, 2 / math.pi, _ROUNDER))
    n, quarters = rounded - _ROUNDER, bitcast(rounded, u32)
    r = p.keep(p.fma(n, -_PIECE_1, a))
    r = p.keep(p.fma(n, -_PIECE_2, r))
    r = p.keep(p.fma(n, -_PIECE_3, r))
    r = p.fma(n, -_PIECE_4, r)
    if a > _PIECES_LIMIT:
        r, quarters = _reduce_large(a)
    return r, quarters


def _sin_reduced_32(r: f32, quarters: u32) -> f32:
    """sin(r + quarters pi/2), for |r| <= pi/4."""
    s = r * r
    q = p.fma(s, -0.00019517887, 0.008332187)
    q = p.fma(q, s, -0.16666655)
    sine = p.fma(q, s * r, r)
    q = p.fma(s, 2.4432327e-05, -0.001388731)
    q = p.fma(q, s, 0.041666646)
    q = p.fma(q, s, -0.5)
    cosine = p.fma(q, s, 1.0)
    return flip_sign(cosine if quarters & 1 else sine, quarters << 30)


def _complement_32(angle: f32) -> f32:
    return _HALF_PI_HIGH - p.keep(angle - _HALF_PI_LOW)


def _atan_reduced_32(t: f32) -> f32:
    """For 0 <= t <= 1."""
    s = t * t
    q = p.fma(s, 0.0029203598, -0.01636652)
    q = p.fma(q, s, 0.043209426)
    q = p.fma(q, s, -0.075519934)
    q = p.fma(q, s, 0.10665893)
    q = p.fma(q, s, -0.14211024)
    q = p.fma(q, s, 0.19993769)
    q = p.fma(q, s, -0.33333153)
    return p.fma(q, s * t, t)


def _tan_reduced_32(r: f32) -> f32:
    """For |r| <= pi/4."""
    s = r * r
    q = p.fma(s, 0.009416759, 0.0030672709)
    q = p.fma(q, s, 0.024462808)
    q = p.fma(q, s, 0.053402144)
    q = p.fma(q, s, 0.1333891)
    q = p.fma(q, s, 0.33333153)
    return p.fma(q, s * r, r)


def _asin_series_32(t: f32, s: f32) -> f32:
    """asin(t), for 0 <= t <= 1/2 and s = t^2."""
    q = p.fma(s, 0.042211797, 0.024152093)
    q = p.fma(q, s, 0.04547604)
    q = p.fma(q, s, 0.07495252)
    q = p.fma(q, s, 0.16666754)
    return p.fma(q, s * t, t)


_reduce = shared(_reduce_32, double.reduce)
_sin_reduced = shared(_sin_reduced_32, double.sin_reduced)
_tan_reduced = shared(_tan_reduced_32, double.tan_reduced)
_asin_series = shared(_asin_series_32, double.asin_series)
_atan_reduced = shared(_atan_reduced_32, double.atan_reduced)
_complement = shared(_complement_32, double.complement)


def _sin(x: Float) -> Float:
    r, quarters = _reduce(x)
    return flip_sign(_sin_reduced(r, quarters), sign_word(x))


def _cos(x: Float) -> Float:
    r, quarters = _reduce(x)
    return _sin_reduced(r, quarters + 1)


@shared
def sin_and_cos(x: Float) -> tuple[Float, Float]:
    r, quarters = _reduce(x)
    return flip_sign(_sin_reduced(r, quarters), sign_word(x)), _sin_reduced(r, quarters + 1)


def _tan(x: Float) -> Float:
    r, quarters = _reduce(x)
    tangent = _tan_reduced(r)
    cotangent = quick_divide(-1.0, tangent)
    return flip_sign(cotangent if quarters & 1 else tangent, sign_word(x))


def _asin_reduced(a: Float) -> Float:
    """asin(a) up to a = 1/2, and past that half of acos(a)."""
    s = p.fma(a, -0.5, 0.5) if a > 0.5 else a * a
    root = p.sqrt(s)
    return _asin_series(root if a > 0.5 else a, s)


def _asin(x: Float) -> Float:
    angle = _asin_reduced(p.absolute(x))
    return copysign(_complement(2.0 * angle) if p.absolute(x) > 0.5 else angle, x)


def _acos(x: Float) -> Float:
    angle = _asin_reduced(p.absolute(x))
    return (
        2.0 * angle if x > 0.5 else _complement(copysign(angle, x)) if x >= -0.5 else 2.0 * _complement(angle)
    )


def _atan(x: Float) -> Float:
    a = p.absolute(x)
    reciprocal = quick_divide(1.0, p.minimum(a, 1e30))
    angle = _atan_reduced(reciprocal if a > 1.0 else a)
    return copysign(_complement(angle) if a > 1.0 else angle, x)


def _atan2(y: Float, x: Float) -> Float:
    steep, left = magnitude(y) > magnitude(x), i32(sign_word(x)) < 0
    smaller, larger = (x if steep else y), (y if steep else x)
    ratio = p.absolute(smaller / larger)
    angle = _atan_reduced(0.0 if magnitude(smaller) == 0 else 1.0 if magnitude(x) == magnitude(y) else ratio)
    angle = (
        _complement(-angle if left else angle) if steep else 2.0 * _complement(0.5 * angle) if left else angle
    )
    return math.nan if isnan(x) | isnan(y) else copysign(angle, y)


def _radians(x: Float) -> Float:
    return x * (math.pi / 180)


def _degrees(x: Float) -> Float:
    return x * (180 / math.pi)


sin: Float1 = real("sin", [_sin], math.sin, np.sin)
cos: Float1 = real("cos", [_cos], math.cos, np.cos)
tan: Float1 = real("tan", [_tan], math.tan, np.tan)
asin: Float1 = real("asin", [_asin], math.asin, np.arcsin)
acos: Float1 = real("acos", [_acos], math.acos, np.arccos)
atan: Float1 = real("atan", [_atan], math.atan, np.arctan)
atan2: Float2 = real("atan2", [_atan2], math.atan2, np.arctan2)
radians: Float1 = real("radians", [_radians], math.radians, np.radians, np.deg2rad)
degrees: Float1 = real("degrees", [_degrees], math.degrees, np.degrees, np.rad2deg)

derivative(sin, lambda x, y: cos(x))
derivative(cos, lambda x, y: -sin(x))
derivative(sin_and_cos, lambda x, y: (y[1], -y[0]))
derivative(tan, lambda x, y: 1 + y * y)
derivative(asin, lambda x, y: p.rsqrt((1 - x) * (1 + x)))
derivative(acos, lambda x, y: -p.rsqrt((1 - x) * (1 + x)))
derivative(atan, lambda x, y: 1 / (1 + x * x))


def _atan2_derivative(y: Float, x: Float, angle: Float) -> tuple[Float, Float]:
    """It is zero at the origin. The scaling keeps the squares in range."""
    larger = p.maximum(p.absolute(x), p.absolute(y))
    if larger == 0:
        return 0.0, 0.0
    a, b = x / larger, y / larger
    square = (a * a + b * b) * larger
    return a / square, -b / square


derivative(atan2, _atan2_derivative)
