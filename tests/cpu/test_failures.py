"""A bad index is reported, and touches nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import RWBuffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32

pytestmark = pytest.mark.usefixtures("each_simd")


@gust.kernel(independent=True)
def shifted(id: SV_DispatchThreadID, by: i32, limit: i32, out: RWStructuredBuffer[i32]) -> None:
    if id.x < limit:
        out[id.x + by] = 1


@gust.kernel(independent=("out",))
def scatter(id: SV_DispatchThreadID, where: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
    out[where[id.x]] = 1


@pytest.mark.parametrize(("by", "first"), [(-1, 0), (1, 199), (130, 70), (2**31 - 5, 0), (-(2**31), 0)])
def test_the_first_bad_invocation_is_named(by, first):
    memory = np.zeros(600, np.int32)
    with pytest.raises(gust.KernelError, match=rf"(?s){first + by}\b.*invocation \({first}, 0, 0\)") as caught:
        shifted.dispatch(200, by, 200, memory[200:400])
    assert "out[id.x + by] = 1" in str(caught.value)
    assert not memory[:200].any()
    assert not memory[400:].any()


def test_lanes_that_are_masked_off_raise_nothing():
    out = np.zeros(70, np.int32)
    shifted.dispatch(200, 3, 67, out)
    assert_array_equal(out, np.arange(70) >= 3)
    shifted.dispatch(200, 3, 0, np.zeros(0, np.int32))


@pytest.mark.parametrize("bad", [-1, 10, 2**30])
def test_a_bad_index_from_data(bad):
    where = np.zeros(100, np.int32)
    where[77] = bad
    with pytest.raises(gust.KernelError, match=r"invocation \(77, 0, 0\)"):
        scatter.dispatch(100, where, np.zeros(10, np.int32))


def test_a_column_past_the_row_is_bad_though_it_is_inside_the_buffer():
    @gust.kernel
    def fill(id: SV_DispatchThreadID, out: RWBuffer2D[i32]) -> None:
        out[id.y, id.x + id.y] = 1

    with pytest.raises(gust.KernelError, match=r"invocation \(63, 1, 0\)"):
        fill.dispatch((64, 2), np.zeros((3, 64), np.int32))


def test_a_failure_after_a_barrier():
    @gust.kernel(workgroup_size=128)
    def check(id: SV_DispatchThreadID, data: StructuredBuffer[i32]) -> None:
        gust.workgroup_barrier()
        assert data[id.x] != 200, f"found {data[id.x]}"

    with pytest.raises(gust.KernelError, match=r"(?s)found 200.*invocation \(200, 0, 0\)"):
        check.dispatch(256, np.arange(256, dtype=np.int32))
