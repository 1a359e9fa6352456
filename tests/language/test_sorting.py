"""Sorting, order statistics, searches, masks and swaps within an invocation, against NumPy and Python."""

import bisect
import functools
import operator
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tests.language.as_python import agrees

import gust

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint8])


def rows_of(dtype, length, count=9):
    """With ties, and for floats with NaN and infinity too."""
    rng = np.random.default_rng(length)
    rows = rng.integers(-length, length + 1, (count, length)).astype(dtype)
    if rows.dtype.kind == "f":
        rows[0, ::3], rows[1, ::2] = np.nan, np.inf
    return rows * 2**33 if dtype is np.int64 else rows


def same_as_python(body, *arrays, rtol=0):
    """Runs `body(i, *arrays)` for each row, in a loop and in Python."""
    expected = [array.copy() for array in arrays]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for i in range(len(arrays[0])):
            body(i, *expected)
    a, b, c = (*arrays, *[np.zeros(1)] * 2)[:3]
    if len(arrays) == 2:
        gust.par_for(len(a))(lambda i: body(i, a, b))
    else:
        gust.par_for(len(a))(lambda i: body(i, a, b, c))
    for found, right in zip(arrays, expected, strict=True):
        assert_allclose(found, right, rtol=rtol) if rtol else assert_array_equal(found, right)


@DTYPES
@pytest.mark.slow
def test_rows_of_any_length(device, dtype):
    def body(i, a, values, places):
        values[i] = np.sort(a[i])
        order = a[i].argsort(kind="stable")
        places[i, 0], places[i, 1] = order, order[::-1]
        a[i, 1:].sort()

    for length in (1, 2, 19):
        a = rows_of(dtype, length)
        same_as_python(body, a, np.zeros_like(a), np.zeros((len(a), 2, length), int))


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 7), (np.int64, 13), (np.float64, 33), (np.uint32, 33)])
@pytest.mark.slow
def test_local_arrays(device, dtype, n):
    def body(i, a, values, places):
        local = np.zeros(n, a.dtype)
        local[:] = a[i]
        values[i, 0], places[i] = np.sort(local), np.argsort(local, stable=True)
        local[: i % 5].sort()
        values[i, 1] = local
        local.sort()
        values[i, 2] = local

    a = rows_of(dtype, n)
    same_as_python(body, a, np.zeros((len(a), 3, n), dtype), np.zeros(a.shape, int))


@pytest.mark.only_on("cpu")
def test_every_network_sorts(device):
    from gust_macros.check.views.sorting import _network

    rng = np.random.default_rng(0)
    for n in range(1, 33):
        columns = rng.random((n, 2000)) < rng.random(2000)
        expected = np.sort(columns, axis=0)
        for i, j in _network(n):
            columns[i], columns[j] = columns[i] & columns[j], columns[i] | columns[j]
        assert_array_equal(columns, expected)


def test_pythons_own_sorting(device):
    @gust.gpu
    def f(a, b, c):
        low, middle, high = sorted((a, b, c))
        items = [a, b, c, 1]
        items.sort(reverse=True)
        pairs = [(abs(a), 0), (abs(b), -1), (abs(c), 2)]
        pairs.sort()
        pairs.sort(key=operator.itemgetter(0), reverse=True)
        by_size = sorted([a, b, c], key=abs, reverse=True)
        items.sort(key=lambda x: x % 2)
        return (
            low,
            middle,
            high,
            items[0],
            items[2],
            pairs[1][1],
            by_size[0],
            sorted(x * x for x in (a, b, c))[1],
        )

    agrees(f, *[(-2, 0, 2, 3)] * 3)


@DTYPES
@pytest.mark.slow
def test_order_statistics(device, dtype):
    def body(i, a, out):
        out[i, 0] = np.median(a[i])
        out[i, 1] = np.nanmedian(a[i, :i])
        out[i, 2] = np.median(a[2:5, i : i + 2])
        out[i, 3] = np.percentile(a[2 + i % 7], 12.5 * i)
        out[i, 4] = np.median([a[i, 0], a[i, 1], a[i, 2], a[i, 3]])
        out[i, 5] = np.partition(a[i], 3)[3]

    same_as_python(body, rows_of(dtype, 12), np.zeros((9, 6)), rtol=1e-6)


def test_searches(device):
    def body(i, a, x, out):
        out[i, 0] = np.searchsorted(a[i], x[i, 0]), a[i].searchsorted(x[i, 1], side="right"), 0, 0
        out[i, 1] = np.searchsorted(a[i], x[i])
        out[i, 2, :2] = bisect.bisect(a[i], x[i, 2]), bisect.bisect_left((1, 2, 2, 5), x[i, 3])
        out[i, 3] = np.interp(x[i], a[i], np.arange(6))
        out[i, 2, 2] = np.interp(x[i, 0], [-1, 0, 4], [3, 1, 2], left=-7)

    x = np.random.default_rng(0).integers(-16, 16, (9, 4)) / 2
    same_as_python(body, np.sort(rows_of(np.int32, 6)), x, np.zeros((9, 4, 4)), rtol=1e-12)


@pytest.mark.slow
def test_masks_pick_elements(device):
    def spread(values):
        return ((values - values.mean()) ** 2).sum()

    def body(i, a, keep, out):
        picked = a[i][keep[i]]
        out[i, 0], out[i, 1] = len(picked), picked.sum()
        if picked.size > 1:
            out[i, 2:6] = picked[-1], picked[0], picked.max(), spread(picked)
        for k, x in enumerate(picked[::-1]):
            out[i, 6] += k * x
        out[i, 7] = a[keep].sum() + a[keep[:, i]].sum() + a[i, keep[i]].sum() + a[:, keep[i]].sum()
        window = a[i : i + 2, 1:4].ravel()
        window = window[window > 0]
        window.sort()
        out[i, 8 : 8 + len(window)] = window
        out[i][out[i] < -3] = -3
        out[i, :6][keep[i, :6]] += 0.5

    keep = np.random.default_rng(0).random((9, 11)) < np.linspace(0, 1, 9)[:, None]
    same_as_python(body, rows_of(int, 11).astype(float), keep, np.zeros((9, 14)), rtol=1e-12)


def test_swaps_sizes_and_characters(device):
    def body(i, a, out):
        local, items = np.zeros((2, 3)), [1, 2, 3]
        local[0] = a[i, :3]
        j = i % 3
        a[i, j], a[i, 4] = a[i, 4], a[i, j]
        local[0, j], local[1, 0] = local[1, 0], local[0, j]
        items[j], items[0] = items[0], items[j]
        j, items[j % 3] = items[j], j
        out[i] = local[0, 1], local[1, 0], items[0], items[1], j, a.size + a[i].size + local.size, ord("a") + i

    same_as_python(body, rows_of(np.float64, 5), np.zeros((9, 7)))


def test_operator(device):
    def folded(function, a, b):
        return functools.reduce(function, (a, b, 3))

    @gust.gpu
    def f(a, b):
        return (
            operator.add(operator.mul(a, b), operator.neg(operator.sub(a, b))),
            operator.floordiv(a, 2) + operator.mod(a, 3) + operator.pow(b, 2) + operator.abs(b),
            operator.lshift(operator.xor(a, b), 2) + operator.invert(operator.and_(a, operator.index(b))),
            operator.lt(a, b) + 2 * operator.ne(a, b) + 4 * operator.not_(a) + 8 * operator.contains((1, a), b),
            int(operator.truediv(a, 4) * 4) + operator.getitem((a, b), operator.truth(a)),
            folded(operator.mul, a, b) + folded(operator.or_, a, b) + folded(max, a, b),
        )

    agrees(f, *[(-5, 0, 1, 6)] * 2)

    def body(i, a, out):
        out[i] = functools.reduce(operator.sub, a[i]), functools.reduce(lambda s, x: s / 2 + x, a[i], 1)

    same_as_python(body, rows_of(np.int32, 6), np.zeros((9, 2)))
