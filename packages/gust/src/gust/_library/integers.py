"""Bit counts, rotations and wrapping arithmetic. Each gives the type of its operands."""

import operator
from typing import TypeVar

from gust._library.declare import elementwise
from gust._library.signatures import Integer1, Integer2
from gust._types import i32, u32
from gust_macros import primitives as p

Integer = TypeVar("Integer", i32, u32)

_WORD = 0xFFFF_FFFF


def _count_ones_signed(x: i32) -> i32:
    return i32(p.count_ones(u32(x)))


def _leading_zeros_signed(x: i32) -> i32:
    return i32(p.leading_zeros(u32(x)))


def _reverse_bits_signed(x: i32) -> i32:
    return i32(p.reverse_bits(u32(x)))


def _trailing_zeros(x: Integer) -> Integer:
    return count_ones(~x & (x - 1))


count_ones: Integer1 = elementwise(
    "count_ones", p.count_ones, _count_ones_signed, host=lambda x: p.count_ones(x & _WORD)
)
leading_zeros: Integer1 = elementwise(
    "leading_zeros", p.leading_zeros, _leading_zeros_signed, host=lambda x: p.leading_zeros(x & _WORD)
)
trailing_zeros: Integer1 = elementwise(
    "trailing_zeros", _trailing_zeros, host=lambda x: p.count_ones(~x & (x - 1) & _WORD)
)
reverse_bits: Integer1 = elementwise(
    "reverse_bits",
    p.reverse_bits,
    _reverse_bits_signed,
    host=lambda x: p.reverse_bits(x & _WORD),
    wrapping=True,
)


def _rotate_left(x: u32, count: u32) -> u32:
    return (x << count) | (x >> (32 - count))


def _rotate_left_signed(x: i32, count: i32) -> i32:
    return i32(_rotate_left(u32(x), u32(count)))


def _host_rotate_left(x: int, count: int) -> int:
    return x << count % 32 | (x & _WORD) >> -count % 32


def _rotate_right(x: Integer, count: Integer) -> Integer:
    return rotate_left(x, 32 - count)


rotate_left: Integer2 = elementwise(
    "rotate_left", _rotate_left, _rotate_left_signed, host=_host_rotate_left, wrapping=True
)
rotate_right: Integer2 = elementwise(
    "rotate_right", _rotate_right, host=lambda x, count: _host_rotate_left(x, -count), wrapping=True
)


def _mul_hi(a: u32, b: u32) -> u32:
    # WGSL has no wide product, so this is long multiplication of 16-bit halves.
    a_low, a_high, b_low, b_high = a & 0xFFFF, a >> 16, b & 0xFFFF, b >> 16
    first = a_high * b_low + ((a_low * b_low) >> 16)
    second = a_low * b_high + (first & 0xFFFF)
    return a_high * b_high + (first >> 16) + (second >> 16)


def _mul_hi_signed(a: i32, b: i32) -> i32:
    return i32(_mul_hi(u32(a), u32(b))) - ((a >> 31) & b) - ((b >> 31) & a)


def _wrapping_add(a: Integer, b: Integer) -> Integer:
    return a + b


def _wrapping_sub(a: Integer, b: Integer) -> Integer:
    return a - b


def _wrapping_mul(a: Integer, b: Integer) -> Integer:
    return a * b


def _wrapping_neg(x: Integer) -> Integer:
    return 0 - x


mul_hi: Integer2 = elementwise("mul_hi", _mul_hi, _mul_hi_signed, host=lambda a, b: a * b >> 32, wrapping=True)
wrapping_add: Integer2 = elementwise("wrapping_add", _wrapping_add, host=operator.add, wrapping=True)
wrapping_sub: Integer2 = elementwise("wrapping_sub", _wrapping_sub, host=operator.sub, wrapping=True)
wrapping_mul: Integer2 = elementwise("wrapping_mul", _wrapping_mul, host=operator.mul, wrapping=True)
wrapping_neg: Integer1 = elementwise("wrapping_neg", _wrapping_neg, host=operator.neg, wrapping=True)
