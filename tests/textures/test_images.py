"""`GpuTexture` holds a NumPy image unchanged, and says what is wrong with one that it cannot hold."""

import copy

import numpy as np
import pytest

import gust
from gust import ArgumentError, GpuTexture, formats

# The dtype, and the axes after the height and the width.
LAYOUTS = {
    formats.R32Float: (np.float32, ()),
    formats.R32Uint: (np.uint32, ()),
    formats.R32Sint: (np.int32, ()),
    formats.Rg32Float: (np.float32, (2,)),
    formats.Rg32Uint: (np.uint32, (2,)),
    formats.Rg32Sint: (np.int32, (2,)),
    formats.Rgba32Float: (np.float32, (4,)),
    formats.Rgba32Uint: (np.uint32, (4,)),
    formats.Rgba32Sint: (np.int32, (4,)),
    formats.Rgba8Unorm: (np.uint8, (4,)),
    formats.R8Unorm: (np.uint8, ()),
    formats.Rgb8Unorm: (np.uint8, (3,)),
    formats.Rgb32Float: (np.float32, (3,)),
}
VIEWS = {
    "flipped": lambda x: x[::-1, ::-1],
    "strided": lambda x: x[1::2, ::3],
    "transposed": lambda x: x.swapaxes(0, 1),
    "last axis reversed": lambda x: x[..., ::-1],
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "unaligned": lambda x: np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1).reshape(x.shape),
}


def image_of(format, height=5, width=7):
    (dtype, channels), rng = LAYOUTS[format], np.random.default_rng(0)
    shape = (height, width, *channels)
    if dtype is np.float32:
        return rng.standard_normal(shape, dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("format", LAYOUTS)
def test_the_format_follows_from_dtype_and_channels(device, format):
    image = image_of(format)
    texture = GpuTexture.from_numpy(image)
    assert (texture.format, texture.width, texture.height, texture.device) == (format, 7, 5, device)
    np.testing.assert_array_equal(texture.to_numpy(), image, strict=True)


@pytest.mark.parametrize("format", LAYOUTS)
def test_zeros_can_be_overwritten(device, format):
    image = image_of(format)
    GpuTexture.from_numpy(image).free()  # Leaves used memory in the pool.
    texture = GpuTexture.zeros((5, 7), format)
    np.testing.assert_array_equal(texture.to_numpy(), np.zeros_like(image), strict=True)
    texture.write(image)
    np.testing.assert_array_equal(texture.to_numpy(), image)


@pytest.mark.parametrize("width", [1, 63, 65, 70_001])
def test_any_width_will_do(device, width):
    image = image_of(formats.Rgba8Unorm, 2, width)
    np.testing.assert_array_equal(GpuTexture.from_numpy(image).to_numpy(), image)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("format", [formats.R32Sint, formats.Rg32Float, formats.Rgba8Unorm])
def test_memory_layout_makes_no_difference(device, format, view):
    image = VIEWS[view](image_of(format))
    np.testing.assert_array_equal(GpuTexture.from_numpy(image).to_numpy(), image)


def test_one_channel_may_have_an_axis(device):
    image = image_of(formats.R32Float)
    np.testing.assert_array_equal(GpuTexture.from_numpy(image[..., None]).to_numpy(), image)


def test_naming_a_format_converts_the_numbers(device):
    image = np.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(
        GpuTexture.from_numpy(image, formats.R32Float).to_numpy(), image.astype(np.float32), strict=True
    )


@pytest.mark.only_on("twin")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.zeros((2, 2))], r"float64.*astype\(np.float32\)$"),
        ([np.zeros((2, 2, 2), np.uint8)], r"RGBA in uint8.*/ 255"),
        ([np.zeros(4, np.float32)], r"an image is \(height, width"),
        ([np.zeros((2, 2, 2, 2), np.float32)], r"an image is \(height, width"),
        ([np.zeros((4, 8, 8), np.float32)], "last axis must hold 1 to 4 channels"),
        ([np.zeros((0, 2), np.float32)], "at least one texel"),
        ([[[1.0]]], "NumPy array, not list"),
        ([np.ma.zeros((2, 2), np.float32)], "masked"),
        ([np.zeros((2, 2), np.float32), formats.Rg32Float], r"rg32float needs .* \(height, width, 2\)"),
        ([np.zeros((2, 2, 4), np.float32), formats.Rgba8Unorm], "rgba8unorm needs one of uint8"),
        ([np.full((2, 2), -1), formats.R32Uint], "outside the range of u32"),
        ([np.zeros((2, 2), np.float32), gust.f32], "not a texture format.*R32Float"),
    ],
)
def test_a_bad_image_is_refused(device, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        GpuTexture.from_numpy(*arguments)


@pytest.mark.parametrize("shape", [(0, 4), (4, -1), 4, (2, 2, 4), (2.0, 2), (True, 2)])
def test_a_bad_size_is_refused(shape):
    with pytest.raises(ArgumentError, match=r"\(height, width\)"):
        GpuTexture.zeros(shape, formats.R32Float)


def test_a_size_past_the_limit_is_refused(device):
    with pytest.raises(gust.DeviceLimitError):
        GpuTexture.zeros((2**20, 2**20), formats.Rgba32Float)


@pytest.mark.parametrize("other", [np.ones((7, 5), np.float32), np.ones((5, 7), np.int32)])
def test_a_refused_write_changes_nothing(device, other):
    texture = GpuTexture.zeros((5, 7), formats.R32Float)
    with pytest.raises(ArgumentError, match="the image to write"):
        texture.write(other)
    assert not texture.to_numpy().any()


def test_a_freed_texture_says_so(device):
    texture = GpuTexture.zeros((5, 7), formats.R32Float)
    texture.free()
    texture.free()
    assert repr(texture) == "<GpuTexture[R32Float], 7 wide and 5 high, freed>"
    for use in texture.to_numpy, lambda: texture.write(image_of(formats.R32Float)):
        with pytest.raises(ArgumentError, match="GpuTexture has been freed"):
            use()


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("use", [np.asarray, copy.copy])
def test_a_texture_does_not_leave_its_device_unasked(device, use):
    with pytest.raises(TypeError, match="to_numpy"):
        use(GpuTexture.zeros((1, 1), formats.R32Float))
