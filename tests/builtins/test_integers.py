"""Integer builtins, against Python's own integers."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.builtins.batch import combinations, evaluate, on_host

import gust
from gust import i32, i64, u32, u64

VALUES = {
    i32: [0, 1, -1, 2, 3, -3, 7, -7, 31, 32, 33, 65536, 123456789, -987654321, 2**31 - 1, -(2**31)],
    u32: [0, 1, 2, 3, 7, 31, 32, 33, 65535, 65536, 123456789, 0x9E3779B9, 2**31, 2**32 - 1],
}
VALUES[i64] = [*VALUES[i32], 63, 64, 65, 2**32, -(2**32), 2**53 + 1, -0x123456789ABCDEF1, 2**63 - 1, -(2**63)]
VALUES[u64] = [*VALUES[u32], 63, 64, 65, 2**32, 2**53 + 1, 0x9E3779B97F4A7C15, 2**63, 2**64 - 1]


def digits(n, a):
    return f"{a % 2**n:0{n}b}"


# Each takes the width in bits, and then the arguments.
REFERENCES = {
    "a // b": lambda n, a, b: a // b,
    "a % b": lambda n, a, b: a % b,
    "fmod(a, b)": lambda n, a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "gust.pow(a, b)": lambda n, a, b: pow(a, b, 2**n),
    "abs(a)": lambda n, a: abs(a),
    "sign(a)": lambda n, a: (a > 0) - (a < 0),
    "square(a)": lambda n, a: a * a,
    "min(a, b)": lambda n, a, b: min(a, b),
    "max(a, b)": lambda n, a, b: max(a, b),
    "minimum(a, b)": lambda n, a, b: min(a, b),
    "maximum(a, b)": lambda n, a, b: max(a, b),
    "fmin(a, b)": lambda n, a, b: min(a, b),
    "fmax(a, b)": lambda n, a, b: max(a, b),
    "clamp(a, 3, b)": lambda n, a, b: min(max(a, 3), b),
    "count_ones(a)": lambda n, a: digits(n, a).count("1"),
    "leading_zeros(a)": lambda n, a: n - len(digits(n, a).lstrip("0")),
    "trailing_zeros(a)": lambda n, a: n - len(digits(n, a).rstrip("0")),
    "reverse_bits(a)": lambda n, a: int(digits(n, a)[::-1], 2),
    "rotate_left(a, b)": lambda n, a, b: int((digits(n, a) * 2)[b % n :][:n], 2),
    "rotate_right(a, b)": lambda n, a, b: int((digits(n, a) * 2)[-b % n :][:n], 2),
    "mul_hi(a, b)": lambda n, a, b: a * b // 2**n,
    "wrapping_add(a, b)": lambda n, a, b: a + b,
    "wrapping_sub(a, b)": lambda n, a, b: a - b,
    "wrapping_mul(a, b)": lambda n, a, b: a * b,
    "wrapping_neg(a)": lambda n, a: -a,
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
    bits = 8 * gust.dtype(element).itemsize
    results = [REFERENCES[expression](bits, *row) % 2**bits for row in rows]
    return np.array(results, np.uint64).astype(gust.dtype(element))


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


@pytest.mark.parametrize("element", [i32, i64])
def test_a_negative_exponent_is_an_error_at_the_users_line(device, element):
    @gust.gpu
    def power(a: element, b: element) -> element:
        return a**b

    with pytest.raises(gust.KernelError, match="negative power") as caught:
        power.map(*np.array([[2], [-1]], gust.dtype(element)))
    assert "test_integers.py:" in str(caught.value) and "return a**b" in str(caught.value)
