"""`grad`, `value_and_grad` and `jvp` over the language, against differences of CPython's own results."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.derivatives.differences import slopes

import gust
from gust import DMat3, DVec2, DVec3, f64


def branches(x, y):
    if x > 1.2:
        return x * y
    z = x / y if y > 1 else math.sqrt(x + y)
    if z > 1.3 or x * y < 0.5:
        z = z * z
    elif y < 0.8:
        return math.exp(z)
    return z - y


def reassigns(x, y):
    for _ in range(int(x * 20)):
        x, y = y / (1 + y * y) + 0.5 * x, x * 0.9
    return x * y


def jumps(x, y):
    total, k = y, 0
    while True:
        k += 1
        if k % 3 == 0:
            continue
        for j in range(k):
            if j * x > 4:
                break
            total = total * 0.9 + 1 / (x * j + total)
            if k > 12 * y:
                return total * x
        if k > 14:
            break
    else:
        total = 0.0
    return total


def steps_down(x, y):
    for k in range(int(40 * x), 2, -3):
        y = y * 0.8 + x / k
    return y * y


@gust.struct
class Body:
    position: DVec2
    mass: f64
    kind: int


def kick(body, force):
    body.position += force / body.mass
    if body.position.x > 2:
        body.mass *= body.position.y
        return 1.0
    return body.mass


def changes_arguments(x, y):
    body, total = Body(DVec2(x, y), x * y, 3), 0.0
    for _ in range(body.kind + int(y * 3)):
        total += kick(body, DVec2(0.3 * y, 0.1))
    return total * gust.length(body.position)


def matrices(x, y):
    m = DMat3(x, 0.1, y, 0.2, y, 0.3, x * y, 0.5, 2.0)
    v = DVec3(x, y, 1.0)
    v[int(x * 2)] *= m[int(y * 2), 1]
    return gust.dot(gust.normalize(m @ v), gust.cross(v, m[0])) + gust.determinant(m)


def local_arrays(x, y):
    a = np.zeros((6, 5))
    n = 3 + int(2 * x)
    for i in range(n):
        for j in range(5):
            a[i, j] = math.sqrt(x * i + j + 1) + (a[i - 1, (j + 1) % 5] * y if i else y)
    b = a.copy()
    b[int(y * 3)] *= x
    return (a * b).sum() + np.sort(a[1])[3] + a[:n].max()


def complex_numbers(x, y):
    z, c = complex(x, y), complex(0.1 * y, -0.2)
    for _ in range(3):
        z = z * z / 4 + c
    return abs(cmath.sqrt(z) / (z + 2)) + z.conjugate().imag


def closures(x, y):
    total = 0.0

    def add(term):
        nonlocal total
        total += term * y

    def waves():
        for k in range(int(x * 6)):
            yield math.sqrt(x * k + 1)

    for term in waves():
        add(term)
    return total


def optionals(x, y):
    def root(a):
        return math.sqrt(a) if a > 0 else None

    found = root(x - y)
    return x * y if found is None else found * x


PROGRAMS = [
    branches,
    reassigns,
    jumps,
    steps_down,
    changes_arguments,
    matrices,
    local_arrays,
    complex_numbers,
    closures,
    optionals,
]
X, Y = np.random.default_rng(1).uniform(0.5, 1.45, (2, 12))


@pytest.mark.parametrize("function", PROGRAMS)
def test_both_modes_follow_the_language(device, function):
    reverse, forward = gust.value_and_grad(function, (0, 1)), gust.jvp(function, (0, 1))

    @gust.gpu
    def both(x, y):
        value, (by_x, by_y) = reverse(x, y)
        return value, by_x, by_y, forward(x, y, 2.0, -3.0)[1]

    by_x, by_y = (
        np.array([slopes(function, pair, number) for pair in zip(X, Y, strict=True)]) for number in (0, 1)
    )
    expected = list(map(function, X, Y)), by_x, by_y, 2 * by_x - 3 * by_y
    assert_allclose(both.map(X, Y), expected, rtol=1e-6, atol=1e-7)


def test_a_loop_of_any_length_is_reversed(device):
    lengths = [0, 1, 2, 31, 32, 33, 34, 100, 561, 562, 700]

    def product(x, a, n):
        for k in range(n):
            x = x + a * x * x / (k + 1) ** 2
        return x

    by_x, by_a = gust.grad(product, (0, 1)).map(np.array([0.3]), 0.5, np.int32(lengths))
    for number, found in enumerate((by_x, by_a)):
        assert_allclose(found, [slopes(product, (0.3, 0.5, n), number) for n in lengths], rtol=1e-7)


@pytest.mark.only_on("cpu")
def test_a_million_rounds_overflow_nothing(device):
    def decay(x, rate, n):
        while n > 0:
            x, n = x * rate, n - 1
        return x

    n, rate = 1_000_000, 1 - 1e-6
    assert_allclose(gust.grad(decay, (0, 1))(2.0, rate, n), [rate**n, 2 * n * rate ** (n - 1)], rtol=1e-9)


@pytest.mark.slow
def test_derivatives_nest_in_either_order(device):
    def power(x, y):
        total = 1.0
        for _ in range(int(y * 0 + 40)):
            total *= x * y
        return total

    reverse = gust.grad(power, (0, 1))

    def by_x(x, y):
        return reverse(x, y)[0]

    @gust.gpu
    def second(x, y):
        (xx, xy), (_, along) = gust.grad(by_x, (0, 1))(x, y), gust.jvp(reverse, "y")(x, y, 1.0)
        return xx, xy, along[0], along[1]

    x, y = np.array([1.01]), np.array([0.98])
    mixed = 1600 * (x * y) ** 39
    assert_allclose(second.map(x, y), [1560 * x**38 * y**40, mixed, mixed, 1560 * x**40 * y**38], rtol=1e-12)


def test_two_derivatives_share_an_argument(device):
    def scaled(x, n):
        return x * x * n

    both = gust.gpu(lambda x, n: (gust.grad(scaled)(x, n), gust.grad(scaled)(x + 1, n), n))
    assert np.ravel(both.map(np.float32([1]), np.int32([3]))).tolist() == [6, 12, 3]


def test_a_second_derivative_is_right_where_the_first_is_zero(device):
    def square(x, y):
        return math.expm1(x * y) ** 2

    def by_x(x, y):
        return gust.grad(square, (0, 1))(x, y)[0]

    assert_allclose(gust.grad(by_x).map(np.float32([0]), 3.0), [18])


def test_what_is_not_taken_leaks_no_nan(device):
    def guarded(x, y):
        root, quotient = np.sqrt(x), y / x
        return np.where(x > 0, root * y, 0.0) + (quotient if x != 0 else y) + np.sqrt(max(x - 8, 0.0))

    x = np.float32([-1, 0, 4])
    with np.errstate(all="ignore"):
        assert_allclose(gust.grad(guarded, (0, 1)).map(x, 2.0), [[-2, 0, 0.375], [-1, 1, 2.25]])
        assert_allclose(gust.grad(guarded).map(x, 2.0), [-2, 0, 0.375])


def test_stop_gradient_cuts_a_path(device):
    @gust.gpu
    def rounded_straight_through(v: gust.Vec2) -> float:
        whole = v + gust.stop_gradient(gust.floor(v) - v)
        return gust.dot(whole, whole) + gust.stop_gradient(v.x) * v.y

    assert rounded_straight_through(gust.Vec2(1.5, 2.5)) == 5 + 3.75
    assert gust.grad(rounded_straight_through).map(np.float32([[1.5, 2.5]])).tolist() == [[2, 5.5]]


def test_a_gradient_has_the_type_of_its_argument(device):
    @dataclass
    class Spring:
        stiffness: float
        rest: float
        number: int

    def energy(spring, body):
        return spring.stiffness * (body.position.x - spring.rest) ** 2 * body.mass * spring.number

    by_spring, by_body = gust.grad(energy, (0, 1))(Spring(2.0, 1.0, 1), Body(DVec2(4, 0), 0.5, 7))
    assert by_spring == Spring(4.5, -6.0, 0)
    assert by_body == Body(DVec2(6, 0), 18, 0)


def test_a_derivative_of_a_closure_inside_a_kernel(device):
    centres, found = np.array([[0.0, 1.0], [2.0, 3.0]]), np.zeros((3, 2))

    @gust.par_for(3)
    def _(i):
        width = 1.0 + i
        found[i] = gust.grad(lambda p: sum(((p - c) ** 2).sum() for c in centres) * width)(np.ones(2))

    assert found.tolist() == [[0, -4], [0, -8], [0, -12]]


def test_another_argument_is_read_at_each_invocations_own_position(device):
    """A GPU gives one thread several invocations of so short a kernel."""

    def area(width, height):
        return width * height

    @gust.kernel
    def flat(id: gust.SV_DispatchThreadID, a, out):
        out[id.x] = gust.grad(area, wrt=1)(a[id.x], 2.0)

    @gust.kernel
    def grid(id: gust.SV_DispatchThreadID, a, out):
        out[id.y, id.x] = gust.grad(area, wrt=1)(a[id.y, id.x], 2.0)

    for kernel, shape in (flat, (40,)), (grid, (10, 4)):
        a, out = np.arange(40, dtype=np.float32).reshape(shape), np.zeros(shape, np.float32)
        kernel.dispatch(shape[::-1], a, out)
        assert out.tolist() == a.tolist()


def test_the_effects_of_a_function_happen_once(device, capsys):
    @gust.struct
    class Count:
        calls: int

    def noisy(x, y, count):
        for _ in range(int(y)):
            x *= x
            count.calls += 1
        print("done")
        return x * y

    @gust.gpu
    def run(x: float) -> tuple[float, int]:
        count = Count(0)
        return gust.grad(noisy, (0, 1))(x, 2.0, count)[0], count.calls

    slope, calls = run.map(np.float32([2]))
    assert (slope[0], calls[0], capsys.readouterr().out) == (64, 2, "done\n")
