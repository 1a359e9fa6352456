"""Ordinary kernels on the CPU device, beside Numba, Taichi and Warp on the same number of threads."""

import importlib
import math
from typing import Literal

import numpy as np

import gust
from benchmarks.harness import Check, Contender, peer, workload
from gust import (
    Buffer2D,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Vec3,
    Vec4,
    f32,
    i32,
    u32,
)

COEFFICIENTS = tuple(1 / (k + 1) for k in range(64))
RATE, VOLATILITY, ROUNDS = 0.02, 0.3, 256


def peers(device, choose, *args, calls=1):
    """Each installed peer, with the kernel that `choose` takes from its module. The last argument is written.

    A module's `prepare` gives a function that runs the kernel, and one that fetches its output.
    """
    for name in ("Numba", "Taichi", "Warp"):
        if peer(name.lower()):
            kernels = importlib.import_module(f"benchmarks.{name.lower()}_kernels")
            kernels.use_threads(device.limits["threads"])
            yield _into(name, args[-1], *kernels.prepare(choose(kernels), *args), calls=calls)


def _uniform(shape, low=0.0, high=1.0, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def _into(name, out, run, fetch=None, *, calls=1):
    """A contender that writes `out`. The output is taken from a cleared array, since contenders share it."""

    def output():
        out.fill(0)
        run()
        return fetch() if fetch else out

    # The targets are set against Numba.
    return Contender(name, run, output, calls=calls, rival=name in ("GUST", "Numba"))


def _spellings(name, target, *spellings):
    """Registers a workload once for each way of writing it. The first goes by the plain name."""

    def register(entries):
        for spelling in spellings:
            label = f"cpu/{name}" if spelling == spellings[0] else f"cpu/{name}-{spelling}"
            workload(label, "cpu", target)(lambda device, scale, s=spelling: entries(device, scale, s))

    return register


@gust.gpu
def saxpy(a: f32, x: f32, y: f32) -> f32:
    return a * x + y


@gust.kernel
def saxpy_kernel(
    id: SV_DispatchThreadID,
    a: f32,
    x: StructuredBuffer[f32],
    y: StructuredBuffer[f32],
    out: RWStructuredBuffer[f32],
) -> None:
    if id.x < len(out):
        out[id.x] = a * x[id.x] + y[id.x]


def saxpy_loop(a, x, y, out):
    @gust.par_for(len(out))
    def _(i: int) -> None:
        out[i] = a * x[i] + y[i]


@_spellings("saxpy", 0.9, "map", "kernel", "par_for")
def saxpy_entries(device, scale, spelling):
    n = max(1, int(2**24 * scale))
    x, y, out = _uniform(n), _uniform(n, seed=1), np.zeros(n, np.float32)
    yield Check(2 * x + y)
    runs = {
        "map": lambda: saxpy.map(2.0, x, y, out=out),
        "kernel": lambda: saxpy_kernel.dispatch(n, 2.0, x, y, out),
        "par_for": lambda: saxpy_loop(2.0, x, y, out),
    }
    yield _into("GUST", out, runs[spelling], calls=10)
    yield from peers(device, lambda kernels: kernels.saxpy, np.float32(2), x, y, out, calls=10)


@gust.kernel
def stencil(id: SV_DispatchThreadID, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    x, y = id.x, id.y
    if 0 < x < a.shape[1] - 1 and 0 < y < a.shape[0] - 1:
        out[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y - 1, x] + a[y + 1, x])


@gust.kernel
def stencil_flat(
    id: SV_DispatchThreadID, n: i32, a: StructuredBuffer[f32], out: RWStructuredBuffer[f32]
) -> None:
    if id.x == 0 or id.y == 0 or id.x == n - 1 or id.y == n - 1:
        return
    i = id.y * n + id.x
    out[i] = 0.2 * (a[i] + a[i - 1] + a[i + 1] + a[i - n] + a[i + n])


@gust.kernel
def stencil_clamped(id: SV_DispatchThreadID, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    x, y = id.x, id.y
    beside = a[y, max(x - 1, 0)] + a[y, min(x + 1, a.shape[1] - 1)]
    out[y, x] = 0.2 * (a[y, x] + beside + a[max(y - 1, 0), x] + a[min(y + 1, a.shape[0] - 1), x])


@gust.kernel
def stencil_linear(id: SV_DispatchThreadID, n: i32, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    y, x = id.x // n, id.x % n
    if 1 <= x <= n - 2 and 1 <= y <= n - 2:
        out[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y - 1, x] + a[y + 1, x])


def stencil_loop(a, out):
    @gust.par_for(a.shape[0] - 2, a.shape[1] - 2)
    def _(y: int, x: int) -> None:
        out[y + 1, x + 1] = 0.2 * (
            a[y + 1, x + 1] + a[y + 1, x] + a[y + 1, x + 2] + a[y, x + 1] + a[y + 2, x + 1]
        )


@_spellings("stencil", 0.9, "2d", "flat", "clamped", "linear", "par_for")
def stencil_entries(device, scale, spelling):
    n = max(3, int(2048 * scale**0.5))
    a, out, inside = _uniform((n, n)), np.zeros((n, n), np.float32), (slice(1, -1),) * 2
    yield Check(0.2 * (a[inside] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]), sample=inside)
    runs = {
        "2d": lambda: stencil.dispatch((n, n), a, out),
        "flat": lambda: stencil_flat.dispatch((n, n), n, a, out),
        "clamped": lambda: stencil_clamped.dispatch((n, n), a, out),
        "linear": lambda: stencil_linear.dispatch(n * n, n, a, out),
        "par_for": lambda: stencil_loop(a, out),
    }
    yield _into("GUST", out, runs[spelling], calls=50)
    yield from peers(device, lambda kernels: kernels.stencil, a, out, calls=50)


@gust.gpu
def polynomial(x: f32) -> f32:
    total = 0.0
    for coefficient in COEFFICIENTS:
        total = total * x + coefficient
    return total


@workload("cpu/polynomial", "cpu", target=0.95)
def polynomial_entries(device, scale):
    x = _uniform(max(1, int(2**22 * scale)))
    out, sample = np.zeros_like(x), slice(None, None, -101)
    yield Check(np.polyval(COEFFICIENTS, x[sample].astype(np.float64)), sample=sample)
    yield _into("GUST", out, lambda: polynomial.map(x, out=out), calls=10)
    yield from peers(device, lambda kernels: kernels.polynomial(COEFFICIENTS), x, out, calls=10)


@gust.gpu
def normal(x: f32) -> f32:
    k = 1 / (1 + 0.2316419 * abs(x))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804 * math.exp(-0.5 * x * x) * series
    return 1 - tail if x > 0 else tail


@gust.gpu
def black_scholes(price: f32, strike: f32, years: f32, rate: f32, volatility: f32) -> f32:
    spread = volatility * math.sqrt(years)
    d = (math.log(price / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    return price * normal(d) - strike * math.exp(-rate * years) * normal(d - spread)


@workload("cpu/black-scholes", "cpu", target=3.0)
def black_scholes_entries(device, scale):
    n, sample = max(1, int(2**22 * scale)), slice(None, None, -1001)
    options = _uniform(n, 5, 30), _uniform(n, 1, 100, seed=1), _uniform(n, 0.25, 10, seed=2)
    price, strike, years = (column[sample].astype(np.float64) for column in options)
    spread, cdf = VOLATILITY * np.sqrt(years), np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)
    d = (np.log(price / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
    yield Check(price * cdf(d) - strike * np.exp(-RATE * years) * cdf(d - spread), atol=1e-4, sample=sample)
    out, market = np.zeros(n, np.float32), (np.float32(RATE), np.float32(VOLATILITY))
    yield _into("GUST", out, lambda: black_scholes.map(*options, RATE, VOLATILITY, out=out), calls=3)
    yield from peers(device, lambda kernels: kernels.black_scholes, *options, *market, out, calls=3)


@gust.kernel
def mandelbrot(id: SV_DispatchThreadID, step: f32, rounds: i32, counts: RWBuffer2D[i32]) -> None:
    cx, cy = id.x * step - 2.0, id.y * step - 1.5
    x, y, count = 0.0, 0.0, 0
    while count < rounds and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        count += 1
    counts[id.y, id.x] = count


@gust.gpu
def escape_time(cx: f32, cy: f32) -> i32:
    x, y = 0.0, 0.0
    for count in range(ROUNDS):
        if x * x + y * y > 4.0:
            return count
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
    return ROUNDS


@_spellings("mandelbrot", 4.0, "kernel", "map")
def mandelbrot_entries(device, scale, spelling):
    n = max(1, int(1024 * scale**0.5))
    step, counts, sample = np.float32(3 / n), np.zeros((n, n), np.int32), (slice(None, None, -7),) * 2
    rows, columns = np.mgrid[:n, :n].astype(np.float32) * step
    cx, cy = columns - np.float32(2), rows - np.float32(1.5)
    c = cx[sample] + 1j * cy[sample].astype(np.float64)
    z, expected = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(ROUNDS):
        inside = abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        expected += inside
    # Near the set's edge, rounding decides when a point escapes.
    yield Check(expected, outliers=0.01, sample=sample)
    runs = {
        "kernel": lambda: mandelbrot.dispatch((n, n), float(step), ROUNDS, counts),
        "map": lambda: escape_time.map(cx, cy, out=counts),
    }
    yield _into("GUST", counts, runs[spelling])
    yield from peers(device, lambda kernels: kernels.mandelbrot, step, ROUNDS, device.limits["threads"], counts)


@gust.kernel
def attract(id: SV_DispatchThreadID, bodies: StructuredBuffer[Vec4], out: RWStructuredBuffer[Vec3]) -> None:
    own, total = bodies[id.x].xyz, Vec3(0.0, 0.0, 0.0)
    for body in bodies:
        offset = body.xyz - own
        inverse = gust.rsqrt(gust.dot(offset, offset) + 0.01)
        total += offset * (body.w * inverse * inverse * inverse)
    out[id.x] = total


@workload("cpu/n-body", "cpu")
def n_body_entries(device, scale):
    n, sample = max(1, int(8192 * scale**0.5)), slice(None, None, -97)
    bodies, out = _uniform((n, 4)), np.zeros((n, 3), np.float32)
    offsets = bodies[:, :3].astype(np.float64) - bodies[sample, None, :3]
    pulls = bodies[:, 3] * ((offsets**2).sum(axis=2) + 0.01) ** -1.5
    yield Check((offsets * pulls[..., None]).sum(axis=1), rtol=1e-3, atol=1e-5 * n, sample=sample)
    yield _into("GUST", out, lambda: attract.dispatch(n, bodies, out))
    columns = np.ascontiguousarray(bodies.T)
    yield from peers(device, lambda kernels: kernels.attract, *columns, out)


@gust.kernel(independent=("bins",))
def histogram(id: SV_DispatchThreadID, keys: StructuredBuffer[i32], bins: RWStructuredBuffer[u32]) -> None:
    gust.atomic_add(bins, keys[id.x], 1)


@workload("cpu/histogram", "cpu")
def histogram_entries(device, scale):
    keys = np.random.default_rng(0).integers(0, 256, max(1, int(2**24 * scale)), dtype=np.int32)
    bins = np.zeros(256, np.uint32)
    yield Check(np.bincount(keys, minlength=256), rtol=0)
    yield _into("GUST", bins, lambda: histogram.dispatch(len(keys), keys, bins), calls=3)
    yield from peers(device, lambda kernels: kernels.histogram, keys, device.limits["threads"], bins, calls=3)


@gust.gpu
def grey(rgb: gust.Array[gust.u8, Literal[3]]) -> gust.u8:
    return (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]) >> 8


@_spellings("grey", 1.0, "par_for", "map")
def rgb_to_grey(device, scale, spelling):
    photo = np.random.default_rng(0).integers(0, 256, (max(1, int(1080 * scale)), 1920, 3), np.uint8)
    out = np.zeros(photo.shape[:2], np.uint8)
    yield Check(photo @ np.int32([77, 150, 29]) >> 8, rtol=0)

    def loop():
        @gust.par_for(*out.shape)
        def _(y, x):
            out[y, x] = (77 * photo[y, x, 0] + 150 * photo[y, x, 1] + 29 * photo[y, x, 2]) >> 8

    yield _into("GUST", out, loop if spelling == "par_for" else lambda: grey.map(photo, out=out), calls=20)
    if peer("numba"):
        kernels = importlib.import_module("benchmarks.numba_kernels")
        kernels.use_threads(device.limits["threads"])
        yield _into("Numba", out, *kernels.prepare(kernels.grey, photo, out), calls=20)
