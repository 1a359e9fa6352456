"""On a GPU, loops give Python's answer when threads share their rounds, or run several invocations."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tests.cpu.row_loops import IN_ORDER, SHARED, case, kernel_of, random_function

import gust
from gust import GpuVec, SV_DispatchThreadID
from gust.devices import _forms

pytestmark = [pytest.mark.only_on("gpu"), pytest.mark.filterwarnings("ignore:.*GUST-W0910")]
AROUND = {}


@case(AROUND)
def a_triangular_solve(i, a, y):
    for r in range(1, 70, 3):
        rest = a[i, r] if r < a.shape[1] else 0
        for c in range(min(r, a.shape[1])):
            rest -= y[i, c] % 3
        y[i, r % a.shape[1]] = rest


@case(AROUND)
def a_row_that_is_read_backwards(i, a, y):
    y[i, 3] = 7
    for j in range(a.shape[1]):
        y[i, j] += a[i, j]
    total = y[i, 1]
    for j in range(a.shape[1]):
        total += a[i, j] * y[i, a.shape[1] - 1 - j]
    y[i, 2] += total


def bumped(y, i):
    y[i, 0] += 1
    return y[i, 0]


@case(AROUND)
def branches_on_what_is_stored(i, a, y):
    if i == 3:
        return
    while y[i, 0] < 4:
        total = bumped(y, i)
        for j in range(a.shape[1]):
            total += a[i, j]
        if total > y[i, 1]:
            y[i, 1] = total
            continue
        y[i, 2] -= total


def positives(a, i):
    return sum(1 for x in a[i] if x > 0)


@case(AROUND)
def helpers_as_operands(i, a, y):
    if positives(a, i) > positives(a, positives(a, i) % 12):
        y[i, positives(a, 0) % 5] += 2


@pytest.fixture
def forms(device, monkeypatch):
    """Those that are compiled."""
    found, compiled = [], _forms.FormedLaunch._compiled
    monkeypatch.setattr(
        _forms.FormedLaunch, "_compiled", lambda self, form: found.append(form) or compiled(self, form)
    )
    return found


def has_forms(device):
    return getattr(device._backend, "_has_forms", lambda: True)()


def check(row, kernel, a, message=""):
    found, expected = np.ones((2, *a.shape), a.dtype)
    kernel.dispatch(len(a), a, found)
    for i in range(len(a)):
        row(i, a, expected)
    assert_array_equal(found, expected, message)


@pytest.mark.parametrize("name", [*SHARED, *AROUND, *list(IN_ORDER)[:3]])
def test_a_long_row(device, forms, name):
    row, rng = (SHARED | IN_ORDER | AROUND)[name], np.random.default_rng(0)
    kernel = kernel_of(row)
    for length in (64, 101, 256, 1100) if name in AROUND or "the" in name else (65, 200):
        a = rng.integers(-9, 10, (12, length)).astype(np.float32)  # Whole numbers, so that no order rounds.
        if name not in AROUND:
            a[8, 0] = a[9, 5] = a[9, 7] = a[10, -1] = np.nan
        check(row, kernel, a)
    is_shared = name not in IN_ORDER and name != "helpers_in_an_expression"
    assert bool(forms) == (is_shared and has_forms(device))


@pytest.mark.parametrize("seed", range(3))
def test_random_loops(device, tmp_path, seed):
    rng = random.Random(seed + 100)
    for number in range(4):
        row = random_function(rng, path := tmp_path / f"row{number}.py")
        a = np.random.default_rng(seed).integers(-9, 10, (3, 75)).astype(np.float32)
        check(row, kernel_of(row), a, path.read_text())


@pytest.mark.needs("f64")
@pytest.mark.parametrize("dtype", [np.float64, np.uint8, np.int64])
def test_other_types_on_a_grid(device, forms, dtype):
    a = np.random.default_rng(0).integers(0, 100, (3, 5, 130)).astype(dtype)
    out, sums = np.zeros_like(a), np.zeros((3, 5))

    @gust.par_for((3, 5))
    def _(y, x):
        out[y, x] = a[y, x] + 1
        last = out[y, x, 129]
        sums[y, x] = a[y, x].sum() + last

    assert_array_equal(out, a + 1)
    assert_array_equal(sums, a.sum(2) + a[..., -1] + 1)
    assert bool(forms) == has_forms(device)


def set_first(i, starts, values, y):
    y[i] = 0
    for k in range(starts[i], starts[i + 1]):
        y[i] += values[k]


def row_total(starts, values, i):
    return sum(values[k] for k in range(starts[i], starts[i + 1]))


def added_to(i, starts, values, y):
    y[i] = y[i] * 2 + row_total(starts, values, i) - row_total(starts, values, i // 2)


def doubled_first(i, starts, values, y):
    y[i] *= 2
    y[i] += row_total(starts, values, i)


@pytest.mark.parametrize("row", [set_first, added_to, doubled_first])
def test_uneven_rows(device, forms, monkeypatch, row):
    """An invocation that has changed what it read cannot be run again."""
    monkeypatch.setattr(_forms, "_LEAST_UNEVEN", 0)
    lengths = np.random.default_rng(0).integers(0, 4, 333)
    lengths[[0, 5, 6, 63, 64, 200, 332]] = 700, 32, 33, 64, 65, 129, 1100
    starts = np.r_[0, lengths.cumsum()].astype(np.int32)
    values, (found, expected) = np.arange(starts[-1], dtype=np.float32) % 7, np.full((2, 333), 3, np.float32)

    @gust.kernel
    def rows(id: SV_DispatchThreadID, starts, values, y):
        row(id.x, starts, values, y)

    rows.dispatch(333, starts, values, found)
    for i in range(333):
        row(i, starts, values, expected)
    assert_array_equal(found, expected)
    assert [isinstance(form, tuple) for form in forms] == (
        [True] if row is not doubled_first and has_forms(device) else []
    )


def test_uneven_rows_in_the_kernel_itself(device, forms):
    lengths = np.minimum(np.random.default_rng(0).pareto(1.1, 9000) * 3, 2000).astype(int)
    starts = np.r_[0, lengths.cumsum()]
    values, (largest, where) = np.random.default_rng(1).permutation(int(starts[-1])), np.zeros((2, 9000), int)

    @gust.par_for(9000)
    def _(i):
        best, place = -1, -1
        for k in range(starts[i], starts[i + 1]):
            if values[k] > best:
                best = values[k]
                place = k
        largest[i], where[i] = best, place

    rows = np.split(values, starts[1:-1])
    assert_array_equal(largest, [row.max(initial=-1) for row in rows])
    assert_array_equal(
        where, [at + row.argmax() if len(row) else -1 for at, row in zip(starts, rows, strict=False)]
    )
    assert bool(forms) == has_forms(device)


def test_a_batch_gives_the_bits_of_a_single_call(device):
    @gust.kernel
    def product(id: SV_DispatchThreadID, a, x, y):
        y[id.x] = a[id.x] @ x

    a = np.random.default_rng(0).random((300, 300), np.float32)
    matrix, x, y, z = map(GpuVec, (a, *a[:3]))
    batch, seen = gust.Batch([product.call(300, matrix, x, y), product.call(300, matrix, y, z)]), set()
    for _ in range(4):
        batch.dispatch()
        seen.add(z.to_numpy().tobytes())
    assert len(seen) == 1
    assert_allclose(z.to_numpy(), a.astype(float) @ a @ a[0], 1e-5)


def test_a_bad_index_names_its_invocation(device):
    @gust.kernel
    def gather(id: SV_DispatchThreadID, columns, x, y):
        y[id.x] = sum(x[column] for column in columns[id.x])

    columns = np.zeros((9, 200), np.int32)
    columns[7, 150] = 11
    with pytest.warns(gust.GustWarning, match=r"index 11 .*invocation \(7, 0, 0\)"):
        gather.dispatch(9, columns, np.ones(11, np.float32), np.zeros(9, np.float32))


def blurs(id: SV_DispatchThreadID, a, w, y):
    if id.x == 0 or a[id.z, id.y, id.x] > 6:
        return
    total, rounds = 0.0, 0
    for k in range(len(w)):
        if w[k] == 0:
            continue
        rounds += 1
        for j in range(rounds):
            total += w[j] * a[id.z, id.y, max(id.x - j, 0)] if j != id.y else 1
    y[id.z, id.y, id.x] += total


def stores_on_the_way(id: SV_DispatchThreadID, a, w, y):
    best = -1
    for k in range(len(w)):
        if a[id.z, id.y, id.x] > w[k]:
            best = k
        y[id.z, id.y, id.x] += best


def stores_before_it_parts(id: SV_DispatchThreadID, a, w, y):
    y[id.z, id.y, id.x] += 1
    if a[id.z, id.y, id.x] > 0:
        for k in range(len(w)):
            y[id.z, id.y, id.x] += w[k]


def stops_early(id: SV_DispatchThreadID, a, w, y):
    for k in range(len(w)):
        if w[k] > a[id.z, id.y, id.x]:
            break
        y[id.z, id.y, id.x] += 1


@pytest.mark.parametrize("extent", [(2100,), (35, 34), (3, 33, 2)])
@pytest.mark.parametrize("function", [blurs, stores_on_the_way, stores_before_it_parts, stops_early])
def test_invocations_in_lockstep(device, forms, monkeypatch, function, extent):
    monkeypatch.setattr(_forms, "_LEAST_JAMMED", 1)
    shape, w = (*extent, 1, 1)[2::-1], np.float32([2, 0, -3, 5])
    a = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
    found, expected = np.ones((2, *shape), np.float32)
    gust.kernel(function).dispatch(extent, a, w, found)
    for z, y, x in np.ndindex(shape):
        function(gust.IVec3(x, y, z), a, w, expected)
    assert_array_equal(found, expected)
    assert forms == (["jammed"] if function in (blurs, stores_on_the_way) and has_forms(device) else [])
