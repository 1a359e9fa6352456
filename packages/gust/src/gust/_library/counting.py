"""Divisors, integer roots and combinatorics."""

import math

import numpy as np

from gust._library.declare import elementwise, overloaded
from gust._library.generics import Integer, Signed, Unsigned
from gust._library.integers import mul_hi, trailing_zeros
from gust._types import i32, i64, u32, u64
from gust_macros import primitives as p


def _gcd(a: Unsigned, b: Unsigned) -> Unsigned:
    # Stein's algorithm, since neither a GPU nor a vector unit divides integers quickly.
    if (a == 0) | (b == 0):
        return a | b
    twos = trailing_zeros(a | b)
    a >>= trailing_zeros(a)
    while b != 0:
        b >>= trailing_zeros(b)
        a, b = p.minimum(a, b), p.maximum(a, b) - p.minimum(a, b)
    return a << twos


def _gcd_signed(a: i32, b: i32) -> i32:
    return i32(_gcd(u32(p.absolute(a)), u32(p.absolute(b))))


def _gcd_signed_64(a: i64, b: i64) -> i64:
    return i64(_gcd(u64(p.absolute(a)), u64(p.absolute(b))))


gcd = elementwise("gcd", _gcd, _gcd_signed, _gcd_signed_64, host=math.gcd, spellings=[math.gcd, np.gcd])


def _lcm(a: Integer, b: Integer) -> Integer:
    return 0 if a == 0 else abs(a) // gcd(a, b) * abs(b)


def _isqrt(n: Integer) -> Integer:
    """A binary digit at a time."""
    root: Integer = 0
    bit: Integer = 1
    while bit <= n >> 2:
        bit <<= 2
    while bit != 0:
        fits = n >= root + bit
        n -= root + bit if fits else 0
        root = (root >> 1) + (bit if fits else 0)
        bit >>= 2
    return root


def _isqrt_signed(n: Signed) -> Signed:
    assert n >= 0, "`isqrt` takes no negative number"
    return _isqrt(p.maximum(n, 0))


def _product(a: i64, b: i64) -> i64:
    """Of two numbers that are not negative. It is -1 if either is, or if the product does not fit."""
    low = i64(a * b)
    return -1 if (a < 0) | (mul_hi(a, b) != 0) | (low < 0) else low


def _fitting(result: i64) -> i64:
    assert result >= 0, "this count does not fit in 64 bits: for a float, use `math.gamma` or `math.lgamma`"
    return result


def _perm(n: i64, k: i64) -> i64:
    assert (n >= 0) & (k >= 0), "`factorial` and `perm` take no negative number"
    result, taken = i64(k <= n), i64(0)
    while (taken < k) & (result > 0):
        result = _product(result, n - taken)
        taken += 1
    return _fitting(result)


def _comb(n: i64, k: i64) -> i64:
    assert (n >= 0) & (k >= 0), "`comb` takes no negative number"
    result, taken = i64(k <= n), i64(0)
    while (taken < p.minimum(k, n - k)) & (result > 0):
        # Dividing first keeps every step no larger than its result.
        common = gcd(result, taken + 1)
        result = _product(result // common, (n - taken) // ((taken + 1) // common))
        taken += 1
    return _fitting(result)


elementwise("lcm", _lcm, host=math.lcm, spellings=[math.lcm, np.lcm])
elementwise("isqrt", _isqrt_signed, _isqrt, host=lambda _, n: math.isqrt(n), spellings=[math.isqrt], sized=True)
overloaded("perm", _perm, spellings=[math.perm])
overloaded("comb", _comb, spellings=[math.comb])
