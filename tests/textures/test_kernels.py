"""Kernels load and store texels exactly, and each texture parameter takes only what fits it."""

import numpy as np
import pytest
from tests.textures.test_images import LAYOUTS, VIEWS, image_of

import gust
from gust import (
    ArgumentError,
    GpuTexture,
    GpuVec,
    IVec2,
    IVec4,
    RWBuffer2D,
    RWStructuredBuffer,
    Sampler,
    StorageTexture2D,
    SV_DispatchThreadID,
    Texture2D,
    UVec2,
    UVec4,
    Vec2,
    Vec4,
    WriteTexture2D,
    f32,
    formats,
    i32,
    u32,
)

_TEXELS = [f32, u32, i32, Vec2, UVec2, IVec2, Vec4, UVec4, IVec4, Vec4, f32, gust.Vec3, gust.Vec3]
TEXELS = dict(zip(LAYOUTS, _TEXELS, strict=True))


def turn_kernel(T, F):
    @gust.kernel
    def turn(id: SV_DispatchThreadID, image: Texture2D[T], out: WriteTexture2D[F]):
        out.store(id.y, out.height - 1 - id.x, image.load(id.x, id.y))

    return turn


TURN = {format: turn_kernel(texel, format) for format, texel in TEXELS.items()}
turn_floats, turn_bytes = TURN[formats.R32Float], TURN[formats.Rgba8Unorm]


@pytest.mark.parametrize("format", LAYOUTS)
def test_loads_and_stores_are_exact(device, format):
    image, out = image_of(format, 21, 37), GpuTexture.zeros((37, 21), format)
    TURN[format].dispatch((37, 21), GpuTexture.from_numpy(image), out)
    np.testing.assert_array_equal(out.to_numpy(), np.rot90(image))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("format", [formats.R32Float, formats.Rgba8Unorm])
def test_numpy_images_of_any_layout_are_read_and_written_in_place(device, format, view):
    image, out = VIEWS[view](image_of(format, 6, 6))[:2, :2], VIEWS[view](np.zeros_like(image_of(format, 6, 6)))
    expected = out.copy()
    expected[-2:, :2] = np.rot90(image)
    TURN[format].dispatch((2, 2), image, out)
    np.testing.assert_array_equal(out, expected)


def test_one_kernel_reads_bytes_and_floats_in_turn(device):
    bytes_, floats = np.arange(256, dtype=np.uint8).reshape(8, 8, 4), image_of(formats.Rgba32Float, 8, 8)
    out = GpuTexture.zeros((8, 8), formats.Rgba32Float)
    for wrap in GpuTexture.from_numpy, np.asarray:
        for image, expected in [(bytes_, bytes_ / 255), (floats, floats)] * 2:
            TURN[formats.Rgba32Float].dispatch((8, 8), wrap(image), out)
            np.testing.assert_allclose(out.to_numpy(), np.rot90(expected), rtol=3e-7)


def test_the_ends_of_a_bytes_range_are_exact(device):
    out = np.zeros((1, 1, 4), np.float32)
    TURN[formats.Rgba32Float].dispatch((1, 1), np.array([[[0, 255, 255, 0]]], np.uint8), out)
    assert out.tolist() == [[[0, 1, 1, 0]]]


def test_a_store_to_bytes_clamps_and_rounds(device):
    values = np.array(
        [[[-1, 2, np.nan, np.inf]], [[0.4 / 255, 0.6 / 255, 254.4 / 255, 254.6 / 255]]], np.float32
    )
    out = np.zeros((1, 2, 4), np.uint8)
    turn_bytes.dispatch((1, 2), values, out)
    assert out.tolist() == [[[0, 255, 0, 255], [0, 1, 254, 255]]]


@pytest.mark.parametrize("F", [formats.R32Float, formats.R32Uint, formats.R32Sint])
def test_a_storage_texture_is_updated_in_place(device, F):
    @gust.kernel
    def double(id: SV_DispatchThreadID, image: StorageTexture2D[F]):
        if id.x < image.width and id.y < image.height:
            image.store(id.x, id.y, image.load(id.x, id.y) * 2)

    image = image_of(F)
    texture = GpuTexture.from_numpy(image)
    double.dispatch((8, 8), texture)
    double.call((8, 8), texture).dispatch()
    np.testing.assert_array_equal(texture.to_numpy(), image * 4)


@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("extent", [(8, 5), (7, 6)])
def test_a_texel_outside_the_texture_is_an_error(device, extent):
    with pytest.raises(gust.KernelError, match="out of range.*image"):
        turn_floats.dispatch(extent, image_of(formats.R32Float), np.zeros((9, 9), np.float32))


def test_one_texture_may_be_read_through_two_parameters(device):
    @gust.kernel
    def product(id: SV_DispatchThreadID, a: Texture2D[i32], b: Texture2D[i32], out: RWStructuredBuffer[i32]):
        out[id.x] = a.load(id.x, 0) * b.load(id.x, 1)

    texture, out = GpuTexture.from_numpy(np.array([[2, 3], [5, 7]], np.int32)), np.zeros(2, np.int32)
    product.dispatch(2, texture, texture, out)
    assert out.tolist() == [10, 21]


def test_a_graph_uploads_runs_and_reads_textures(device):
    image = image_of(formats.Rgba8Unorm)
    source, target = (GpuTexture.zeros(shape, formats.Rgba8Unorm) for shape in [(5, 7), (7, 5)])
    graph = gust.StagedGraph()
    graph.write(source, image)
    graph.run(turn_bytes.call((7, 5), source, target))
    token = graph.read(target)
    np.testing.assert_array_equal(graph.execute()[token], np.rot90(image), strict=True)


def freed(texture):
    texture.free()
    return texture


def floats():
    return GpuTexture.zeros((2, 2), formats.R32Float)


REFUSALS = {
    "another texel type": (
        lambda: [GpuTexture.zeros((2, 2), formats.R32Uint), floats()],
        r"'image'.*Texture2D\[f32\].*r32uint",
    ),
    "another format to write": (
        lambda: [floats(), GpuTexture.zeros((2, 2), formats.Rg32Float)],
        "'out'.*r32float.*rg32float",
    ),
    "bytes for one channel": (
        lambda: [GpuTexture.zeros((2, 2), formats.Rgba8Unorm), floats()],
        "'image'.*rgba8unorm",
    ),
    "a buffer": (lambda: [GpuVec.zeros((2, 2), f32), floats()], "'image'.*must be a GpuTexture.*GpuVec"),
    "a sampler": (lambda: [Sampler(), floats()], "'image'.*must be a GpuTexture.*Sampler"),
    "float64": (lambda: [np.zeros((2, 2)), floats()], "'image'.*float64.*float32"),
    "three channels": (
        lambda: [np.zeros((2, 2, 3), np.uint8), floats()],
        "'image'.*r32float needs one of float32",
    ),
    "no texels": (lambda: [np.zeros((2, 0), np.float32), floats()], "'image'.*at least one texel"),
    "read and written": (lambda: [floats()] * 2, "'out'.*shares memory with 'image'"),
    "a read-only output": (lambda: [floats(), np.broadcast_to(np.float32(0), (2, 2))], "'out'.*read-only"),
    "freed": (lambda: [freed(floats()), floats()], "'image'.*freed"),
    "two devices": (
        lambda: [floats(), GpuTexture.zeros((2, 2), formats.R32Float, device=gust.open_device("twin"))],
        "different devices",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_an_argument_that_does_not_fit_is_refused(device, case):
    arguments, message = REFUSALS[case]
    turn_floats.dispatch((2, 2), floats(), floats())  # A call that fitted must not let the next one through.
    with pytest.raises(ArgumentError, match=message):
        turn_floats.dispatch((2, 2), *arguments())


def test_bytes_do_not_pass_for_the_word_that_stores_them(device):
    words, bytes_ = (GpuTexture.zeros((2, 2), format) for format in (formats.R32Uint, formats.Rgba8Unorm))
    with pytest.raises(ArgumentError, match="'out'.*rgba8unorm.*r32uint"):
        turn_bytes.dispatch((2, 2), bytes_, words)


def test_a_texture_is_not_a_buffer(device):
    @gust.kernel
    def fill(id: SV_DispatchThreadID, out: RWBuffer2D[f32]):
        out[id.y, id.x] = 1.0

    with pytest.raises(ArgumentError, match="'out'.*GpuTexture"):
        fill.dispatch((2, 2), floats())


@pytest.mark.parametrize("other", ["linear", (True, False), None])
def test_only_a_sampler_is_a_sampler(device, other):
    @gust.kernel
    def corner(id: SV_DispatchThreadID, image: Texture2D[f32], sampler: Sampler, out: RWStructuredBuffer[f32]):
        out[id.x] = image.sample(sampler, 0.0, 0.0)

    with pytest.raises(ArgumentError, match="'sampler'.*Sampler"):
        corner.dispatch(1, floats(), other, np.zeros(1, np.float32))


def test_the_descriptor_names_the_textures():
    assert [p.type for p in turn_bytes.descriptor.parameters] == [
        "Texture2D[Vec4]",
        "WriteTexture2D[rgba8unorm]",
    ]
