"""`//`, `%` and `fmod`.

Integers divide as unsigned magnitudes, because signed `%` is wrong on NVIDIA's Vulkan driver. Floats divide
their significands as integers, so the remainder is exact however the device rounds or fuses.
"""

import math
import operator

import numpy as np

from gust._library.declare import derivative, elementwise, flat, shared, total
from gust._library.double import division as double
from gust._library.floats import (
    FRACTION_MASK,
    INFINITY_BITS,
    LEAST_NORMAL_BITS,
    copysign,
    flip_sign,
    isnan,
    magnitude,
    normalized_bits,
    quick_divide,
    sign_word,
    times_power_of_two,
)
from gust._library.generics import Float, Signed
from gust._library.signatures import Number2
from gust._types import bitcast, f32, i32, i64, u32, u64
from gust_macros import primitives as p

# A quotient digit of this many bits is estimated to within one by a division that is 2.5 ulp out.
_DIGIT_BITS = 20


def _unsigned_quotient(a: i32, b: i32) -> i32:
    return i32(p.quotient(u32(a), u32(b)))


def _unsigned_quotient_64(a: i64, b: i64) -> i64:
    return i64(p.quotient(u64(a), u64(b)))


_quotient = shared(_unsigned_quotient, _unsigned_quotient_64)


def _floordiv_signed(a: Signed, b: Signed) -> Signed:
    opposite = ((a ^ b) < 0) & (a != 0)
    quotient = _quotient(p.absolute(a) - opposite, p.absolute(b))
    return ~quotient if opposite else quotient


def _mod_signed(a: Signed, b: Signed) -> Signed:
    return a - _floordiv_signed(a, b) * b


def _fmod_signed(a: Signed, b: Signed) -> Signed:
    rest = p.absolute(a) - _quotient(p.absolute(a), p.absolute(b)) * p.absolute(b)
    return -rest if a < 0 else rest


def _divide_digit(rest: i32, divisor: i32, shift: i32) -> tuple[i32, i32]:
    """`divmod(rest << shift, divisor)`. The products wrap, and their small difference is still right."""
    digit = i32(quick_divide(f32(rest), f32(divisor)) * bitcast((shift + 127) << 23, f32))
    rest = (rest << shift) - digit * divisor
    error = i32(rest >= divisor) - i32(rest < 0)
    return digit + error, rest - error * divisor


def _divide_magnitudes(a: f32, b: f32) -> tuple[f32, f32]:
    """`divmod(abs(a), abs(b))`, or two NaNs if `a` is not finite, or `b` is zero or NaN."""
    top, bottom = normalized_bits(magnitude(a)), normalized_bits(magnitude(b))
    invalid = (magnitude(a) >= INFINITY_BITS) | (magnitude(b) - 1 >= INFINITY_BITS)
    smaller = magnitude(a) < magnitude(b)
    divisor = (bottom & FRACTION_MASK) | LEAST_NORMAL_BITS
    remaining = 0 if invalid | smaller else (top >> 23) - (bottom >> 23)
    shift = p.minimum(remaining, _DIGIT_BITS)
    digit, rest = _divide_digit((top & FRACTION_MASK) | LEAST_NORMAL_BITS, divisor, shift)
    quotient = f32(digit)
    while remaining > _DIGIT_BITS:
        remaining -= _DIGIT_BITS
        shift = p.minimum(remaining, _DIGIT_BITS)
        digit, rest = _divide_digit(rest, divisor, shift)
        quotient = p.fma(quotient, bitcast((shift + 127) << 23, f32), f32(digit))
    remainder = p.absolute(a) if smaller else times_power_of_two(f32(rest), (bottom >> 23) - 150)
    quotient = 0.0 if smaller else quotient
    return (math.nan if invalid else quotient), (math.nan if invalid else remainder)


_divide = shared(_divide_magnitudes, double.divide_magnitudes)


def _fmod(a: Float, b: Float) -> Float:
    return copysign(_divide(a, b)[1], a)


def _floordiv(a: Float, b: Float) -> Float:
    quotient, remainder = _divide(a, b)
    sign = sign_word(a) ^ sign_word(b)
    quotient = quotient + 1.0 if (i32(sign) < 0) & (magnitude(remainder) != 0) else quotient
    by_zero = (magnitude(b) == 0) & (magnitude(a) != 0) & (not isnan(a))
    return flip_sign(math.inf if by_zero else quotient, sign)


def _mod(a: Float, b: Float) -> Float:
    remainder = _divide(a, b)[1]
    opposite = i32(sign_word(a) ^ sign_word(b)) < 0
    return copysign(p.absolute(b) - remainder if opposite & (magnitude(remainder) != 0) else remainder, b)


def _host_floordiv(a: float, b: float) -> float:
    return a // b if b or isinstance(b, int) else p.divide(a, b)


def _host_mod(a: float, b: float) -> float:
    return a % b if b or isinstance(b, int) else math.nan


_host_float_fmod = total(math.fmod, np.fmod)


def _host_fmod(a: float, b: float) -> float:
    if isinstance(a, int):
        return abs(a) % abs(b) * (-1 if a < 0 else 1)
    return _host_float_fmod(a, b)


elementwise(
    "floordiv",
    _floordiv,
    _floordiv_signed,
    p.quotient,
    host=_host_floordiv,
    spellings=[operator.floordiv, np.floor_divide],
)
elementwise("mod", _mod, _mod_signed, p.remainder, host=_host_mod, spellings=[operator.mod, np.mod])
fmod: Number2 = elementwise("fmod", _fmod, _fmod_signed, p.remainder, host=_host_fmod, spellings=[np.fmod])
elementwise("float_fmod", _fmod, host=_host_float_fmod, spellings=[math.fmod])


def remainder_derivative(a: Float, b: Float, rest: Float) -> tuple[Float, Float]:
    return 1.0, p.round_even((rest - a) / b)


derivative(_mod, remainder_derivative)
derivative(_fmod, remainder_derivative)
flat(_floordiv)
