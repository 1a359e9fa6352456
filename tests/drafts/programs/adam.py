"""Adam steps on arrays of vectors and of numbers."""
import math

import numpy as np

import gust
from gust import Vec3


@gust.gpu
def vec3_sqrt(a: Vec3) -> Vec3:
    return Vec3(math.sqrt(a[0]), math.sqrt(a[1]), math.sqrt(a[2]))


def adam(scales, alphas, g_scales, g_alphas, m_scales, m_alphas, v_scales, v_alphas,
         count: int, lr: float, beta1: float, beta2: float, epsilon: float, iteration: int):
    @gust.par_for(len(scales))
    def _(i):
        if i >= count:
            return

        fix1 = 1.0 - pow(beta1, float(iteration + 1))
        fix2 = 1.0 - pow(beta2, float(iteration + 1))

        m_scales[i] = beta1 * m_scales[i] + (1.0 - beta1) * g_scales[i]
        v_scales[i] = beta2 * v_scales[i] + (1.0 - beta2) * (g_scales[i] * g_scales[i])
        move = lr * (m_scales[i] / fix1) / (vec3_sqrt(v_scales[i] / fix2) + Vec3(epsilon, epsilon, epsilon))
        scales[i] = Vec3(
            max(scales[i][0] - move[0], 0.001),
            max(scales[i][1] - move[1], 0.001),
            max(scales[i][2] - move[2], 0.001)
        )

        m_alphas[i] = beta1 * m_alphas[i] + (1.0 - beta1) * g_alphas[i]
        v_alphas[i] = beta2 * v_alphas[i] + (1.0 - beta2) * (g_alphas[i] * g_alphas[i])
        change = lr * (m_alphas[i] / fix1) / (math.sqrt(v_alphas[i] / fix2) + epsilon)
        alphas[i] = max(min(alphas[i] - change, 1.0), 0.0)


def upload(a):
    return gust.GpuVec.from_numpy(a[:, :3], dtype=Vec3), gust.GpuVec.from_numpy(a[:, 3], dtype=float)


rng = np.random.default_rng(39)
X, M, V = rng.random((100, 4)), np.zeros((100, 4)), np.zeros((100, 4))
x, m, v = upload(X), upload(M), upload(V)
for step in range(4):
    G = rng.normal(size=(100, 4))
    adam(*x, *upload(G), *m, *v, 100, 0.05, 0.9, 0.999, 1e-8, step)
    M, V = 0.9 * M + 0.1 * G, 0.999 * V + 0.001 * G * G
    X = X - 0.05 * M / (1 - 0.9 ** (step + 1)) / (np.sqrt(V / (1 - 0.999 ** (step + 1))) + 1e-8)
    X = np.clip(X, [0.001, 0.001, 0.001, 0], [np.inf, np.inf, np.inf, 1])
np.testing.assert_allclose(np.c_[x[0].to_numpy(), x[1].to_numpy()], X, atol=1e-4)
