"""2^28 elements on a hardware GPU. A software adapter and the CPU get as many as they can do in seconds."""

import numpy as np
import pytest
from tests.algo.cases import is_positive, numbers

import gust_algo
from gust import GpuVec

pytestmark = [pytest.mark.slow, pytest.mark.only_on("gpu", "cpu")]
STEP = 2_654_435_761


@pytest.fixture
def count(device):
    return 2**28 if device.kind == "gpu" and device.limits["max_buffer_bytes"] >= 2**30 else 2**22


def test_reductions_scans_and_compaction(device, count):
    data = numbers(count)
    vec, running = GpuVec.from_numpy(data), np.cumsum(data, dtype=np.int32)
    assert (gust_algo.sum(vec), gust_algo.argmin(vec)) == (data.sum(), data.argmin())
    assert np.array_equal(gust_algo.inclusive_scan(vec).to_numpy(), running)
    assert np.array_equal(gust_algo.compact(vec, is_positive).to_numpy(), data[data > 0])
    assert np.array_equal(gust_algo.inclusive_scan(vec, out=vec).to_numpy(), running)


def test_a_float_scan_repeats_whatever_the_timing(device, count):
    vec = GpuVec.from_numpy(np.random.default_rng(0).random(count // 4, np.float32))
    first = gust_algo.inclusive_scan(vec).to_numpy()
    assert all(np.array_equal(gust_algo.inclusive_scan(vec).to_numpy(), first) for _ in range(4))


def test_sorts(device, count):
    # An odd step shuffles the numbers below a power of two. Each key stands for one of them, in order.
    places = np.arange(count, dtype=np.uint32)
    shuffled, spread = places * np.uint32(STEP) & np.uint32(count - 1), np.uint32(2**32 // count - 1)
    vec = GpuVec.from_numpy(shuffled * spread)
    assert np.array_equal(gust_algo.sort(vec).to_numpy(), places * spread)
    inverse = places * np.uint32(pow(STEP, -1, count)) & np.uint32(count - 1)
    assert np.array_equal(gust_algo.argsort(vec).to_numpy().view(np.uint32), inverse)
