"""Expressions fuse and run late, and nothing but a count of launches can tell."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
import gust_algo
import gust_array as xp
from gust import GpuVec, RWStructuredBuffer, SV_DispatchThreadID, f32
from gust_array._fusion import moving

DATA = np.arange(8, dtype=np.float32)


@gust.kernel
def clear(id: SV_DispatchThreadID, data: RWStructuredBuffer[f32]) -> None:
    data[id.x] = -1.0


def launches(device, work):
    device.synchronize()
    before = device.stats()["launches"]
    held = work()
    device.synchronize()
    del held
    return device.stats()["launches"] - before


def test_chains_views_broadcasts_and_their_end_are_one_kernel(device):
    a, b = GpuVec(np.ones((6, 8), np.float32)), GpuVec(DATA)
    assert launches(device, lambda: (a[1:] * 2 + xp.exp(b)).T[::2].astype(np.int32) + 1) == 1
    assert launches(device, lambda: (a * b + 1).sum(axis=1)) == 1
    assert launches(device, lambda: a.__setitem__(slice(1, 3), b * b + 1)) == 1
    assert launches(device, lambda: a.__iadd__(b * 2)) == 1


def test_a_value_that_is_dropped_never_runs(device):
    a = GpuVec(DATA)
    assert launches(device, lambda: (a * 2).shape) == 0


def test_a_value_that_is_used_again_and_again_is_stored(device):
    value = xp.exp(GpuVec(DATA))
    for _ in range(3):
        value.sum()
    before = device.stats()["launches"]
    value.to_numpy()
    assert device.stats()["launches"] == before


def test_launches_counts_every_kernel(device):
    vec = GpuVec(DATA)
    batch = gust.Batch([clear.call(8, vec)] * 2)
    assert launches(device, lambda: [batch.dispatch() for _ in range(5)] + [clear.dispatch(8, vec)]) == 11


def test_numbers_shapes_and_offsets_are_arguments(device, monkeypatch):
    def step(rows, columns, first):
        u = GpuVec(np.ones((rows, columns), np.float32))
        u[first:-1, 1:] += first * 0.5 * u[first + 1 :, :-1]
        return (u * first).sum(axis=0).to_numpy()

    step(9, 11, 1)
    monkeypatch.setattr(device._backend, "compile", None)
    for rows in range(10, 14):
        assert step(rows, 2 * rows, rows - 7)[0] == rows * (rows - 7)


def _only_extends(u, v, t):
    return u + 0.01 * v, v - 0.01 * u * u, t


def _looks_each_round(u, v, t):
    u = u * 0.5 + v
    u.max()
    return u, v, t


def _counts_rounds(u, v, t):
    is_small = u < 1
    u = u * 0.5 + 0.75
    v += is_small
    return u, v, t


def _keeps_the_time(u, v, t):
    u += v * t
    return u, v, t + 0.25


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("step", [_only_extends, _looks_each_round, _counts_rounds, _keeps_the_time])
def test_a_loop_soon_compiles_no_more(device, monkeypatch, step):
    compiled, compile_kernel = [], device._backend.compile
    monkeypatch.setattr(device._backend, "compile", lambda k: compiled.append(k) or compile_kernel(k))
    expected = DATA / 100, DATA / 50, np.float32([1])
    state = tuple(map(GpuVec, expected))
    for _ in range(400):
        state, expected = step(*state), step(*expected)
    assert len(compiled) <= 5
    assert_array_equal(state[0].to_numpy(), expected[0])


def _graph(vec):
    graph = gust.StagedGraph()
    graph.run(clear.call(8, vec))
    return graph.execute


def _loop(vec):
    def body(i: int) -> None:
        vec[i] = -1.0

    return lambda: gust.par_for(8)(body)


WRITERS = {
    "item": lambda vec: lambda: vec.__setitem__(3, -1),
    "write": lambda vec: lambda: vec.write(-DATA),
    "fill": lambda vec: lambda: vec.fill(-1),
    "copy_from": lambda vec: lambda: vec.copy_from(GpuVec(-DATA)),
    "in place": lambda vec: lambda: vec[::2].__imul__(-1),
    "out": lambda vec: lambda: np.negative(vec, out=vec),
    "mask": lambda vec: lambda: vec.__setitem__(vec > 1, 0),
    "dispatch": lambda vec: lambda: clear.dispatch(8, vec),
    "call": lambda vec: clear.call(8, vec).dispatch,
    "job": lambda vec: lambda call=clear.call(8, vec): call.submit().wait(),
    "batch": lambda vec: gust.Batch([clear.call(8, vec)] * 2).dispatch,
    "graph": _graph,
    "loop": _loop,
    "algorithm": lambda vec: lambda: gust_algo.inclusive_scan(vec, out=vec),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_later_store_does_not_change_a_result(device, writer):
    vec = GpuVec(DATA)
    write = WRITERS[writer](vec)
    for _ in range(4):  # Later rounds take the fast paths.
        vec.write(DATA)
        result = vec * 2
        write()
        assert_array_equal(result.to_numpy(), DATA * 2)
        assert not np.array_equal(vec.to_numpy(), DATA)


def test_a_store_into_a_result_does_not_change_what_was_made_of_it(device):
    first = GpuVec(DATA) * 2
    second = first + 1
    first += 1
    third = first + 1
    clear.dispatch(8, first)
    last = third * 1
    third.fill(0)
    assert_array_equal([second.to_numpy(), last.to_numpy()], [DATA * 2 + 1, DATA * 2 + 2])


def test_a_value_outlives_the_target_that_it_was_stored_in(device):
    vec = GpuVec(DATA)
    value = vec * 2
    vec[:] = value
    vec += 1
    assert_array_equal([value.to_numpy(), vec.to_numpy()], [DATA * 2, DATA * 2 + 1])


@pytest.mark.parametrize("inner", [np.s_[1:-1], np.s_[1:-1, 1:-1], np.s_[:, 1:, :-1], np.s_[..., 1:]])
def test_a_large_store_that_overlaps_its_value_takes_new_memory(device, monkeypatch, inner):
    monkeypatch.setattr(moving, "LEAST_BYTES", 0)
    monkeypatch.setattr(moving, "is_alone", lambda: True)  # pytest may have threads of its own.
    array = np.arange(18 * 17 * 9, dtype=np.float32).reshape(18, 17, 9)
    vec, results = GpuVec(array), []
    old = vec._allocation.storage
    for u in vec, array:
        row, earlier, change = u[0], u * 2, u[::-1][inner] * 0.5
        u[inner] += change
        results.append([u, row, earlier, change])
    assert vec._allocation.storage is not old
    for ours, theirs in zip(*results, strict=True):
        assert_array_equal(ours.to_numpy(), theirs)
    call = clear.call(vec.size, vec)
    vec[inner] += vec[::-1][inner]
    call.dispatch()
    assert (vec.to_numpy() == -1).all()


def test_values_that_read_the_same_buffer_run_together(device):
    vec = GpuVec(DATA)
    assert launches(device, lambda: (vec + 1, vec * 2)) == 1


def test_an_expression_follows_the_jobs_before_it(device):
    vec = GpuVec(DATA)
    job = clear.call(8, vec).submit()
    assert_array_equal((vec * 2).to_numpy(), np.full(8, -2))
    assert_array_equal((vec * 2).to_numpy_async().wait(), np.full(8, -2))
    job.wait()


def test_freeing_an_operand_does_not_change_a_result(device):
    vec = GpuVec(DATA)
    first = vec * 2
    second = first + vec
    first.free()
    vec.free()
    GpuVec(-DATA)
    assert_array_equal(second.to_numpy(), DATA * 3)
    with pytest.raises(gust.ArgumentError, match="freed"):
        first.to_numpy()


@pytest.mark.only_on("cpu", "twin")
def test_another_library_cannot_change_a_result(device):
    vec = GpuVec(DATA)
    before = vec * 2
    lent = np.asarray(vec)[2:]
    lent += 1
    during, expected = vec * 2, vec.to_numpy() * 2
    lent += 1
    assert_array_equal([before.to_numpy(), during.to_numpy()], [DATA * 2, expected])
    del lent
    assert launches(device, lambda: vec * 2 + vec) == 1


def test_threads_share_values_and_operands(device):
    vec = GpuVec(DATA)
    shared = [vec * n for n in range(6)]

    def work(number):
        own = GpuVec(DATA, device=device)
        for n, each in enumerate(shared):
            result = each + own
            own += 1
            if number == 0:
                clear.dispatch(8, vec)
            assert_array_equal(result.to_numpy(), DATA * n + DATA + n)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_long_chain_is_cut(device):
    vec, expected = GpuVec(DATA), DATA
    for _ in range(600):
        vec, expected = vec * 0.5 + vec * 0.25 + 1, expected * 0.5 + expected * 0.25 + 1
    assert_allclose(vec.to_numpy(), expected)


def test_a_chain_holds_few_buffers(device):
    gc.collect()
    total, before = GpuVec(DATA), device.stats()["live_buffers"]
    for _ in range(60):
        total = total + GpuVec(DATA)
        assert device.stats()["live_buffers"] <= before + 14
    assert_array_equal(total.to_numpy(), 61 * DATA)


@pytest.mark.only_on("cpu")
def test_a_closed_device_runs_nothing(device):
    with gust.open_device("cpu") as own:
        value = GpuVec(DATA, device=own) * 2
    for use in value.to_numpy, value.sum, lambda: value + 1:
        with pytest.raises(gust.DeviceError, match="closed"):
            use()
    value.free()
