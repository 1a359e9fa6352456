"""The CPU's loops depend on the width of a register."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import SPECIAL, around, bits, is_positive, numbers

import gust
import gust_algo
from gust_cpu.target import available


@pytest.mark.parametrize("simd", available())
def test_scans_and_compaction_agree_at_every_width(simd):
    with gust.open_device("cpu", simd=simd, threads=1) as cpu, gust.use(cpu):
        for count in around(4, 8, 16, 32, 64, 1024, 3000):
            data = numbers(count)
            mask, floats = data > 0, np.resize(SPECIAL, count)
            assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data, dtype=np.int32))
            assert_array_equal(bits(gust_algo.compact(floats, mask)), bits(floats[mask]))
            assert_array_equal(gust_algo.indices(data, is_positive), np.flatnonzero(mask))
