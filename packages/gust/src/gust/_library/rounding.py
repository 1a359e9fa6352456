"""Rounding to a number of decimal digits, and to the nearest multiple."""

import math

import numpy as np

from gust._library.declare import derivative, elementwise, flat, shared, total
from gust._library.division import fmod, remainder_derivative
from gust._library.floats import copysign, flip_sign, high_half, isfinite, sign_word
from gust._library.generics import Float, Integer
from gust._types import f32, f64, i32
from gust_macros import primitives as p

# A larger power of ten is applied in two steps, since it may overflow where the result does not.
_FIRST_DIGITS = 30


def _power_of_ten(exponent: Float) -> Float:
    """Exact wherever the type holds it."""
    result: Float = 1.0
    base: Float = 10.0
    left = i32(p.minimum(exponent, 1000.0))
    while left > 0:
        result = p.keep(result * base) if left & 1 else result
        base = p.keep(base * base)
        left >>= 1
    return result


def _excess(a: Float, b: Float, near: Float) -> Float:
    """`a * b - near` with the right sign, where the two are within a rounding of each other."""
    a_high, b_high = high_half(a), high_half(b)
    a_low, b_low = p.keep(a - a_high), p.keep(b - b_high)
    rest = p.keep(p.keep(p.keep(a_high * b_high) - near) + a_high * b_low)
    return p.keep(rest + a_low * b_high) + a_low * b_low


def _has_gaps_32(x: f32) -> bool:
    """Whether some whole numbers of this size are no floats."""
    return not p.absolute(x) < 2.0**24


def _has_gaps_64(x: f64) -> bool:
    return not p.absolute(x) < 2.0**53


_has_gaps = shared(_has_gaps_32, _has_gaps_64)


def _round_float(x: Float, digits: Float) -> Float:
    """Python rounds the exact value: 1.115 is below the half, though 1.115 * 100 gives 111.5."""
    first = p.minimum(p.absolute(digits), _FIRST_DIGITS)
    unit, more = _power_of_ten(first), _power_of_ten(p.absolute(digits) - first)
    is_up = digits >= 0.0
    start = p.keep(x * more if is_up else x / more)
    scaled = p.keep(start * unit if is_up else start / unit)
    if _has_gaps(scaled) | (not isfinite(scaled)):
        return x
    whole = p.round_even(scaled)
    if p.absolute(scaled - whole) == 0.5:
        lost = _excess(start, unit, scaled) if is_up else -_excess(scaled, unit, start)
        whole = whole if lost == 0.0 else scaled + copysign(0.5, lost)
    if whole == 0.0:
        return copysign(0.0, x)
    return p.keep(whole / unit) / more if is_up else p.keep(whole * unit) * more


def _round_integer(x: Integer, places: Integer) -> Integer:
    """To a multiple of 10^places. It drops a digit at a time, since that power may not fit."""
    last: Integer = 0
    has_more = False
    for _ in range(i32(places)):
        has_more |= last != 0
        x, last = x // 10, x % 10
    if (last > 5) | ((last == 5) & (has_more | (x & 1 == 1))):
        x += 1
    for _ in range(i32(places)):
        x *= 10
    return x


def _host_round(x: float, digits: float) -> float:
    try:
        return round(x, -int(digits) if isinstance(x, int) else int(digits))
    except OverflowError:
        return math.copysign(math.inf, x)


def _numpy_round(x: Float, digits: Float) -> Float:
    """NumPy rounds the scaled number."""
    unit = _power_of_ten(p.absolute(digits))
    return p.round_even(p.keep(x * unit)) / unit if digits >= 0.0 else p.round_even(p.keep(x / unit)) * unit


def _remainder(x: Float, y: Float) -> Float:
    size = p.absolute(y)
    rest = fmod(p.absolute(x), size + size)
    is_odd = rest >= size
    rest = p.keep(rest - size) if is_odd else rest
    other = p.keep(size - rest)
    return flip_sign(-other if (rest > other) | ((rest == other) & is_odd) else rest, sign_word(x))


elementwise("round", _round_float, _round_integer, host=_host_round, spellings=[round])
elementwise("around", _numpy_round, host=lambda _, x, n: np.round(x, int(n)), spellings=[np.around], sized=True)
elementwise("remainder", _remainder, host=total(math.remainder, np.fmod), spellings=[math.remainder])

derivative(_remainder, remainder_derivative)
flat(_round_float, _numpy_round)
