"""gust_algo on resident arrays beside PyTorch and CuPy, and on NumPy arrays beside NumPy.

Each GPU workload also times a copy of its input, whose ratio is the share of a copy's speed. Results stay
on the device, except where a peer has to read a count.
"""

import functools

import numpy as np

import gust
import gust_algo
from benchmarks import cuda
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec, f32, i32

GPU_POWERS, CPU_POWERS = (16, 20, 24, 26), (20, 24)


@gust.gpu
def is_positive(x: i32) -> bool:
    return x > 0


@gust.gpu
def same(x: i32) -> i32:
    return x


def _sizes(kind, name, target=None):
    """Registers a workload at each size. On a GPU the target is for the largest."""
    powers = GPU_POWERS if kind == "gpu" else CPU_POWERS

    def register(entries):
        for power in powers:
            workload(f"algo/{kind}/{name}-2^{power}", kind, target if power == powers[-1] else None)(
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


@_sizes("gpu", "sum", 0.95)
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


@_sizes("gpu", "scan", 1.2)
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
_sizes("gpu", "compact-and-read-count", 1.5)(functools.partial(_compaction, on_device=False))


@_sizes("gpu", "sort", 0.7)
def gpu_sort(device, n):
    out = GpuVec.empty(n, i32)
    return _on_gpu(
        device,
        _exactly(np.sort(_keys(n))),
        [_keys(n)],
        lambda x: gust_algo.sort(x, out=out),
        out.to_numpy,
        calls=10,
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


@_sizes("cpu", "sort")
def cpu_sort(device, n):
    x = _keys(n)
    return _on_cpu(_exactly(np.sort(x)), lambda: gust_algo.sort(x), lambda: np.sort(x), 1)


@workload("algo/cpu/argsort-2^20", "cpu")
def cpu_argsort(device, scale):
    x = _keys(max(2, int(2**20 * scale)))
    stable = functools.partial(np.argsort, x, kind="stable")
    return _on_cpu(_exactly(stable()), lambda: gust_algo.argsort(x), stable, 1)
