"""Flocking. A grid, built by a sort and a scan at each step, finds every boid's neighbours."""

import math
from pathlib import Path

import click
import numpy as np
import shared
from shared import Array

import gust
import gust_algo
from gust import GpuVec, RWBuffer3D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32
from gust.space import torus_delta

# Lengths are in the distance that a boid sees, which is also the side of a cell.
BOIDS_A_CELL = 6
SPEED = 0.12
ALIGNMENT, COHESION, SEPARATION = 0.25, 0.3, 0.45


@gust.struct
class Boid:
    position: Vec2
    heading: Vec2


@gust.gpu
def cell_at(column: int, row: int, side: int) -> int:
    return row % side * side + column % side


@gust.kernel(independent=("counts",))
def locate(
    id: SV_DispatchThreadID,
    boids: StructuredBuffer[Boid],
    side: int,
    cells: RWStructuredBuffer[i32],
    counts: RWStructuredBuffer[i32],
) -> None:
    x, y = boids[id.x].position
    cells[id.x] = cell_at(int(x), int(y), side)
    gust.atomic_add(counts, cells[id.x], 1)


@gust.kernel
def clear(id: SV_DispatchThreadID, counts: RWStructuredBuffer[i32]) -> None:
    counts[id.x] = 0


@gust.kernel(independent=("starts",))
def fly(
    id: SV_DispatchThreadID,
    boids: StructuredBuffer[Boid],
    starts: StructuredBuffer[i32],
    side: int,
    moved: RWStructuredBuffer[Boid],
) -> None:
    """`boids` is in order of cell, and those of a cell run from its start to the next cell's."""
    me = boids[id.x]
    steer, company = Vec2(0), 1.0
    for dy in (-1, 0, 1):
        for dx in (-1, 0, 1):
            cell = cell_at(int(me.position.x) + dx, int(me.position.y) + dy, side)
            for index in range(starts[cell], starts[cell + 1]):
                other = boids[index]
                offset = torus_delta(me.position, other.position, side)
                square = gust.dot(offset, offset)
                weight = max(0, 1 - square)
                steer += weight * (
                    ALIGNMENT * other.heading + (COHESION - SEPARATION / (square + 0.1)) * offset
                )
                company += weight
    heading = gust.normalize(me.heading + steer / company)
    moved[id.x] = Boid((me.position + SPEED * heading) % side, heading)


class Flock:
    def __init__(self, count: int) -> None:
        self.side = side = max(3, round(math.sqrt(count / BOIDS_A_CELL)))
        rng, start = np.random.default_rng(0), np.zeros(count, gust.dtype(Boid))
        angle = rng.uniform(0, math.tau, count)
        start["position"] = rng.uniform(0, side, (count, 2))
        start["heading"] = np.column_stack([np.cos(angle), np.sin(angle)])

        self.boids, self.ordered = GpuVec.from_numpy(start, Boid), GpuVec.empty(count, Boid)
        cells = GpuVec.empty(count, i32)
        counts, starts = GpuVec.empty(side**2 + 1, i32), GpuVec.empty(side**2 + 1, i32)
        self.step = gust.StagedGraph()
        self.step.run(clear.call(len(counts), counts))
        self.step.run(locate.call(count, self.boids, side, cells, counts))
        self.step.run(gust_algo.plan(gust_algo.sort_by_key, cells, self.boids, out=(cells, self.ordered)))
        self.step.run(gust_algo.plan(gust_algo.exclusive_scan, counts, out=starts))
        self.step.run(fly.call(count, self.ordered, starts, side, self.boids))


@gust.kernel
def draw(id: SV_DispatchThreadID, boids: StructuredBuffer[Boid], side: int, light: RWBuffer3D[f32]) -> None:
    """Each boid is a streak, whose hue is its heading."""
    boid, size = boids[id.x], len(light)
    angle = math.atan2(boid.heading.y, boid.heading.x)
    for behind in range(8):
        x, y = (boid.position - boid.heading * (behind / 16)) * (size / side)
        for channel in range(3):
            glow = (0.55 + 0.45 * math.cos(angle + channel * math.tau / 3)) ** 2
            gust.atomic_add(light, (math.floor(y) % size, math.floor(x) % size, channel), glow)


def picture(flock: Flock, size: int) -> Array:
    light = GpuVec.zeros((size, size, 3), f32)
    draw.dispatch(len(flock.boids), flock.boids, flock.side, light)
    total = light.to_numpy()
    colours: Array = np.sqrt(1 - np.exp(-0.4 * total / total.mean()))
    return colours


def check_last_step(flock: Flock, before: Array) -> None:
    """NumPy steers some of the boids again, comparing each with every other and using no grid."""
    ordered, after = flock.ordered.to_numpy(), flock.boids.to_numpy()
    lost = np.count_nonzero(np.sort(before.view("V16")) != np.sort(ordered.view("V16")))
    shared.check("the sort keeps every boid", int(lost), 0)

    positions, headings, errors = ordered["position"].astype(float), ordered["heading"].astype(float), []
    for index in np.linspace(0, len(ordered) - 1, 50, dtype=int):
        offset = positions - positions[index]
        offset -= flock.side * np.rint(offset / flock.side)
        square = (offset**2).sum(axis=1)
        weight = np.maximum(0, 1 - square)
        steer = weight @ (ALIGNMENT * headings + (COHESION - SEPARATION / (square + 0.1))[:, None] * offset)
        heading = headings[index] + steer / (1 + weight.sum())
        errors.append(heading / np.linalg.norm(heading) - after["heading"][index])
    shared.check("headings match a search of all pairs", np.abs(errors).max(), 1e-3)


def on_hardware_gpu() -> bool:
    device = gust.default_device()
    return device.kind == "gpu" and device.is_hardware


@shared.command
@click.option("--boids", type=shared.POSITIVE, show_default="1,000,000 on a hardware GPU, or else 60,000")
@click.option("--steps", default=300, type=shared.POSITIVE)
@click.option("--size", default=720, type=shared.POSITIVE, help="The picture's side.")
@shared.out_option("boids.png")
def main(boids: int | None, steps: int, size: int, out: Path) -> None:
    """Lets boids gather into flocks, and draws them."""
    flock = Flock(boids or (1_000_000 if on_hardware_gpu() else 60_000))
    for run in shared.progress(steps, "steps"):
        if run.stop == steps:
            before = flock.boids.to_numpy()
        flock.step.execute()
    shared.save(shared.to_image(picture(flock, size)), out)
    check_last_step(flock, before)


if __name__ == "__main__":
    main()
