"""The gradient workloads in Warp, with fast maths. It runs a CPU launch on one thread."""

import warp as wp

wp.config.log_level = wp.LOG_ERROR
wp.set_module_options({"fast_math": True})
Floats, Grid, Points = wp.array(dtype=float), wp.array2d(dtype=float), wp.array(dtype=wp.vec3)


@wp.kernel
def ripple(x: Floats, y: Floats, out: Floats):
    i = wp.tid()
    out[i] = wp.sin(x[i] * y[i]) * wp.exp(-x[i] * x[i]) + wp.sqrt(1.0 + y[i] * y[i])


@wp.kernel
def react(u: Grid, out: Grid):
    row, column = wp.tid()
    y, x = row + 1, column + 1
    here = u[y, x]
    around = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
    out[row, column] = here + 0.2 * (around - 4.0 * here) + 0.1 * here * (1.0 - here)


@wp.kernel
def attract(places: Points, masses: Floats, out: Points):
    i = wp.tid()
    own, total = places[i], wp.vec3()
    for other in range(places.shape[0]):
        offset = places[other] - own
        inverse = 1.0 / wp.sqrt(wp.dot(offset, offset) + 0.01)
        total += offset * (masses[other] * inverse * inverse * inverse)
    out[i] = total


@wp.kernel
def splat(centres: wp.array(dtype=wp.vec2), conics: Points, colours: Points, out: wp.array2d(dtype=wp.vec3)):
    row, column = wp.tid()
    pixel, total = wp.vec2(float(column), float(row)) / float(out.shape[0]), wp.vec3()
    for blob in range(centres.shape[0]):
        d, conic = pixel - centres[blob], conics[blob]
        total += colours[blob] * wp.exp(
            -(conic[0] * d[0] * d[0] + conic[1] * d[0] * d[1] + conic[2] * d[1] * d[1])
        )
    out[row, column] = total


def prepare(name, inputs, seed, threads):
    """A function that computes the value and the gradients, and one that fetches those."""
    kernel = {"map": ripple, "stencil": react, "nbody": attract, "splats": splat}[name]
    pairs = zip([*inputs, seed], kernel.adj.args, strict=True)
    *arrays, out = (wp.array(each, arg.type.dtype, device="cpu", requires_grad=True) for each, arg in pairs)
    weights = wp.clone(out, requires_grad=False)

    def run():
        for each in arrays:
            each.grad.zero_()
        with wp.Tape() as tape:
            wp.launch(kernel, out.shape, arrays, [out], device="cpu")
        tape.backward(grads={out: weights})

    return run, lambda: [each.grad.numpy() for each in arrays]
