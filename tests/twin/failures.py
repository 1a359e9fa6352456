"""What the tests of the twin's errors share."""

import linecache

import numpy as np
import pytest

import gust


def ints(*values):
    return np.array(values, np.int32)


def failure_of(run, *arguments):
    """The error's text, and the source line at which it points."""
    with pytest.raises(gust.KernelError) as caught:
        run(*arguments)
    return str(caught.value), linecache.getline(caught.value.filename, caught.value.lineno).strip()
