"""Twelve everyday kernels, each beside the same text in CUDA C (everyday.cu). None is tuned."""

import math
from functools import cache
from pathlib import Path

import numpy as np

import gust
from benchmarks import cuda
from benchmarks.harness import Check, Contender, workload
from gust import (
    Buffer2D,
    GpuVec,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Vec3,
    f32,
    f64,
    i32,
    u32,
)

Ints, Floats = StructuredBuffer[i32], StructuredBuffer[f32]
IntsOut, FloatsOut = RWStructuredBuffer[i32], RWStructuredBuffer[f32]
_CALLS = 100
# The references of the slower workloads cover every 997th element.
_SOME = slice(None, None, 997)


@cache
def _module():
    return cuda.cupy().RawModule(code=Path(__file__).with_name("everyday.cu").read_text())


def _everyday(function):
    return workload(f"gpu/everyday/{function.__name__.removeprefix('_')}", "gpu", 0.8, 0.85)(function)


def _contenders(device, kernel, extent, scalars, arrays, *, lengths=(), elements=None):
    """The last array is the output. CUDA C takes the extent and `lengths` before the other arguments."""
    elements = elements or {}
    ours = [GpuVec.from_numpy(array, elements.get(k)) for k, array in enumerate(arrays)]
    run = lambda: kernel.dispatch(extent, *(each.item() for each in scalars), *ours)  # noqa: E731
    yield Contender("GUST", run, ours[-1].to_numpy, device.synchronize, _CALLS)
    if cupy := cuda.cupy():
        sizes, block = (extent, (32, 8)) if isinstance(extent, tuple) else ((extent,), (256,))
        grid = tuple(-(-size // threads) for size, threads in zip(sizes, block, strict=True))
        theirs, function = [cupy.asarray(array) for array in arrays], _module().get_function(kernel.__name__)
        arguments = (*map(np.int32, (*sizes, *lengths)), *scalars, *theirs)
        yield cuda.with_cupy("CUDA C", lambda: function(grid, block, arguments), theirs[-1], calls=_CALLS)


def _start(size, scale):
    return np.random.default_rng(0), max(16, round(size * scale))


@gust.kernel(independent=True)
def sparse_rows(
    id: SV_DispatchThreadID, starts: Ints, columns: Ints, values: Floats, x: Floats, out: FloatsOut
) -> None:
    total = 0.0
    for k in range(starts[id.x], starts[id.x + 1]):
        total += values[k] * x[columns[k]]
    out[id.x] = total


@_everyday
def _sparse(device, scale):
    random, n = _start(1 << 21, scale)
    counts = random.integers(1, 24, n)
    starts, rows = np.r_[0, counts.cumsum()].astype(np.int32), np.repeat(np.arange(n), counts)
    columns = ((rows + random.integers(-500, 500, len(rows))) % n).astype(np.int32)
    values, x = random.random(len(rows), np.float32), random.random(n, np.float32)
    yield Check(np.bincount(rows, values * x[columns]))
    yield from _contenders(device, sparse_rows, n, (), [starts, columns, values, x, np.zeros_like(x)])


@gust.kernel(independent="values")
def gather(id: SV_DispatchThreadID, indices: Ints, values: Floats, out: FloatsOut) -> None:
    out[id.x] = values[indices[id.x]]


@_everyday
def _gather(device, scale):
    random, n = _start(1 << 24, scale)
    indices, values = random.integers(0, n // 4, n, np.int32), random.random(n // 4, np.float32)
    yield Check(values[indices], rtol=0)
    yield from _contenders(device, gather, n, (), [indices, values, np.zeros(n, np.float32)])


@gust.kernel(independent="out")
def scatter_add(id: SV_DispatchThreadID, indices: Ints, values: Floats, out: FloatsOut) -> None:
    gust.atomic_add(out, indices[id.x], values[id.x])


@_everyday
def _scatter(device, scale):
    random, n = _start(1 << 24, scale)
    indices, values = random.integers(0, n // 16, n, np.int32), random.random(n, np.float32)
    yield Check(np.bincount(indices, values, n // 16))
    yield from _contenders(device, scatter_add, n, (), [indices, values, np.zeros(n // 16, np.float32)])


@gust.kernel
def convolve(
    id: SV_DispatchThreadID, size: i32, image: Buffer2D[f32], weights: Buffer2D[f32], out: RWBuffer2D[f32]
) -> None:
    total = 0.0
    for dy in range(size):
        for dx in range(size):
            total += image[id.y + dy, id.x + dx] * weights[dy, dx]
    out[id.y, id.x] = total


@_everyday
def _convolution(device, scale):
    (random, n), size = _start(4096, scale**0.5), 9
    image, weights = random.random((n + size - 1,) * 2, np.float32), random.random((size, size), np.float32)
    sample = (slice(None, None, 13),) * 2
    windows = np.lib.stride_tricks.sliding_window_view(image, (size, size))[sample]
    yield Check(np.einsum("yxij,ij->yx", windows, weights.astype(np.float64)), sample=sample)
    arrays = [image, weights, np.zeros((n, n), np.float32)]
    yield from _contenders(device, convolve, (n, n), [np.int32(size)], arrays)


@gust.kernel(independent="table")
def search(id: SV_DispatchThreadID, table: Floats, keys: Floats, out: IntsOut) -> None:
    low, high = 0, len(table)
    key = keys[id.x]
    while low < high:
        middle = (low + high) // 2
        if table[middle] < key:
            low = middle + 1
        else:
            high = middle
    out[id.x] = low


@_everyday
def _search(device, scale):
    random, n = _start(1 << 23, scale)
    table, keys = np.sort(random.random(n // 8, np.float32)), random.random(n, np.float32)
    yield Check(np.searchsorted(table, keys[_SOME]), rtol=0, sample=_SOME)
    yield from _contenders(device, search, n, (), [table, keys, np.zeros(n, np.int32)], lengths=[len(table)])


@gust.kernel
def hash_keys(
    id: SV_DispatchThreadID, buckets: u32, keys: StructuredBuffer[u32], out: RWStructuredBuffer[u32]
) -> None:
    h = keys[id.x]
    for step in range(16):
        h = (h ^ (h >> 16)) * 0x85EBCA6B
        h = (h ^ (h >> 13)) * 0xC2B2AE35 + u32(step)
    out[id.x] = h % buckets


@_everyday
def _hashing(device, scale):
    random, n = _start(1 << 25, scale)
    keys, buckets = random.integers(0, 1 << 32, n, np.uint32), np.uint32(1_000_003)
    h = keys[_SOME]
    for step in range(16):
        h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
        h = (h ^ (h >> 13)) * np.uint32(0xC2B2AE35) + np.uint32(step)
    yield Check(h % buckets, rtol=0, sample=_SOME)
    yield from _contenders(device, hash_keys, n, [buckets], [keys, np.zeros_like(keys)])


@gust.kernel
def digit_sums(id: SV_DispatchThreadID, base: i32, numbers: Ints, out: IntsOut) -> None:
    rest, total = numbers[id.x], 0
    while rest > 0:
        total += rest % base
        rest //= base
    out[id.x] = total


@_everyday
def _division(device, scale):
    random, n = _start(1 << 24, scale)
    numbers = random.integers(0, 1 << 31, n, np.int32)
    yield Check(sum(numbers[_SOME] // 7**k % 7 for k in range(12)), rtol=0, sample=_SOME)
    yield from _contenders(device, digit_sums, n, [np.int32(7)], [numbers, np.zeros_like(numbers)])


@gust.kernel
def waves(id: SV_DispatchThreadID, count: i32, times: Floats, out: FloatsOut) -> None:
    t, total = times[id.x], 0.0
    for k in range(1, count):
        total += math.sin(k * t) * math.cos(t + k)
    out[id.x] = total


@_everyday
def _trigonometry(device, scale):
    random, n = _start(1 << 22, scale)
    times, k = random.random(n, np.float32) * 6, np.arange(1.0, 33.0)[:, None]
    yield Check((np.sin(k * times[_SOME]) * np.cos(times[_SOME] + k)).sum(0), atol=2e-4, sample=_SOME)
    yield from _contenders(device, waves, n, [np.int32(33)], [times, np.zeros_like(times)])


@gust.kernel(independent="points")
def normals(
    id: SV_DispatchThreadID,
    corners: Buffer2D[i32],
    points: StructuredBuffer[Vec3],
    out: RWStructuredBuffer[Vec3],
) -> None:
    a, b, c = points[corners[id.x, 0]], points[corners[id.x, 1]], points[corners[id.x, 2]]
    out[id.x] = gust.normalize(gust.cross(b - a, c - a))


@_everyday
def _vec3(device, scale):
    random, n = _start(1 << 23, scale)
    points = random.random((n // 2, 3), np.float32)
    corners = ((np.arange(n)[:, None] // 2 + random.integers(1, 3, (n, 3)).cumsum(1)) % len(points)).astype(
        np.int32
    )
    a, b, c = points[corners[_SOME].T].astype(np.float64)
    crossed = np.cross(b - a, c - a)
    yield Check(crossed / np.linalg.norm(crossed, axis=1, keepdims=True), atol=1e-3, sample=_SOME)
    arrays = [corners, points, np.zeros((n, 3), np.float32)]
    yield from _contenders(device, normals, n, (), arrays, elements={1: Vec3, 2: Vec3})


@gust.kernel(requires="f64")
def diffuse(id: SV_DispatchThreadID, heat: Buffer2D[f64], out: RWBuffer2D[f64]) -> None:
    x, y = id.x, id.y
    if 0 < x < heat.shape[1] - 1 and 0 < y < heat.shape[0] - 1:
        around = heat[y - 1, x] + heat[y + 1, x]
        around += heat[y, x - 1] + heat[y, x + 1]
        out[y, x] = 0.6 * heat[y, x] + 0.1 * around


@_everyday
def _f64_stencil(device, scale):
    random, n = _start(4096, scale**0.5)
    heat = random.random((n, n))
    around = heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]
    yield Check(np.pad(0.6 * heat[1:-1, 1:-1] + 0.1 * around, 1), rtol=1e-14)
    yield from _contenders(device, diffuse, (n, n), (), [heat, np.zeros_like(heat)], elements={0: f64, 1: f64})


@gust.kernel(requires=("f64", "i64"))
def softplus(id: SV_DispatchThreadID, values: StructuredBuffer[f64], out: RWStructuredBuffer[f64]) -> None:
    out[id.x] = math.log(1.0 + math.exp(values[id.x]))


@_everyday
def _f64_functions(device, scale):
    random, n = _start(1 << 24, scale)
    values = random.normal(0, 2, n)
    yield Check(np.log(1 + np.exp(values[_SOME])), rtol=1e-14, atol=1e-15, sample=_SOME)
    yield from _contenders(device, softplus, n, (), [values, np.zeros_like(values)], elements={0: f64, 1: f64})


@gust.kernel
def nearest(id: SV_DispatchThreadID, points: Buffer2D[f32], centres: Buffer2D[f32], out: IntsOut) -> None:
    least, best = 1e30, 0
    for c in range(centres.shape[0]):
        distance = 0.0
        for axis in range(centres.shape[1]):
            d = points[axis, id.x] - centres[c, axis]
            distance += d * d
        if distance < least:
            least, best = distance, c
    out[id.x] = best


@_everyday
def _nearest_centre(device, scale):
    random, n = _start(1 << 20, scale)
    points, centres = random.random((16, n), np.float32), random.random((64, 16), np.float32)
    distances = ((points[:, _SOME] - centres[:, :, None].astype(np.float64)) ** 2).sum(1)
    # Rounding may break a near tie the other way.
    yield Check(distances.argmin(0), rtol=0, outliers=0.002, sample=_SOME)
    yield from _contenders(
        device, nearest, n, (), [points, centres, np.zeros(n, np.int32)], lengths=centres.shape
    )
