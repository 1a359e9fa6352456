"""On a card, a thread tests the indices of its rows once. Whatever that cannot settle keeps its check."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.cuda.simulation import install

import gust
from gust import Buffer2D, RWBuffer2D, SV_DispatchThreadID, i32


@pytest.fixture(autouse=True)
def card(monkeypatch):
    install(monkeypatch, "cuda")
    with gust.open_device("cuda") as device, gust.use(device):
        yield device


@gust.gpu
def below(a: Buffer2D[i32], y: i32, x: i32) -> i32:
    if a[y, x] < 0:
        return -1
    return a[y + 1, x]


@gust.kernel
def shifted(id: SV_DispatchThreadID, by: i32, a: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
    out[id.y, id.x] = a[id.y + by, id.x] if id.x % 2 else a[id.y, id.x]


@gust.kernel
def chased(id: SV_DispatchThreadID, a: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
    row = id.y
    if id.x > 0:
        row = a[id.y, id.x]
    out[id.y, id.x] = a[row, 0]


@gust.kernel
def guarded(id: SV_DispatchThreadID, a: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
    out[id.y, id.x] = below(a, id.y, id.x)


def run(kernel, *arguments, rows=16):
    kernel.dispatch((3, rows), *arguments, out := np.zeros((rows, 3), np.int32))
    return out


def test_only_the_row_that_is_out_of_range_is_reported():
    a = np.arange(60, dtype=np.int32).reshape(20, 3)
    assert_array_equal(run(shifted, 4, a), np.where([0, 1, 0], a[4:], a[:16]))
    with pytest.warns(gust.GustWarning, match="index 20 is out of range"):
        assert_array_equal(run(shifted, 5, a)[:15], np.where([0, 1, 0], a[5:], a[:15]))


def test_an_index_from_memory_is_still_checked():
    a = np.arange(48, dtype=np.int32).reshape(16, 3) % 16
    assert_array_equal(run(chased, a)[:, 1:], a[a[:, 1:], 0])
    a[3, 2] = 1 << 29
    with pytest.warns(gust.GustWarning, match=f"index {1 << 29} is out of range"):
        run(chased, a)


def test_an_index_after_a_return_on_data_is_still_checked():
    a = np.arange(48, dtype=np.int32).reshape(16, 3)
    with pytest.warns(gust.GustWarning, match="index 16 is out of range"):
        run(guarded, a)
    a[-1] = -1
    assert_array_equal(run(guarded, a), np.vstack([a[1:], a[-1:]]))
