"""Two galaxies pass each other. Every star pulls every other, through tiles in workgroup memory."""

import math
from pathlib import Path

import click
import numpy as np
import shared
from shared import Array

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, Vec4, f32

TILE = 128
SOFTENING = 0.15  # Gravity fades within this distance, so close pairs need no shorter step.
DT = 0.02


@gust.kernel(workgroup_size=TILE)
def kick(id: SV_DispatchThreadID, stars: StructuredBuffer[Vec4], velocities: RWStructuredBuffer[Vec3]) -> None:
    """A star is its position, and its mass as `w`."""
    tile, lane = gust.workgroup_array(Vec4, TILE), gust.local_id().x
    # The last workgroup reaches past the stars, and its spare invocations still help to load tiles.
    here = stars[min(id.x, len(stars) - 1)].xyz
    pull = Vec3(0)
    for start in range(0, len(stars), TILE):
        tile[lane] = stars[start + lane] if start + lane < len(stars) else Vec4(0)
        gust.workgroup_barrier()
        for other in tile:
            offset = other.xyz - here
            pull += offset * (other.w * gust.rsqrt(gust.dot(offset, offset) + SOFTENING**2) ** 3)
        gust.workgroup_barrier()
    if id.x < len(stars):
        velocities[id.x] += pull * DT


@gust.kernel
def drift(id: SV_DispatchThreadID, stars: RWStructuredBuffer[Vec4], velocities: StructuredBuffer[Vec3]) -> None:
    stars[id.x].xyz += velocities[id.x] * (DT / 2)


@gust.gpu
def energy(star: Vec4, velocity: Vec3, stars: StructuredBuffer[Vec4]) -> f32:
    """A star's own, and half of what it shares with each other star."""
    depth = sum(s.w / math.hypot(gust.distance(star.xyz, s.xyz), SOFTENING) for s in stars if s != star)
    return star.w * (gust.dot(velocity, velocity) - depth) / 2


def galaxy(count: int, side: int, tilt: float) -> tuple[Array, Array]:
    """A heavy core, and a light disc in circular orbits."""
    rng = np.random.default_rng(count + side)
    radius, angle = 0.12 + 1.5 * np.sort(rng.beta(1.2, 1.8, count)), rng.uniform(0, math.tau, count)
    mass = np.full(count, 0.08 / count)
    radius[0], mass[0] = 0, 1
    speed = radius * np.sqrt(mass.cumsum() / (radius**2 + SOFTENING**2) ** 1.5)
    plane = np.array([[1, 0, 0], [0, math.cos(tilt), math.sin(tilt)]])
    position = (radius * [np.cos(angle), np.sin(angle)]).T @ plane + side * np.array([-2.5, -1.0, 0])
    velocity = (speed * [-np.sin(angle), np.cos(angle)]).T @ plane + side * np.array([0.44, -0.09, 0])
    return np.column_stack([position, mass]), velocity


def picture(stars: Array, width: int) -> Array:
    height, colours = width * 9 // 16, np.array([[1.0, 0.5, 0.2], [0.25, 0.55, 1.0]])
    edges = np.linspace(-3.375, 3.375, height + 1), np.linspace(-6, 6, width + 1)
    counts = np.dstack([np.histogram2d(half[:, 1], half[:, 0], edges)[0] for half in np.array_split(stars, 2)])
    light = shared.blur(counts, 0.6) + shared.blur(counts, width / 150)
    glow: Array = 1 - np.exp(-(light @ colours) * (0.02 * width**2 / len(stars)))
    return glow**0.7


@shared.command
@click.option("--stars", "count", default=12_288, type=click.IntRange(min=2))
@click.option("--steps", default=380, type=shared.POSITIVE)
@click.option("--width", default=800, type=click.IntRange(min=16), help="The picture's width.")
@shared.out_option("nbody.png")
def main(count: int, steps: int, width: int, out: Path) -> None:
    """Draws the tails that two galaxies pull from each other."""
    galaxies = galaxy((count + 1) // 2, 1, tilt=0.2), galaxy(count // 2, -1, tilt=0.8)
    start, moving = (np.concatenate(parts) for parts in zip(*galaxies, strict=True))
    stars, velocities = GpuVec.from_numpy(start, Vec4), GpuVec.from_numpy(moving, Vec3)
    before = energy.map(stars, velocities, stars).sum(dtype=float)

    half = drift.call(count, stars, velocities)
    leapfrog = gust.Batch([half, kick.call(count, stars, velocities), half])
    for _ in shared.progress(steps, "steps"):
        leapfrog.dispatch()
    end = stars.to_numpy().astype(float)
    shared.save(shared.to_image(picture(end, width)), out)

    after = energy.map(stars, velocities, stars).sum(dtype=float)
    shared.check("energy is conserved", abs(after - before), 1e-3)
    shared.check("momentum is conserved", abs(start[:, 3] @ (velocities.to_numpy() - moving)).max(), 1e-4)

    velocities.fill(Vec3(0))
    kick.dispatch(count, stars, velocities)
    some = np.linspace(0, count - 1, 32, dtype=int)
    offsets = end[:, :3] - end[some, None, :3]
    pulls = offsets * (end[:, 3] / ((offsets**2).sum(axis=2) + SOFTENING**2) ** 1.5)[..., None]
    error = abs(velocities.to_numpy()[some] / DT - pulls.sum(axis=1)).max(axis=1) / abs(pulls).sum(axis=(1, 2))
    shared.check("forces match NumPy's in float64", error.max(), 1e-5 + count * 2.0**-24)


if __name__ == "__main__":
    main()
