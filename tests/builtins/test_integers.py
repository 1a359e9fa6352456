"""Integer builtins, against Python's own integers."""

import math
import operator
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.builtins.batch import combinations, evaluate, on_host

import gust
from gust import i32, u32

VALUES = {
    i32: [0, 1, -1, 2, 3, -3, 7, -7, 31, 32, 33, 65536, 123456789, -987654321, 2**31 - 1, -(2**31)],
    u32: [0, 1, 2, 3, 7, 31, 32, 33, 65535, 65536, 123456789, 0x9E3779B9, 2**31, 2**32 - 1],
}


def digits(a):
    return f"{a % 2**32:032b}"


REFERENCES = {
    "a // b": operator.floordiv,
    "a % b": operator.mod,
    "fmod(a, b)": lambda a, b: int(math.fmod(a, b)),
    "gust.pow(a, b)": lambda a, b: pow(a, b, 2**32),
    "abs(a)": abs,
    "sign(a)": lambda a: (a > 0) - (a < 0),
    "square(a)": lambda a: a * a,
    "min(a, b)": min,
    "max(a, b)": max,
    "minimum(a, b)": min,
    "maximum(a, b)": max,
    "fmin(a, b)": min,
    "fmax(a, b)": max,
    "clamp(a, 3, b)": lambda a, b: min(max(a, 3), b),
    "count_ones(a)": lambda a: digits(a).count("1"),
    "leading_zeros(a)": lambda a: 32 - len(digits(a).lstrip("0")),
    "trailing_zeros(a)": lambda a: 32 - len(digits(a).rstrip("0")),
    "reverse_bits(a)": lambda a: int(digits(a)[::-1], 2),
    "rotate_left(a, b)": lambda a, b: int((digits(a) * 2)[b % 32 :][:32], 2),
    "rotate_right(a, b)": lambda a, b: int((digits(a) * 2)[-b % 32 :][:32], 2),
    "mul_hi(a, b)": lambda a, b: a * b // 2**32,
    "wrapping_add(a, b)": operator.add,
    "wrapping_sub(a, b)": operator.sub,
    "wrapping_mul(a, b)": operator.mul,
    "wrapping_neg(a)": operator.neg,
}
each_case = pytest.mark.parametrize("expression", REFERENCES)
each_type = pytest.mark.parametrize("element", VALUES)


def arguments_of(expression, element):
    if " b" not in expression:
        return combinations(VALUES[element], 1, element)
    a, b = combinations(VALUES[element], 2, element)
    valid = {"a // b": b != 0, "a % b": b != 0, "fmod(a, b)": b != 0, "gust.pow(a, b)": b >= 0}
    return [column[valid.get(expression, ...)] for column in (a, b)]


def expected(expression, element):
    rows = zip(*(column.tolist() for column in arguments_of(expression, element)))
    return np.array([REFERENCES[expression](*row) % 2**32 for row in rows]).astype(gust.dtype(element))


@cache
def results_on(device, element):
    return evaluate({expression: arguments_of(expression, element) for expression in REFERENCES}, element)


@each_type
@each_case
def test_matches_python(device, expression, element):
    assert_array_equal(results_on(device, element)[expression], expected(expression, element))


@each_type
@each_case
def test_matches_python_on_the_host(expression, element):
    results = on_host(expression, arguments_of(expression, element), element)
    assert_array_equal(results, expected(expression, element))


def test_a_negative_exponent_is_an_error(device):
    @gust.gpu
    def power(a: i32, b: i32) -> i32:
        return a**b

    with pytest.raises(gust.KernelError, match="negative power"):
        power.map(np.int32([2]), np.int32([-1]))
