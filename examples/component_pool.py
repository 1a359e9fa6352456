"""A pool that grows each frame, under one graph in which the device decides how many particles move."""

import numpy as np

import gust
from gust import GpuPool, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32


@gust.struct
class Particle:
    position: Vec2
    velocity: Vec2


@gust.kernel
def choose(
    id: SV_DispatchThreadID, count: StructuredBuffer[i32], budget: i32, active: RWStructuredBuffer[i32]
) -> None:
    active[0] = min(count[0], budget)


@gust.kernel
def integrate(id: SV_DispatchThreadID, particles: RWStructuredBuffer[Particle], dt: f32) -> None:
    particles[id.x].position += particles[id.x].velocity * dt


def main(n: int = 20_000, frames: int = 5, dt: float = 0.25) -> None:
    random, budget = np.random.default_rng(0), 3 * n + 1
    pool, active = GpuPool(Particle), GpuVec.zeros(1, i32)

    # With the pool as its extent, the call follows the pool's length.
    graph = gust.StagedGraph()
    graph.run(choose.call(1, pool.count, budget, active))
    graph.run_indirect(integrate.call(pool, pool, dt), active)

    expected = np.zeros(0, gust.dtype(Particle))
    for frame in range(frames):
        spawned = np.zeros(n, gust.dtype(Particle))
        spawned["velocity"] = random.random((n, 2))
        pool.extend(
            spawned
        )  # When it has to move, the positions that the kernel wrote are copied on the device.
        report = graph.execute().report
        print(f"frame {frame}: {len(pool)} particles, room for {pool.capacity}; {report}")

        expected = np.concatenate([expected, spawned])
        expected["position"][:budget] += expected["velocity"][:budget] * np.float32(dt)

    np.testing.assert_allclose(pool.to_numpy()["position"], expected["position"], rtol=1e-6)
    print(f"component_pool: {len(pool)} particles on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
