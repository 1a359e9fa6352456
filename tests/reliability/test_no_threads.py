"""When the system refuses a new thread, GUST carries on without it or says so, and loses no work."""

import asyncio
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.reliability.rig import add

import gust
from gust import GpuVec


@contextmanager
def no_new_threads():
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        yield


def test_a_job_is_refused_with_the_cause_and_can_be_submitted_later(device):
    values = np.zeros(4, np.int32)
    with gust.open_device(device.kind) as own, gust.use(own):
        with no_new_threads():
            with pytest.raises(gust.DeviceError, match=r"not submitted.*can't start new thread.*dispatch\(\)"):
                add.submit(4, values, 100)
            add.dispatch(4, values, 1)
        add.submit(4, values, 10).wait()
    assert values.tolist() == [11] * 4


@pytest.mark.only_on("gpu")
def test_a_gpu_launches_and_transfers_with_no_thread_of_its_own(device, monkeypatch):
    monkeypatch.setattr("gust._devices.copier._THREADS", 4)
    values = np.arange(1 << 20, dtype=np.int32)

    async def read(vec):
        return await vec.to_numpy_async()

    with no_new_threads(), gust.open_device("gpu") as own:
        vec = GpuVec.from_numpy(values, device=own)
        add.dispatch(len(values), vec, 1)
        add.submit(len(values), vec, 2)
        assert_array_equal(asyncio.run(read(vec)), values + 3)
