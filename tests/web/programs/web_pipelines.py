import math

import numpy as np
from numpy.typing import NDArray

import gust
import gust_algo
from gust import Buffer2D, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32


@gust.pipeline
def totals(x: GpuVec[i32]):
    return gust_algo.sum(x), gust_algo.inclusive_scan(x)


@gust.pipeline
def above(x: NDArray[np.float32], least: float = 0.0):
    """The values above `least`, in order. */ </script>"""
    return gust_algo.sort(gust_algo.compact(x, x > least))


@gust.kernel
def saxpy(id: SV_DispatchThreadID, a: f32, x: StructuredBuffer[f32], y: RWStructuredBuffer[f32]) -> None:
    assert x[id.x] < 1000
    y[id.x] += a * x[id.x]


@gust.pipeline
def mixed(x: NDArray[np.float32], y: NDArray[np.float32], angle: float, shift: Vec2, twice: bool = False):
    for _ in range(1 + twice):
        saxpy.dispatch(len(x), math.cos(angle) / 2, x, y)
    out, total, at = np.zeros(len(x), np.float32), 0.0, shift * 2

    @gust.par_for(range(1, len(x)))
    def _(i):
        nonlocal total
        out[i] = y[i] - y[i - 1] + at.y / len(x)
        total += x[i]

    return {"out": out * total if total > 0 else out, "half": len(x) // 2, "</script> `${x}`": x[::2]}


@gust.pipeline
def columns(image: Buffer2D[f32], scale: float):
    assert image.size, "an empty image </script>"
    return (image[:, 1:] - image[:, :-1]) * scale


@gust.pipeline(shapes={"points": ("n", 3), "weights": "n"})
def weighted(points: NDArray[np.float32], weights: NDArray[np.float32]):
    return points * weights[:, None]


@gust.pipeline
def numbers(a: int, b: int, x: float):
    return a // b, a % b, x // b, x % 0.75, round(x), int(x), max(x, 0.5), math.sqrt(x + 9), np.int32(a) * 2**20


ramp, sums = GpuVec(np.arange(5, dtype=np.float32)) * 2, GpuVec.zeros(5, f32)
incoming, graph = GpuVec.zeros(5, f32), gust.StagedGraph()
upload = graph.write(incoming, np.zeros(5, np.float32))
scaling = graph.run(saxpy.call(5, 1.0, incoming, sums))
graph.run(saxpy.call(5, 1.0, ramp, sums))
token = graph.read(sums)


@gust.pipeline(shapes={"x": 5})
def accumulate(x: NDArray[np.float32], by: float):
    upload.update(x)
    scaling.update(a=by)
    return graph.execute()[token]


@gust.pipeline
def reset(value: float):
    sums.fill(value)
    sums[0] = -value
    return sums
