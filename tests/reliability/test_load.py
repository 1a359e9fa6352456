"""Long loops neither grow nor queue without bound."""

import gc
import sys
import threading

import numpy as np
import pytest
from tests.reliability.rig import add, alone, needs_linux, resident_bytes

import gust
from gust import GpuVec, i32
from gust._devices import worker


def watch_wgpu():
    """Gives a function that counts each kind of live object, from wgpu's own registry."""
    from gust_wgpu._native import adapters, ffi, lib

    handles, owned = [], adapters.owned
    adapters.owned = lambda *arguments: handles.append(owned(*arguments)) or handles[-1]

    def counts():
        if not handles:
            return {}
        lib.wgpuGenerateReport(handles[0], report := ffi.new("WGPUGlobalReport *"))
        return {kind: getattr(report.hub, kind).numKeptFromUser for kind in dir(report.hub)}

    return counts


@needs_linux
@pytest.mark.slow
@alone
def test_memory_and_live_objects_stay_flat():
    counts, device, total = watch_wgpu(), gust.default_device(), GpuVec.zeros(4, i32)

    def measure_after(turns):
        for turn in range(turns):
            vec = GpuVec.zeros(size := 1 + turn % 100 * 37, i32)
            add.dispatch(size, vec, 1)
            for _ in range(9):
                add.dispatch(4, total, 1)
            if turn % 10 == 0:
                assert vec.to_numpy_async().wait().sum() == size
                add.submit(4, np.zeros(4, np.int32), 1).wait()
        del vec
        device.synchronize()
        gc.collect()
        return counts(), device.stats()["idle_bytes"], sys.getallocatedblocks(), resident_bytes()

    before, after = measure_after(1_000), measure_after(10_000)
    assert total.to_numpy().tolist() == [9 * 11_000] * 4
    assert after[:2] == before[:2]
    assert device.properties.needs_slang == (before[0].get("buffers", 0) > 0)
    assert after[2] - before[2] < 500 and after[3] - before[3] < 8 << 20, (before, after)


@pytest.mark.only_on("gpu")
@pytest.mark.wgpu
def test_a_loop_that_outruns_the_gpu_is_held_back_where_ctrl_c_reaches_it(device, monkeypatch):
    """No work seems to finish here, and the wait for it is interrupted."""

    def interrupt(ticket):
        raise KeyboardInterrupt

    with gust.open_device("gpu") as fresh:
        vec, launched = GpuVec.zeros(1, i32, device=fresh), 0
        with monkeypatch.context() as patch, fresh._backend._lock, pytest.raises(KeyboardInterrupt):
            patch.setattr(fresh._backend._queue, "is_answered", interrupt)
            for launched in range(1, 100_000):  # noqa: B007
                add.dispatch(1, vec, 1)
        assert fresh.stats()["submissions"] == 64
        assert vec.to_numpy() == launched


def test_a_loop_that_outruns_the_thread_of_jobs_is_held_back(monkeypatch):
    monkeypatch.setattr(worker, "MAX_QUEUED", 5)
    jobs, gate, submitted, ahead = worker.Worker(set()), threading.Event(), [], []
    jobs.put(gate.wait)
    threading.Timer(0.1, gate.set).start()
    for number in range(50):
        submitted.append(jobs.put(lambda number=number: ahead.append(len(submitted) - number)))
    jobs.drain()
    assert len(ahead) == 50 and max(ahead) <= 5
