"""Water that the mouse stirs, by smoothed particle hydrodynamics. One source serves a window and a page.

python examples/gallery/water/water.py
gust build examples/gallery/water/water.py --web
python -m http.server --bind 127.0.0.1 --directory examples/gallery/water
"""

import numpy as np

import gust
import gust_algo
from gust import GpuTexture, GpuVec, Vec2

N, REACH, DT, STEPS = 4096, 0.024, 1e-3, 8
GRAVITY, REST, STIFFNESS, REPULSION, VISCOSITY, SPOON = 4.0, 2.5, 60.0, 120.0, 12.0, 0.09

block = np.argwhere(np.ones((64, 64))) + np.random.default_rng(0).uniform(1, 1.1, (N, 2))
x = GpuVec.from_numpy(block * 0.012, Vec2)
v, a, pressure = GpuVec.zeros(N, Vec2), GpuVec.zeros(N, Vec2), GpuVec.zeros(N, Vec2)
grid = gust_algo.HashGrid(x, REACH)


@gust.pipeline
def step(mouse: Vec2, drag: Vec2) -> GpuTexture:
    """Advances a frame, in which the mouse has dragged the water near it so far, and gives its picture."""
    for _ in range(STEPS):
        grid.update(x)

        @gust.par_for(N)
        def press(i: int) -> None:
            density = Vec2(0)  # The second has a sharper kernel, and keeps particles from clumping.
            for j in grid.near(x[i], REACH):
                q = 1 - gust.distance(x[i], x[j]) / REACH
                density += Vec2(q**2, q**3)
            pressure[i] = Vec2(STIFFNESS * max(density.x - REST, -0.2), REPULSION * (density.y - 1))

        @gust.par_for(N)
        def push(i: int) -> None:
            a[i] = Vec2(0, -GRAVITY)
            for j in grid.near(x[i], REACH):
                r = max(gust.distance(x[i], x[j]), 1e-6)
                q = 1 - r / REACH
                a[i] += gust.dot(pressure[i] + pressure[j], Vec2(q, q**2)) / 2 * (x[i] - x[j]) / r
                a[i] += VISCOSITY * q * (v[j] - v[i])

        @gust.par_for(N)
        def move(i: int) -> None:
            v[i] += a[i] * DT
            if gust.distance(x[i], mouse) < SPOON and gust.length(drag) > 0:
                v[i] = gust.lerp(v[i], gust.clamp(drag / (STEPS * DT), Vec2(-4), Vec2(4)), 0.1)
            # The walls are stiff springs.
            v[i] += (gust.clamp(x[i], Vec2(0.01), Vec2(1.49, 0.99)) - x[i]) * (0.05 / DT)
            x[i] += v[i] * DT

    colours = ["#1554c0", "#45b4f0", "white"]
    return gust.view.points(x, v, radius=3.5, bounds=(0, 1.5, 0, 1), size=720, cmap=colours, vmin=0, vmax=2.5)


if __name__ == "__main__":
    window = gust.view.Window("Water")
    for _ in window:
        mouse = window.mouse
        window.show(step(mouse.position, mouse.delta if mouse.left else Vec2(0)))
