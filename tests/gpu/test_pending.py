"""Work that the host does not wait for: fences, late reads, timings and indirect launches."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.slang.modules import module_of

from gust._errors import DeviceLimitError
from gust_wgpu import _launches, _timers, _transfers

ADD = module_of("out[id.x] += args.k;", [("out", True)])
CHURN = module_of(
    "int x = 1; int n = 0; while (n < args.k) { x = x * x + n; n++; } out[id.x] = x;", [("out", True)]
)
# It ignores the count, so that the workgroups that were started show.
MARK = module_of("out[id.x / 64] = 1;", [("out", True), ("count", False)])


def test_a_fence_gets_done_by_polling_alone(fresh):
    out = fresh.buffer([0])
    fresh.kernel(ADD)(1, [out], 5)
    fence, deadline = fresh.backend.fence(), time.monotonic() + 20
    while not fence.done() and time.monotonic() < deadline:
        time.sleep(0.001)
    assert fence.done()
    fence.wait()
    assert fresh.read(out, 1) == 5


def test_late_reads_see_their_own_point_in_the_order(fresh):
    add, storage = fresh.kernel(ADD), fresh.buffer([0])
    outs, reads = np.full((100, 1), -1, np.int32), []
    for out in outs:
        add(1, [storage], 1)
        reads.append(fresh.backend.read_later(storage, 0, out.view(np.uint8)))
        fresh.backend.read_later(storage, 0, np.empty(4, np.uint8))  # Dropped with no wait.
    fresh.backend.release(storage)
    for read in [*reversed(reads), *reads]:
        read.wait()
        assert read.done()
    assert_array_equal(outs[:, 0], range(1, 101))


def test_a_late_read_of_many_chunks_leaves_few_behind(fresh, monkeypatch):
    monkeypatch.setattr(_transfers, "CHUNK_BYTES", 4096)
    data = np.arange(10_001, dtype=np.int32)
    storage, out = fresh.buffer(data), np.empty_like(data)
    read = fresh.backend.read_later(storage, 0, out.view(np.uint8))
    fresh.backend.clear(storage, 0, data.nbytes)
    read.wait()
    assert_array_equal(out, data)
    assert fresh.backend.stats()["staging_bytes"] <= 2 * 4096


def test_timings_follow_the_order_of_launches_across_pages(rig, monkeypatch):
    monkeypatch.setattr(_timers, "_PAGE_QUERIES", 8)
    add, out = rig.kernel(ADD), rig.buffer([0])
    watches = [rig.backend.timed(lambda: add(1, [out], 1)) for _ in range(9)]
    first = watches[-1]()
    with pytest.raises(DeviceLimitError):
        rig.backend.timed(lambda: add(1, [out], 1, length=1 << 40))
    watches.append(rig.backend.timed(lambda: add(1, [out], 1)))
    moments = [moment for watch in watches for moment in watch()]
    assert moments == sorted(moments)
    assert moments[0] < moments[-1]
    assert watches[-2]() == first
    assert rig.read(out, 1) == 10


def test_a_timing_is_in_nanoseconds(fresh):
    churn, out = fresh.kernel(CHURN), fresh.buffer([0] * 64)
    before = time.perf_counter_ns()
    start, end = fresh.backend.timed(lambda: churn(64, [out], 60_000))()
    # No device runs a round of a dependent loop in under a tenth of a nanosecond.
    assert 6000 < end - start < time.perf_counter_ns() - before


@pytest.mark.parametrize(
    ("count", "signed", "groups"),
    [(0, True, 0), (1, True, 1), (129, True, 3), (-5, True, 0), (-5, False, 10), (9999, True, 10)],
)
def test_an_indirect_launch_starts_only_the_workgroups_that_its_count_needs(
    rig, monkeypatch, count, signed, groups
):
    monkeypatch.setattr(_launches, "_HEAVY_GROUPS", 2)
    out, counter = rig.buffer([0] * 16), rig.buffer([count] * 16)
    rig.kernel(MARK, signed_count=signed)(640, [out, counter], 0, length=16)
    assert_array_equal(rig.read(out, 16), np.arange(16) < groups)


@pytest.mark.parametrize("count", [65_535, 65_536, 70_001])
def test_an_indirect_launch_folds_as_a_plain_one_does(fresh, count):
    module = module_of(
        "int at = id.x + 1024 * id.y; if (at < count[0]) out[at] += 1;",
        [("out", True), ("count", False)],
        workgroup_size=(1, 1, 1),
    )
    out, counter = fresh.buffer([0] * 80_000), fresh.buffer([count] * 80_000)
    fresh.kernel(module, signed_count=True)(80_000, [out, counter], 0)
    assert_array_equal(fresh.read(out, 80_000), np.arange(80_000) < count)
