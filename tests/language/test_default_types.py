"""Scientific programs, written on NumPy's default types with no thought of widths, give NumPy's digits."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
RANDOM = np.random.default_rng


@pytest.fixture(autouse=True)
def on_each_device(device):
    """Every device of the tests has f64."""


def test_a_pendulum_by_runge_kutta():
    @gust.gpu
    def slope(theta, omega):
        return omega, -9.81 * math.sin(theta)

    @gust.gpu
    def swing(theta, steps):
        omega, h = 0, 0.01
        for _ in range(steps):
            a, b = slope(theta, omega)
            c, d = slope(theta + h / 2 * a, omega + h / 2 * b)
            theta, omega = theta + h * c, omega + h * d
        return theta

    starts = np.linspace(0.1, 2, 5)
    assert_allclose(swing.map(starts, 50), [swing(x, 50) for x in starts.tolist()], rtol=1e-12)


def test_the_length_of_a_collatz_chain():
    @gust.gpu
    def chain(n):
        steps = 0
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        return steps

    assert chain.map(np.array([27, 837_799, 63_728_127])).tolist() == [111, 524, 949]


def test_a_modular_power():
    @gust.gpu
    def power(base: int, exponent: int, modulus: int) -> int:
        result = 1
        while exponent > 0:
            if exponent & 1:
                result = result * base % modulus
            base = base * base % modulus
            exponent >>= 1
        return result

    bases, prime = np.arange(2, 9), 10**9 + 7
    assert power.map(bases, 10**6, prime).tolist() == [pow(b, 10**6, prime) for b in range(2, 9)]


def test_the_law_of_planck():
    h, c, k = 6.62607015e-34, 299_792_458, 1.380649e-23

    @gust.gpu
    def radiance(wavelength, kelvin):
        return 2 * h * c**2 / wavelength**5 / (math.exp(h * c / (wavelength * k * kelvin)) - 1)

    wavelengths = np.linspace(2e-7, 3e-6, 9)
    assert_allclose(radiance.map(wavelengths, 5778), [radiance(w, 5778) for w in wavelengths.tolist()], 1e-13)


def test_a_discrete_fourier_transform():
    signal = RANDOM(0).random(16)
    n, re, im = len(signal), np.zeros(16), np.zeros(16)

    @gust.par_for(n)
    def _(k):
        for t, value in enumerate(signal):
            angle = -2 * np.pi * k * t / n
            re[k] += value * np.cos(angle)
            im[k] += value * np.sin(angle)

    assert_allclose(re + 1j * im, np.fft.fft(signal), atol=1e-13)


def test_heat_flow_on_a_ring():
    u, new, rate = RANDOM(1).random(12), np.zeros(12), 0.1
    n = len(u)

    @gust.par_for(n)
    def _(i):
        left = u[-1] if i == 0 else u[i - 1]
        new[i] = u[i] + rate * (left - 2 * u[i] + u[(i + 1) % n])

    assert_allclose(new, u + rate * (np.roll(u, 1) - 2 * u + np.roll(u, -1)), rtol=1e-14)


def test_a_sparse_product():
    starts, columns, values = np.array([0, 2, 2, 5]), np.array([0, 2, 0, 1, 2]), RANDOM(2).random(5)
    x, y = RANDOM(3).random(3), np.zeros(3)

    @gust.par_for(len(y))
    def _(row):
        y[row] = sum(values[k] * x[columns[k]] for k in range(starts[row], starts[row + 1]))

    dense = np.zeros((3, 3))
    dense[[0, 0, 2, 2, 2], columns] = values
    assert_allclose(y, dense @ x, rtol=1e-14)


def test_the_potential_of_point_masses():
    places, masses, potential = RANDOM(4).random((6, 3)) * 1e11, RANDOM(5).random(6) * 1e30, np.zeros(6)

    @gust.par_for(len(masses))
    def _(i):
        for j in range(len(masses)):
            if i != j:
                offset = [places[i, axis] - places[j, axis] for axis in range(3)]
                potential[i] -= 6.674e-11 * masses[j] / math.sqrt(sum(d * d for d in offset))

    distances = np.linalg.norm(places[:, None] - places, axis=-1) + np.diag([np.inf] * 6)
    assert_allclose(potential, -6.674e-11 * (masses / distances).sum(1), rtol=1e-13)


def test_timestamps_in_nanoseconds():
    times = 1_700_000_000_000_000_000 + np.cumsum(RANDOM(6).integers(1, 10**13, 9))
    middles, hours, gaps = np.zeros(8, int), np.zeros(8, int), np.zeros(8)

    @gust.par_for(8)
    def _(i):
        middles[i] = (times[i] + times[i + 1]) // 2
        hours[i] = times[i] // (3600 * 10**9) % 24
        gaps[i] = (times[i + 1] - times[i]) / 1e9

    assert_array_equal(middles, (times[:-1] + times[1:]) // 2)
    assert_array_equal(hours, times[:-1] // (3600 * 10**9) % 24)
    assert_allclose(gaps, np.diff(times) / 1e9, rtol=1e-15)


def test_a_series_with_factorials():
    @gust.gpu
    def bessel(x):
        total, factorial = 0, 1
        for m in range(18):
            total += (-1) ** m * (x / 2) ** (2 * m) / factorial / factorial
            factorial *= m + 1
        return total

    # From Abramowitz and Stegun, table 9.1.
    assert_allclose(bessel.map(np.array([1.0, 2.0])), [0.765197686557967, 0.223890779141236], rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_an_array_of_integers_drops_the_fraction_of_a_float(device, dtype):
    x = np.array([0.9, 7.5, 254.99])
    out, expected = np.zeros((2, 3, 3), dtype)

    def fill(a, i):
        a[i] = 1e10 * x[i] if dtype is np.int64 else x[i]
        a[i, 1] *= 0.5
        a[i, 2] = 2.5

    gust.par_for(3)(lambda i: fill(out, i))
    for i in range(3):
        fill(expected, i)
    assert out.tolist() == expected.tolist()


def test_a_shared_integer_that_adds_floats_is_a_race(device):
    total, x = np.zeros(1, np.int32), np.full(64, 1.5)
    with pytest.raises((gust.GustWarning, gust.KernelError), match="W020|race"):

        @gust.par_for(64)
        def _(i):
            total[0] += x[i]


def test_records_have_their_fields_by_name(device):
    rows = np.zeros(3, [("id", "u1"), ("time", "f8"), ("ticks", "i2")])
    rows["id"], rows["time"] = [1, 2, 255], [0.25, 0.5, 3.0]

    @gust.par_for(3)
    def _(i):
        rows[i]["ticks"] = int(rows[i].time * 100) + rows[i]["id"]

    assert rows["ticks"].tolist() == [26, 52, 555]


def test_integers_that_take_turns_in_a_loop_do_not_wrap(device):
    out = np.zeros((2, 2), np.int64)

    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a

    @gust.par_for(2)
    def _(i):
        a, b, c = 0, 0, 1
        for _ in range(80 + i):
            a = b
            b = c
            c = a + b
        out[0, i], out[1, i] = a, fibonacci(80 + i)

    assert out.tolist() == [[fibonacci(79), fibonacci(80)], [fibonacci(80), fibonacci(81)]]
