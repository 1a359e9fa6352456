"""The twin stops at a bad index, a division by zero or a failed assert, and says where."""

import traceback

import numpy as np
import pytest
from tests.twin.failures import failure_of, ints

import gust
from gust import Buffer2D, IVec2, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32


@gust.gpu
def fetch(table: StructuredBuffer[i32], at: i32) -> i32:
    return table[at]


@gust.kernel(independent=True)
def gather(id: SV_DispatchThreadID, where: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = fetch(where, where[id.x])


@pytest.mark.parametrize("bad", [-1, 3, -(2**31)])
def test_a_bad_index_names_the_line_the_index_and_the_invocation(bad):
    text, line = failure_of(gather.dispatch, 3, ints(0, bad, 0), ints(0, 0, 0))
    assert line == "return table[at]"
    assert str(bad) in text.splitlines()[0]
    assert "invocation (1, 0, 0)" in text


def test_the_traceback_ends_in_the_users_frames_with_their_variables():
    with pytest.raises(gust.KernelError) as caught:
        gather.dispatch(2, ints(0, 7), ints(0, 0))
    *_, kernel, helper = (frame for frame, _ in traceback.walk_tb(caught.tb))
    assert (kernel.f_code.co_name, kernel.f_locals["id"].x) == ("gather", 1)
    assert (helper.f_code.co_name, helper.f_locals["at"]) == ("fetch", 7)


def test_a_kernel_runs_again_after_a_failure():
    out = ints(0, 0)
    failure_of(gather.dispatch, 2, ints(0, 7), out)
    gather.dispatch(2, ints(1, 0), out)
    assert out.tolist() == [0, 1]


def test_every_index_of_an_empty_buffer_is_bad():
    _, line = failure_of(gather.dispatch, 1, ints(), ints(0))
    assert line == "out[id.x] = fetch(where, where[id.x])"


def test_each_axis_is_checked_by_itself():
    @gust.kernel
    def run(id: SV_DispatchThreadID, image: Buffer2D[i32], out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = image[0, id.x]

    text, _ = failure_of(run.dispatch, 3, np.zeros((4, 2), np.int32), ints(0, 0, 0))
    assert "invocation (2, 0, 0)" in text


def test_indices_of_local_arrays_and_vectors_are_checked():
    @gust.gpu
    def pick(a: i32, b: i32) -> i32:
        items = gust.local_array(i32, 2)
        pair = IVec2(1, 2)
        items[a] = 1
        return items[0] + pair[b]

    assert failure_of(pick.map, ints(-1), ints(0))[1] == "items[a] = 1"
    assert failure_of(pick.map, ints(0), ints(2))[1] == "return items[0] + pair[b]"


@pytest.mark.parametrize(("element", "dtype"), [(i32, np.int32), (u32, np.uint32)])
@pytest.mark.parametrize(
    ("which", "expected"), [(0, "return a // b"), (1, "return a % b"), (2, "q, r = divmod(a, b)")]
)
def test_integer_division_by_zero_points_at_the_users_line(element, dtype, which, expected):
    @gust.gpu
    def divide(which: i32, a: element, b: element) -> element:
        if which == 0:
            return a // b
        if which == 1:
            return a % b
        q, r = divmod(a, b)
        return q + r

    text, line = failure_of(divide.map, which, np.array([1, 1], dtype), np.array([1, 0], dtype))
    assert line == expected
    assert "integer division by zero" in text
    assert "invocation (1, 0, 0)" in text


def test_what_is_not_evaluated_does_not_fail():
    @gust.gpu
    def guarded(table: StructuredBuffer[i32], n: i32) -> i32:
        return table[n - 1] // n if n > 0 and table[n - 1] > 0 else -1

    assert guarded.map(ints(5, 9), ints(0, 2)).tolist() == [-1, 4]


def test_a_failed_assert_shows_its_message():
    @gust.gpu
    def positive(x: i32) -> i32:
        assert x > 0, f"{x} is not positive"
        return x

    text, line = failure_of(positive.map, ints(1, 2, -3))
    assert line.startswith("assert x > 0")
    assert "-3 is not positive" in text
    assert "invocation (2, 0, 0)" in text
