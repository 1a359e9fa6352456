"""The derivatives of array expressions and of algorithms."""

import math

import numpy as np
import pytest
import scipy.special
from tests.tape.slopes import check, numbers, resident

import gust
import gust_algo as algo
import gust_array as xp
from gust import GpuVec, Vec3
from gust_array._gradients.elementwise import _PARTIALS

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
X, Y, M = numbers(5), numbers(5, seed=1), numbers(3, 4, seed=2)
Z = X + 1j * Y
PICKS = np.array([3, 0, -1, 3, 1, 3])
UFUNCS = {name: getattr(scipy.special if "erf" in name else np, name, None) for name in _PARTIALS}
UFUNCS = {name: each for name, each in UFUNCS.items() if isinstance(each, np.ufunc) and name != "nextafter"}
ANALYTIC = "sqrt exp log sin cos tan tanh arcsin arccos arctan arcsinh arccosh arctanh absolute conjugate"


def cases(quick, **programs):
    """The first few run in every check, and on every device."""
    marks = [[] if number < quick else [pytest.mark.slow] for number in range(len(programs))]
    return [
        pytest.param(*case, id=name, marks=own)
        for (name, case), own in zip(programs.items(), marks, strict=True)
    ]


def test_every_ufunc_of_floats_has_a_rule():
    ufuncs = {each.__name__ for each in vars(xp).values() if type(each).__name__ == "Ufunc"}
    gives_floats = {name for name in ufuncs if any(each.endswith("->d") for each in getattr(np, name).types)}
    assert gives_floats <= set(_PARTIALS)


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("name", UFUNCS)
def test_a_ufunc_has_its_slope(device, name):
    ufunc, x = UFUNCS[name], X + 1 if name == "arccosh" else X - 0.35
    check(
        ufunc,
        *[x + 2, Y][: ufunc.nin] if name.startswith(("log", "sqrt", "pow", "float_p")) else [x, Y][: ufunc.nin],
    )


@pytest.mark.slow
@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("name", [*ANALYTIC.split(), "multiply", "divide", "power"])
def test_a_complex_ufunc_has_pytorchs_slope(device, name):
    check(UFUNCS[name], *[Z, Y - 0.5j * X][: UFUNCS[name].nin])


def stored(x, y):
    x = x * 1
    x[1:] = x[:-1] * y[1:]
    x[0] = 3.0
    x *= x
    return x


def scattered(x, y):
    x[PICKS[:5]] = y * y
    x[x > 1] = 0.5
    return x * y


def added(x, y):
    np.add.at(x, PICKS[:5], y * y)
    return x


def overwritten(x, y):
    product = x * y
    x[...] = y
    y.fill(2.0)
    return product * x * y


@pytest.mark.parametrize(
    ("program", "inputs"),
    cases(
        3,
        broadcast=(lambda m, x: np.tanh(m * x[:4] + x[4]).sum(0), [M, X]),
        stored=(stored, [X, Y]),
        overwritten=(overwritten, [X, Y]),
        scattered=(scattered, [X, Y]),
        added=(added, [X, Y]),
        powers=(lambda x: x**2 + x**3 + x**0.5 + x**-1 + x**2.5 + 2**x, [X]),
        extremes=(lambda m: (m.max(), m.min(0), m.max(1, keepdims=True)), [M]),
        products=(lambda m: (m.prod(), m.prod(0)), [M * (M > 0.5)]),
        moments=(lambda m: (m.mean(1), m.var(ddof=1), m.std(0)), [M]),
        where=(lambda x, y: np.where(x > y, x * y, np.clip(y, 0.5, x + 0.2)), [X, Y]),
        views=(lambda m: m.T[::-1, 1:] * m.reshape(4, 3)[:, :2] + np.diagonal(m)[:2], [M]),
        windows=(lambda x, y: np.convolve(x, y[:3]), [X, Y]),
        joined=(lambda x, y: np.concatenate([x, np.roll(y, 2), np.pad(x, 2, "reflect")]) ** 2, [X, Y]),
        repeated=(lambda x: (np.tile(x, 2), np.repeat(x, [1, 0, 2, 1, 3])), [X]),
        picked=(lambda x, m: (x[PICKS], x[x > 0.5], m[[2, 0, 2]], m[:, [1, 1]], x[2]), [X, M]),
        matrices=(lambda m, x: (m @ m.T, m @ x[:4], x[:3] @ m, x @ x), [M, X]),
        stacks=(lambda a, m: (a @ m, np.einsum("bij,jk->ki", a, m)), [numbers(2, 2, 3), M]),
        scans=(lambda m: (np.cumsum(m), np.cumsum(m, 0), np.maximum.accumulate(m, 1)), [M]),
        running_products=(lambda m: np.cumprod(m, 1), [M * (M > 0.6)]),
        sorted=(lambda m: (np.sort(m), np.sort(m, 0), np.median(m), np.quantile(m, 0.3, 1)), [M]),
        norms=(lambda m: (np.linalg.norm(m), np.linalg.norm(m, 1, 0), np.cov(m)), [M]),
        interpolated=(lambda x, y: np.interp(x, np.linspace(0, 2, 5), y), [X, Y]),
        complex=(lambda z, x: (z.real * x, abs(z * x) ** 2, z @ z.conj(), np.cumprod(z), z[PICKS]), [Z, X]),
        complex_matrices=(lambda a: (a @ a.T, a.prod(0)), [M + 1j * M[::-1]]),
    ),
)
def test_an_expression_has_numpys_slope(device, program, inputs):
    check(program, *inputs)


def scatter_by_numpy(x, y):
    y[PICKS[:5]] = x
    return y


def compact_into(x, y):
    return algo.compact(x, x > 0.5, out=y, count=GpuVec.zeros(1, np.int32))


@gust.gpu
def is_large(x: float) -> bool:
    return x > 0.5


OFFSETS, KEYS = np.int32([1, 1, 3, 4]), np.int32([4, 4, 1, 1, 4])


@pytest.mark.parametrize(
    ("program", "reference", "inputs"),
    cases(
        2,
        sum=(lambda x: algo.sum(x) * x, lambda x: x.sum() * x, [X]),
        gather=(lambda x: algo.gather(x, PICKS), lambda x: x[PICKS], [X]),
        dot=(lambda x, y: (algo.dot(x, y), algo.dot(x, x)), lambda x, y: (x @ y, x @ x), [X, Y]),
        extremes=(lambda m: (algo.min(m), algo.max(m, axis=1)), lambda m: (m.min(), m.max(1)), [M]),
        product=(lambda m: algo.prod(m, axis=0), lambda m: m.prod(0), [M]),
        scan=(lambda x: algo.exclusive_scan(x, out=x), lambda x: x.cumsum() - x, [X]),
        scatter=(lambda x, y: algo.scatter(x, PICKS[:5], y), scatter_by_numpy, [X, Y]),
        outside=(
            lambda x: algo.gather(x, np.int32([1, 7]), check=False),
            lambda x: x[1] * np.array([1, 0]),
            [X],
        ),
        compact=(lambda x: algo.compact(x, is_large), lambda x: x[x > 0.5], [X]),
        counted=(compact_into, lambda x, y: np.r_[x[x > 0.5], y[(x > 0.5).sum() :]], [X, Y]),
        sort=(lambda x: algo.sort(x, descending=True, out=x), lambda x: -np.sort(-x), [X]),
        by_key=(algo.sort_by_key, lambda x, y: (np.sort(x), y[x.argsort()]), [X, Y]),
        top=(lambda m: algo.top_k(m, 2)[0], lambda m: -np.sort(-m)[:, :2], [M]),
        segments=(lambda x: algo.segmented_reduce(x, OFFSETS), lambda x: np.r_[0, x[1] + x[2], x[3]], [X]),
        sorted_segments=(
            lambda x: algo.segmented_sort(x, np.int32([0, 2, 5])),
            lambda x: np.r_[np.sort(x[:2]), np.sort(x[2:])],
            [X],
        ),
        runs=(lambda x: algo.reduce_by_key(KEYS, x)[1], lambda x: np.add.reduceat(x, [0, 2, 4]), [X]),
        bins=(lambda x: algo.bincount(KEYS, x), lambda x: np.bincount(KEYS, x), [X]),
    ),
)
def test_an_algorithm_has_numpys_slope(device, program, reference, inputs):
    check(program, *inputs, reference=reference)


@pytest.mark.only_on("cpu")
def test_vectors_are_gathered_whole(device):
    points = GpuVec.from_numpy(numbers(3, 3), Vec3)
    with gust.Tape() as tape:
        loss = algo.gather(points, np.int32([2, 2, 0])).sum()
    assert tape.gradient(loss, points).to_numpy().tolist() == [[1] * 3, [0] * 3, [2] * 3]


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("program", "slope"),
    [
        (abs, [0, 0, 1]),
        (lambda x: np.maximum(x, 0), [0.5, 0.5, 1]),
        (lambda x: np.clip(x, 0, 1), [1, 1, 0]),
        (lambda x: x.min(), [0.5, 0.5, 0]),
        (lambda x: np.linalg.norm(x[:2]), [0, 0, 0]),
        (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 0, 1 + math.log(2)]),
        (lambda x: x**0.0, [0, 0, 0]),
    ],
)
def test_a_kink_has_pytorchs_slope_and_leaks_no_nan(device, program, slope):
    x = resident([0, 0, 2])
    with gust.Tape() as tape:
        loss = program(x).sum()
    np.testing.assert_allclose(tape.gradient(loss, x).to_numpy(), slope)


@gust.gpu
def longer(a: float, b: float) -> float:
    return math.hypot(a, b)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("program", "name"),
    [
        (lambda x: algo.reduce(x, longer, 0.0), "gust_algo.reduce"),
        (lambda x: algo.inclusive_scan(x, longer, 0.0), "gust_algo.inclusive_scan"),
        (algo.unique, "gust_algo.unique"),
        (lambda x: algo.histogram(X, 2, weights=x), "gust_algo.histogram"),
        (lambda x: xp.linalg.inv(x[:4].reshape(2, 2)), "inv"),
        (np.fft.fft, "fft"),
        (scipy.special.gamma, "gamma"),
        (lambda x: np.sign(x + 1j), "sign"),
    ],
)
def test_what_has_no_rule_is_refused_only_if_a_gradient_goes_through_it(device, program, name):
    x, y = resident(X), resident(Y)
    with gust.Tape() as tape:
        loss = (y * 2).sum() + abs(xp.asarray(program(x))).sum() + x.sum()
    assert tape.gradient(loss, y).to_numpy().tolist() == [2] * 5
    with pytest.raises(gust.ArgumentError, match=rf"{name}.*test_array_rules.py.*has no derivative"):
        tape.gradient(loss, x)
