"""A browser's compiler takes the decompositions, with their NaN constants and their scaling by bits."""

import numpy as np
from numpy.testing import assert_allclose

SOURCE = """
from gust import *

@gpu
def measure(m: Mat3) -> Vec3:
    return Vec3(svd(m)[1][0], eigh(m)[0][0], trace(inverse(m)))
"""


def test_decompositions_run_in_a_page(build, site):
    (path := site / "matrices.py").write_text(SOURCE)
    m = np.float32([[[2, 1, 0], [-1, 3, 1], [4, 0, 1]], np.diag([1e20, 1, 1e-3]), np.ones((3, 3))])
    script = "return [...await gpu.maps.measure({m})].map(String)"
    found = np.float64(build(path)(script, m=m.ravel())).reshape(3, 3)
    assert_allclose(found[:, 0], np.linalg.norm(m.astype(np.float64), 2, axis=(1, 2)), rtol=1e-5)
    assert_allclose(found[:, 1], np.linalg.eigvalsh(m)[:, 0], atol=1e-5)
    assert_allclose(found[:, 2], [*np.linalg.trace(np.linalg.inv(m[:2])), np.nan], rtol=1e-5)
