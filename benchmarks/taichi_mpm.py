"""The step of `cpu_mpm` in Taichi, as one kernel on fields, with its loops over nodes written out."""

import taichi as ti

from benchmarks.cpu_mpm import GRAVITY, STEP, STIFFNESS, WALL


def prepare(side, start, speeds):
    count, axes = start.shape
    x, v = (ti.Vector.field(axes, float, count) for _ in range(2))
    affine, volume = ti.Matrix.field(axes, axes, float, count), ti.field(float, count)
    velocity, mass = ti.Vector.field(axes, float, (side,) * axes), ti.field(float, (side,) * axes)
    x.from_numpy(start)
    v.from_numpy(speeds)
    volume.fill(1)
    block = (3,) * axes

    @ti.func
    def surroundings(p):
        base = int(x[p] * side - 0.5)
        f = x[p] * side - base
        return base, f, ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])

    @ti.func
    def weight_of(weights, offset: ti.template()):
        weight = 1.0
        for axis in ti.static(range(axes)):
            weight *= weights[offset[axis], axis]
        return weight

    @ti.kernel
    def step():
        for node in ti.grouped(mass):
            velocity[node], mass[node] = ti.Vector.zero(float, axes), 0
        for p in x:
            base, f, weights = surroundings(p)
            stress = -STEP * 4 * STIFFNESS * (volume[p] - 1) * side**2
            field, speed = stress * ti.Matrix.identity(float, axes) + affine[p], v[p]
            for offset in ti.static(ti.grouped(ti.ndrange(*block))):
                weight = weight_of(weights, offset)
                velocity[base + offset] += weight * (speed + field @ ((offset - f) / side))
                mass[base + offset] += weight
        for node in ti.grouped(mass):
            if mass[node] > 0:
                speed = velocity[node] / mass[node]
                speed.y -= STEP * GRAVITY
                for axis in ti.static(range(axes)):
                    if (node[axis] < WALL and speed[axis] < 0) or (
                        node[axis] > side - WALL and speed[axis] > 0
                    ):
                        speed[axis] = 0
                velocity[node] = speed
        for p in x:
            base, f, weights = surroundings(p)
            speed, field = ti.Vector.zero(float, axes), ti.Matrix.zero(float, axes, axes)
            for offset in ti.static(ti.grouped(ti.ndrange(*block))):
                moving = weight_of(weights, offset) * velocity[base + offset]
                speed += moving
                field += moving.outer_product((offset - f) / side)
            field *= 4 * side**2
            v[p], affine[p] = speed, field
            x[p] += STEP * speed
            volume[p] *= 1 + STEP * field.trace()

    return step, v.to_numpy
