"""Buffers of bools, which take a byte an element on a device that `has_byte_masks`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuPool, GpuUniform, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Uniform

pytestmark = pytest.mark.usefixtures("device")
MASK = np.random.default_rng(0).random(37) < 0.5


@gust.gpu
def opposite(x: bool) -> bool:
    return not x


def test_a_map_over_masks():
    vec = GpuVec.from_numpy(MASK)
    for _ in range(2):  # The second call takes the fast path.
        assert_array_equal(opposite.map(MASK), ~MASK, strict=True)
        assert_array_equal(opposite.map(MASK[::2]), ~MASK[::2], strict=True)
        assert_array_equal(opposite.map_gpu(vec).to_numpy(), ~MASK, strict=True)
    assert opposite.map([True, False]).tolist() == [False, True]


def test_a_uniform_a_pool_and_a_fill():
    @gust.kernel
    def toggle(id: SV_DispatchThreadID, flags: RWStructuredBuffer[bool], by: Uniform[bool]) -> None:
        flags[id.x] = flags[id.x] != by

    pool = GpuPool(bool)
    pool.extend(MASK)
    pool.fill(True, start=1, stop=3)
    for by in (True, GpuUniform(True), GpuUniform(False), True):
        toggle.dispatch(pool, pool, by)
    assert_array_equal(pool.to_numpy(), ~np.r_[MASK[0], True, True, MASK[3:]])


def test_a_mask_is_no_buffer_of_bytes():
    with pytest.raises(gust.ArgumentError, match="must hold bool"):
        opposite.map_gpu(GpuVec.zeros(4, gust.u8))


@pytest.mark.only_on("cpu")
def test_the_cpu_uses_a_mask_where_it_lies():
    vec, seen = GpuVec.zeros(5, bool), np.zeros(5, bool)
    np.asarray(vec)[3] = True
    assert vec.to_numpy().tolist() == [False, False, False, True, False]

    # A copy would not be written back after the failure.
    with pytest.raises(gust.KernelError):

        @gust.par_for(1)
        def _(i):
            seen[2] = True
            assert i > 0

    assert seen.tolist() == [False, False, True, False, False]


def test_views_and_conversions_of_a_mask():
    vec, host = GpuVec.from_numpy(MASK), MASK.copy()
    opposite.map_gpu(vec[1:13:2], out=vec[21:27])
    host[21:27] = ~host[1:13:2]
    vec[::5] = host[::5] = True
    assert_array_equal(vec.to_numpy(), host)
    assert_array_equal(vec[::-1].astype(np.float32).to_numpy(), host[::-1].astype(np.float32), strict=True)
    assert GpuVec.from_numpy(np.int16([0, 256, -1])).astype(bool).to_numpy().tolist() == [False, True, True]
