"""`min` and `max` with a key, the order of tuples, counted lists, and records that may be None."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust

ROWS = np.random.default_rng(0).integers(-3, 4, (40, 5)).astype(np.float32)
ROWS[3, 0] = ROWS[4, 2] = math.nan


def positives(row):
    for k in range(len(row)):
        if row[k] > 0:
            yield k


def by_key(row):
    found = min(positives(row), key=lambda k: row[k], default=None)
    return (
        min(range(5), key=lambda k: row[k]),
        max((k for k in range(5) if k != 1), key=lambda k: (abs(row[k]), -k)),
        max(row[1], row[3], row[4], key=abs),
        min((row[k] for k in positives(row)), default=-1),
        max(positives(row), default=0.5),
        -1 if found is None else found,
        min(row, key=abs),
    )


def by_tuples(row):
    a, b, c, d, e = row
    return (
        (a, b) < (c, d),
        (a, b) <= (c, d),
        (a, (b, c)) > (d, (e, 0)),
        (b, d) >= (b, d, e),
        min((row[k], k) for k in range(len(row)))[1],
        max((a, 0), (b, 1), (c, 2))[1],
        max((k % 2, k) for k in range(5))[1],
    )


def counted(row):
    return (
        len(list(positives(row))),
        len(tuple(x for x in row if x < 0)),
        len([j for k in positives(row) for j in range(k) if row[j] != 0]),
        len([k for k in range(3)]),
    )


@pytest.mark.parametrize("function", [by_key, by_tuples, counted])
def test_as_in_python(device, function):
    expected = np.float32([function(row) for row in ROWS.tolist()])
    out = np.zeros_like(expected)

    @gust.par_for(len(ROWS))
    def _(i):
        out[i] = function(ROWS[i])

    assert_array_equal(out, expected)


def test_no_items_and_no_default_fail(device):
    out = np.zeros(len(ROWS), np.int32)
    with pytest.raises(gust.KernelError, match=r"max\(\) of no items"):

        @gust.par_for(len(ROWS))
        def _(i):
            out[i] = max(positives(ROWS[i]), key=lambda k: -k)


class Root(NamedTuple):
    value: float


def root(x):
    return Root(math.sqrt(x)) if x >= 0 else None


def test_a_record_that_is_read_with_no_test_fails_only_if_it_is_none(device):
    def roots(x):
        @gust.par_for(len(x))
        def _(i):
            x[i] = root(x[i]).value if x[i] > -5 else 0

        return x

    assert roots(np.float32([4, -9, 9])).tolist() == [2, 0, 3]
    with pytest.raises(gust.KernelError, match="None has no attribute `value`"):
        roots(np.float32([4, -1]))
