"""An index out of range is an error on the CPU and the twin, and a warning on a GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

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
)


def told(device, run):
    """The text of the error or of the one warning."""
    if device.kind != "gpu":
        with pytest.raises(gust.KernelError) as error:
            run()
        return str(error.value)
    with pytest.warns(gust.GustWarning) as caught:
        run()
    (warning,) = (each.message for each in caught)
    assert warning.code == "GUST-W0901"
    return str(warning)


def test_an_extent_with_its_axes_reversed_is_named_and_the_remedy_works(device):
    @gust.kernel
    def copy(id: SV_DispatchThreadID, gain: f32, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
        value = a[id.y, id.x]
        out[id.y, id.x] = gain * value

    a, out = np.ones((4, 8), np.float32), np.zeros((4, 8), np.float32)
    text = told(device, lambda: copy.dispatch(a.shape, 2.0, a, out))
    assert "of length 4" in text and "of shape (4, 8), reversed" in text and ".shape[::-1], ...)" in text
    copy.dispatch(a.shape[::-1], 2.0, a, out)
    assert_array_equal(out, 2 * a)


@pytest.mark.parametrize("debug", ["0", "1"])
def test_three_reversed_axes_are_named(device, debug, monkeypatch):
    monkeypatch.setenv("GUST_DEBUG", debug)

    @gust.kernel
    def fill(id: SV_DispatchThreadID, cells: RWBuffer3D[i32]) -> None:
        cells[id.z, id.y, id.x] = 1

    cells = np.zeros((5, 3, 2), np.int32)
    with pytest.raises((gust.KernelError, gust.GustWarning), match=r"dispatch\(cells.shape\[::-1\]") as caught:
        fill.dispatch(cells.shape, cells)
    assert (caught.type is gust.GustWarning) == (device.kind == "gpu" and debug == "0")


def test_the_extent_is_not_blamed_for_another_arrays_index(device):
    @gust.kernel
    def turn(id: SV_DispatchThreadID, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
        out[id.x, id.y] = a[id.y + 1, id.x]

    a, out = np.ones((4, 8), np.float32), np.zeros((8, 4), np.float32)
    text = told(device, lambda: turn.dispatch((8, 4), a, out))
    assert "index 4 is out of range for `a`, of length 4" in text and "reversed" not in text


@pytest.mark.parametrize(("start", "stop", "bad"), [(0, 6, 5), (-1, 5, -1)])
def test_an_index_in_a_loop(device, start, stop, bad):
    @gust.kernel(independent="a")
    def total(
        id: SV_DispatchThreadID, start: i32, stop: i32, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]
    ) -> None:
        for k in range(start, stop):
            out[id.x] += a[k]

    a, out = np.arange(5, dtype=np.int32), np.zeros(1, np.int32)
    total.dispatch(1, 0, 5, a, out)
    assert out[0] == a.sum()
    text = told(device, lambda: total.dispatch(1, start, stop, a, out))
    assert f"index {bad} is out of range for `a`, of length 5" in text and "+= a[k]" in text


def test_an_empty_buffer_counts_only_if_it_is_read(device):
    @gust.kernel(independent="a")
    def first(
        id: SV_DispatchThreadID, reads: bool, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]
    ) -> None:
        out[id.x] = a[0] if reads and a[0] > 0 else 7

    a, out = np.zeros(0, np.int32), np.zeros(1, np.int32)
    first.dispatch(1, False, a, out)
    assert out[0] == 7
    assert "index 0 is out of range for `a`, of length 0" in told(
        device, lambda: first.dispatch(1, True, a, out)
    )


def test_an_index_into_a_local_array_in_a_helper(device):
    @gust.gpu
    def pick(k: i32) -> i32:
        items = [k, 2 * k, 3 * k]
        return items[k]

    assert pick.map(np.int32([0, 1, 2])).tolist() == [0, 2, 6]
    assert "index 3 is out of range for `items`" in told(device, lambda: pick.map(np.int32([0, 3, 2])))


def test_a_kernel_with_many_indices_names_the_right_one(device):
    @gust.kernel(independent="a")
    def many(id: SV_DispatchThreadID, k: i32, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        total = a[k]
        total += a[k + 1]
        total += a[k + 2]
        total += a[k + 3]
        total += a[k + 4]
        total += a[k + 5]
        total += a[k + 6]
        total += a[k + 7]
        total += a[k + 30]
        total += a[k + 8]
        total += a[k + 9]
        total += a[k + 10]
        total += a[k + 11]
        total += a[k + 12]
        total += a[k + 13]
        total += a[k + 14]
        total += a[k + 15]
        out[id.x] = total

    a, out = np.arange(31, dtype=np.int32), np.zeros(1, np.int32)
    many.dispatch(1, 0, a, out)
    assert out[0] == a[:16].sum() + a[30]
    text = told(device, lambda: many.dispatch(1, 2, a, out))
    assert "index 32 is out of range for `a`, of length 31" in text and "a[k + 30]" in text


def test_four_elements_that_reach_past_the_end(device):
    @gust.kernel(independent="a")
    def last(id: SV_DispatchThreadID, k: i32, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = gust.load4(a, k).w

    a, out = np.arange(7, dtype=np.int32), np.zeros(1, np.int32)
    last.dispatch(1, 0, a, out)
    assert out[0] == 3
    assert "index 7 is out of range for `a`" in told(device, lambda: last.dispatch(1, 1, a, out))
