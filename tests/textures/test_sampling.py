"""Sampling follows WebGPU's rules, which a NumPy model in float64 spells out."""

import numpy as np
import pytest
from tests.textures.test_images import image_of

import gust
from gust import (
    GpuTexture,
    RWStructuredBuffer,
    Sampler,
    StructuredBuffer,
    SV_DispatchThreadID,
    Texture2D,
    Vec2,
    Vec4,
    f32,
    formats,
)

SAMPLERS = [Sampler(filter, address) for filter in ("nearest", "linear") for address in ("clamp", "repeat")]


def lookup_kernel(T):
    @gust.kernel
    def lookup(
        id: SV_DispatchThreadID,
        image: Texture2D[T],
        sampler: Sampler,
        uv: StructuredBuffer[Vec2],
        out: RWStructuredBuffer[T],
    ):
        out[id.x] = image.sample(sampler, uv[id.x])

    return lookup


LOOKUP = {channels: lookup_kernel(T) for channels, T in {(): f32, (2,): Vec2, (4,): Vec4}.items()}


def sampled(image, sampler, uv):
    out = np.zeros((len(uv), *image.shape[2:]), np.float32)
    LOOKUP[image.shape[2:]].dispatch(
        len(uv), GpuTexture.from_numpy(image), sampler, np.array(uv, np.float32), out
    )
    return out


def weights(coordinates, size, sampler):
    """For each coordinate, the weight of every texel along one axis."""
    position, result = coordinates * size, np.zeros((len(coordinates), size))
    taps = [(np.floor(position), 1.0)]
    if sampler.filter == "linear":
        low, fraction = np.divmod(position - 0.5, 1)
        taps = [(low, 1 - fraction), (low + 1, fraction)]
    for index, weight in taps:
        inside = index % size if sampler.address == "repeat" else index.clip(0, size - 1)
        np.add.at(result, (np.arange(len(result)), inside.astype(int)), weight)
    return result


def model(image, sampler, uv):
    u, v = np.array(uv, np.float64).T
    texels = image / 255 if image.dtype == np.uint8 else image
    return np.einsum(
        "ny,nx,yx...->n...", weights(v, len(image), sampler), weights(u, image.shape[1], sampler), texels
    )


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
@pytest.mark.parametrize(
    "format", [formats.R32Float, formats.Rg32Float, formats.Rgba32Float, formats.Rgba8Unorm]
)
def test_sampling_matches_the_model(device, format, sampler):
    # Multiples of 1/256 fall on texels' edges with no rounding, so `nearest` has one right answer.
    uv = np.random.default_rng(0).integers(-640, 640, (200, 2)) / 256
    uv[:9] = [(u, v) for u in (-1, 0, 1) for v in (0, 0.5, 1)]
    for height, width in (5, 7), (8, 4), (1, 1):
        image = image_of(format, height, width)
        np.testing.assert_allclose(sampled(image, sampler, uv), model(image, sampler, uv), rtol=0, atol=1e-6)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_the_centre_of_a_texel_gives_it_exactly_whatever_lies_beside_it(device, sampler):
    image = np.array([[0.1, np.inf, -3e38, np.nan], [3e38, 0.7, 1e-30, -np.inf]], np.float32)
    uv = [((x + 0.5) / 4, (y + 0.5) / 2) for y in range(2) for x in range(4)]
    np.testing.assert_array_equal(sampled(image, sampler, uv), image.ravel())


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_a_coordinate_just_below_zero_or_far_away_matches_the_model(device, sampler):
    image, uv = image_of(formats.R32Float), [(-(2.0**-40), 0.5), (0.5, -(2.0**-40)), (2.0**33, -(2.0**40))]
    np.testing.assert_allclose(sampled(image, sampler, uv), model(image, sampler, uv), rtol=0, atol=1e-6)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_a_coordinate_that_is_not_finite_stays_inside_the_texture(device, sampler):
    out = sampled(np.full((3, 3), 2, np.float32), sampler, [(np.nan, 0), (0, np.inf), (-np.inf, np.nan)])
    assert np.all((out == 2) | np.isnan(out))


def test_a_blend_of_extreme_texels_does_not_overflow(device):
    image = np.array([[3e38, -3e38], [np.inf, 1]], np.float32)
    assert sampled(image, Sampler("linear"), [(0.5, 0.25), (0.5, 0.75)]).tolist() == [0, np.inf]


NEAREST = Sampler()


@gust.gpu
def brightness(image: Texture2D[f32], sampler: Sampler, u: f32) -> f32:
    return image.sample(sampler, u, 0.5)


def test_a_helper_takes_textures_and_samplers_and_a_sampler_may_be_a_default(device):
    @gust.kernel
    def resample(
        id: SV_DispatchThreadID, image: Texture2D[f32], out: RWStructuredBuffer[f32], sampler: Sampler = NEAREST
    ):
        out[id.x] = brightness(image, sampler, (id.x + 0.5) / len(out))

    image, out = np.array([[0, 4]], np.float32), np.zeros(4, np.float32)
    resample.dispatch(4, image, out)
    assert out.tolist() == [0, 0, 4, 4]
    resample.dispatch(4, image, out, Sampler(filter="linear"))
    assert out.tolist() == [0, 1, 3, 4]


def test_a_global_sampler_is_a_constant(device):
    @gust.kernel
    def resample(id: SV_DispatchThreadID, image: Texture2D[f32], out: RWStructuredBuffer[f32]):
        out[id.x] = image.sample(SAMPLERS[3], (id.x + 0.5) / len(out), 0.5)

    out = np.zeros(4, np.float32)
    resample.dispatch(4, np.array([[0, 4]], np.float32), out)
    assert out.tolist() == [1, 1, 3, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filter": "cubic"}, "'nearest' or 'linear'"),
        ({"address": "mirror"}, "'clamp' or 'repeat'"),
        ({"filter": True}, "filter"),
    ],
)
def test_an_unknown_sampler_option_is_refused(options, message):
    with pytest.raises(gust.ArgumentError, match=message):
        Sampler(**options)
