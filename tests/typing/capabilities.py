"""Typed use of wide scalars, subgroups and textures. Each ignore marks what both checkers must reject."""

from typing import assert_type

import gust
from gust import (
    GpuTexture,
    IVec4,
    RWStructuredBuffer,
    Sampler,
    StorageTexture2D,
    SV_DispatchThreadID,
    Texture2D,
    UVec4,
    Vec2,
    Vec4,
    WriteTexture2D,
    f16,
    f32,
    f64,
    i32,
    u64,
)
from gust.formats import R32Sint, Rgba8Unorm


@gust.kernel(workgroup_size=64, requires="subgroups")
def lanes(id: SV_DispatchThreadID, x: RWStructuredBuffer[f32], n: RWStructuredBuffer[i32], seed: u64) -> None:
    wide: f64 = f64(x[id.x]) * 0.1 + f16(seed >> 40)
    assert_type(gust.subgroup_add(x[id.x]), float)
    assert_type(gust.subgroup_shuffle(gust.load4(x, 0), gust.subgroup_lane() + 1), Vec4)
    assert_type(gust.subgroup_xor(gust.load4(n, 0)), IVec4)
    assert_type(gust.subgroup_ballot(wide > 0), UVec4)
    assert_type(gust.workgroup_uniform_load(gust.workgroup_array(Vec2, 1), 0), Vec2)
    gust.store4(x, 0, Vec4(1.0))
    gust.store4(x, 0, Vec2(1.0))  # type: ignore[call-overload]
    gust.subgroup_xor(1.5)  # type: ignore[type-var]


@gust.kernel
def paint(
    id: SV_DispatchThreadID,
    image: Texture2D[Vec4],
    sampler: Sampler,
    hits: StorageTexture2D[R32Sint],
    out: WriteTexture2D[Rgba8Unorm],
) -> None:
    assert_type(image.sample(sampler, Vec2(0.5)), Vec4)
    assert_type(hits.load(id.x, hits.height - 1), int)
    hits.store(0, 0, 1)
    out.store(id.x, id.y, image.sample(sampler, 0.5, 0.5) + image.load(0, 0))
    out.store(id.x, id.y, 0.5)  # type: ignore[arg-type]
    out.load(0, 0)  # type: ignore[attr-defined]
    image.store(0, 0, Vec4())  # type: ignore[attr-defined]


def host() -> None:
    image, hits = GpuTexture.zeros((2, 2), Rgba8Unorm), GpuTexture.zeros((2, 2), R32Sint)
    paint.dispatch(
        (image.width, image.height), image, Sampler("linear"), hits, GpuTexture.from_numpy(image.to_numpy())
    )
    paint.dispatch((2, 2), gust.GpuVec.zeros(4, Vec4), Sampler(), hits, image)  # type: ignore[arg-type]
    Sampler("cubic")  # type: ignore[arg-type]
