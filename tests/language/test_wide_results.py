"""A value that ends in 64 bits has them all the way, whatever it passes through."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gust

pytestmark = [pytest.mark.only_on("cpu", "twin"), pytest.mark.filterwarnings("error::gust.GustWarning")]
SOURCE = """\
N, SIZES = 100_003, [70_001, 99_991]
@gust.gpu
def same(k):
    return k
@gust.gpu
def shifted(k: int) -> int:
    return k << 20
@gust.gpu
def both(k):
    return k * k, k
@gust.gpu
def offset(k):
    return k + 2**40
def main(out, n):
    @gust.par_for(2)
    def _(i):
        {}
"""
PYTHON = SimpleNamespace(gpu=lambda f: f, par_for=lambda n: lambda f: [f(i) for i in range(n)])


def on_the_device_and_in_python(statement, out):
    text, names, expected = SOURCE.format(statement), {"gust": PYTHON, "math": math, "np": np}, [0, 0]
    exec(text, names)
    names["main"](expected, 99_989)
    gust.from_source("import gust, math, numpy as np\n" + text).main(out, 99_989)
    return out.tolist(), expected


@pytest.mark.parametrize(
    "statement",
    [
        "out[i] = SIZES[i] * SIZES[1 - i]",
        "out[i] = shifted(N) + same(n * n)",
        "out[i] = [n * n, i][i]",
        "square, _ = both(n); out[i] = square",
        "pair = n * n, i; out[i] = pair[0]",
        "out[i] = max(n * j * n for j in range(100))",
        "out[i] = sum(j * j * j for j in range(1, 3000))",
        "out[i] = 10 ** (i + 11)",
        "out[i] = np.square(n)",
        "out[i] = offset(n * n)",
        "out[i] = (70_001 if i else 65_537) ** 3",
    ],
)
def test_an_integer_does_not_wrap_on_the_way(device, statement):
    found, expected = on_the_device_and_in_python(statement, np.zeros(2, np.int64))
    assert found == expected


@pytest.mark.parametrize("call", ["math.log(n)", "math.log(n, 0.3 + i)", "math.hypot(i, 0.1)"])
def test_a_function_of_integers_and_literals_is_double(device, call):
    assert_allclose(*on_the_device_and_in_python(f"out[i] = {call}", np.zeros(2)), rtol=1e-14)
