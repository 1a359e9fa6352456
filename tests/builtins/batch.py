"""Evaluates many expressions in one kernel, since compiling for a GPU takes far longer than running."""

import itertools
import math

import numpy as np

import gust

HEADER = """
import math
import numpy as np
import gust
import gust.fast
from gust import *
"""
SPECIAL_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 2.5, -7.25, 1e-30, -1e30, 3e38]
SPECIAL_FLOATS += [math.inf, -math.inf, math.nan]


def combinations(values, arity, element=gust.f32):
    """One column for each argument, which together hold every combination of the values."""
    return list(np.array(list(itertools.product(values, repeat=arity)), gust.dtype(element)).T)


def evaluate(cases, element=gust.f32):
    """`cases` maps an expression in `a`, `b` and `c` to its columns of arguments. Gives each one's results."""
    name, count = element.__name__, max(len(columns[0]) for columns in cases.values())
    given = np.ones((len(cases), 3, count), gust.dtype(element))
    lines = [f"def run(id: SV_DispatchThreadID, given: Buffer3D[{name}], out: RWBuffer2D[{name}]) -> None:"]
    for row, (expression, columns) in enumerate(cases.items()):
        for index, column in enumerate(columns):
            given[row, index, : len(column)] = column
            lines.append(f"    {'abc'[index]} = given[{row}, {index}, id.x]")
        lines.append(f"    out[{row}, id.x] = {expression}")
    out = np.zeros((len(cases), count), given.dtype)
    gust.from_source(f"{HEADER}@gust.kernel\n" + "\n".join(lines) + "\n").run.dispatch(count, given, out)
    return {key: results[: len(cases[key][0])] for key, results in zip(cases, out, strict=True)}


def on_host(expression, columns, element=gust.f32):
    """The same expression as ordinary Python."""
    scope = {}
    exec(HEADER, scope)
    function = eval(f"lambda {', '.join('abc'[: len(columns)])}: {expression}", scope)
    rows = zip(*(map(element, column.tolist()) for column in columns), strict=True)
    return np.array([element(function(*row)) for row in rows], gust.dtype(element))


def assert_same(actual, expected, columns):
    """Equal, with zeros of the same sign and NaNs in the same places."""
    expected = np.asarray(expected).astype(actual.dtype)
    same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    wrong = np.flatnonzero(~(same | np.isnan(actual) & np.isnan(expected)))
    assert not len(wrong), [([column[k] for column in columns], actual[k], expected[k]) for k in wrong[:6]]
