"""Kernels whose WGSL naga takes only after a repair. Without the first, the process would abort."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32

pytestmark = pytest.mark.only_on("gpu")


@gust.struct
class Pair:
    low: i32
    high: i32


@gust.struct
class Cell:
    pair: Pair
    more: gust.Array[Pair, 2]


@gust.gpu
def width(pair: Pair) -> i32:
    return pair.high - pair.low


@gust.gpu
def widths(cell: Cell, which: i32) -> i32:
    return width(cell.pair) + width(cell.more[width(cell.more[0]) & which])


@gust.gpu
def widen(pair: Pair) -> None:
    pair.high += 1000


@gust.gpu
def widen_twice(pair: Pair) -> None:
    widen(pair)
    widen(pair)


def test_members_of_a_struct_from_a_buffer_reach_helpers(device):
    @gust.kernel
    def measure(
        id: SV_DispatchThreadID, cells: StructuredBuffer[Cell], out: RWStructuredBuffer[gust.IVec4]
    ) -> None:
        cell = cells[id.x]
        before = width(cell.pair) + width(cell.more[id.x])
        widen_twice(cell.pair)
        out[id.x] = gust.IVec4(width(cells[id.x].pair), before, widths(cells[id.x], id.x), widths(cell, 0))

    cells = np.array([((1, 3), [(0, 11), (0, 20)]), ((1, 6), [(0, 31), (0, 40)])], gust.dtype(Cell))
    out = np.zeros((2, 4), np.int32)
    measure.dispatch(2, cells, out)
    assert_array_equal(out, [[2, 13, 13, 2013], [5, 45, 45, 2036]])


def test_a_helper_may_end_in_a_loop_that_only_a_return_leaves(device):
    @gust.gpu
    def halve(n: i32) -> tuple[i32, i32]:
        steps = 0
        while True:
            if n & 1:
                return n, steps
            n >>= 1
            steps += 1

    assert_array_equal(halve.map(np.array([7, 40], np.int32)), [[7, 5], [0, 3]])


def test_a_u64_literal_may_have_its_top_bit_set(device):
    @gust.gpu
    def mask(x: gust.u64) -> gust.u64:
        return x ^ 0xF8B0_0000_0000_0001

    x = np.array([0, 2**64 - 1], np.uint64)
    assert_array_equal(mask.map(x), x ^ np.uint64(0xF8B0_0000_0000_0001))
