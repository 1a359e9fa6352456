"""Processes that share a cache or a folder, that are killed, and that are forked."""

import os
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from tests.reliability.rig import add, alone, finish, needs_fork, start, times

import gust
from gust import GpuVec, i32


def scale(dies_while_writing=False):
    if dies_while_writing:

        def write_half(path, data):
            with path.open("wb") as file:
                file.write(data[: len(data) // 2])
            os._exit(9)

        Path.write_bytes = write_half
    print(*(times(factor).map([7])[0] for factor in range(3)))


def entries(folder):
    return {path: path.stat().st_ino for path in folder.glob("*/*")}


@pytest.mark.slow
@pytest.mark.only_on("cpu")
def test_processes_share_a_cold_cache_in_which_a_writer_was_killed(device, tmp_path):
    assert finish(start(scale, device.kind, True, GUST_CACHE_DIR=tmp_path))[0] == 9
    (draft,) = entries(tmp_path)
    processes = [start(scale, device.kind, GUST_CACHE_DIR=tmp_path) for _ in range(3)]
    assert list(map(finish, processes)) == [(0, "0 7 14\n", "")] * 3
    warm = entries(tmp_path)
    # One list of questions, and for each factor a tree, its IR and its object code.
    assert sorted(path.parent.name for path in warm.keys() - {draft}) == ["cpu"] * 3 + ["trees"] * 7
    assert finish(start(scale, device.kind, GUST_CACHE_DIR=tmp_path)) == (0, "0 7 14\n", "")
    assert entries(tmp_path) == warm


def in_a_child(action):
    """A child that hangs is ended by its alarm."""
    if (child := os.fork()) == 0:
        signal.alarm(30)
        action()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0


@needs_fork
@pytest.mark.gpu
@pytest.mark.wgpu
def test_a_forked_child_is_told_to_spawn_whatever_it_does_with_its_parents_gpu():
    assert finish(start(touch_in_a_child, "gpu")) == (0, "", "")


def touch_in_a_child():
    from gust_wgpu._native import adapters

    adapters._KINDS.clear()  # A software adapter would be allowed to start again.
    device, vec, graph = gust.default_device(), GpuVec.zeros(4, i32), gust.StagedGraph()
    graph.run(call := add.call(4, vec, 1))
    job, read = call.submit(), vec.to_numpy_async()
    actions = [call.dispatch, graph.execute, graph.submit, job.done, job.wait, read.wait, vec.to_numpy]
    actions += [device.synchronize, gust.list_adapters, lambda: gust.open_device("gpu")]
    actions += [lambda: times(2).map([1]), lambda: add.dispatch(4, vec, 1)]

    def touch():
        for action in actions:
            with pytest.raises(gust.DeviceError, match="spawn"):
                action()
        with pytest.warns(RuntimeWarning, match="spawn"), gust.use(gust.open_device()):
            assert times(2).map([4]) == 8

    in_a_child(touch)
    assert vec.to_numpy().tolist() == [1] * 4


@needs_fork
@pytest.mark.slow
@pytest.mark.wgpu
@alone
def test_a_child_can_compile_though_another_thread_was_compiling_at_the_fork():
    from gust._slang import bridge

    on_gpu, stop = gust.default_device().kind == "gpu", threading.Event()

    def compile_one(factor):
        if on_gpu:
            assert bridge.compile_slang("[numthreads(1, 1, 1)] void run() {}", "run").code
        else:
            assert times(factor).map([1]) == factor

    def keep_compiling():
        for factor in range(1000, 10**6):
            compile_one(factor)
            if stop.is_set():
                return

    warnings.simplefilter("ignore", gust.GustWarning)  # It compiles one place again and again.
    compile_one(0)
    (thread := threading.Thread(target=keep_compiling, daemon=True)).start()
    for factor in range(1, 3 if on_gpu else 8):
        in_a_child(lambda factor=factor: compile_one(factor))
    stop.set()
    thread.join()


@needs_fork
@pytest.mark.cpu
def test_a_forked_pool_of_workers_uses_its_parents_cpu_device():
    assert finish(start(map_in_a_pool, "cpu")) == (0, "[1, 2, 3, 4]\n", "")


def add_to_zeros(k):
    values = np.zeros(3_000_000, np.int32)
    add.submit(len(values), values, k).wait()
    return int(values.mean())


def map_in_a_pool():
    import multiprocessing

    add_to_zeros(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(add_to_zeros, range(1, 5)))
