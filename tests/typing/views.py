"""Typed use of views. Each ignore marks a call that both checkers must reject."""

from typing import assert_type

import numpy as np

import gust
from gust import BufferND, GpuVec, RWBuffer2D, SV_DispatchThreadID, f32, i32


@gust.kernel
def pick(id: SV_DispatchThreadID, a: BufferND[f32], out: RWBuffer2D[f32]) -> None:
    out[id.y, id.x] = a[0, 1, id.y, id.x] + a.ndim + a.size


grid = GpuVec.zeros((4, 6), f32)
assert_type(grid[1:, ::2].T.reshape(-1, 3).transpose(1, 0), GpuVec[f32])
assert_type(grid.astype(i32), GpuVec[i32])
assert_type(grid.strides, tuple[int, ...])
corner: float = grid[2, 3].item()
grid[0] = 1
grid[1:, None] = np.zeros(6)
grid[::-1] = grid
pick.dispatch((3, 4), grid[None, None], grid[:, ::2])
pick.dispatch((3, 4), np.zeros((1, 2, 4, 3), np.float32), grid)
counts = grid.astype(i32)
pick.dispatch((3, 4), counts, grid)  # type: ignore[arg-type]
grid[0] = None  # type: ignore[assignment]
