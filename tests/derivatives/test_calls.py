"""The ways to ask for a derivative, and to give one's own."""

import functools
import math
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen_der, rosen_hess_prod
from tests.derivatives.differences import numbers

import gust
from gust import Vec2

on_the_host = pytest.mark.only_on("cpu", "twin")


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def test_an_array_of_any_length_from_python(device):
    x = numbers(50)
    value, slope = gust.value_and_grad(rosenbrock)(x)
    assert_allclose([value, *slope], [rosenbrock(x), *rosen_der(x)], rtol=1e-12)


@on_the_host
def test_a_hessian_times_a_vector_of_any_length(device):
    x, v, along = numbers(50), numbers(50, seed=1), gust.jvp(rosenbrock)
    assert_allclose(gust.grad(lambda x, v: along(x, v)[1])(x, v), rosen_hess_prod(x, v), rtol=1e-12)


@on_the_host
def test_the_array_that_is_given_is_not_changed(device):
    def doubled(x):
        x *= 2
        x[0] = x[1] ** 2
        return x.sum()

    x = np.ones(4, np.float32)
    slope = gust.grad(doubled)(x)
    assert (slope.tolist(), slope.dtype, x.tolist()) == ([0, 10, 2, 2], np.float32, [1] * 4)


@on_the_host
def test_whole_numbers_lists_and_tuples(device):
    product = gust.grad(lambda p: p[0] * p[1] ** 2)
    assert (gust.grad(lambda x: x**3)(2), product([1, 2]).tolist(), product((1.0, 2.0))) == (12, [4, 4], (4, 4))


@on_the_host
def test_builtins_methods_and_partials(device):
    @dataclass
    class Spring:
        stiffness: float

        def energy(self, x):
            return self.stiffness * x * x

    functions = np.tanh, Spring(3.0).energy, functools.partial(Spring.energy, Spring(2.0))
    assert_allclose([gust.grad(each).run(2.0) for each in functions], [math.cosh(2) ** -2, 12, 8])


@on_the_host
def test_defaults_and_keywords(device):
    def line(x: float, slope: float = 2.0, *, power: float = 3.0) -> float:
        return slope * x**power

    assert_allclose(gust.grad(line, "power")(2.0, slope=5), 40 * math.log(2))
    assert_allclose(gust.jvp(line)(2.0, 0.5, slope=5), [40, 30])


def test_a_map_gives_an_array_for_each_gradient(device):
    value, (by_x, by_y) = gust.value_and_grad(lambda x, y: x * y * y, (0, 1)).map(np.float32([1, 2]), 3.0)
    assert [each.tolist() for each in (value, by_x, by_y)] == [[9, 18], [9, 9], [6, 12]]


@pytest.mark.parametrize("wrt", [2, "z", (0, "x"), (), 0.5])
def test_wrt_must_name_each_parameter_once(wrt):
    with pytest.raises(gust.ArgumentError, match="wrt of gust.grad"):
        gust.grad(lambda x, y: x * y, wrt)


@on_the_host
@pytest.mark.parametrize("length", [3, 50])
def test_a_function_of_each_element_is_sent_to_map(device, length):
    x, slope = numbers(length), gust.grad(lambda x: x * x)
    with pytest.raises(gust.ArgumentError, match=r"gives an array.*gust\.grad\(f\)\.map\(x\)"):
        slope(x)
    assert_allclose(slope.map(x), 2 * x)


@on_the_host
def test_the_parts_of_a_container_are_made_arguments(device):
    w, b = numbers(20), numbers(20, seed=1)
    for function, both in (lambda p: p[0] @ p[1], (w, b)), (lambda p: p["w"] @ p["b"], {"w": w, "b": b}):
        with pytest.raises(gust.ArgumentError, match=r"make each an argument.*wrt=\(0, 1\)"):
            gust.grad(function)(both)
    assert_allclose(gust.grad(lambda w, b: w @ b, wrt=(0, 1))(w, b), [b, w])


def test_a_kernel_is_sent_to_the_tape():
    with pytest.raises(gust.ArgumentError, match="gust.Tape"):
        gust.grad(gust.kernel(lambda id: None))


def test_a_rule_serves_every_order_and_may_call_its_function(device):
    @gust.gpu
    def sigmoid(x):
        return 1 / (1 + math.exp(-x))

    slope, x = gust.grad(sigmoid), np.float32([1])
    s = sigmoid(1.0)
    assert_allclose(slope.map(x), s * (1 - s), rtol=1e-6)

    @sigmoid.derivative
    def _(x):
        return 2 * sigmoid(x) * (1 - sigmoid(x))

    assert_allclose(slope.map(x), 2 * s * (1 - s), rtol=1e-6)
    assert_allclose(gust.grad(slope).map(x), 4 * s * (1 - s) * (1 - 2 * s), rtol=1e-5)
    assert_allclose(cloudpickle.loads(cloudpickle.dumps(slope)).map(x), 2 * s * (1 - s), rtol=1e-6)


def test_a_rule_of_tangents_serves_reverse_mode(device):
    @gust.gpu
    def snapped(v: Vec2, cells: int, scale: float) -> Vec2:
        return gust.floor(v * cells) / cells * scale

    @snapped.derivative
    def _(v, cells, scale, dv, dscale):
        return dv.yx * scale + v * dscale

    by_v, by_scale = gust.grad(lambda v, scale: snapped(v, 4, scale).x, (0, 1))(Vec2(0.3, 0.7), 2.0)
    assert_allclose([*by_v, by_scale], [0, 2, 0.3], rtol=1e-6)


def test_a_slang_function_needs_a_rule(device, tmp_path):
    (tmp_path / "cubes.slang").write_text("public float cube(float x) { return x * x * x; }\n")

    @gust.slang_function(tmp_path / "cubes.slang")
    def cube(x: gust.f32) -> gust.f32:
        return x * x * x

    with pytest.raises(gust.CompileError, match="E0831.*`cube` is written in Slang"):
        gust.grad(cube).map(np.float32([2]))
    cube.derivative(lambda x: 3 * x * x)
    assert gust.value_and_grad(cube).map(np.float32([2])) == ([8], [12])
