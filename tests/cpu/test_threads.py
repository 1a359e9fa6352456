"""The thread pool."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32, u32

N = 1_000_003
posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


@gust.kernel
def count_up(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    out[id.x] += id.x + 1


@gust.kernel(independent=True)
def churn(id: SV_DispatchThreadID, rounds: i32, out: RWStructuredBuffer[u32]) -> None:
    state = u32(id.x + 1)
    for _ in range(rounds):
        state = (state ^ (state >> 7)) * 747796405
    out[id.x % len(out)] = state | 1


def helpers():
    return sum(thread.name.startswith("gust-cpu") for thread in threading.enumerate())


@pytest.fixture
def fresh():
    """A device with three threads, and a function that counts the helpers that it has started."""
    device, before = gust.open_device("cpu", threads=3), helpers()
    with gust.use(device):
        yield lambda: helpers() - before
    device.close()
    assert helpers() == before


def test_each_invocation_runs_once(four_threads):
    out = np.zeros(N, np.int32)
    for _ in range(20):
        count_up.dispatch(N, out)
    assert_array_equal(out, 20 * np.arange(1, N + 1))


def test_a_small_call_stays_on_the_calling_thread(fresh):
    count_up.dispatch(1000, np.zeros(1000, np.int32))
    assert fresh() == 0


def test_a_few_heavy_invocations_spread_out(fresh):
    out = np.zeros(3, np.uint32)
    churn.dispatch(3, 100_000, out)
    assert out.all()
    assert fresh() == 2


@pytest.mark.parametrize("first", [0, N // 4 - 1, 400_000, N - 1])
def test_the_earliest_failure_is_the_one_raised(four_threads, first):
    @gust.kernel
    def check(id: SV_DispatchThreadID, limit: i32, data: StructuredBuffer[i32]) -> None:
        assert data[id.x] < limit

    # After a whole dispatch, helpers start at once, each on a part that may fail before thread 0's does.
    data = np.arange(N, dtype=np.int32)
    for _ in range(5):
        check.dispatch(N, N, data)
        with pytest.raises(gust.KernelError, match=rf"invocation \({first}, 0, 0\)"):
            check.dispatch(N, first, data)


@pytest.mark.parametrize("size", [7, 5_000_000])
def test_reductions_are_exact_across_threads(four_threads, size):
    @gust.kernel(independent=("counts", "least", "total"))
    def tally(
        id: SV_DispatchThreadID,
        keys: StructuredBuffer[i32],
        counts: RWStructuredBuffer[u32],
        least: RWStructuredBuffer[f32],
        total: RWStructuredBuffer[f32],
    ) -> None:
        gust.atomic_add(counts, keys[id.x], 3)
        gust.atomic_sub(counts, keys[id.x], 1)
        gust.atomic_min(least, keys[id.x], f32(-id.x))
        gust.atomic_add(total, 0, 1.0)

    keys = np.arange(N, dtype=np.int32) % 7
    counts, least, total = np.ones(size, np.uint32), np.ones(7, np.float32), np.ones(1, np.float32)
    tally.dispatch(N, keys, counts, least, total)
    assert_array_equal(counts, 1 + 2 * np.bincount(keys, minlength=size))
    assert_array_equal(least, [-np.flatnonzero(keys == key)[-1] for key in range(7)])
    assert total[0] == N + 1


def test_tickets_are_distinct_across_threads(four_threads):
    @gust.kernel(independent=("counter",))
    def draw(id: SV_DispatchThreadID, counter: RWStructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = gust.atomic_add(counter, 0, 1)

    out = np.zeros(N, np.int32)
    draw.dispatch(N, np.zeros(1, np.int32), out)
    assert_array_equal(np.sort(out), np.arange(N))


def test_dispatches_from_several_threads_on_one_buffer_lose_nothing(four_threads):
    shared, own = GpuVec.zeros(N, i32), [GpuVec.zeros(N, i32) for _ in range(3)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda out: count_up.dispatch(N, out), [shared, *own, shared] * 5))
    assert_array_equal(shared.to_numpy(), 10 * np.arange(1, N + 1))
    for out in own:
        assert_array_equal(out.to_numpy(), 5 * np.arange(1, N + 1))


def test_python_runs_while_a_kernel_does(four_threads):
    @gust.kernel(independent=True)
    def answer(id: SV_DispatchThreadID, flags: RWStructuredBuffer[i32]) -> None:
        gust.atomic_store(flags, 0, 1)
        for _ in range(2_000_000_000):
            if gust.atomic_load(flags, 1):
                flags[2] = 1
                return

    flags = np.zeros(3, np.int32)

    def call():
        with gust.use(four_threads):
            answer.dispatch(1, flags)

    thread = threading.Thread(target=call)
    thread.start()
    while thread.is_alive():
        flags[1] = flags[0]
        thread.join(0.001)
    assert flags[2] == 1


@posix
def test_ctrl_c_ends_a_long_dispatch_and_the_pool_goes_on(four_threads):
    out = np.zeros(N, np.uint32)
    churn.dispatch(N, 1, out)
    out.fill(0)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        churn.dispatch(N, 200_000, out)
    assert not out.all()
    churn.dispatch(N, 1, out)
    assert out.all()


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_pool_survives_a_fork(four_threads):
    out = np.zeros(N, np.int32)
    count_up.dispatch(N, out)
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            churn.dispatch(4, 100_000, np.zeros(4, np.uint32))
            count_up.dispatch(N, out)
            os._exit(0 if helpers() == 3 and (out == 2 * np.arange(1, N + 1)).all() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_map_allocates_nothing_beyond_its_output(four_threads):
    @gust.gpu
    def double(x: f32) -> f32:
        return 2 * x

    x = np.ones(N, np.float32)
    double.map(x)
    tracemalloc.start()
    double.map(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes + 20_000


@pytest.mark.parametrize("value", ["0", "-2", "many", "1.5", "100000"])
def test_a_bad_thread_count_is_named(monkeypatch, value):
    monkeypatch.setenv("GUST_CPU_THREADS", value)
    with pytest.raises(gust.DeviceError, match=f"GUST_CPU_THREADS.*{value}"):
        gust.open_device("cpu")


def test_the_variable_sets_the_thread_count(monkeypatch):
    monkeypatch.setenv("GUST_CPU_THREADS", "5")
    assert gust.open_device("cpu").limits["threads"] == 5


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_affinity_sets_the_thread_count(monkeypatch):
    monkeypatch.delenv("GUST_CPU_THREADS", raising=False)
    script = (
        "import os, gust; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "print(gust.open_device('cpu').limits['threads'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"
