"""Typed use of complex numbers. Each ignore marks what both checkers must reject."""

import cmath
from typing import assert_type

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Uniform, c64, c128, f32


@gust.struct
class Mode:
    amplitude: c64
    rate: f32 = 1.0


@gust.gpu
def turned(z: c64, angle: f32) -> c128:
    return c128(z) * cmath.exp(1j * angle) / z.conjugate()


@gust.kernel
def mix(
    id: SV_DispatchThreadID, modes: StructuredBuffer[Mode], gain: Uniform[c64], out: RWStructuredBuffer[c64]
) -> None:
    z = modes[id.x].amplitude * gain + 2
    assert_type(z, complex)
    assert_type(abs(z) + z.imag, float)
    terms = gust.local_array(c64, 2)
    terms[0] = c64(z.real, 1)
    out[id.x] = terms[0] ** 2
    gust.atomic_add(out, 0, z)
    rate: f32 = z  # type: ignore[assignment]
    out[0] = z < rate  # type: ignore[operator]


def host() -> None:
    waves = GpuVec.zeros(4, c64)
    assert_type(waves, GpuVec[complex])
    assert_type(turned.map_gpu(waves, 0.5), GpuVec[complex])
    turned.map(np.zeros(4, np.complex64), [0.5, 1, 2, 3])
    turned.map(waves, 1j)  # type: ignore[arg-type]
