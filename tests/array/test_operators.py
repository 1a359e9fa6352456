"""A GpuVec's operators have NumPy's meaning."""

import numpy as np
from numpy.testing import assert_array_equal

from gust import GpuVec


def test_operators_and_reductions_chain(device):
    data = np.arange(6, dtype=np.float32).reshape(2, 3)
    vec = GpuVec(data)
    assert_array_equal((2 * vec + 1).sum(axis=0).to_numpy(), (2 * data + 1).sum(axis=0), strict=True)
    assert_array_equal((vec == 0).to_numpy(), data == 0, strict=True)
