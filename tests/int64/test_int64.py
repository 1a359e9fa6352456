"""NumPy's default integers need no conversion, and a 64-bit counter carries, with or without the hardware."""

import functools
from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuVec, RWBuffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i64, u64

T = TypeVar("T")
VALUES = np.random.default_rng(0).integers(-(2**63), 2**63, 300)


def in_both_forms(test):
    """Only a GPU has a second form: pairs of words, where it lacks the capability."""

    @functools.wraps(test)
    def run(device, **parameters):
        test(device, **parameters)
        if device.kind == "gpu" and "i64" in device.capabilities:
            with gust.open_device("gpu", capabilities=()) as narrow, gust.use(narrow):
                test(narrow, **parameters)

    return run


@gust.kernel(independent=("totals",))
def count(id: SV_DispatchThreadID, values: StructuredBuffer[T], totals: RWStructuredBuffer[T]):
    gust.atomic_add(totals, id.x % 2, values[id.x])
    gust.atomic_sub(totals, 2, values[id.x])
    gust.atomic_add(totals, 3, 1)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@in_both_forms
def test_a_counter_carries_borrows_and_wraps(device, dtype):
    values, start = VALUES.astype(dtype), np.array([0, 2**62, 5, 2**32 - 7], dtype)
    totals = start.copy()
    count.dispatch(len(values), values, totals)
    change = np.array([values[::2].sum(), values[1::2].sum(), (-values).sum(), len(values)], dtype)
    assert_array_equal(totals, start + change, strict=True)


@in_both_forms
def test_a_counter_may_lie_in_a_grid_that_is_also_read(device):
    @gust.kernel
    def spread(id: SV_DispatchThreadID, totals: RWBuffer2D[u64]):
        gust.atomic_add(totals, (1, id.x % 2), totals[0, id.x % 2])

    totals = np.array([[2**32 - 1, 2**40 + 3], [0, 1]], np.uint64)
    spread.dispatch(200, totals)
    assert totals[1].tolist() == [100 * (2**32 - 1), 100 * (2**40 + 3) + 1]


def test_a_counter_keeps_its_width_on_the_host():
    signed, unsigned = np.array([2**40]), np.zeros(1, np.uint64)
    gust.atomic_add(signed, 0, 2**33)
    gust.atomic_sub(unsigned, 0, 1)
    assert (signed[0], unsigned[0]) == (2**40 + 2**33, 2**64 - 1)


@in_both_forms
def test_a_default_array_becomes_a_resident_buffer(device):
    assert_array_equal(GpuVec.from_numpy(VALUES).to_numpy(), VALUES, strict=True)


@in_both_forms
def test_a_map_takes_default_arrays(device):
    @gust.gpu
    def mix(x: i64, k: i64) -> i64:
        return x * k ^ x >> 40

    @gust.gpu
    def double(x: T) -> T:
        return x + x

    assert_array_equal(mix.map(VALUES, 3**30), VALUES * 3**30 ^ VALUES >> 40, strict=True)
    assert_array_equal(double.map(VALUES), VALUES * 2, strict=True)


@pytest.mark.parametrize("gain", [3, 2**31, -(2**40), np.int64(3), np.int64(2**40)], ids=repr)
@in_both_forms
def test_par_for_takes_default_arrays_as_data_and_as_indices(device, gain):
    values, order, out = VALUES, np.argsort(VALUES), GpuVec.zeros(len(VALUES), i64)

    @gust.par_for(len(values))
    def _(i: int):
        out[i] = values[order[i]] * gain

    assert_array_equal(out.to_numpy(), np.sort(VALUES) * gain, strict=True)


@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("index", [1 << 32, -(1 << 32)])
def test_an_index_past_32_bits_does_not_wrap_into_range(device, index):
    values, order = np.ones(1, np.float32), np.array([index])
    with pytest.raises(gust.KernelError, match="out of range"):

        @gust.par_for(1)
        def _(i: int) -> None:
            values[i] = values[order[i]]


@gust.kernel
def order(id: SV_DispatchThreadID, values: StructuredBuffer[T], out: RWBuffer2D[i64]):
    x = i64(values[id.x])
    out[0, id.x], out[1, id.x], out[2, id.x] = i64(i64(16) < x), i64(i64(-16) >= x), i64(x < 16)
    out[3, id.x], out[4, id.x], out[5, id.x] = i64(x >= -16), i64(2**40 > x), i64(u64(16) < u64(x))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@in_both_forms
def test_a_widened_integer_against_a_constant(device, dtype):
    values = np.array([-(2**31), -17, -16, -1, 0, 16, 17, 2**31 - 1]).astype(dtype)
    x, out = values.astype(np.int64), np.zeros((6, 8), np.int64)
    order.dispatch(8, values, out)
    assert_array_equal(out, [x > 16, x <= -16, x < 16, x >= -16, x < 2**40, x.astype(np.uint64) > 16])
