"""Fluid flow by the lattice Boltzmann method."""

import numpy as np

nx, ny = 8, 6
cx, cy = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1]), np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
w = np.array([4 / 9] + [1 / 9, 1 / 36] * 4)
X, Y = np.meshgrid(range(nx), range(ny))
wall = (X - 2) ** 2 + (Y - 3) ** 2 < 2
F = np.ones((ny, nx, 9))
F[:, :, 3] += 2 * (1 + 0.2 * np.cos(2 * np.pi * X / nx))

for _ in range(2):
    for i, (dx, dy) in enumerate(zip(cx, cy, strict=True)):
        F[:, :, i] = np.roll(np.roll(F[:, :, i], dx, axis=1), dy, axis=0)
    bounced = F[wall, :][:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]
    rho = np.sum(F, 2)
    ux, uy = np.sum(F * cx, 2) / rho, np.sum(F * cy, 2) / rho
    balance = np.zeros(F.shape)
    for i in range(9):
        along = cx[i] * ux + cy[i] * uy
        balance[:, :, i] = rho * w[i] * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
    F += -(F - balance) / 0.6
    F[wall, :] = bounced

curl = np.gradient(uy, axis=1) - np.gradient(ux, axis=0)
curl[wall] = np.nan
print(F.sum(), np.nanmax(np.abs(curl)), np.isnan(curl).sum())
