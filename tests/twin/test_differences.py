"""The twin warns where a number is not Python's, and keeps quiet where it is, or where the text asks for it."""

import warnings

import numpy as np
import pytest

import gust

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
SOURCE = """\
import enum, math, gust, numpy as np
from gust import *
Mode = enum.IntEnum("Mode", "OFF ON", start=0)
@gust.gpu
def f(x: {}):
    return {}
"""
INT, BIG, STAMP = np.int32(100_000), np.uint32(2**32 - 5), np.int64(1_700_000_001)
ZERO, HUGE = np.float32(0), np.float32(1e30)
WARNED = [
    ("x * x", INT, "W0311"),
    ("-x", np.int32(-(2**31)), "W0311"),
    ("abs(x)", np.int32(-(2**31)), "W0311"),
    ("x // -1", np.int32(-(2**31)), "W0311"),
    ("x << 20", INT, "W0311"),
    ("x * x % 7", INT, "W0311"),
    ("i32(x) * x", INT, "W0311"),
    ("x**9", np.int32(16), "W0311"),
    ("3**x", np.int32(41), "W0311"),
    ("x * x * x", STAMP, "W0311"),
    ("int(x)", BIG, "W0311"),
    ("5 >> x", np.int32(32), "W0312"),
    ("u32(5) << x", np.int32(-1), "W0312"),
    ("int(x)", HUGE, "W0313"),
    ("round(x)", np.float32("nan"), "W0313"),
    ("math.floor(x)", np.float64(1e30), "W0313"),
    ("(x + x) / f32(2)", STAMP, "W0314"),
    ("x > f32(1.7e9)", STAMP, "W0314"),
    ("x > f64(2**60)", np.int64(2**60 + 1), "W0314"),
    ("float(x)", np.int32(2**24 + 1), "W0314"),
    ("1 / x", ZERO, "W0315"),
    ("1 % x", ZERO, "W0315"),
    ("math.sqrt(x - 1)", ZERO, "W0315"),
    ("math.log(x)", np.float64(0), "W0315"),
    ("math.exp(x)", HUGE, "W0315"),
    ("(x - 8) ** 0.3", ZERO, "W0315"),
    ("x * x", HUGE, "W0315"),
    ("normalize(Vec2(x)).x", ZERO, "W0315"),
    ("Mode(x).value", INT, "W0316"),
]
QUIET = [
    ("x * x - x * (x - 1)", INT, 100_000),
    ("(x * x ^ 5) & 0xFFFF", INT, (10**10 ^ 5) & 0xFFFF),
    ("x * x % 1024", INT, 10**10 % 1024),
    ("i32(x * x + 1)", INT, (10**10 + 1) % 2**32),
    ("u32(x * x)", INT, 10**10 % 2**32),
    ("gust.wrapping_mul(x, x)", INT, 10**10 % 2**32),
    ("x * x", BIG, 25),
    ("i32(x)", BIG, -5),
    ("x**9", np.int32(-3), -19683),
    ("u32(5) << (x & 31)", np.int32(33), 10),
    ("i32(x)", HUGE, 2**31 - 1),
    ("f32(x)", STAMP, 1.7e9),
    ("x > f32(0.5)", STAMP, True),
    ("x / 2**32", BIG, 1),
    ("x * x", np.float64(1e200), np.inf),
    ("x + 1", np.float32("inf"), np.inf),
    ("1 / x if x else 0", ZERO, 0),
    ("Mode(x).value", np.int32(1), 1),
]


def run(expression, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = gust.from_source(SOURCE.format(f"{x.dtype.kind}{x.itemsize * 8}", expression)).f.map(
            np.full(3, x)
        )
    return result[0], [(each.message.code[-5:], each.lineno) for each in caught]


@pytest.mark.parametrize(("expression", "x", "code"), WARNED)
def test_a_difference_is_reported_once_at_its_line(expression, x, code):
    assert run(expression, x)[1] == [(code, 6)]


@pytest.mark.parametrize(("expression", "x", "expected"), QUIET)
def test_a_right_or_requested_result_is_not_reported(expression, x, expected):
    assert run(expression, x) == (expected, [])


def test_errstate_silences_what_it_silences_in_numpy():
    with np.errstate(divide="ignore"):
        assert run("1 / x", ZERO) == (np.inf, [])
        assert run("x / x", ZERO)[1] == [("W0315", 6)]


def test_as_an_error_it_stops_every_launch():
    square = gust.from_source(SOURCE.format("i32", "x * x")).f
    for _ in range(2):
        with pytest.raises(
            gust.GustWarning, match="10000000000 does not fit in `i32`, and wraps to 1410065408"
        ):
            square.map(np.full(1, INT))
    assert square.map(np.int32([3])).tolist() == [9]
