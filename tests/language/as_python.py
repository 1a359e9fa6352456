"""The language's rule as a check: a function gives on a device what it gives when Python calls it."""

import copy
import dataclasses
import itertools

import numpy as np
import pytest

INT_MIN, INT_MAX, UINT_MAX = -(2**31), 2**31 - 1, 2**32 - 1


def agrees(function, *axes):
    """Maps `function` over every combination of the axes' values, and compares exactly."""
    rows = list(itertools.product(*axes))
    found = function.map(*map(list, zip(*rows)))
    expected = [function(*row) for row in rows]
    np.testing.assert_array_equal(np.stack(found, axis=1) if isinstance(found, tuple) else found, expected)


def wrapped(number):
    return (number - INT_MIN) % 2**32 + INT_MIN


def runs_as_in_python(function, *arguments):
    """`function.run` gives the result of a plain call, and leaves the same in the arguments' arrays."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    found, expected = function.run(*ours), function(*theirs)
    assert found == (None if expected is None else pytest.approx(expected, rel=1e-12))
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    for mine, other in zip(_arrays(ours), _arrays(theirs), strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-12)


def _arrays(thing):
    if dataclasses.is_dataclass(thing):
        thing = tuple(getattr(thing, field.name) for field in dataclasses.fields(thing))
    if isinstance(thing, tuple):
        return [array for item in thing for array in _arrays(item)]
    return [thing] if isinstance(thing, np.ndarray) else []


def in_python(*axes):
    """`par_for`, as nested loops."""

    def run(body):
        for indices in itertools.product(*(axis if isinstance(axis, range) else range(axis) for axis in axes)):
            body(*indices)

    return run
