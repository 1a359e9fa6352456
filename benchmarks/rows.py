"""Plain kernels with a loop over a row in each invocation, beside Numba on one thread, and beside PyTorch."""

import math
from functools import partial
from pathlib import Path

import numpy as np

import gust
from benchmarks import cuda
from benchmarks.harness import Check, Contender, peer, workload

rng = np.random.default_rng(0)
f32 = np.float32


def matrix_vector(i, a, x, y):
    total = f32(0)
    for j in range(a.shape[1]):
        total += a[i, j] * x[j]
    y[i] = total


def softmax(i, a, y):
    largest = a[i, 0]
    for j in range(a.shape[1]):
        largest = max(largest, a[i, j])
    total = f32(0)
    for j in range(a.shape[1]):
        y[i, j] = math.exp(a[i, j] - largest)
        total += y[i, j]
    for j in range(a.shape[1]):
        y[i, j] /= total


def layer_norm(i, a, gain, y):
    n, mean, variance = a.shape[1], f32(0), f32(0)
    for j in range(n):
        mean += a[i, j]
    mean /= f32(n)
    for j in range(n):
        variance += (a[i, j] - mean) ** 2
    scale = f32(1) / math.sqrt(variance / f32(n) + f32(1e-5))
    for j in range(n):
        y[i, j] = (a[i, j] - mean) * scale * gain[j]


def sparse(i, starts, columns, values, x, y):
    total = f32(0)
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * x[columns[k]]
    y[i] = total


def nearest_centre(i, points, centres, y):
    least, best = f32(math.inf), 0
    for c in range(centres.shape[0]):
        distance = f32(0)
        for k in range(centres.shape[1]):
            distance += (points[i, k] - centres[c, k]) ** 2
        if distance < least:
            least, best = distance, c
    y[i] = best


def triangular_solve(i, lower, b, y):
    for r in range(lower.shape[0]):
        rest = b[i, r]
        for c in range(r):
            rest -= lower[r, c] * y[i, c]
        y[i, r] = rest / lower[r, r]


def _random(*shape):
    return rng.random(shape, f32)


def _dense(function, count, width=1024):
    a, x = _random(max(1, count // width), width), _random(width)
    wide = a.astype(np.float64)
    if function is matrix_vector:
        return (a, x), wide @ x
    if function is softmax:
        return (a,), np.exp(wide) / np.exp(wide).sum(1, keepdims=True)
    return (a, x), (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5) * x


def _sparse(length, count):
    """With no length, the rows' lengths follow a power law."""
    rows = max(1, count // (length or 16))
    lengths = np.full(rows, length) if length else np.minimum(3 * rng.pareto(1.1, rows) + 1, 10_000).astype(int)
    starts, owners = np.r_[0, lengths.cumsum()].astype(np.int32), np.repeat(np.arange(rows), lengths)
    columns = ((owners + rng.integers(0, 4096, len(owners))) % rows).astype(np.int32)
    values, x = _random(len(owners)), _random(rows)
    return (starts, columns, values, x), np.bincount(owners, values * x[columns])


def _nearest(axes, count):
    points, centres = _random(max(1, count // (4 * axes)), axes), _random(16, axes)
    return (points, centres), np.argmin([((points - each) ** 2).sum(1) for each in centres], 0).astype(np.int32)


def _triangular(count):
    lower, b = np.tril(_random(128, 128)) / 64 + np.eye(128, dtype=f32), _random(max(1, count // 2048), 128)
    return (lower, b), np.linalg.solve(lower.astype(np.float64), b.T).T


def _kernel(row, arrays):
    def two(id: gust.SV_DispatchThreadID, a, b):
        row(id.x, a, b)

    def three(id: gust.SV_DispatchThreadID, a, b, c):
        row(id.x, a, b, c)

    def five(id: gust.SV_DispatchThreadID, a, b, c, d, e):
        row(id.x, a, b, c, d, e)

    return gust.kernel({2: two, 3: three, 5: five}[arrays])


def _on_the_cpu(function, make, count, device, scale):
    inputs, expected = make(int(count * scale))
    yield Check(expected, 1e-4, 1e-5, outliers=1e-3 if function is nearest_centre else 0)
    calls, dtype = 1 + (1 << 22) // count, expected.dtype if function is nearest_centre else f32
    alone = gust.open_device("cpu", threads=1)
    arrays = [gust.GpuVec(each, device=alone) for each in (*inputs, np.zeros(expected.shape, dtype))]
    call = partial(_kernel(function, len(arrays)).dispatch, len(expected), *arrays)
    yield Contender("GUST", call, arrays[-1].to_numpy, calls=calls)
    if numba := peer("numba"):
        compiled = partial(numba.njit, fastmath=True, error_model="numpy")
        row, out = compiled(function), np.zeros(expected.shape, dtype)

        @compiled
        def loop(*arrays):
            for i in range(len(arrays[-1])):
                row(i, *arrays)

        yield Contender("Numba", partial(loop, *inputs, out), out.view, calls=calls)


def _in_pytorch(function, torch, inputs):
    """The library's own routine for the same work."""
    a, *rest = inputs = [torch.from_numpy(each).cuda() for each in inputs]
    if function is sparse:
        matrix = torch.sparse_csr_tensor(*inputs[:3], (len(a) - 1,) * 2)
        return partial(torch.mv, matrix, inputs[3])
    return {
        matrix_vector: lambda: torch.mv(a, *rest),
        softmax: lambda: torch.softmax(a, 1),
        layer_norm: lambda: torch.nn.functional.layer_norm(a, a.shape[1:], *rest),
        nearest_centre: lambda: torch.cdist(a, *rest).argmin(1),
        triangular_solve: lambda: torch.linalg.solve_triangular(a.T, *rest, upper=True, left=False),
    }[function]


def _on_a_gpu(function, make, count, device, scale):
    inputs, expected = make(int(count * scale))
    some, rows = np.s_[::31], len(expected)
    yield Check(expected[some], 2e-4, 1e-4, outliers=1e-3 if function is nearest_centre else 0, sample=some)
    out = np.zeros(expected.shape, expected.dtype if function is nearest_centre else f32)
    arrays = list(map(gust.GpuVec, (*inputs, out)))
    call = partial(_kernel(function, len(arrays)).dispatch, rows, *arrays)
    yield Contender("GUST", call, arrays[-1].to_numpy, device.synchronize, 100)
    if torch := cuda.torch():
        run = _in_pytorch(function, torch, inputs)
        yield Contender("PyTorch", run, lambda: run().cpu().numpy(), torch.cuda.synchronize, 100)
    if (cupy := cuda.cupy()) and function in (matrix_vector, softmax, sparse):
        kernel = cupy.RawKernel(Path(__file__).with_name("rows.cu").read_text(), function.__name__)
        theirs = np.int32(rows), np.int32(inputs[0].shape[-1]), *map(cupy.asarray, (*inputs, out))
        launch = partial(kernel, (-(-rows // 256),), (256,), theirs)
        yield cuda.with_cupy("The same in CUDA C", launch, theirs[-1], calls=3, rival=False)


_CASES = {
    **{
        each.__name__.replace("_", "-"): (each, partial(_dense, each))
        for each in (matrix_vector, softmax, layer_norm)
    },
    **{f"sparse-{length or 'power-law'}": (sparse, partial(_sparse, length)) for length in (5, 64, None)},
    **{f"nearest-centre-{axes}": (nearest_centre, partial(_nearest, axes)) for axes in (3, 16, 128)},
    "triangular-solve": (triangular_solve, _triangular),
}
for _name, _case in _CASES.items():
    for _place, _count in ("cached", 1 << 17), ("large", 1 << 24):
        workload(f"cpu/rows/{_name}-{_place}", "cpu", 0.8)(partial(_on_the_cpu, *_case, _count))

_CASES["matrix-vector-wide"] = matrix_vector, partial(_dense, matrix_vector, width=8192)
_TARGETS = {"matrix-vector": 0.85, "matrix-vector-wide": 0.85, "softmax": 0.6, "sparse-power-law": 0.6}
for _name, _case in _CASES.items():
    _count = 1 << (26 if _case[0] in (matrix_vector, softmax, layer_norm) else 24)
    workload(f"gpu/rows/{_name}", "gpu", _TARGETS.get(_name))(partial(_on_a_gpu, *_case, _count))
