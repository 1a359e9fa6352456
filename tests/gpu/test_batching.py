"""Batching is invisible: calls take effect in order, whenever they are submitted."""

import gc
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.slang.modules import module_of

from gust_wgpu import _queue, _transfers

STIR = module_of("out[id.x] = out[id.x] * 3 + args.k;", [("out", True)])
ADD = module_of("out[id.x] += a[id.x] + args.k;", [("a", False), ("out", True)])


def stirred(value, scalars):
    for k in scalars:
        value = (value * 3 + k) % 2**32
    return np.uint32(value).astype(np.int32)


def test_many_dispatches_keep_their_scalars_and_share_submissions(rig):
    stir, out = rig.kernel(STIR), rig.buffer([0])
    before = rig.backend.stats()["submissions"]
    for k in range(1500):
        stir(1, [out], k)
    assert rig.read(out, 1) == stirred(0, range(1500))
    assert rig.backend.stats()["submissions"] - before < 300


def test_blocks_too_large_for_immediates_go_by_uniform_buffer(rig):
    names = [f"k{index}" for index in range(1100)]
    stir = rig.kernel(module_of("out[0] = out[0] * 3 + args.k1099 - args.k0;", [("out", True)], names))
    out, rounds = rig.buffer([0]), 2 * _queue.UNIFORM_BYTES // 4400
    for k in range(rounds):
        stir(1, [out], 5, *[0] * 1098, k + 5)
    assert rig.read(out, 1) == stirred(0, range(rounds))


def test_random_operations_agree_with_numpy(rig):
    random, n = np.random.default_rng(0), 8
    stir, add = rig.kernel(STIR), rig.kernel(ADD, loops=True)
    model = np.zeros((3, n), np.int32)
    storages = [rig.buffer(row) for row in model]
    for operation, k in random.integers(0, (7, 100), (600, 2)).tolist():
        a, b = random.permutation(3)[:2]
        match operation:
            case 0:
                stir(n, [storages[a]], k)
                model[a] = model[a] * 3 + k
            case 1:
                add(n, [storages[a], storages[b]], k)
                model[b] += model[a] + k
            case 2:
                rig.write(storages[a], [k, k], offset=3)
                model[a, 3:5] = k
            case 3:
                rig.backend.clear(storages[a], 4, 8)
                model[a, 1:3] = 0
            case 4:
                rig.backend.copy(storages[a], 8, storages[b], 0, 12)
                model[b, :3] = model[a, 2:5]
            case 5:
                assert_array_equal(rig.read(storages[a], n), model[a])
            case 6:
                rig.backend.release(storages[a])
                storages[a] = rig.buffer(model[a])
    assert_array_equal([rig.read(storage, n) for storage in storages], model)


def test_work_on_released_storage_still_finishes(rig):
    a, out = rig.buffer([5]), rig.buffer([1])
    rig.kernel(ADD)(1, [a, out], 10)
    rig.backend.release(a)
    assert rig.read(out, 1) == 16


def test_large_transfers_go_in_order_through_reused_chunks(fresh, monkeypatch):
    monkeypatch.setattr(_transfers, "CHUNK_BYTES", 2 << 20)
    n = (9 << 20) // 4 + 3
    data = np.random.default_rng(0).integers(0, 1000, n, dtype=np.int32)
    a, out = fresh.buffer(data), fresh.buffer(data)
    fresh.kernel(ADD)(n, [a, out], 1)
    fresh.write(a, data[5:] + 7, offset=5)
    assert_array_equal(fresh.read(out, n - 1, offset=1), 2 * data[1:] + 1)
    assert_array_equal(fresh.read(a, n), np.concatenate([data[:5], data[5:] + 7]))
    assert fresh.backend.stats()["staging_bytes"] <= 8 << 20


def test_heavy_work_on_an_idle_device_is_submitted_at_once(fresh):
    stir, out = fresh.kernel(STIR, loops=True), fresh.buffer([0])
    fresh.backend.synchronize()
    before = fresh.backend.stats()["submissions"]
    stir(1, [out], 1)
    assert fresh.backend.stats()["submissions"] == before + 1


@pytest.mark.parametrize("pause", [0, 0.3], ids=["ticking", "asleep"])
def test_a_batch_left_open_is_submitted_in_the_background(fresh, pause):
    stir, out = fresh.kernel(STIR), fresh.buffer([0])
    fresh.backend.synchronize()
    time.sleep(pause)
    before, deadline = fresh.backend.stats()["submissions"], time.monotonic() + 20
    stir(1, [out], 1)
    while fresh.backend.stats()["submissions"] == before and time.monotonic() < deadline:
        time.sleep(0.002)
    assert fresh.backend.stats()["submissions"] == before + 1


def test_threads_share_a_device(rig):
    def work(seed):
        stir, out = rig.kernel(STIR), rig.buffer([seed])
        for k in range(100):
            stir(1, [out], k)
            if k % 25 == 0:
                assert rig.read(out, 1) == stirred(seed, range(k + 1))
        return rig.read(out, 1)[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [stirred(seed, range(100)) for seed in range(4)]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_interrupts_lose_no_work_that_was_launched(rig):
    add, ones, out = rig.kernel(ADD), rig.buffer([1]), rig.buffer([0])
    add(1, [ones, out], 0)
    launched, interrupts = 1, 100
    gc.collect()  # An interrupt inside another test's finaliser would be swallowed.
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for attempt in range(interrupts):
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 1e-5)
            for _ in range(1000):
                add(1, [ones, out], 0)
                launched += 1
                if launched % 7 == 0:
                    rig.read(out, 1)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            pass
    signal.signal(signal.SIGALRM, previous)
    assert launched <= rig.read(out, 1) <= launched + interrupts
