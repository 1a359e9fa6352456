"""Float builtins whose result is exact, or one rounding away from it."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tests.builtins.batch import SPECIAL_FLOATS, assert_same, combinations, evaluate, on_host

import gust
from gust import f32, f64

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
each_type = pytest.mark.parametrize("element", [f32, f64])


def arguments_of(expression, element):
    arity = 3 if "c)" in expression else 2 if " b" in expression else 1
    if expression in CLOSE:
        return list(np.random.default_rng(1).uniform(-2, 2, (arity, 100)).astype(gust.dtype(element)))
    values = SPECIAL_FLOATS + [1 + 2**-52, 2.0**51 + 0.5, -1e-150, 1e300] * (element is f64)
    return combinations([-1.0, 0.0, 0.1, np.inf, np.nan] if arity == 3 else values, arity, element)


@cache
def results_on(device, element):
    return evaluate({expression: arguments_of(expression, element) for expression in REFERENCES}, element)


def check(expression, element, results):
    columns = arguments_of(expression, element)
    with np.errstate(all="ignore"):
        expected = REFERENCES[expression](*(column.astype(float) for column in columns)).astype(results.dtype)
    if expression in CLOSE:
        tolerance = 1e-6 if element is f32 else 4e-15
        assert_allclose(results, expected, rtol=tolerance, atol=tolerance)
    elif expression in EQUAL:
        assert_array_equal(results, expected)
    else:
        assert_same(results, expected, columns)


@each_type
@pytest.mark.parametrize("expression", REFERENCES)
def test_matches_numpy(device, expression, element):
    check(expression, element, results_on(device, element)[expression])


@each_type
@pytest.mark.parametrize("expression", EXACT | EQUAL | CLOSE)
def test_matches_numpy_on_the_host(expression, element):
    check(expression, element, on_host(expression, arguments_of(expression, element), element))


@gust.gpu
def split(a: f32, b: f32) -> tuple[f32, f32]:
    return a // b, a % b


@gust.gpu
def split_64(a: f64, b: f64) -> tuple[f64, f64]:
    return a // b, a % b


SPLITS = {f32: split, f64: split_64}


@each_type
def test_floor_division_of_special_values(device, element):
    a, b = columns = combinations([x for x in SPECIAL_FLOATS if abs(x) not in (1e-30, 1e30, 3e38)], 2, element)
    with np.errstate(all="ignore"):
        assert_same(SPLITS[element].map(a, b)[0], a // b, columns)


@each_type
def test_floor_division_at_and_beside_exact_multiples(device, element):
    b = np.tile(np.arange(1, 300, dtype=gust.dtype(element)), 3)
    a = np.nextafter(3 * b, 3 * b + np.repeat(np.float32([-1, 0, 1]), 299))
    assert_array_equal(SPLITS[element].map(a, b), np.divmod(a, b))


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


def test_f64_remainders_are_exact_for_any_quotient(device):
    random = np.random.default_rng(1)
    a, b = random.uniform(-1, 1, (2, 2000)) * 2.0 ** random.integers(-500, 500, (2, 2000))
    a[:1000] = b[:1000] * random.uniform(-1, 1, 1000) * 2.0 ** random.integers(0, 60, 1000)
    quotients, remainders = split_64.map(a, b)
    assert_same(remainders, a % b, [a, b])
    expected = np.array([float(Fraction(x) // Fraction(y)) for x, y in zip(a, b)])
    whole = abs(expected) <= 2**50
    assert_array_equal(quotients[whole], expected[whole])
    assert_allclose(quotients, expected, rtol=2.0**-51)


@pytest.mark.only_on("cpu", "twin")
def test_f64_remainders_of_denormals(device):
    a, b = columns = combinations([5e-324, 3e-320, -7e-310, 2.3e-308, 1.0, -1.7e308], 2, f64)
    assert_same(split_64.map(a, b)[1], [x % y for x, y in zip(a.tolist(), b.tolist())], columns)


@pytest.mark.only_on("cpu", "twin")
def test_remainders_of_denormals(device):
    a, b = columns = combinations([1e-45, 3e-42, -7e-40, 1.3e-38, 1.0, -3e38], 2)
    assert_same(split.map(a, b)[1], a.astype(float) % b.astype(float), columns)


def test_math_log_and_math_hypot_keep_an_f64s_precision(device):
    expressions = [
        "math.log(a)",
        "math.log(a, 10)",
        "math.log(2, b)",
        "math.hypot(a, b, 0.1)",
        "math.pow(a, 0.1)",
    ]
    results = evaluate(dict.fromkeys(expressions, [[0.7], [3.1]]), f64)
    expected = [eval(expression, {"math": math, "a": 0.7, "b": 3.1}) for expression in expressions]
    assert_allclose(np.concatenate(list(results.values())), expected, rtol=1e-15)


def test_math_log_takes_a_base_and_math_hypot_a_third_side(device):
    expressions = [
        "math.log(a, b)",
        "math.log(u32(a))",
        "math.log(i32(a), 10)",
        "math.hypot(i32(a), u32(b), 12)",
    ]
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


def test_keep_preserves_an_f64s_rounding_error(device):
    @gust.gpu
    def lost(a: f64, b: f64) -> f64:
        return gust.keep(gust.keep(a + b) - a) - b

    assert lost.map(np.float64([1e17, 1e8]), np.float64([-1, -1])).tolist() == [1, 0]


def test_an_f16_is_computed_as_an_f32_and_rounded(device):
    a, b = columns = list(np.random.default_rng(1).uniform(0.1, 4, (2, 50)).astype(np.float16))
    references = {"exp(a)": np.exp(a), "a % b": a % b, "a**b": a**b, "min(a, b)": np.minimum(a, b)}
    for expression, results in evaluate(dict.fromkeys(references, columns), gust.f16).items():
        assert_allclose(results, references[expression], rtol=2.0**-10, err_msg=expression)
