"""A kernel that leaned on threads running in step would be right at one subgroup size and wrong at another."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import is_positive, numbers
from tests.reliability.rig import finish, needs_lavapipe, start

import gust
import gust_algo
from gust import RWStructuredBuffer, SV_DispatchThreadID, i32


@gust.kernel(workgroup_size=64, requires="subgroups")
def count_lanes(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = gust.subgroup_add(i32(1))


def agree_with_numpy(size):
    lanes = np.zeros(64, np.int32)
    count_lanes.dispatch(64, lanes)
    assert_array_equal(lanes, size)
    for count in size - 1, size + 1, 100_001:
        data = numbers(count)
        few = data % 300
        assert gust_algo.sum(data) == data.sum()
        assert gust_algo.argmax(few) == few.argmax()
        assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data, dtype=np.int32))
        assert_array_equal(gust_algo.compact(data, is_positive), data[data > 0])
        assert_array_equal(gust_algo.sort(data), np.sort(data))
        assert_array_equal(gust_algo.argsort(few), np.argsort(few, kind="stable"))


@needs_lavapipe
@pytest.mark.only_on("gpu")
@pytest.mark.parametrize("size", [4, 8, 16])
def test_the_algorithms_agree_at_each_subgroup_size(device, size):
    process = start(
        agree_with_numpy,
        device.kind,
        size,
        GUST_ADAPTER="llvmpipe",
        LP_NATIVE_VECTOR_WIDTH=32 * size,
        MESA_SHADER_CACHE_DISABLE="true",  # So that no shader comes from a run at another width.
    )
    assert finish(process) == (0, "", "")
