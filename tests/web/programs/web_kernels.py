"""One kernel or map for each thing that the browser's runtime does."""

import math
from enum import IntEnum
from typing import TypeVar

import gust
from gust import (
    Array,
    Buffer2D,
    Buffer3D,
    Err,
    Mat2,
    Ok,
    Result,
    RWBuffer2D,
    RWBuffer3D,
    RWStructuredBuffer,
    Sampler,
    StructuredBuffer,
    SV_DispatchThreadID,
    Texture2D,
    Uniform,
    Vec2,
    Vec3,
    Vec4,
    WriteTexture2D,
    f16,
    f32,
    i32,
    i64,
    u32,
    u64,
)
from gust.formats import Rgba32Float

T = TypeVar("T", f32, i32)


class Mood(IntEnum):
    CALM = 1
    WILD = 5


@gust.struct
class Inner:
    flag: bool
    corners: Array[Vec3, 2]


@gust.struct
class Body:
    mass: f32
    position: Vec3
    mood: Mood
    inner: Inner
    serial: u64


@gust.kernel
def saxpy(id: SV_DispatchThreadID, x: StructuredBuffer[f32], y: RWStructuredBuffer[f32], a: f32 = 2.0) -> None:
    """Adds `a * x` to `y`."""
    y[id.x] = a * x[id.x] + y[id.x]


@gust.kernel(shape="pixel")
def ramp(id: SV_DispatchThreadID, x: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = id.x + x[id.x % len(x)]


@gust.kernel(workgroup_size=1, independent=True)
def visit(id: SV_DispatchThreadID, seen: RWStructuredBuffer[u32]) -> None:
    gust.atomic_add(seen, id.x + id.y, 1)


@gust.kernel
def transpose(id: SV_DispatchThreadID, grid: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
    out[id.x, id.y] = grid[id.y, id.x]


@gust.kernel
def flip(id: SV_DispatchThreadID, cube: Buffer3D[f32], out: RWBuffer3D[f32]) -> None:
    out[id.z, id.y, id.x] = cube[cube.shape[0] - 1 - id.z, id.y, id.x]


@gust.kernel
def advance(
    id: SV_DispatchThreadID, bodies: RWStructuredBuffer[Body], moves: StructuredBuffer[Vec3], by: Uniform[Body]
) -> None:
    body = bodies[id.x]
    body.position += moves[id.x] * by.mass
    body.mood = by.mood
    body.inner.flag = not body.inner.flag
    body.inner.corners[1] = by.inner.corners[0]
    body.serial += by.serial
    bodies[id.x] = body


@gust.kernel(independent=True)
def spread(
    id: SV_DispatchThreadID,
    out: RWStructuredBuffer[f32],
    body: Body,
    pair: tuple[i32, Mat2],
    maybe: f32 | None = None,
    far: f32 = -math.inf,
    big: i64 = 2**62 + 1,
) -> None:
    out[0] = body.inner.corners[1].z + f32(body.serial >> 40)
    out[1] = pair[1][1, 0] * pair[0]
    out[2] = -1.0 if maybe is None else maybe
    out[3] = far
    out[4] = f32(big & 3)


@gust.kernel(independent=("total",))
def widen(id: SV_DispatchThreadID, x: RWStructuredBuffer[i64], k: i64, total: RWStructuredBuffer[i64]) -> None:
    gust.atomic_add(total, 0, x[id.x])
    x[id.x] = x[id.x] * k // 7


@gust.kernel
def resize(
    id: SV_DispatchThreadID, image: Texture2D[Vec4], sampler: Sampler, out: WriteTexture2D[Rgba32Float]
) -> None:
    out.store(id.x, id.y, image.sample(sampler, (Vec2(id.xy) + 0.5) / Vec2(out.width, out.height)))


@gust.kernel(workgroup_size=64, independent=("total",))
def add_up(id: SV_DispatchThreadID, x: StructuredBuffer[i32], total: RWStructuredBuffer[i32]) -> None:
    gust.atomic_add(total, 0, x[id.x])


@add_up.variant(requires="subgroups")
def _(id: SV_DispatchThreadID, x: StructuredBuffer[i32], total: RWStructuredBuffer[i32]) -> None:
    partial = gust.subgroup_add(x[id.x] if id.x < len(x) else 0)
    if gust.subgroup_elect():
        gust.atomic_add(total, 0, partial)
        gust.atomic_max(total, 1, 1)


@add_up.variant(requires=("subgroups", "f64"))
def _(id: SV_DispatchThreadID, x: StructuredBuffer[i32], total: RWStructuredBuffer[i32]) -> None:
    gust.atomic_add(total, 0, i32(gust.f64(x[id.x])))


@gust.kernel(independent=True)
def halve(id: SV_DispatchThreadID, x: RWStructuredBuffer[f16]) -> None:
    x[id.x] *= 0.5


@gust.kernel(workgroup_size=1024, independent=True)
def crowded(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]) -> None:
    x[id.x] = gust.local_id().x


@gust.kernel(independent=True)
def double(id: SV_DispatchThreadID, x: RWStructuredBuffer[T]) -> None:
    x[id.x] *= 2


@gust.kernel(independent=True)
def positive(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]) -> None:
    print("at", id.x)
    assert x[id.x] > 0, f"found {x[id.x]}"
    x[id.x] = 0


@gust.kernel
def show(
    id: SV_DispatchThreadID, body: Body, outcome: Result[f32, Mood], pair: tuple[f32 | None, Mat2]
) -> None:
    print(body, outcome, pair, body.mood, f"{body.mood!r} {body.inner.flag:d} {body.position!r:>24}")


@gust.gpu
def mix(a: f32, b: f32, t: f32 = 0.5) -> f32:
    return a + (b - a) * t


@gust.gpu
def split(n: i32, table: StructuredBuffer[Vec2]) -> tuple[Vec2, bool]:
    return table[n % len(table)], n > 2


@gust.gpu
def root(x: f32) -> Result[f32, Mood]:
    return Err(Mood.WILD) if x < 0 else Ok(gust.sqrt(x))


@gust.gpu
def _private(x: f32) -> f32:
    return x
