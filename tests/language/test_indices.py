"""An index is worked out where Python works it out. Slang's WGSL would do so where the element is used."""

import numpy as np

import gust
from gust import IVec2, RWStructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32


def test_a_conditional_index_survives_a_conditional_operand(device):
    @gust.kernel(independent=("totals",))
    def tally(id: SV_DispatchThreadID, n: i32, a: RWStructuredBuffer[i32], totals: RWStructuredBuffer[i32]):
        gust.atomic_add(totals, (id.x or n) % 2, a[id.x] if id.x & 4 == 0 else id.x)

    a, totals, expected = np.arange(9, dtype=np.int32) * 100, np.zeros(2, np.int32), [0, 0]
    for i in range(9):
        expected[(i or 1) % 2] += a[i] if i & 4 == 0 else i
    tally.dispatch(9, 1, a, totals)
    assert totals.tolist() == expected


def test_an_index_is_read_before_a_later_store_to_it(device):
    @gust.kernel
    def pick(
        id: SV_DispatchThreadID, n: i32, v: Vec2, keys: RWStructuredBuffer[IVec2], out: RWStructuredBuffer[f32]
    ):
        chosen = 0.0
        for _ in range(n):
            chosen = v[keys[id.x].x % 2]
            keys[id.x].x += 1
        out[id.x] = chosen

    out = np.zeros(2, np.float32)
    pick.dispatch(2, 3, Vec2(3, 9), np.array([[0, 0], [1, 0]], np.int32), out)
    assert out.tolist() == [3, 9]
