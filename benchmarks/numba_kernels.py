"""The CPU workloads in Numba, each in its fastest form: parallel, with fast maths and float32 throughout."""

import math
from functools import partial

import numba
import numpy as np
from numba import float32 as f32
from numba import int32 as i32
from numba import prange

compiled = numba.njit(parallel=True, fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, error_model="numpy", inline="always")
use_threads = numba.set_num_threads


def prepare(kernel, *args):
    return partial(kernel, *args), args[-1].view


@compiled
def saxpy(a, x, y, out):
    for i in prange(len(out)):
        out[i] = a * x[i] + y[i]


@compiled
def stencil(a, out):
    for y in prange(1, a.shape[0] - 1):
        above, row, below, target = a[y - 1], a[y], a[y + 1], out[y]
        # Indices that cannot be negative spare Numba's wraparound.
        for x in range(a.shape[1] - 2):
            target[x + 1] = f32(0.2) * (row[x + 1] + row[x] + row[x + 2] + above[x + 1] + below[x + 1])


def polynomial(coefficients):
    """The steps are written out, since Numba vectorises nothing around an inner loop and is 16 times slower."""
    total = "f32(0)"
    for coefficient in coefficients:
        total = f"({total} * value + f32({coefficient!r}))"
    scope = {"f32": f32, "prange": prange}
    exec(f"def evaluate(x, out):\n for i in prange(len(out)):\n  value = x[i]\n  out[i] = {total}", scope)
    return compiled(scope["evaluate"])


@inlined
def _normal(x):
    k = f32(1) / (f32(1) + f32(0.2316419) * abs(x))
    series = f32(1.781477937) + k * (f32(-1.821255978) + k * f32(1.330274429))
    series = k * (f32(0.31938153) + k * (f32(-0.356563782) + k * series))
    tail = f32(0.3989422804) * math.exp(f32(-0.5) * x * x) * series
    return f32(1) - tail if x > 0 else tail


@compiled
def black_scholes(price, strike, years, rate, volatility, out):
    for i in prange(len(out)):
        spread = volatility * math.sqrt(years[i])
        drift = (rate + f32(0.5) * volatility * volatility) * years[i]
        d = (math.log(price[i] / strike[i]) + drift) / spread
        out[i] = price[i] * _normal(d) - strike[i] * math.exp(-rate * years[i]) * _normal(d - spread)


@compiled
def mandelbrot(step, rounds, threads, counts):
    # Rows are dealt out in turn, which balances the threads.
    for thread in prange(threads):
        for row in range(thread, counts.shape[0], threads):
            for column in range(counts.shape[1]):
                cx, cy = f32(column) * step - f32(2), f32(row) * step - f32(1.5)
                x, y, count = f32(0), f32(0), i32(0)
                while count < rounds and x * x + y * y <= f32(4):
                    x, y = x * x - y * y + cx, f32(2) * x * y + cy
                    count += 1
                counts[row, column] = count


@compiled
def attract(xs, ys, zs, masses, out):
    """One array a component, so that the inner loop is vectorised."""
    for i in prange(len(out)):
        ax = ay = az = f32(0)
        for j in range(len(masses)):
            dx, dy, dz = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
            inverse = f32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
            pull = masses[j] * inverse * inverse * inverse
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@compiled
def histogram(keys, threads, bins):
    """Numba has no atomics on the CPU, so each thread counts for itself."""
    own = np.zeros((threads, len(bins)), np.uint32)
    for thread in prange(threads):
        counts = own[thread]
        for key in keys[len(keys) * thread // threads : len(keys) * (thread + 1) // threads]:
            counts[np.uint32(key)] += np.uint32(1)
    for thread in range(threads):
        for k in range(len(bins)):
            bins[k] += own[thread, k]


@compiled
def total(x):
    found = 0.0
    for i in prange(len(x)):
        found += x[i]
    return found


@compiled
def residual(u, f):
    worst = 0.0
    for i in prange(1, len(u) - 1):
        for j in range(1, len(u) - 1):
            error = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j] - f[i, j]
            worst = max(worst, abs(error))
    return worst


@compiled
def energy(x, y):
    found = 0.0
    for i in prange(len(x)):
        for j in range(i):
            found += 1 / math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
    return found


@compiled
def grey(photo, out):
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = (77 * i32(photo[y, x, 0]) + 150 * i32(photo[y, x, 1]) + 29 * i32(photo[y, x, 2])) >> 8
