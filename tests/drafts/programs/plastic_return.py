"""Metal plasticity: project each deformation gradient back onto the yield surface."""
from dataclasses import dataclass

import numpy as np

import gust
from gust import Mat3, Vec3


@dataclass
class Material:
    mu: gust.GpuVec[float]
    limit: gust.GpuVec[float]
    hardening: int
    xi: float


@gust.gpu
def project(F: Mat3, model: Material, p: int):
    U, s, Vt = np.linalg.svd(F)
    strain = Vec3(np.log(max(s[0], 0.01)), np.log(max(s[1], 0.01)), np.log(max(s[2], 0.01)))
    mean = (strain[0] + strain[1] + strain[2]) / 3.0
    shear = strain - Vec3(mean, mean, mean)
    size = np.linalg.norm(shear) + 1e-6
    excess = size - model.limit[p] / (2.0 * model.mu[p])
    if excess > 0:
        strain = strain - (excess / size) * shear
        S = Mat3(np.exp(strain[0]), 0.0, 0.0, 0.0, np.exp(strain[1]), 0.0, 0.0, 0.0, np.exp(strain[2]))
        if model.hardening == 1:
            model.limit[p] = model.limit[p] + 2.0 * model.mu[p] * model.xi * excess
        return U @ S @ Vt
    else:
        return F


def update(F: gust.GpuVec[Mat3], stress: gust.GpuVec[Mat3], model: Material):
    @gust.par_for(len(F))
    def _(p):
        Fe = project(F[p], model, p)
        eye = Mat3(1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
        stress[p] = model.mu[p] * (Fe @ Fe.T - eye) + eye * np.log(np.linalg.det(Fe))


rng = np.random.default_rng(35)
F0 = (np.eye(3) + rng.normal(0, 0.1, (200, 3, 3))).astype(np.float32)
mu, limit = rng.uniform(1, 2, 200).astype(np.float32), rng.uniform(0.2, 0.8, 200).astype(np.float32)
model = Material(gust.GpuVec.from_numpy(mu), gust.GpuVec.from_numpy(limit), 1, 0.1)
stress = gust.GpuVec.zeros(200, dtype=Mat3)
update(gust.GpuVec.from_numpy(F0, dtype=Mat3), stress, model)

lam, Q = np.linalg.eigh(F0.astype(float) @ F0.transpose(0, 2, 1))
e = np.log(lam) / 2
dev = e - e.mean(1, keepdims=True)
size = np.linalg.norm(dev, axis=1) + 1e-6
over = np.maximum(size - limit / (2 * mu), 0)
b = np.einsum("pik,pk,pjk->pij", Q, np.exp(2 * (e - (over / size)[:, None] * dev)), Q)
want = mu[:, None, None] * (b - np.eye(3)) + np.eye(3) * e.sum(1)[:, None, None]
np.testing.assert_allclose(stress.to_numpy(), want, atol=2e-4)
np.testing.assert_allclose(model.limit.to_numpy(), limit + 0.2 * mu * over, atol=1e-4)
