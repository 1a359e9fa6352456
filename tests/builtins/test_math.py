"""The rest of `math`, and `round` with digits, against CPython's own and mpmath."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from tests.builtins.batch import SPECIAL_FLOATS, assert_same, combinations, evaluate

import gust
from gust import f32, f64, i32, i64, u32, u64

FLOATS = pytest.mark.parametrize("element", [f32, f64])
# The builtins that this file covers.
NAMES = {"gamma", "lgamma", "frexp", "modf", "ulp", "ldexp", "nextafter", "signbit", "isclose", "round"}
NAMES |= {"around", "remainder", "gcd", "lcm", "isqrt", "perm", "comb"}


def spread(element, count, reach, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=count) * 2.0 ** rng.integers(-reach, reach, count)).astype(gust.dtype(element))


def each(function, columns, otherwise=math.nan):
    def total(*row):
        try:
            return function(*row)
        except (ValueError, OverflowError):
            return otherwise

    return [total(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


@FLOATS
@np.errstate(all="ignore")
def test_exponents_and_neighbours(device, element):
    dtype = gust.dtype(element)
    x = np.concatenate([spread(element, 200, 90), np.array(SPECIAL_FLOATS, dtype)])
    shifts = np.random.default_rng(1).integers(-20, 20, len(x)).astype(dtype)
    shifts[:4] = 5000, -5000, 2**30, -(2**30)
    pairs = combinations(SPECIAL_FLOATS, 2, element)
    close = [x, x * (1 + spread(element, len(x), 12, 2) * dtype.type(1e-4))]
    whole = [np.concatenate([a, b]) for a, b in zip(pairs, combinations(range(-7, 8), 2, element), strict=True)]
    cases = {
        "math.frexp(a)[0]": ([x], np.frexp(x)[0]),
        "np.frexp(a)[1]": ([x], each(lambda a: math.frexp(a)[1], [x])),
        "math.modf(a)[0]": ([x], np.modf(x)[0]),
        "np.modf(a)[1]": ([x], np.modf(x)[1]),
        "math.ldexp(a, int(b))": ([x, shifts], np.ldexp(x, shifts.astype(np.int32))),
        "math.nextafter(a, b)": (pairs, np.nextafter(*pairs)),
        "math.ulp(a)": ([x], np.where(np.isinf(x), np.inf, np.spacing(abs(x)))),
        "np.signbit(a)": ([x], np.signbit(x)),
        "math.remainder(a, b)": (whole, each(math.remainder, whole)),
        "math.isclose(a, b, rel_tol=1e-4)": (close, each(lambda a, b: math.isclose(a, b, rel_tol=1e-4), close)),
        "math.isclose(a, b, abs_tol=0.6)": (pairs, each(lambda a, b: math.isclose(a, b, abs_tol=0.6), pairs)),
        "np.isclose(a, b)": (close, np.isclose(*close)),
        "np.isclose(a, b, 0.3, equal_nan=True)": (pairs, np.isclose(*pairs, 0.3, equal_nan=True)),
    }
    found = evaluate({text: columns for text, (columns, _) in cases.items()}, element)
    for text, (columns, expected) in cases.items():
        expected = np.asarray(expected, dtype)
        kept = ~((abs(expected) < np.finfo(dtype).tiny) & (expected != 0)) | (device.kind != "gpu")
        assert_same(found[text][kept], expected[kept], [column[kept] for column in columns])


@FLOATS
@pytest.mark.only_on("cpu", "twin")  # A GPU may flush them.
def test_denormals(device, element):
    dtype = gust.dtype(element)
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    small, x = (
        (rng.uniform(0, 4, 99) * info.tiny / 2 ** rng.integers(0, 20, 99)).astype(dtype),
        spread(element, 99, 3),
    )
    down = (info.minexp - rng.integers(0, info.nmant + 4, 99)).astype(dtype)
    cases = {"math.frexp(a)[1]": [small], "math.ulp(a)": [small], "math.ldexp(a, int(b))": [x, down]}
    expected = np.frexp(small)[1], np.spacing(small), np.ldexp(x, down.astype(int))
    for (text, found), right in zip(evaluate(cases, element).items(), expected, strict=True):
        assert_same(found, right, cases[text])


@FLOATS
def test_rounding_to_digits(device, element):
    dtype, rng = gust.dtype(element), np.random.default_rng(3)
    digits = rng.integers(-5, 7, 3000)
    # Most lie within a rounding of a half.
    x = ((rng.integers(-3000, 3000, 3000) + rng.choice([0.5, 0.5, 0.3], 3000)) / 10.0**digits).astype(dtype)
    columns = [x, digits.astype(dtype)]
    edges = [
        np.array(c, dtype) for c in zip(*itertools.product(SPECIAL_FLOATS, [0, 1, -1, 400, -400]), strict=True)
    ]
    cases = {"round(a, int(b))": columns, "round(a, i64(b))": edges, "np.round(a, int(b))": columns}
    found = evaluate(cases, element)
    for text in list(cases)[:2]:
        assert_same(found[text], each(lambda a, n: round(a, int(n)), cases[text]), cases[text])
    assert_same(found["np.round(a, int(b))"], [np.round(a, n) for a, n in zip(x, digits, strict=True)], columns)


@FLOATS
@np.errstate(all="ignore")
def test_gamma_and_its_logarithm(device, element):
    dtype, rng = gust.dtype(element), np.random.default_rng(4)
    top = 35 if element is f32 else 171
    near_roots = np.concatenate([1 + spread(f64, 30, 8) / 1000, 2 + spread(f64, 30, 8) / 1000])
    x = np.concatenate([rng.uniform(5 - top, top, 200), rng.uniform(-4, 8, 200), near_roots, [1e-30, -1e-9]])
    x = x.astype(dtype)
    wide = np.concatenate([x, abs(spread(element, 60, 90))])
    special = np.array([0.0, -0.0, -1, -40, -math.inf, math.inf, math.nan, 200, 1e30, -1000.5, -1001.5], dtype)
    whole = np.arange(1, 15 if element is f32 else 24, dtype=dtype)
    found = evaluate(
        {
            "math.gamma(a)": [np.concatenate([x, whole, special])],
            "math.lgamma(a)": [np.concatenate([wide, special[:7]])],
        },
        element,
    )
    gamma, factorials, gamma_edges = np.split(found["math.gamma(a)"], [len(x), -len(special)])
    lgamma, lgamma_edges = np.split(found["math.lgamma(a)"], [len(wide)])
    eps = np.finfo(dtype).eps
    with mpmath.workprec(120):
        np.testing.assert_allclose(gamma, [float(mpmath.gamma(a)) for a in x.tolist()], rtol=8 * eps)
        exact = np.array([float(mpmath.log(abs(mpmath.gamma(a)))) for a in wide.tolist()])
    # Below zero the roots are no floats. The twin has CPython's function, which is as loose near 1 and 2.
    is_loose = (wide < 0) | (device.kind == "twin")
    assert np.all(abs(lgamma - exact) <= 8 * eps * np.where(is_loose, np.maximum(abs(exact), 1), abs(exact)))
    assert factorials.tolist() == [math.factorial(n) for n in range(len(whole))]
    inf, nan = math.inf, math.nan
    assert_same(gamma_edges, [inf, -inf, nan, nan, nan, inf, nan, inf, inf, -0.0, 0.0], [special])
    assert_same(lgamma_edges, [inf] * 6 + [nan], [special])


@pytest.mark.parametrize("element", [i32, u32, i64, u64])
@pytest.mark.slow
def test_divisors_roots_and_places(device, element):
    info = np.iinfo(gust.dtype(element))
    values = [
        0,
        1,
        2,
        12,
        15,
        25,
        35,
        45,
        250,
        251,
        1500,
        46340**2 - 1,
        46340**2,
        info.max // 3,
        info.max // 2 + 1,
    ]
    values += [-1, -12, -15, -25, -251, -info.max // 3] if info.min else []
    pairs, small = (
        combinations(values, 2, element),
        combinations([v for v in values if abs(v) < 2000], 2, element),
    )
    roots = [np.array([v for v in [*values, info.max, math.isqrt(info.max) ** 2 - 1] if v >= 0], info.dtype)]
    places = [
        np.array(c, info.dtype) for c in zip(*itertools.product(values, [0, 1, 2, 3, 4, 7, 32]), strict=True)
    ]
    name = element.__name__
    cases = {
        "math.gcd(a, b)": (pairs, math.gcd),
        "np.gcd(a, b)": (pairs, math.gcd),
        "math.gcd(a) + math.gcd(a, b, 10)": (small, lambda a, b: abs(a) + math.gcd(a, b, 10)),
        "np.lcm(a, b)": (small, math.lcm),
        f"{name}(math.lcm(a, b, 7))": (small, lambda a, b: math.lcm(a, b, 7)),
        "math.isqrt(a)": (roots, math.isqrt),
        "round(a, 1 - i32(b))": (places, lambda a, b: round(a, 1 - b)),
    }
    found = evaluate({text: columns for text, (columns, _) in cases.items()}, element)
    for text, (columns, function) in cases.items():
        assert found[text].tolist() == each(function, columns), text


def test_counts_have_64_bits(device):
    @gust.gpu
    def f(n, k):
        return math.comb(n, k), math.perm(n, k % 9), math.factorial(k % 21), math.lcm(n * 100_003, k + 100_000)

    n, k = np.int32(list(itertools.product([0, 1, 5, 34, 66], [0, 1, 6, 20, 33, 66]))).T.copy()
    assert np.transpose(f.map(n, k)).tolist() == [
        list(f(*row)) for row in zip(n.tolist(), k.tolist(), strict=True)
    ]
    with pytest.raises(gust.KernelError, match="does not fit in 64 bits"):
        f.map(np.int32([67]), np.int32([33]))
    with pytest.raises(gust.KernelError, match="no negative number"):
        f.map(np.int32([-1]), np.int32([0]))


@FLOATS
def test_functions_of_sequences(device, element):
    a, b = spread(element, 210, 3).reshape(30, 7), spread(element, 210, 3, 1).reshape(30, 7)
    out = np.zeros((30, 7), a.dtype)

    def f(u, v):
        return (
            math.prod(u),
            math.prod(x + 1 for x in u),
            math.prod((u[0], 2, v[1]), start=3),
            math.dist(u, v),
            math.dist((u[0], 1), (v[0], v[1])),
            math.hypot(u[0], u[1], u[2], u[3]) + math.hypot(v[0]),
            1.0 * np.allclose(u, v, atol=9),
        )

    @gust.par_for(30)
    def _(i):
        out[i] = f(a[i], b[i])

    expected = [f(u, v) for u, v in zip(a.tolist(), b.tolist(), strict=True)]
    np.testing.assert_allclose(out, expected, rtol=30 * np.finfo(a.dtype).eps)


@pytest.mark.slow
def test_fsum_is_exact(device):
    x = spread(f64, 400, 150).reshape(40, 10)
    rows = np.random.default_rng(5).permuted(np.hstack([x, -x[:, :7]]), axis=1)
    rows[:4] = 0
    rows[:4, :3] = [1, 2.0**-53, 2.0**-200], [1, 2.0**-53, -(2.0**-200)], [1e100, 1, -1e100], [1, math.inf, 2]
    out = np.zeros((40, 2))

    @gust.par_for(40)
    def _(i):
        out[i] = math.fsum(rows[i]), math.fsum(x for x in rows[i] if x > -1)

    assert out.tolist() == [[math.fsum(row), math.fsum(row[row > -1])] for row in rows]
