"""Arithmetic-bound kernels, each beside the same kernel in CUDA C."""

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
    Vec4,
    f32,
    i32,
)

ROUNDS, BODY_TILE, TILE = 1000, 256, 16


@gust.kernel(workgroup_size=(16, 16, 1))
def mandelbrot(id: SV_DispatchThreadID, step: f32, rounds: i32, counts: RWBuffer2D[i32]) -> None:
    cx = id.x * step - 2.0
    cy = id.y * step - 1.5
    x = 0.0
    y = 0.0
    count = 0
    while count < rounds and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        count += 1
    counts[id.y, id.x] = count


_MANDELBROT = """
extern "C" __global__ void mandelbrot(int n, float step, int rounds, int* counts) {
    int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    if (column >= n || row >= n) return;
    float cx = column * step - 2.0f, cy = row * step - 1.5f, x = 0.0f, y = 0.0f;
    int count = 0;
    while (count < rounds && x * x + y * y <= 4.0f) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
        count++;
    }
    counts[row * n + column] = count;
}"""


def _multiple(size, of):
    return max(1, round(size / of)) * of


@workload("gpu/mandelbrot", "gpu", target=0.93)
def mandelbrot_set(device, scale):
    n = _multiple(2048 * scale**0.5, 16)
    step, sample = np.float32(3 / n), (slice(None, None, -max(1, n // 157)),) * 2
    rows, columns = (axis[sample] * np.float64(step) for axis in np.mgrid[:n, :n])
    c = columns - 2 + 1j * (rows - 1.5)
    z, expected = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(ROUNDS):
        inside = abs(z) <= 2
        z, expected = np.where(inside, z * z + c, z), expected + inside
    # Orbits near the set's edge are chaotic, so rounding changes a few counts.
    yield Check(expected, rtol=0, outliers=0.01, sample=sample)
    counts = GpuVec.zeros((n, n), i32)
    yield Contender(
        "GUST",
        lambda: mandelbrot.dispatch((n, n), step, ROUNDS, counts),
        counts.to_numpy,
        device.synchronize,
        30,
    )
    if cupy := cuda.cupy():
        kernel, out = cupy.RawKernel(_MANDELBROT, "mandelbrot"), cupy.zeros((n, n), np.int32)
        arguments = (np.int32(n), step, np.int32(ROUNDS), out)
        yield cuda.with_cupy("CUDA C", lambda: kernel((n // 16,) * 2, (16, 16), arguments), out, calls=30)


@gust.kernel(workgroup_size=BODY_TILE)
def attract(id: SV_DispatchThreadID, bodies: StructuredBuffer[Vec4], pulls: RWStructuredBuffer[Vec4]) -> None:
    tile = gust.workgroup_array(Vec4, BODY_TILE)
    lane = gust.local_id().x
    me = bodies[id.x]
    pull = gust.Vec3(0.0, 0.0, 0.0)
    for start in range(0, len(bodies), BODY_TILE):
        tile[lane] = bodies[start + lane]
        gust.workgroup_barrier()
        for k in range(BODY_TILE):
            other = tile[k]
            d = other.xyz - me.xyz
            inverse = gust.rsqrt(d.x * d.x + d.y * d.y + d.z * d.z + 0.01)
            pull += d * (other.w * inverse * inverse * inverse)
        gust.workgroup_barrier()
    pulls[id.x] = Vec4(pull.x, pull.y, pull.z, 0.0)


_ATTRACT = """
extern "C" __global__ void attract(int n, const float4* bodies, float4* pulls) {
    __shared__ float4 tile[256];
    int id = blockIdx.x * 256 + threadIdx.x;
    float4 me = bodies[id], pull = make_float4(0, 0, 0, 0);
    for (int start = 0; start < n; start += 256) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int k = 0; k < 256; k++) {
            float4 other = tile[k];
            float x = other.x - me.x, y = other.y - me.y, z = other.z - me.z;
            float inverse = rsqrtf(x * x + y * y + z * z + 0.01f);
            float scale = other.w * inverse * inverse * inverse;
            pull.x += x * scale, pull.y += y * scale, pull.z += z * scale;
        }
        __syncthreads();
    }
    pulls[id] = pull;
}"""


@workload("gpu/n-body", "gpu", target=0.85, cuda_target=0.95)
def n_body(device, scale):
    n = _multiple(65_536 * scale**0.5, BODY_TILE)
    host = np.random.default_rng(0).random((n, 4), np.float32)
    sample = (slice(None, None, -(n // 61)), slice(3))
    d = host[None, :, :3].astype(np.float64) - host[sample][:, None]
    expected = (d * (host[:, 3] * ((d * d).sum(-1) + 0.01) ** -1.5)[..., None]).sum(1)
    yield Check(expected, rtol=1e-3, atol=1e-4 * n, sample=sample)
    bodies, pulls = GpuVec.from_numpy(host, Vec4), GpuVec.zeros(n, Vec4)
    yield Contender("GUST", lambda: attract.dispatch(n, bodies, pulls), pulls.to_numpy, device.synchronize, 5)
    if cupy := cuda.cupy():
        kernel, out = cupy.RawKernel(_ATTRACT, "attract"), cupy.zeros((n, 4), np.float32)
        arguments = (np.int32(n), cupy.asarray(host), out)
        yield cuda.with_cupy("CUDA C", lambda: kernel((n // BODY_TILE,), (BODY_TILE,), arguments), out, calls=5)


@gust.kernel(workgroup_size=(TILE, TILE, 1))
def multiply(id: SV_DispatchThreadID, n: i32, a: Buffer2D[f32], b: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    left = gust.workgroup_array(f32, TILE * TILE)
    right = gust.workgroup_array(f32, TILE * TILE)
    x = gust.local_id().x
    y = gust.local_id().y
    total = 0.0
    for start in range(0, n, TILE):
        left[y * TILE + x] = a[id.y, start + x]
        right[y * TILE + x] = b[start + y, id.x]
        gust.workgroup_barrier()
        for k in range(TILE):
            total += left[y * TILE + k] * right[k * TILE + x]
        gust.workgroup_barrier()
    out[id.y, id.x] = total


_MULTIPLY = """
extern "C" __global__ void multiply(int n, const float* a, const float* b, float* out) {
    __shared__ float left[256], right[256];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float total = 0.0f;
    for (int start = 0; start < n; start += 16) {
        left[y * 16 + x] = a[row * n + start + x];
        right[y * 16 + x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) total += left[y * 16 + k] * right[k * 16 + x];
        __syncthreads();
    }
    out[row * n + column] = total;
}"""


@workload("gpu/matmul", "gpu", target=0.8)
def matmul(device, scale):
    n = _multiple(4096 * scale ** (1 / 3), TILE)
    hosts = np.random.default_rng(0).random((2, n, n), np.float32)
    yield Check(hosts[0] @ hosts[1], rtol=1e-4)
    a, b, out = GpuVec.from_numpy(hosts[0]), GpuVec.from_numpy(hosts[1]), GpuVec.zeros((n, n), f32)
    yield Contender(
        "GUST", lambda: multiply.dispatch((n, n), n, a, b, out), out.to_numpy, device.synchronize, 2
    )
    if cupy := cuda.cupy():
        kernel, (left, right) = cupy.RawKernel(_MULTIPLY, "multiply"), cupy.asarray(hosts)
        tiled, library = cupy.zeros((2, n, n), np.float32)
        arguments = (np.int32(n), left, right, tiled)
        yield cuda.with_cupy(
            "CUDA C", lambda: kernel((n // TILE,) * 2, (TILE, TILE), arguments), tiled, calls=2
        )
        yield cuda.with_cupy("cuBLAS", lambda: cupy.dot(left, right, library), library, calls=5, rival=False)
