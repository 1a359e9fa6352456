"""The algorithms on complex numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo as algo
from gust import GpuVec

pytestmark = pytest.mark.usefixtures("device")
both_widths = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def whole_numbers(device, dtype):
    """Their sums are exact in any order. They fill several tiles."""
    parts = np.random.default_rng(0).integers(-2, 3, (2, 150 if device.properties.is_interpreted else 20_000))
    return (parts[0] + 1j * parts[1]).astype(dtype)


@both_widths
def test_sums(device, dtype):
    z = whole_numbers(device, dtype)
    assert_array_equal(algo.sum(z), z.sum(), strict=True)
    assert algo.dot(GpuVec.from_numpy(z), z[::-1]) == np.dot(z, z[::-1])
    assert_array_equal(algo.inclusive_scan(z), z.cumsum(), strict=True)


@gust.gpu
def is_upper(z: complex) -> bool:
    return z.imag > 0


def test_moves(device):
    z = whole_numbers(device, np.complex64)
    order = np.random.default_rng(1).permutation(len(z)).astype(np.int32)
    assert_array_equal(algo.gather(z, order), z[order], strict=True)
    assert_array_equal(algo.scatter(z, order, np.zeros_like(z))[order], z)
    assert_array_equal(algo.compact(z, is_upper), z[z.imag > 0], strict=True)
    assert algo.count(z) == np.count_nonzero(z)


@gust.gpu
def times(a: complex, b: complex) -> complex:
    return a * b


@gust.gpu
def quarter_turns(z: complex, index: int) -> complex:
    return z * 1j ** (index % 4)


def test_functions_take_the_width_of_the_data():
    z = np.array([1 + 2**-40, 2j, -1, 1 + 1j])
    assert_array_equal(algo.reduce(z, times, 1), z.prod(), strict=True)
    assert_array_equal(algo.map_indexed(quarter_turns, z), z * [1, 1j, -1, -1j], strict=True)


@pytest.mark.only_on("cpu")
def test_they_are_the_values_of_a_sort():
    keys, z = np.float32([3, 1, 2]), np.complex64([1j, 2, 3 + 1j])
    assert_array_equal(algo.sort_by_key(keys, z)[1], z[keys.argsort()])


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("call", [algo.min, algo.argmax, lambda z: algo.histogram(z, 3)])
def test_an_order_is_refused(call):
    with pytest.raises(gust.ArgumentError, match=r"complex numbers have no order, so pass abs\(x\)"):
        call(np.complex64([1, 1j]))
