"""gust_algo on resident arrays beside PyTorch and CuPy, and on NumPy arrays beside NumPy.

Each GPU workload on one axis also times a copy of its input, whose ratio is the share of a copy's speed.
Results stay on the device, except where a peer has to read a count.
"""

import functools

import numpy as np

import gust
import gust_algo
from benchmarks import cuda
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec, f32, i32

GPU_POWERS, CPU_POWERS = (16, 20, 24, 26), (20, 24)
_SMALL_TARGETS = 0.6, 0.8


@gust.gpu
def is_positive(x: i32) -> bool:
    return x > 0


@gust.gpu
def same(x: i32) -> i32:
    return x


def _sizes(kind, name, target=None, cuda_target=None):
    """Registers a workload at each size. The targets are for the largest, and a GPU's others have their own."""
    powers = GPU_POWERS if kind == "gpu" else CPU_POWERS

    def register(entries):
        for power in powers:
            smaller = _SMALL_TARGETS if kind == "gpu" and name != "argsort" else ()
            targets = (target, cuda_target) if power == powers[-1] else smaller
            workload(f"algo/{kind}/{name}-2^{power}", kind, *targets)(
                lambda device, scale, n=1 << power: entries(device, max(2, int(n * scale)))
            )

    return register


@functools.lru_cache(1)
def _keys(n):
    return np.random.default_rng(0).integers(-(2**31), 2**31, n, np.int32)


def _exactly(expected):
    """Large outputs are compared at a spread of places that reaches their end."""
    sample = slice(None, None, -(1 | len(expected) >> 20))
    return Check(expected[sample], rtol=0, sample=sample)


def _on_gpu(device, check, hosts, ours, output, *, calls, torch, cupy):
    """`ours` takes the arrays as `GpuVec`s, and each peer takes its module and then its own arrays."""
    yield check
    vecs = [GpuVec.from_numpy(host) for host in hosts]
    yield Contender("GUST", lambda: ours(*vecs), output, device.synchronize, calls)
    if module := cuda.torch():
        run = functools.partial(torch, module, *(module.from_numpy(host).cuda() for host in hosts))
        yield Contender("PyTorch", run, lambda: run().cpu().numpy(), module.cuda.synchronize, calls)
    if module := cuda.cupy():
        launch = functools.partial(cupy, module, *map(module.asarray, hosts))
        yield Contender("CuPy", launch, lambda: launch().get(), module.cuda.runtime.deviceSynchronize, calls)
    source, copy = GpuVec.from_numpy(hosts[0].view(np.int32)), GpuVec.empty(len(hosts[0]), i32)
    # The copy is a yardstick, and has no answer of its own to check.
    yield Contender(
        "a copy", lambda: same.map_gpu(source, out=copy), output, device.synchronize, 200, rival=False
    )


@_sizes("gpu", "sum", 0.95, 0.98)
def gpu_sum(device, n):
    host, out = np.random.default_rng(0).random(n, np.float32), GpuVec.empty((), f32)
    return _on_gpu(
        device,
        Check(host.sum(dtype=np.float64)),
        [host],
        lambda x: gust_algo.sum(x, out=out),
        out.to_numpy,
        calls=200,
        torch=lambda _, x: x.sum(),
        cupy=lambda _, x: x.sum(),
    )


@_sizes("gpu", "scan", 1.2, 1.3)
def gpu_scan(device, n):
    out = GpuVec.empty(n, i32)
    return _on_gpu(
        device,
        _exactly(np.cumsum(_keys(n), dtype=np.int32)),
        [_keys(n)],
        lambda x: gust_algo.inclusive_scan(x, out=out),
        out.to_numpy,
        calls=100,
        torch=lambda torch, x: torch.cumsum(x, 0, dtype=torch.int32),
        cupy=lambda cupy, x: cupy.cumsum(x, dtype=np.int32),
    )


def _compaction(device, n, *, on_device):
    """Every contender gets the mask ready-made. Only GUST can leave the count on the device."""
    host, mask = _keys(n), _keys(n) > 0
    out, count, latest = GpuVec.empty(n, i32), GpuVec.empty(1, i32), []

    def ours(x, keep):
        latest[:] = [
            gust_algo.compact(x, keep, out=out, count=count) if on_device else gust_algo.compact(x, keep)
        ]

    return _on_gpu(
        device,
        _exactly(host[mask]),
        [host, mask],
        ours,
        lambda: latest[0].to_numpy()[: count.to_numpy()[0] if on_device else None],
        calls=50,
        torch=lambda _, x, keep: x[keep],
        cupy=lambda _, x, keep: x[keep],
    )


_sizes("gpu", "compact", 2.0)(functools.partial(_compaction, on_device=True))
_sizes("gpu", "compact-and-read-count", 1.5, 2.0)(functools.partial(_compaction, on_device=False))


@_sizes("gpu", "sort", 0.7, 1.0)
def gpu_sort(device, n):
    out = GpuVec.empty(n, i32)
    return _on_gpu(
        device,
        _exactly(np.sort(_keys(n))),
        [_keys(n)],
        lambda x: gust_algo.sort(x, out=out),
        out.to_numpy,
        calls=10 if n >> 22 else 100,
        torch=lambda torch, x: torch.sort(x).values,
        cupy=lambda cupy, x: cupy.sort(x),
    )


@_sizes("gpu", "argsort", 0.8)
def gpu_argsort(device, n):
    # Sorting keys joined to their indices gives the stable order, much sooner than NumPy's stable argsort does.
    order, out = np.sort(_keys(n).astype(np.int64) << 32 | np.arange(n)) & 0xFFFF_FFFF, GpuVec.empty(n, i32)
    return _on_gpu(
        device,
        _exactly(order),
        [_keys(n)],
        lambda x: gust_algo.argsort(x, out=out),
        out.to_numpy,
        calls=10,
        torch=lambda torch, x: torch.argsort(x, stable=True),
        cupy=lambda cupy, x: cupy.argsort(x),
    )


def _on_cpu(check, ours, numpy, calls=3):
    yield check
    yield Contender("GUST", ours, ours, calls=calls)
    yield Contender("NumPy", numpy, numpy, calls=calls)


@_sizes("cpu", "sum", 1.0)
def cpu_sum(device, n):
    x = np.random.default_rng(0).random(n, np.float32)
    return _on_cpu(Check(x.sum(dtype=np.float64)), lambda: gust_algo.sum(x), x.sum, 10)


@_sizes("cpu", "scan", 1.0)
def cpu_scan(device, n):
    x, (ours, theirs) = _keys(n), np.empty((2, n), np.int32)
    return _on_cpu(
        _exactly(np.cumsum(x, dtype=np.int32)),
        lambda: gust_algo.inclusive_scan(x, out=ours),
        lambda: np.cumsum(x, dtype=np.int32, out=theirs),
    )


@_sizes("cpu", "compact", 1.0)
def cpu_compact(device, n):
    # `compress` is several times faster than `x[mask]`.
    x = _keys(n)
    return _on_cpu(_exactly(x[x > 0]), lambda: gust_algo.compact(x, is_positive), lambda: x.compress(x > 0))


@_sizes("cpu", "compact-by-mask", 1.0)
def cpu_compact_by_mask(device, n):
    x, mask = _keys(n), _keys(n) > 0
    return _on_cpu(_exactly(x[mask]), lambda: gust_algo.compact(x, mask), lambda: x.compress(mask))


@_sizes("cpu", "sort", 1.0)
def cpu_sort(device, n):
    x = _keys(n)
    return _on_cpu(_exactly(np.sort(x)), lambda: gust_algo.sort(x), lambda: np.sort(x), 1)


@workload("algo/cpu/argsort-2^20", "cpu")
def cpu_argsort(device, scale):
    x = _keys(max(2, int(2**20 * scale)))
    stable = functools.partial(np.argsort, x, kind="stable")
    return _on_cpu(_exactly(stable()), lambda: gust_algo.argsort(x), stable, 1)


def _table(scale, rows, columns):
    """Small whole numbers, so that every order of addition gives the same sums."""
    shape = (max(2, int(size * scale**0.5)) for size in (rows, columns))
    return np.random.default_rng(0).integers(-99, 100, tuple(shape), np.int8).astype(np.float32)


def _beside_peers(device, expected, hosts, ours, torch, cupy, calls):
    """Each contender returns its answer, whose first and last rows are checked."""
    yield Check(expected, rtol=0, sample=[0, -1])
    vecs = [GpuVec.from_numpy(host) for host in hosts]
    yield Contender("GUST", lambda: ours(*vecs), lambda: ours(*vecs).to_numpy(), device.synchronize, calls)
    if module := cuda.torch():
        run = functools.partial(torch, *(module.from_numpy(host).cuda() for host in hosts))
        yield Contender("PyTorch", run, lambda: run().cpu().numpy(), module.cuda.synchronize, calls)
    if module := cuda.cupy():
        launch = functools.partial(cupy, module, *map(module.asarray, hosts))
        yield Contender("CuPy", launch, lambda: launch().get(), module.cuda.runtime.deviceSynchronize, calls)


# By name: GUST's function, NumPy's and CuPy's name for it, and PyTorch's form.
_ALONG = {
    "sum": (gust_algo.sum, "sum", lambda x, axis: x.sum(axis)),
    "scan": (gust_algo.inclusive_scan, "cumsum", lambda x, axis: x.cumsum(axis)),
    "sort": (gust_algo.sort, "sort", lambda x, axis: x.sort(axis).values),
}


def _along_on_gpu(name, shape, axis, device, scale):
    (ours, theirs, torch), x = _ALONG[name], _table(scale, *shape)
    return _beside_peers(
        device,
        getattr(np, theirs)(x, axis)[[0, -1]],
        [x],
        lambda x: ours(x, axis=axis),
        lambda x: torch(x, axis),
        lambda cupy, x: getattr(cupy, theirs)(x, axis),
        3 if name == "sort" else 20,
    )


def _along_on_cpu(name, shape, axis, device, scale):
    (ours, theirs, _), x = _ALONG[name], _table(scale, *shape)
    numpy = functools.partial(getattr(np, theirs), x, axis)
    return _on_cpu(Check(numpy(), rtol=0), lambda: ours(x, axis=axis), numpy)


for _name in _ALONG:
    for _label, _axis, _large, _small in (
        ("rows", 1, (4096, 4096), (1024, 1024)),
        ("short-rows", 1, (2**18, 64), (2**14, 64)),
        ("columns", 0, (4096, 4096), (1024, 1024)),
    ):
        workload(f"algo/gpu/{_name}-{_label}", "gpu")(functools.partial(_along_on_gpu, _name, _large, _axis))
        workload(f"algo/cpu/{_name}-{_label}", "cpu")(functools.partial(_along_on_cpu, _name, _small, _axis))


def _product(device, scale, *, side, is_vector=False, is_portable=False):
    """A plan never calls a library."""
    a = _table(scale, side, side) // 4
    b = a[0].copy() if is_vector else a[::-1].copy()
    planned = functools.cache(lambda a, b: gust_algo.plan(gust_algo.matmul, a, b))

    def portable(a, b):
        planned(a, b).dispatch()
        return planned(a, b).result

    ours = portable if is_portable else gust_algo.matmul
    return _beside_peers(device, a[[0, -1]] @ b, [a, b], ours, lambda a, b: a @ b, lambda _, a, b: a @ b, 5)


workload("algo/gpu/matmul-4096", "gpu", 0.5)(functools.partial(_product, side=4096))
workload("algo/gpu/matmul-portable-4096", "gpu", 0.5)(functools.partial(_product, side=4096, is_portable=True))
workload("algo/gpu/matvec-portable-8192", "gpu")(
    functools.partial(_product, side=8192, is_vector=True, is_portable=True)
)
