"""The twin reports a data race whatever order it runs the invocations in, and nothing else as one."""

import itertools

import numpy as np
import pytest
from tests.twin.failures import failure_of, ints

import gust
from gust import RWBuffer2D, RWStructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32

# These kernels race on purpose.
pytestmark = pytest.mark.filterwarnings(r"ignore:warning\[GUST-W02")

READ, WRITE, LOAD, ADD = range(4)
RACING = {(READ, WRITE), (READ, ADD), (WRITE, WRITE), (WRITE, LOAD), (WRITE, ADD)}


@gust.gpu
def touch(cell: RWStructuredBuffer[i32], how: i32) -> i32:
    if how == READ:
        return cell[0]
    if how == LOAD:
        return gust.atomic_load(cell, 0)
    if how == ADD:
        return gust.atomic_add(cell, 0, 1)
    if how == WRITE:
        cell[0] = 1
    return 0


@gust.kernel(workgroup_size=2, independent=("cell",))
def scripted(id: SV_DispatchThreadID, script: RWBuffer2D[i32], cell: RWStructuredBuffer[i32]) -> None:
    for phase in range(script.shape[0]):
        script[phase, id.x] = touch(cell, script[phase, id.x])
        gust.workgroup_barrier()


def races(script):
    try:
        scripted.dispatch(script.shape[1], script.copy(), ints(0))
    except gust.KernelError as error:
        assert "data race on cell[0]" in str(error)
        return True
    return False


def should_race(script):
    """The definition, by comparing every pair of accesses."""
    return any(
        a != b and (a // 2 != b // 2 or phase_a == phase_b) and (how_a, how_b) in RACING
        for ((phase_a, a), how_a), ((phase_b, b), how_b) in itertools.permutations(np.ndenumerate(script), 2)
    )


@pytest.mark.parametrize(("first", "second"), list(itertools.product(range(4), repeat=2)))
def test_which_pairs_of_accesses_race(first, second):
    assert races(ints([first, second])) == ((first, second) in RACING or (second, first) in RACING)


def test_random_scripts_race_exactly_when_the_definition_says():
    chances = [0.76, 0.1, 0.04, 0.05, 0.05]
    scripts = np.random.default_rng(0).choice(ints(-1, READ, WRITE, LOAD, ADD), (600, 3, 4), p=chances)
    expected = list(map(should_race, scripts))
    assert list(map(races, scripts)) == expected
    assert 100 < sum(expected) < 500


def test_a_barrier_orders_only_its_own_workgroup():
    assert not races(ints([WRITE, -1, -1, -1], [-1, READ, -1, -1]))
    assert races(ints([WRITE, -1, -1, -1], [-1, -1, READ, -1]))


def test_the_error_names_both_accesses():
    @gust.kernel
    def smear(id: SV_DispatchThreadID, image: RWBuffer2D[Vec2]) -> None:
        below = image[min(id.y + 1, 2), id.x].y if id.x == 1 and id.y == 1 else 0.0
        image[id.y, id.x] = Vec2(below)

    text, line = failure_of(smear.dispatch, (2, 3), np.zeros((3, 2, 2), np.float32))
    write, read = text.split("and the read")
    assert line == "image[id.y, id.x] = Vec2(below)"
    assert "data race on image[2, 1].y" in write
    assert "invocation (1, 2, 0)" in write
    assert "invocation (1, 1, 0)" in read
    assert "below = image[" in read


@gust.struct
class Body:
    mass: f32
    position: Vec2


def test_different_fields_and_components_do_not_race():
    @gust.kernel(independent=True)
    def share(id: SV_DispatchThreadID, bodies: RWStructuredBuffer[Body]) -> None:
        if id.x == 0:
            bodies[0].mass = 1.0
        else:
            bodies[0].position[(id.x - 1) % 2] = f32(id.x)

    bodies = np.zeros(1, gust.dtype(Body))
    share.dispatch(3, bodies)
    assert (bodies["mass"].tolist(), bodies["position"].tolist()) == ([1], [[1, 2]])
    assert "data race on bodies[0].position.x" in failure_of(share.dispatch, 4, bodies)[0]


def test_separate_dispatches_do_not_race():
    @gust.kernel(independent=True)
    def bump(id: SV_DispatchThreadID, who: i32, total: RWStructuredBuffer[i32]) -> None:
        if id.x == who:
            total[0] += 1

    total = gust.GpuVec.zeros(1, i32)
    for who in range(3):
        bump.dispatch(3, who, total)
    assert total.to_numpy().tolist() == [3]


def test_a_missing_barrier_is_a_race_in_workgroup_memory():
    @gust.kernel(workgroup_size=4)
    def previous(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        tile = gust.workgroup_array(i32, 4)
        tile[id.x] = id.x
        out[id.x] = tile[max(id.x - 1, 0)]

    assert "data race on tile[0]" in failure_of(previous.dispatch, 4, ints(0, 0, 0, 0))[0]


def test_what_another_workgroup_wrote_is_still_unwritten():
    @gust.kernel(workgroup_size=2)
    def stale(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        tile = gust.workgroup_array(i32, 2)
        if id.x < 3:
            tile[gust.local_id().x] = 1
        gust.workgroup_barrier()
        out[id.x] = tile[1]

    text, line = failure_of(stale.dispatch, 4, ints(0, 0, 0, 0))
    assert line == "out[id.x] = tile[1]"
    assert "read of unwritten workgroup memory: tile[1]" in text
    assert "invocation (2, 0, 0)" in text


def test_an_atomic_update_needs_a_written_value():
    @gust.kernel(workgroup_size=2)
    def count(id: SV_DispatchThreadID, clear: bool, out: RWStructuredBuffer[i32]) -> None:
        total = gust.workgroup_array(i32, 1)
        if clear:
            gust.atomic_store(total, 0, 0)
        gust.workgroup_barrier()
        gust.atomic_add(total, 0, 1)
        gust.workgroup_barrier()
        out[id.x] = total[0]

    out = ints(0, 0, 0, 0)
    count.dispatch(4, True, out)
    assert out.tolist() == [2] * 4
    assert "unwritten" in failure_of(count.dispatch, 4, False, out)[0]
