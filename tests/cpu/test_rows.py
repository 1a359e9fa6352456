"""Loops along a row give Python's answer, whether or not the lanes share their rounds."""

import math
import random
import runpy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_cpu.backend
from gust import SV_DispatchThreadID, Vec2

# One kernel is compiled for each of the functions.
pytestmark = pytest.mark.filterwarnings("ignore:.*GUST-W0910")
SHARED, IN_ORDER = {}, {}


def case(table):
    def add(function):
        table[function.__name__] = function
        return function

    return add


@case(SHARED)
def sums_and_products(i, a, y):
    total, product, odd = 5.0, 1.0, 0
    for j in range(1, a.shape[1]):
        if a[i, j] == 3:
            continue
        total = total - a[i, j] + 2 * a[i, j - 1]
        product *= -1 if a[i, j] < 0 else 1
        odd ^= j if a[i, j] > 4 else 0
    y[i, 0], y[i, 1], y[i, 2] = total, product, odd


@case(SHARED)
def extremes(i, a, y):
    low, high, any_large = a[i, 0], -math.inf, False
    for j in range(a.shape[1]):
        low = min(low, a[i, j])
        high = np.maximum(high, a[i, j])
        any_large = any_large or a[i, j] > 7
    y[i, 0], y[i, 1], y[i, 2] = low, high, any_large


@case(SHARED)
def the_first_of_the_least(i, a, y):
    least, where = -7.0, 1000
    for j in range(a.shape[1]):
        if a[i, j] < least:
            least = a[i, j]
            where = j
    y[i, 0], y[i, 1], y[i, 2] = least, where, a[i].argmax()


@case(SHARED)
def a_total_in_memory(i, a, y):
    for j in range(a.shape[1]):
        y[i, 0] += a[i, j] * j


@case(SHARED)
def stores_and_a_vector(i, a, y):
    total = Vec2(1, 2)
    for j in range(a.shape[1]):
        y[i, j] = y[i, j] + 2 * a[i, j]
        total += Vec2(float(j), 1.0 if y[i, j] > 0 else 0.0)
    y[i, 0], y[i, 1] = total.x, total.y


@case(SHARED)
def bounds_from_data(i, a, y):
    start = np.int64(3 if a[i, 0] > 0 else 0)
    for j in range(start, a.shape[1] - np.int64(i % 4)):
        y[i, 1] -= a[i, j]


def mixed(x):
    for k in range(3):
        x = x + k
    return x


def row_sum(a, i):
    return sum(mixed(x) for x in a[i])


@case(SHARED)
def helpers_in_an_expression(i, a, y):
    y[i, 0] = row_sum(a, i) if i % 2 and row_sum(a, i - 1) > 0 else -1.0


@case(IN_ORDER)
def a_running_sum(i, a, y):
    total = 0.0
    for j in range(a.shape[1]):
        total += a[i, j]
        y[i, j] = total


@case(IN_ORDER)
def a_recurrence_in_memory(i, a, y):
    for j in range(1, a.shape[1]):
        y[i, j] = y[i, j - 1] + a[i, j]


@case(IN_ORDER)
def the_last_value(i, a, y):
    last = 0.0
    for j in range(a.shape[1]):
        if a[i, j] > 0:
            last = a[i, j]
    y[i, 0] = last


@case(IN_ORDER)
def two_operations(i, a, y):
    best = 0.0
    for j in range(a.shape[1]):
        best += a[i, j]
        best = max(best, 0.0)
    y[i, 0] = best


@case(IN_ORDER)
def the_last_of_the_greatest(i, a, y):
    best, where = -9.0, 0
    for j in range(a.shape[1]):
        if a[i, j] >= best:
            best = a[i, j]
            where = j
    y[i, 0] = where


@case(IN_ORDER)
def a_maximum_that_forgets_at_a_nan(i, a, y):
    best = -9.0
    for j in range(a.shape[1]):
        best = max(a[i, j], best)
    y[i, 0] = best


@case(IN_ORDER)
def a_search(i, a, y):
    for j in range(a.shape[1]):
        if a[i, j] == 8:
            break
        y[i, 0] += 1


@case(IN_ORDER)
def counts_in_bins(i, a, y):
    for j in range(a.shape[1]):
        y[i, 1 if a[i, j] > 0 else 2] += 1


@case(IN_ORDER)
def a_value_from_the_round_before(i, a, y):
    before = 0.0
    for j in range(a.shape[1]):
        y[i, j] = a[i, j] - before
        before = a[i, j]


def kernel_of(row):
    @gust.kernel
    def rows(id: SV_DispatchThreadID, a, y):
        row(id.x, a, y)

    return rows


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


STATEMENTS = (
    *(
        "s += {x}",
        "s = {x} + s",
        "s -= {x}",
        "s = {x} - s",
        "t += {x}",
        "t = {x}",
        "u = {x}",
        "s = -s",
        "k += 1",
    ),
    *("m = max(m, {x})", "m = min(m, {x})", "m = max({x}, m)", "m = {x} if {x} > m else m", "k ^= j"),
    *(
        "y[i, {at}] = {x}",
        "y[i, {at}] += {x}",
        "n = j + 1",
        "n = j",
        "if {x} > 3: continue",
        "if {x} > 0: s += 1",
    ),
    *(
        "if a[i, j] > m: m = a[i, j]; k = j",
        "if u < m: m = u",
        "if {x} > 0: y[i, {at}] -= 1",
        "if m > 2: t += 1",
    ),
)


def random_row(rng):
    def filled(text):
        x = rng.choice(["a[i, j]"] * 4 + ["a[i, j - 1]", "u", "u", "s % 7", "m", "y[i, {at}] % 5", "float(j)"])
        return text.replace("{x}", x).replace("{at}", rng.choice(["j", "j", "j - 1", "0", "0", "n", "j // 2"]))

    body = ["u = a[i, j]"][: rng.randint(0, 1)] + list(
        map(filled, rng.choices(STATEMENTS, k=rng.randint(1, 3)))
    )
    results = rng.sample(["s", "t", "m", "k", "u", "n"], 3)
    return [
        "    s, t, m, u, k, n = 1.0, 2.0, 0.0, 3.0, 4, 5",
        "    for j in range(1, a.shape[1] - 1):",
        *(f"        {line}" for line in body),
        *(f"    y[i, {at}] += {name}" for at, name in enumerate(results, 1)),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_random_loops(compiled, tmp_path, seed):
    rng = random.Random(seed)
    for number in range(5):
        text = "\n".join(["def row(i, a, y):", *random_row(rng), ""])
        (path := tmp_path / f"row{number}.py").write_text(text)
        row, a = (
            runpy.run_path(str(path))["row"],
            np.random.default_rng(seed).integers(-9, 10, (3, 43)).astype(float),
        )
        found, expected = np.ones((2, *a.shape))
        kernel_of(row).dispatch(len(a), a, found)
        for i in range(len(a)):
            row(i, a, expected)
        assert_array_equal(found, expected, text)
    assert any(each.per_invocation > 1 for each in compiled)
