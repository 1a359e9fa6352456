"""The code for each card gives the right answers when the host runs it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from tests.difftest.test_difftest import assert_agrees
from tests.tree.corpus import corpus

import gust
from gust import (
    Buffer2D,
    RWBuffer2D,
    RWBuffer3D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    f32,
    i32,
    u32,
)
from gust_llvm.compiled import MAX_GROUPS, Options
from gust_llvm.compiler import compile_kernel
from gust_macros import tree

from .card import TARGETS, open_card
from .guarded import guarded

card_of = cache(open_card)


@pytest.fixture(params=["sm_70", "sm_80", "gfx942", "gfx1100"])
def card(request):
    with gust.use(card_of(request.param)):
        yield card_of(request.param)


@pytest.fixture
def one_card():
    with gust.use(card_of()):
        yield


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_agrees_with_the_evaluator(seed):
    name = ["sm_80", "gfx942", "sm_70", "gfx1100"][seed % 4]
    assert_agrees(card_of(name, debug=seed % 5 == 4), seed, ["i64", "f64"] if seed % 3 == 0 else ())


@gust.kernel(workgroup_size=(16, 8, 1), requires="subgroups")
def across_lanes(
    id: SV_DispatchThreadID, values: StructuredBuffer[i32], out: RWBuffer2D[i32], floats: RWBuffer2D[f32]
) -> None:
    k = gust.local_id().y * 16 + gust.local_id().x
    v = values[k]
    out[0, k] = gust.subgroup_add(v)
    out[1, k] = gust.subgroup_min(v)
    out[2, k] = i32(gust.subgroup_max(u32(v)))
    out[3, k] = gust.subgroup_xor(v)
    out[4, k] = gust.subgroup_exclusive_add(v)
    out[5, k] = gust.subgroup_exclusive_mul(v | 1)
    out[6, k] = gust.subgroup_shuffle(v, gust.subgroup_size() - 1 - gust.subgroup_lane())
    out[7, k] = i32(gust.subgroup_ballot(v < 0).x)
    out[8, k] = i32(gust.subgroup_ballot(v < 0).y)
    floats[0, k] = gust.subgroup_add(f32(v))
    floats[1, k] = gust.subgroup_exclusive_add(f32(v))


def test_subgroup_operations_cover_a_whole_wave(card):
    lanes = card._backend.properties.lanes
    values = np.random.default_rng(0).integers(-1000, 1000, 128, np.int32)
    out, floats, v = np.zeros((9, 128), np.int32), np.zeros((2, 128), np.float32), values.reshape(-1, lanes)
    across_lanes.dispatch((16, 8), values, out, floats)

    words = np.packbits(np.pad(v < 0, ((0, 0), (0, 64 - lanes))), axis=1, bitorder="little").view(np.int32)
    products = np.pad(np.cumprod(v | 1, 1, np.int32)[:, :-1], ((0, 0), (1, 0)), constant_values=1)
    whole = [v.sum(1), v.min(1), v.view(np.uint32).max(1).view(np.int32), np.bitwise_xor.reduce(v, 1)]
    expected = [*(np.repeat(w, lanes) for w in whole), v.cumsum(1) - v, products, v[:, ::-1]]
    expected += [np.repeat(w, lanes) for w in words.T]
    np.testing.assert_array_equal(out, [each.ravel() for each in expected])
    np.testing.assert_array_equal(floats, out[[0, 4]])


@gust.kernel
def update(id: SV_DispatchThreadID, x: StructuredBuffer[f32], y: RWStructuredBuffer[f32]) -> None:
    if x[id.x] != 2:
        y[id.x] = x[id.x] + id.x


@pytest.mark.parametrize("at_end", [True, False], ids=["ends at a guard", "starts at a guard"])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 1023, 1024, 1027])
def test_a_buffer_needs_neither_padding_nor_alignment(one_card, n, at_end):
    x = guarded(np.arange(n, dtype=np.float32), at_end)
    room = guarded(np.full(n + 4, -1, np.float32), at_end)
    update.dispatch(n, x, room[:n])
    np.testing.assert_array_equal(room, [*np.where(x == 2, -1, 2 * x), -1, -1, -1, -1])


@gust.kernel(workgroup_size=(2, 1, 1))
def number(id: SV_DispatchThreadID, out: RWBuffer3D[i32]) -> None:
    out[id.z, id.y, id.x] += (id.z * out.shape[1] + id.y) * out.shape[2] + id.x


@pytest.mark.parametrize("shape", [(2, MAX_GROUPS, 3), (2, MAX_GROUPS + 1, 3), (MAX_GROUPS + 1, 2, 3)])
def test_a_grid_that_is_too_long_for_a_card_is_folded(one_card, shape):
    out = np.zeros(shape, np.int32)
    number.dispatch(shape[::-1], out)
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size))


def test_an_element_may_lie_past_four_gibibytes(card):
    @gust.kernel(independent=True)
    def move(id: SV_DispatchThreadID, wide: RWStructuredBuffer[i32], last: i32) -> None:
        wide[last] = wide[last - 1] + 1

    wide = guarded(np.broadcast_to(np.int32(0), (1 << 31) - 1), fill=False)
    wide[-2] = 41
    move.dispatch(1, wide, len(wide) - 1)
    assert wide[-1] == 42


def test_a_large_value_is_passed_and_returned(card):
    @gust.gpu
    def bumped(row: gust.Array[i32, 100], k: i32) -> gust.Array[i32, 100]:
        row[k] += 1
        return row

    @gust.kernel
    def twice(id: SV_DispatchThreadID, given: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
        row = gust.local_array(i32, 100)
        for k in range(100):
            row[k] = given[id.x, k]
        other = bumped(row, id.x) if id.x else row
        for k in range(100):
            out[id.x, k] = other[k] + row[k]

    given = np.arange(300, dtype=np.int32).reshape(3, 100)
    twice.dispatch(3, given, out := np.zeros_like(given))
    np.testing.assert_array_equal(out, 2 * given + np.eye(3, 100) * [[0], [2], [2]])


def test_an_unknown_node_is_refused():
    class Goto(tree.Pass):
        pass

    kernel = corpus()["collatz"]
    entry = replace(kernel.entry, body=(Goto(kernel.entry.location),))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(tree.UnknownNodeError, match="Goto"):
        patch.setattr("gust_macros.passes.verifying", False)
        compile_kernel(replace(kernel, functions=(entry,)), TARGETS["sm_80"], Options())


def test_an_unrolled_loop_runs_each_round_once_and_compiles_in_silence(card, capfd):
    @gust.kernel(independent="values")
    def partial_sums(id: SV_DispatchThreadID, values: StructuredBuffer[i32], out: RWBuffer2D[i32]) -> None:
        total, until = 0, 0
        for k in range(id.x):
            total = total * 3 + values[k]
        for k in range(id.x):
            if values[k] == 11:
                break
            until += values[k]
        out[id.x, 0], out[id.x, 1] = total, until

    partial_sums.dispatch(20, guarded(np.arange(19, dtype=np.int32)), out := np.zeros((20, 2), np.int32))
    expected = [[sum(k * 3 ** (n - 1 - k) for k in range(n)), sum(range(min(n, 11)))] for n in range(20)]
    assert out.tolist() == expected
    assert capfd.readouterr().err == ""
