"""Messages a second through an actor, from sending to receiving, beside its handler in a Python loop."""

import sys
from functools import partial

import numpy as np

import gust
from benchmarks.harness import Check, Contender, Workload, measure
from gust import i64, ring

MESSAGES, BATCH = 1 << 18, 1 << 16


@gust.struct
class Number:
    value: i64


@gust.struct
class Highest(ring.Context):
    value: i64 = 0


def triple(ctx: ring.Context, message: Number) -> Number:
    return Number(3 * message.value)


def highest(ctx: Highest, message: Number) -> Number:
    ctx.value = message.value if message.value < 0 else max(ctx.value, message.value)
    return Number(ctx.value)


def _entries(handler, context, reference, batch, device, scale):
    # A negative first message resets `highest`, so every run has the same answers.
    values = np.arange(int(min(MESSAGES, 512 * batch) * scale)) * 7919 % 1_000_003 - 1
    yield Check(reference(values), rtol=0)
    actor, messages = ring.kernel(capacity=batch)(handler).start(), values.view(gust.dtype(Number))
    responses = np.zeros_like(messages)

    def exchange():
        for start in range(0, len(messages), batch):
            actor.send_many(messages[start : start + batch])
            responses[start : start + batch] = actor.receive_many()

    yield Contender("GUST", exchange, lambda: responses["value"], operations=len(values))
    objects, answers, ctx = list(map(Number, values.tolist())), [], context()

    def loop():
        answers[:] = [handler(ctx, message).value for message in objects]

    yield Contender("Python", loop, lambda: answers, operations=len(values), rival=False)


CASES = {
    "one at a time": (triple, ring.Context, lambda x: 3 * x, 1),
    "stateless, in batches": (triple, ring.Context, lambda x: 3 * x, BATCH),
    "stateful, in batches": (highest, Highest, np.maximum.accumulate, BATCH),
}


def main() -> int:
    device, correct = gust.default_device(), True
    print(f"{device.name}, batches of {BATCH:,}")
    for name, case in CASES.items():
        for timing in measure(Workload(name, device.kind, None, partial(_entries, *case)), device, 1, 5):
            rate = f"{1 / timing.seconds:14,.0f} messages/s" if timing.correct else "WRONG OUTPUT"
            print(f"{name:24}{timing.name:8}{rate}")
            correct &= timing.correct
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())
