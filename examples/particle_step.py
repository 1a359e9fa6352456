"""Nested structs and vectors: particles fall and bounce, and stay on the device between steps."""

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32

STEPS, DT, GRAVITY = 16, 0.125, 8.0


@gust.struct
class Motion:
    position: Vec3
    velocity: Vec3


@gust.struct
class Particle:
    motion: Motion
    bounces: i32


@gust.kernel
def step(id: SV_DispatchThreadID, dt: f32, force: Vec3, particles: RWStructuredBuffer[Particle]) -> None:
    motion = particles[id.x].motion  # A copy.
    motion.velocity += force * dt
    motion.position += motion.velocity * dt
    if motion.position.y < 0:
        motion.position.y = -motion.position.y
        motion.velocity.y *= -0.5
        particles[id.x].bounces += 1
    particles[id.x].motion = motion


def main(n: int = 100_000) -> None:
    # Whole numbers and powers of two keep every step exact, so no bounce hangs on a rounding.
    position, velocity = np.random.default_rng(0).integers(0, 8, (2, n, 3)).astype(np.float64)
    start = np.zeros(n, gust.dtype(Particle))
    start["motion"]["position"], start["motion"]["velocity"] = position, velocity

    particles = GpuVec.from_numpy(start, Particle)
    for _ in range(STEPS):
        step.dispatch(n, DT, Vec3(0, -GRAVITY, 0), particles)
    end = particles.to_numpy()

    bounces = np.zeros(n, np.int32)
    for _ in range(STEPS):
        velocity[:, 1] -= GRAVITY * DT
        position += velocity * DT
        below = position[:, 1] < 0
        position[below, 1] *= -1
        velocity[below, 1] *= -0.5
        bounces += below
    np.testing.assert_allclose(end["motion"]["position"], position, atol=1e-5)
    np.testing.assert_array_equal(end["bounces"], bounces)
    print(f"particle_step: {n} particles on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
