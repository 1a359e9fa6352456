"""One step of a 2-D material point fluid."""
import numpy as np

import gust
from gust import IVec2, Mat2, Vec2

n, res, dt, stiffness = 600, 32, 2e-4, 400
h = 1 / res
mass = (h * 0.5) ** 2
rng = np.random.default_rng(15)
x0, v0 = rng.uniform(0.3, 0.7, (n, 2)).astype("f4"), rng.normal(size=(n, 2)).astype("f4")
J0 = rng.uniform(0.9, 1.1, n).astype("f4")
x, v = gust.GpuVec.from_numpy(x0, dtype=Vec2), gust.GpuVec.from_numpy(v0, dtype=Vec2)
C, J = gust.GpuVec.zeros(n, dtype=Mat2), gust.GpuVec.from_numpy(J0)
node_v, node_m = gust.GpuVec.zeros((res, res), dtype=Vec2), gust.GpuVec.zeros((res, res), dtype=np.float32)


def stencil(pos):
    corner = IVec2(pos / h - 0.5)
    f = pos / h - corner
    return corner, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]


def substep():
    @gust.par_for(n)
    def _(p):
        corner, f, w = stencil(x[p])
        pressure = -dt * 4 * stiffness * mass * (J[p] - 1) / h**2
        A = Mat2([[pressure, 0], [0, pressure]]) + mass * C[p]
        for a, b in np.ndindex(3, 3):
            step = IVec2(a, b)
            share = w[a].x * w[b].y
            node_v[corner + step] += share * (mass * v[p] + A @ ((step - f) * h))
            node_m[corner + step] += share * mass

    @gust.par_for((res, res))
    def _(i, j):
        if node_m[i, j] > 0:
            node_v[i, j] /= node_m[i, j]
        node_v[i, j].y -= dt * 9.8

    @gust.par_for(n)
    def _(p):
        corner, f, w = stencil(x[p])
        vel, grad = Vec2(0, 0), Mat2([[0, 0], [0, 0]])
        for a, b in np.ndindex(3, 3):
            step = IVec2(a, b)
            share = w[a].x * w[b].y
            vel += share * node_v[corner + step]
            grad += 4 * share * np.outer(node_v[corner + step], (step - f) * h) / h**2
        v[p] = vel
        x[p] += dt * vel
        J[p] *= 1 + dt * grad.trace()
        C[p] = grad


substep()
d = np.indices((res, res)).reshape(2, -1).T[None] - x0[:, None].astype(float) / h
W = np.where(abs(d) < 0.5, 0.75 - d**2, 0.5 * np.maximum(1.5 - abs(d), 0) ** 2).prod(2)
momentum = np.einsum("pg,pgk->gk", W, v0[:, None] - (dt * 4 * stiffness * (J0 - 1) / h)[:, None, None] * d)
gv = momentum / np.maximum(W.sum(0), 1e-30)[:, None] - [0, dt * 9.8]
np.testing.assert_allclose(v.to_numpy(), W @ gv, atol=1e-4)
np.testing.assert_allclose(J.to_numpy(), J0 * (1 + dt * 4 / h * np.einsum("pg,gk,pgk->p", W, gv, d)), atol=1e-4)
