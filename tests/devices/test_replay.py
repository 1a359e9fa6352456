"""Batches, graphs and plans replay through a device's sequences."""

import numpy as np
import pytest
from tests.devices.outside import Outside

import gust
import gust_algo
from gust import GpuPool, GpuVec, Independent, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32


@gust.kernel
def add(id: SV_DispatchThreadID, x: StructuredBuffer[i32], total: RWStructuredBuffer[i32], times: i32) -> None:
    total[id.x] += times * x[id.x]


def vec(*items):
    return GpuVec.from_numpy(np.array(items, np.int32))


@pytest.fixture
def backend():
    backend = Outside()
    with gust.Device(backend) as device, gust.use(device):
        yield backend


def test_a_batch_that_runs_again_is_recorded_once(backend):
    x, total = vec(1, 2), vec(0, 0)
    batch = gust.Batch([add.call(2, x, total, 1), add.call(2, x, total, 10)])
    batch.dispatch()
    assert backend.recorded == []
    batch.dispatch()
    batch.submit().wait()
    assert (len(backend.recorded), backend.replays, total.to_numpy().tolist()) == (1, 2, [33, 66])


def test_a_graph_keeps_its_sequence_when_scalars_change_and_its_order_around_transfers(backend):
    x, total, graph = vec(0, 0), vec(0, 0), gust.StagedGraph()
    upload = graph.write(x, [1, 2])
    graph.run(add.call(2, x, total, 1))
    node = graph.run(add.call(2, x, total, 0))
    middle = graph.read(total)
    graph.run(gust.Batch([add.call(2, x, total, 100)] * 2))
    end, wanted = graph.read(total), np.zeros(2, int)
    for turn in range(4):
        upload.update([turn, 1])
        node.update(times=turn)
        output = graph.execute()
        wanted += (1 + turn) * np.array([turn, 1])
        assert output[middle].tolist() == wanted.tolist()
        wanted += 200 * np.array([turn, 1])
        assert output[end].tolist() == wanted.tolist()
    assert (len(backend.recorded), backend.replays, output.report.dispatches) == (1, 6, 4)


def test_a_plan_replays_through_a_sequence(monkeypatch):
    with gust.open_device("twin") as device, gust.use(device):
        recorded, record = [], device._backend.record
        monkeypatch.setattr(
            device._backend, "record", lambda commands: recorded.append(commands) or record(commands)
        )
        plan = gust_algo.plan(gust_algo.sort, vec(3, 1, 2))
        for _ in range(3):
            plan.dispatch()
        assert (len(recorded), plan.result.to_numpy().tolist()) == (1, [1, 2, 3])


def test_a_rebound_batch_shares_the_sequence(backend):
    x, total, other = vec(1, 2), vec(0, 0), vec(5, 5)
    batch = gust.Batch([add.call(2, x, total, 1)] * 2)
    batch.dispatch()
    batch.dispatch()
    batch.rebind({total: other}).dispatch()
    assert (len(backend.recorded), backend.replays) == (1, 2)
    assert (total.to_numpy().tolist(), other.to_numpy().tolist()) == ([4, 8], [7, 9])


def test_rebinding_swaps_buffers_and_reaches_counts_and_independent_arguments(device):
    a, b, count, both = vec(1, 2), vec(10, 20), vec(1), vec(2)
    batch = gust.Batch([add.call(2, a, b, 1).indirect(count), add.call(1, Independent(a), Independent(b), 100)])
    batch.rebind({a: b, b: a, count: both}).dispatch()
    assert (a.to_numpy().tolist(), b.to_numpy().tolist()) == ([1011, 22], [10, 20])
    batch.rebind({count: both}).dispatch()
    assert b.to_numpy().tolist() == [10 + 101 * 1011, 42]


def test_rebinding_checks_the_new_buffers(backend):
    x, total = vec(1, 2), vec(0, 0)
    batch = gust.Batch([add.call(2, x, total, 1)])
    for buffers, text in [
        ([x], "takes a dict"),
        ({x: np.zeros(2, np.int32)}, "takes GpuVecs"),
        ({x: GpuPool(i32)}, "fixed length"),
        ({vec(0, 0): x}, "no call of this batch"),
        ({x: vec(1, 2, 3)}, "shape, dtype or device"),
        ({x: total}, "'x'"),
    ]:
        with pytest.raises(gust.ArgumentError, match=text):
            batch.rebind(buffers)


STEP = 1


@gust.kernel
def advance(id: SV_DispatchThreadID, total: RWStructuredBuffer[i32]) -> None:
    total[id.x] += STEP


def test_a_repeated_batch_sees_a_rebound_constant_a_job_a_profile_and_a_free(device, monkeypatch):
    total = vec(0)
    batch = gust.Batch([advance.call(1, total)] * 2)
    for step in 1, 10:
        monkeypatch.setitem(globals(), "STEP", step)
        for _ in range(3):
            batch.dispatch()
    job = add.submit(1, np.ones(1, np.int32), total, 1000)
    batch.dispatch()
    assert job.wait() is None and total.to_numpy().tolist() == [6 + 60 + 1000 + 20]
    with gust.profile() as profile:
        batch.dispatch()
    assert len(profile.timings) == 2
    for _ in range(3):
        batch.dispatch()
    total.free()
    with pytest.raises(gust.ArgumentError, match="freed"):
        batch.dispatch()


def test_a_recorded_batch_sees_a_pool_move_a_profile_and_a_free(device):
    x, total = GpuPool(i32), GpuPool(i32)
    batch, wanted = gust.Batch([add.call(x, x, total, 1)] * 2), np.zeros(0, int)
    for length in 2, 300:
        x.extend(np.ones(length, np.int32))
        total.extend(np.zeros(length, np.int32))
        for _ in range(3):
            batch.dispatch()
        wanted = np.append(wanted, [0] * length) + 6
        assert total.to_numpy().tolist() == wanted.tolist()
    with gust.profile() as profile:
        batch.dispatch()
    assert len(profile.timings) == 2
    x.free()
    with pytest.raises(gust.ArgumentError, match="freed"):
        batch.dispatch()
