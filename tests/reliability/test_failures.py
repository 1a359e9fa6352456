"""What goes wrong raises one of our errors, and what was not at fault goes on working."""

import itertools
import random
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from tests.reliability.rig import add, alone, finish, needs_lavapipe, needs_linux, resident_bytes, start, times

import gust
from gust import GpuVec, i32


def uses_of(vec):
    """Every way to reach a buffer of four, each of which has worked once."""
    call, graph, double = add.call(4, vec, 0), gust.StagedGraph(), times(2)
    graph.run(call)
    graph.read(vec)
    uses = [call.dispatch, graph.execute, vec.to_numpy, lambda: vec.write([1, 2, 3, 4])]
    uses += [lambda: add.dispatch(4, vec, 0), lambda: double.map(vec), lambda: call.submit().wait()]
    uses += [lambda: graph.submit().wait(), lambda: vec.to_numpy_async().wait()]
    for use in uses:
        use()
    return uses


@alone
def test_a_freed_buffer_and_a_closed_device_are_refused_everywhere():
    freed, kept = GpuVec.zeros(4, i32), GpuVec.zeros(4, i32)
    uses, later = uses_of(freed), uses_of(kept)
    freed.free()
    for use in uses:
        with pytest.raises(gust.ArgumentError, match="freed"):
            use()
    assert kept.to_numpy().tolist() == [1, 2, 3, 4]
    kept.device.close()
    for use in later:
        with pytest.raises(gust.DeviceError, match="closed"):
            use()
    assert times(2).map([4]) == 8


def lose_the_device():
    from gust_wgpu._native import lib

    vec = GpuVec.zeros(4, i32)
    uses, backend = uses_of(vec), vec.device._backend
    read = vec.to_numpy_async()
    with backend._lock:
        lib.wgpuDeviceDestroy(backend._connection.device)
    for use in [read.wait, *uses, vec.device.synchronize, lambda: GpuVec.zeros(1 << 20, i32)]:
        with pytest.raises(gust.DeviceLostError):
            use()
    vec.device.close()
    assert times(2).map([4]) == 8


@pytest.mark.gpu
@pytest.mark.wgpu
def test_a_lost_device_is_refused_everywhere_and_the_next_one_works():
    assert finish(start(lose_the_device, "gpu")) == (0, "", "")


def run_out_of_memory():
    """A software adapter's memory is the process's own, so a limit on that fills it at no cost."""
    import resource

    device = gust.default_device()
    host, large, small = np.ones(8 << 20, np.int32), GpuVec.zeros(8 << 20, i32), GpuVec.zeros(4, i32)
    uses_of(small)
    resource.setrlimit(resource.RLIMIT_AS, (resident_bytes(0) + (300 << 20), resource.RLIM_INFINITY))
    held = []
    for count in (8 << 20, 4 << 20):
        with pytest.raises(gust.OutOfMemoryError, match=f"no room for {4 * count:,} more bytes"):
            while True:
                held.append(GpuVec.empty(count, i32))
    if device.kind == "gpu":
        with pytest.raises(gust.OutOfMemoryError, match="staging buffer of 33,554,432 bytes"):
            large.write(host)
    add.dispatch(4, small, 1)
    assert small.to_numpy().tolist() == [2, 3, 4, 5]
    held.clear()
    large.write(host)
    assert large.to_numpy(len(host) - 2).tolist() == [1, 1]


@needs_linux
@pytest.mark.only_on(pytest.param("gpu", marks=needs_lavapipe), "cpu")
def test_a_full_device_keeps_its_buffers_and_works_once_there_is_room(device):
    assert finish(start(run_out_of_memory, device.kind, GUST_ADAPTER="llvmpipe")) == (0, "", "")


def work_until_interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    vec, host = GpuVec.zeros(100_000, i32), np.zeros(100_000, np.int32)
    for turn in itertools.count():
        add.dispatch(100_000, vec, 1)
        add.submit(100_000, host, 1)
        vec.to_numpy_async()
        if turn == 20:
            print("working", flush=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.only_on("gpu", "cpu")
def test_ctrl_c_with_work_in_flight_ends_the_process_as_python_does(device):
    process = start(work_until_interrupted, device.kind)
    assert process.stdout.readline() == "working\n"
    process.send_signal(signal.SIGINT)
    status, _, errors = finish(process)
    assert (status, errors.count("Traceback"), errors.splitlines()[-1]) == (-2, 1, "KeyboardInterrupt"), errors


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.slow
@alone
def test_interrupts_at_any_moment_leave_no_lock_held_and_no_answer_wrong():
    triple, chance = times(3), random.Random(0)

    def work(turn):
        size = (4, 70_000, 600_000)[turn % 3]
        host = np.full(size, turn, np.int32)
        match turn % 4:
            case 0:
                assert (triple.map(host) == 3 * turn).all()
            case 1:
                add.submit(size, host, 1).wait()
                assert (host == turn + 1).all()
            case 2:
                add.submit(size, vec := GpuVec.from_numpy(host), 1)
                assert (vec.to_numpy_async().wait() == turn + 1).all()
            case 3:
                for count in range(1, 2000, 100):
                    GpuVec.empty(count, i32).free()

    for turn in range(12):
        work(turn)
    # Python can only report an interrupt that strikes a finaliser.
    sys.unraisablehook = lambda event: event.exc_type is KeyboardInterrupt or sys.__unraisablehook__(event)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(1500):
        with suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 2e-3))
            for _ in range(20):
                work(chance.randrange(120))
            signal.setitimer(signal.ITIMER_REAL, 0)
    with ThreadPoolExecutor(1) as another_thread:
        list(another_thread.map(work, range(12)))


ODD = [None, True, -1, 0, 3, 2**31, 2**64, 1.5, float("nan"), "", "\0", b"ab", (), (0, 2**40), (2**16,) * 3]
ODD += [[], [[1], [2, 3]], {}, object(), int, gust.f64, np.zeros(4), np.zeros((), "i4"), np.zeros(0, "i4")]
ODD += [np.zeros(8, "i4")[::-2], np.zeros(17, "B")[1:].view("i4"), np.zeros(4, object), np.zeros(4, ">i4")]
ODD += [np.broadcast_to(np.int32(1), 4), np.zeros((2, 2), "i4").T]
# Past any address space: a system that overcommits would grant a map a smaller result, and then fill up.
ODD += [np.broadcast_to(np.int32(1), 2**58)]


@pytest.mark.slow
@alone
def test_no_odd_argument_ends_the_process_or_spoils_the_device():
    warnings.filterwarnings("ignore", ".*GUST-W0901")  # An odd extent is a bad index, of which a card warns.
    vec, double, witness = GpuVec.zeros(4, i32), times(2), GpuVec.from_numpy([5, 6], i32)
    calls = [
        (add.dispatch, 4, vec, 1),
        (lambda n, x: add.dispatch(n, gust.Independent(x), 0), 4, vec),
        (lambda x, out: double.map(x, out=out), np.zeros(4, "i4"), None),
        (GpuVec.zeros, 4, i32),
        (GpuVec.from_numpy, [1], i32),
        (lambda data, at: vec.write(data, start=at), [1], 1),
        (vec.to_numpy, 0, 4),
        (lambda count: add.call(4, vec, 1).indirect(count).dispatch(), GpuVec.zeros(1, i32)),
        (gust.GpuUniform, 1),
        (lambda buffer, data: gust.StagedGraph().write(buffer, data), vec, [1] * 4),
    ]
    for function, *good in calls:
        function(*good)
        for place, odd in itertools.product(range(len(good)), ODD):
            with suppress(gust.GustError, MemoryError):
                function(*good[:place], odd, *good[place + 1 :])
    assert double.map(witness).tolist() == [10, 12]
