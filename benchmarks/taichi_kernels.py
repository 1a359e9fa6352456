"""The CPU workloads in Taichi, with fast maths and float32, on fields, which are faster than NumPy arrays."""

from functools import cache, partial

import numpy as np
import taichi as ti

Field = ti.template()
_TYPES = {"float32": ti.f32, "int32": ti.i32, "uint32": ti.u32}


@cache
def use_threads(threads):
    ti.init(ti.cpu, cpu_max_num_threads=threads, fast_math=True, offline_cache=False, unrolling_limit=0)


def _field(array):
    field = ti.field(_TYPES[array.dtype.name], array.shape)
    field.from_numpy(array)
    return field


def prepare(kernel, *args):
    held = [_field(value) if isinstance(value, np.ndarray) else value for value in args]
    return partial(kernel, *held), held[-1].to_numpy


@ti.kernel
def saxpy(a: ti.f32, x: Field, y: Field, out: Field):
    for i in range(out.shape[0]):
        out[i] = a * x[i] + y[i]


@ti.kernel
def stencil(a: Field, out: Field):
    # A serial loop over each row is twice as fast as `ti.ndrange`.
    for y in range(1, a.shape[0] - 1):
        for x in range(1, a.shape[1] - 1):
            out[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y - 1, x] + a[y + 1, x])


def polynomial(coefficients):
    @ti.kernel
    def evaluate(x: Field, out: Field):
        for i in range(out.shape[0]):
            value, total = x[i], 0.0
            for coefficient in ti.static(coefficients):
                total = total * value + coefficient
            out[i] = total

    return evaluate


@ti.func
def _normal(x):
    k = 1 / (1 + 0.2316419 * abs(x))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804 * ti.exp(-0.5 * x * x) * series
    return ti.select(x > 0, 1 - tail, tail)


@ti.kernel
def black_scholes(price: Field, strike: Field, years: Field, rate: ti.f32, volatility: ti.f32, out: Field):
    for i in range(out.shape[0]):
        spread = volatility * ti.sqrt(years[i])
        d = (ti.log(price[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
        out[i] = price[i] * _normal(d) - strike[i] * ti.exp(-rate * years[i]) * _normal(d - spread)


@ti.kernel
def mandelbrot(step: ti.f32, rounds: ti.i32, threads: ti.i32, counts: Field):
    for row, column in counts:
        cx, cy = column * step - 2, row * step - 1.5
        x, y, count = 0.0, 0.0, 0
        while count < rounds and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            count += 1
        counts[row, column] = count


@ti.kernel
def attract(xs: Field, ys: Field, zs: Field, masses: Field, out: Field):
    for i in range(out.shape[0]):
        own, total = ti.Vector([xs[i], ys[i], zs[i]]), ti.Vector([0.0, 0.0, 0.0])
        for j in range(masses.shape[0]):
            offset = ti.Vector([xs[j], ys[j], zs[j]]) - own
            inverse = ti.rsqrt(offset.dot(offset) + 0.01)
            total += offset * (masses[j] * inverse * inverse * inverse)
        out[i, 0], out[i, 1], out[i, 2] = total.x, total.y, total.z


@cache
def _private_bins(threads, count):
    return ti.field(ti.u32, (threads, count))


@ti.kernel
def _count(keys: Field, own: Field, bins: Field):
    share = (keys.shape[0] + own.shape[0] - 1) // own.shape[0]
    own.fill(0)
    ti.loop_config(block_dim=1)
    for thread in range(own.shape[0]):
        for i in range(thread * share, min((thread + 1) * share, keys.shape[0])):
            own[thread, keys[i]] = own[thread, keys[i]] + ti.u32(1)
    for k in bins:
        bins[k] = ti.u32(0)
        for thread in range(own.shape[0]):
            bins[k] = bins[k] + own[thread, k]


def histogram(keys, threads, bins):
    """Each thread counts for itself, which spares the atomics."""
    _count(keys, _private_bins(threads, bins.shape[0]), bins)
