"""Runs one text with NumPy and with `gust_array`, and compares all that it gives."""

import re

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gust_array as xp
from gust import GpuVec

_rng = np.random.default_rng(3)
DATA = {
    "v": _rng.standard_normal(7),
    "m": _rng.standard_normal((3, 4)),
    "s": _rng.standard_normal((3, 3)),
    "t": _rng.standard_normal((2, 3, 4)),
    "f": _rng.standard_normal((3, 4), np.float32),
    "k": np.array([3, 0, 3, 1, 6, 1, 3]),
    "n": _rng.integers(-3, 3, (3, 4)),
    "b": np.uint8([200, 3, 100, 3]),
    "z": np.array([1 + 2j, -3j, 2, -1 - 1j]),
    "g": np.array([[1.0, np.nan, 3.0], [np.nan, np.nan, np.nan], [-np.inf, 2.0, 0.5]]),
    "e": np.zeros((0, 3)),
}


def run(text, module, convert):
    """The value of the text's last line. The others, which `;` separates, are statements."""
    *statements, last = text.split("; ")
    names = set(re.findall(r"\w+", text))
    scope = {"xp": module, "np": np, **{name: convert(DATA[name]) for name in names if name in DATA}}
    exec("\n".join(statements), scope)
    return eval(last, scope)


def assert_same(result, expected, tolerance=None):
    if isinstance(expected, list | tuple):
        assert isinstance(result, list | tuple) and len(result) == len(expected)
        for pair in zip(result, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, np.ndarray) or isinstance(result, GpuVec):
        expected = np.asarray(expected)
        assert isinstance(result, GpuVec)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind in "fc":
            tolerance = tolerance or 100 * np.finfo(expected.dtype).eps
            assert_allclose(result.to_numpy(), expected, rtol=tolerance, atol=tolerance)
        else:
            assert_array_equal(result.to_numpy(), expected)
    else:
        assert result == expected


def agree(text):
    with np.errstate(all="ignore"):
        assert_same(run(text, xp, xp.asarray), run(text, np, np.copy))
