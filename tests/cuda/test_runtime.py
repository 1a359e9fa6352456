"""The runtime of CUDA and HIP, on their simulated drivers."""

import asyncio
import gc
import multiprocessing
import os
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.cuda.simulated import ILLEGAL_ADDRESS, OUT_OF_MEMORY

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust.devices import conformance
from gust_cuda.runtime import transfers


@gust.kernel
def add(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32], by: i32) -> None:
    x[id.x] += by


@gust.kernel(independent="x")
def pick(id: SV_DispatchThreadID, x: StructuredBuffer[i32], out: RWStructuredBuffer[i32], at: i32) -> None:
    out[id.x] = x[at]


def test_it_conforms(card):
    conformance.check(card)


def test_it_says_what_it_is(card, driver):
    assert (card.kind, card.backend, card.is_hardware) == ("gpu", driver.kind.backend, True)
    assert card.limits["max_buffer_bytes"] == driver.memory
    assert card.properties.subgroup_sizes == ((32,) if card.backend == "cuda" else (64,))


def test_closing_leaves_nothing_in_the_context(driver):
    with gust.open_device(driver.kind.backend) as device, gust.use(device), gust.profile():
        x = GpuVec.from_numpy(np.arange(1 << 16, dtype=np.int32))
        pick.dispatch(4, x, GpuVec.zeros(4, i32), 1)
        x.to_numpy_async()
    with gust.open_device(driver.kind.backend) as device, gust.use(device):
        batch = gust.Batch([add.call(4, GpuVec.zeros(4, i32), 1)] * 2)
        for _ in range(4):
            batch.dispatch()
    assert (driver.blocks, driver.handles) == ({}, {})


def test_transfers_pass_through_a_few_pinned_buffers(card, driver, monkeypatch):
    monkeypatch.setattr(transfers, "CHUNK_BYTES", 1 << 17)
    values = np.random.default_rng(0).integers(1 << 30, size=(1 << 18) + 3, dtype=np.int32)
    vec = GpuVec.from_numpy(values)
    assert_array_equal(vec.to_numpy(), values)
    pinned = driver.calls["allocate_pinned"]
    for _ in range(3):
        vec.write(values := values[::-1].copy())
        assert_array_equal(vec.to_numpy(), values)
    assert driver.calls["allocate_pinned"] == pinned <= 4


def test_a_job_is_done_only_when_the_card_is(card, driver):
    x, driver.is_paused = GpuVec.zeros(4, i32), True
    job, read = add.submit(4, x, 2), x.to_numpy_async()
    assert not job.done() and not read.done()
    driver.is_paused = False

    async def result():
        return await read

    assert asyncio.run(result()).tolist() == [2] * 4 and job.done()


def test_a_profile_has_each_launch_in_order(card):
    x = GpuVec.zeros(4, i32)
    with gust.profile() as profile:
        for _ in range(3):
            add.dispatch(4, x, 1)
    starts = [timing.start for timing in profile.timings]
    assert len(starts) == 3 and starts == sorted(starts) and all(t.duration > 0 for t in profile.timings)


def test_a_replay_is_one_call_and_patches_only_new_scalars(card, driver):
    x, graph = GpuVec.zeros(4, i32), gust.StagedGraph()
    nodes = [graph.run(add.call(4, x, by)) for by in (1, 10, 100)]
    for _ in range(3):
        graph.execute()
    driver.calls.clear()
    graph.execute()
    nodes[1].update(by=20)
    graph.execute()
    assert [driver.calls[name] for name in ("launch", "launch_graph", "set_kernel_node")] == [0, 2, 1]
    assert x.to_numpy().tolist() == [4 * 111 + 121] * 4


def test_a_dropped_kernel_is_unloaded_after_its_work(card, driver):
    @gust.kernel
    def once(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]) -> None:
        x[id.x] = 7

    x, driver.is_paused = GpuVec.zeros(4, i32), True
    once.dispatch(4, x)
    del once
    gc.collect()
    assert card.stats()["pipelines"] == 1
    driver.is_paused = False
    assert x.to_numpy().tolist() == [7] * 4 and card.stats()["pipelines"] == 0


def test_calls_keep_their_order_across_streams(card, driver):
    x, backend = GpuVec.zeros(4, i32), card._backend
    for turn, stream in enumerate([driver.new_stream(), None, driver.new_stream(), None]):
        backend.use_stream(stream)
        x.write([turn] * 4)
        add.dispatch(4, x, 10)
    assert x.to_numpy().tolist() == [13] * 4


def test_foreign_memory_is_kept_until_its_work_is_done(card, driver):
    class Owner:
        pass

    backend, owner, address = card._backend, Owner(), driver.new_block(0, 16)
    alive = weakref.finalize(owner, driver.drop_block, address)
    storage, driver.is_paused = backend.import_memory(address, 16, owner), True
    backend.clear(storage, 0, 16)
    backend.release(storage)
    del owner, storage
    assert alive.alive
    driver.is_paused = False
    card.synchronize()
    assert not alive.alive


def test_two_cards_work_side_by_side_and_leave_the_current_one(card, driver):
    with gust.open_device(card.backend, adapter="card 1") as second:
        x, y = GpuVec.zeros(4, i32), GpuVec.zeros(4, i32, device=second)
        for current in 0, 1:
            driver.card = current
            add.dispatch(4, x, 1)
            add.dispatch(4, y, 5)
            assert driver.card == current
        assert (x.to_numpy().tolist(), y.to_numpy().tolist()) == ([2] * 4, [10] * 4)
        assert driver.used(0) and driver.used(1)
        with pytest.raises(gust.ArgumentError, match=r"card 0.*card 1|card 1.*card 0"):
            pick.dispatch(4, x, y, 0)


def test_a_thread_with_no_context_can_launch_on_the_only_card(simulate):
    simulate("cuda")
    with gust.open_device("cuda") as device, ThreadPoolExecutor(1) as pool:
        add.dispatch(4, x := GpuVec.zeros(4, i32, device=device), 1)
        pool.submit(add.dispatch, 4, x, 1).result()
        assert x.to_numpy().tolist() == [2] * 4


def test_parameters_past_the_drivers_limit_are_refused(card):
    buffers = "".join(f", x{number}: gust.Buffer3D[gust.i32]" for number in range(205))
    source = f"import gust\n@gust.kernel\ndef many(id: gust.SV_DispatchThreadID{buffers}) -> None:\n    pass\n"
    with pytest.raises(gust.DeviceLimitError, match=r"needs 4,128 bytes of addresses.*4,096"):
        gust.from_source(source).many.dispatch(1, *[GpuVec.zeros((1, 1, 1), i32)] * 205)


def test_a_bad_index_warns_at_the_next_wait_and_adds_none(card, driver):
    x, out = GpuVec.zeros(4, i32), GpuVec.zeros(1, i32)
    pick.dispatch(1, x, out, 0)
    driver.calls.clear()
    pick.dispatch(1, x, out, 2_000_000_000)
    assert set(driver.calls) == {"get_current", "launch"}
    with pytest.warns(gust.GustWarning, match="2000000000 is out of range") as caught:
        out.to_numpy()
    warning = caught[0].message
    assert (warning.code, warning.filename) == ("GUST-W0901", __file__) and "x[at]" in str(warning)
    card.synchronize()  # It does not come again.


@pytest.mark.parametrize("wait", ["synchronize", "job", "read job", "close"])
def test_every_kind_of_wait_reports_a_bad_index(card, wait):
    out = GpuVec.zeros(1, i32)
    job = pick.submit(1, GpuVec.zeros(4, i32), out, -9)
    waits = {"job": job.wait, "read job": lambda: out.to_numpy_async().wait()}
    with pytest.warns(gust.GustWarning, match="-9 is out of range"):
        (waits.get(wait) or getattr(card, wait))()


def test_a_place_warns_once_whatever_its_indices(card):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for at in 5, 6, 7:
            pick.dispatch(1, [0] * 4, np.zeros(1, np.int32), at)
    assert len(caught) == 1


def test_debugging_raises_a_bad_index_and_no_checks_drops_it(driver, monkeypatch):
    arguments = 1, [0] * 4, np.zeros(1, np.int32), 4
    monkeypatch.setenv("GUST_CHECKS", "0")
    with gust.open_device(driver.kind.backend) as device, gust.use(device):
        pick.dispatch(*arguments)
    monkeypatch.setenv("GUST_DEBUG", "1")
    with gust.open_device(driver.kind.backend) as device, gust.use(device):
        with pytest.raises(gust.KernelError, match="4 is out of range"):
            pick.dispatch(*arguments)


def test_a_full_card_gives_up_idle_memory_and_then_says_so(simulate):
    simulate("cuda", memory=1 << 20)
    with gust.open_device("cuda") as device, gust.use(device):
        GpuVec.zeros(150_000, i32)
        kept = GpuVec.from_numpy(np.arange(200_000, dtype=np.int32))
        with pytest.raises(gust.OutOfMemoryError, match=r"CUDA_ERROR_OUT_OF_MEMORY \(2\)"):
            GpuVec.zeros(200_000, i32)
        assert_array_equal(kept.to_numpy(), np.arange(200_000))


def test_a_launch_that_finds_no_room_is_tried_again(card, driver):
    x = GpuVec.zeros(4, i32)
    driver.failures["launch"] = [OUT_OF_MEMORY] * 2
    add.dispatch(4, x, 1)
    assert x.to_numpy().tolist() == [1] * 4


def test_a_lost_context_fails_every_call_with_its_code(card, driver):
    x = GpuVec.zeros(4, i32)
    add.dispatch(4, x, 1)
    driver.failures["query_stream"] = [ILLEGAL_ADDRESS]
    for call in x.to_numpy, card.synchronize, lambda: add.dispatch(4, x, 1), lambda: GpuVec.zeros(999, i32):
        with pytest.raises(gust.DeviceLostError, match=r"(ILLEGAL_ADDRESS|IllegalAddress) \(700\)"):
            call()


def test_a_span_outside_its_storage_never_reaches_the_driver(card):
    storage = card._backend.allocate(16)
    with pytest.raises(gust.DeviceError, match="do not lie in live storage"):
        card._backend.clear(storage, 8, 16)
    card._backend.release(storage)
    with pytest.raises(gust.DeviceError, match="do not lie in live storage"):
        card._backend.clear(storage, 0, 4)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_told_to_spawn(card, driver):
    x = GpuVec.zeros(4, i32)

    def child():
        driver.calls.clear()
        for call in x.to_numpy, lambda: gust.open_device(card.backend):
            with pytest.raises(gust.DeviceError, match="spawn"):
                call()
        os._exit(len(driver.calls))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode == 0 and x.to_numpy().tolist() == [0] * 4


def test_a_launch_that_races_with_closing_finds_its_memory(card):
    @gust.kernel
    def increment(id: gust.SV_DispatchThreadID, values: gust.RWStructuredBuffer[gust.i32]) -> None:
        values[id.x] += 1

    call = increment.call(4, values := gust.GpuVec.zeros(4, gust.i32))
    launch, storage, backend = call._plan.launch, values._storage, card._backend
    close, block = backend.close, call._plan.program.pack(4, 1, 1)

    def launch_and_close():
        backend.synchronize()
        launch((4, 1, 1), (storage,), (16,), block)
        close()

    backend.close = launch_and_close
    card.close()
    assert card._ended  # The `simulate` fixture fails the test if the launch met freed memory.
