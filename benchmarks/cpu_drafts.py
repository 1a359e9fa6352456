"""Programs with no annotations: reductions in `par_for`, and sequential functions under `run`."""

import math
from functools import partial

import numpy as np

import gust
import gust_algo
from benchmarks.harness import Check, Contender, peer, workload


def total(x):
    found = 0.0

    @gust.par_for(len(x))
    def _(i):
        nonlocal found
        found += x[i]

    return found


def residual(u, f):
    worst = 0.0

    @gust.par_for(range(1, len(u) - 1), range(1, len(u) - 1))
    def _(i, j):
        nonlocal worst
        worst = max(worst, abs(u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j] - f[i, j]))

    return worst


def energy(x, y):
    found = 0.0

    @gust.par_for(len(x))
    def _(i):
        nonlocal found
        for j in range(i):
            found += 1 / math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)

    return found


def smoothed(x, out):
    level = 0.0
    for i in range(len(x)):
        level += 0.1 * (x[i] - level)
        out[i] = level
    return level


def edit_distance(a, b, row):
    for j in range(len(row)):
        row[j] = j
    for i in range(len(a)):
        corner, row[0] = row[0], i + 1
        for j in range(len(b)):
            best = min(row[j] + 1, row[j + 1] + 1, corner + (a[i] != b[j]))
            corner, row[j + 1] = row[j + 1], best
    return row[len(b)]


def insertion_sort(source, a):
    swaps = 0
    for i in range(len(a)):
        a[i] = source[i]
        while i > 0 and a[i - 1] > a[i]:
            a[i - 1], a[i] = a[i], a[i - 1]
            i, swaps = i - 1, swaps + 1
    return swaps


def _returning(name, function, *args):
    return Contender(name, run := partial(function, *args), run)


def _reduction(device, function, expected, *args):
    yield Check(expected, 1e-5)
    yield _returning("GUST", function, *args)
    if peer("numba"):
        from benchmarks import numba_kernels

        numba_kernels.use_threads(device.limits["threads"])
        yield _returning("Numba", getattr(numba_kernels, function.__name__), *args)


def _sequential(function, expected, *args):
    yield Check(expected, 1e-12)
    yield _returning("GUST", gust.gpu(function).run, *args)
    if numba := peer("numba"):
        yield _returning("Numba", numba.njit(function, error_model="numpy"), *args)


def _random(shape, dtype=np.float64):
    return np.random.default_rng(0).random(shape, dtype)


@workload("cpu/reduce/sum", "cpu", 1.0)
def _sum(device, scale):
    x = _random(max(1, round(2**24 * scale)))
    yield from _reduction(device, total, x.sum(), x)


@workload("cpu/reduce/residual", "cpu", 1.0)
def _residual(device, scale):
    u, f = _random((2, *[max(3, round(2048 * math.sqrt(scale)))] * 2))
    errors = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1] - f[1:-1, 1:-1]
    yield from _reduction(device, residual, np.abs(errors).max(), u, f)


@workload("cpu/reduce/energy", "cpu", 1.0)
def _energy(device, scale):
    x, y = _random((2, max(2, round(4096 * math.sqrt(scale)))))
    expected = sum((1 / np.hypot(x[i] - x[:i], y[i] - y[:i])).sum() for i in range(len(x)))
    yield from _reduction(device, energy, expected, x, y)


@workload("cpu/run/filter", "cpu", 0.9)
def _filter(device, scale):
    x = _random(max(400, round(2**22 * scale)))
    # The start has died away long before the end.
    yield from _sequential(smoothed, smoothed(x[-400:], np.empty(400)), x, np.empty_like(x))


@workload("cpu/run/edit-distance", "cpu", 0.9)
def _edit_distance(device, scale):
    a = np.random.default_rng(0).integers(0, 4, max(8, round(2000 * math.sqrt(scale))))
    b = np.delete(a, np.s_[::7])
    yield from _sequential(edit_distance, len(a) - len(b), a, b, np.zeros(len(b) + 1, int))


@workload("cpu/run/edit-distance-unrelated", "cpu", 0.9)
def _unrelated(device, scale):
    """Numba turns `min` into branches, which pay only where the processor can predict them."""
    a, b = np.random.default_rng(0).integers(0, 4, (2, max(8, round(2000 * math.sqrt(scale)))))
    row = steps = np.arange(len(b) + 1)
    for i, letter in enumerate(a, 1):
        row = np.r_[i, np.minimum(row[1:] + 1, row[:-1] + (b != letter))]
        row = np.minimum.accumulate(row - steps) + steps
    yield from _sequential(edit_distance, row[-1], a, b, np.zeros(len(b) + 1, int))


@workload("cpu/run/insertion-sort", "cpu", 0.9)
def _insertion_sort(device, scale):
    x = _random(max(2, round(4000 * math.sqrt(scale))))
    yield from _sequential(insertion_sort, np.triu(x[:, None] > x).sum(), x, np.empty_like(x))


@workload("gpu/reduce/par_for", "gpu", cuda_target=0.85)
def _sum_on_a_gpu(device, scale):
    x = _random(max(1, round(2**26 * scale)), np.float32)
    vec = gust.GpuVec.from_numpy(x)
    yield Check(x.sum(dtype=np.float64), 1e-5)
    for name, function in (("GUST", total), ("gust_algo.sum", gust_algo.sum)):
        yield Contender(name, run := partial(function, vec), run, calls=20)
