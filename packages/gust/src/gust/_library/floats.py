"""The parts of a float: its class, its sign, its whole part and its exponent."""

import math

import numpy as np

from gust._library.declare import elementwise, real, shared
from gust._library.signatures import Float1, Float2, Float3, Predicate
from gust._types import bitcast, f32, i32, u32
from gust_macros import primitives as p

SIGN_BIT = 0x8000_0000
INFINITY_BITS = 0x7F80_0000
LEAST_NORMAL_BITS = 0x0080_0000
FRACTION_MASK = 0x007F_FFFF


@shared
def magnitude(x: f32) -> u32:
    """The bits of `abs(x)`. Drivers assume that floats are finite, but leave tests on these bits alone."""
    return bitcast(x, u32) & 0x7FFF_FFFF


@shared
def flip_sign(x: f32, sign: u32) -> f32:
    """`-x` if the top bit of `sign` is set."""
    return bitcast(bitcast(x, u32) ^ (sign & SIGN_BIT), f32)


@shared
def high_half(x: f32) -> f32:
    """The leading 12 bits. Products of halves are exact, whether or not the device fuses them."""
    return bitcast(bitcast(x, u32) & 0xFFFF_F000, f32)


@shared
def times_power_of_two(x: f32, n: i32) -> f32:
    """For `n` from -252 to 254, in two steps so that each factor is a normal number."""
    half = n >> 1
    return p.keep(x * bitcast((half + 127) << 23, f32)) * bitcast((n - half + 127) << 23, f32)


@shared
def normalized_bits(bits: u32) -> i32:
    """A positive float's bits, where a denormal has a full fraction and an exponent field below 1."""
    return bitcast(f32(i32(bits)), i32) - (149 << 23) if bits < LEAST_NORMAL_BITS else i32(bits)


def _divide(a: f32, b: f32) -> f32:
    return a / b


# The hardware's own division: within 2.5 ulp for a divisor from 2^-126 to 2^126, and cheaper than `/`.
quick_divide = shared(_divide, slang="({0} / {1})")


def _isnan(x: f32) -> bool:
    return magnitude(x) > INFINITY_BITS


def _isinf(x: f32) -> bool:
    return magnitude(x) == INFINITY_BITS


def _isfinite(x: f32) -> bool:
    return magnitude(x) < INFINITY_BITS


def _copysign(x: f32, sign: f32) -> f32:
    return bitcast(magnitude(x) | (bitcast(sign, u32) & SIGN_BIT), f32)


def _fabs(x: f32) -> f32:
    return p.absolute(x)


def _fract(x: f32) -> f32:
    return x - p.floor(x)


isnan: Predicate = real("isnan", _isnan, math.isnan, np.isnan)
isinf: Predicate = real("isinf", _isinf, math.isinf, np.isinf)
isfinite: Predicate = real("isfinite", _isfinite, math.isfinite, np.isfinite)
copysign: Float2 = real("copysign", _copysign, math.copysign, np.copysign)
fabs: Float1 = real("fabs", _fabs, math.fabs, np.fabs)
floor: Float1 = elementwise("floor", p.floor, host=p.floor.host, spellings=[np.floor])
ceil: Float1 = elementwise("ceil", p.ceil, host=p.ceil.host, spellings=[np.ceil])
trunc: Float1 = elementwise("trunc", p.trunc, host=p.trunc.host, spellings=[np.trunc])
rint: Float1 = elementwise("rint", p.round_even, host=p.round_even.host, spellings=[np.rint, np.round])
fract: Float1 = elementwise("fract", _fract, host=lambda x: x - p.floor(x))
fma: Float3 = elementwise("fma", p.fma, host=p.fma.host)
keep: Float1 = elementwise("keep", p.keep, host=p.keep.host)
