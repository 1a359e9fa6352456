"""Typed use of the host API. Each ignore marks a call that both checkers must reject."""

from typing import Any, TypeVar, assert_type

import numpy as np
from numpy.typing import NDArray

import gust
from gust import GpuUniform, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32

T = TypeVar("T", f32, i32)


@gust.struct
class Light:
    direction: Vec3
    power: f32

    @gust.gpu
    def dimmed(self, by: f32) -> f32:
        return self.power * by


@gust.kernel(workgroup_size=64)
def add(id: SV_DispatchThreadID, a: StructuredBuffer[f32], k: f32, out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = a[id.x] + k


@gust.kernel
def shade(id: SV_DispatchThreadID, light: gust.Uniform[Light], image: gust.RWBuffer2D[f32]) -> None:
    image[id.y, id.x] = gust.sqrt(light.dimmed(0.5)) * light.direction.z


@gust.kernel
def fill(id: SV_DispatchThreadID, value: T, out: RWStructuredBuffer[T]) -> None:
    out[id.x] = value


@gust.gpu
def saxpy(a: f32, x: f32, y: f32) -> f32:
    return a * x + y


@gust.gpu
def split(x: f32) -> tuple[i32, f32]:
    return int(x), x % 1.0


@gust.gpu
def scale(x: f32, by: f32 = 2.0) -> f32:
    return x * by


@gust.gpu
def twice(x: T) -> T:
    return x + x


def kernels(array: NDArray[np.float32]) -> None:
    floats, integers = GpuVec.zeros(4, f32), GpuVec.zeros((2, 2), i32)
    assert_type(floats, GpuVec[float])
    assert_type(GpuVec.from_numpy(array, Vec3), GpuVec[Vec3])
    add.dispatch(4, floats, 1.0, floats)
    add.dispatch(np.int64(4), array / 2, k=1, out=GpuVec.from_numpy(array))
    add.call(4, gust.Independent(floats), 1.0, array).dispatch()
    light = Light(Vec3(0, 0, 1), 2.0)
    shade.dispatch((2, 2), light, array)
    shade.dispatch((2, 2), GpuUniform(light), floats)
    fill.dispatch(4, 1, integers)
    assert_type(add.descriptor.slang_source, str)

    add.dispatch(4, integers, 1.0, floats)  # type: ignore[arg-type]
    add.dispatch(4, floats, 1.0, gust.Independent(integers))  # type: ignore[arg-type]
    add.dispatch(4, floats, "1", floats)  # type: ignore[arg-type]
    add.dispatch(4, floats, 1.0)  # type: ignore[call-arg]
    add.dispatch(4.0, floats, 1.0, floats)  # type: ignore[arg-type]
    shade.dispatch((2, 2), 1.0, floats)  # type: ignore[arg-type]
    GpuUniform(light).write(1.0)  # type: ignore[arg-type]
    add(4, floats, 1.0, floats)  # type: ignore[operator]


def maps(array: NDArray[np.float32], floats: GpuVec[f32], integers: GpuVec[i32]) -> None:
    assert_type(saxpy(2.0, 3.0, y=1.0), float)
    assert_type(Light(Vec3(), 1.0).dimmed(0.5), float)
    assert_type(saxpy.map(2.0, array, floats), NDArray[Any])
    assert_type(saxpy.map_gpu(2, [1.0], floats, out=floats), GpuVec[float])
    assert_type(split.map(array), tuple[NDArray[Any], NDArray[Any]])
    assert_type(split.map_gpu(floats), tuple[GpuVec[int], GpuVec[float]])
    scale.map(array)
    scale.map(array, by=3.0)
    twice.map(array)
    twice.map_gpu(integers)

    saxpy("2", 3.0, 1.0)  # type: ignore[arg-type]
    saxpy.map(2.0, array)  # type: ignore[call-arg]
    saxpy.map(2.0, integers, floats)  # type: ignore[arg-type]
    saxpy.map_gpu(2.0, floats, floats, out=integers)  # type: ignore[arg-type]


async def graphs(floats: GpuVec[f32], array: NDArray[np.float32]) -> None:
    pool = gust.GpuPool(f32)
    assert_type(pool, gust.GpuPool[float])
    call = add.call(pool, pool, 1.0, floats)
    graph = gust.StagedGraph()
    upload = graph.write(floats, array)
    graph.run(gust.Batch([call]), after=[upload])
    graph.run_indirect(call, pool.count).update(k=2.0)
    token = graph.read(floats)
    assert_type(graph.execute()[token], NDArray[Any])
    assert_type((await graph.submit()).report.upload_bytes, int)
    assert_type(await floats.to_numpy_async(), NDArray[Any])
    assert_type(add.submit(4, floats, 1.0, array).wait(), None)
    with gust.profile() as profile:
        assert_type(profile.timings[0].duration, float)

    add.submit(4, floats, 1.0)  # type: ignore[call-arg]
    pool.append("1")  # type: ignore[arg-type]
    graph.run(add)  # type: ignore[arg-type]
    graph.execute()[upload]  # type: ignore[index]
    call.indirect(floats)  # type: ignore[arg-type]


@add.variant(requires="subgroups")
def add_by_subgroups(
    id: SV_DispatchThreadID, a: StructuredBuffer[f32], k: f32, out: RWStructuredBuffer[f32]
) -> None:
    out[id.x] = a[id.x] + gust.subgroup_broadcast_first(k)


def devices(array: NDArray[np.float32]) -> None:
    with gust.open_device("cpu") as device, gust.use(device):
        assert_type(device.stats()["live_buffers"], int)

        @gust.par_for(*array.shape)
        def _(row: int, column: int) -> None:
            array[row, column] = row

    gust.use("cpu")  # type: ignore[arg-type]
