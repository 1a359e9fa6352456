"""The CPU workloads in Warp, with fast maths and no adjoints. Warp runs a CPU launch on one thread."""

import numpy as np
import warp as wp

wp.config.log_level = wp.LOG_ERROR
wp.set_module_options({"fast_math": True, "enable_backward": False, "max_unroll": 64})
Floats, Grid = wp.array(dtype=float), wp.array2d(dtype=float)


def use_threads(threads):
    """It has no such setting."""


def prepare(kernel, *args):
    """A recorded launch, on the NumPy arrays themselves."""
    shapes = {stencil: len(args[-1]) - 2, mandelbrot: args[-1].shape, histogram: np.size(args[0])}
    launch = wp.launch(kernel, shapes.get(kernel, len(args[-1])), args, device="cpu", record_cmd=True)
    return launch.launch, args[-1].view


@wp.kernel
def saxpy(a: float, x: Floats, y: Floats, out: Floats):
    i = wp.tid()
    out[i] = a * x[i] + y[i]


@wp.kernel
def stencil(a: Grid, out: Grid):
    y = wp.tid() + 1
    for x in range(1, a.shape[1] - 1):
        out[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y - 1, x] + a[y + 1, x])


def polynomial(coefficients):
    @wp.kernel
    def evaluate(x: Floats, out: Floats):
        i = wp.tid()
        value, total = x[i], 0.0
        for k in range(wp.static(len(coefficients))):
            total = total * value + wp.static(coefficients[k])
        out[i] = total

    return evaluate


@wp.func
def _normal(x: float):
    k = 1.0 / (1.0 + 0.2316419 * wp.abs(x))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804 * wp.exp(-0.5 * x * x) * series
    return wp.where(x > 0.0, 1.0 - tail, tail)


@wp.kernel
def black_scholes(price: Floats, strike: Floats, years: Floats, rate: float, volatility: float, out: Floats):
    i = wp.tid()
    spread = volatility * wp.sqrt(years[i])
    d = (wp.log(price[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
    out[i] = price[i] * _normal(d) - strike[i] * wp.exp(-rate * years[i]) * _normal(d - spread)


@wp.kernel
def mandelbrot(step: float, rounds: int, threads: int, counts: wp.array2d(dtype=int)):
    row, column = wp.tid()
    cx, cy = float(column) * step - 2.0, float(row) * step - 1.5
    # Only a constructor makes a variable that a loop may change.
    x, y, count = float(0), float(0), int(0)  # noqa: UP018, RUF046
    while count < rounds and x * x + y * y <= 4.0:
        real = x * x - y * y + cx
        y = 2.0 * x * y + cy
        x = real
        count += 1
    counts[row, column] = count


@wp.kernel
def attract(xs: Floats, ys: Floats, zs: Floats, masses: Floats, out: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    own, total = wp.vec3(xs[i], ys[i], zs[i]), wp.vec3()
    for j in range(masses.shape[0]):
        offset = wp.vec3(xs[j], ys[j], zs[j]) - own
        inverse = 1.0 / wp.sqrt(wp.dot(offset, offset) + 0.01)
        total += offset * (masses[j] * inverse * inverse * inverse)
    out[i] = total


@wp.kernel
def histogram(keys: wp.array(dtype=int), threads: int, bins: wp.array(dtype=wp.uint32)):
    wp.atomic_add(bins, keys[wp.tid()], wp.uint32(1))
