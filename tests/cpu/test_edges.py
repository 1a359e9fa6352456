"""A gang bets that its lanes agree on a test of their position. The answer is the same if it loses."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32

pytestmark = pytest.mark.usefixtures("each_simd")
N = 400
# Starts from which the lanes cross zero, and wrap as signed numbers.
STARTS = (0, -100, -128, 2**31 - 70, -(2**31))


def wrapped(start, stride=1):
    return (np.arange(N) * stride + start).astype(np.int32)


@gust.kernel
def compare(id: SV_DispatchThreadID, start: i32, edge: i32, out: RWStructuredBuffer[i32]) -> None:
    x = 3 * id.x + start
    out[id.x] = i32(x < edge) + 2 * i32(edge <= x) + 4 * i32(x == edge) + 8 * i32(u32(x) > u32(edge))


@pytest.mark.parametrize("start", STARTS)
def test_comparisons(start):
    x, out = wrapped(start, 3), np.zeros(N, np.int32)
    for edge in (*x[[0, 63, 64, 100, 127, -1]], x[191] + 1, 0, 2**31 - 1):
        compare.dispatch(N, start, int(edge), out)
        above = x.view(np.uint32) > np.int32(edge).view(np.uint32)
        assert_array_equal(out, (x < edge) + 2 * (edge <= x) + 4 * (x == edge) + 8 * above)


@gust.kernel
def fold(
    id: SV_DispatchThreadID, start: i32, by: i32, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]
) -> None:
    x = id.x + start
    out[id.x] = x // by + 3 * (x % by) + 5 * abs(x) + 7 * a[min(max(x, 0), len(a) - 1)]


@pytest.mark.parametrize("start", STARTS)
def test_division_and_clamps(start):
    x, a, out = wrapped(start), np.arange(N, dtype=np.int32) ** 2, np.zeros(N, np.int32)
    for by in (1, 7, 64, 150, -150, 2**31 - 1):
        fold.dispatch(N, start, by, a, out)
        assert_array_equal(out, x // by + 3 * (x % by) + 5 * abs(x) + 7 * a[x.clip(0, N - 1)])


def test_an_effect_before_a_test_happens_once(capsys):
    @gust.kernel
    def bump(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        for k in range(2):
            if id.x < 100 * k:
                out[id.x] += 10
            out[id.x] += 1

    @gust.kernel
    def tell(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        if out[id.x] == 12:
            print(id.x)
        if id.x > 70:
            out[id.x] = 0

    out = np.zeros(N, np.int32)
    bump.dispatch(N, out)
    assert_array_equal(out, 2 + 10 * (np.arange(N) < 100))
    tell.dispatch(N, out)
    assert capsys.readouterr().out.split() == [str(x) for x in range(100)]
