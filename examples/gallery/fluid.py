"""A 2D fluid by the lattice Boltzmann method: a jet rolls up into vortices, in a box whose edges join."""

import math
from pathlib import Path
from typing import Literal

import click
import numpy as np
import shared
from shared import Array

import gust
from gust import Buffer2D, Buffer3D, GpuVec, GridPos, RWBuffer2D, RWBuffer3D, SV_DispatchThreadID, Vec2, f32

# Each cell holds nine populations: the fluid that rests, and that moves to each of its neighbours.
MOVES = ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
WEIGHTS = (4 / 9, *[1 / 9] * 4, *[1 / 36] * 4)
SPEED = 0.1  # In cells a step. It must stay well below that of sound, 0.58.
STEPS_A_GRAPH = 100


@gust.gpu
def equilibrium(i: int, density: f32, velocity: Vec2) -> f32:
    along = 3 * gust.dot(Vec2(*MOVES[i]), velocity)
    return WEIGHTS[i] * density * (1 + along + along**2 / 2 - 1.5 * gust.dot(velocity, velocity))


@gust.gpu
def moments(cell: gust.Array[f32, Literal[9]]) -> tuple[f32, Vec2]:
    """The density and the velocity."""
    density = sum(cell)
    momentum = sum((Vec2(*move) * amount for move, amount in zip(MOVES, cell, strict=True)), Vec2(0))
    return density, momentum / density


@gust.kernel
def start(id: SV_DispatchThreadID, velocity: Buffer2D[Vec2], cells: RWBuffer3D[f32]) -> None:
    for i in range(9):
        cells[i, id.y, id.x] = equilibrium(i, 1, velocity[id.y, id.x])


@gust.kernel
def step(id: SV_DispatchThreadID, old: Buffer3D[f32], new: RWBuffer3D[f32], viscosity: f32) -> None:
    """Each population arrives from a neighbour, and relaxes towards equilibrium."""
    _, height, width = old.shape
    cell = [old[i, (id.y - dy) % height, (id.x - dx) % width] for i, (dx, dy) in enumerate(MOVES)]
    density, velocity = moments(cell)
    rate = 1 / (3 * viscosity + 0.5)
    for i, amount in enumerate(cell):
        new[i, id.y, id.x] = amount + rate * (equilibrium(i, density, velocity) - amount)


@gust.kernel
def measure(
    id: SV_DispatchThreadID, cells: Buffer3D[f32], density: RWBuffer2D[f32], velocity: RWBuffer2D[Vec2]
) -> None:
    density[id.y, id.x], velocity[id.y, id.x] = moments([cells[i, id.y, id.x] for i in range(9)])


@gust.stencil(boundary="wrap")
def curl(pos: GridPos, velocity: Buffer2D[Vec2], spin: RWBuffer2D[f32]) -> None:
    across, down = pos.east(velocity) - pos.west(velocity), pos.south(velocity) - pos.north(velocity)
    spin[pos.idx] = (across.y - down.x) / 2


def simulate(flow: Array, viscosity: float, steps: int) -> tuple[Array, Array, Array]:
    """The density, the velocity and the vorticity that a flow comes to."""
    height, width, _ = flow.shape
    grid = (width, height)
    velocity = GpuVec.from_numpy(flow, Vec2)
    density, spin = GpuVec.empty((height, width), f32), GpuVec.empty((height, width), f32)
    cells = [GpuVec.empty((9, height, width), f32) for _ in range(2)]
    start.dispatch(grid, velocity, cells[0])

    def stepping(count: int) -> gust.StagedGraph:
        graph = gust.StagedGraph()
        for i in range(count):
            graph.run(step.call(grid, cells[i % 2], cells[1 - i % 2], viscosity))
        return graph

    whole = stepping(STEPS_A_GRAPH)
    for run in shared.progress(steps, "steps", STEPS_A_GRAPH):
        (whole if len(run) == STEPS_A_GRAPH else stepping(len(run))).execute()

    measure.dispatch(grid, cells[steps % 2], density, velocity)
    curl.dispatch(grid, velocity, spin)
    return density.to_numpy(), velocity.to_numpy(), spin.to_numpy()


def jet(width: int, height: int) -> Array:
    """A band that flows against its surroundings, with a slight ripple."""
    y, x = np.mgrid[:height, :width] + 0.5
    along = SPEED * np.tanh((0.25 - abs(y / height - 0.5)) * 55)
    turn = math.tau * x / width
    ripple = SPEED * (0.06 * np.sin(3 * turn) + 0.012 * np.sin(2 * turn + 1))
    return np.dstack([along, ripple])


def check_viscosity(size: int = 48, viscosity: float = 0.05, steps: int = 400) -> None:
    """The Taylor-Green vortex is an exact solution of the Navier-Stokes equations."""
    k = math.tau / size
    y, x = np.mgrid[:size, :size] * k
    flow = 0.01 * np.dstack([np.cos(x) * np.sin(y), -np.sin(x) * np.cos(y)])
    _, velocity, _ = simulate(flow, viscosity, steps)
    exact = flow * math.exp(-2 * viscosity * k**2 * steps)
    shared.check("a Taylor-Green vortex decays as it should", abs(velocity - exact).max() / exact.max(), 0.02)


@shared.command
@click.option("--width", default=640, type=click.IntRange(min=32))
@click.option("--height", default=360, type=click.IntRange(min=32))
@click.option("--steps", default=3000, type=shared.POSITIVE)
@shared.out_option("fluid.png")
def main(width: int, height: int, steps: int, out: Path) -> None:
    """Simulates a jet, and draws its vorticity."""
    flow = jet(width, height)
    density, velocity, spin = simulate(flow, viscosity=0.004, steps=steps)
    colours = ["#e8ffff", "#35b6e8", "#17458f", "#0b0d17", "#8f1f3a", "#f57d2e", "#fff6d0"]
    shared.save(
        shared.to_image(
            shared.shade(0.5 + 0.5 * np.arcsinh(8 * spin / abs(spin).max()) / np.arcsinh(8), colours)
        ),
        out,
    )

    drift = 1e-6 + 5e-8 * steps  # Each step rounds.
    shared.check("mass is conserved", abs(density.mean(dtype=float) - 1), drift)
    momentum = (density[..., None] * velocity).mean(axis=(0, 1), dtype=float)
    shared.check("momentum is conserved", abs(momentum - flow.mean(axis=(0, 1))).max(), drift)
    check_viscosity()


if __name__ == "__main__":
    main()
