"""Three kernels in a row, whose intermediate results never leave the device."""

import math

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32

RADIUS = 2


@gust.kernel
def condition(id: SV_DispatchThreadID, offset: f32, gain: f32, signal: RWStructuredBuffer[f32]) -> None:
    signal[id.x] = (signal[id.x] - offset) * gain


@gust.kernel
def smooth(id: SV_DispatchThreadID, signal: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
    """A moving average, with silence past both ends."""
    total = 0.0
    for k in range(max(id.x - RADIUS, 0), min(id.x + RADIUS + 1, len(signal))):
        total += signal[k]
    out[id.x] = total / (2 * RADIUS + 1)


@gust.kernel
def limit(id: SV_DispatchThreadID, signal: RWStructuredBuffer[f32], energy: RWStructuredBuffer[f32]) -> None:
    sample = math.tanh(signal[id.x])
    signal[id.x] = sample
    energy[id.x] = sample * sample


def main(n: int = 100_000) -> None:
    samples = np.random.default_rng(0).random(n, dtype=np.float32)
    signal, smoothed, energy = GpuVec.from_numpy(samples), GpuVec.zeros(n, f32), GpuVec.zeros(n, f32)

    # Each dispatch sees the results of those before it.
    condition.dispatch(n, offset=0.5, gain=4.0, signal=signal)
    smooth.dispatch(n, signal, smoothed)
    limit.dispatch(n, smoothed, energy)

    window = np.full(2 * RADIUS + 1, 1 / (2 * RADIUS + 1))
    expected = np.tanh(np.convolve((samples - 0.5) * 4, window, "same"))
    np.testing.assert_allclose(smoothed.to_numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(energy.to_numpy(), expected**2, atol=1e-5)
    print(f"signal_pipeline: {n} samples on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
