"""Atomics on 64-bit numbers, on vectors and on their components."""

from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import IVec2, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f32, f64, i32, i64, u64
from gust_cli.forms import plainest
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import Options

N, BINS = 600, 7
RANDOM = np.random.default_rng(17)
KEYS = RANDOM.integers(0, BINS, N).astype(np.int32)
T = TypeVar("T", i64, u64, f64)
Long = TypeVar("Long", i64, u64)


def numbers(dtype):
    """They need more than 32 bits, and their sums are exact in any order."""
    return RANDOM.integers(-(2**40), 2**40, N).astype(dtype)


def at(ufunc, start, values):
    expected = start.copy()
    ufunc.at(expected, KEYS, values)
    return expected


@gust.kernel(independent=("up", "down", "low", "high"))
def combine(
    id: SV_DispatchThreadID,
    keys: StructuredBuffer[i32],
    x: StructuredBuffer[T],
    up: RWStructuredBuffer[T],
    down: RWStructuredBuffer[T],
    low: RWStructuredBuffer[T],
    high: RWStructuredBuffer[T],
) -> None:
    gust.atomic_add(up, keys[id.x], x[id.x])
    gust.atomic_sub(down, keys[id.x], x[id.x])
    gust.atomic_min(low, keys[id.x], x[id.x])
    gust.atomic_max(high, keys[id.x], x[id.x])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.float64])
def test_sums_and_extremes_of_64_bits(device, dtype):
    x, start = numbers(dtype), numbers(dtype)[:BINS]
    results = [start.copy() for _ in range(4)]
    combine.dispatch(N, KEYS, x, *results)
    for result, ufunc in zip(results, (np.add, np.subtract, np.minimum, np.maximum), strict=True):
        assert_array_equal(result, at(ufunc, start, x), strict=True)


def test_an_extreme_ignores_a_nan_operand_and_keeps_a_nan_element(device):
    x, start = numbers(np.float64), np.zeros(BINS)
    x[::5], start[3] = np.nan, np.nan
    low, high = start.copy(), start.copy()
    combine.dispatch(N, KEYS, x, start.copy(), start.copy(), low, high)
    assert_array_equal(low, at(np.fmin, start, x) + start)
    assert_array_equal(high, at(np.fmax, start, x) + start)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_bits_and_old_values_of_64_bit_integers(device, dtype):
    @gust.kernel(independent=("cells",))
    def update(id: SV_DispatchThreadID, x: RWStructuredBuffer[Long], cells: RWStructuredBuffer[Long]) -> None:
        gust.atomic_and(cells, 0, x[id.x] | 0x1FF00000FF)
        gust.atomic_or(cells, 1, x[id.x] & 0x1FF00000FF)
        gust.atomic_xor(cells, 2, x[id.x])
        x[id.x] = gust.atomic_add(cells, 3, 2**33)

    x, cells = numbers(dtype), np.array([2**50 - 1, 0, 0, 5], dtype)
    expected = [0x1FF00000FF, 0x1FF00000FF, int(np.bitwise_xor.reduce(x)), 5 + N * 2**33]
    update.dispatch(N, x, cells)
    assert cells.tolist() == expected
    assert sorted(x.tolist()) == [5 + k * 2**33 for k in range(N)]


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_an_exchange_loses_no_value(device, dtype):
    @gust.kernel(independent=("cell",))
    def swap(id: SV_DispatchThreadID, x: RWStructuredBuffer[T], cell: RWStructuredBuffer[T]) -> None:
        x[id.x] = gust.atomic_exchange(cell, 0, x[id.x])

    x, cell = numbers(dtype), np.array([-3], dtype)
    before = sorted([*x, *cell])
    swap.dispatch(N, x, cell)
    assert sorted([*x, *cell]) == before


def test_one_invocation_wins_a_compare_and_swap(device):
    @gust.kernel(independent=("cell",))
    def claim(id: SV_DispatchThreadID, seen: RWStructuredBuffer[i64], cell: RWStructuredBuffer[i64]) -> None:
        seen[id.x] = gust.atomic_compare_exchange(cell, 0, 2**40, (i64(id.x) + 1) << 41)

    seen, cell = np.zeros(N, np.int64), np.array([2**40])
    claim.dispatch(N, seen, cell)
    (winner,) = np.flatnonzero(seen == 2**40)
    assert set(np.delete(seen, winner)) == {cell[0]} == {(winner + 1) << 41}


def test_a_compare_and_swap_compares_all_the_bits_of_a_double(device):
    @gust.kernel
    def claim(id: SV_DispatchThreadID, cells: RWStructuredBuffer[f64], expected: f64) -> None:
        gust.atomic_compare_exchange(cells, id.x, expected, 7.0)

    cells = np.array([0.1, np.nextafter(0.1, 1)])
    claim.dispatch(2, cells, 0.1)
    assert cells.tolist() == [7, np.nextafter(0.1, 1)]


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_workgroup_array_of_64_bits(device, dtype):
    @gust.kernel(workgroup_size=8, independent=("out",))
    def sums(id: SV_DispatchThreadID, x: StructuredBuffer[T], out: RWStructuredBuffer[T]) -> None:
        cells = gust.workgroup_array(T, 2)
        if gust.local_id().x < 2:
            cells[gust.local_id().x] = 0
        gust.workgroup_barrier()
        gust.atomic_add(cells, 0, x[id.x])
        gust.atomic_max(cells, 1, x[id.x])
        gust.workgroup_barrier()
        if gust.local_id().x < 2:
            out[2 * gust.group_id().x + gust.local_id().x] = cells[gust.local_id().x]

    x, out = numbers(dtype).reshape(-1, 8), np.zeros(N // 4, dtype)
    sums.dispatch(N, x.ravel(), out)
    assert_array_equal(out.reshape(-1, 2), np.stack([x.sum(1), x.max(1, initial=0)], 1))


@gust.kernel(independent=("forces", "corners"))
def scatter(
    id: SV_DispatchThreadID,
    keys: StructuredBuffer[i32],
    x: StructuredBuffer[Vec3],
    forces: RWStructuredBuffer[Vec3],
    corners: RWStructuredBuffer[IVec2],
) -> None:
    gust.atomic_add(forces, keys[id.x], x[id.x])
    gust.atomic_sub(forces[keys[id.x]], id.x % 3, 1.0)
    gust.atomic_max(corners, keys[id.x], IVec2(id.x, -id.x))


def test_vectors_are_updated_a_component_at_a_time(device):
    x, ids = RANDOM.integers(-99, 99, (N, 3)).astype(np.float32), np.arange(N, dtype=np.int32)
    forces, corners = np.zeros((BINS, 3), np.float32), np.full((BINS, 2), -N, np.int32)
    expected = at(np.add, forces, x - np.eye(3)[ids % 3]), at(np.maximum, corners, np.stack([ids, -ids], 1))
    scatter.dispatch(N, KEYS, x, forces, corners)
    assert_array_equal(forces, expected[0])
    assert_array_equal(corners, expected[1])


def test_a_vector_gives_its_old_value_and_is_still_read_and_stored_whole(device):
    @gust.kernel
    def step(id: SV_DispatchThreadID, v: RWStructuredBuffer[Vec3], old: RWStructuredBuffer[Vec3]) -> None:
        old[id.x] = gust.atomic_add(v, id.x, v[id.x].zyx)
        v[id.x] = v[id.x] * 2.0

    v = np.arange(12, dtype=np.float32).reshape(4, 3)
    start, old = v.copy(), np.zeros_like(v)
    step.dispatch(4, v, old)
    assert_array_equal(old, start)
    assert_array_equal(v, 2 * (start + start[:, ::-1]))


def test_f32_atomics_in_a_double_kernel(device):
    @gust.kernel(independent=("cells",))
    def mixed(id: SV_DispatchThreadID, x: StructuredBuffer[f64], cells: RWStructuredBuffer[f32]) -> None:
        gust.atomic_add(cells, 0, f32(x[id.x]))
        gust.atomic_min(cells, 1, f32(x[id.x]))

    x, cells = RANDOM.integers(-99, 99, N).astype(float), np.zeros(2, np.float32)
    mixed.dispatch(N, x, cells)
    assert cells.tolist() == [x.sum(), x.min()]


@gust.kernel(independent=("cell",))
def running(id: SV_DispatchThreadID, seen: RWStructuredBuffer[f64], cell: RWStructuredBuffer[f64]) -> None:
    seen[id.x] = gust.atomic_add(cell, 0, 0.5)


@pytest.mark.only_on("cpu", "twin")
def test_a_double_sum_gives_its_old_value(device):
    seen = np.zeros(N)
    running.dispatch(N, seen, np.zeros(1))
    assert_array_equal(np.sort(seen), np.arange(N) / 2)


@pytest.mark.wgpu
@pytest.mark.only_on("gpu")
@pytest.mark.needs("f64")
def test_wgpu_refuses_the_old_value_of_a_double_sum_before_any_work(device):
    cell = np.zeros(1)
    with pytest.raises(gust.DeviceError, match=r"(?s)cannot give its old value.*test_atomics.py.*cpu"):
        running.dispatch(N, np.zeros(N), cell)
    assert cell[0] == 0


@pytest.mark.wgpu
@pytest.mark.only_on("gpu")
@pytest.mark.needs("f64")
def test_wgpu_refuses_to_read_a_double_while_it_is_summed(device):
    @gust.kernel(independent=("cell",))
    def peek(id: SV_DispatchThreadID, seen: RWStructuredBuffer[f64], cell: RWStructuredBuffer[f64]) -> None:
        gust.atomic_add(cell, 0, 0.5)
        seen[id.x] = gust.atomic_load(cell, 0)

    with pytest.raises(gust.DeviceError, match="separate dispatches"):
        peek.dispatch(N, np.zeros(N), np.zeros(1))


@pytest.mark.wgpu
@pytest.mark.only_on("gpu")
def test_a_gpu_with_no_64_bit_integers_refuses_all_but_the_counter(device):
    arrays = [numbers(np.int64)[:BINS] for _ in range(4)]
    with (
        gust.open_device("gpu", capabilities=()) as plain,
        gust.use(plain),
        pytest.raises(gust.DeviceError, match=r"(?s)needs 64-bit atomics.*make `low` hold i32"),
    ):
        combine.dispatch(N, KEYS, numbers(np.int64), *arrays)


def test_code_for_a_browser_is_refused_at_the_atomics_line():
    @gust.kernel
    def latest(id: SV_DispatchThreadID, times: RWStructuredBuffer[i64]) -> None:
        gust.atomic_max(times, 0, id.x)

    with pytest.raises(gust.CompileError, match=r"(?s)E0404.*needs 64-bit atomics.*atomic_max\(times"):
        emit(plainest(latest), Options(int64=False, browser=True))


def test_on_the_host_an_array_keeps_its_width_and_a_row_is_a_vector():
    total, rows = np.array([0.1]), np.ones((2, 3), np.float32)
    gust.atomic_add(total, 0, 0.2)
    old = gust.atomic_max(rows, 1, Vec3(0.0, 2.0, 3.0))
    assert (total[0], old.tolist(), rows.tolist()) == (0.1 + 0.2, [1, 1, 1], [[1, 1, 1], [1, 2, 3]])
