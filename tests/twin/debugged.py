"""The program that test_tools.py runs under pdb and coverage.py. Those tests find lines by their text."""

import numpy as np

import gust
from gust import Mat2, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f32

GRAVITY = 10.0


@gust.struct
class Particle:
    mass: f32
    velocity: Vec3

    def weight(self) -> f32:
        return self.mass * GRAVITY


@gust.gpu
def slow(v: Vec3, factors: StructuredBuffer[f32]) -> None:
    length = gust.length(v)
    if length > 0.0:
        v.x *= factors[1]


@gust.gpu
def heavy(particle: Particle) -> f32 | None:
    if particle.mass > 5.0:
        return particle.mass


@gust.kernel
def step(id: SV_DispatchThreadID, drag: StructuredBuffer[f32], particles: RWStructuredBuffer[Particle]) -> None:
    particle = particles[id.x]
    turn = Mat2(1.0, 2.0, 3.0, 4.0)
    load = heavy(particle)
    v = particle.velocity + Vec3(1.0, 2.0, 3.0)
    if id.x == 1:
        breakpoint()  # noqa: T100
    x = gust.sqrt(particle.mass) + id.x // 2
    slow(v, drag)
    while x * 0.5 < 2.0:
        x += 3.0
    if x < 0.0:
        x = -x
    elif x > 100.0:
        pass
    else:
        x *= turn[0, 0]
    particles[id.x] = Particle(x, v)


if __name__ == "__main__":
    particles = np.zeros(3, gust.dtype(Particle))
    particles["mass"] = 1, 4, 9
    with gust.use(gust.open_device("twin")):
        step.dispatch(3, np.float32([0.25, 0.5, 0.75]), particles)
    print("masses", particles["mass"].tolist())
