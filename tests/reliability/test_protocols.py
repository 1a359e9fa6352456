"""Every protocol between Python threads, under seeded delays: all work runs once, and in the promised order."""

import queue
import random
import time
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.reliability.jitter import PATIENCE, THREADS, jitter, plant, together
from tests.reliability.rig import add

import gust
from gust import GpuPool, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, f16, i32
from gust._devices import worker

ROUNDS = 12


def tags(number, count=ROUNDS):
    return [1000 * number + turn + 1 for turn in range(count)]


def assert_once_and_in_order(log, count=ROUNDS):
    """Sorting by thread alone is stable, so each thread's entries keep the order that they have in the log."""
    expected = [tag for number in range(THREADS) for tag in tags(number, count)]
    assert sorted(log, key=lambda tag: tag // 1000) == expected


@gust.kernel(independent=True)
def note(id: SV_DispatchThreadID, log: RWStructuredBuffer[i32], tag: i32) -> None:
    log[0] += 1
    log[log[0]] = tag


@gust.struct
class Message:
    tag: i32


@gust.struct
class Tally(gust.ring.Context):
    seen: i32 = 0


@gust.ring.kernel(capacity=3)
def relay(ctx: Tally, message: Message) -> Message:
    ctx.seen += 1
    return message


def turns_on_the_cpu(device):
    from gust_cpu import ordering

    cells = np.zeros(4, np.int64)

    def increase(part):
        before = part.copy()
        time.sleep(1e-4)
        part[:] = before + 1

    def watch():
        before = cells.copy()
        time.sleep(1e-4)
        assert_array_equal(cells, before)

    def work(number):
        for turn in range(ROUNDS):
            part = cells[(number + turn) % 3 :][:2]
            ordering.run((part,), (True,), increase, part)
            ordering.run((cells,), (False,), watch)

    together(work)
    assert cells.tolist() == [share * THREADS * ROUNDS // 3 for share in (1, 2, 2, 1)]
    assert not ordering._turns


def tasks_of_a_worker(device):
    detours, log = set(), []
    thread = worker.Worker(detours)

    def run(tag):
        before = log.copy()
        time.sleep(1e-5)
        log[:] = [*before, tag]

    def work(number):
        for tag in tags(number):
            task = thread.put(lambda tag=tag: run(tag))
            if tag % 3:
                (task.wait if tag % 3 == 1 else thread.drain)()
                assert tag in log and task not in detours

    together(work)
    thread.drain()
    thread.close()
    assert_once_and_in_order(log)
    assert not detours


def launches_and_jobs(device):
    log = GpuVec.zeros(1 + THREADS * ROUNDS, i32, device=device)

    def by_graph(tag):
        graph = gust.StagedGraph()
        graph.run(note.call(1, log, tag))
        read = graph.read(log)
        assert tag in (graph.execute() if tag % 2 else graph.submit().wait())[read][1:]

    ways = [
        lambda tag: note.dispatch(1, log, tag),
        lambda tag: note.submit(1, log, tag),
        lambda tag: note.call(1, log, tag).dispatch(),
        lambda tag: gust.Batch([note.call(1, log, tag)]).submit(),
        by_graph,
    ]

    def work(number):
        choose, reads, own = random.Random(number).choice, [], np.zeros(2, np.int32)
        for tag in tags(number):
            choose(ways)(tag)
            if tag % 4 == 0:
                add.submit(2, own, 1)  # It has an array, so on a GPU too it goes to the worker.
                reads.append((tag, log.to_numpy_async()))
        for tag, read in reads:
            assert max(each for each in read.wait()[1:] if each // 1000 == number) == tag
        assert own.tolist() == [len(reads)] * 2

    together(using(device, work))
    assert_once_and_in_order(log.to_numpy()[1:].tolist())


def using(device, work):
    def inside(number):
        with gust.use(device):
            return work(number)

    return inside


def batches_left_open(device):
    """No call asks for the results, so only the background thread can submit them, asleep or not."""
    log, batches = GpuVec.zeros(1 + THREADS * ROUNDS, i32, device=device), device._backend._queue
    for turn in range(ROUNDS):
        together(lambda number, turn=turn: note.dispatch(1, log, tags(number)[turn]))
        deadline = time.monotonic() + batches_left_open.patience
        while batches._pending:
            assert time.monotonic() < deadline, "a batch was never submitted"
            time.sleep(1e-4)
        time.sleep(turn % 4 * 1e-3)
    assert_once_and_in_order(log.to_numpy()[1:].tolist())


batches_left_open.patience = PATIENCE


def transfers(device):
    def work(number):
        for turn in range(2):
            values = np.arange(5000, dtype=np.int32) + tags(number)[turn]
            vec = GpuVec.from_numpy(values, device=device)
            later = vec.to_numpy_async()
            vec.write(-values)
            assert_array_equal(vec.to_numpy(), -values)
            assert_array_equal(later.wait(), values)

    together(work)


def blocks_of_memory(device):
    shared = [GpuVec.empty(8, i32, device=device) for _ in range(ROUNDS)]

    def work(number):
        for turn, tag in enumerate(tags(number)):
            shared[turn].free()
            vec = GpuVec.from_numpy(np.full(8, tag, np.int32), device=device)
            GpuVec.zeros(8, i32, device=device)
            assert vec.to_numpy().tolist() == [tag] * 8
            (vec.free if turn % 2 else device.synchronize)()

    together(work)
    stats = device.stats()
    assert stats["pool_hits"] + stats["pool_misses"] == ROUNDS + 2 * THREADS * ROUNDS
    assert (stats["live_buffers"], stats["idle_buffers"]) == (0, stats["pool_misses"] - stats["pool_evictions"])
    assert stats["idle_bytes"] == 256 * stats["idle_buffers"]


def halves_of_words(device):
    vec = GpuVec.zeros(ROUNDS * THREADS + 1, f16, device=device)

    def work(number):
        for place in range(number, ROUNDS * THREADS, THREADS):
            vec.write(np.float16([1 + place % 1000]), start=place)

    together(work)
    assert_array_equal(vec.to_numpy()[:-1], 1 + np.arange(ROUNDS * THREADS) % 1000)


def arrays_between_devices(device):
    with gust.open_device("twin") as other:

        def work(number):
            log = np.zeros(1 + ROUNDS, np.int32)
            for tag in tags(number):
                with gust.use((device, other)[(tag + number) % 2]):
                    (note.submit if tag % 5 else note.dispatch)(1, log, tag)
            assert gust.asarray(log)[1:].tolist() == tags(number)

        together(work)


def growth_of_a_pool(device):
    pool = GpuPool(i32, device=device)

    def work(number):
        for turn, tag in enumerate(tags(number)):
            if turn % 3 == 0:
                pool.append(tag)
            else:
                pool.extend([tag] if turn % 3 == 1 else GpuVec.from_numpy([tag], device=device))
            seen = (pool.to_numpy, lambda: pool.copy().to_numpy(), lambda: pool.to_numpy_async().wait())
            assert [each for each in seen[(turn + number) % 3]() if each // 1000 == number][-1] == tag

    together(work)
    assert_once_and_in_order(pool.to_numpy().tolist())
    assert pool.count.to_numpy().tolist() == [THREADS * ROUNDS]


@gust.gpu
def successor(x: i32) -> i32:
    return x + 1


def kernels_on_a_moving_pool(device):
    """Each pass adds one to every element. The first element is never removed, so it counts the passes."""
    pool = GpuPool(i32, device=device)
    pool.append(0)
    call, graph = add.call(pool, pool, 1), gust.StagedGraph()
    graph.run(call)
    passes = [
        lambda: add.dispatch(pool, pool, 1),
        lambda: add.dispatch(1, gust.Independent(pool), 1),
        lambda: add.submit(pool, pool, 1),
        lambda: successor.map_gpu(pool, out=pool),
        call.dispatch,
        call.submit,
        gust.Batch([call]).dispatch,
        graph.execute,
        graph.submit,
    ]

    def work(number):
        for turn in range(ROUNDS):
            passes[(number + turn) % len(passes)]()
            pool.extend([0, 0])
            pool.reserve(pool.capacity + 64)
            pool.swap_remove(1)

    together(work)
    values = pool.to_numpy()
    assert (values[0], len(values)) == (THREADS * ROUNDS, 1 + THREADS * ROUNDS)
    assert 0 <= values.min() <= values.max() <= values[0]


def messages_of_actors(device):
    """Senders, pumps and receivers at once, over queues so short that all of them have to wait."""
    first, second = relay.start(device=device), relay.start(device=device)
    link, count, received, deadline = gust.ring.Link(first, second), 6, [], time.monotonic() + PATIENCE / 2
    moved = Counter()

    def work(number):
        if number < THREADS:
            for tag in tags(number, count):
                first.send(Message(tag), timeout=PATIENCE / 2)
            return
        while len(received) < THREADS * count and not first.closed and time.monotonic() < deadline:
            moved[number] += link.pump()
            if number == THREADS:
                try:
                    received.append(int(second.receive(timeout=1e-3)["tag"]))
                except queue.Empty:
                    continue
            else:
                time.sleep(2e-3)

    together(work, THREADS + 2)
    assert_once_and_in_order(received, count)
    assert first.state["seen"] == second.state["seen"] == moved.total() == THREADS * count


def receivers_of_an_actor(device):
    actor = relay.start(device=device)

    def work(number):
        answers = []
        for tag in tags(number, 6):
            actor.send(Message(tag), timeout=5)
            answers.append(int(actor.receive(timeout=5)["tag"]))
        return answers

    answers = [tag for each in together(work) for tag in each]
    assert_once_and_in_order(sorted(answers), 6)
    assert actor.state["seen"] == len(answers)


ANYWHERE = [
    launches_and_jobs,
    blocks_of_memory,
    halves_of_words,
    arrays_between_devices,
    growth_of_a_pool,
    kernels_on_a_moving_pool,
    messages_of_actors,
    receivers_of_an_actor,
]
ON_THE_CPU = [turns_on_the_cpu, tasks_of_a_worker]


def shrink_limits(monkeypatch, kind):
    """So that a few calls reach the code for a full queue, a sleeping thread or a large transfer."""
    monkeypatch.setattr(worker, "MAX_QUEUED", 3)
    if kind == "gpu":
        for name, value in {"BATCH_COMMANDS": 8, "_LEAD": 4, "_IDLE": 2e-3}.items():
            monkeypatch.setattr(f"gust_wgpu._queue.{name}", value)
        for name, value in {"CHUNK_BYTES": 8192, "SMALL_BYTES": 1024}.items():
            monkeypatch.setattr(f"gust_wgpu._transfers.{name}", value)
            monkeypatch.setattr(f"gust_cuda.runtime.transfers.{name}", value)
        for name, value in {"_THREAD_BYTES": 1024, "_THREADS": 4}.items():
            monkeypatch.setattr(f"gust._devices.copier.{name}", value)


def run(scenario, kind, seed):
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink_limits(monkeypatch, kind)
        with jitter(seed), gust.open_device(kind) as own:
            scenario(own)


def name(scenario):
    return scenario.__name__


seeds = pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 4))])


@seeds
@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize("scenario", ANYWHERE, ids=name)
def test_work_runs_once_and_in_order(device, scenario, seed):
    run(scenario, device.kind, seed)


@seeds
@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("scenario", ON_THE_CPU, ids=name)
def test_work_runs_once_and_in_order_on_the_host(device, scenario, seed):
    run(scenario, device.kind, seed)


@seeds
@pytest.mark.only_on("gpu")
@pytest.mark.parametrize(
    "scenario", [pytest.param(batches_left_open, marks=pytest.mark.wgpu), transfers], ids=name
)
def test_work_runs_once_and_in_order_on_a_gpu(device, scenario, seed):
    run(scenario, device.kind, seed)


NO_LOCK = "if True:"
# A scenario, and the function, the text and the replacement of a fault that it must find.
FAULTS = {
    "cpu": [
        (turns_on_the_cpu, "gust_cpu.ordering:_wait_for_earlier", "theirs or mine", "theirs and mine"),
        (tasks_of_a_worker, "gust._devices.worker:Worker.put", "with self._lock:", NO_LOCK),
        (blocks_of_memory, "gust._devices.pool:Pool.acquire", "with self.lock:", NO_LOCK),
        (blocks_of_memory, "gust._data.allocation:Allocation.free", "with self.device._pool.lock:", NO_LOCK),
        (halves_of_words, "gust._data.spans:write", "with span.device._pool.lock:", NO_LOCK),
        (arrays_between_devices, "gust._devices.job:Job._start_on_worker", "task.wait()", "pass"),
        (growth_of_a_pool, "gust._data.gpu_pool:GpuPool._lock", "self._device._pools_lock", "memoryview(b'')"),
        (kernels_on_a_moving_pool, "gust._calls.call:Call._lock", "if self._pools", "if False"),
        (receivers_of_an_actor, "gust.ring._actor:Actor.receive_timed", "    return self", "return self"),
    ],
    "gpu": [
        (launches_and_jobs, "gust._devices.device:Device._drain", "self._worker.drain()", "pass"),
        (batches_left_open, "gust_wgpu._queue:Queue.tend", "return self._pending", "return False"),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        pytest.param(kind, fault, marks=getattr(pytest.mark, kind), id=fault[1].partition(":")[2])
        for kind, faults in FAULTS.items()
        for fault in faults
    ],
)
@pytest.mark.wgpu
def test_a_planted_fault_is_caught(monkeypatch, kind, fault):
    plant(monkeypatch, *fault[1:])
    monkeypatch.setattr(batches_left_open, "patience", 2)
    with pytest.raises((AssertionError, LookupError, AttributeError, ValueError, gust.GustError, queue.Empty)):
        for seed in range(200):
            run(fault[0], kind, seed)
