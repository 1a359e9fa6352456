"""A constant negative index counts from the end, as in Python."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import Buffer3D, Mat2, RWBuffer2D, RWStructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32, u32

from .as_python import agrees

TABLE = np.arange(6, dtype=np.int32).reshape(2, 3)


def test_on_each_axis_of_a_buffer(device):
    @gust.kernel
    def edges(id: SV_DispatchThreadID, cube: Buffer3D[i32], out: RWBuffer2D[i32]) -> None:
        out[id.x, 0] = cube[-1, id.x, 0]
        out[id.x, 1] = cube[0, -2, u32(id.x)]
        out[id.x, -2] = cube[-2][id.x][-4]
        out[id.x][-1] = cube.shape[-1] * 10 + cube[0].shape[-2]

    cube, out = np.arange(24, dtype=np.int32).reshape(2, 3, 4), np.zeros((3, 4), np.int32)
    edges.dispatch(3, cube, out)
    assert_array_equal(out.T, [cube[-1, :, 0], cube[0, -2, :3], cube[-2, :, -4], [43] * 3])


def test_in_values_and_tables(device):
    @gust.gpu
    def ends(n: i32) -> tuple[f32, f32, i32, i32, i32, f32]:
        v, items, mixed, last = Vec3(n, 2, 3), [n, 5, 6], (0.5, n), -1
        v[-2] += 7
        items[-3] *= 2
        cells = int(TABLE[n % 2, -1]) + int(TABLE[-1][n % 3]) + int(TABLE[-2, -3])
        return v[-2] + v[last], Mat2(1, 2, n, 4)[-1, -2], items[-3], mixed[-1], cells, mixed[-2]

    agrees(ends, range(6))


def test_in_atomics_and_workgroup_arrays(device):
    @gust.kernel(workgroup_size=4, independent=("totals",))
    def tally(id: SV_DispatchThreadID, totals: RWStructuredBuffer[i32], grid: RWBuffer2D[i32]) -> None:
        shared = gust.workgroup_array(i32, 4)
        shared[id.x] = id.x + 1
        gust.workgroup_barrier()
        gust.atomic_add(totals, -1, shared[-1])
        gust.atomic_add(grid, (-2, -1), shared[-4])

    totals, grid = np.zeros(3, np.int32), np.zeros((2, 2), np.int32)
    tally.dispatch(4, totals, grid)
    assert (totals.tolist(), grid.tolist()) == ([0, 0, 16], [[0, 4], [0, 0]])


def test_the_end_of_a_captured_list_moves(device):
    history = [1, 2]

    @gust.gpu
    def latest(n: i32) -> i32:
        return n + history[-1]

    assert latest.map([10]).tolist() == [12]
    history.append(5)
    assert latest.map([10]).tolist() == [15]


@pytest.mark.only_on("cpu", "twin")
def test_one_past_the_start_or_found_at_run_time_is_out_of_range(device):
    a, out = np.zeros(2, np.float32), np.zeros(2, np.float32)
    with pytest.raises(gust.KernelError, match="out of range"):

        @gust.par_for(2)
        def _(i: int) -> None:
            out[i] = a[-3]

    with pytest.raises(gust.KernelError, match="index -1 is out of range"):

        @gust.par_for(2)
        def _(i: int) -> None:
            out[i] = a[i - 1]
