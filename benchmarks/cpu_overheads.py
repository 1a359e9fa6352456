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

import gust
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


def _heat(u, v):
    @gust.par_for(range(1, len(u) - 1), range(1, len(u) - 1))
    def _(y, x):
        v[y, x] = 0.2 * (u[y, x] + u[y, x - 1] + u[y, x + 1] + u[y - 1, x] + u[y + 1, x])


@gust.kernel(independent=True)
def _heat_step(id: gust.SV_DispatchThreadID, u, v):
    y, x = id.y + 1, id.x + 1
    v[y, x] = 0.2 * (u[y, x] + u[y, x - 1] + u[y, x + 1] + u[y - 1, x] + u[y + 1, x])


def _small_step(device, scale, *, is_replayed):
    u = np.random.default_rng(0).random((128, 128), np.float32)
    ours, expected = np.zeros((2, *u.shape), np.float32)
    expected[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1])
    yield Check(expected)
    if is_replayed:
        graph, vecs = gust.StagedGraph(), [gust.GpuVec(u), gust.GpuVec(ours)]
        for _ in range(100):
            graph.run(_heat_step.call((126, 126), *vecs))
        yield Contender("GUST", graph.execute, vecs[1].to_numpy, calls=5, operations=100)
    else:
        yield Contender("GUST", partial(_heat, u, ours), ours.copy, calls=500)
    if peer("numba"):
        from benchmarks import numba_kernels

        numba_kernels.use_threads(1)
        theirs = np.zeros_like(u)
        yield Contender("Numba", partial(numba_kernels.stencil, u, theirs), theirs.copy, calls=500)


workload("cpu/small-step", "cpu", 0.4)(partial(_small_step, is_replayed=False))
workload("cpu/small-step-replayed", "cpu", 0.9)(partial(_small_step, is_replayed=True))
