"""Walkers on a torus. Each has a random stream of its own, which plain Python can replay."""

import numpy as np

import gust
from gust import IVec2, i32, i64
from gust.random import Generator
from gust.space import torus_delta, wrap_index

SIDE, STEPS = 12, 16


@gust.gpu
def walk(walker: i64, seed: i32) -> IVec2:
    """The shortest way from home to where the walk ends."""
    rng, cell = Generator(seed, walker), IVec2(0)
    for _ in range(STEPS):
        cell = wrap_index(cell + IVec2(rng.integer(-1, 2), rng.integer(-1, 2)), SIDE)
    return torus_delta(IVec2(0), cell, SIDE)


def main(n: int = 20_000, seed: int = 2) -> None:
    ends = walk.map(np.arange(n), seed)

    for walker in range(0, n, max(1, n // 20)):
        rng = Generator(seed, walker)
        steps = np.reshape([rng.integer(-1, 2) for _ in range(2 * STEPS)], (STEPS, 2))
        np.testing.assert_array_equal(ends[walker], (steps.sum(axis=0) + SIDE // 2) % SIDE - SIDE // 2)
    distance = np.hypot(*ends.T).mean()
    print(f"random_walk: {n} walks, {distance:.2f} cells out, on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
