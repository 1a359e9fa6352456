"""Loops over several indices at once give what Python's do, in its order."""

import itertools
from itertools import combinations
from itertools import product as grid

import numpy as np
import pytest
from tests.language.as_python import agrees

import gust

SIZES = 0, 1, 3, 4
STEPS = (-1, 0, 2)


def test_ndindex(device):
    @gust.gpu
    def f(n, m):
        order = single = 0
        for i, j, k in np.ndindex(n, 2, m):
            order = (order * 7 + i * 9 + j * 4 + k) % 10007
        shape = m, n
        for at in np.ndindex(shape):
            order = (order * 3 + at[0] - at[1]) % 10007
        for (i,) in np.ndindex(n):
            single += i
        for i, j in np.ndindex(*shape):
            single += i * j
        for y, x in np.ndindex(2, 3):
            pass
        return order, single, y * x

    agrees(f, SIZES, SIZES)


def test_break_continue_and_else_belong_to_the_whole_loop(device):
    @gust.gpu
    def f(n, goal):
        rounds = 0
        for i, j, k in itertools.product(range(n), range(1, 4), STEPS):
            n = 0
            if j == 2:
                continue
            for _ in range(3):
                rounds += 100
                break
            rounds += 1
            if i + j + k == goal:
                break
        else:
            rounds = -rounds
        return rounds

    agrees(f, SIZES, (0, 3, 6, 99))


def test_products_inside_other_iterators(device):
    @gust.gpu
    def f(n, m):
        a = b = c = 0
        for k, (i, j) in enumerate(grid(range(n, 0, -1), range(m))):
            a += k * (i * 5 + j)
        for (i, j), step in zip(np.ndindex(n, m), STEPS):
            b = b * 10 + i + j * step
        for i, j in grid(range(m), repeat=2):
            c = (c * 3 + i - 2 * j) % 1009
        for k, (i, j, h) in enumerate(combinations(range(1, n + m), 3)):
            c += k * (i - j * h)
        for i, j in itertools.permutations(range(n), 2):
            b = (b * 3 + i * m - j) % 1009
        for i, j, k in itertools.permutations((n, m, 7)):
            a = (a * 3 + i - j * k) % 1009
        for i, j in itertools.pairwise(range(0, n * m, 2)):
            a += i * j + max(x - y for x, y in itertools.permutations((n, m)))
        written = [x - y for x, y in grid((n, m), STEPS)]
        return (
            a,
            b,
            c,
            written[4] + sum(i * n - j for i, j in np.ndindex(2, 3)),
            sum(i * j for i, j in np.ndindex(n, m) if i != j),
            int(any(i * j == 6 for i, j in grid(range(n), range(m)))),
            max(x * y for x, y in combinations((n, m, 2), 2)),
        )

    agrees(f, SIZES, SIZES)


def test_indices_of_arrays(device):
    a = np.arange(24.0).reshape(2, 3, 4)
    out, pairs = np.zeros_like(a), np.zeros(2)

    @gust.par_for(2)
    def _(p):
        for at in np.ndindex(a[p].shape):
            out[p][at] = a[p][at] * 2
        for (y, x), value in np.ndenumerate(a[p]):
            out[p, y, x] += value * x
        for u, v in combinations(a[p, 0], 2):
            pairs[p] += u * v

    np.testing.assert_array_equal(out, a * (2 + np.arange(4)))
    assert pairs.tolist() == [sum(u * v for u, v in combinations(plane[0], 2)) for plane in a]


@pytest.mark.only_on("cpu")
def test_a_product_does_not_see_the_loops_own_stores(device):
    @gust.gpu
    def f(n):
        a = [n, 2]
        for x, y in grid(a, a):
            a[1] += x * y
        return a[1]

    agrees(f, SIZES)
    rows = np.ones((2, 5))
    with pytest.raises(gust.CompileError, match="E0320"):

        @gust.par_for(2)
        def _(i):
            for x, y in grid(rows[i], rows[i]):
                rows[i, 1] += x * y


@pytest.mark.only_on("cpu", "twin")
def test_a_negative_length_is_reported(device):
    @gust.gpu
    def f(n):
        return sum(i for i, _ in np.ndindex(n, 2))

    with pytest.raises(gust.KernelError, match="-1"):
        f.map([2, -1])
