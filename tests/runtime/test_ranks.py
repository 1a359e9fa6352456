"""Buffers of up to 8 axes."""

from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import BufferND, GpuVec, RWBufferND, RWStructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32

pytestmark = pytest.mark.usefixtures("device")
T = TypeVar("T")


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


@gust.gpu
def measure(a: BufferND[f32]) -> i32:
    return 1000 * a.ndim + a.size


def test_one_kernel_takes_each_rank_in_turn():
    @gust.kernel
    def describe(id: SV_DispatchThreadID, a: BufferND[f32], out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = measure(a) + 10_000 * a.shape[a.ndim - 1]

    out = np.zeros(1, np.int32)
    for shape in [(1,), (1, 1), (6,), (2, 3), (6,), (1, 2, 1, 3), (2, 1, 2, 1, 2, 1, 2, 3)]:
        describe.dispatch(1, GpuVec.from_numpy(a := numbers(*shape)), out)
        assert out[0] == 1000 * a.ndim + a.size + 10_000 * a.shape[a.ndim - 1]


def test_nine_axes_are_refused():
    @gust.kernel
    def first(id: SV_DispatchThreadID, a: RWBufferND[f32]) -> None:
        pass

    with pytest.raises(gust.ArgumentError, match="has 9 axes, and a buffer has at most 8"):
        first.dispatch(1, numbers(*[1] * 9))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_generic_buffer_of_any_rank(dtype):
    @gust.kernel
    def swap(id: SV_DispatchThreadID, a: BufferND[T], out: RWBufferND[T]) -> None:
        out[id.y, id.x] = a[1, id.x, 0, id.y]

    a, out = numbers(2, 3, 2, 4, dtype=dtype), np.zeros((4, 3), dtype)
    swap.dispatch((3, 4), a, out)
    assert_array_equal(out, a[1, :, 0].T)


def test_the_axes_of_an_element_do_not_count():
    @gust.kernel
    def rank(id: SV_DispatchThreadID, a: BufferND[Vec2], out) -> None:
        out[0] = a[1, 2].y + a.ndim

    rank.dispatch(1, a := numbers(2, 3, 2), out := np.zeros(1, np.float32))
    assert out[0] == a[1, 2, 1] + 2


def test_unannotated_and_captured_arrays_of_many_axes():
    a, out, captured = numbers(2, 3, 1, 2, 2), np.zeros((3, 1, 1, 1), np.float32), np.zeros(3, np.float32)

    @gust.kernel
    def pick(id: SV_DispatchThreadID, a, out) -> None:
        out[id.x, 0, 0, 0] = a[1, id.x, 0, 1, 0]

    @gust.par_for(3)
    def _(i: int) -> None:
        captured[i] = a[1, i, 0, 1, 0]

    pick.dispatch(3, a, out)
    assert_array_equal(out.ravel(), a[1, :, 0, 1, 0])
    assert_array_equal(captured, a[1, :, 0, 1, 0])


def test_a_map_takes_a_table_of_any_rank():
    @gust.gpu
    def plus(x: i32, table: BufferND[f32]) -> i32:
        return x + measure(table)

    for table in numbers(4), numbers(2, 2), numbers(1, 2, 1, 2):
        assert plus.map(np.int32([1]), table)[0] == 1 + 1000 * table.ndim + 4
