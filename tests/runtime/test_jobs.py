"""Jobs, batches and changed calls."""

import asyncio
import gc
import threading
from types import SimpleNamespace
from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.conftest import Remote
from tests.runtime.kernels import add, ramp, require_positive, saxpy, scale

import gust
from gust import ArgumentError, Batch, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32


class Gated(Remote):
    """Its kernels wait until `gate` is set."""

    def __init__(self):
        super().__init__()
        self.gate = threading.Event()

    def compile(self, kernel):
        launch = super().compile(kernel)
        return lambda *arguments: (self.gate.wait(20), launch(*arguments))[1]


@pytest.fixture
def gate():
    backend = Gated()
    with gust.Device(backend) as device, gust.use(device):
        yield backend.gate
        backend.gate.set()


def test_a_job_gives_its_results_to_buffers_and_arrays(device):
    middle, out = GpuVec.zeros(4, f32), np.zeros(4, np.float32)
    first = add.submit(4, GpuVec.from_numpy(ramp(4)), 1.0, middle)
    second = add.submit(4, middle, k=2.0, out=out)
    assert second.wait() is None
    assert first.done() and second.done()
    assert_array_equal(out, ramp(4) + 3)


def test_jobs_and_dispatches_keep_one_order(device):
    data, expected, reads = GpuVec.zeros(2, f32), 0.0, []
    for turn in range(12):
        spare = GpuVec.empty(2, f32)
        (add.submit if turn % 2 else add.dispatch)(2, data, 1.0, spare)
        (add.submit if turn % 3 else add.dispatch)(2, spare, 0.0, data)
        (scale.submit if turn % 4 else scale.dispatch)(2, data, 2.0)
        require_positive.submit(2, data)
        expected = 2 * (expected + 1)
        reads.append((data.to_numpy_async(), expected))
    for job, value in reversed(reads):
        assert job.wait().tolist() == [value, value]


def test_jobs_can_be_gathered(device):
    async def square(value):
        data = GpuVec.from_numpy(np.full(70_000 if value == 3 else 3, value, np.float32))
        await scale.submit(3, gust.Independent(data), float(value))
        return (await data.to_numpy_async())[0]

    async def main():
        return await asyncio.gather(*map(square, range(5)))

    assert asyncio.run(main()) == [0, 1, 4, 9, 16]


@pytest.mark.parametrize("make", [scale.submit, lambda *args: Batch([scale.call(*args)]).submit()])
def test_the_event_loop_runs_while_a_kernel_does(gate, make):
    async def main():
        data = GpuVec.from_numpy([3.0])
        job, read = make(1, data, 2.0), data.to_numpy_async()
        assert not job.done() and not read.done()
        asyncio.get_running_loop().call_later(0.01, gate.set)
        await job
        assert gate.is_set()
        return await read

    assert asyncio.run(main()) == 6


def test_a_device_that_holds_up_a_caller_far_ahead_of_it_does_not_hold_up_submit():
    finished = threading.Event()

    class Queued(Remote):
        ahead = 0

        def blocks(self, launch):
            return False

        def fence(self):
            self.ahead += 1
            assert self.ahead < 32 or finished.wait(5)
            return SimpleNamespace(done=finished.is_set, wait=finished.wait)

    with gust.Device(Queued()) as device:
        data = GpuVec.from_numpy([1.0], device=device)
        jobs = [scale.submit(1, data, 2.0) for _ in range(40)]
        finished.set()
        jobs[-1].wait()
        assert data.to_numpy() == 2.0**40


def test_cancelling_an_await_leaves_the_work_in_order(gate):
    data = GpuVec.from_numpy([1.0])

    async def main():
        jobs = [scale.submit(1, data, by) for by in (2.0, 3.0)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(jobs[1], 0.01)

    asyncio.run(main())
    gate.set()
    assert data.to_numpy() == 6


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda data: scale.dispatch(1, data, 10.0), 50),
        (lambda data: scale.call(1, data, 10.0).dispatch(), 50),
        (lambda data: saxpy.map_gpu(2.0, data, 0.0, out=data), 10),
        (lambda data: data.write([7.0]), 7),
        (lambda data: data.fill(7.0), 7),
        (lambda data: data.copy_from(data.copy()), 5),
    ],
)
def test_other_work_waits_for_a_queued_job(gate, use, expected):
    data, source = GpuVec.zeros(1, f32), GpuVec.from_numpy([4.0])
    gate.set()
    use(data)
    gate.clear()
    add.submit(1, source, 1.0, data)
    threading.Timer(0.02, gate.set).start()
    use(data)
    assert data.to_numpy() == expected


@pytest.mark.parametrize("free", [False, True])
def test_a_queued_job_keeps_its_buffers(gate, free):
    source, out = GpuVec.from_numpy([4.0]), GpuVec.zeros(1, f32)
    add.submit(1, source, 1.0, out)
    threading.Timer(0.02, gate.set).start()
    if free:
        source.free()
    del source
    GpuVec.from_numpy([-1.0])
    assert out.to_numpy() == 5


def test_a_failure_is_raised_by_each_wait_and_spares_later_work(device):
    data = GpuVec.from_numpy([-1.0])
    failed, later = require_positive.submit(1, data), scale.submit(1, data, 2.0)
    for _ in range(2):
        with pytest.raises(gust.KernelError, match="not positive"):
            failed.wait()
    later.wait()
    assert failed.done() and data.to_numpy() == -2


def test_a_failure_that_nothing_waited_for_warns(remote):
    with pytest.warns(RuntimeWarning, match="nothing waited.*not positive"):
        require_positive.submit(1, [-1.0])
        scale.submit(1, ramp(1), 1.0).wait()
        gc.collect()


def test_submit_refuses_at_once(remote):
    with pytest.raises(ArgumentError, match="float64"):
        scale.submit(2, np.ones(2), 1.0)


def test_closing_a_device_finishes_its_jobs(device):
    with gust.open_device(device.kind) as own:
        data = GpuVec.from_numpy([2.0], device=own)
        call = scale.call(1, data, 3.0)
        job, read = call.submit(), data.to_numpy_async()
    assert job.done() and read.wait() == 6
    with pytest.raises(gust.DeviceError, match="closed"):
        call.submit()


def test_a_batch_runs_its_calls_in_order(device):
    a, b = GpuVec.from_numpy(ramp(3)), GpuVec.zeros(3, f32)
    inner = Batch([add.call(3, a, 1.0, b), scale.call(3, b, 2.0)])
    batch = Batch([inner, add.call(3, b, 0.0, a), scale.call(0, ramp(0), 1.0)])
    batch.dispatch()
    batch.submit().wait()
    assert len(batch.calls) == 4 and batch.device is device
    assert_array_equal(a.to_numpy(), 4 * ramp(3) + 6)


def test_a_batch_is_checked_whole_before_any_work(remote):
    kept, freed = GpuVec.from_numpy([1.0]), GpuVec.from_numpy([1.0])
    batch = Batch([scale.call(1, kept, 2.0), scale.call(1, freed, 2.0)])
    freed.free()
    with pytest.raises(ArgumentError, match="freed"):
        batch.dispatch()
    assert kept.to_numpy() == 1


def test_a_batch_takes_calls_of_one_device(remote):
    other = GpuVec.zeros(1, f32, device=gust.open_device("twin"))
    with pytest.raises(ArgumentError, match="different devices"):
        Batch([scale.call(1, ramp(1), 1.0), scale.call(1, other, 1.0)])
    with pytest.raises(ArgumentError, match="expected a Call"):
        Batch([scale])


@gust.kernel(independent=True)
def place(id: SV_DispatchThreadID, first: i32, out: RWStructuredBuffer[Vec3], at: Vec3, flip: bool) -> None:
    out[first] = -at if flip else at


def test_replace_changes_only_what_it_names_and_only_in_the_new_call(device):
    out, other, at = GpuVec.zeros(3, Vec3), GpuVec.zeros(2, Vec3), [4, 5, 6]
    call = place.call(1, 0, out, (1, 2, 3), False)
    moved = call.replace(first=1, at=at)
    at[0] = 99
    Batch([call, moved, moved.replace(first=2, flip=True), moved.replace(out=other)]).dispatch()
    assert out.to_numpy().tolist() == [[1, 2, 3], [4, 5, 6], [-4, -5, -6]]
    assert other.to_numpy().tolist() == [[0, 0, 0], [4, 5, 6]]


T = TypeVar("T", f32, i32)


def test_replace_binds_type_variables_afresh(remote):
    @gust.kernel
    def keep(id: SV_DispatchThreadID, value: T, out: RWStructuredBuffer[f32]) -> None:
        out[0] = value

    out = GpuVec.zeros(1, f32)
    keep.call(1, 1, out).replace(value=0.5).dispatch()
    assert out.to_numpy() == 0.5
