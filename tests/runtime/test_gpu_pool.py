"""Growable pools, and dispatches whose count is on the device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import Particle, add, ramp, saxpy, scale

import gust
from gust import ArgumentError, GpuPool, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, f16, f32, i32, u32


@pytest.mark.parametrize("element", [f32, f16])
def test_a_pool_behaves_as_a_list(device, element):
    random, pool, model = np.random.default_rng(2), GpuPool(element), []
    for action, number in random.integers(0, 6, (60, 2)).tolist():
        if action == 0:
            pool.append(number)
            model.append(number)
        elif action == 1:
            pool.extend(range(number))
            model.extend(range(number))
        elif action == 2:
            pool.extend(pool)
            model.extend(model)
        elif action == 3:
            pool.resize(2 * number)
            model = (model + [0] * 2 * number)[: 2 * number]
        elif number < len(model):
            pool.swap_remove(number)
            model[number] = model[-1]
            model.pop()
        assert pool.to_numpy().tolist() == model
        assert pool.count.to_numpy() == len(pool) == len(model) <= pool.capacity


def test_a_pool_holds_structs(device):
    pool = GpuPool(Particle)
    pool.append(Particle(1.0, gust.Vec3(1, 2, 3), 4))
    pool.extend([(2.0, (4, 5, 6), 7)])
    assert pool.to_numpy()["position"].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_growth_doubles_never_reads_back_and_retires_the_old_memory(remote):
    pool, capacities = GpuPool(f32, 64), set()
    for _ in range(20):
        pool.extend(ramp(50))
        capacities.add(pool.capacity)
    assert sorted(capacities) == [64, 128, 256, 512, 1024]
    assert "read" not in remote.calls
    assert pool.device.stats()["live_buffers"] == 2
    pool.free()
    assert pool.device.stats()["live_buffers"] == 0


def test_calls_dispatches_and_maps_follow_a_pool_as_it_moves(device):
    pool, expected = GpuPool(f32), np.zeros(0, np.float32)
    call = scale.call(pool, pool, 2.0)
    for count in (0, 1, 70, 1):
        pool.extend(ramp(count))
        call.dispatch()
        scale.dispatch(len(pool), pool, 3.0)
        saxpy.map_gpu(1.0, pool, 1.0, out=pool)
        expected = 6 * np.concatenate([expected, ramp(count)]) + 1
    assert_array_equal(pool.to_numpy(), expected)


def test_a_call_over_a_fixed_extent_notices_another_length(remote):
    pool = GpuPool(f32, 8)
    pool.resize(2)
    call = scale.call(2, pool, 2.0)
    pool.append(1.0)
    with pytest.raises(ArgumentError, match="holds 3 elements, but the extent is 2"):
        call.dispatch()


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda p: p.extend(np.ones(2)), ArgumentError, "float64"),
        (lambda p: p.extend(ramp(2, 2)), ArgumentError, "is flat"),
        (lambda p: p.extend(GpuVec.zeros(2, i32)), ArgumentError, "holds i32"),
        (lambda p: p.append("1"), ArgumentError, "must be f32"),
        (lambda p: GpuPool.from_numpy(ramp(2)), TypeError, r"GpuPool\(element\)"),
        (lambda p: p.resize(-1), ArgumentError, "not negative"),
        (lambda p: p.swap_remove(3), ArgumentError, "length is 3"),
        (lambda p: p.reserve(2**31), gust.DeviceLimitError, "past the limit"),
        (lambda p: p.resize(2**20), gust.OutOfMemoryError, "no room"),
        (lambda p: tally.dispatch(1, p.count), ArgumentError, "read-only"),
    ],
)
def test_a_refusal_leaves_the_pool_as_it_was(remote, action, error, message):
    pool = GpuPool(f32)
    pool.extend(ramp(3))
    with pytest.raises(error, match=message):
        action(pool)
    assert pool.to_numpy().tolist() == [0, 1, 2] and pool.count.to_numpy() == 3


@gust.kernel
def tally(id: SV_DispatchThreadID, count: RWStructuredBuffer[i32]) -> None:
    count[0] += 1


@gust.kernel
def measure(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = len(out)


@pytest.mark.parametrize(
    ("element", "count"), [(i32, -5), (i32, 0), (i32, 1), (i32, 257), (i32, 999), (u32, 64), (u32, 2**32 - 1)]
)
def test_an_indirect_call_runs_its_count_clamped_to_the_extent(device, element, count):
    out = np.zeros(300, np.int32)
    measure.call(300, out).indirect(gust.GpuUniform(count, element)).dispatch()
    assert_array_equal(out, np.where(np.arange(300) < count, 300, 0))


def test_a_graph_runs_as_many_invocations_as_an_earlier_node_counted(device):
    count, data = GpuVec.zeros(1, i32), GpuVec.from_numpy(np.ones(4, np.float32))
    graph = gust.StagedGraph()
    counting = graph.run(tally.call(1, count))
    scaling = graph.run_indirect(scale.call(4, data, 2.0), count)
    graph.execute()
    scaling.update(by=3.0)
    report = graph.execute().report
    assert data.to_numpy().tolist() == [6, 3, 1, 1]
    assert scaling.after == (counting,)
    assert (report.dispatches, report.indirect_dispatches, report.readback_bytes) == (2, 1, 0)


@gust.kernel(workgroup_size=4)
def reverse(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    shared = gust.workgroup_array(i32, 4)
    shared[gust.local_id().x] = id.x + 1
    gust.workgroup_barrier()
    out[id.x] = shared[3 - gust.local_id().x]


def test_with_a_barrier_the_workgroups_that_start_below_the_count_run_whole(device):
    out = GpuVec.zeros(12, i32)
    reverse.call(12, out).indirect(GpuVec.from_numpy([5])).submit().wait()
    assert out.to_numpy().tolist() == [4, 3, 2, 1, 8, 7, 6, 5, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda one: tally.call(1, one).indirect(3), "one i32 or u32.*not int"),
        (lambda one: tally.call(1, one).indirect(None), "not None"),
        (lambda one: tally.call(1, one).indirect(GpuVec.zeros(1, f32)), r"GpuVec\[f32\]"),
        (lambda one: tally.call(1, one).indirect(GpuVec.zeros(3, u32)), r"shape \(3,\)"),
        (lambda one: tally.call(1, one).indirect(one), "shares memory"),
        (lambda one: scale.call((2, 2), ramp(4), 1.0).indirect(one), "is one number"),
        (lambda one: add.call(2, ramp(2), 1.0, ramp(2)).indirect(one).replace(a=ramp(3)), "holds 3 elements"),
    ],
)
def test_indirect_refusals(remote, make, message):
    with pytest.raises(ArgumentError, match=message):
        make(GpuVec.zeros(1, i32))
