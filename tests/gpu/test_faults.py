"""How the record of a bad index comes back from wgpu."""

import gc
import warnings

import numpy as np
import pytest

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32


def picker():
    @gust.kernel(independent="x")
    def pick(id: SV_DispatchThreadID, x: StructuredBuffer[i32], out: RWStructuredBuffer[i32], at: i32) -> None:
        out[id.x] = x[at]

    return pick


pick = picker()


@pytest.fixture(params=[{}, {"spirv": True}], ids=["wgsl", "spirv"])
def gpu(request):
    with gust.open_device("gpu", **request.param) as device, gust.use(device):
        yield device


@pytest.fixture
def buffers(gpu):
    return GpuVec.zeros(4, i32), GpuVec.zeros(1, i32)


def test_a_bad_index_comes_with_the_read_and_adds_no_submission(gpu, buffers):
    pick.dispatch(1, *buffers, 0)
    gpu.synchronize()
    before = gpu.stats()["submissions"]
    with gpu._backend._lock:  # Keeps the background thread from submitting.
        pick.dispatch(1, *buffers, 2_000_000_000)
        with pytest.warns(gust.GustWarning, match=r"2000000000 is out of range.*\(0, 0, 0\)") as caught:
            buffers[1].to_numpy()
        assert gpu.stats()["submissions"] == before + 1
    warning = caught[0].message
    assert (warning.code, warning.filename) == ("GUST-W0901", __file__) and "x[at]" in str(warning)
    pick.dispatch(1, *buffers, 3)
    gpu.synchronize()  # It does not come again.


@pytest.mark.parametrize("wait", ["synchronize", "job", "read", "read job", "close"])
def test_every_kind_of_wait_reports_a_job_once(gpu, buffers, wait):
    job, later = pick.submit(1, *buffers, -9), pick.submit(1, *buffers, 0)
    waits = {
        "job": job.wait,
        "read": buffers[1].to_numpy,
        "read job": lambda: buffers[1].to_numpy_async().wait(),
    }
    with pytest.warns(gust.GustWarning, match="-9 is out of range") as caught:
        (waits.get(wait) or getattr(gpu, wait))()
        later.wait()
    assert len(caught) == 1


def test_a_read_that_is_dropped_loses_no_report(gpu, buffers):
    pick.dispatch(1, *buffers, 4)
    gpu._backend.read_later(buffers[1]._storage, 0, np.empty(4, np.uint8))
    with pytest.warns(gust.GustWarning, match="4 is out of range"):
        gpu.synchronize()


def test_a_replayed_batch_reports_each_time(gpu, buffers):
    batch = gust.Batch([pick.call(1, *buffers, at) for at in (0, 5, 1)])
    for _ in range(4):
        batch.dispatch()
        with pytest.warns(gust.GustWarning, match="5 is out of range"):
            gpu.synchronize()


def test_a_large_indirect_dispatch_reports(gpu):
    call = pick.call(1 << 20, GpuVec.zeros(4, i32), GpuVec.zeros(1 << 20, i32), 4)
    call.indirect(GpuVec.from_numpy(np.int32([1]))).dispatch()
    with pytest.warns(gust.GustWarning, match="4 is out of range"):
        gpu.synchronize()


def test_kernels_on_several_pages_all_report_even_when_they_are_gone(gpu, buffers):
    for at in 5, 6, 7:
        gpu._backend._faults._page = None
        picker().dispatch(1, *buffers, at)
    gc.collect()
    with pytest.warns(gust.GustWarning) as caught:
        buffers[1].to_numpy()
    assert len(caught) == 3


def test_a_place_warns_once_whatever_its_indices(gpu):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for at in 5, 6, 7:
            pick.dispatch(1, [0] * 4, np.zeros(1, np.int32), at)
    assert len(caught) == 1


def test_no_checks_drops_the_report_and_its_code(gpu, buffers, monkeypatch, tmp_path):
    monkeypatch.setenv("GUST_CHECKS", "0")
    monkeypatch.setenv("GUST_DUMP_DIR", str(tmp_path))
    pick.dispatch(1, *buffers, 4)
    gpu.synchronize()
    (source,) = tmp_path.glob("*.slang")
    assert "gust_faults" not in source.read_text()


def test_a_kernel_that_takes_every_binding_runs_and_says_that_it_cannot_report(gpu, buffers, monkeypatch):
    monkeypatch.setitem(gpu._backend._connection.limits, "max_buffers", 2)
    buffers[0].fill(6)
    with pytest.warns(gust.GustWarning, match="GUST-W0941.*`pick` takes all 2"):
        pick.dispatch(1, *buffers, 3)
    assert buffers[1].to_numpy().tolist() == [6]


def test_a_lowered_limit_leaves_room_for_the_report():
    with gust.open_device("gpu", limits={"max_buffers": 2}) as device, gust.use(device):
        with pytest.warns(gust.GustWarning, match="4 is out of range"):
            pick.dispatch(1, [0] * 4, np.zeros(1, np.int32), 4)
