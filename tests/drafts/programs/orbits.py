"""Planets around a star, as a class whose methods hold the loops."""
import math

import numpy as np

import gust
from gust import Vec2


class Planets:
    def __init__(self, count, dt):
        self.count = count
        self.dt = dt
        self.pos = gust.GpuVec.zeros(count, dtype=Vec2)
        self.vel = gust.GpuVec.zeros(count, dtype=Vec2)
        self.star = Vec2(0.5, 0.5)

    @staticmethod
    def on_circle(radius, turns):
        angle = turns * 2 * math.pi
        return radius * Vec2(math.cos(angle), math.sin(angle))

    def place(self):
        @gust.par_for(self.count)
        def _(i):
            arm = self.on_circle(0.2 + 0.01 * i, i / self.count)
            self.pos[i] = self.star + arm
            self.vel[i] = [-arm.y, arm.x]
            self.vel[i] *= 1 / arm.norm()**1.5

    def pull(self, p):
        arm = -(p - self.star)
        return arm / arm.norm()**3

    def advance(self):
        @gust.par_for(self.count)
        def _(i):
            self.vel[i] += self.dt * self.pull(self.pos[i])
            self.pos[i] += self.dt * self.vel[i]


system = Planets(16, 0.001)
system.place()
z = (0.2 + 0.01 * np.arange(16)) * np.exp(2j * np.pi * np.arange(16) / 16)
w = 1j * z / abs(z)**1.5
for _ in range(50):
    system.advance()
    w -= 0.001 * z / abs(z)**3
    z += 0.001 * w
np.testing.assert_allclose(system.pos.to_numpy(), np.c_[z.real, z.imag] + 0.5, atol=1e-4)
