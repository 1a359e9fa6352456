"""The rule of each builtin, against differences of `math`, `cmath`, NumPy and SciPy, and PyTorch's conventions
at kinks.
"""

import cmath
import math

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from tests.derivatives.differences import numbers, slopes

import gust
from gust import fast


def module_of(*expressions, parameters="x, y"):
    """Its function `all_of` gives them all, so that they share a kernel."""
    text = f"def all_of({parameters}):\n    return ({', '.join(expressions)},)\n"
    return gust.from_source(f"import cmath, math\nimport numpy as np\nimport gust\n{text}")


def along(function, start, direction):
    ends = [np.array(function(*(np.add(start, np.multiply(direction, step))))) for step in (1e-6, -1e-6)]
    return (ends[0] - ends[1]) / 2e-6


REAL = {
    "circular": [f"math.{name}(x * y)" for name in "sin cos tan asin acos atan degrees radians".split()]
    + ["math.atan2(x, -y)"],
    "exponential": [f"math.{name}(x * y)" for name in "exp exp2 expm1 sinh cosh tanh erf erfc".split()],
    "logarithmic": [f"math.{name}(x * y)" for name in "log log2 log10 log1p asinh atanh".split()]
    + ["math.acosh(x + y + 1)", "math.log(x, y + 2)"],
    "powers": [
        "x**y",
        "(-x)**3",
        "x**-1.5",
        "math.cbrt(-x)",
        "math.hypot(x, y, 1)",
        "gust.rsqrt(x)",
        "np.square(y)",
    ],
    "gamma": ["math.gamma(x - 3 * y)", "math.lgamma(30 * x * y)"],
    "pieces": [
        *("(7 * x) % -y", "math.fmod(-7 * x, y)", "math.remainder(7 * x, y)", "(7 * x) // y", "round(x, 2)"),
        *(
            "math.copysign(x, -y)",
            "math.frexp(9 * x)[0]",
            "math.ldexp(x, 3)",
            "math.modf(9 * y)[0]",
            "gust.fract(9 * x)",
        ),
        *(
            "min(x, y)",
            "np.fmax(x, y)",
            "np.clip(x, y, 0.8)",
            "gust.smoothstep(0.1, y + 1, x)",
            "gust.lerp(x, y, x)",
        ),
        *("gust.fma(x, y, x)", "abs(x - y)", "np.sign(x)", "math.fsum([x, 1e3 * y, x * y])"),
    ],
}


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
@pytest.mark.parametrize("group", REAL)
def test_functions_of_real_numbers(device, group, dtype):
    function, points = module_of(*REAL[group]).all_of, dtype([[0.31, 0.64], [0.9, 0.43]])
    moving = gust.jvp(function, (0, 1))
    found = gust.gpu(lambda x, y: moving(x, y, 1.0, 0.5)[1]).map(*points.T)
    expected = [along(function, np.float64(point), [1, 0.5]) for point in points]
    assert_allclose(np.transpose(found), expected, rtol=3e-5 if dtype is np.float32 else 1e-7, atol=1e-6)


def test_the_fast_functions_have_the_same_rules(device):
    x = np.float32([0.4, 1.3])
    found = gust.grad(lambda x: fast.sin(x) * fast.exp(x) + fast.divide(1.0, x)).map(x)
    assert_allclose(found, np.exp(x) * (np.sin(x) + np.cos(x)) - x**-2, rtol=1e-3)


COMPLEX = {
    "algebraic": [
        "z / (z * z + 2)",
        "z / x",
        "z ** 3",
        "z ** complex(y, x)",
        "cmath.sqrt(z)",
        "z / abs(z)",
        "cmath.rect(x, y)",
    ],
    "exponential": [
        f"np.{name}(z)" for name in "exp exp2 expm1 log log2 log1p sin cos tan sinh cosh tanh".split()
    ],
    "inverse": [f"cmath.{name}(z)" for name in "asin acos atan asinh acosh atanh phase".split()],
}


@pytest.mark.parametrize(
    "group", [pytest.param(name, marks=[pytest.mark.slow] * (name != "algebraic")) for name in COMPLEX]
)
def test_functions_of_complex_numbers(device, group):
    expressions = [f"complex({each})".replace("z", "complex(x, y)") for each in COMPLEX[group]]
    function, points = module_of(*expressions).all_of, np.float32([[0.3, 0.7], [-1.2, -0.4], [1.5, 2]])
    moving = gust.jvp(function, (0, 1))
    found = gust.gpu(lambda x, y: moving(x, y, 1.0, 0.5)[1]).map(*points.T)
    expected = [along(function, np.float64(point), [1, 0.5]) for point in points]
    assert_allclose(np.transpose(found), expected, rtol=1e-4)


def test_a_complex_function_on_the_real_axis(device):
    assert_allclose(
        gust.grad(lambda z: cmath.exp(z).imag + (z**2.0).imag).map(np.complex64([1])), [(math.e + 2) * 1j], 1e-6
    )


KINKS = {
    "abs(x - 1)": (0, 0),
    "max(x, y)": (0.5, 0.5),
    "np.minimum(x, y)": (0.5, 0.5),
    "np.fmax(x, y)": (1, 0),
    "np.clip(x, y, 2.0)": (1, 0),
    "gust.saturate(x)": (1, 0),
    "math.sqrt(x - 1)": (math.inf, 0),
    "gust.length(gust.Vec2(x - 1, y - 1))": (0, 0),
    "math.hypot(x - 1, y - 1)": (0, 0),
    "math.atan2(x - 1, y - 1)": (0, 0),
    "(x - 1) ** (y - 1)": (0, 0),
    "(x - 1) ** (y + 1)": (0, 0),
    "(x - 3) ** gust.stop_gradient(y + 1)": (-4, 0),
    "np.floor(x) + np.sign(y - 1)": (0, 0),
}


def test_the_conventions_at_kinks(device):
    function = module_of(*KINKS).all_of
    moving = gust.jvp(function, (0, 1))
    found = gust.gpu(lambda x, dx: moving(x, x, dx, 1 - dx)[1]).map(np.ones(2, np.float32), np.float32([1, 0]))
    assert_allclose(found, list(KINKS.values()), rtol=1e-6)


def inverses(a):
    return (np.linalg.inv(a) ** 2).sum() + np.linalg.solve(a, a[0] ** 2)[1] + np.linalg.det(a)


def symmetric(a):
    values, vectors = np.linalg.eigh(a)
    return ((vectors * values**2) @ vectors.T)[0, 1] + values[0] + np.linalg.cholesky(a @ a.T)[-1, 1]


def singular(a):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    return ((u * s**2) @ vt)[0, 1] + s[-1] + u[1, 0] ** 2


def polar(a):
    rotation, stretch = scipy.linalg.polar(a)
    return rotation[0, 1] + 2 * rotation[-1, 0] + stretch[0, 1] + scipy.linalg.polar(a, "left")[1][0, 1]


def case(function, shape, *, is_quick=False):
    return pytest.param(
        function, shape, marks=[] if is_quick else [pytest.mark.slow], id=f"{function.__name__}{shape}"
    )


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        *(case(function, (2, 2), is_quick=True) for function in (inverses, symmetric, singular, polar)),
        *(case(function, (n, n)) for function in (inverses, symmetric, singular, polar) for n in (3, 4)),
        *(case(function, shape) for function in (singular, polar) for shape in ((3, 2), (2, 4))),
    ],
)
def test_decompositions(device, function, shape):
    a = numbers(*shape) + np.eye(*shape) * np.arange(1, shape[1] + 1)
    assert_allclose(gust.grad(function)(np.float32(a)), slopes(function, [a], 0), rtol=2e-3, atol=2e-4)


@pytest.mark.only_on("cpu", "twin")
def test_a_determinant_has_a_derivative_where_it_is_zero_or_sparse(device):
    for a in np.diag([1.0, 2, 3, 0]), np.eye(4) + np.eye(4, k=1):
        assert_allclose(gust.grad(np.linalg.det)(a), slopes(np.linalg.det, [a], 0), atol=1e-8)


def test_an_elastic_energy_at_rest_has_two_derivatives(device):
    def energy(f):
        return ((f - gust.polar(f)[0]) ** 2).sum()

    stress, direction = gust.grad(energy), numbers(2, 2, dtype=np.float32)
    value, stiffness = gust.jvp(stress)(np.eye(2, dtype=np.float32), direction)
    assert_allclose([value, stiffness], [np.zeros((2, 2)), direction + direction.T], atol=1e-5)


@pytest.mark.parametrize("size", [0, 0.02, 1])
def test_quaternions_near_no_rotation(device, size):
    def turned(v):
        q = gust.quat_multiply(gust.quat_from_rotvec(v), gust.quat_from_rotvec(v[::-1] * 2))
        return gust.quat_to_rotvec(q)[0] + gust.quat_rotate(q, v + 1)[1]

    def reference(v):
        rotation = Rotation.from_rotvec(v) * Rotation.from_rotvec(v[::-1] * 2)
        return rotation.as_rotvec()[0] + rotation.apply(v + 1)[1]

    v = np.array([0.3, -0.2, 0.5]) * size
    assert_allclose(gust.grad(turned)(np.float32(v)), slopes(reference, [v], 0), atol=2e-5)
