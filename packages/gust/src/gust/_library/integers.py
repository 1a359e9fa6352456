"""Bit counts, rotations and wrapping arithmetic. Each gives the type of its operands."""

import operator
from typing import TypeVar

from gust._library.declare import elementwise
from gust._library.generics import Integer, Unsigned
from gust._library.signatures import Integer1, Integer2
from gust._types import i32, i64, u32, u64
from gust_macros import primitives as p

# The bit-counting primitives take u32 alone, so these are counted a word at a time.
Wide = TypeVar("Wide", i64, u64)


def _count_ones_signed(x: i32) -> i32:
    return i32(p.count_ones(u32(x)))


def _count_ones_64(x: Wide) -> Wide:
    return p.count_ones(u32(x)) + p.count_ones(u32(x >> 32))


def _leading_zeros_signed(x: i32) -> i32:
    return i32(p.leading_zeros(u32(x)))


def _leading_zeros_64(x: Wide) -> Wide:
    high = u32(x >> 32)
    return p.leading_zeros(high) if high else 32 + p.leading_zeros(u32(x))


def _reverse_bits_signed(x: i32) -> i32:
    return i32(p.reverse_bits(u32(x)))


def _reverse_bits_64(x: u64) -> u64:
    return (u64(p.reverse_bits(u32(x))) << 32) | p.reverse_bits(u32(x >> 32))


def _reverse_bits_signed_64(x: i64) -> i64:
    return i64(_reverse_bits_64(u64(x)))


def _trailing_zeros(x: Integer) -> Integer:
    return count_ones(~x & (x - 1))


def _digits(bits: int, x: int) -> str:
    return f"{x % (1 << bits):0{bits}b}"


count_ones: Integer1 = elementwise(
    "count_ones",
    _count_ones_64,
    _count_ones_signed,
    p.count_ones,
    host=lambda bits, x: _digits(bits, x).count("1"),
    sized=True,
)
leading_zeros: Integer1 = elementwise(
    "leading_zeros",
    _leading_zeros_64,
    _leading_zeros_signed,
    p.leading_zeros,
    host=lambda bits, x: bits - len(_digits(bits, x).lstrip("0")),
    sized=True,
)
trailing_zeros: Integer1 = elementwise(
    "trailing_zeros", _trailing_zeros, host=lambda bits, x: bits - len(_digits(bits, x).rstrip("0")), sized=True
)
reverse_bits: Integer1 = elementwise(
    "reverse_bits",
    _reverse_bits_64,
    _reverse_bits_signed_64,
    _reverse_bits_signed,
    p.reverse_bits,
    host=lambda bits, x: int(_digits(bits, x)[::-1], 2),
    wrapping=True,
    sized=True,
)


def _rotate_left(x: Unsigned, count: Unsigned) -> Unsigned:
    # A shift takes its count modulo the width, so this suits both widths.
    return (x << count) | (x >> (64 - count))


def _rotate_left_signed(x: i32, count: i32) -> i32:
    return i32(_rotate_left(u32(x), u32(count)))


def _rotate_left_signed_64(x: i64, count: i64) -> i64:
    return i64(_rotate_left(u64(x), u64(count)))


def _host_rotate_left(bits: int, x: int, count: int) -> int:
    return x << count % bits | x % (1 << bits) >> -count % bits


def _rotate_right(x: Integer, count: Integer) -> Integer:
    return rotate_left(x, 64 - count)


rotate_left: Integer2 = elementwise(
    "rotate_left",
    _rotate_left,
    _rotate_left_signed,
    _rotate_left_signed_64,
    host=_host_rotate_left,
    wrapping=True,
    sized=True,
)
rotate_right: Integer2 = elementwise(
    "rotate_right",
    _rotate_right,
    host=lambda bits, x, count: _host_rotate_left(bits, x, -count),
    wrapping=True,
    sized=True,
)


def _mul_hi(a: u32, b: u32) -> u32:
    # WGSL has no wide product, so this is long multiplication of 16-bit halves.
    a_low, a_high, b_low, b_high = a & 0xFFFF, a >> 16, b & 0xFFFF, b >> 16
    first = a_high * b_low + ((a_low * b_low) >> 16)
    second = a_low * b_high + (first & 0xFFFF)
    return a_high * b_high + (first >> 16) + (second >> 16)


def _mul_hi_signed(a: i32, b: i32) -> i32:
    return i32(_mul_hi(u32(a), u32(b))) - ((a >> 31) & b) - ((b >> 31) & a)


def _mul_hi_64(a: u64, b: u64) -> u64:
    a_low, a_high, b_low, b_high = u64(u32(a)), a >> 32, u64(u32(b)), b >> 32
    first = a_high * b_low + ((a_low * b_low) >> 32)
    second = a_low * b_high + u32(first)
    return a_high * b_high + (first >> 32) + (second >> 32)


def _mul_hi_signed_64(a: i64, b: i64) -> i64:
    return i64(_mul_hi_64(u64(a), u64(b))) - ((a >> 63) & b) - ((b >> 63) & a)


def _wrapping_add(a: Integer, b: Integer) -> Integer:
    return a + b


def _wrapping_sub(a: Integer, b: Integer) -> Integer:
    return a - b


def _wrapping_mul(a: Integer, b: Integer) -> Integer:
    return a * b


def _wrapping_neg(x: Integer) -> Integer:
    return 0 - x


mul_hi: Integer2 = elementwise(
    "mul_hi",
    _mul_hi,
    _mul_hi_signed,
    _mul_hi_64,
    _mul_hi_signed_64,
    host=lambda bits, a, b: a * b >> bits,
    wrapping=True,
    sized=True,
)
wrapping_add: Integer2 = elementwise("wrapping_add", _wrapping_add, host=operator.add, wrapping=True)
wrapping_sub: Integer2 = elementwise("wrapping_sub", _wrapping_sub, host=operator.sub, wrapping=True)
wrapping_mul: Integer2 = elementwise("wrapping_mul", _wrapping_mul, host=operator.mul, wrapping=True)
wrapping_neg: Integer1 = elementwise("wrapping_neg", _wrapping_neg, host=operator.neg, wrapping=True)
