"""Grey and RGB images as textures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import GpuTexture, Sampler, SV_DispatchThreadID, Texture2D, Vec3, Vec4, WriteTexture2D, f32, formats

pytestmark = pytest.mark.usefixtures("device")
LINEAR = Sampler("linear")
PHOTO = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)


@pytest.mark.parametrize(
    ("texel", "format", "image"), [(f32, formats.R8Unorm, PHOTO[..., 0]), (Vec3, formats.Rgb8Unorm, PHOTO)]
)
def test_bytes_are_read_and_written_as_fractions(texel, format, image):
    @gust.kernel
    def invert(id: SV_DispatchThreadID, image: Texture2D[texel], out: WriteTexture2D[format]) -> None:
        out.store(id.x, id.y, 1 - image.load(id.x, id.y))

    out = GpuTexture.zeros((5, 7), format)
    invert.dispatch((7, 5), image, out)
    assert_array_equal(out.to_numpy(), 255 - image, strict=True)


@pytest.mark.parametrize("image", [PHOTO, PHOTO / np.float32(255)])
def test_rgb_serves_as_rgba_that_is_opaque(image):
    @gust.kernel
    def between(id: SV_DispatchThreadID, image: Texture2D[Vec4], out: gust.RWStructuredBuffer[Vec4]) -> None:
        out[id.x] = image.sample(LINEAR, (id.x + 1) / 7, 0.1)

    means = (PHOTO[0, :-1] / 255 + PHOTO[0, 1:] / 255) / 2
    for given in (image, GpuTexture.from_numpy(image)):
        between.dispatch(6, given, out := np.zeros((6, 4), np.float32))
        assert_allclose(out, np.pad(means, ((0, 0), (0, 1)), constant_values=1), atol=1e-5)
