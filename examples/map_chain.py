"""A chain of maps. `map` returns each result to the host, and `map_gpu` leaves it on the device."""

import numpy as np

import gust
from gust import GpuVec, f32


@gust.gpu
def affine(x: f32, scale: f32, shift: f32) -> f32:
    return x * scale + shift


@gust.gpu
def sigmoid(x: f32) -> f32:
    return 1 / (1 + gust.exp(-x))


@gust.gpu
def product(a: f32, b: f32) -> f32:
    return a * b


def main(n: int = 100_000) -> None:
    x = np.linspace(-4, 4, n, dtype=np.float32)

    through_host = product.map(x, sigmoid.map(affine.map(x, 1.5, 0.25)))

    # One upload and one download in all.
    resident = GpuVec.from_numpy(x)
    on_device = product.map_gpu(resident, sigmoid.map_gpu(affine.map_gpu(resident, 1.5, 0.25))).to_numpy()

    expected = x / (1 + np.exp(-(x.astype(np.float64) * 1.5 + 0.25)))
    np.testing.assert_allclose(through_host, expected, rtol=1e-5)
    np.testing.assert_allclose(on_device, expected, rtol=1e-5)
    print(f"map_chain: {n} values on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
