"""What the twin checks around subgroup operations, which order no memory."""

import itertools

import numpy as np
import pytest
from tests.twin.failures import failure_of, ints
from tests.twin.test_races import LOAD, RACING, READ, WRITE, touch

import gust
from gust import Buffer3D, RWStructuredBuffer, SV_DispatchThreadID, i32

# Some of these kernels race on purpose.
pytestmark = pytest.mark.filterwarnings(r"ignore:warning\[GUST-W02")

NOTHING = -1
subgroup_kernel = gust.kernel(workgroup_size=64, requires="subgroups")


@gust.kernel(workgroup_size=64, requires="subgroups", independent=True)
def scripted(id: SV_DispatchThreadID, script: Buffer3D[i32], cell: RWStructuredBuffer[i32]) -> None:
    for phase in range(script.shape[0]):
        for step in range(script.shape[1]):
            seen = touch(cell, script[phase, step, id.x]) if id.x < script.shape[2] else 0
            gust.subgroup_add(seen)
        gust.workgroup_barrier()


def races(script):
    try:
        scripted.dispatch(64, script, ints(0))
    except gust.KernelError as error:
        assert "data race on cell[0]" in str(error)
        return True
    return False


def should_race(script):
    return any(
        a != b and phase_a == phase_b and (how_a, how_b) in RACING
        for ((phase_a, _, a), how_a), ((phase_b, _, b), how_b) in itertools.permutations(
            np.ndenumerate(script), 2
        )
    )


def test_every_order_of_accesses_around_an_operation_races_as_if_it_were_not_there():
    for accesses in itertools.product([NOTHING, READ, WRITE, LOAD], repeat=4):
        script = ints(*accesses).reshape(1, 2, 2)
        assert races(script) == should_race(script), script


def test_a_barrier_still_orders_accesses():
    for script in np.random.default_rng(0).choice(ints(*[NOTHING] * 4, READ, READ, WRITE), (100, 2, 2, 2)):
        assert races(script) == should_race(script), script


def test_a_race_across_an_operation_names_both_invocations():
    @subgroup_kernel
    def rotate(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]) -> None:
        x[id.x] = id.x
        total = gust.subgroup_add(1)
        if id.x == 66:
            x[66] = x[69] + total

    message, line = failure_of(rotate.dispatch, 128, np.zeros(128, np.int32))
    assert line == "x[66] = x[69] + total"
    assert message.index("(66, 0, 0)") < message.index("and the write") < message.index("(69, 0, 0)")


def test_a_workgroup_smaller_than_the_subgroup_is_one_partial_subgroup():
    @subgroup_kernel
    def count(id: SV_DispatchThreadID, out: RWStructuredBuffer[gust.IVec4]) -> None:
        upper_half = i32(gust.subgroup_ballot(True).z)
        out[id.x] = gust.IVec4(gust.subgroup_size(), gust.subgroup_lane(), gust.subgroup_add(1), upper_half)

    out = np.zeros((128, 4), np.int32)
    with gust.use(gust.open_device("twin", subgroup_size=128)):
        count.dispatch(128, out)
    assert out.tolist() == [[128, index % 64, 64, 0] for index in range(128)]


def test_a_shuffle_from_a_lane_that_does_not_exist_is_an_error():
    @subgroup_kernel
    def last(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]) -> None:
        x[id.x] = gust.subgroup_shuffle(x[id.x], 60 + id.x)

    with gust.use(gust.open_device("twin", subgroup_size=128)):
        message, line = failure_of(last.dispatch, 64, np.zeros(64, np.int32))
    assert message.startswith("shuffle from lane 64, which does not exist")
    assert "invocation (4, 0, 0)" in message
    assert line == "x[id.x] = gust.subgroup_shuffle(x[id.x], 60 + id.x)"


@gust.gpu
def lane_of_quad() -> i32:
    return gust.subgroup_lane() % 4


def test_a_helper_may_only_ask_for_its_lane():
    @subgroup_kernel
    def lanes(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        if id.x % 2:
            out[id.x] = lane_of_quad()

    out = np.zeros(64, np.int32)
    lanes.dispatch(64, out)
    assert out.tolist() == [0, 1, 0, 3] * 16


@pytest.mark.parametrize("size", [0, 2, 24, 256, 32.0, "32"])
def test_a_subgroup_size_that_no_gpu_has_is_refused(size):
    with pytest.raises(gust.ArgumentError, match="4, 8, 16, 32, 64, 128"):
        gust.open_device("twin", subgroup_size=size)
