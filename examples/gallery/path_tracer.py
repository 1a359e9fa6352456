"""A path tracer: a golden knot of 100,000 triangles, among balls of paint, metal and glass."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import click
import numpy as np
import shared

import gust
from gust import GpuVec, Vec3, dot, f32, normalize
from gust.random import Generator
from gust_algo import Mesh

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


@dataclass
class Scene:
    balls: GpuVec[Ball]
    mesh: Mesh
    plating: Material
    tiles: tuple[Vec3, Vec3]
    horizon: Vec3
    zenith: Vec3

    def first_hit(self, ray: Ray) -> Hit | None:
        nearest = -ray.origin.y / ray.direction.y if ray.direction.y < 0 else math.inf
        found: int | None = None
        for index, ball in enumerate(self.balls):
            if (distance := ball.distance_along(ray)) < nearest:
                nearest, found = distance, index
        if (hit := self.mesh.raycast(ray.at(GAP), ray.direction, nearest)) is not None:
            return Hit(hit.point, hit.normal, self.plating)
        if nearest == math.inf:
            return None
        point = ray.at(nearest)
        if found is not None:
            return Hit(point, normalize(point - self.balls[found].centre), self.balls[found].material)
        tile = (math.floor(point.x) + math.floor(point.z)) % 2
        return Hit(point, Vec3(0, 1, 0), Material(Finish.PAINT, self.tiles[tile]))


def any_direction(rng: Generator) -> Vec3:
    z, angle = 2 * rng.uniform() - 1, math.tau * rng.uniform()
    radius = math.sqrt(1 - z * z)
    return Vec3(radius * math.cos(angle), radius * math.sin(angle), z)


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


def radiance(ray: Ray, scene: Scene, rng: Generator) -> Vec3:
    """The light that one random path brings back along a ray."""
    tint = Vec3(1)
    for _ in range(BOUNCES):
        hit = scene.first_hit(ray)
        if hit is None:
            return tint * gust.lerp(scene.horizon, scene.zenith, math.sqrt(ray.direction.y))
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


def expose(film: GpuVec[Vec3], camera: Camera, scene: Scene, sample: int) -> None:
    height, width = film.shape

    @gust.par_for(film.shape)
    def _(row: int, column: int) -> None:
        rng = Generator(seed=1, stream=row * width + column, step=sample)
        x, y = (column + rng.uniform() - width / 2) / width, (row + rng.uniform() - height / 2) / width
        film[row, column] += radiance(camera.ray(x, y, rng), scene, rng)


@gust.gpu
def develop(light: Vec3, samples: int) -> Vec3:
    return (1 - gust.exp(-1.5 * light / samples)) ** (1 / 2.2)


def knot(along: int = 1000, around: int = 50) -> Mesh:
    """A fluted tube around a trefoil, with two triangles for each vertex."""
    t, turn = np.linspace(0, math.tau, along, endpoint=False)[:, None], np.arange(around) * math.tau / around
    path = np.dstack([np.sin(t) + 2 * np.sin(2 * t), 2 * np.cos(2 * t) - np.cos(t), -1.3 * np.sin(3 * t)])
    ahead = np.roll(path, -1, 0) - np.roll(path, 1, 0)
    right = np.cross(ahead, [0, 0, -1])
    axes = [axis / np.linalg.norm(axis, axis=2, keepdims=True) for axis in (right, np.cross(ahead, right))]
    tube = (0.6 + 0.06 * np.cos(5 * turn + 18 * t)) * np.exp(1j * turn)
    points = 0.4 * (path + tube.real[..., None] * axes[0] + tube.imag[..., None] * axes[1])
    points[..., 1] -= points[..., 1].min()
    a = np.arange(along * around).reshape(along, around)
    b, c, d = np.roll(a, -1, 1), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 0)
    return Mesh(points.reshape(-1, 3).astype(np.float32), np.dstack([a, b, c, a, c, d]).reshape(-1, 3))


def still_life() -> list[Ball]:
    balls = [
        Ball(Vec3(-2.5, 0.9, -0.5), 0.9, Material(Finish.PAINT, Vec3(0.75, 0.08, 0.05))),
        Ball(Vec3(2.4, 0.9, -0.2), 0.9, Material(Finish.GLASS, Vec3(1))),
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
def probe(path: int, ray: Ray, scene: Scene) -> f32:
    return radiance(ray, scene, Generator(seed=2, stream=path)).x


def check_optics(mesh: Mesh, paths: int = 100_000) -> None:
    """Three scenes whose brightness is known in closed form."""
    black, white, nothing = Vec3(0), Vec3(1), Mesh(np.zeros((0, 3), np.float32), [])

    def check(what: str, ray: Ray, balls: list[Ball], mesh: Mesh, floor: Vec3, sky: Vec3, mean: float) -> None:
        scene = Scene(
            GpuVec.from_numpy(balls, Ball), mesh, Material(Finish.PAINT, white), (floor, floor), sky, sky
        )
        light = probe.map(np.arange(paths, dtype=np.int32), ray, scene)
        shared.check(what, abs(light.mean() - mean), 4 * light.std() / math.sqrt(paths) + 1e-3)

    bleached = [replace(ball, material=replace(ball.material, colour=white)) for ball in still_life()]
    check("a white scene loses no light", Ray(Vec3(0, 2, 5), Vec3(0, 0, -1)), bleached, mesh, white, white, 1)

    lamp, down = Ball(Vec3(3, 4, 0), 2, Material(Finish.LAMP, white)), Ray(Vec3(0, 5, 0), Vec3(0, -1, 0))
    check("a lamp lights the floor by Lambert's law", down, [lamp], nothing, white, black, (2 / 5) ** 2 * 4 / 5)

    lens = Ball(Vec3(0, 2, 0), 1, Material(Finish.GLASS, white))
    once = ((GLASS_INDEX - 1) / (GLASS_INDEX + 1)) ** 2
    check("glass reflects by Fresnel's law", down, [lens], nothing, black, white, 2 * once / (1 + once))


@shared.command
@click.option("--width", default=640, type=shared.POSITIVE)
@click.option("--height", default=360, type=shared.POSITIVE)
@click.option("--samples", default=256, type=shared.POSITIVE, help="Paths through each pixel.")
@shared.out_option("path_tracer.png")
def main(width: int, height: int, samples: int, out: Path) -> None:
    """Renders a knot among balls of paint, metal and glass."""
    camera = Camera(eye=Vec3(1.2, 2.8, 9), target=Vec3(0, 0.85, 0.4), zoom=1.05, aperture=0.06)
    gold, tiles = Material(Finish.METAL, Vec3(0.95, 0.68, 0.28), 0.12), (Vec3(0.62), Vec3(0.16, 0.18, 0.22))
    balls = GpuVec.from_numpy(still_life(), Ball)
    scene = Scene(balls, knot(), gold, tiles, horizon=Vec3(0.62, 0.5, 0.45), zenith=Vec3(0.02, 0.1, 0.35))
    film = GpuVec.zeros((height, width), Vec3)
    for run in shared.progress(samples, "samples"):
        expose(film, camera, scene, run.start)
    shared.save(shared.to_image(develop.map(film, samples)), out)
    check_optics(scene.mesh)


if __name__ == "__main__":
    main()
