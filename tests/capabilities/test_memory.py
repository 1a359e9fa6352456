"""Four-wide loads and stores, and the uniform load of workgroup memory."""

import numpy as np
import pytest

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32, u32


def doubling(T):
    @gust.kernel(independent=True)
    def double(id: SV_DispatchThreadID, x: StructuredBuffer[T], out: RWStructuredBuffer[T]):
        if id.x < len(x) // 4:
            gust.store4(out, id.x, gust.load4(x, id.x).wzyx * 2)
        else:
            for i in range(4 * id.x, len(x)):
                out[i] = x[i] * 2

    return double


DOUBLE = {element: doubling(element) for element in (f32, i32, u32)}


def doubled(x):
    body = x.size // 4 * 4
    return 2 * np.concatenate([x[:body].reshape(-1, 4)[:, ::-1].ravel(), x[body:]])


@pytest.mark.parametrize("length", [1, 3, 4, 5, 7, 1030])
@pytest.mark.parametrize("element", DOUBLE)
def test_four_wide_accesses_mix_with_a_scalar_tail(device, element, length):
    x, out = np.arange(1, length + 1, dtype=gust.dtype(element)), GpuVec.zeros(length, element)
    DOUBLE[element].dispatch(length // 4 + 1, GpuVec.from_numpy(x), out)
    np.testing.assert_array_equal(out.to_numpy(), doubled(x))


def test_an_array_need_not_start_on_16_bytes(device):
    x, out = np.arange(40, dtype=np.float32)[1:36], np.zeros(40, np.float32)
    DOUBLE[f32].dispatch(9, x, out[3:38])
    np.testing.assert_array_equal(out, np.pad(doubled(x), (3, 2)))


def test_a_four_wide_load_sees_the_invocations_own_scalar_store(device):
    @gust.kernel(independent=True)
    def mixed(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]):
        x[4 * id.x + 1] = -1
        gust.store4(x, id.x, gust.load4(x, id.x) + 10)
        x[4 * id.x] += x[4 * id.x + 3]

    x = np.arange(8, dtype=np.int32)
    mixed.dispatch(2, x)
    assert x.tolist() == [23, 9, 12, 13, 31, 9, 16, 17]


@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("index", [1, -1, 2**30])
def test_a_run_of_four_that_leaves_the_buffer_is_an_error(device, index):
    @gust.kernel(independent=True)
    def overrun(id: SV_DispatchThreadID, x: RWStructuredBuffer[f32], at: i32):
        x[0] = gust.load4(x, at).x

    with pytest.raises(gust.KernelError, match="out of range"):
        overrun.dispatch(1, np.zeros(7, np.float32), index)


def test_a_uniform_load_may_decide_how_often_a_barrier_is_reached(device):
    @gust.kernel(workgroup_size=8)
    def rotate(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]):
        ring, turns = gust.workgroup_array(i32, 8), gust.workgroup_array(i32, 1)
        lane, value = gust.local_id().x, x[id.x]
        if lane == 7:
            turns[0] = value % 5
        for _ in range(gust.workgroup_uniform_load(turns, 0)):
            ring[lane] = value
            gust.workgroup_barrier()
            value = ring[(lane + 1) % 8]
            gust.workgroup_barrier()
        x[id.x] = value

    x = np.arange(24, dtype=np.int32)
    expected = np.concatenate([np.roll(row, -(row[7] % 5)) for row in x.reshape(3, 8)])
    rotate.dispatch(24, x)
    np.testing.assert_array_equal(x, expected)


def test_the_item_may_be_overwritten_straight_after_a_uniform_load(device):
    @gust.kernel(workgroup_size=64)
    def relay(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]):
        slot = gust.workgroup_array(i32, 1)
        for turn in range(0, 64, 21):
            if id.x == turn:
                slot[0] = turn
            out[id.x] += gust.workgroup_uniform_load(slot, 0)

    out = np.zeros(64, np.int32)
    relay.dispatch(64, out)
    assert set(out.tolist()) == {0 + 21 + 42 + 63}
