"""Pooled device memory."""

import gc
import threading

import pytest
from tests.runtime.kernels import ramp, saxpy

import gust
from gust import GpuVec, f32
from gust._devices import pool


def stats():
    return gust.default_device().stats()


@pytest.mark.parametrize("size", [0, 1, 256, 257, 4097, 10**6, 2**30, 2**30 + 4])
def test_size_class_fits_with_little_waste(size):
    assert pool.size_class(size) % 16 == 0
    assert max(size, 1) <= pool.size_class(size) <= max(size + 256, size * 1.125)


def test_dropped_memory_is_reused_for_a_similar_size(remote):
    for n in (10_000, 10_001, 9_990):
        GpuVec.empty(n, f32)
    assert remote.calls == ["allocate"]


def test_nothing_leaks(device):
    gc.collect()
    before = stats()["live_buffers"]
    for _ in range(3):
        kept = saxpy.map_gpu(2.0, saxpy.map_gpu(1.0, ramp(9), 1.0), ramp(9))
    assert stats()["live_buffers"] == before + 1
    del kept
    assert stats()["live_buffers"] == before


def test_oldest_idle_memory_is_evicted_past_the_cap(remote, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_BYTES", 6144)
    for count in (256, 512, 1024, 4096):
        GpuVec.empty(count, f32).free()
    assert (stats()["idle_bytes"], remote.calls.count("release")) == (6144, 2)


def test_large_scratch_is_kept_only_while_data_of_its_size_lives(remote, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_BYTES", 1024)
    data = GpuVec.empty(1024, f32)
    for _ in range(3):
        GpuVec.empty(2048, f32).free()
    assert (stats()["idle_bytes"], stats()["pool_hits"]) == (8192, 2)
    data.free()
    assert stats()["idle_bytes"] == 0


def test_idle_and_unreachable_memory_is_freed_before_giving_up(remote):
    remote.room = 8192
    cycle = [GpuVec.empty(1024, f32)]
    cycle.append(cycle)
    GpuVec.empty(512, f32)
    del cycle
    whole = GpuVec.empty(2048, f32)
    with pytest.raises(gust.OutOfMemoryError, match="8,192 in live buffers"):
        GpuVec.empty(1, f32)
    whole.free()
    assert len(GpuVec.empty(1, f32)) == 1


def test_failed_transfer_gives_its_memory_back(remote):
    remote.room = 4096
    with pytest.raises(gust.OutOfMemoryError):
        saxpy.map(1.0, ramp(1024), 1.0)
    assert stats()["live_buffers"] == 0


def test_finaliser_never_waits_for_the_pool(remote):
    held = [GpuVec.empty(1, f32)]
    with gust.default_device()._pool.lock:
        thread = threading.Thread(target=held.clear)
        thread.start()
        thread.join(10)
        assert not thread.is_alive()
    assert stats()["live_buffers"] == 0
