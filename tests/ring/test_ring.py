"""An actor answers every message once and in order, within bounded queues."""

import itertools
import queue
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuVec, RWStructuredBuffer, i32, i64, ring


@gust.struct
class Number:
    value: i64


@gust.struct
class Echo:
    value: i64
    sequence: i64
    time: i64


@gust.struct
class Sum(ring.Context):
    total: i64 = 0


@ring.kernel(capacity=5, clock=True)
def add(ctx: Sum, message: Number) -> Number:
    assert message.value >= 0, "a negative number"
    ctx.total += message.value
    return Number(ctx.total)


@ring.kernel(capacity=3, clock=True)
def echo(ctx: ring.Context, message: Number) -> Echo:
    return Echo(message.value, ctx.sequence, ctx.time)


def numbers(values):
    return [Number(value) for value in values]


def drain(actor):
    batches = iter(lambda: actor.receive_many()["value"].tolist(), [])
    return list(itertools.chain.from_iterable(batches))


@pytest.mark.parametrize(("kernel", "model"), [(add, itertools.accumulate), (echo, iter)], ids=["add", "echo"])
def test_no_message_is_lost_repeated_or_reordered_as_the_queues_wrap(device, kernel, model):
    random, sent, received = np.random.default_rng(0), [], []
    with kernel.start() as actor:
        for _ in range(60):
            batch = random.integers(0, 2**40, min(random.integers(5), actor.room)).tolist()
            actor.send_many(numbers(batch))
            sent += batch
            if random.random() < 0.3:
                actor.step()
            received += actor.receive_many(random.integers(4))["value"].tolist()
    assert len(sent) > 60
    assert received + drain(actor) == list(model(sent))


def test_a_batch_longer_than_one_dispatch_stays_in_order(device):
    @ring.kernel(capacity=2500)
    def number(ctx: Sum, message: Number) -> Echo:
        ctx.total += message.value
        return Echo(ctx.total, ctx.sequence, ctx.time)

    actor = number.start(Sum(7))
    actor.send_many(np.arange(2500).view(gust.dtype(Number)))
    responses = actor.receive_many()
    assert_array_equal(responses["value"], 7 + np.arange(2500).cumsum())
    assert_array_equal(responses["sequence"], np.arange(2500))
    assert not responses["time"].any()


def test_a_full_actor_refuses_a_whole_batch_until_responses_are_received(device):
    actor = add.start()
    actor.send_many(numbers([1] * 5))
    actor.send_many(numbers([1] * 4))
    with pytest.raises(queue.Full, match="room for 1 messages, not 2"):
        actor.send_many(numbers([100, 100]), timeout=0.01)
    assert actor.receive()["value"] == 1
    actor.send_many(numbers([10, 10]))
    assert drain(actor) == [2, 3, 4, 5, 6, 7, 8, 9, 19, 29]
    with pytest.raises(queue.Empty):
        actor.receive()


def test_closing_answers_what_is_queued_and_frees_the_state(device):
    before = device.stats()["live_buffers"]
    with add.start() as actor:
        for value in range(10):
            actor.send(Number(value))
    assert device.stats()["live_buffers"] <= before
    assert actor.closed
    assert actor.state["total"] == 45
    assert drain(actor) == list(itertools.accumulate(range(10)))
    with pytest.raises(gust.ArgumentError, match="closed"):
        actor.send(Number(1))


def test_a_handler_keeps_large_state_in_a_buffer(device):
    @ring.kernel
    def tally(ctx: ring.Context, message: Number, seen: RWStructuredBuffer[i32]) -> Number:
        seen[i32(message.value)] += 1
        return Number(seen[i32(message.value)])

    seen = GpuVec.zeros(3, i32)
    actor = tally.start(memory=seen)
    actor.send_many(numbers([2, 0, 2, 2, 0]))
    assert drain(actor) == [1, 1, 2, 3, 2]
    assert seen.to_numpy().tolist() == [2, 0, 3]
    with pytest.raises(gust.ArgumentError, match="must be a GpuVec, not None"):
        tally.start()


def test_a_batch_is_matched_to_the_message_by_field_name(device):
    @ring.kernel
    def same(ctx: ring.Context, message: Echo) -> Echo:
        return message

    actor = same.start()
    actor.send_many(np.array([(3, 2, 1)], [("time", "i8"), ("sequence", ">i8"), ("value", "i8")]))
    assert actor.receive().tolist() == (1, 2, 3)


def test_a_failure_stops_the_actor_and_keeps_its_earlier_responses(device):
    actor = add.start()
    actor.send(Number(4))
    actor.step()
    actor.send(Number(-1))
    with pytest.raises(gust.KernelError, match="a negative number"):
        actor.step()
    assert actor.receive()["value"] == 4
    for call in (actor.receive, lambda: actor.send(Number(1)), lambda: actor.state):
        with pytest.raises(gust.DeviceError, match="stopped after answering 1 "):
            call()


def test_threads_wait_for_room_and_for_responses(device):
    def consume():
        values = []
        while len(batch := actor.receive_many(timeout=None)):
            values += batch["value"].tolist()
        return values

    def produce(first):
        for value in range(first, first + 40):
            actor.send(Number(value), timeout=30)

    with ThreadPoolExecutor(3) as threads, echo.start() as actor:
        consumer = threads.submit(consume)
        list(threads.map(produce, (0, 40)))
    assert sorted(consumer.result(), key=lambda value: value // 40) == list(range(80))


def test_the_clock_follows_the_wall_and_causes_and_never_goes_back(device, monkeypatch):
    actor = echo.start()
    for milliseconds, after in ((1000, 0), (1000, 0), (900, 0), (1001, 0), (1002, 5000 << 16), (1003, 0)):
        monkeypatch.setattr(time, "time_ns", lambda now=milliseconds: now * 10**6)
        actor.send(Number(0), after=after)
    responses, times = map(np.concatenate, zip(actor.receive_timed(), actor.receive_timed(), strict=True))
    expected = [(1000, 0), (1000, 1), (1000, 2), (1001, 0), (5000, 1), (5000, 2)]
    assert [divmod(t, 1 << 16) for t in times.tolist()] == expected
    assert_array_equal(responses["time"], times)


def test_a_link_carries_responses_and_times_with_back_pressure(device):
    source, target = add.start(), echo.start(device=gust.open_device("twin"))
    link, future = ring.Link(source, target), 1 << 60
    source.send_many(numbers(range(5)), after=future)
    source.send_many(numbers(range(5, 10)))
    assert [link.pump() for _ in range(3)] == [3, 3, 0]
    source.close()
    responses = []
    while len(batch := target.receive_many()):
        responses += batch.tolist()
        link.pump()
    assert responses == [(total, k, future + k + 2) for k, total in enumerate(itertools.accumulate(range(10)))]


@pytest.mark.only_on("twin")
def test_a_link_to_a_closed_actor_leaves_the_responses_at_their_source(device):
    source, target = add.start(), echo.start()
    source.send(Number(3))
    target.close()
    with pytest.raises(gust.ArgumentError, match="closed"):
        ring.Link(source, target).pump()
    assert drain(source) == [3]


@pytest.mark.only_on("twin")
def test_a_link_counts_what_it_moved_from_a_closed_actor(device):
    @ring.kernel(capacity=2)
    def same(ctx: ring.Context, message: Number) -> Number:
        return message

    source, target = same.start(), add.start()
    for value in range(4):
        source.send(Number(value))
    source.close()
    link = ring.Link(source, target)
    assert [link.pump() for _ in range(3)] == [2, 2, 0]
    assert drain(target) == [0, 1, 3, 6]


def test_handlers_of_the_same_types_are_different_kernels():
    def scaled(gain):
        @ring.kernel
        def scale(ctx: ring.Context, message: Number) -> Number:
            return Number(message.value * gain)

        with gust.use(gust.open_device("twin")):
            actor = scale.start()
        return actor._handler.kernel.call(*actor._arguments(1))._plan.program.interface.fingerprint

    assert scaled(2) == scaled(2) != scaled(3)


def no_context(ctx: Number, message: Number) -> Number:
    return message


def no_response(ctx: ring.Context, message: Number) -> None:
    pass


@pytest.mark.only_on("twin")
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ring.kernel(kernel_to_kernel=True), r"gust\.ring\.Link"),
        (lambda: ring.kernel(capacity=0), "capacity must be from 1"),
        (lambda: ring.kernel(no_context).start(), r"must be `\(ctx, message\) -> response`"),
        (lambda: ring.kernel(no_response).start(), r"must be `\(ctx, message\) -> response`"),
        (lambda: add.start(Number(1)), "state of add must be Sum, not Number"),
        (lambda: add.start(memory=GpuVec.zeros(1, i32)), "takes no memory"),
        (lambda: add.start().send(Number(0.5)), "must be i64, not float"),
        (lambda: add.start().send(Number(0), after=2**63), "after must be a time"),
        (lambda: add.start().send_many(numbers(range(6))), "at most 5 messages"),
        (lambda: ring.Link(echo.start(), add.start()), "answers with Echo, but add takes Number"),
        (lambda: ring.Link(add, echo), "joins two actors"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(device, mistake, message):
    with pytest.raises(gust.ArgumentError, match=message):
        mistake()


@pytest.mark.only_on("gpu", "cpu")
def test_a_device_that_cuts_long_loops_short_loses_no_message_silently(device):
    @ring.kernel
    def churn(ctx: Sum, message: Number) -> Number:
        for _ in range(i32(message.value)):
            ctx.total = (ctx.total * 3 + 1) & 0xFFFF
        return message

    actor = churn.start()
    actor.send_many(numbers([200] * 1024))
    try:
        outcome = drain(actor)
    except gust.KernelError as error:
        outcome = str(error)
    assert outcome == [200] * 1024 or ("llvmpipe" in device.name and "ended a loop early" in outcome)
