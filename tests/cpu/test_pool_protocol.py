"""The native pool, with more threads than cores and a seeded delay before and after each of its atomics."""

import contextlib
import ctypes
import itertools
import os
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, i32
from gust_cpu import launch, pool

THREADS = min((os.cpu_count() or 1) + 4, 64)
N = 3000
SYNCHRONISES = re.compile(r"load atomic|store atomic|atomicrmw|cmpxchg|call \w+ %(acquire|release)\(")


@gust.kernel
def visit(id: SV_DispatchThreadID, rounds: i32, bad: i32, visits: RWStructuredBuffer[i32]) -> None:
    assert id.x < bad
    for _ in range(rounds):
        visits[id.x] += 1


class Delays:
    """Any point may give up the core. One point, which `choose` picks, also holds threads up for long."""

    def __init__(self):
        self.points, self.reached, self.slow, self.random = 0, set(), None, random.Random(0)
        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self.delay)

    def insert(self, text):
        address, numbers, lines = ctypes.cast(self.callback, ctypes.c_void_p).value, itertools.count(), []
        for line in text.splitlines():
            if SYNCHRONISES.search(line) and not line.startswith(";"):
                before, after = (
                    f"call void inttoptr (i64 {address} to ptr)(i64 {next(numbers)})" for _ in "ab"
                )
                lines += [before, line, after]
            else:
                lines.append(line)
        self.points = next(numbers)
        return "\n".join(lines)

    def choose(self, turn):
        self.slow, self.random = turn % self.points, random.Random(turn)

    def delay(self, point):
        self.reached.add(point)
        draw = self.random.random()
        if point == self.slow and draw < 0.1:
            time.sleep(0.002)
        elif draw > 0.97:
            time.sleep(0)


@pytest.fixture
def delays(monkeypatch):
    """A device whose pool is built with delays. Every dispatch is shared, and helpers soon doze."""
    delays, source = Delays(), pool.source
    monkeypatch.setattr(pool, "source", lambda target: delays.insert(source(target)))
    monkeypatch.setattr(pool, "_POLLS", 3)
    monkeypatch.setattr(launch, "_WORTH_SHARING", -1.0)
    monkeypatch.setattr(launch, "_CHUNKS_A_THREAD", 2)
    # Each gang then uses up the fuel, so chunks pause.
    monkeypatch.setattr("gust_cpu.emit.fuel.FULL", 1)
    delays.device = gust.open_device("cpu", threads=THREADS)
    with gust.use(delays.device):
        visit.dispatch(N, 1, N, np.zeros(N, np.int32))
        yield delays
    delays.device.close()


def check_back_to_back_dispatches(delays, turns):
    for turn in range(turns):
        delays.choose(turn)
        visits = np.zeros(N - turn % 70, np.int32)
        visit.dispatch(len(visits), 1, N, visits)
        assert (visits == 1).all(), "an invocation did not run exactly once"


def test_each_invocation_runs_once(delays):
    check_back_to_back_dispatches(delays, 3 * delays.points)
    # Only the two points around the report of a failure are left.
    assert delays.points - len(delays.reached) == 2


def test_the_check_finds_a_dismissal_that_drops_claimed_chunks(delays, monkeypatch):
    dismiss = pool.Pool.dismiss

    def hasty(self, job):
        job.stop = 0
        dismiss(self, job)

    monkeypatch.setattr(pool.Pool, "dismiss", hasty)
    with pytest.raises(AssertionError, match="exactly once"):
        check_back_to_back_dispatches(delays, 20 * delays.points)


def test_a_failure_is_the_earliest_and_all_before_it_run_once(delays):
    for turn in range(2 * delays.points):
        delays.choose(turn)
        bad, visits = random.Random(turn).randrange(N), np.zeros(N, np.int32)
        with pytest.raises(gust.KernelError, match=rf"invocation \({bad}, 0, 0\)"):
            visit.dispatch(N, 1, bad, visits)
        # A failure ends its whole gang, which has up to 64 invocations.
        assert (visits[: max(bad - 63, 0)] == 1).all()
        assert visits.max() <= 1


def test_callers_on_several_threads_share_the_helpers(delays):
    def call(first):
        visits = np.zeros(N, np.int32)
        with gust.use(delays.device):
            for turn in range(first, first + delays.points):
                delays.choose(turn)
                visit.dispatch(N, 1, N, visits)
        return visits

    with ThreadPoolExecutor(3) as callers:
        assert_array_equal(list(callers.map(call, range(3))), delays.points)


@contextlib.contextmanager
def ctrl_c_at(moment):
    """Interrupts the launcher or the pool at one of the places where Python looks for signals: around calls."""
    moments = itertools.count()

    def watch(frame, event, _):
        caller = frame if event == "c_return" else frame.f_back
        if event in ("call", "return", "c_return") and frame.f_code is not Delays.delay.__code__:
            if caller.f_code.co_filename in (pool.__file__, launch.__file__) and next(moments) == moment:
                raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def test_ctrl_c_at_any_moment_repeats_nothing_and_leaves_the_pool_whole(delays):
    native = delays.device._backend._pool()
    # Python sees no call of a native function, so each gets a wrapper.
    for name in ("work", "_offer", "_gather"):
        setattr(native, name, lambda *arguments, function=getattr(native, name): function(*arguments))
    finished = 0
    for moment in itertools.count():
        delays.choose(moment)
        visits = np.zeros(N, np.int32)
        with contextlib.suppress(KeyboardInterrupt), ctrl_c_at(moment):
            visit.dispatch(N, 1, N, visits)
            finished += 1
        left = visits.copy()
        assert left.max() <= 1
        assert native._owner is None
        assert not any(seat.state in (2, 3) for seat in native._seats), "a helper may still enter the job"
        visit.dispatch(N, 1, N, visits)
        assert_array_equal(visits, left + 1)
        if finished == 5:
            break
    assert moment > 30


@pytest.mark.parametrize("started", [False, True])
def test_ctrl_c_while_a_helper_starts_leaves_one_thread_a_seat(monkeypatch, started):
    start, threads = threading.Thread.start, []

    def interrupted(thread):
        threads.append(thread)
        if started or len(threads) > 1:
            start(thread)
        if len(threads) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    device, visits = gust.open_device("cpu", threads=3), np.zeros(N, np.int32)
    with gust.use(device):
        with pytest.raises(KeyboardInterrupt):
            visit.dispatch(N, 1, N, visits.copy())
        visit.dispatch(N, 1, N, visits)
    device.close()
    assert_array_equal(visits, 1)
    assert [thread.name for thread in threads] == ["gust-cpu-1", "gust-cpu-2"]
    assert not any(thread.is_alive() for thread in threads)


@pytest.mark.parametrize("allowed", [0, 2])
def test_the_pool_carries_on_with_the_threads_that_it_can_start(monkeypatch, allowed):
    start, attempts = threading.Thread.start, []

    def limited(thread):
        attempts.append(thread)
        if len(attempts) > allowed:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    device, visits = gust.open_device("cpu", threads=8), np.zeros(100_000, np.int32)
    with gust.use(device):
        for _ in range(3):
            visit.dispatch(len(visits), 1, len(visits), visits)
    device.close()
    assert_array_equal(visits, 3)
    assert len(attempts) == allowed + 1
    assert not any(thread.is_alive() for thread in attempts)
