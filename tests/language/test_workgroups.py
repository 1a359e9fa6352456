"""Atomics, workgroup memory and barriers."""

import numpy as np
import pytest

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32, u32

SIZE = 16


@pytest.mark.parametrize(("element", "dtype"), [(i32, np.int32), (u32, np.uint32)])
def test_integer_atomics_lose_no_update(device, element, dtype):
    @gust.gpu
    def update(cells: RWStructuredBuffer[element], x: element) -> None:
        gust.atomic_add(cells, 0, x)
        gust.atomic_sub(cells, 1, x)
        gust.atomic_min(cells, 2, x)
        gust.atomic_max(cells, 3, x)
        gust.atomic_and(cells, 4, x | 0xFFF0)
        gust.atomic_or(cells, 5, x & 0x0F0F)
        gust.atomic_xor(cells, 6, x)

    @gust.kernel(workgroup_size=SIZE, independent=("direct", "staged"))
    def both(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[element],
        direct: RWStructuredBuffer[element],
        staged: RWStructuredBuffer[element],
    ):
        shared, lane = gust.workgroup_array(element, 7), gust.local_id().x
        if lane < 7:
            shared[lane] = 0x1234
        gust.workgroup_barrier()
        update(direct, a[id.x])
        update(shared, a[id.x])
        gust.workgroup_barrier()
        if lane < 7 and gust.group_id().x == 0:
            staged[lane] = shared[lane]

    def expected(a):
        operations = np.add, np.subtract, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
        operands = a, a, a, a, a | 0xFFF0, a & 0x0F0F, a
        return [op.reduce(x, initial=0x1234, dtype=dtype) for op, x in zip(operations, operands)]

    a = np.random.default_rng(0).integers(0, 2**32, 4 * SIZE).astype(dtype)
    direct, staged = np.full(7, 0x1234, dtype), np.zeros(7, dtype)
    both.dispatch(len(a), a, direct, staged)
    np.testing.assert_array_equal([direct, staged], [expected(a), expected(a[:SIZE])])


@pytest.mark.parametrize("element", [i32, f32])
def test_atomics_return_the_old_value(device, element):
    @gust.kernel(independent=True)
    def chain(id: SV_DispatchThreadID, cell: RWStructuredBuffer[element], old: RWStructuredBuffer[element]):
        gust.atomic_store(cell, 0, 5)
        old[0] = gust.atomic_exchange(cell, 0, 7)
        old[1] = gust.atomic_compare_exchange(cell, 0, 6, 1)
        old[2] = gust.atomic_compare_exchange(cell, 0, 7, -2)
        old[3] = gust.atomic_max(cell, 0, -9)
        old[4] = gust.atomic_sub(cell, 0, 1) + cell[0]
        old[5] = gust.atomic_load(cell, 0)

    old = np.zeros(6, gust.dtype(element))
    chain.dispatch(1, old[:1].copy(), old)
    assert old.tolist() == [5, 7, 7, -2, -5, -3]


def test_float_atomics_lose_no_update(device):
    """`sums` can use a device's own float atomics. `others` and `shared` need compare-and-swap on any GPU."""

    @gust.kernel(workgroup_size=SIZE, independent=("sums", "others"))
    def gather(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[f32],
        sums: RWStructuredBuffer[f32],
        others: RWStructuredBuffer[f32],
    ):
        shared, lane = gust.workgroup_array(f32, 1), gust.local_id().x
        if lane == 0:
            shared[0] = 0.0
        gust.workgroup_barrier()
        gust.atomic_add(shared, 0, a[id.x])
        gust.atomic_add(sums, 0, a[id.x])
        gust.atomic_sub(sums, 1, a[id.x])
        gust.atomic_min(others, 0, a[id.x])
        gust.atomic_max(others, 1, a[id.x])
        gust.workgroup_barrier()
        if lane == 0:
            gust.atomic_add(others, 2, shared[0])

    a = np.random.default_rng(0).integers(-99, 99, 8 * SIZE).astype(np.float32) / 4
    sums, others = np.zeros(2, np.float32), np.zeros(3, np.float32)
    gather.dispatch(len(a), a, sums, others)
    assert [*sums, *others] == [a.sum(), -a.sum(), a.min(), a.max(), a.sum()]


def test_barriers_stand_in_loops_and_helpers(device):
    @gust.gpu
    def scan(tile: RWStructuredBuffer[i32], lane: i32) -> i32:
        step = 1
        while step < len(tile):
            gust.workgroup_barrier()
            below = tile[lane - step] if lane >= step else 0
            gust.workgroup_barrier()
            tile[lane] += below
            step *= 2
        return tile[lane]

    @gust.kernel(workgroup_size=SIZE)
    def scans(id: SV_DispatchThreadID, a: RWStructuredBuffer[i32], rounds: i32):
        tile, lane = gust.workgroup_array(i32, SIZE), gust.local_id().x
        x = a[id.x] if id.x < len(a) else 0
        for _ in range(rounds):
            tile[lane] = x
            x = scan(tile, lane)
        if id.x < len(a):
            a[id.x] = x

    a = np.arange(2 * SIZE + 5, dtype=np.int32)
    expected = np.concatenate([block.cumsum().cumsum() for block in np.split(a, [SIZE, 2 * SIZE])])
    scans.dispatch(len(a), a, 2)
    np.testing.assert_array_equal(a, expected)


def test_a_barrier_publishes_structs_and_buffer_writes(device):
    @gust.struct
    class Cell:
        even: bool
        where: Vec3

    @gust.kernel(workgroup_size=SIZE)
    def exchange(id: SV_DispatchThreadID, scratch: RWStructuredBuffer[i32], out: RWStructuredBuffer[f32]):
        cells, lane = gust.workgroup_array(Cell, SIZE), gust.local_id().x
        cells[lane] = Cell(lane % 2 == 0, Vec3(lane))
        scratch[id.x] = id.x * 100
        gust.workgroup_barrier()
        out[id.x] = cells[lane ^ 1].where.z * cells[lane ^ 1].even + scratch[id.x ^ 1]

    out, other = np.zeros(2 * SIZE, np.float32), np.arange(2 * SIZE) ^ 1
    exchange.dispatch(len(out), np.zeros(2 * SIZE, np.int32), out)
    np.testing.assert_array_equal(out, other % SIZE * (other % 2 == 0) + other * 100)


def test_a_load_stays_before_the_barrier_that_follows_it(device):
    @gust.kernel(workgroup_size=SIZE)
    def reverse(id: SV_DispatchThreadID, a: RWStructuredBuffer[i32]):
        theirs = a[id.x ^ (SIZE - 1)]
        gust.workgroup_barrier()
        a[id.x] = -1
        gust.workgroup_barrier()
        a[id.x] = theirs

    a = np.arange(2 * SIZE, dtype=np.int32)
    reverse.dispatch(len(a), a)
    np.testing.assert_array_equal(a, np.arange(2 * SIZE) ^ (SIZE - 1))
