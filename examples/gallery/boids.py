"""Flocking in a world whose edges join. A hash grid finds every boid's neighbours."""

import math
from pathlib import Path

import click
import numpy as np
import shared
from shared import Array

import gust
from gust import GpuVec, Vec2, f32
from gust.space import torus_delta
from gust_algo import HashGrid

# Lengths are in the distance that a boid sees.
BOIDS_A_SQUARE = 6
SPEED = 0.12
ALIGNMENT, COHESION, SEPARATION = 0.25, 0.3, 0.45


class Flock:
    def __init__(self, count: int) -> None:
        self.side, rng = max(3, round(math.sqrt(count / BOIDS_A_SQUARE))), np.random.default_rng(0)
        angle = rng.uniform(0, math.tau, count)
        self.positions = GpuVec.from_numpy(rng.uniform(0, self.side, (count, 2)), Vec2)
        self.headings = GpuVec.from_numpy(np.column_stack([np.cos(angle), np.sin(angle)]), Vec2)
        self.grid = HashGrid(self.positions, cell=1, period=self.side)

    def step(self) -> None:
        positions, headings = self.positions, self.headings
        self.positions, self.headings = GpuVec.empty(len(positions), Vec2), GpuVec.empty(len(positions), Vec2)
        self.grid.update(positions)

        @gust.par_for(len(positions))
        def fly(place: int) -> None:
            """Boids are stored anew in the grid's order, which keeps neighbours close in memory."""
            me, steer, company = self.grid.order[place], Vec2(0), 1.0
            for other in self.grid.near(positions[me], 1):
                offset = torus_delta(positions[me], positions[other], self.side)
                square = gust.dot(offset, offset)
                pull = (COHESION - SEPARATION / (square + 0.1)) * offset
                steer += (1 - square) * (ALIGNMENT * headings[other] + pull)
                company += 1 - square
            heading = gust.normalize(headings[me] + steer / company)
            self.positions[place], self.headings[place] = (positions[me] + SPEED * heading) % self.side, heading


def picture(flock: Flock, size: int) -> Array:
    light = GpuVec.zeros((size, size, 3), f32)

    @gust.par_for(len(flock.positions))
    def draw(i: int) -> None:
        """Each boid is a streak, whose hue is its heading."""
        heading = flock.headings[i]
        angle = math.atan2(heading.y, heading.x)
        for behind in range(8):
            x, y = (flock.positions[i] - heading * (behind / 16)) * (size / flock.side)
            for channel in range(3):
                glow = (0.55 + 0.45 * math.cos(angle + channel * math.tau / 3)) ** 2
                light[math.floor(y) % size, math.floor(x) % size, channel] += glow

    total = light.to_numpy()
    colours: Array = np.sqrt(1 - np.exp(-0.4 * total / total.mean()))
    return colours


def check_a_step(flock: Flock) -> None:
    """NumPy steers some of the boids too, comparing each with every other and using no grid."""
    positions, headings = flock.positions.to_numpy().astype(float), flock.headings.to_numpy().astype(float)
    flock.step()
    order, steered, errors = flock.grid.order.to_numpy(), flock.headings.to_numpy(), []
    shared.check("the grid keeps every boid", len(order) - len(np.unique(order)), 0)
    for place in np.linspace(0, len(order) - 1, 50, dtype=int):
        offset = positions - positions[order[place]]
        offset -= flock.side * np.rint(offset / flock.side)
        square = (offset**2).sum(axis=1)
        weight = np.maximum(0, 1 - square)
        steer = weight @ (ALIGNMENT * headings + (COHESION - SEPARATION / (square + 0.1))[:, None] * offset)
        heading = headings[order[place]] + steer / (1 + weight.sum())
        errors.append(heading / np.linalg.norm(heading) - steered[place])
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
    for _ in shared.progress(steps, "steps"):
        flock.step()
    shared.save(shared.to_image(picture(flock, size)), out)
    check_a_step(flock)


if __name__ == "__main__":
    main()
