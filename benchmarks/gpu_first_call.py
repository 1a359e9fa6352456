"""The first call of a new kernel of 50 lines, in a process that has already compiled one."""

import random

import numpy as np

import gust
from benchmarks.harness import Check, Contender, workload
from gust import GpuVec, Vec3, f32

_SOURCE = """
import math
import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f32

@gust.gpu
def pull(offset: Vec3, mass: f32) -> Vec3:
    squared = gust.dot(offset, offset) + 0.01
    return offset * (mass * gust.rsqrt(squared) / squared)

@gust.gpu
def bounce(place: f32, speed: f32) -> tuple[f32, f32]:
    if place < 0.0:
        return -place, -0.9 * speed
    if place > 1.0:
        return 2.0 - place, -0.9 * speed
    return place, speed

@gust.kernel(independent=("centres", "masses"))
def step(
    id: SV_DispatchThreadID,
    dt: f32,
    centres: StructuredBuffer[Vec3],
    masses: StructuredBuffer[f32],
    places: RWStructuredBuffer[Vec3],
    speeds: RWStructuredBuffer[Vec3],
    heat: RWStructuredBuffer[f32],
) -> None:
    place = places[id.x]
    speed = speeds[id.x]
    force = Vec3(0.0, -9.8, 0.0)
    nearest = 1e30
    for k in range(len(centres)):
        offset = centres[k] - place
        force += pull(offset, masses[k])
        nearest = min(nearest, gust.length(offset))
    swirl = math.sin(place.y * {salt})
    force += Vec3(swirl, 0.0, -swirl)
    speed = (speed + force * dt) * math.exp(-0.1 * dt)
    fastest = gust.length(speed)
    if fastest > 10.0:
        speed *= 10.0 / fastest
    place += speed * dt
    x, u = bounce(place.x, speed.x)
    y, v = bounce(place.y, speed.y)
    z, w = bounce(place.z, speed.z)
    places[id.x] = Vec3(x, y, z)
    speeds[id.x] = Vec3(u, v, w)
    heat[id.x] = nearest
"""


@workload("gpu/first-call", "gpu")
def first_call(device, scale):
    host = np.random.default_rng(0).random((1000, 3), np.float32)
    yield Check(np.linalg.norm(host[:, None] - (host[:8] + 1), axis=2).min(1))
    centres, masses = GpuVec.from_numpy(host[:8] + 1, Vec3), GpuVec.zeros(8, f32)
    places, speeds, heat = GpuVec.from_numpy(host, Vec3), GpuVec.zeros(1000, Vec3), GpuVec.zeros(1000, f32)

    def run():
        # A new constant defeats every cache, the driver's too.
        step = gust.from_source(_SOURCE.format(salt=1 + random.random())).step
        step.dispatch(1000, 0.0, centres, masses, places, speeds, heat)

    yield Contender("GUST", run, heat.to_numpy, device.synchronize)
