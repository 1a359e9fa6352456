"""What the host pays: launches, round trips and transfers. A time is for one launch or one transfer."""

import numpy as np

import gust
from benchmarks import cuda
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec, RWStructuredBuffer, SV_DispatchThreadID, f32

SMALL = 256


@gust.kernel
def shift(id: SV_DispatchThreadID, by: f32, values: RWStructuredBuffer[f32]) -> None:
    values[id.x] += by


def _cupy_shift(cupy):
    return cupy.ElementwiseKernel("float32 by", "float32 values", "values += by", "shift")


_SHIFT = 'extern "C" __global__ void shift(float by, float* values) { values[threadIdx.x] += by; }'


@workload("gpu/small-dispatches", "gpu", target=0.8, cuda_target=1.0)
def small_dispatches(device, scale):
    steps = [float(step % 100) for step in range(max(1, int(10_000 * scale)))]
    yield Check(np.full(SMALL, sum(steps)))
    values = GpuVec.zeros(SMALL, f32)

    def ours():
        for step in steps:
            shift.dispatch(SMALL, step, values)

    yield Contender("GUST", ours, values.to_numpy, device.synchronize, operations=len(steps))
    if cupy := cuda.cupy():
        fused, raw, (first, second) = (
            _cupy_shift(cupy),
            cupy.RawKernel(_SHIFT, "shift"),
            cupy.zeros((2, SMALL), "f"),
        )

        def elementwise():
            for step in steps:
                fused(step, first)

        def raw_kernel():
            for step in steps:
                raw((1,), (SMALL,), (np.float32(step), second))

        yield cuda.with_cupy("CuPy, elementwise", elementwise, first, operations=len(steps))
        yield cuda.with_cupy("CuPy, raw kernel", raw_kernel, second, operations=len(steps))
    if torch := cuda.torch():
        tensor = torch.zeros(SMALL, device="cuda")

        def add():
            for step in steps:
                tensor.add_(step)

        yield cuda.with_torch("PyTorch", add, tensor, operations=len(steps), rival=False)


@workload("gpu/dispatches-on-tensors", "gpu", cuda_target=1 / 1.3)
def dispatches_on_tensors(device, scale):
    """Only CUDA uses a tensor where it lies. Elsewhere this times a GpuVec."""
    steps = [float(step % 100) for step in range(max(1, int(10_000 * scale)))]
    yield Check(np.full(SMALL, sum(steps)))
    torch = cuda.torch() if device.backend == "cuda" else None
    values = torch.zeros(SMALL, device="cuda") if torch else GpuVec.zeros(SMALL, f32)

    def ours():
        for step in steps:
            shift.dispatch(SMALL, step, values)

    output = (lambda: values.cpu().numpy()) if torch else values.to_numpy
    yield Contender("GUST", ours, output, device.synchronize, operations=len(steps))
    if torch:
        tensor = torch.zeros(SMALL, device="cuda")

        def add():
            for step in steps:
                tensor.add_(step)

        yield cuda.with_torch("PyTorch", add, tensor, operations=len(steps))


@workload("gpu/graph-replay", "gpu", target=1.0)
def graph_replay(device, scale):
    steps = [float(step) for step in range(100)]
    options = {"calls": max(1, int(100 * scale)), "operations": len(steps)}
    yield Check(np.full(SMALL, sum(steps)))
    values, graph = GpuVec.zeros(SMALL, f32), gust.StagedGraph()
    for step in steps:
        graph.run(shift.call(SMALL, step, values))
    yield Contender("GUST", graph.execute, values.to_numpy, device.synchronize, **options)
    if cupy := cuda.cupy():
        raw, array = cupy.RawKernel(_SHIFT, "shift"), cupy.zeros(SMALL, np.float32)
        prepared = [(np.float32(step), array) for step in steps]

        def launches():
            for arguments in prepared:
                raw((1,), (SMALL,), arguments)

        yield cuda.with_cupy("CuPy, raw kernel", launches, array, **options)


@workload("gpu/dispatch-and-readback", "gpu", target=0.4, cuda_target=0.9)
def round_trip(device, scale):
    calls = max(1, int(300 * scale))
    yield Check(np.ones(SMALL))
    values = GpuVec.zeros(SMALL, f32)

    def ours():
        shift.dispatch(SMALL, 1.0, values)
        return values.to_numpy()

    yield Contender("GUST", ours, values.to_numpy, calls=calls)
    if cupy := cuda.cupy():
        fused, array = _cupy_shift(cupy), cupy.zeros(SMALL, np.float32)
        yield cuda.with_cupy("CuPy", lambda: fused(1.0, array).get(), array, calls=calls)


def _host_array(scale):
    return np.random.default_rng(0).random(max(1, int((1 << 26) * scale)), np.float32)


@workload("gpu/upload", "gpu", target=0.75)
def upload(device, scale):
    host = _host_array(scale)
    yield Check(host, rtol=0)
    values = GpuVec.zeros(len(host), f32)
    yield Contender("GUST", lambda: values.write(host), values.to_numpy, device.synchronize)
    if cupy := cuda.cupy():
        array = cupy.zeros(len(host), np.float32)
        yield cuda.with_cupy("CuPy", lambda: array.set(host), array)
    if torch := cuda.torch():
        tensor = torch.zeros(len(host), device="cuda")
        yield cuda.with_torch("PyTorch", lambda: tensor.copy_(torch.from_numpy(host)), tensor)


@workload("gpu/download", "gpu", target=0.75)
def download(device, scale):
    host = _host_array(scale)
    yield Check(host, rtol=0)
    values = GpuVec.from_numpy(host)
    yield Contender("GUST", values.to_numpy, values.to_numpy)
    if cupy := cuda.cupy():
        array = cupy.asarray(host)
        yield cuda.with_cupy("CuPy", array.get, array)
    if torch := cuda.torch():
        tensor = torch.from_numpy(host).cuda()
        yield cuda.with_torch("PyTorch", tensor.cpu, tensor)
