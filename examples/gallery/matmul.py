"""Tiled matrix multiplication. Two products make a 2D Fourier transform: a star, as a telescope sees it."""

import math
from pathlib import Path

import click
import numpy as np
import shared
from shared import Array

import gust
from gust import Buffer2D, GpuVec, RWBuffer2D, SV_DispatchThreadID, f32

THREADS = 16  # A workgroup is THREADS × THREADS invocations,
EACH = 4  # each of which keeps EACH × EACH sums in registers.
TILE = THREADS * EACH


@gust.gpu
def padded(matrix: Buffer2D[f32], row: int, column: int) -> f32:
    rows, columns = matrix.shape
    return matrix[row, column] if row < rows and column < columns else 0


@gust.kernel(workgroup_size=(THREADS, THREADS))
def multiply_tiles(id: SV_DispatchThreadID, a: Buffer2D[f32], b: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    """A workgroup makes one tile of `out`. It loads each number once, and uses it TILE times."""
    left, right = gust.workgroup_array(f32, TILE * THREADS), gust.workgroup_array(f32, THREADS * TILE)
    x, y = gust.local_id().xy
    column, row = gust.group_id().xy * TILE
    sums = [[0.0] * EACH for _ in range(EACH)]
    for start in range(0, len(b), THREADS):
        for i in range(0, TILE, THREADS):
            left[(y + i) * THREADS + x] = padded(a, row + y + i, start + x)
            right[y * TILE + x + i] = padded(b, start + y, column + x + i)
        gust.workgroup_barrier()
        for k in range(THREADS):
            down = [left[(y + i) * THREADS + k] for i in range(0, TILE, THREADS)]
            across = [right[k * TILE + x + j] for j in range(0, TILE, THREADS)]
            sums = [[sums[i][j] + down[i] * across[j] for j in range(EACH)] for i in range(EACH)]
        gust.workgroup_barrier()
    for i in range(EACH):
        for j in range(EACH):
            at = (row + y + i * THREADS, column + x + j * THREADS)
            if at[0] < out.shape[0] and at[1] < out.shape[1]:
                out[at] = sums[i][j]


def multiply(a: GpuVec[f32], b: GpuVec[f32]) -> GpuVec[f32]:
    rows, columns = a.shape[0], b.shape[1]
    out = GpuVec.empty((rows, columns), f32)
    multiply_tiles.dispatch((math.ceil(columns / TILE) * THREADS, math.ceil(rows / TILE) * THREADS), a, b, out)
    return out


def mirror(places: Array) -> Array:
    """Eighteen hexagons in two rings. It is symmetric in x and in y, so its transform needs only cosines."""
    x, y = np.meshgrid(places, places)
    glass = np.zeros_like(x)
    for q in range(-2, 3):
        for r in range(-2, 3):
            if 0 < max(abs(q), abs(r), abs(q + r)) <= 2:
                dx, dy = abs(x - 0.2 * math.sqrt(0.75) * q), abs(y - 0.2 * (r + q / 2))
                inside = 0.097 - np.maximum(dy, dy / 2 + dx * math.sqrt(0.75))
                glass += np.clip(inside * len(places) + 0.5, 0, 1)
    return glass


@shared.command
@click.option("--size", default=1024, type=click.IntRange(min=16), help="The side of the mirror's matrix.")
@click.option("--pixels", default=720, type=click.IntRange(min=16), help="The picture's side.")
@shared.out_option("matmul.png")
def main(size: int, pixels: int, out: Path) -> None:
    """Draws a star's diffraction pattern, in nine colours of light."""
    places = (np.arange(size) + 0.5) / size - 0.5
    glass = mirror(places)
    on_device = GpuVec.from_numpy(glass, f32)
    reach = min(42, size / 4)  # Past half the size, the pattern would repeat.
    wavelengths = np.linspace(1.2, 0.8, 9)
    star = np.zeros((pixels, pixels, 3))
    for run in shared.progress(len(wavelengths), "transforms"):
        waves = np.cos(math.tau * np.outer(np.linspace(-reach, reach, pixels) / wavelengths[run.start], places))
        half = multiply(GpuVec.from_numpy(waves, f32), on_device)
        field = multiply(half, GpuVec.from_numpy(waves.T, f32)).to_numpy()
        star[..., run.start // 3] += (field / glass.sum()) ** 2 / 3
    shared.save(shared.to_image((np.log10(star + 1e-9) / 5.2 + 1.25).clip(0) ** 1.5), out)

    # A sum of n terms errs by at most n roundings of the sum of their sizes.
    error = abs(field - waves @ glass @ waves.T) / (abs(waves) @ glass @ abs(waves).T)
    shared.check("the products match NumPy's in float64", error.max(), (2 * size + 3) * 2.0**-24)


if __name__ == "__main__":
    main()
