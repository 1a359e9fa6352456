"""A 5-point stencil beside a copy of its grid, which moves as many bytes, and beside tiling by hand."""

import numpy as np

import gust
from benchmarks.harness import Check, Contender, workload
from gust import Buffer2D, GpuVec, GridPos, RWBuffer2D, SV_DispatchThreadID, f32

SIDE, CALLS = 8192, 50
TILES = [(16, 16), (32, 8), (32, 16), (64, 4), (128, 2), (256, 1)]
PADS = {"clamp": "edge", "wrap": "wrap", "reflect": "symmetric", 0.0: "constant"}


@gust.gpu
def same(x: f32) -> f32:
    return x


def plain(**options):
    @gust.stencil(**options)
    def laplacian(pos: GridPos, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
        out[pos.idx] = pos.north(a) + pos.south(a) + pos.east(a) + pos.west(a) - 4.0 * a[pos.idx]

    return laplacian


def tiled(columns, rows):
    pitch = columns + 2

    @gust.kernel(workgroup_size=(columns, rows))
    def laplacian(id: SV_DispatchThreadID, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
        tile = gust.workgroup_array(f32, pitch * (rows + 2))
        local, height, width = gust.local_id(), a.shape[0], a.shape[1]
        x, y, k = min(id.x, width - 1), min(id.y, height - 1), (local.y + 1) * pitch + local.x + 1
        tile[k] = a[y, x]
        if local.x == 0:
            tile[k - 1] = a[y, max(x - 1, 0)]
        if local.x == columns - 1:
            tile[k + 1] = a[y, min(x + 1, width - 1)]
        if local.y == 0:
            tile[k - pitch] = a[max(y - 1, 0), x]
        if local.y == rows - 1:
            tile[k + pitch] = a[min(y + 1, height - 1), x]
        gust.workgroup_barrier()
        if id.x < width and id.y < height:
            out[y, x] = tile[k - pitch] + tile[k + pitch] + tile[k + 1] + tile[k - 1] - 4.0 * tile[k]

    return laplacian


def _entries(device, scale, boundary, alternatives):
    n = max(1, int(SIDE * scale**0.5))
    host = np.random.default_rng(0).random((n, n), np.float32)
    p = np.pad(host, 1, PADS[boundary])
    expected = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * host
    rows = np.r_[0:n:61, n - 1]
    yield Check(expected[rows], atol=1e-5, sample=rows)
    a, out = GpuVec.from_numpy(host), GpuVec.zeros((n, n), f32)

    def take():
        """Clears the output, so that no contender passes on the last one's answer."""
        result = out.to_numpy()
        out.fill(0.0)
        return result

    def contender(name, kernel):
        return Contender(
            name, lambda: kernel.dispatch((n, n), a, out), take, device.synchronize, CALLS, 1, False
        )

    yield contender("GUST", plain(boundary=boundary))
    answer = GpuVec.from_numpy(expected)
    # A map is the fastest copy. `copy_from` is the driver's transfer, which is several times slower.
    yield Contender("a copy", lambda: same.map_gpu(answer, out=out), take, device.synchronize, CALLS)
    for name, kernel in alternatives:
        yield contender(name, kernel)


@workload("gpu/stencil-clamp", "gpu", target=0.75)
def clamped(device, scale):
    alternatives = [(f"plain loads, {x}x{y}", plain(tile=(x, y))) for x, y in TILES]
    alternatives += [(f"workgroup memory, {x}x{y}", tiled(x, y)) for x, y in TILES[:4]]
    return _entries(device, scale, "clamp", alternatives)


@workload("gpu/stencil-wrap", "gpu", target=0.75)
def wrapped(device, scale):
    return _entries(device, scale, "wrap", [])


@workload("gpu/stencil-reflect", "gpu", target=0.75)
def reflected(device, scale):
    return _entries(device, scale, "reflect", [])


@workload("gpu/stencil-constant", "gpu", target=0.75)
def padded(device, scale):
    return _entries(device, scale, 0.0, [])
