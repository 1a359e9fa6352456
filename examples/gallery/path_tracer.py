"""A path tracer: balls of paint, metal and glass on a tiled floor, lit by lamps and the sky."""

import math
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

import click
import numpy as np
import shared

import gust
from gust import GpuVec, RWBuffer2D, StructuredBuffer, SV_DispatchThreadID, Vec3, dot, f32, normalize
from gust.random import Generator

BOUNCES = 32
GLASS_INDEX = 1.5
GAP = 1e-3  # A ray ignores what is nearer than this, which is the surface that it left.


class Finish(IntEnum):
    PAINT = 0
    METAL = 1
    GLASS = 2
    LAMP = 3


@gust.struct
class Material:
    finish: Finish
    colour: Vec3
    roughness: f32 = 0.0


@gust.struct
class Ray:
    origin: Vec3
    direction: Vec3

    def at(self, distance: f32) -> Vec3:
        return self.origin + distance * self.direction


@gust.struct
class Ball:
    centre: Vec3
    radius: f32
    material: Material

    def distance_along(self, ray: Ray) -> f32:
        offset = self.centre - ray.origin
        middle = dot(offset, ray.direction)
        square = self.radius**2 - dot(offset, offset) + middle**2
        if square > 0:
            for distance in (middle - math.sqrt(square), middle + math.sqrt(square)):
                if distance > GAP:
                    return distance
        return math.inf


@gust.struct
class Stage:
    tiles: tuple[Vec3, Vec3]
    horizon: Vec3
    zenith: Vec3


@gust.struct
class Hit:
    point: Vec3
    normal: Vec3
    material: Material


@gust.struct
class Camera:
    eye: Vec3
    target: Vec3
    zoom: f32
    aperture: f32

    def ray(self, x: f32, y: f32, rng: Generator) -> Ray:
        """Through a point of the picture, from a random point of the lens."""
        forward = self.target - self.eye
        right = normalize(gust.cross(forward, Vec3(0, 1, 0)))
        up = normalize(gust.cross(right, forward))
        focus = self.target + (x * right - y * up) * gust.length(forward) / self.zoom
        radius, angle = self.aperture * math.sqrt(rng.uniform()), math.tau * rng.uniform()
        origin = self.eye + radius * (math.cos(angle) * right + math.sin(angle) * up)
        return Ray(origin, normalize(focus - origin))


@gust.gpu
def first_hit(ray: Ray, balls: StructuredBuffer[Ball], stage: Stage) -> Hit | None:
    nearest = -ray.origin.y / ray.direction.y if ray.direction.y < 0 else math.inf
    found: int | None = None
    for index, ball in enumerate(balls):
        if (distance := ball.distance_along(ray)) < nearest:
            nearest, found = distance, index
    if nearest == math.inf:
        return None
    point = ray.at(nearest)
    if found is not None:
        return Hit(point, normalize(point - balls[found].centre), balls[found].material)
    tile = (math.floor(point.x) + math.floor(point.z)) % 2
    return Hit(point, Vec3(0, 1, 0), Material(Finish.PAINT, stage.tiles[tile]))


@gust.gpu
def any_direction(rng: Generator) -> Vec3:
    z, angle = 2 * rng.uniform() - 1, math.tau * rng.uniform()
    radius = math.sqrt(1 - z * z)
    return Vec3(radius * math.cos(angle), radius * math.sin(angle), z)


@gust.gpu
def through_glass(direction: Vec3, normal: Vec3, rng: Generator) -> Vec3:
    """Reflects or refracts, with the odds of Fresnel's equations."""
    entering = dot(direction, normal) < 0
    facing, ratio = (normal, 1 / GLASS_INDEX) if entering else (-normal, GLASS_INDEX)
    cos_in = -dot(direction, facing)
    cos_out = math.sqrt(max(0, 1 - ratio**2 * (1 - cos_in**2)))
    across = (ratio * cos_in - cos_out) / (ratio * cos_in + cos_out)
    along = (cos_in - ratio * cos_out) / (cos_in + ratio * cos_out)
    if rng.uniform() < (across**2 + along**2) / 2:
        return gust.reflect(direction, facing)
    return ratio * direction + (ratio * cos_in - cos_out) * facing


@gust.gpu
def radiance(ray: Ray, balls: StructuredBuffer[Ball], stage: Stage, rng: Generator) -> Vec3:
    """The light that one random path brings back along a ray."""
    tint = Vec3(1)
    for _ in range(BOUNCES):
        hit = first_hit(ray, balls, stage)
        if hit is None:
            return tint * gust.lerp(stage.horizon, stage.zenith, math.sqrt(ray.direction.y))
        tint *= hit.material.colour
        match hit.material.finish:
            case Finish.LAMP:
                return tint
            case Finish.PAINT:
                direction = hit.normal + 0.9999 * any_direction(rng)  # The sum is never zero.
            case Finish.METAL:
                mirrored = gust.reflect(ray.direction, hit.normal)
                direction = mirrored + hit.material.roughness * any_direction(rng)
                if dot(direction, hit.normal) < 0:
                    direction = gust.reflect(direction, hit.normal)
            case Finish.GLASS:
                direction = through_glass(ray.direction, hit.normal, rng)
        ray = Ray(hit.point, normalize(direction))
    return Vec3(0)


@gust.kernel(independent=("balls",))
def expose(
    id: SV_DispatchThreadID,
    film: RWBuffer2D[Vec3],
    camera: Camera,
    balls: StructuredBuffer[Ball],
    stage: Stage,
    sample: int,
) -> None:
    height, width = film.shape
    rng = Generator(seed=1, stream=id.y * width + id.x, step=sample)
    x, y = (id.x + rng.uniform() - width / 2) / width, (id.y + rng.uniform() - height / 2) / width
    film[id.y, id.x] += radiance(camera.ray(x, y, rng), balls, stage, rng)


@gust.gpu
def develop(light: Vec3, samples: int) -> Vec3:
    return (1 - gust.exp(-1.5 * light / samples)) ** (1 / 2.2)


def scene() -> list[Ball]:
    balls = [
        Ball(Vec3(-2.1, 1, -0.4), 1, Material(Finish.PAINT, Vec3(0.75, 0.08, 0.05))),
        Ball(Vec3(0, 1, 0), 1, Material(Finish.GLASS, Vec3(1))),
        Ball(Vec3(2.1, 1, -0.4), 1, Material(Finish.METAL, Vec3(0.95, 0.68, 0.28), 0.03)),
        Ball(Vec3(-9, 11, 4), 4.5, Material(Finish.LAMP, Vec3(9, 7.6, 5.8))),
    ]
    small = [
        Material(Finish.PAINT, Vec3(0.05, 0.3, 0.7)),
        Material(Finish.METAL, Vec3(0.9), 0.0),
        Material(Finish.PAINT, Vec3(0.9, 0.55, 0.05)),
        Material(Finish.GLASS, Vec3(0.55, 0.95, 0.75)),
        Material(Finish.METAL, Vec3(0.9, 0.45, 0.35), 0.3),
        Material(Finish.LAMP, Vec3(3.5, 2.2, 0.8)),
    ]
    for index, angle in enumerate(np.linspace(0, math.tau, 17, endpoint=False)):
        centre = Vec3(3.7 * math.cos(angle), 0.3, 2.5 * math.sin(angle) - 0.2)
        balls.append(Ball(centre, 0.3, small[index % len(small)]))
    return balls


@gust.gpu
def probe(path: int, ray: Ray, balls: StructuredBuffer[Ball], stage: Stage) -> f32:
    rng = Generator(seed=2, stream=path)
    return radiance(ray, balls, stage, rng).x


def check_optics(paths: int = 100_000) -> None:
    """Three scenes whose brightness is known in closed form."""

    def check(what: str, ray: Ray, balls: list[Ball], stage: Stage, expected: float) -> None:
        light = probe.map(np.arange(paths, dtype=np.int32), ray, GpuVec.from_numpy(balls, Ball), stage)
        shared.check(what, abs(light.mean() - expected), 4 * light.std() / math.sqrt(paths) + 1e-3)

    black, white = Vec3(0), Vec3(1)
    bleached = [replace(ball, material=replace(ball.material, colour=white)) for ball in scene()]
    furnace = Stage((white, white), white, white)
    check("a white scene loses no light", Ray(Vec3(0, 1.5, 5), Vec3(0, 0, -1)), bleached, furnace, 1)

    night = Stage((white, white), black, black)
    lamp = Ball(Vec3(3, 4, 0), 2, Material(Finish.LAMP, white))
    down = Ray(Vec3(0, 1, 0), Vec3(0, -1, 0))
    check("a lamp lights the floor by Lambert's law", down, [lamp], night, (2 / 5) ** 2 * 4 / 5)

    lens = Ball(Vec3(0, 2, 0), 1, Material(Finish.GLASS, white))
    once = ((GLASS_INDEX - 1) / (GLASS_INDEX + 1)) ** 2
    day, above = Stage((black, black), white, white), Ray(Vec3(0, 5, 0), Vec3(0, -1, 0))
    check("glass reflects by Fresnel's law", above, [lens], day, 2 * once / (1 + once))


@shared.command
@click.option("--width", default=640, type=shared.POSITIVE)
@click.option("--height", default=360, type=shared.POSITIVE)
@click.option("--samples", default=256, type=shared.POSITIVE, help="Paths through each pixel.")
@shared.out_option("path_tracer.png")
def main(width: int, height: int, samples: int, out: Path) -> None:
    """Renders balls of paint, metal and glass."""
    camera = Camera(eye=Vec3(1.2, 2.6, 9), target=Vec3(0, 0.65, 0.4), zoom=1.05, aperture=0.08)
    stage = Stage((Vec3(0.62), Vec3(0.16, 0.18, 0.22)), Vec3(0.62, 0.5, 0.45), Vec3(0.02, 0.1, 0.35))
    balls = GpuVec.from_numpy(scene(), Ball)
    film = GpuVec.zeros((height, width), Vec3)
    for run in shared.progress(samples, "samples"):
        expose.dispatch((width, height), film, camera, balls, stage, run.start)
    shared.save(shared.to_image(develop.map(film, samples)), out)
    check_optics()


if __name__ == "__main__":
    main()
