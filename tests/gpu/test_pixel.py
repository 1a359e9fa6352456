"""A pixel kernel runs in a render pass, once for each element, in order with everything else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32

pytestmark = pytest.mark.only_on("gpu")


def append(id: SV_DispatchThreadID, digit: i32, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = a[id.x] * 10 + digit + (id.x & 1)


as_pixels, as_grid = gust.kernel(shape="pixel")(append), gust.kernel(append)


@pytest.mark.parametrize("options", [{}, {"immediates": False}])
def test_passes_of_both_kinds_keep_their_order_at_any_length(options):
    with gust.open_device("gpu", **options) as device:
        for n in (1, 8191, 8192, 8193, 5 * 8192 + 1, 3):
            a, out = (GpuVec.zeros(n, i32, device=device) for _ in range(2))
            for digit, kernel in enumerate([as_pixels, as_grid, as_pixels, as_pixels], 1):
                kernel.dispatch(n, digit, a, out)
                a, out = out, a
            assert_array_equal(a.to_numpy(), 1234 + 1111 * (np.arange(n) & 1))


def test_a_pixel_kernel_can_be_timed(device):
    a, out = GpuVec.zeros(5, i32), GpuVec.zeros(5, i32)
    start, end = device._backend.timed(lambda: as_pixels.dispatch(5, 4, a, out))()
    assert 0 < start <= end
    assert_array_equal(out.to_numpy(), [4, 5, 4, 5, 4])
