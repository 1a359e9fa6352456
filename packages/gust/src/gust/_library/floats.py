"""The parts of a float: its class, its sign, its whole part and its exponent."""

import math

import numpy as np

from gust._library.declare import derivative, elementwise, real, shared
from gust._library.generics import Float
from gust._library.signatures import Float1, Float2, Float3, Predicate
from gust._types import bitcast, f32, f64, i32, i64, u32, u64
from gust_macros import primitives as p

SIGN_BIT = 0x8000_0000
INFINITY_BITS = 0x7F80_0000
LEAST_NORMAL_BITS = 0x0080_0000
FRACTION_MASK = 0x007F_FFFF
INFINITY_BITS_64 = 0x7FF0_0000_0000_0000
LEAST_NORMAL_BITS_64 = 0x0010_0000_0000_0000
FRACTION_MASK_64 = 0x000F_FFFF_FFFF_FFFF


def _magnitude(x: f32) -> u32:
    """The bits of `abs(x)`. Drivers assume that floats are finite, but leave tests on these bits alone."""
    return bitcast(x, u32) & 0x7FFF_FFFF


def _magnitude_64(x: f64) -> u64:
    return bitcast(x, u64) & 0x7FFF_FFFF_FFFF_FFFF


def _sign_word(x: f32) -> u32:
    """A word whose top bit is the sign."""
    return bitcast(x, u32)


def _sign_word_64(x: f64) -> u32:
    return u32(bitcast(x, u64) >> 32)


def _is_positive_finite(x: f32) -> bool:
    return bitcast(x, u32) - 1 < INFINITY_BITS - 1


def _is_positive_finite_64(x: f64) -> bool:
    return bitcast(x, u64) - 1 < INFINITY_BITS_64 - 1


def _flip_sign(x: f32, sign: u32) -> f32:
    """`-x` if the top bit of `sign` is set."""
    return bitcast(bitcast(x, u32) ^ (sign & SIGN_BIT), f32)


def _flip_sign_64(x: f64, sign: u32) -> f64:
    return bitcast(bitcast(x, u64) ^ (u64(sign & SIGN_BIT) << 32), f64)


def _high_half(x: f32) -> f32:
    """The leading half of the bits. Products of halves are exact, whether or not the device fuses them."""
    return bitcast(bitcast(x, u32) & 0xFFFF_F000, f32)


def _high_half_64(x: f64) -> f64:
    return bitcast(bitcast(x, u64) & 0xFFFF_FFFF_F800_0000, f64)


def _times_power_of_two(x: f32, n: i32) -> f32:
    """For `n` up to twice the largest exponent, in two steps so that each factor is a normal number."""
    half = n >> 1
    return p.keep(x * bitcast((half + 127) << 23, f32)) * bitcast((n - half + 127) << 23, f32)


def _times_power_of_two_64(x: f64, n: i64) -> f64:
    half = n >> 1
    return p.keep(x * bitcast((half + 1023) << 52, f64)) * bitcast((n - half + 1023) << 52, f64)


def _normalized_bits(bits: u32) -> i32:
    """A positive float's bits, where a denormal has a full fraction and an exponent field below 1."""
    return bitcast(f32(i32(bits)), i32) - (149 << 23) if bits < LEAST_NORMAL_BITS else i32(bits)


def _normalized_bits_64(bits: u64) -> i64:
    return bitcast(f64(i64(bits)), i64) - (1074 << 52) if bits < LEAST_NORMAL_BITS_64 else i64(bits)


def _divide(a: Float, b: Float) -> Float:
    return a / b


magnitude = shared(_magnitude, _magnitude_64)
sign_word = shared(_sign_word, _sign_word_64)
is_positive_finite = shared(_is_positive_finite, _is_positive_finite_64)
flip_sign = shared(_flip_sign, _flip_sign_64)
high_half = shared(_high_half, _high_half_64)
times_power_of_two = shared(_times_power_of_two, _times_power_of_two_64)
normalized_bits = shared(_normalized_bits, _normalized_bits_64)
# The hardware's own division: within 2.5 ulp for a divisor from 2^-126 to 2^126, and cheaper than `/`.
quick_divide = shared(_divide, instruction="divide")


def _isnan(x: f32) -> bool:
    return magnitude(x) > INFINITY_BITS


def _isinf(x: f32) -> bool:
    return magnitude(x) == INFINITY_BITS


def _isfinite(x: f32) -> bool:
    return magnitude(x) < INFINITY_BITS


def _isnan_64(x: f64) -> bool:
    return magnitude(x) > INFINITY_BITS_64


def _isinf_64(x: f64) -> bool:
    return magnitude(x) == INFINITY_BITS_64


def _isfinite_64(x: f64) -> bool:
    return magnitude(x) < INFINITY_BITS_64


def _copysign(x: f32, sign: f32) -> f32:
    return bitcast(magnitude(x) | (bitcast(sign, u32) & SIGN_BIT), f32)


def _copysign_64(x: f64, sign: f64) -> f64:
    return bitcast(magnitude(x) | (bitcast(sign, u64) & (SIGN_BIT << 32)), f64)


def _fabs(x: Float) -> Float:
    return p.absolute(x)


def _fract(x: Float) -> Float:
    return x - p.floor(x)


isnan: Predicate = real("isnan", [_isnan, _isnan_64], math.isnan, np.isnan)
isinf: Predicate = real("isinf", [_isinf, _isinf_64], math.isinf, np.isinf)
isfinite: Predicate = real("isfinite", [_isfinite, _isfinite_64], math.isfinite, np.isfinite)
copysign: Float2 = real("copysign", [_copysign, _copysign_64], math.copysign, np.copysign)
fabs: Float1 = real("fabs", [_fabs], math.fabs, np.fabs)
floor: Float1 = elementwise("floor", p.floor, host=p.floor.host, spellings=[np.floor])
ceil: Float1 = elementwise("ceil", p.ceil, host=p.ceil.host, spellings=[np.ceil])
trunc: Float1 = elementwise("trunc", p.trunc, host=p.trunc.host, spellings=[np.trunc])
rint: Float1 = elementwise("rint", p.round_even, host=p.round_even.host, spellings=[np.rint, np.round])
fract: Float1 = elementwise("fract", _fract, host=lambda x: x - p.floor(x))
fma: Float3 = elementwise("fma", p.fma, host=p.fma.host)
keep: Float1 = elementwise("keep", p.keep, host=p.keep.host)

derivative(copysign, lambda x, sign, y: (0.0 if x == 0 else 1.0 if x == y else -1.0, 0.0))
