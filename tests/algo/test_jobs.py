"""An algorithm reads a host array only after the jobs that write it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo as algo
from gust import RWStructuredBuffer, SV_DispatchThreadID, i32, u32

pytestmark = pytest.mark.only_on("cpu")

COUNT = 256


@gust.kernel
def slowly_count(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    state = u32(id.x)
    for _ in range(200_000):
        state = state * 1664525 + (state >> 7) + 1
    out[id.x] = id.x if state != 12345 else -1


CALLS = {
    "data": (algo.sum_wrapping, np.sum),
    "strided data": (lambda x: algo.sum_wrapping(x[::2]), lambda x: x[::2].sum()),
    "mask": (lambda x: algo.indices(x.view(bool)[:8]), lambda x: np.flatnonzero(x.view(bool)[:8])),
    "edges": (lambda x: algo.histogram(np.int32([7]), x), lambda x: np.histogram([7], x)[0]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_pending_job_comes_first(device, name):
    (call, reference), array = CALLS[name], np.zeros(COUNT, np.int32)
    call(array)  # Compiling would give the job time to finish.
    job = slowly_count.submit(COUNT, array)
    assert_array_equal(call(array), reference(np.arange(COUNT, dtype=np.int32)))
    job.wait()
