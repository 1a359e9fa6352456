"""Long division of f64 significands."""

import math

from gust._library.floats import (
    FRACTION_MASK_64,
    INFINITY_BITS_64,
    LEAST_NORMAL_BITS_64,
    magnitude,
    normalized_bits,
    times_power_of_two,
)
from gust._types import bitcast, f64, i64
from gust_macros import primitives as p

# A quotient digit of this many bits is estimated to within one by a division that is a few ulp out.
_DIGIT_BITS = 48


def _divide_digit(rest: i64, divisor: i64, shift: i64) -> tuple[i64, i64]:
    """`divmod(rest << shift, divisor)`. The products wrap, and their small difference is still right."""
    digit = i64(f64(rest) / f64(divisor) * bitcast((shift + 1023) << 52, f64))
    rest = (rest << shift) - digit * divisor
    error = i64(rest >= divisor) - i64(rest < 0)
    return digit + error, rest - error * divisor


def divide_magnitudes(a: f64, b: f64) -> tuple[f64, f64]:
    top, bottom = normalized_bits(magnitude(a)), normalized_bits(magnitude(b))
    invalid = (magnitude(a) >= INFINITY_BITS_64) | (magnitude(b) - 1 >= INFINITY_BITS_64)
    smaller = magnitude(a) < magnitude(b)
    divisor = (bottom & FRACTION_MASK_64) | LEAST_NORMAL_BITS_64
    remaining = 0 if invalid | smaller else (top >> 52) - (bottom >> 52)
    shift = p.minimum(remaining, _DIGIT_BITS)
    digit, rest = _divide_digit((top & FRACTION_MASK_64) | LEAST_NORMAL_BITS_64, divisor, shift)
    quotient = f64(digit)
    while remaining > _DIGIT_BITS:
        remaining -= _DIGIT_BITS
        shift = p.minimum(remaining, _DIGIT_BITS)
        digit, rest = _divide_digit(rest, divisor, shift)
        quotient = p.fma(quotient, bitcast((shift + 1023) << 52, f64), f64(digit))
    remainder = p.absolute(a) if smaller else times_power_of_two(f64(rest), (bottom >> 52) - 1075)
    quotient = 0.0 if smaller else quotient
    return (math.nan if invalid else quotient), (math.nan if invalid else remainder)
