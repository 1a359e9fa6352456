"""`print`, `assert` and index checks."""

import linecache
from enum import IntEnum

import numpy as np
import pytest

import gust
from gust import RWBuffer2D, RWStructuredBuffer, SV_DispatchThreadID, Vec2, i32


class Mode(IntEnum):
    FAST = 3


def line_of(error):
    return linecache.getline(error.filename, error.lineno).strip()


def test_print_shows_what_python_shows(device, capsys):
    @gust.gpu
    def show(x: i32, mode: Mode) -> i32:
        nothing: i32 | None = None
        print("x =", x, x / 4, x > 0, (x, 1.5), nothing, Vec2(x, 1), [x, 2])
        print(f'{x:04d} {x / 3:.2f} {x=} {mode!r} {{}} %s " */', mode, sep="|", end="!\n")
        return x

    show(-7, Mode.FAST)
    expected = capsys.readouterr().out
    show.map([-7], Mode.FAST)
    assert capsys.readouterr().out == expected


def test_a_failed_assert_names_its_line_values_and_invocation(device):
    @gust.gpu
    def positive(x: i32) -> i32:
        assert x > 0, f"got {x}"
        return x

    @gust.kernel
    def check(id: SV_DispatchThreadID, a: RWStructuredBuffer[i32]):
        while positive(a[id.x]) != 1:
            a[id.x] -= 1

    with pytest.raises(gust.KernelError, match=r"(?s)got -4.*\(2, 0, 0\)") as caught:
        check.dispatch(4, np.int32([1, 2, -4, 3]))
    assert line_of(caught.value).startswith("assert x > 0")
    a = np.int32([1, 2, 4, 3])
    check.dispatch(4, a)
    assert a.tolist() == [1] * 4


def test_an_assert_may_fail_before_a_barrier(device):
    @gust.kernel(workgroup_size=4)
    def check(id: SV_DispatchThreadID, a: RWStructuredBuffer[i32]):
        assert a[id.x] != 2, "two"
        gust.workgroup_barrier()
        a[id.x] = 0

    with pytest.raises(gust.KernelError, match="two"):
        check.dispatch(4, np.int32([0, 1, 2, 3]))


def test_an_index_out_of_range_is_reported_under_gust_debug(device, monkeypatch):
    monkeypatch.setenv("GUST_DEBUG", "1")

    @gust.kernel
    def poke(id: SV_DispatchThreadID, grid: RWBuffer2D[i32], x: i32, k: i32):
        items = [1, 2]
        item = items[k]
        grid[0, x] = item

    with gust.open_device(device.kind) as checked, gust.use(checked):
        for x, k, message, line in [
            (3, 0, "index 3 is out of range for `grid`, of length 3", "grid[0, x] = item"),
            (0, -1, "index -1 is out of range for `items`, of length 2", "item = items[k]"),
        ]:
            with pytest.raises(gust.KernelError, match=message) as caught:
                poke.dispatch(1, np.zeros((2, 3), np.int32), x, k)
            assert line_of(caught.value) == line
