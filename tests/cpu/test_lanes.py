"""Invocations that share a vector behave as if each ran alone, at every width."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import (
    Buffer2D,
    RWBuffer2D,
    RWBuffer3D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Vec3,
    f32,
    i32,
    u32,
)

pytestmark = pytest.mark.usefixtures("each_simd")
# Whole gangs of every width, and then a part of one.
N = 2 * 64 + 19


def ramp(n=N):
    return np.arange(n, dtype=np.int32)


@gust.gpu
def wander(n: i32) -> i32:
    total = 0
    for i in range(n % 7):
        if i == n % 3:
            continue
        k = n
        while k > 1:
            k = k // 2 if k % 2 == 0 else k - 3
            if k == 5:
                break
            if k == 11 and i > 2:
                return -total
            total += k
        if total > 500:
            break
        total += i
    return total


def test_lanes_leave_nested_loops_at_different_times():
    assert_array_equal(wander.map(ramp()), [wander(n) for n in range(N)])


def test_no_lane_writes_past_the_extent():
    @gust.kernel(independent=True)
    def mark(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = 1

    for n in (1, 3, 16, 17, 64, 65, N):
        out = np.zeros(256, np.int32)
        mark.dispatch(n, out)
        assert_array_equal(out, ramp(256) < n)


def test_rows_and_planes_are_each_covered_once():
    @gust.kernel
    def number(id: SV_DispatchThreadID, out: RWBuffer3D[i32]) -> None:
        out[id.z, id.y, id.x] += (id.z * 3 + id.y) * 70 + id.x

    out = np.zeros((2, 3, 70), np.int32)
    number.dispatch((70, 3, 2), out)
    assert_array_equal(out.ravel(), ramp(420))


def test_neighbours_at_the_edges():
    @gust.kernel
    def blur(id: SV_DispatchThreadID, a: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
        x, y, width = id.x, id.y, a.shape[1]
        left = a[y, x - 1] if x > 0 else 0
        out[y, x] = (
            left + a[y, min(x + 1, width - 1)] + a[y, (x + 5) % width] + a[y, width - 1 - x] + a[y, x // 64]
        )

    a = ramp(2 * N).reshape(2, N) ** 2
    out, padded = np.zeros_like(a), np.pad(a, ((0, 0), (1, 0)))
    blur.dispatch((N, 2), a, out)
    right = np.pad(a, ((0, 0), (0, 1)), "edge")[:, 1:]
    assert_array_equal(out, padded[:, :-1] + right + np.roll(a, -5, 1) + a[:, ::-1] + a[:, ramp() // 64])


@gust.struct
class Particle:
    age: i32
    place: Vec3
    alive: bool


def test_a_store_to_one_field_leaves_the_others():
    @gust.kernel
    def move(id: SV_DispatchThreadID, by: StructuredBuffer[Vec3], all: RWStructuredBuffer[Particle]) -> None:
        if all[id.x].alive:
            all[id.x].place += by[id.x]

    particles, by = np.zeros(N, gust.dtype(Particle)), ramp(3 * N).reshape(N, 3).astype(np.float32)
    particles["age"], particles["alive"], particles["place"] = ramp(), ramp() % 3 == 0, 1
    expected = particles.copy()
    expected["place"][::3] += by[::3]
    move.dispatch(N, by, particles)
    assert_array_equal(particles, expected)


@pytest.mark.parametrize("size", [5, 300])
def test_each_lane_has_its_own_local_array(size):
    @gust.gpu
    def shuffle(n: i32) -> i32:
        items = gust.local_array(i32, size)
        for k in range(n % size):
            items[k] = n + k
        saved = items.copy()
        items[n % size] = -1
        return items[n * 3 % size] + 1000 * saved[n % size]

    n = ramp()
    picked, filled = n * 3 % size, n % size
    assert_array_equal(shuffle.map(n), np.select([picked < filled, picked == filled], [n + picked, -1]))


def test_unsigned_division_is_exact():
    @gust.gpu
    def split(a: u32, b: u32) -> tuple[u32, u32]:
        return a // b, a % b

    edges = np.array([1, 2, 3, 7, 65535, 65537, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1], np.uint32)
    b = np.tile(edges, 20)
    a = np.concatenate([np.repeat(edges, 10), (2**32 - 1) // b[:100] * b[:100] - 1])
    assert_array_equal(split.map(a, b), np.divmod(a, b))


def test_division_never_traps():
    @gust.gpu
    def split(a: i32, b: i32, c: i32) -> tuple[i32, i32]:
        return a // b, a % b + c // (c - c)

    a, b = np.array([-(2**31), 5, 7], np.int32), np.array([-1, 0, 2], np.int32)
    assert split.map(a, b, 3)[0][[0, 2]].tolist() == [-(2**31), 3]


def test_floats_saturate_as_integers():
    @gust.gpu
    def whole(x: f32) -> tuple[i32, u32]:
        return i32(x), u32(x)

    signed, unsigned = whole.map(np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, -0.9, 2.9], np.float32))
    assert signed.tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), 0, 2]
    assert unsigned.tolist() == [0, 2**32 - 1, 0, 3_000_000_000, 0, 0, 2]


def test_colliding_lanes_each_get_their_own_ticket():
    @gust.kernel(independent=("counts",))
    def draw(id: SV_DispatchThreadID, counts: RWStructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        if id.x % 2:
            out[id.x] = gust.atomic_add(counts, 3, 2)
        else:
            out[id.x] = gust.atomic_add(counts, id.x % 3, 1)

    counts, out = np.zeros(4, np.int32), np.zeros(N, np.int32)
    draw.dispatch(N, counts, out)
    assert_array_equal(counts, [*np.bincount(ramp()[::2] % 3), N - 1])
    assert_array_equal(np.sort(out[1::2]), range(0, N - 1, 2))
    assert_array_equal(np.sort(out[::6]), range(counts[0]))


@pytest.mark.parametrize("shape", [(64, 1, 1), (5, 3, 2), (16, 4, 1)])
def test_barriers_in_a_helpers_loop(shape):
    width, height, _ = shape
    size = int(np.prod(shape))

    @gust.gpu
    def rotate(value: i32, slot: i32, rounds: i32) -> i32:
        ring = gust.workgroup_array(i32, size)
        for _ in range(rounds):
            ring[slot] = value
            gust.workgroup_barrier()
            value = ring[(slot + 1) % size]
            gust.workgroup_barrier()
        return value

    @gust.kernel(workgroup_size=shape, independent=True)
    def run(id: SV_DispatchThreadID, rounds: i32, data: RWStructuredBuffer[i32]) -> None:
        local = gust.local_id()
        slot = (local.z * height + local.y) * width + local.x
        at = gust.group_id().x * size + slot
        data[at] = rotate(data[at], slot, rounds)

    data = ramp(3 * size)
    run.dispatch((3 * width, *shape[1:]), 7, data)
    assert_array_equal(data, np.roll(ramp(3 * size).reshape(3, size), -7, 1).ravel())


def test_reciprocal_square_root_at_its_ends():
    @gust.gpu
    def inverse(x: f32) -> f32:
        return gust.rsqrt(x)

    x = np.array([0, -0.0, np.inf, -1, np.nan, 1e-44, 3e38, 4, 3], np.float32)
    with np.errstate(all="ignore"):
        assert_allclose(inverse.map(x), 1 / np.sqrt(x.astype(np.float64)), rtol=1.2e-7)


@gust.struct
class Trace:
    length: i32
    samples: gust.Array[i32, 100]


@gust.gpu
def appended(trace: Trace, sample: i32) -> Trace:
    trace.samples[trace.length] = sample
    trace.length += 1
    return trace


def test_a_large_struct_goes_through_a_helper():
    @gust.kernel
    def record(id: SV_DispatchThreadID, traces: RWStructuredBuffer[Trace]) -> None:
        trace = traces[id.x]
        if id.x % 3:
            traces[id.x] = appended(trace, id.x)
            traces[id.x].samples[99] = trace.length

    traces = np.zeros(N, gust.dtype(Trace))
    traces["length"], traces["samples"] = ramp() % 50, ramp(100)
    expected, chosen = traces.copy(), np.flatnonzero(ramp() % 3)
    expected["samples"][chosen, chosen % 50] = chosen
    expected["samples"][chosen, 99] = expected["length"][chosen] = chosen % 50 + 1
    record.dispatch(N, traces)
    assert_array_equal(traces, expected)


def test_workgroups_without_a_barrier_stop_at_the_extent():
    @gust.kernel(workgroup_size=(8, 3, 1))
    def where(id: SV_DispatchThreadID, out: RWBuffer2D[i32]) -> None:
        local, group = gust.local_id(), gust.group_id()
        out[id.y, id.x] = 1 + local.x + 10 * local.y + 100 * group.x + 1000 * group.y

    out, (y, x) = np.zeros((9, 24), np.int32), np.mgrid[:7, :19]
    where.dispatch((19, 7), out)
    assert_array_equal(
        out, np.pad(1 + x % 8 + 10 * (y % 3) + 100 * (x // 8) + 1000 * (y // 3), ((0, 2), (0, 5)))
    )


def test_a_value_that_was_loaded_outlives_a_store_to_its_place():
    @gust.kernel
    def take(id: SV_DispatchThreadID, a: RWStructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        taken = -id.x
        if id.x & 1:
            taken = a[id.x]
            a[id.x] = 0
        out[id.x] = taken

    @gust.kernel
    def swap(id: SV_DispatchThreadID, k: i32, a: RWStructuredBuffer[i32]) -> None:
        items = gust.local_array(i32, 3)
        a[id.x], items[k] = items[k], a[id.x]
        a[id.x] = items[1]

    a, out = ramp(), ramp()
    swap.dispatch(N, 1, a)
    take.dispatch(N, a, out)
    assert_array_equal(out, np.where(ramp() & 1, ramp(), -ramp()))
