"""A step of the material point method (Hu and others, 2018) for a weakly compressible fluid, beside Taichi."""

import importlib
import itertools

import numpy as np

import gust
from benchmarks.harness import Check, Contender, peer, workload
from gust import GpuVec

STEP, STIFFNESS, GRAVITY, WALL = 2e-5, 400.0, 9.8, 3


class Fluid:
    def __init__(self, side, x, v):
        count, self.axes = x.shape
        self.side, self.Vec, self.Mat = side, getattr(gust, f"Vec{self.axes}"), getattr(gust, f"Mat{self.axes}")
        self.IVec = getattr(gust, f"IVec{self.axes}")
        self.x, self.v = GpuVec(x, self.Vec), GpuVec(v, self.Vec)
        self.affine, self.volume = GpuVec.zeros(count, self.Mat), GpuVec(np.ones(count, np.float32))
        self.velocity = GpuVec.zeros((side,) * self.axes, self.Vec)
        self.mass = GpuVec.zeros((side,) * self.axes, gust.f32)

    def nodes(self, p):
        """Each node that a particle reaches, its weight, and the way to it."""
        place = self.x[p] * self.side
        base = self.IVec(place - 0.5)
        f = place - self.Vec(base)
        weights = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
        for steps in itertools.product(range(3), repeat=self.axes):
            weight, offset = 1.0, self.IVec(*steps)
            for axis in range(self.axes):
                weight *= weights[offset[axis]][axis]
            yield base + offset, weight, (self.Vec(offset) - f) / self.side

    def step(self):
        self.velocity.fill(self.Vec(0))
        self.mass.fill(0)

        @gust.par_for(len(self.x))
        def scatter(p):
            stress = -STEP * 4 * STIFFNESS * (self.volume[p] - 1) * self.side**2
            affine, v = stress * self.Mat.identity() + self.affine[p], self.v[p]
            for node, weight, way in self.nodes(p):
                self.velocity[node] += weight * (v + affine @ way)
                self.mass[node] += weight

        def settle(node):
            if self.mass[node] > 0:
                v = self.velocity[node] / self.mass[node]
                v.y -= STEP * GRAVITY
                for axis in range(self.axes):
                    if (node[axis] < WALL and v[axis] < 0) or (node[axis] > self.side - WALL and v[axis] > 0):
                        v[axis] = 0
                self.velocity[node] = v

        if self.axes == 2:
            gust.par_for(self.mass.shape)(lambda i, j: settle(self.IVec(i, j)))
        else:
            gust.par_for(self.mass.shape)(lambda i, j, k: settle(self.IVec(i, j, k)))

        @gust.par_for(len(self.x))
        def gather(p):
            v, affine = self.Vec(0), 0 * self.Mat.identity()
            for node, weight, way in self.nodes(p):
                moving = weight * self.velocity[node]
                v += moving
                affine += gust.outer(moving, way)
            affine *= 4 * self.side**2
            self.v[p], self.affine[p] = v, affine
            self.x[p] += STEP * v
            self.volume[p] *= 1 + STEP * gust.trace(affine)


def _first_velocities(side, x, v):
    """After one step from rest volume, away from the walls, they are smoothed and have fallen."""
    base = (x * side - 0.5).astype(int)
    f = x * side - base
    weights, axes = np.stack([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]), x.shape[1]
    reached = [
        (tuple((base + offset).T), weights[offset, :, range(axes)].prod(0)[:, None])
        for offset in itertools.product(range(3), repeat=axes)
    ]
    momentum, mass = np.zeros((*[side] * axes, axes)), np.zeros((*[side] * axes, 1))
    for node, weight in reached:
        np.add.at(momentum, node, weight * v)
        np.add.at(mass, node, weight)
    smoothed = sum(weight * momentum[node] / np.maximum(mass[node], 1e-30) for node, weight in reached)
    return smoothed - STEP * GRAVITY * np.eye(axes)[1]


def _register(name, axes, side, count, calls):
    @workload(f"cpu/{name}", "cpu", 1.2)
    def entries(device, scale):
        x = np.random.default_rng(0).uniform(0.2, 0.6, (max(1, int(count * scale)), axes)).astype(np.float32)
        v = np.sin(20 * x[:, ::-1]) / 10
        yield Check(_first_velocities(side, x, v), atol=1e-5)
        fluid = Fluid(side, x, v)
        yield Contender("GUST", fluid.step, fluid.v.to_numpy, calls=calls)
        if taichi := peer("taichi"):
            importlib.import_module("benchmarks.taichi_kernels").use_threads(device.limits["threads"])
            step, velocities = importlib.import_module("benchmarks.taichi_mpm").prepare(side, x, v)
            yield Contender("Taichi", step, velocities, taichi.sync, calls)


_register("mpm-2d-8192", 2, 128, 8192, 20)
_register("mpm-2d-131072", 2, 512, 131_072, 3)
_register("mpm-3d-65536", 3, 64, 65_536, 3)
