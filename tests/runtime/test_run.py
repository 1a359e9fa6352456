"""`fn.run` gives what a call of the function gives."""

import math
import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuVec, RWStructuredBuffer, Vec2, f32


@gust.gpu
def insertion_sort(a):
    swaps = 0
    for i in range(1, len(a)):
        while i > 0 and a[i - 1] > a[i]:
            a[i - 1], a[i] = a[i], a[i - 1]
            i, swaps = i - 1, swaps + 1
    return swaps


@gust.gpu
def edit_distance(a, b, table):
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0 or j == 0:
                table[i, j] = i + j
            else:
                table[i, j] = min(
                    table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
                )
    return table[len(a), len(b)]


@gust.gpu
def smooth(x: RWStructuredBuffer[float], alpha: float = 0.25) -> None:
    for i in range(1, len(x)):
        x[i] = alpha * x[i] + (1 - alpha) * x[i - 1]


@gust.struct
class Found:
    index: int
    place: Vec2


@gust.gpu
def search(values, wanted) -> Found | None:
    for index, value in enumerate(values):
        if value == wanted:
            return Found(index, Vec2(f32(value), 1))
    return None


@gust.gpu
def statistics(x):
    mean = sum(v for v in x) / len(x)
    return mean, math.sqrt(sum((v - mean) ** 2 for v in x) / len(x)), mean > 0


@pytest.mark.parametrize("dtype", [np.int64, np.float64, np.float32])
def test_a_sort_in_place(device, dtype):
    ours = np.random.default_rng(0).permutation(40).astype(dtype)
    theirs = ours.copy()
    assert insertion_sort.run(ours) == insertion_sort(theirs)
    assert_array_equal(ours, theirs)


def test_a_table_of_two_axes(device):
    a, b = (np.array(list(word)) for word in (b"kitten", b"sitting"))
    assert edit_distance.run(a, b, np.zeros((7, 8), int)) == 3


def test_no_result_a_default_and_a_resident_buffer(device):
    theirs = np.arange(6.0)
    ours = GpuVec.from_numpy(theirs)
    assert smooth.run(ours) is None and smooth.run(ours, alpha=0.5) is None
    smooth(theirs), smooth(theirs, 0.5)
    assert_array_equal(ours.to_numpy(), theirs)


def test_results_are_pythons_values(device):
    x = np.array([1.0, 2.0, 6.0])
    assert statistics.run(x) == pytest.approx(statistics(x), rel=1e-15)
    assert [type(each) for each in statistics.run(x)] == [float, float, bool]
    assert search.run(x, 2) == Found(1, Vec2(2, 1))
    assert search.run(x, 3) is None


def test_host_data_runs_on_the_cpu_unless_a_device_is_chosen():
    with gust.profile() as profile:
        insertion_sort.run(np.arange(3))
    assert [(each.kernel, each.device.kind) for each in profile.timings] == [("insertion_sort.run", "cpu")]


@pytest.mark.parametrize("module", [pickle, cloudpickle])
def test_it_pickles(module):
    @gust.gpu
    def twice(x):
        return 2 * x

    assert module.loads(module.dumps(twice.run))(21) == 42


@pytest.mark.needs("f64")
def test_pythons_numbers_keep_64_bits(device):
    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a

    def collatz(x: int) -> int:
        steps = 0
        while x != 1 and steps < 1000:
            x, steps = x // 2 if x % 2 == 0 else 3 * x + 1, steps + 1
        return steps

    def basel(n):
        return sum(1 / k**2 for k in range(1, n)), n

    def count(n, out):
        for k in range(n):
            out[k] = n - k

    assert gust.gpu(fibonacci).run(80) == fibonacci(80)
    assert gust.gpu(collatz).run(113383) == collatz(113383)
    assert gust.gpu(basel).run(5000) == pytest.approx(basel(5000), 1e-13)
    gust.gpu(count).run(3, out := np.zeros(3, np.int32))
    assert out.tolist() == [3, 2, 1]


def test_counts_do_not_wrap(device):
    @gust.gpu
    def counts(x):
        steps, area = 2**31 - 2000, 0
        for i in range(len(x)):
            steps += 1000
            area = max(area, (i + 60_000) * (len(x) + 60_000) // 7)
        return steps > 2**31, steps / 2, area

    x = np.zeros(3)
    assert counts.run(x) == counts(x)


def test_a_repeated_call_sees_other_types_and_values(device):
    @gust.gpu
    def first_plus(a, n):
        return a[0] + n

    for dtype, n in [(np.int64, 1), (np.int64, 2**40), (np.int64, 0.5), (np.float64, 1), (np.int64, 3)] * 2:
        found = first_plus.run(np.full(2, 7, dtype), n)
        assert (found, type(found)) == (7 + n, type((dtype(7) + n).item()))


@pytest.mark.parametrize("index", [3, -1, 2**32, 2**32 + 1, -(2**32), 2**63 - 1])
def test_an_index_of_64_bits_is_checked_whole(index):
    @gust.gpu
    def read(a, i):
        return a[i]

    with gust.open_device("cpu") as cpu, gust.use(cpu):
        assert read.run(np.arange(3), 2) == 2
        with pytest.raises(gust.KernelError, match="out of range"):
            read.run(np.arange(3), index)
