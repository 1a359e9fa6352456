"""The gradient workloads in Taichi, on fields.

Its reverse mode takes a loop only as the whole body of the one outside it, so the sums go to the output.
"""

import taichi as ti

from benchmarks.taichi_kernels import use_threads

Field = ti.template()


@ti.kernel
def ripple(x: Field, y: Field, out: Field):
    for i in range(out.shape[0]):
        out[i] = ti.sin(x[i] * y[i]) * ti.exp(-x[i] * x[i]) + ti.sqrt(1 + y[i] * y[i])


@ti.kernel
def react(u: Field, out: Field):
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            y, x = row + 1, column + 1
            here = u[y, x]
            around = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
            out[row, column] = here + 0.2 * (around - 4 * here) + 0.1 * here * (1 - here)


@ti.kernel
def attract(places: Field, masses: Field, out: Field):
    for i in range(out.shape[0]):
        for other in range(places.shape[0]):
            offset = places[other] - places[i]
            out[i] += offset * (masses[other] * ti.rsqrt(offset.dot(offset) + 0.01) ** 3)


@ti.kernel
def splat(centres: Field, conics: Field, colours: Field, out: Field):
    for row, column in out:
        for blob in range(centres.shape[0]):
            d, conic = ti.Vector([column, row]) / out.shape[0] - centres[blob], conics[blob]
            spread = conic.x * d.x * d.x + conic.y * d.x * d.y + conic.z * d.y * d.y
            out[row, column] += colours[blob] * ti.exp(-spread)


def _field(array):
    is_vectors = array.ndim > 1 and array.shape[-1] <= 3
    if is_vectors:
        field = ti.Vector.field(array.shape[-1], ti.f32, array.shape[:-1], needs_grad=True)
    else:
        field = ti.field(ti.f32, array.shape, needs_grad=True)
    field.from_numpy(array)
    return field


def prepare(name, inputs, seed, threads):
    """A function that computes the value and the gradients, and one that fetches those."""
    use_threads(threads)
    kernel = {"map": ripple, "stencil": react, "nbody": attract, "splats": splat}[name]
    *fields, out, weights = map(_field, [*inputs, seed, seed])

    def run():
        for each in fields:
            each.grad.fill(0)
        if name in ("nbody", "splats"):
            out.fill(0)
        kernel(*fields, out)
        out.grad.copy_from(weights)  # The backward pass clears it.
        kernel.grad(*fields, out)
        ti.sync()

    return run, lambda: [each.grad.to_numpy() for each in fields]
