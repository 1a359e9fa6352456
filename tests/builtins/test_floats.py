"""Float builtins whose result is exact, or one rounding away from it."""

import math
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tests.builtins.batch import SPECIAL_FLOATS, assert_same, combinations, evaluate, on_host

import gust
from gust import f32

EXACT = {
    "abs(a)": np.abs,
    "fabs(a)": np.abs,
    "floor(a)": np.floor,
    "ceil(a)": np.ceil,
    "trunc(a)": np.trunc,
    "rint(a)": np.rint,
    "fract(a)": lambda a: a - np.floor(a),
    "sign(a)": np.sign,
    "square(a)": np.square,
    "keep(a)": lambda a: a,
    "isnan(a)": np.isnan,
    "isinf(a)": np.isinf,
    "isfinite(a)": np.isfinite,
    "copysign(a, b)": np.copysign,
    "step(a, b)": lambda a, b: b >= a,
    "min(a, b)": np.vectorize(min),
    "max(a, b)": np.vectorize(max),
    "fmod(a, b)": np.fmod,
}
# NumPy leaves open which zero these give from +0 and -0.
EQUAL = {
    "minimum(a, b)": np.minimum,
    "maximum(a, b)": np.maximum,
    "fmin(a, b)": np.fmin,
    "fmax(a, b)": np.fmax,
    "saturate(a)": lambda a: np.clip(a, 0, 1),
    "clamp(a, b, c)": np.clip,
}
CLOSE = {
    "radians(a)": np.radians,
    "degrees(a)": np.degrees,
    "fma(a, b, c)": lambda a, b, c: a * b + c,
    "lerp(a, b, c)": lambda a, b, c: a + (b - a) * c,
    "smoothstep(a, b, c)": lambda a, b, c: np.polyval([-2, 3, 0, 0], np.clip((c - a) / (b - a), 0, 1)),
}
# On the host, these are Python's own and NumPy's own.
FOREIGN = {
    "a % b": np.mod,
    "math.fmod(a, b)": np.fmod,
    "np.round(a)": np.round,
    "np.where(a < b, a, 0)": lambda a, b: np.where(a < b, a, 0),
}
REFERENCES = EXACT | EQUAL | CLOSE | FOREIGN


def arguments_of(expression):
    arity = 3 if "c)" in expression else 2 if " b" in expression else 1
    if expression in CLOSE:
        return list(np.random.default_rng(1).uniform(-2, 2, (arity, 100)).astype(np.float32))
    return combinations([-1.0, 0.0, 2.5, np.inf, np.nan] if arity == 3 else SPECIAL_FLOATS, arity)


@cache
def results_on(device):
    return evaluate({expression: arguments_of(expression) for expression in REFERENCES})


def check(expression, results):
    columns = arguments_of(expression)
    with np.errstate(all="ignore"):
        expected = REFERENCES[expression](*(column.astype(float) for column in columns)).astype(np.float32)
    if expression in CLOSE:
        assert_allclose(results, expected, rtol=1e-6, atol=1e-6)
    elif expression in EQUAL:
        assert_array_equal(results, expected)
    else:
        assert_same(results, expected, columns)


@pytest.mark.parametrize("expression", REFERENCES)
def test_matches_numpy(device, expression):
    check(expression, results_on(device)[expression])


@pytest.mark.parametrize("expression", EXACT | EQUAL | CLOSE)
def test_matches_numpy_on_the_host(expression):
    check(expression, on_host(expression, arguments_of(expression)))


@gust.gpu
def split(a: f32, b: f32) -> tuple[f32, f32]:
    return a // b, a % b


def test_floor_division_of_special_values(device):
    a, b = columns = combinations([x for x in SPECIAL_FLOATS if abs(x) not in (1e-30, 1e30, 3e38)], 2)
    with np.errstate(all="ignore"):
        assert_same(split.map(a, b)[0], a // b, columns)


def test_floor_division_at_and_beside_exact_multiples(device):
    b = np.tile(np.arange(1, 300, dtype=np.float32), 3)
    a = np.nextafter(3 * b, 3 * b + np.repeat(np.float32([-1, 0, 1]), 299))
    assert_array_equal(split.map(a, b), np.divmod(a, b))


def test_remainders_are_exact_for_any_quotient(device):
    random = np.random.default_rng(1)
    a, b = (random.uniform(-1, 1, (2, 2000)) * 2.0 ** random.integers(-40, 40, (2, 2000))).astype(np.float32)
    quotients, remainders = split.map(a, b)
    expected = np.divmod(a.astype(float), b.astype(float))
    assert_same(remainders, expected[1], [a, b])
    # Past 2^24 an f32 cannot hold every whole number.
    whole = abs(expected[0]) <= 2**24
    assert_array_equal(quotients[whole], expected[0][whole])
    assert_allclose(quotients, expected[0], rtol=2.0**-22)


@pytest.mark.only_on("cpu", "twin")
def test_remainders_of_denormals(device):
    a, b = columns = combinations([1e-45, 3e-42, -7e-40, 1.3e-38, 1.0, -3e38], 2)
    assert_same(split.map(a, b)[1], a.astype(float) % b.astype(float), columns)


def test_math_log_takes_a_base_and_math_hypot_a_third_side(device):
    expressions = ["math.log(a, b)", "math.log(u32(a))", "math.log(i32(a), 10)", "math.hypot(a, b, 12)"]
    results = evaluate(dict.fromkeys(expressions, [[4], [3]]))
    expected = [math.log(4, 3), math.log(4), math.log(4, 10), 13]
    assert_allclose(np.concatenate(list(results.values())), expected, rtol=1e-6)


def test_lerp_gives_its_ends_exactly(device):
    a, b = np.random.default_rng(1).uniform(-1e6, 1, (2, 100)).astype(np.float32) ** np.float32([[1], [-1]])
    results = evaluate({"lerp(a, b, c)": [np.tile(a, 2), np.tile(b, 2), np.repeat([0, 1], 100)]})
    assert_array_equal(results["lerp(a, b, c)"], np.concatenate([a, b]))


def test_keep_preserves_a_rounding_error(device):
    @gust.gpu
    def lost(a: f32, b: f32) -> f32:
        return gust.keep(gust.keep(a + b) - a) - b

    assert lost.map(np.float32([1e8]), np.float32([-1]))[0] == 1


def test_a_compensated_sum_keeps_small_terms(device):
    @gust.gpu
    def repeated(start: f32, term: f32) -> f32:
        total, lost = start, 0.0
        for _ in range(1024):
            corrected = gust.keep(term - lost)
            larger = gust.keep(total + corrected)
            lost = gust.keep(larger - total) - corrected
            total = larger
        return total

    assert repeated.map(np.float32([2**26]), np.float32([1]))[0] == 2**26 + 1024
