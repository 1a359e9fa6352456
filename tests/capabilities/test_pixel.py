"""A pixel kernel computes what its grid form does, and the classifier says which kernels can be one."""

import numpy as np
import pytest

import gust
from gust import (
    GpuVec,
    IVec2,
    RWStructuredBuffer,
    Sampler,
    StructuredBuffer,
    SV_DispatchThreadID,
    Texture2D,
    UVec4,
    Vec2,
    Vec4,
    f32,
    i32,
    u32,
)

ROW = 8192


@gust.kernel(shape="pixel")
def scramble(id: SV_DispatchThreadID, key: u32, out: RWStructuredBuffer[u32]):
    out[id.x] = (u32(id.x) ^ key) * 0x9E3779B9


def scrambled(count, key):
    return (np.arange(count, dtype=np.uint32) ^ key) * np.uint32(0x9E3779B9)


@pytest.mark.parametrize("count", [0, 1, 5, ROW - 1, ROW, ROW + 1, 2 * ROW + 3])
def test_every_element_is_written(device, count):
    out = GpuVec.zeros(count, u32)
    scramble.dispatch(count, 0xABCD0000, out)
    np.testing.assert_array_equal(out.to_numpy(), scrambled(count, 0xABCD0000))


def test_several_outputs_of_each_kind(device):
    @gust.kernel(shape="pixel")
    def spread(
        id: SV_DispatchThreadID,
        x: StructuredBuffer[i32],
        a: RWStructuredBuffer[f32],
        b: RWStructuredBuffer[IVec2],
        c: RWStructuredBuffer[Vec4],
        d: RWStructuredBuffer[UVec4],
    ):
        total = 0
        for i in range(id.x % 4):
            total += x[i]
        a[id.x], b[id.x] = x[id.x] / 4, IVec2(total, -id.x)
        c[id.x], d[id.x] = Vec4(Vec2(id.x), 1.0, 2.0), UVec4(u32(x[len(x) - 1 - id.x]))

    x, index = np.arange(3, 40, dtype=np.int32), np.arange(37)
    a, b, c, d = (np.zeros(37, gust.dtype(element)) for element in (f32, IVec2, Vec4, UVec4))
    spread.dispatch(37, x, a, b, c, d)
    np.testing.assert_array_equal(a, x / 4)
    np.testing.assert_array_equal(b.T, [np.array([0, 3, 7, 12])[index % 4], -index])
    np.testing.assert_array_equal(c.T, [index, index, [1] * 37, [2] * 37])
    np.testing.assert_array_equal(d.T, [x[::-1]] * 4)


def test_pixel_and_grid_dispatches_keep_their_order(device):
    @gust.kernel
    def increment(id: SV_DispatchThreadID, x: RWStructuredBuffer[u32]):
        x[id.x] += 1

    @gust.kernel(shape="pixel")
    def triple(id: SV_DispatchThreadID, x: StructuredBuffer[u32], out: RWStructuredBuffer[u32]):
        out[id.x] = 3 * x[id.x]

    a, b, expected = GpuVec.zeros(100, u32), GpuVec.zeros(100, u32), scrambled(100, 1)
    scramble.dispatch(100, 1, a)
    for _ in range(3):
        increment.dispatch(100, a)
        triple.dispatch(100, a, b)
        a, b, expected = b, a, 3 * (expected + 1)
    np.testing.assert_array_equal(a.to_numpy(), expected)


def test_a_pixel_kernel_samples_a_texture(device):
    @gust.kernel(shape="pixel")
    def stretch(id: SV_DispatchThreadID, image: Texture2D[f32], sampler: Sampler, out: RWStructuredBuffer[f32]):
        out[id.x] = image.sample(sampler, (id.x + 0.5) / len(out), 0.5)

    out = np.zeros(4, np.float32)
    stretch.dispatch(4, np.array([[0, 4]], np.float32), Sampler("linear"), out)
    assert out.tolist() == [0, 1, 3, 4]


def test_an_assert_fails_for_real_elements_alone(device):
    @gust.kernel(shape="pixel")
    def checked(id: SV_DispatchThreadID, limit: i32, out: RWStructuredBuffer[i32]):
        assert id.x < limit, f"reached {id.x}"
        out[id.x] = id.x

    checked.dispatch(5, 5, np.zeros(5, np.int32))
    with pytest.raises(gust.KernelError, match="reached 4"):
        checked.dispatch(5, 4, np.zeros(5, np.int32))


def test_a_pixel_call_has_one_axis(device):
    with pytest.raises(gust.ArgumentError, match="pixel"):
        scramble.dispatch((2, 2), 1, np.zeros(4, np.uint32))


def test_a_pixel_output_cannot_be_independent(device):
    with pytest.raises((gust.ArgumentError, gust.CompileError), match="pixel"):
        scramble.dispatch(2, 1, gust.Independent(np.zeros(4, np.uint32)))


def test_a_pixel_call_covers_at_most_2_to_the_26_elements(device):
    out = np.zeros(2**26 + 1, np.uint32)  # Never touched, so it takes no memory.
    with pytest.raises(gust.DeviceLimitError, match="67,108,864"):
        scramble.dispatch(out.size, 1, out)


def test_an_unknown_shape_is_refused():
    with pytest.raises(gust.ArgumentError, match="grid.*pixel"):
        gust.kernel(shape="cpu")


def kernel_of(body, options="", output="RWStructuredBuffer[i32]"):
    head = f"def k(id: SV_DispatchThreadID, x: StructuredBuffer[i32], out: {output}):"
    lines = ["import gust", "from gust import *", f"@gust.kernel({options})", head]
    return gust.from_source("\n".join(lines + [f"    {line}" for line in body.splitlines()])).k


@pytest.mark.parametrize(
    "body",
    [
        "out[id.x] = x[0]",
        "i = id.x\nout[i] = x[i]",
        "if id.x < len(out):\n    out[id.x] = 1",
        "if x[id.x] > 0:\n    out[id.x] = 1\nelse:\n    out[id.x] = 2",
        "out[id.x] = 1\nif x[id.x] > 0:\n    out[id.x] = 2",
    ],
)
def test_a_kernel_that_could_be_pixel_is_grid_until_it_is_pinned(body):
    free, pinned = kernel_of(body).descriptor, kernel_of(body, 'shape="pixel"').descriptor
    assert (free.shape, pinned.shape) == ("grid", "pixel")
    assert tuple(free.compatible_shapes) == tuple(pinned.compatible_shapes) == ("grid", "pixel")
    assert '[shader("fragment")]' in pinned.slang_source


GRID_ONLY = {
    "a size": (811, "out[id.x] = 1", "workgroup_size=64"),
    "a barrier": (811, "workgroup_barrier()\nout[id.x] = 1", "workgroup_size=64"),
    "subgroups": (811, "out[id.x] = subgroup_add(1)", 'workgroup_size=64, requires="subgroups"'),
    "an atomic": (811, "atomic_add(out, id.x, 1)", ""),
    "print": (811, "print(id.x)\nout[id.x] = 1", ""),
    "a second axis": (811, "out[id.x] = id.y", ""),
    "a written texture": (811, "out.store(id.x, 0, 1)", "", "WriteTexture2D[gust.formats.R32Sint]"),
    "no output": (812, "pass", "", "StructuredBuffer[i32]"),
    "three components": (812, "out[id.x] = IVec3(1)", "", "RWStructuredBuffer[IVec3]"),
    "a wide output": (812, "out[id.x] = 1", "", "RWStructuredBuffer[i64]"),
    "an independent output": (812, "out[id.x] = 1", "independent=True"),
    "another index": (813, "out[len(out) - 1 - id.x] = 1", ""),
    "a changed index": (813, "i = id.x\ni = x[i]\nout[i] = 1", ""),
    "a read of the output": (813, "out[id.x] += 1", ""),
    "part of an element": (813, "out[id.x].x = 1", "", "RWStructuredBuffer[IVec2]"),
    "a path with no write": (814, "if x[id.x] > 0:\n    out[id.x] = 1", ""),
    "a write in a loop": (814, "for i in range(x[0]):\n    out[id.x] = i", ""),
    "a return": (814, "if x[id.x] > 0:\n    return\nout[id.x] = 1", ""),
}


@pytest.mark.parametrize("case", GRID_ONLY)
def test_a_grid_only_kernel_cannot_be_pinned(case):
    number, body, options, *output = GRID_ONLY[case]
    assert tuple(kernel_of(body, options, *output).descriptor.compatible_shapes) == ("grid",)
    with pytest.raises(gust.CompileError) as caught:
        _ = kernel_of(body, f'shape="pixel", {options}', *output).descriptor
    assert caught.value.code == f"GUST-E0{number}"
