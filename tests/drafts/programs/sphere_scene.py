"""A ray caster whose scene is a list of objects with methods."""
import math

import numpy as np

import gust
from gust import Vec3


class Ray:
    def __init__(self, start, heading):
        self.start = start
        self.heading = heading

    def point(self, t):
        return self.start + t * self.heading


class Ball:
    def __init__(self, centre, radius, colour):
        self.centre = centre
        self.radius = radius
        self.colour = colour

    def intersect(self, ray, near=0.001, far=10e8):
        rel = ray.start - self.centre
        b = rel.dot(ray.heading)
        disc = b * b - rel.dot(rel) + self.radius * self.radius
        found, t, normal = False, 0.0, Vec3(0.0, 0.0, 0.0)
        if disc > 0:
            t = -b - math.sqrt(disc)
            found = t >= near and t <= far
        if found:
            normal = (ray.point(t) - self.centre) / self.radius
        return found, t, normal, self.colour


class Scene:
    def __init__(self):
        self.things = []

    def add(self, thing):
        self.things.append(thing)

    def shade(self, ray, far=10e8):
        colour = Vec3(0.0, 0.0, 0.0)
        for k in range(len(self.things)):
            found, t, normal, paint = self.things[k].intersect(ray, far=far)
            if found:
                far = t
                colour = paint * -normal.dot(ray.heading)
        return colour


balls = [((0, 0, 4), 1.0, (1, 0, 0)), ((1, 0.5, 3), 0.5, (0, 1, 0)), ((-1, -1, 6), 2.0, (0.2, 0.3, 1))]
scene, n = Scene(), 48
for centre, radius, colour in balls:
    scene.add(Ball(Vec3(*centre), radius, Vec3(*colour)))
canvas = np.zeros((n, n, 3), dtype=np.float32)


@gust.par_for((n, n))
def _(i, j):
    ray = Ray(Vec3(0.0, 0.0, 0.0), Vec3(i / n - 0.5, j / n - 0.5, 1.0).normalized())
    canvas[i, j] += scene.shade(ray)


D = np.dstack([*(np.indices((n, n)) / n - 0.5), np.ones((n, n))])
D /= np.linalg.norm(D, axis=2, keepdims=True)
c, r, paint = map(np.array, zip(*balls))
root = np.sqrt(np.maximum((D @ c.T)**2 - (c * c).sum(1) + r * r, 0))
first = np.where(root > 0, D @ c.T - root, np.inf).argmin(2)
want = paint[first] * np.take_along_axis(root / r, first[..., None], 2)
np.testing.assert_allclose(canvas, want, atol=5e-3)
