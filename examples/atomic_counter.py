"""Atomics: each invocation that finds a large value claims the next free slot of a list."""

import numpy as np

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32


# `count` is shorter than the extent, so it is declared independent of it.
@gust.kernel(independent=("count",))
def collect(
    id: SV_DispatchThreadID,
    values: StructuredBuffer[f32],
    threshold: f32,
    count: RWStructuredBuffer[i32],
    found: RWStructuredBuffer[i32],
) -> None:
    if values[id.x] > threshold:
        slot = gust.atomic_add(count, 0, 1)
        found[slot] = id.x


def main(n: int = 100_000) -> None:
    values = np.random.default_rng(0).random(n, dtype=np.float32)
    count, found = np.zeros(1, np.int32), np.zeros(n, np.int32)

    collect.dispatch(n, values, 0.75, count, found)

    # Slots are claimed in no particular order.
    np.testing.assert_array_equal(np.sort(found[: count[0]]), np.flatnonzero(values > 0.75))
    print(f"atomic_counter: {count[0]} indices of {n} on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
