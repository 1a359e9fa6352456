"""Each subgroup operation agrees with a NumPy model that is built from the size which the kernel reports."""

import numpy as np
import pytest

import gust
from gust import (
    IVec2,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    UVec4,
    Vec3,
    f32,
    i32,
    u32,
)

GROUP, COUNT = 128, 256
SIZES = 4, 8, 16, 32, 64, 128
subgroup_kernel = gust.kernel(workgroup_size=GROUP, requires="subgroups")


def numbers(element):
    """Integers whose sums and products wrap, or floats whose sums and products are exact in any order."""
    rng = np.random.default_rng(1)
    if element is f32:
        return rng.choice([-1, 1, 0.5, 2, -0.5, -2], COUNT).astype(np.float32)
    return (rng.integers(0, 2**32, COUNT, np.uint32) | 1).view(gust.dtype(element))


def whole(ufunc):
    return lambda x: np.broadcast_to(ufunc.reduce(x, axis=1, keepdims=True, dtype=x.dtype), x.shape)


def inclusive(ufunc):
    return lambda x: ufunc.accumulate(x, axis=1, dtype=x.dtype)


def exclusive(ufunc):
    return lambda x: np.insert(inclusive(ufunc)(x)[:, :-1], 0, ufunc.identity, axis=1)


def from_lane(source):
    return lambda x: x[:, [source(lane, x.shape[1]) for lane in range(x.shape[1])]]


def arithmetic_kernel(T):
    @subgroup_kernel
    def arithmetic(
        id: SV_DispatchThreadID, x: StructuredBuffer[T], out: RWBuffer2D[T], size: RWStructuredBuffer[i32]
    ):
        v = x[id.x]
        size[id.x] = gust.subgroup_size()
        out[0, id.x] = gust.subgroup_add(v)
        out[1, id.x] = gust.subgroup_mul(v)
        out[2, id.x] = gust.subgroup_min(v)
        out[3, id.x] = gust.subgroup_max(v)
        out[4, id.x] = gust.subgroup_inclusive_add(v)
        out[5, id.x] = gust.subgroup_inclusive_mul(v)
        out[6, id.x] = gust.subgroup_exclusive_add(v)
        out[7, id.x] = gust.subgroup_exclusive_mul(v)

    return arithmetic


ARITHMETIC = [
    *map(whole, (np.add, np.multiply, np.minimum, np.maximum)),
    *map(inclusive, (np.add, np.multiply)),
    *map(exclusive, (np.add, np.multiply)),
]


def bits_kernel(T):
    @subgroup_kernel
    def bits(
        id: SV_DispatchThreadID, x: StructuredBuffer[T], out: RWBuffer2D[T], size: RWStructuredBuffer[i32]
    ):
        v = x[id.x]
        size[id.x] = gust.subgroup_size()
        out[0, id.x] = gust.subgroup_and(v)
        out[1, id.x] = gust.subgroup_or(v & 0x10203)
        out[2, id.x] = gust.subgroup_xor(v)

    return bits


BITS = [whole(np.bitwise_and), lambda x: whole(np.bitwise_or)(x & 0x10203), whole(np.bitwise_xor)]


def movement_kernel(T):
    @subgroup_kernel
    def movement(
        id: SV_DispatchThreadID, x: StructuredBuffer[T], out: RWBuffer2D[T], size: RWStructuredBuffer[i32]
    ):
        v = x[id.x]
        lane = gust.subgroup_lane()
        size[id.x] = gust.subgroup_size()
        out[0, id.x] = gust.subgroup_broadcast(v, 3)
        out[1, id.x] = gust.subgroup_broadcast_first(v)
        out[2, id.x] = gust.subgroup_shuffle(v, 5 * lane + 131)
        out[3, id.x] = gust.subgroup_shuffle(v, lane - 1)
        out[4, id.x] = gust.subgroup_shuffle_xor(v, 2)
        out[5, id.x] = gust.subgroup_shuffle_up(v, 3)
        out[6, id.x] = gust.subgroup_shuffle_down(v, 5)
        out[7, id.x] = gust.quad_broadcast(v, 2)
        out[8, id.x] = gust.quad_swap_x(v)
        out[9, id.x] = gust.quad_swap_y(v)
        out[10, id.x] = gust.quad_swap_diagonal(v)

    return movement


MOVEMENT = [
    from_lane(lambda lane, size: 3),
    from_lane(lambda lane, size: 0),
    from_lane(lambda lane, size: (5 * lane + 131) % size),
    from_lane(lambda lane, size: (lane - 1) % size),
    from_lane(lambda lane, size: lane ^ 2),
    from_lane(lambda lane, size: lane - 3 if lane >= 3 else lane),
    from_lane(lambda lane, size: lane + 5 if lane + 5 < size else lane),
    from_lane(lambda lane, size: lane - lane % 4 + 2),
    from_lane(lambda lane, size: lane ^ 1),
    from_lane(lambda lane, size: lane ^ 2),
    from_lane(lambda lane, size: lane ^ 3),
]
FAMILIES = {
    f"{make.__name__.removesuffix('_kernel')}-{element.__name__}": (make(element), element, models)
    for make, models, elements in [
        (arithmetic_kernel, ARITHMETIC, (i32, u32, f32, Vec3)),
        (bits_kernel, BITS, (i32, u32, IVec2)),
        (movement_kernel, MOVEMENT, (u32, f32, IVec2)),
    ]
    for element in elements
}


def check_family(name):
    """Returns the subgroup size."""
    kernel, element, models = FAMILIES[name]
    if element in (Vec3, IVec2):
        column = numbers(f32 if element is Vec3 else i32)
        x = np.stack([np.roll(column, 7 * shift) for shift in range(len(element()))], axis=1)
    else:
        x = numbers(element)
    out, sizes = np.zeros((len(models), *x.shape), x.dtype), np.zeros(COUNT, np.int32)

    kernel.dispatch(COUNT, x, out, sizes)

    (size,) = set(sizes.tolist())
    for row, model in enumerate(models):
        expected = model(x.reshape(-1, size, *x.shape[1:])).reshape(x.shape)
        np.testing.assert_array_equal(out[row], expected, f"row {row}")
    return size


@subgroup_kernel
def votes(
    id: SV_DispatchThreadID, x: StructuredBuffer[bool], out: RWBuffer2D[i32], ballots: RWStructuredBuffer[UVec4]
):
    out[0, id.x] = gust.subgroup_size()
    out[1, id.x] = gust.subgroup_lane()
    out[2, id.x] = gust.subgroup_elect()
    out[3, id.x] = gust.subgroup_any(x[id.x])
    out[4, id.x] = gust.subgroup_all(x[id.x])
    ballots[id.x] = gust.subgroup_ballot(x[id.x])


def check_votes():
    x = np.concatenate(
        [np.random.default_rng(2).random(COUNT) < 0.5, np.ones(GROUP, bool), np.zeros(GROUP, bool)]
    )
    out, ballots = np.zeros((5, x.size), np.int32), np.zeros((x.size, 4), np.uint32)

    votes.dispatch(x.size, x, out, ballots)

    size = int(out[0, 0])
    lanes, rows = np.arange(x.size) % size, x.reshape(-1, size)
    expected = [np.full(x.size, size), lanes, lanes == 0, rows.any(1).repeat(size), rows.all(1).repeat(size)]
    np.testing.assert_array_equal(out, expected)
    words = np.packbits(np.pad(rows, ((0, 0), (0, 128 - size))), axis=1, bitorder="little").view("<u4")
    np.testing.assert_array_equal(ballots, words.repeat(size, axis=0))
    return size


@pytest.mark.parametrize("name", FAMILIES)
def test_operations_match_the_model(device, name):
    assert check_family(name) in SIZES


def test_votes_match_the_model(device):
    assert check_votes() in SIZES


@pytest.mark.parametrize("size", SIZES)
def test_the_twin_emulates_every_size(size):
    with gust.use(gust.open_device("twin", subgroup_size=size)):
        reported = {
            check_family(name) for name in ("arithmetic-i32", "arithmetic-f32", "bits-u32", "movement-u32")
        }
        assert reported | {check_votes()} == {size}


def test_a_subgroup_is_a_run_of_flattened_local_ids(device):
    @gust.kernel(workgroup_size=(16, 8), requires="subgroups")
    def firsts(id: SV_DispatchThreadID, first: RWBuffer2D[i32], size: RWBuffer2D[i32]):
        first[id.y, id.x] = gust.subgroup_broadcast_first(id.y * 16 + id.x)
        size[id.y, id.x] = gust.subgroup_size()

    first, size = np.zeros((2, 16, 16), np.int32)
    firsts.dispatch((16, 16), first, size)
    np.testing.assert_array_equal(first.ravel(), np.arange(256) // size[0, 0] * size[0, 0])


def test_lanes_past_the_extent_take_part(device):
    @subgroup_kernel
    def count(id: SV_DispatchThreadID, lanes: RWStructuredBuffer[i32], size: RWStructuredBuffer[i32]):
        total = gust.subgroup_add(1)
        if id.x < len(lanes):
            lanes[id.x], size[id.x] = total, gust.subgroup_size()

    lanes, size = np.zeros((2, 131), np.int32)
    count.dispatch(131, lanes, size)
    assert size[0] in SIZES
    np.testing.assert_array_equal(lanes, size)


@gust.gpu
def butterfly_sum(value: i32) -> i32:
    mask = 1
    while mask < gust.subgroup_size():
        value += gust.subgroup_shuffle_xor(value, mask)
        mask *= 2
    return value


@gust.kernel(workgroup_size=GROUP, requires="subgroups", independent=("sums",))
def block_sums(id: SV_DispatchThreadID, x: StructuredBuffer[i32], sums: RWStructuredBuffer[i32]):
    partial = gust.workgroup_array(i32, GROUP // 4)
    total = butterfly_sum(x[id.x])
    if gust.subgroup_elect():
        partial[gust.local_id().x // gust.subgroup_size()] = total
    gust.workgroup_barrier()
    if gust.local_id().x == 0:
        for other in range(1, GROUP // gust.subgroup_size()):
            total += partial[other]
        sums[gust.group_id().x] = total


def test_operations_mix_with_helpers_loops_and_barriers(device):
    x, sums = numbers(i32), np.zeros(2, np.int32)
    block_sums.dispatch(COUNT, x, sums)
    np.testing.assert_array_equal(sums, x.reshape(2, -1).sum(axis=1, dtype=np.int32))
