"""One body in two shapes: as a compute grid, and as the pixels of a render pass. Both give the same bits."""

import time

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32

ROUNDS, REPEATS = 16, 5


def scramble(
    id: SV_DispatchThreadID, rounds: i32, seeds: StructuredBuffer[u32], out: RWStructuredBuffer[u32]
) -> None:
    x = seeds[id.x]
    for _ in range(rounds):
        x = (x ^ (x >> 15)) * 0x2C1B3C6D
    out[id.x] = x


SHAPES = {"grid": gust.kernel(scramble), "pixel": gust.kernel(shape="pixel")(scramble)}


def main(n: int = 1_000_000) -> None:
    device = gust.default_device()
    expected = np.arange(n, dtype=np.uint32)
    seeds = GpuVec.from_numpy(expected, u32)
    for _ in range(ROUNDS):
        expected = (expected ^ (expected >> 15)) * np.uint32(0x2C1B3C6D)

    for shape, kernel in SHAPES.items():
        out = GpuVec.zeros(n, u32)
        kernel.dispatch(n, ROUNDS, seeds, out)
        np.testing.assert_array_equal(out.to_numpy(), expected)

        start = time.perf_counter()
        for _ in range(REPEATS):
            kernel.dispatch(n, ROUNDS, seeds, out)
        device.synchronize()
        print(f"{shape:>5}: {(time.perf_counter() - start) / REPEATS * 1e6:,.0f} us a dispatch")
    print(f"shape_bench: {n} hashes in both shapes on {device.name} match NumPy")


if __name__ == "__main__":
    main()
