"""Resample a batch of robot joint trajectories, each to its own length."""
import math

import numpy as np

import gust


def resample(
    source: gust.GpuVec[np.float32],
    target: gust.GpuVec[np.float32],
    lengths: gust.GpuVec[np.int32],
    batch: np.int32,
    knots: np.int32,
    dof: np.int32,
    horizon: np.int32,
):
    @gust.par_for(batch * horizon * dof)
    def _(tid):
        b_idx = int(0)
        t_idx = int(0)
        d_idx = int(0)
        b_idx = tid // (horizon * dof)
        t_idx = (tid - (b_idx * (horizon * dof))) // dof
        d_idx = tid - (b_idx * horizon * dof) - (t_idx * dof)
        if b_idx >= batch or t_idx >= horizon or d_idx >= dof:
            return

        k_idx = int(0)
        blend = float(0)
        per_knot = float(0)
        per_knot = float((float(lengths[b_idx]) / float(knots - 1)))
        k_idx = int(math.ceil(float(t_idx) / per_knot))
        base = b_idx * knots * dof + d_idx

        if t_idx >= (lengths[b_idx]) or k_idx >= knots:
            target[tid] = source[base + (knots - 1) * dof]
            return
        if k_idx == 0:
            k_idx = 1
        blend = (float(t_idx) / per_knot) - float(k_idx - 1)
        target[tid] = blend * source[base + k_idx * dof] + (1.0 - blend) * source[base + (k_idx - 1) * dof]


rng = np.random.default_rng(36)
Q, n = rng.normal(size=(5, 12, 7)).astype(np.float32), rng.integers(20, 50, 5).astype(np.int32)
out = gust.GpuVec.zeros(5 * 50 * 7, dtype=np.float32)
resample(gust.GpuVec.from_numpy(Q.ravel()), out, gust.GpuVec.from_numpy(n), 5, 12, 7, 50)
want = [[np.interp(np.arange(50), np.linspace(0, n[b], 12), Q[b, :, d]) for d in range(7)] for b in range(5)]
np.testing.assert_allclose(out.to_numpy().reshape(5, 50, 7), np.transpose(want, (0, 2, 1)), atol=1e-4)
