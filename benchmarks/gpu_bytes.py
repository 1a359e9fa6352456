"""A map over bytes, beside a copy of the same buffer on the same device."""

import numpy as np

import gust
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec, u8

BYTES, CALLS = 1 << 28, 50


@gust.gpu
def brighten(x: u8) -> u8:
    return min(x + 40, 255)


@gust.gpu
def same(word: gust.u32) -> gust.u32:
    return word


class _SameBytes(Check):
    """Every byte is compared, without the float64 copies that a tolerance takes."""

    def accepts(self, output):
        return np.array_equal(output, self.expected)


@workload("gpu/byte-map", "gpu", target=0.75, cuda_target=0.85)
def byte_map(device, scale):
    host = np.frombuffer(np.random.default_rng(0).bytes(max(1, int(BYTES * scale))), np.uint8)
    expected = np.minimum(host, 215) + np.uint8(40)
    yield _SameBytes(expected)
    x, out = GpuVec.from_numpy(host), GpuVec.zeros(len(host), u8)
    yield Contender("GUST", lambda: brighten.map_gpu(x, out=out), out.to_numpy, device.synchronize, CALLS)
    source, target = GpuVec.from_numpy(expected), GpuVec.zeros(len(host), u8)
    yield Contender("a transfer", lambda: target.copy_from(source), target.to_numpy, device.synchronize, CALLS)
    # Through Vulkan a map of words is several times faster than the driver's transfer.
    words = GpuVec.from_numpy(np.resize(expected, -(-len(host) // 4) * 4).view(np.uint32))
    copied = words.copy()
    output = lambda: copied.to_numpy().view(np.uint8)[: len(host)]  # noqa: E731
    yield Contender(
        "a map of words", lambda: same.map_gpu(words, out=copied), output, device.synchronize, CALLS
    )
