"""In a page, a c64 is `{real, imag}`, and a buffer of them is a Float32Array with the parts in turn."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

SPECS = ["", ".2f", "+.3", ".1e", "<16", "*^18,.1f", "g"]
SOURCE = f"""
import cmath
from gust import *

@gpu
def turn(z: complex, by: c64) -> complex:
    return cmath.sqrt(z) * cmath.exp(1j * abs(z)) / by + cmath.log(z) ** by

@kernel(independent=True)
def show(id: SV_DispatchThreadID, z: StructuredBuffer[c64]) -> None:
    print(f"{"|".join(f"{{z[id.x]:{spec}}}" for spec in SPECS)}", (z[id.x], 1))
"""


@pytest.fixture
def module(build, site):
    (path := site / "waves.py").write_text(SOURCE)
    return build(path)


def test_a_map(module):
    z = np.complex64([1 + 2j, complex(-4, 0.0), 0.1 - 3j])
    script = "return [...await gpu.maps.turn({z, by: {real: 0.5, imag: -1}})]"
    found = np.float32(module(script, z=z.view(np.float32))).view(np.complex64)
    assert_allclose(found, np.sqrt(z) * np.exp(1j * abs(z)) / (0.5 - 1j) + np.log(z) ** (0.5 - 1j), rtol=1e-5)


def test_they_print_as_in_python(module):
    values = [1 + 2j, 0.25j, complex(-0.0, -1.5), 12345.5 - 0j, complex(math.inf, math.nan)]
    script = "await gpu.kernels.show(z.length / 2, {z}); return printed[0]"
    assert module(script, z=np.complex64(values).view(np.float32)).splitlines() == [
        "|".join(format(z, spec) for spec in SPECS) + f" {(z, 1)}" for z in values
    ]
