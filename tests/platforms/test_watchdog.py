"""The queue for macOS and Windows, on the adapter at hand."""

import numpy as np
import pytest

import gust
from gust import GpuVec, RWStructuredBuffer, SV_DispatchThreadID, i32
from gust.devices import conformance
from gust_wgpu import _backend, _watchdog
from gust_wgpu._native.adapters import Adapter

pytestmark = [pytest.mark.gpu, pytest.mark.wgpu]
# Enough workgroups to count as heavy.
SIZE = 2048 * 64


@gust.kernel(workgroup_size=16)
def step(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]) -> None:
    x[id.x] += 1


@pytest.fixture
def watched(monkeypatch):
    monkeypatch.setattr(Adapter, "has_watchdog", True)
    with gust.open_device("gpu", spirv=False) as device, gust.use(device):
        yield device


def submissions_for(device, x, count):
    """Heavy work goes at once where the GPU may be idle, so it is said to be busy."""
    queue, before = device._backend._queue, device.stats()["submissions"]
    with queue.lock:
        for _ in range(count):
            queue._busy_until = float("inf")
            step.dispatch(SIZE, x)
    device.synchronize()
    return device.stats()["submissions"] - before


def test_a_batch_takes_only_the_work_that_is_known_to_fit(watched, monkeypatch):
    x = GpuVec.zeros(SIZE, i32)
    monkeypatch.setattr(_watchdog, "BATCH_SECONDS", 1e-9)
    assert submissions_for(watched, x, 10) >= 10
    monkeypatch.setattr(_watchdog, "BATCH_SECONDS", 1e9)
    assert submissions_for(watched, x, 10) == 1
    assert (x.to_numpy() == 20).all()


@pytest.mark.parametrize("wait", [GpuVec.to_numpy, lambda x: x.device.synchronize()])
def test_a_pass_that_never_reached_its_end_loses_the_device(watched, monkeypatch, wait):
    step.dispatch(SIZE, x := GpuVec.zeros(SIZE, i32))
    wait(x)
    monkeypatch.setattr(_watchdog, "dispatch", lambda *arguments: None)
    with pytest.raises(gust.DeviceLostError, match="ended a kernel before it had finished"):
        step.dispatch(SIZE, x)
        wait(x)


@pytest.mark.slow
def test_the_queue_keeps_a_devices_promises(watched):
    conformance.check(watched)
    with gust.profile():
        step.dispatch(SIZE, x := GpuVec.zeros(SIZE, i32))
    assert np.all(x.to_numpy() == 1)


def test_metal_is_told_of_a_workgroup_that_it_may_skip(monkeypatch):
    start = _backend.WgpuBackend.__init__

    def as_metal(self, adapter, *rest):
        start(self, Adapter(adapter.handle, adapter.name, "metal", adapter.kind), *rest)

    @gust.kernel(workgroup_size=512)
    def wide(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]) -> None:
        x[id.x] = 1

    monkeypatch.setattr(_backend.WgpuBackend, "__init__", as_metal)
    with gust.open_device("gpu", spirv=False) as device, gust.use(device):
        assert device.limits["max_workgroup_invocations"] == 256
        with pytest.warns(gust.GustWarning, match="GUST-W0942.*workgroups of 512"):
            wide.dispatch(512, x := np.zeros(512, np.int32))
    assert x.all()
