"""Extents, buffers of each rank, wide loads and `par_for`."""

import numpy as np
import pytest

import gust
from gust import (
    Buffer2D,
    GpuVec,
    RWBuffer2D,
    RWBuffer3D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    f32,
    i32,
)


def test_a_2d_buffer_is_indexed_by_row_and_then_column(device):
    @gust.kernel
    def transpose(id: SV_DispatchThreadID, a: Buffer2D[i32], out: RWBuffer2D[i32]):
        height, width = a.shape
        row = a[id.y]
        out[id.x, id.y] = row[id.x] + a[id.y][width - 1] + len(a) * height

    a, out = np.arange(9 * 35, dtype=np.int32).reshape(9, 35), np.zeros((35, 9), np.int32)
    transpose.dispatch((35, 9), a, out)
    np.testing.assert_array_equal(out, (a + a[:, -1:] + 81).T)


def test_each_point_of_a_3d_extent_runs_once(device):
    @gust.kernel
    def number(id: SV_DispatchThreadID, out: RWBuffer3D[i32]):
        out[id.z, id.y, id.x] += 1 + id.x + 10 * id.y + 100 * id.z

    out, expected = np.zeros((2, 4, 6, 8), np.int32)
    number.dispatch((7, 5, 3), out)
    expected[:3, :5, :7] = np.fromfunction(lambda z, y, x: 1 + x + 10 * y + 100 * z, (3, 5, 7))
    np.testing.assert_array_equal(out, expected)


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize("steps", [1, 64], ids=["short", "long"])
def test_each_row_runs_once_however_many_a_thread_takes(device, steps):
    @gust.kernel(workgroup_size=(2, 2))
    def number(id: SV_DispatchThreadID, out: RWBuffer2D[i32]):
        out[id.y, id.x] += sum([id.x + step * id.y + (id.y >> 30) * id.x for step in range(1, steps + 1)])

    # The last height is past 65,535 workgroups, so that its dispatch is folded.
    for height in [*range(1, 35), 1_100_003]:
        out, expected = np.zeros((2, height + 9, 4), np.int32)
        number.dispatch((3, height), out)
        y, x = np.indices((height, 3))
        expected[:height, :3] = steps * x + steps * (steps + 1) // 2 * y
        np.testing.assert_array_equal(out, expected)


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize("extent", [(140_001, 2), (3, 66_000)])
def test_a_folded_2d_dispatch_runs_each_workgroup_once(device, extent):
    @gust.kernel(workgroup_size=(2, 1))
    def mirror(id: SV_DispatchThreadID, out: RWBuffer2D[i32]):
        tile, lane, group = gust.workgroup_array(i32, 2), gust.local_id().x, gust.group_id()
        tile[lane] = id.x
        gust.workgroup_barrier()
        if id.x < out.shape[1]:
            gust.atomic_add(out, (id.y, id.x), tile[1 - lane] + group.x + 7 * group.y)

    out = np.zeros(extent[::-1], np.int32)
    mirror.dispatch(extent, out)
    y, x = np.indices(out.shape)
    np.testing.assert_array_equal(out, (x ^ 1) + x // 2 + 7 * y)


@pytest.mark.only_on("gpu", "cpu")
def test_a_folded_1d_dispatch_with_a_barrier_runs_no_extra_workgroup(device):
    @gust.kernel(workgroup_size=2, independent=True)
    def count(id: SV_DispatchThreadID, seen: RWStructuredBuffer[i32]):
        gust.workgroup_barrier()
        gust.atomic_add(seen, 0, 1)
        gust.atomic_max(seen, 1, id.x)

    seen = np.zeros(2, np.int32)
    count.dispatch(140_001, seen)
    assert seen.tolist() == [140_002, 140_001]


@gust.kernel
def sometimes(
    id: SV_DispatchThreadID,
    a: StructuredBuffer[i32],
    out: RWStructuredBuffer[i32],
    odd: RWStructuredBuffer[bool],
):
    i = id.x
    if i >= len(a):
        return
    if a[i] % 3 == 0:
        return
    odd[i] = a[i] % 2 == 1
    if odd[i]:
        out[i] = a[i] * 10


@pytest.mark.parametrize("n", [1, 3, 4, 6, 1025])
def test_elements_that_an_elementwise_kernel_skips_are_kept(device, n):
    a, out, odd = np.arange(1, n + 1, dtype=np.int32), np.full(n, -1, np.int32), np.ones(n, bool)
    sometimes.dispatch(n, a, out, odd)
    np.testing.assert_array_equal(odd, (a % 3 == 0) | (a % 2 == 1))
    np.testing.assert_array_equal(out, np.where((a % 3 != 0) & (a % 2 == 1), a * 10, -1))


def test_an_index_that_changes_is_not_taken_for_the_id(device):
    @gust.kernel
    def previous(id: SV_DispatchThreadID, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]):
        i = id.x
        if i - 1 >= 0:
            i -= 1
        out[id.x] = a[i]

    out = GpuVec.zeros(7, i32)
    previous.dispatch(7, list(range(7)), out)
    assert out.to_numpy().tolist() == [0, 0, 1, 2, 3, 4, 5]


def test_par_for_takes_what_it_captures_as_arguments(device):
    def scaled(image, gain):
        out = np.zeros(image.shape[::-1], np.float32)

        @gust.par_for(*out.shape)
        def _(row: int, column: int):
            out[row, column] = image[column, row] * gain + f32(image.shape[0])

        return out

    for shape, gain in ((3, 5), 2.0), ((4, 2), -0.5), ((1, 2), 3):
        image = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        np.testing.assert_array_equal(scaled(image, gain), image.T * gain + shape[0])
