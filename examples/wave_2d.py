"""A ripple on a drum, by finite differences in the time domain (FDTD)."""

import numpy as np

import gust
from gust import Buffer2D, GpuVec, GridPos, RWBuffer2D, f32


@gust.stencil(halo=1, boundary=0.0)  # The rim is held still.
def advance(pos: GridPos, now: Buffer2D[f32], other: RWBuffer2D[f32], c2: f32) -> None:
    """`other` holds the step before `now`, and is given the step after."""
    laplacian = pos.north(now) + pos.south(now) + pos.east(now) + pos.west(now) - 4.0 * now[pos.idx]
    other[pos.idx] = 2.0 * now[pos.idx] - other[pos.idx] + c2 * laplacian


def main(n: int = 20_000, steps: int = 24, c2: float = 0.25) -> None:
    height = int(n**0.5)
    width = n // height + 3
    y, x = np.mgrid[:height, :width]
    ripple = np.exp(-((x - width / 3) ** 2 + (y - height / 2) ** 2) / 8)

    now, other = GpuVec.from_numpy(ripple, f32), GpuVec.from_numpy(ripple, f32)
    for _ in range(steps):
        advance.dispatch((width, height), now, other, c2)
        now, other = other, now

    expected = before = ripple
    for _ in range(steps):
        p = np.pad(expected, 1)
        laplacian = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * expected
        expected, before = 2 * expected - before + c2 * laplacian, expected

    np.testing.assert_allclose(now.to_numpy(), expected, atol=1e-5)
    print(f"wave_2d: {steps} steps of {width} x {height} cells on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
