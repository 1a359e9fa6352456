"""Textures: halve an 8-bit image with a linear sampler, then mark and count its bright texels."""

import numpy as np

import gust
from gust import (
    GpuTexture,
    GpuVec,
    RWStructuredBuffer,
    Sampler,
    SV_DispatchThreadID,
    Texture2D,
    Vec2,
    Vec4,
    WriteTexture2D,
    f32,
    i32,
    u32,
)
from gust.formats import R32Float, R32Uint

HEIGHT = 21
# Half-way between two sums of twelve bytes, so that no rounding error can cross it.
THRESHOLD = 1530.5 / (12 * 255)


@gust.kernel
def shrink(
    id: SV_DispatchThreadID, image: Texture2D[Vec4], sampler: Sampler, grey: WriteTexture2D[R32Float]
) -> None:
    colour = image.sample(sampler, (Vec2(id.xy) + 0.5) / Vec2(grey.width, grey.height))
    grey.store(id.x, id.y, (colour.r + colour.g + colour.b) / 3)


@gust.kernel(independent=("count",))
def threshold(
    id: SV_DispatchThreadID, grey: Texture2D[f32], mask: WriteTexture2D[R32Uint], count: RWStructuredBuffer[i32]
) -> None:
    bright = grey.load(id.x, id.y) > THRESHOLD
    mask.store(id.x, id.y, u32(bright))
    if bright:
        gust.atomic_add(count, 0, 1)


def main(n: int = 37) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (2 * HEIGHT, 2 * n, 4), dtype=np.uint8)

    image = GpuTexture.from_numpy(pixels)
    grey, mask = GpuTexture.zeros((HEIGHT, n), R32Float), GpuTexture.zeros((HEIGHT, n), R32Uint)
    count = GpuVec.zeros(1, i32)
    shrink.dispatch((n, HEIGHT), image, Sampler(filter="linear"), grey)
    threshold.dispatch((n, HEIGHT), grey, mask, count)

    expected = pixels[..., :3].reshape(HEIGHT, 2, n, 2, 3).mean(axis=(1, 3, 4)) / 255 > THRESHOLD
    np.testing.assert_array_equal(mask.to_numpy(), expected)
    np.testing.assert_array_equal(count.to_numpy(), [expected.sum()])
    print(
        f"texture_threshold: {expected.sum()} bright texels found on {gust.default_device().name} match NumPy"
    )


if __name__ == "__main__":
    main()
