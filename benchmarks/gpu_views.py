"""Strided and broadcast views of resident arrays."""

import numpy as np

import gust
from benchmarks import cuda
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec, f32

SIDE, CALLS = 8192, 20
# Comparing every element would take longer than the benchmark. No tile's size divides this.
SAMPLE = np.s_[::7]


@gust.gpu
def subtract(a: f32, b: f32) -> f32:
    return a - b


def _square(scale):
    side = max(1, int(SIDE * scale**0.5))
    return np.random.default_rng(0).random((side, side), np.float32)


@workload("gpu/transposed-copy", "gpu", cuda_target=0.9)
def transposed_copy(device, scale):
    host = _square(scale)
    yield Check(host.T[SAMPLE], rtol=0, sample=SAMPLE)
    x, out = GpuVec.from_numpy(host), GpuVec.zeros(host.shape, f32)
    yield Contender("GUST", lambda: out.copy_from(x.T), out.to_numpy, device.synchronize, CALLS)
    if torch := cuda.torch():
        tensor = torch.from_numpy(host).cuda()
        result = torch.zeros_like(tensor)
        yield cuda.with_torch("PyTorch", lambda: result.copy_(tensor.T), result, calls=CALLS)


@workload("gpu/broadcast-map", "gpu")
def broadcast_map(device, scale):
    host = _square(scale)
    yield Check(host[SAMPLE] - host[0], rtol=0, sample=SAMPLE)
    x, row, out = GpuVec.from_numpy(host), GpuVec.from_numpy(host[0]), GpuVec.zeros(host.shape, f32)
    yield Contender("GUST", lambda: subtract.map_gpu(x, row, out=out), out.to_numpy, device.synchronize, CALLS)
    if torch := cuda.torch():
        tensors = torch.from_numpy(host).cuda(), torch.from_numpy(host[0]).cuda()
        result = torch.zeros_like(tensors[0])
        yield cuda.with_torch("PyTorch", lambda: torch.sub(*tensors, out=result), result, calls=CALLS)
