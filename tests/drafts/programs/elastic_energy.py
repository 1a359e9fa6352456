"""Neo-Hookean energy of a triangle mesh, and walls that stop its vertices."""
import numpy as np

import gust
from gust import Mat2, Vec2

N, mu, lam, dt = 8, 3.0, 2.0, 1e-2
NF, NV = 2 * N**2, (N + 1)**2
rng = np.random.default_rng(17)
rest = np.indices((N + 1, N + 1)).reshape(2, -1).T / N
moved, speed = (rest + rng.normal(0, 0.01, rest.shape)).astype("f4"), rng.normal(size=(NV, 2)).astype("f4")
pos, vel = gust.GpuVec.from_numpy(moved, dtype=Vec2), gust.GpuVec.from_numpy(speed, dtype=Vec2)
faces = gust.GpuVec.zeros(NF, dtype=gust.IVec3)
Dm_inv = gust.GpuVec.zeros(NF, dtype=Mat2)
energy = np.zeros((), dtype=np.float32)


@gust.par_for((N, N))
def _(i, j):
    k, a = (i * N + j) * 2, i * (N + 1) + j
    faces[k + 0] = [a, a + 1, a + N + 2]
    faces[k + 1] = [a + N + 2, a + N + 1, a]


@gust.par_for(NF)
def _(f):
    a, b, c = [Vec2(k // (N + 1), k % (N + 1)) / N for k in faces[f]]
    Dm_inv[f] = Mat2.from_cols(a - c, b - c).inverse()


@gust.par_for(NF)
def _(f):
    ia, ib, ic = faces[f]
    a, b, c = pos[ia], pos[ib], pos[ic]
    area = abs((a - c).cross(b - c))
    F = Mat2.from_cols(a - c, b - c) @ Dm_inv[f]
    log_J = np.log(F.determinant())
    psi = mu / 2 * ((F.transpose() @ F).trace() - 2)
    psi += lam / 2 * log_J**2 - mu * log_J
    energy[()] += area * psi


@gust.par_for(NV)
def _(i):
    leaving = (pos[i] < 0) & (vel[i] < 0) | (pos[i] > 1) & (vel[i] > 0)
    for axis in range(2):
        if leaving[axis]:
            vel[i][axis] = 0
    pos[i] += dt * vel[i]


t = faces.to_numpy()
Ds, Dm = [(p[t[:, :2]] - p[t[:, 2:]]).transpose(0, 2, 1).astype(float) for p in (moved, rest)]
G = Ds @ np.linalg.inv(Dm)
lj = np.log(np.linalg.det(G))
want = abs(np.linalg.det(Ds)) @ (mu / 2 * ((G**2).sum((1, 2)) - 2) - mu * lj + lam / 2 * lj**2)
np.testing.assert_allclose(energy, want, rtol=1e-3)
stop = (moved < 0) & (speed < 0) | (moved > 1) & (speed > 0)
np.testing.assert_allclose(pos.to_numpy(), moved + dt * np.where(stop, 0, speed), atol=1e-6)
