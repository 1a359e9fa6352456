"""Many threads on one device, from its first call to the end of the process."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.reliability.rig import add, alone, finish, start, times

import gust
from gust import GpuVec, i32

# Large enough for a transfer or a dispatch to use helper threads.
LARGE = 600_000


@pytest.mark.slow
@alone
def test_eight_threads_compile_and_dispatch_on_one_device():
    sys.setswitchinterval(1e-5)
    limit, together = sys.getrecursionlimit(), threading.Barrier(8)

    def work(number):
        together.wait()
        own = GpuVec.zeros(100, i32)
        for turn in range(2):
            values = np.arange(LARGE if turn else 4, dtype=np.int32)
            assert_array_equal(times(2 * number + turn).map(values), values * (2 * number + turn))
        for turn in range(50):
            (add.submit if turn % 5 else add.dispatch)(100, own, number)
        return own

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
        shared = GpuVec.zeros(100, i32)
        list(pool.map(lambda k: add.dispatch(100, shared, k), range(400)))
    assert {each.device for each in results} == {gust.default_device()}
    assert [set(each.to_numpy()) for each in results] == [{50 * number} for number in range(8)]
    assert set(shared.to_numpy()) == {sum(range(400))}
    assert sys.getrecursionlimit() == limit


@alone
def test_closing_a_device_under_other_threads_gives_them_our_error():
    sys.setswitchinterval(1e-5)
    warnings.filterwarnings("ignore", "a job failed.*the device is closed")  # It was queued at the last moment.
    kind = gust.default_device().kind

    def work(device, busy):
        with pytest.raises(gust.DeviceError) as caught:
            for turn in range(10**9):
                vec = GpuVec.from_numpy(np.int32([turn]), device=device)
                jobs = [add.submit(1, vec, 1) for _ in range(5)]
                assert vec.to_numpy_async().wait() == turn + len(jobs)
                if turn == 3:
                    busy.release()
        assert turn >= 3, caught.value

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            device, busy = gust.open_device(kind), threading.Semaphore(0)
            threads = [pool.submit(work, device, busy) for _ in range(4)]
            have_started = all(busy.acquire(timeout=60) for _ in threads)
            device.close()
            for each in threads:
                each.result()
            assert have_started


def end_before_the_threads(has_worked):
    def late():
        threading.main_thread().join()
        values = np.zeros(LARGE, np.int32)
        add.submit(LARGE, values, 7).wait()
        print(*set(values.tolist()))

    def endless():
        with suppress(gust.DeviceError):
            while True:
                add.submit(4, np.zeros(4, np.int32), 1).wait()

    if has_worked:
        add.submit(LARGE, np.zeros(LARGE, np.int32), 1)
        threading.Thread(target=endless, daemon=True).start()
    threading.Thread(target=late).start()


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize("has_worked", [True, False])
def test_threads_may_work_after_the_main_one_has_ended(device, has_worked):
    assert finish(start(end_before_the_threads, device.kind, has_worked)) == (0, "7\n", "")
