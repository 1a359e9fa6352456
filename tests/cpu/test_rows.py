"""Loops along a row give Python's answer, whether or not the lanes share their rounds."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.cpu.row_loops import IN_ORDER, SHARED, a_total_in_memory, kernel_of, random_function

import gust
import gust_cpu.backend
from gust import SV_DispatchThreadID

# One kernel is compiled for each of the functions.
pytestmark = pytest.mark.filterwarnings("ignore:.*GUST-W0910")


@pytest.fixture
def compiled(monkeypatch):
    """The kernels that reach the emitter, on a CPU device of its own."""
    kernels, emit = [], gust_cpu.backend.emit
    monkeypatch.setattr(gust_cpu.backend, "emit", lambda kernel, to: kernels.append(kernel) or emit(kernel, to))
    with gust.open_device("cpu") as device, gust.use(device):
        yield kernels


@pytest.mark.parametrize(("name", "dtype"), list(zip([*SHARED, *IN_ORDER], ["f4", "f8"] * 9, strict=False)))
def test_a_row_of_any_length(compiled, name, dtype):
    row, rng = (SHARED | IN_ORDER)[name], np.random.default_rng(0)
    kernel = kernel_of(row)
    for length in 8, 9, 16, 31, 50, 256, 289:
        # Whole numbers, so that no order rounds.
        a = rng.integers(-9, 10, (12, length)).astype(dtype)
        a[8, 0] = a[9, 5] = a[9, 7] = a[10, -1] = np.nan
        found, expected = np.ones((2, *a.shape), dtype)
        kernel.dispatch(len(a), a, found)
        for i in range(len(a)):
            row(i, a, expected)
        assert_array_equal(found, expected)
    assert all(each.per_invocation > 1 for each in compiled)
    assert [each.entry.effects.subgroups for each in compiled] == [name in SHARED] * 2


def test_short_rows_keep_an_invocation_in_each_lane(compiled):
    a, y = np.arange(12.0).reshape(4, 3), np.zeros((4, 3))
    kernel_of(a_total_in_memory).dispatch(4, a, y)
    assert_array_equal(y[:, 0], a @ [0, 1, 2])
    assert [each.per_invocation for each in compiled] == [1]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_uneven_sparse_rows_and_a_bad_column(compiled, dtype):
    starts = np.cumsum([0, 0, 1, 700, 7, 8, 33, 0, 64]).astype(dtype)
    columns, x, y = np.arange(starts[-1], dtype=dtype) % 11, np.arange(11.0), np.zeros(8)

    def product():
        @gust.par_for(len(y))
        def _(i):
            y[i] = sum(x[columns[k]] for k in range(starts[i], starts[i + 1]))

    product()
    assert_array_equal(y, [x[columns[a:b]].sum() for a, b in zip(starts, starts[1:], strict=False)])
    assert compiled[-1].entry.effects.subgroups
    columns[740] = 11
    with pytest.raises(gust.KernelError, match=r"(?s)index 11 .*\(5"):
        product()


def test_a_loop_that_was_quick_may_become_long(compiled):
    @gust.kernel
    def count(id: SV_DispatchThreadID, visits, rounds):
        state = id.x
        for _ in range(rounds):
            state = (state * 5 + 1) & 0xFFFF
        visits[id.x] += 1 + (state >> 16)

    visits = np.zeros(5000, np.int32)
    for rounds in 1, 1, 1, 20_000, 1, 1, 1, 5_000:
        count.dispatch(len(visits), visits, rounds)
    assert_array_equal(visits, 8)


@pytest.mark.parametrize("seed", range(6))
def test_random_loops(compiled, tmp_path, seed):
    rng = random.Random(seed)
    for number in range(5):
        row = random_function(rng, path := tmp_path / f"row{number}.py")
        a = np.random.default_rng(seed).integers(-9, 10, (3, 43)).astype(float)
        found, expected = np.ones((2, *a.shape))
        kernel_of(row).dispatch(len(a), a, found)
        for i in range(len(a)):
            row(i, a, expected)
        assert_array_equal(found, expected, path.read_text())
    assert any(each.per_invocation > 1 for each in compiled)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_recurrence_along_a_row(compiled, dtype):
    def solve(i, a, y):
        for r in range(a.shape[1]):
            rest = a[i, r]
            for c in range(r):
                rest += y[i, c] * a[i, r - c]
            y[i, r] = rest % 7

    a = np.random.default_rng(0).integers(0, 9, (3, 70)).astype(dtype)
    found, expected = np.zeros((2, *a.shape), dtype)
    kernel_of(solve).dispatch(len(a), a, found)
    for i in range(len(a)):
        solve(i, a, expected)
    assert_array_equal(found, expected)
    assert [each.entry.effects.subgroups for each in compiled] == [True]
