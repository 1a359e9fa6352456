"""What a program waits for before its first result: the import, and a kernel that it has not run before."""

import itertools
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import gust
from benchmarks.harness import Check, Contender, workload

_STEPS = 15
_HEAD = """\
import math
import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, f32

@gust.kernel
def fresh(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]) -> None:
    x = out[id.x]
    x = 0.0 if x == {number}.0 else x
"""
_STEP = """\
    x = 0.5 * x + math.sqrt(x + {step})
    if x > 4.0:
        x -= 1.0
"""
_BODY = "".join(_STEP.format(step=step) for step in range(_STEPS))


def _importing(name, bytecode):
    """The child times its own import, so Python's start is left out."""
    program = f"import time; start = time.perf_counter(); import {name}; print(time.perf_counter() - start)"
    times = []

    def run():
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode.name}
        times.append(float(subprocess.check_output([sys.executable, "-c", program], env=environment)))

    return Contender(f"import {name}", run, lambda: times[-1] > 0, clock=lambda: sum(times))


@workload("startup/import", None, target=1 / 1.6)
def importing(device, scale):
    """`import gust` includes NumPy's import. The first run leaves bytecode behind, as an installation does."""
    bytecode = tempfile.TemporaryDirectory()
    yield Check(True)
    yield _importing("gust", bytecode)
    yield _importing("numpy", bytecode)


def _new_kernel(name, device, numbers):
    """From the text of a 50-line kernel to its first result. A new device has nothing compiled in memory."""
    out, spent = np.zeros(1, np.float32), []

    def run():
        text = f"{_HEAD.format(number=next(numbers))}{_BODY}    out[id.x] = x\n"
        kernel = gust.from_source(text).fresh
        with gust.open_device(device.backend) as unused, gust.use(unused):
            out.fill(0)
            gust.GpuVec.from_numpy(out).to_numpy()  # A device's first allocations are not the kernel's cost.
            start = time.perf_counter()
            kernel.dispatch(1, out)
            spent.append(time.perf_counter() - start)

    return Contender(name, run, out.copy, clock=lambda: sum(spent), rival=False)


def new_kernel(device, scale):
    names = {"math": np, "x": 0.0}
    exec(f"if True:\n{_BODY}", names)
    yield Check([names["x"]])
    yield _new_kernel("GUST, never seen", device, itertools.count(1 + time.time_ns() % 2**23))
    yield _new_kernel("GUST, in the disk cache", device, itertools.repeat(0))


for kind in ("gpu", "cpu"):
    workload(f"startup/new-kernel-{kind}", kind)(new_kernel)
