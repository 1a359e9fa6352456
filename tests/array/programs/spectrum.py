"""Signals and complex numbers."""

import numpy as np

rate = 64
t = np.arange(0, 1, 1 / rate)
wave = np.sin(2 * np.pi * 5 * t) + 0.5 * np.cos(2 * np.pi * 12 * t + 1)
k = np.arange(rate)
spectrum = np.exp(-2j * np.pi * np.outer(k, k) / rate) @ (wave * np.hanning(rate))
assert np.allclose(spectrum, np.fft.fft(wave * np.hanning(rate)))
power = 20 * np.log10(np.abs(spectrum[: rate // 2]) + 1e-3)
peaks = np.nonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]) & (power[1:-1] > 0))[0] + 1
print(peaks, np.angle(spectrum[peaks], deg=True), np.trapezoid(wave**2, t), np.polyfit(t, wave, 1))

re, im = np.ogrid[-2:0.5:9j, -1:1:7j]
c = re + 1j * im
z, steps = np.zeros_like(c), np.zeros(c.shape, int)
for _ in range(5):
    alive = abs(z) <= 2.01
    z[alive] = z[alive] ** 2 + c[alive]
    steps += alive
print(steps[::2], z.real[alive].min())
