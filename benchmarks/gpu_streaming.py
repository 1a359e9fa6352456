"""Element-wise work on resident arrays, which memory bandwidth bounds."""

import math

import numpy as np

import gust
from benchmarks import cuda
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32

ELEMENTS, CALLS = 1 << 26, 50
RATE, VOLATILITY = 0.02, 0.3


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
    out[id.x] = a * x[id.x] + y[id.x]


def _uniform(scale, *ranges):
    random, n = np.random.default_rng(0), max(1, int(ELEMENTS * scale))
    return [low + (high - low) * random.random(n, np.float32) for low, high in ranges]


def _saxpy_entries(device, scale, run):
    host_x, host_y = _uniform(scale, (0, 1), (0, 1))
    n = len(host_x)
    yield Check(2 * host_x + host_y)
    x, y, out = GpuVec.from_numpy(host_x), GpuVec.from_numpy(host_y), GpuVec.zeros(n, f32)
    yield Contender("GUST", lambda: run(x, y, out), out.to_numpy, device.synchronize, CALLS)
    if cupy := cuda.cupy():
        fused = cupy.ElementwiseKernel("T a, T x, T y", "T out", "out = a * x + y", "saxpy")
        arrays = cupy.asarray(host_x), cupy.asarray(host_y), cupy.zeros(n, np.float32)
        yield cuda.with_cupy("CuPy, fused", lambda: fused(np.float32(2), *arrays), arrays[2], calls=CALLS)
    if torch := cuda.torch():
        tx, ty = torch.from_numpy(host_x).cuda(), torch.from_numpy(host_y).cuda()
        sums = torch.zeros_like(tx)
        yield cuda.with_torch("PyTorch", lambda: torch.add(ty, tx, alpha=2, out=sums), sums, calls=CALLS)
    if cuda.triton():
        from benchmarks.triton_kernels import saxpy as program

        result = torch.zeros_like(tx)
        launch = program[(-(-n // 1024),)]
        yield cuda.with_torch("Triton", lambda: launch(2.0, tx, ty, result, n, 1024), result, calls=CALLS)


@workload("gpu/saxpy-map", "gpu", target=0.97, cuda_target=0.98)
def saxpy_as_map(device, scale):
    return _saxpy_entries(device, scale, lambda x, y, out: saxpy.map_gpu(2.0, x, y, out=out))


@workload("gpu/saxpy-kernel", "gpu", target=0.97, cuda_target=0.98)
def saxpy_as_kernel(device, scale):
    return _saxpy_entries(device, scale, lambda x, y, out: saxpy_kernel.dispatch(len(out), 2.0, x, y, out))


@gust.gpu
def normal_cdf(x: f32) -> f32:
    return 0.5 + 0.5 * math.erf(x * 0.70710678)


@gust.gpu
def call_price(spot: f32, strike: f32, years: f32) -> f32:
    spread = VOLATILITY * math.sqrt(years)
    d = (math.log(spot / strike) + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread
    return spot * normal_cdf(d) - strike * math.exp(-RATE * years) * normal_cdf(d - spread)


def _eager_price(library, erf, spot, strike, years):
    spread = VOLATILITY * library.sqrt(years)
    d = (library.log(spot / strike) + (RATE + 0.5 * VOLATILITY**2) * years) / spread
    near, far = (0.5 + 0.5 * erf(x * 0.70710678) for x in (d, d - spread))
    return spot * near - strike * library.exp(-RATE * years) * far


_FUSED_PRICE = f"""
    float spread = {VOLATILITY}f * sqrtf(years);
    float d = (logf(spot / strike) + {RATE + 0.5 * VOLATILITY**2}f * years) / spread;
    out = spot * (0.5f + 0.5f * erff(d * 0.70710678f))
        - strike * expf(-{RATE}f * years) * (0.5f + 0.5f * erff((d - spread) * 0.70710678f));
"""


@workload("gpu/black-scholes", "gpu", target=0.95)
def black_scholes(device, scale):
    hosts = _uniform(scale, (5, 30), (1, 100), (0.25, 10))
    n = len(hosts[0])
    # The reference calls math.erf on each element, so it covers a sample that reaches the array's end.
    sample = slice(None, None, -max(1, n // 100_003))
    exact = _eager_price(np, np.vectorize(math.erf), *(host[sample].astype(np.float64) for host in hosts))
    yield Check(exact, rtol=1e-4, atol=1e-4, sample=sample)
    inputs, out = [GpuVec.from_numpy(host) for host in hosts], GpuVec.zeros(n, f32)
    yield Contender(
        "GUST", lambda: call_price.map_gpu(*inputs, out=out), out.to_numpy, device.synchronize, CALLS
    )
    if cupy := cuda.cupy():
        from cupyx.scipy.special import erf

        arrays, prices = [cupy.asarray(host) for host in hosts], cupy.zeros(n, np.float32)
        fused = cupy.ElementwiseKernel("T spot, T strike, T years", "T out", _FUSED_PRICE, "price")
        yield cuda.with_cupy("CuPy, fused", lambda: fused(*arrays, prices), prices, calls=CALLS)

        def eager_cupy():
            return _eager_price(cupy, erf, *arrays)

        wait = cupy.cuda.runtime.deviceSynchronize
        yield Contender("CuPy, eager", eager_cupy, lambda: eager_cupy().get(), wait, calls=3, rival=False)
    if torch := cuda.torch():
        tensors = [torch.from_numpy(host).cuda() for host in hosts]

        def eager_torch():
            return _eager_price(torch, torch.erf, *tensors)

        wait = torch.cuda.synchronize
        yield Contender(
            "PyTorch, eager", eager_torch, lambda: eager_torch().cpu().numpy(), wait, 3, rival=False
        )
    if cuda.triton():
        from benchmarks.triton_kernels import call_price as program

        result, launch = torch.zeros_like(tensors[0]), program[(-(-n // 1024),)]
        arguments = (*tensors, result, n, RATE, VOLATILITY, 1024)
        yield cuda.with_torch("Triton", lambda: launch(*arguments), result, calls=CALLS)
