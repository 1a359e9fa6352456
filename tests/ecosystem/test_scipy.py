"""SciPy's functions run on GpuVecs through the array API standard, and never by way of NumPy."""

import os
import subprocess
import sys

# SciPy reads its switch once, as it is imported.
SCRIPT = """
import warnings
import numpy as np
from scipy import integrate, special, stats
import gust, gust_array as xp

def refuse(*arguments, **options):
    raise AssertionError("SciPy converted a GpuVec")

warnings.simplefilter("error", gust.GustWarning)
gust.GpuVec.__array__ = refuse
host = np.random.default_rng(0).standard_normal((4, 9))
for function in special.softmax, special.logsumexp, stats.zscore, integrate.cumulative_trapezoid:
    result = function(xp.asarray(host), axis=1)
    assert isinstance(result, gust.GpuVec), function
    np.testing.assert_allclose(result.to_numpy(), function(host, axis=1), rtol=1e-12)
"""


def test_scipy_computes_on_the_device(device, request):
    name = "cuda" if device.backend == "cuda" and not request.config.getoption("--simulate") else device.kind
    environment = os.environ | {"SCIPY_ARRAY_API": "1", "GUST_DEVICE": name}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
