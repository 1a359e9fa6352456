"""The language's rule as a check: a function gives on a device what it gives when Python calls it."""

import itertools

import numpy as np

INT_MIN, INT_MAX, UINT_MAX = -(2**31), 2**31 - 1, 2**32 - 1


def agrees(function, *axes):
    """Maps `function` over every combination of the axes' values, and compares exactly."""
    rows = list(itertools.product(*axes))
    found = function.map(*map(list, zip(*rows)))
    expected = [function(*row) for row in rows]
    np.testing.assert_array_equal(np.stack(found, axis=1) if isinstance(found, tuple) else found, expected)


def wrapped(number):
    return (number - INT_MIN) % 2**32 + INT_MIN
