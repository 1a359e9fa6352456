"""The twin computes in 32 bits, and runs whatever the checker accepts."""

import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.twin.failures import ints

import gust
from gust import Mat2, RWBuffer2D, RWStructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32, u32
from gust_macros import limits


def test_each_float_operation_is_rounded():
    @gust.gpu
    def mix(a: f32, b: f32) -> f32:
        return (a * b + a) / b - (Vec2(a, b) * b + a).y

    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(2, 500)) * 10.0 ** rng.integers(-30, 30, (2, 500))).astype(np.float32)
    with np.errstate(all="ignore"):
        assert_array_equal(mix.map(a, b), (a * b + a) / b - (b * b + a))


@pytest.mark.parametrize(("element", "dtype"), [(i32, np.int32), (u32, np.uint32)])
def test_integers_wrap_before_anything_depends_on_their_size(element, dtype):
    @gust.gpu
    def mix(a: element, b: element) -> element:
        return ((a * b + a) >> 3) + max(a - b, ~a) + (a << 7) // 3 + (b if a * a < b else a)

    a, b = np.random.default_rng(0).integers(0, 2**32, (2, 500)).astype(dtype)
    expected = ((a * b + a) >> 3) + np.maximum(a - b, ~a) + (a << 7) // 3 + np.where(a * a < b, b, a)
    assert_array_equal(mix.map(a, b), expected)


@gust.struct
class Grid:
    count: i32
    turn: Mat2
    cells: gust.Array[Vec2, 2]


def test_nested_parts_of_a_buffer_element_and_of_a_local_are_assigned():
    @gust.kernel
    def run(id: SV_DispatchThreadID, grids: RWStructuredBuffer[Grid]) -> None:
        grids[id.x].cells[id.x].y = 1.0
        local = grids[id.x]
        local.cells[1 - id.x].x = 2.0
        local.turn[id.x, 1] = 3.0
        local.count = 4
        grids[id.x] = local

    grids = np.zeros(2, gust.dtype(Grid))
    run.dispatch(2, grids)
    assert grids["count"].tolist() == [4, 4]
    assert grids["cells"].tolist() == [[[0, 1], [2, 0]], [[2, 0], [0, 1]]]
    assert grids["turn"].tolist() == [[[0, 3], [0, 0]], [[0, 0], [0, 3]]]


def test_a_large_element_is_loaded_and_stored_whole():
    @gust.struct
    class Trail:
        seen: bool
        points: gust.Array[Vec2, 20]

    @gust.kernel
    def run(id: SV_DispatchThreadID, trails: RWStructuredBuffer[Trail]) -> None:
        trail = trails[id.x]
        trail.seen = not trail.seen
        trail.points[id.x] = trail.points[19]
        trails[id.x] = trail

    trails, points = np.zeros(2, gust.dtype(Trail)), np.arange(80).reshape(2, 20, 2)
    trails["points"] = points
    run.dispatch(2, trails)
    points[[0, 1], [0, 1]] = points[:, 19]
    assert_array_equal(trails["points"], points)
    assert trails["seen"].all()


def test_a_copied_array_is_independent_and_a_helper_changes_its_callers():
    @gust.gpu
    def mark(items: gust.Array[i32, 2], at: i32) -> None:
        items[at] += 5

    @gust.gpu
    def run(at: i32) -> i32:
        a = gust.local_array(i32, 2)
        a[0] = 1
        b = a.copy()
        mark(a, at)
        b[1] = 2
        return a[0] * 1000 + a[1] * 100 + b[0] * 10 + b[1]

    assert run.map(ints(0, 1)).tolist() == [6012, 1512]


def test_a_barrier_in_a_helper_needs_no_thread_and_runs_whole_workgroups(monkeypatch):
    @gust.gpu
    def wait() -> None:
        gust.workgroup_barrier()

    @gust.kernel(workgroup_size=(2, 2))
    def flip(id: SV_DispatchThreadID, out: RWBuffer2D[i32]) -> None:
        tile = gust.workgroup_array(i32, 4)
        lane = gust.local_id().y * 2 + gust.local_id().x
        tile[lane] = id.y * 4 + id.x
        wait()
        if id.x < 3 and id.y < 3:
            out[id.y, id.x] = tile[3 - lane]

    monkeypatch.setattr(threading.Thread, "start", None)
    out = np.zeros((3, 3), np.int32)
    flip.dispatch((3, 3), out)
    assert_array_equal(out, np.arange(16).reshape(2, 2, 2, 2)[:, ::-1, :, ::-1].reshape(4, 4)[:3, :3])


def test_without_a_barrier_only_the_extent_runs(capsys):
    @gust.kernel(workgroup_size=2)
    def tell(id: SV_DispatchThreadID) -> None:
        tile = gust.workgroup_array(f32, 2)
        tile[gust.local_id().x] = id.x / 10
        print(gust.group_id().x, tile[gust.local_id().x])

    tell.dispatch(3)
    assert capsys.readouterr().out == "0 0.0\n0 0.1\n1 0.2\n"


def test_a_variable_may_have_the_name_of_a_python_builtin():
    @gust.gpu
    def run(n: i32) -> i32:
        list = gust.local_array(i32, 2)
        int = f32(n) + 0.5
        list[1] = i32(int)
        return list[1]

    assert run.map(ints(3)).tolist() == [3]


def nested(opening, depth):
    lines = [" " * level + opening.format(level) for level in range(depth)]
    return ["t = 0", *lines, " " * depth + "t += x", "return t"]


TERMS = limits.MAX_EXPRESSION_DEPTH - 5
CHOICES = limits.MAX_BLOCK_DEPTH - 1
EXTREMES = {
    "loops": nested("for i{} in range(1):", limits.MAX_LOOP_DEPTH),
    "blocks": nested("if x > -{}:", limits.MAX_BLOCK_DEPTH - 1),
    "sum": ["return x" + " + x" * TERMS],
    "choices": ["return " + "".join(f"x * {n} if x == {n + 9} else " for n in range(CHOICES)) + "x"],
    "conditions": ["return 1 if " + " and ".join(f"x * 0.5 < {n + 9}" for n in range(TERMS)) + " else 0"],
    "elifs": ["if x == 0: return 0", *(f"elif x == {n}: return {n * n}" for n in range(1, 300)), "return 0"],
}


@pytest.mark.parametrize("name", EXTREMES)
def test_pythons_own_limits_do_not_refuse_a_checked_kernel(name):
    body = "".join(f"    {line}\n" for line in EXTREMES[name])
    run = gust.from_source(f"import gust\n@gust.gpu\ndef run(x: int) -> int:\n{body}").run
    limit = sys.getrecursionlimit()
    assert run.map(ints(3)).tolist() == [run(3)]
    assert sys.getrecursionlimit() == limit
