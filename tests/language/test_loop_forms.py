"""`par_for` over ranges and many axes, and its reductions. The reference is the same text as nested loops."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import GpuVec, IVec2, Vec3, f32

rng = np.random.default_rng(0)


def nested(*extent):
    def run(body):
        for index in itertools.product(*(each if isinstance(each, range) else range(each) for each in extent)):
            body(*index)

    return run


def agree(program, *args, rtol=0):
    """`program` takes the decorator first."""
    ours, theirs = (
        program(loop, *(np.copy(a) if isinstance(a, np.ndarray) else a for a in args))
        for loop in (gust.par_for, nested)
    )
    assert_allclose(np.array(ours, float), np.array(theirs, float), rtol=rtol)
    return ours


@pytest.mark.parametrize(
    "axis",
    [
        range(9),
        range(2, 7),
        range(8, 0, -1),
        range(1, 9, 2),
        range(8, -1, -3),
        range(0, 9, 5),
        range(4, 4),
        range(3, 4, 9),
    ],
    ids=str,
)
def test_any_range(device, axis):
    def program(loop, out):
        @loop(axis, range(-2, 1))
        def _(i, j):
            out[i, j + 2] += 10 * i + j + 100

        return out

    agree(program, np.zeros((9, 3), np.int64))


def test_a_range_at_the_ends_of_i32(device):
    axis, out = range(-(2**31), 2**31, 2**32 - 1), np.zeros(2, np.int64)

    @gust.par_for(axis)
    def _(i):
        out[1 if i > 0 else 0] = i * 2

    assert out.tolist() == [2 * i for i in axis]
    with pytest.raises(gust.DeviceLimitError, match="count from zero"):
        gust.par_for(range(2**31, 2**31 + 2))(lambda i: None)


def test_a_sieve_needs_few_translations(device):
    def program(loop, prime):
        for p in range(2, 60):

            @loop(range(p * p, len(prime), p))
            def _(k):
                prime[k] = 0

        return prime

    agree(program, np.ones(3600 if device.kind != "twin" else 400, np.int32))


def test_five_and_eight_axes(device):
    def five(loop, out):
        @loop(2, range(1, 4), 2, range(4, 0, -2), 3)
        def _(a, b, c, d, e):
            out[(((a * 4 + b) * 2 + c) * 5 + d) * 3 + e] = a + 10 * b + 100 * c + 1000 * d + 10000 * e

        return out

    def eight(loop):
        total = 0

        @loop(2, 1, 3, 2, 1, 2, 2, 3)
        def _(a, b, c, d, e, f, g, h):
            nonlocal total
            total += (a + 2 * c + 7 * d + 17 * f + 37 * g + 79 * h + b + e) ** 2

        return total

    agree(five, np.zeros(240))
    agree(eight)


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 257, 5000])
def test_every_operation(device, count):
    def program(loop, x, k):
        total, less, product, low, high, peak = 0.5, 3, 2.0, math.inf, -1, 0.25
        either, both, flag, clean, ones, zeros, odd = False, True, False, True, 0, -1, 5

        @loop(len(x))
        def _(i):
            nonlocal total, less, product, low, high, peak, either, both, flag, clean, ones, zeros, odd
            total = total + x[i] * x[i] - 0.25
            less -= k[i]
            product *= 1 + x[i] / 1000
            low = min(low, x[i])
            high = max(k[i], high)
            if x[i] > peak:
                peak = x[i]
            either = either or x[i] > 0.99
            both = both and x[i] > 0.01
            if k[i] % 100 == 7:
                flag = True
                clean = False
            ones |= k[i] & 0x1F3
            zeros &= k[i] | 0xF0
            odd ^= k[i]

        return total, less, product, low, high, peak, either, both, flag, clean, ones, zeros, odd

    results = agree(program, rng.random(count), rng.integers(0, 2**40, count), rtol=1e-11)
    assert [type(each) for each in results[:2] + results[6:8]] == [float, int, bool, bool]


@pytest.mark.parametrize("shape", [(3, 70), (70, 3), (2, 5, 33), (4, 1, 1)])
def test_every_round_counts_once(device, shape):
    def program(loop, a):
        total = count = 0

        @loop(*a.shape)
        def _(z, y, x):
            nonlocal total, count
            if a[z, y, x] % 5 == 0:
                return
            for k in range(2):
                total += a[z, y, x] * (k + 1)
            count += 1
            a[z, y, x] = 0

        return [total, count, *a.ravel()]

    agree(program, rng.integers(0, 1000, (1,) * (3 - len(shape)) + shape, np.int32))


@pytest.mark.only_on("cpu", "gpu")
def test_a_long_sum_keeps_its_digits_and_its_bits(device):
    x = rng.random((1 << 22) + 3, np.float32)

    def run(data):
        total = count = 0

        @gust.par_for(len(data))
        def _(i):
            nonlocal total, count
            total += data[i]
            count += i

        return total, count

    first = run(x)
    assert first == run(x) == run(GpuVec.from_numpy(x))
    assert first == (pytest.approx(x.sum(dtype=np.float64), rel=2e-7), len(x) * (len(x) - 1) // 2)


def test_vectors(device):
    points = rng.random((100, 3), np.float32)
    vec, centre, low, corner = GpuVec.from_numpy(points, Vec3), Vec3(1), Vec3(9), IVec2(0)

    @gust.par_for(100)
    def _(i):
        nonlocal centre, low, corner
        centre += vec[i]
        low = np.minimum(low, vec[i])
        corner += IVec2(i, 1)

    assert_allclose(centre, 1 + points.sum(0), rtol=1e-5)
    assert_array_equal(low, points.min(0))
    assert (type(centre), corner) == (Vec3, IVec2(4950, 100))


hits = 0


def test_a_global_and_a_variable_that_changes_its_type(device):
    global hits
    hits, x = 0, np.float32([0.5, 2, 3])
    for expected in (5.5, 11):

        @gust.par_for(3)
        def _(i):
            global hits
            hits += x[i]

        assert hits == expected


def test_nan_is_treated_as_by_the_bodys_own_function(device):
    x, python, numpy = np.array([1.0, math.nan, 3.0]), 0.0, 0.0

    @gust.par_for(3)
    def _(i):
        nonlocal python, numpy
        python = max(python, x[i])
        numpy = np.maximum(numpy, x[i])

    assert python == 3 and math.isnan(numpy)


def test_a_failed_loop_leaves_the_variable_alone(device):
    total = 1
    with pytest.raises(gust.KernelError):

        @gust.par_for(4)
        def _(i):
            nonlocal total
            assert i != 2
            total += i

    assert total == 1


def test_a_captured_integer_sizes_a_local_array(device):
    def program(loop, a, width, scale):
        @loop(len(a))
        def _(i):
            double = 2 * width
            row = gust.local_array(f32, double)
            for k in range(double):
                row[k] = a[i] * k
            a[i] = row[double - 1] * scale

        return a

    for width, scale in [(2, 1), (3, 1), (3, 5)]:
        agree(program, np.float32([1, 2]), width, scale)
