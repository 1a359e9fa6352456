"""What a call costs on the CPU device besides its work: the first one in a process, and a tiny one."""

import os
import subprocess
import sys
import tempfile
import weakref
from functools import partial
from pathlib import Path
from subprocess import PIPE

import numpy as np

from benchmarks.cpu_kernels import peers, saxpy
from benchmarks.harness import Check, Contender, peer, workload


def _cold(name):
    # The untimed first run leaves Python's bytecode behind, as an installation does.
    answers, bytecode = [], tempfile.TemporaryDirectory()
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode.name}
    command = [sys.executable, "-m", "benchmarks.first_call", name]
    server = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=environment, cwd=Path(__file__).parents[1])

    def run():
        os.write(server.stdin.fileno(), b"\n")
        answers.append(float(server.stdout.readline()))

    def stop():
        server.communicate()
        bytecode.cleanup()

    weakref.finalize(run, stop)
    return Contender(name, run, lambda: answers[-1])


@workload("cpu/first-call", "cpu", target=4.0)
def first_call(device, scale):
    """From before the import to the first result, with an empty cache, since GUST imports LLVM at first use."""
    yield Check(3.0 * (2**20 - 1))
    yield _cold("GUST")
    if peer("numba"):
        yield _cold("Numba")


@workload("cpu/one-element", "cpu", target=0.2)
def one_element(device, scale):
    x, ours = np.ones(1, np.float32), np.zeros(1, np.float32)
    yield Check([3.0])
    yield Contender("GUST", partial(saxpy.map, 2.0, x, x, out=ours), ours.copy, calls=2000)
    yield from peers(device, lambda kernels: kernels.saxpy, np.float32(2), x, x, np.zeros_like(x), calls=2000)
