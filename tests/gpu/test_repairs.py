"""Kernels whose WGSL needs a repair. Without the first, the process would abort."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32
from gust._slang import repairs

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


@pytest.mark.filterwarnings(r"ignore:warning\[GUST-W0302")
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


def test_an_i64_literal_may_be_the_least(device):
    @gust.gpu
    def sign_bit(x: gust.i64) -> gust.i64:
        return x & -(2**63)

    x = np.array([5, -5], np.int64)
    assert_array_equal(sign_bit.map(x), x & -(2**63))


def test_a_kernel_may_have_both_f16_and_subgroups(device):
    @gust.kernel(workgroup_size=128, requires=("subgroups", "f16"))
    def mean(id: SV_DispatchThreadID, a: StructuredBuffer[gust.f16], out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = gust.subgroup_add(f32(a[id.x])) / gust.subgroup_size()

    out = np.zeros(128, np.float32)
    mean.dispatch(128, np.full(128, 1.5, np.float16), out)
    assert_array_equal(out, 1.5)


FLAKY = """
var<private> tries: u32;
struct Swapped { old_value: u32, exchanged: bool }
fn flaky(index: u32, expected: u32, value: u32) -> Swapped {
    tries++;
    if (tries % 3u != 0u) { return Swapped(atomicLoad(&cells_0[index]), false); }
    let done = atomicCompareExchangeWeak(&cells_0[index], expected, value);
    return Swapped(done.old_value, done.exchanged);
}
"""


@pytest.mark.parametrize(("is_metal", "expected"), [(True, [63, 7]), (False, [0, 0])])
def test_a_swap_that_fails_for_no_reason_is_tried_again_on_metal(device, monkeypatch, is_metal, expected):
    """Two of every three swaps fail here, as any may there. The other case shows that this does harm."""

    @gust.kernel(workgroup_size=64, independent=True)
    def gather(id: SV_DispatchThreadID, cells: RWStructuredBuffer[f32]) -> None:
        if id.x == 5:
            gust.atomic_compare_exchange(cells, min(id.x, 1), 0.0, max(f32(id.x), 7.0))
        else:
            gust.atomic_max(cells, 0, f32(id.x))

    def compile_flaky(wgsl, **options):
        if place := re.search(r"gust_place = &\(cells_0\[", wgsl):
            wgsl = re.sub(r"gust_place = &\(cells_0\[(.*)\]\);", r"gust_place = \1;", wgsl)
        call = r"atomicCompareExchangeWeak\(" + ("(gust_place)" if place else r"&\(cells_0\[(.*)\]\)")
        return shader(re.sub(call, r"flaky(\1", wgsl) + FLAKY, **options)

    connection = device._backend._connection
    shader, cells = connection.shader, np.zeros(2, np.float32)
    device._backend.launches.pipeline.cache_clear()
    monkeypatch.setattr(connection, "shader", compile_flaky)
    monkeypatch.setattr(connection, "swaps_are_weak", is_metal)
    gather.dispatch(64, cells)
    assert cells.tolist() == expected


def test_a_hand_written_swap_that_the_repair_cannot_read_is_left_alone(device):
    line = "var old : u32 = atomicCompareExchangeWeak(&a[0], 1u, 2u,).old_value;"
    assert repairs.with_strong_swaps(line) == line
