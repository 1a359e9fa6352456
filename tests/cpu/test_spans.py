"""Tests that are made once for many gangs must find an edge or a bad index wherever it lies."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import Buffer2D, RWBuffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust_cpu.emit.spans import LONGEST

pytestmark = pytest.mark.usefixtures("each_simd")
N = 2 * LONGEST + 777
PLACES = (0, 1, 31, 32, 33, 64, 127, 128, 1000, 4097, LONGEST - 1, LONGEST, LONGEST + 1, N - 70, N - 1)


@gust.kernel
def window(id: SV_DispatchThreadID, low: i32, high: i32, hole: i32, out: RWStructuredBuffer[i32]) -> None:
    if low <= id.x < high and id.x != hole:
        out[id.x] += id.x - low + 1


@pytest.mark.parametrize("low", PLACES)
def test_a_window_whose_ends_are_both_outside_it(low):
    x = np.arange(N)
    for length in (1, 40, 3000):
        out = np.zeros(N, np.int32)
        window.dispatch(N, low, low + length, low + 1500, out)
        assert_array_equal(out, (x - low + 1) * ((low <= x) & (x < low + length) & (x != low + 1500)))


@gust.kernel(independent=("second",))
def twice(id: SV_DispatchThreadID, first: RWStructuredBuffer[i32], second: RWStructuredBuffer[i32]) -> None:
    first[id.x] += 1
    second[id.x + 1] = 1


@pytest.mark.parametrize("bad", PLACES)
def test_a_bad_index_after_a_store(bad):
    first, memory = np.zeros(N, np.int32), np.zeros(N + 100, np.int32)
    with pytest.raises(gust.KernelError, match=rf"invocation \({bad}, 0, 0\)"):
        twice.dispatch(N, first, memory[: bad + 1])
    assert (first[:bad] == 1).all()
    assert not memory[bad + 1 :].any()


def test_an_index_that_wraps_back_into_the_buffer():
    @gust.kernel(independent=("data",))
    def sparse(id: SV_DispatchThreadID, data: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = data[id.x * 65535]

    # The last invocation's index is 65,534, once it has wrapped.
    count = 65536 + 3
    with pytest.raises(gust.KernelError, match=r"invocation \(100, 0, 0\)"):
        sparse.dispatch(count, np.zeros(100 * 65535, np.int32), np.zeros(count, np.int32))


def test_an_offset_that_the_kernel_changes_is_checked_again():
    @gust.kernel(independent=("offset", "out"))
    def drift(id: SV_DispatchThreadID, offset: RWStructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        out[id.x + offset[0]] = 1
        offset[0] = 5000

    memory = np.zeros(10_000, np.int32)
    with pytest.raises(gust.KernelError, match="out of range"):
        drift.dispatch(4096, np.zeros(1, np.int32), memory[:4096])
    assert not memory[4096:].any()


@gust.kernel
def torus(id: SV_DispatchThreadID, a: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
    h, w = a.shape
    y, x = id.x // w, id.x % w
    total = 0
    for dx in range(-2, 3):
        total += a[(y + 1) % h, (x + dx) % w] * dx
    out[y, x] = total + a[y, min(x + 9, w - 1)]


@pytest.mark.parametrize("width", [1, 7, 64, 100, 1024, 3001, N])
def test_rows_of_any_width(width):
    a = np.random.default_rng(width).integers(0, 1000, (N // width + 1, width), np.int32)
    out = np.zeros_like(a)
    torus.dispatch(a.size, a, out)
    expected = sum(np.roll(a, (-1, -dx), (0, 1)) * dx for dx in range(-2, 3))
    assert_array_equal(out, expected + a[:, np.minimum(np.arange(width) + 9, width - 1)])


@gust.kernel(independent=True)
def shifted(id: SV_DispatchThreadID, a, edge: i32, out) -> None:
    """It reads nothing that it writes, so the last gang of a row may overlap the one before."""
    out[id.y, id.x] = a[id.y, id.x + 1] if id.x < edge else -1


@pytest.mark.parametrize("width", [17, 33, 63, 81, 100, 126, 191])
def test_the_rest_of_a_row_in_an_overlapping_gang(width):
    a = np.arange(3 * (width + 1), dtype=np.int32).reshape(3, -1)
    for edge in width, width - 1, width - 20:
        out = np.zeros((3, width), np.int32)
        shifted.dispatch((width, 3), a, edge, out)
        assert_array_equal(out, np.where(np.arange(width) < edge, a[:, 1:], -1))
    with pytest.raises(gust.KernelError, match=f"index {width} is out of range"):
        shifted.dispatch((width, 3), a[:, :-1].copy(), width, out)
