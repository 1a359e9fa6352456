"""A map: one function serves as plain Python, over NumPy arrays, and over arrays that stay on the device."""

import numpy as np

import gust
from gust import GpuVec, f32

COEFFICIENTS = (0.25, -1.5, 2.0, 0.75)


@gust.gpu
def cubic(x: f32) -> tuple[f32, f32]:
    """The value and the slope, by Horner's rule."""
    value, slope = 0.0, 0.0
    for coefficient in COEFFICIENTS:
        slope = slope * x + value
        value = value * x + coefficient
    return value, slope


def main(n: int = 100_000) -> None:
    x = np.linspace(-2, 2, n, dtype=np.float32)

    values, slopes = cubic.map(x)
    resident_values, _ = cubic.map_gpu(GpuVec.from_numpy(x))

    exact = x.astype(np.float64)
    np.testing.assert_allclose(values, np.polyval(COEFFICIENTS, exact), atol=1e-5)
    np.testing.assert_allclose(slopes, np.polyval(np.polyder(COEFFICIENTS), exact), atol=1e-5)
    np.testing.assert_allclose(resident_values.to_numpy(), np.polyval(COEFFICIENTS, exact), atol=1e-5)
    np.testing.assert_allclose(cubic(2.0)[0], np.polyval(COEFFICIENTS, 2.0))
    print(f"polynomial: {n} values and slopes on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
