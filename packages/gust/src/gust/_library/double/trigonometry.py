"""The range reduction and the polynomials of the trigonometric functions of f64."""

import math

from gust._library.floats import FRACTION_MASK_64, LEAST_NORMAL_BITS_64, flip_sign, isfinite, magnitude
from gust._library.integers import mul_hi
from gust._types import bitcast, f64, i64, u32, u64
from gust_macros import primitives as p

_HALF_PI_HIGH = math.pi / 2
_HALF_PI_LOW = 6.123233995736766e-17

# pi/2 in pieces. The first three have 33 bits, so their products with a count of up to 2^20 are exact.
_PIECE_1 = 1.5707963267341256
_PIECE_2 = 6.077100506303966e-11
_PIECE_3 = 2.0222662487111665e-21
_PIECE_4 = 8.4784276603689e-32
_PIECES_LIMIT = 1.6e6

# Adding this rounds to a whole number, and leaves it in the low bits of the sum.
_ROUNDER = 1.5 * 2**52

# The binary digits of 2/pi, after a word for the places before the point.
_DIGITS = """
    0000000000000000 A2F9836E4E441529 FC2757D1F534DDC0 DB6295993C439041 FE5163ABDEBBC561
    B7246E3A424DD2E0 06492EEA09D1921C FE1DEB1CB129A73E E88235F52EBB4484 E99C7026B45F7E41
    3991D639835339F4 9C845F8BBDF9283B 1FF897FFDE05980F EF2F118B5A0A6D1F 6D367ECF27CB09B7
    4F463F669E5FEA2D 7527BAC7EBE5F17B 3D0739F78A5292EA 6BFB5FB11F8D5D08 56033046FC7B6BAB
"""
# A table of u32 is a compile-time constant on a GPU, and a table of u64 is not.
_HIGH_HALVES = tuple(u32(int(word[:8], 16)) for word in _DIGITS.split())
_LOW_HALVES = tuple(u32(int(word[8:], 16)) for word in _DIGITS.split())


def _two_over_pi(word: u32) -> u64:
    return (u64(_HIGH_HALVES[word]) << 32) | _LOW_HALVES[word]


def _join(high: u64, low: u64, shift: u32) -> u64:
    """The 64 bits that start `shift` places into `high`."""
    return (high << shift) | ((low >> 1) >> (63 - shift))


def _reduce_large(a: f64) -> tuple[f64, u32]:
    """Payne and Hanek's reduction: only 192 digits of 2/pi, chosen by the exponent, matter modulo 4."""
    significand = (magnitude(a) & FRACTION_MASK_64) | LEAST_NORMAL_BITS_64
    place = u32(magnitude(a) >> 52) - 1013
    word, shift = place >> 6, place & 63
    first, second = _two_over_pi(word), _two_over_pi(word + 1)
    third, fourth = _two_over_pi(word + 2), _two_over_pi(word + 3)
    middle = _join(second, third, shift)
    carried = mul_hi(significand, _join(third, fourth, shift))
    low = significand * middle + carried
    high = significand * _join(first, second, shift) + mul_hi(significand, middle) + u64(low < carried)
    # high:low is now the angle in quarter turns, with 126 bits after the point. Both parts become signed.
    high += low >> 63
    quarters = (high + (1 << 61)) >> 62
    fraction = i64(high - (quarters << 62))
    head = p.keep(f64(fraction))
    tail = p.fma(f64(i64(low)), 2.0**-64, f64(fraction - i64(head)))
    r = p.fma(head, _HALF_PI_HIGH, p.keep(p.fma(head, _HALF_PI_LOW, tail * _HALF_PI_HIGH))) * 2.0**-62
    return (r if isfinite(a) else math.nan), u32(quarters)


def reduce(x: f64) -> tuple[f64, u32]:
    a = p.absolute(x)
    rounded = p.keep(p.fma(a, 2 / math.pi, _ROUNDER))
    n, quarters = p.keep(rounded - _ROUNDER), u32(bitcast(rounded, u64))
    r = p.keep(p.fma(n, -_PIECE_1, a))
    r = p.keep(p.fma(n, -_PIECE_2, r))
    r = p.keep(p.fma(n, -_PIECE_3, r))
    r = p.fma(n, -_PIECE_4, r)
    if a > _PIECES_LIMIT:
        r, quarters = _reduce_large(a)
    return r, quarters


def sin_reduced(r: f64, quarters: u32) -> f64:
    s = r * r
    q = p.fma(s, 1.5895594319860889e-10, -2.505073682161292e-08)
    q = p.fma(q, s, 2.755731355146796e-06)
    q = p.fma(q, s, -0.00019841269829386834)
    q = p.fma(q, s, 0.008333333333321861)
    q = p.fma(q, s, -0.1666666666666663)
    sine = p.fma(q, s * r, r)
    q = p.fma(s, -1.1358561048776876e-11, 2.0875702178945087e-09)
    q = p.fma(q, s, -2.7557314197093776e-07)
    q = p.fma(q, s, 2.480158728894929e-05)
    q = p.fma(q, s, -0.0013888888888873292)
    q = p.fma(q, s, 0.041666666666666595)
    q = p.fma(q, s, -0.5)
    cosine = p.fma(q, s, 1.0)
    return flip_sign(cosine if quarters & 1 else sine, quarters << 30)


def tan_reduced(r: f64) -> f64:
    s = r * r
    q = p.fma(s, 2.0987317795069625e-05, -4.5391275859347626e-05)
    q = p.fma(q, s, 9.040375555829331e-05)
    q = p.fma(q, s, -2.7419241665077215e-05)
    q = p.fma(q, s, 0.000137257042042529)
    q = p.fma(q, s, 0.0002220253004451539)
    q = p.fma(q, s, 0.0005951848172624028)
    q = p.fma(q, s, 0.0014547294533906981)
    q = p.fma(q, s, 0.003592293770405125)
    q = p.fma(q, s, 0.008863218644228295)
    q = p.fma(q, s, 0.021869489645932966)
    q = p.fma(q, s, 0.05396825392512557)
    q = p.fma(q, s, 0.13333333333417857)
    q = p.fma(q, s, 0.33333333333332754)
    return p.fma(q, s * r, r)


def asin_series(t: f64, s: f64) -> f64:
    q = p.fma(s, 0.03191251403483836, -0.016224639135804853)
    q = p.fma(q, s, 0.01952853404514544)
    q = p.fma(q, s, 0.006527867149710339)
    q = p.fma(q, s, 0.012169239391747744)
    q = p.fma(q, s, 0.013885230732878099)
    q = p.fma(q, s, 0.017359705304946963)
    q = p.fma(q, s, 0.02237175800934437)
    q = p.fma(q, s, 0.030381959138963563)
    q = p.fma(q, s, 0.044642856828270336)
    q = p.fma(q, s, 0.07500000000337102)
    q = p.fma(q, s, 0.16666666666665408)
    return p.fma(q, s * t, t)


def atan_reduced(t: f64) -> f64:
    s = t * t
    q = p.fma(s, 1.3229970990248094e-05, -0.00015221087757452323)
    q = p.fma(q, s, 0.0008315585536275806)
    q = p.fma(q, s, -0.0028856071860735707)
    q = p.fma(q, s, 0.0071978817117284875)
    q = p.fma(q, s, -0.01390257241080871)
    q = p.fma(q, s, 0.021987069630808896)
    q = p.fma(q, s, -0.029905737755642987)
    q = p.fma(q, s, 0.036643151852790296)
    q = p.fma(q, s, -0.04219243089228186)
    q = p.fma(q, s, 0.04722348150759761)
    q = p.fma(q, s, -0.05253526715644836)
    q = p.fma(q, s, 0.05880529793819853)
    q = p.fma(q, s, -0.06666404421258501)
    q = p.fma(q, s, 0.07692279888731945)
    q = p.fma(q, s, -0.09090907007792788)
    q = p.fma(q, s, 0.1111111100734247)
    q = p.fma(q, s, -0.14285714282588138)
    q = p.fma(q, s, 0.1999999999995175)
    q = p.fma(q, s, -0.3333333333333307)
    return p.fma(q, s * t, t)


def complement(angle: f64) -> f64:
    return _HALF_PI_HIGH - p.keep(angle - _HALF_PI_LOW)
