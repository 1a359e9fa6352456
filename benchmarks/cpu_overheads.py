"""What a call costs on the CPU device besides its work: the first one in a process, and a tiny one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cpu_kernels import numba_kernels, saxpy
from benchmarks.harness import Check, Contender, peer, workload

_FIRST_CALL = """\
import numpy as np
{setup}
x = np.arange(1 << 20, dtype=np.float32)
out = np.zeros_like(x)
{call}
print(out[-1])
"""
_GUST = "from benchmarks.cpu_kernels import saxpy", "saxpy.map(2.0, x, x, out=out)"
_NUMBA = "from benchmarks.numba_kernels import saxpy", "saxpy(np.float32(2), x, x, out)"


def _fresh_process(name, setup, call):
    answers = []

    def run():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"GUST_CACHE_DIR": cache, "GUST_DEVICE": "cpu"}
            command = [sys.executable, "-c", _FIRST_CALL.format(setup=setup, call=call)]
            answers.append(
                float(subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[1]))
            )

    return Contender(name, run, lambda: answers[-1])


@workload("cpu/first-call", "cpu", target=4.0)
def first_call(device, scale):
    """A whole process with an empty cache, so Python's and NumPy's start count against both."""
    yield Check(3.0 * (2**20 - 1))
    yield _fresh_process("GUST", *_GUST)
    if peer("numba"):
        yield _fresh_process("Numba", *_NUMBA)


@workload("cpu/one-element", "cpu", target=0.2)
def one_element(device, scale):
    x, ours, theirs, two = (
        np.ones(1, np.float32),
        np.zeros(1, np.float32),
        np.zeros(1, np.float32),
        np.float32(2),
    )
    yield Check([3.0])
    yield Contender("GUST", lambda: saxpy.map(2.0, x, x, out=ours), lambda: ours, calls=2000)
    if rival := numba_kernels(device):
        yield Contender("Numba", lambda: rival.saxpy(two, x, x, theirs), lambda: theirs, calls=2000)
