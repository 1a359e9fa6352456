"""For each line of input, imports GUST or Numba in a fresh fork, runs saxpy and prints its last element."""

import os
import sys
import tempfile

import numpy as np


def with_gust(x, out):
    import gust

    @gust.gpu
    def saxpy(a: float, x: float, y: float) -> float:
        return a * x + y

    saxpy.map(2.0, x, x, out=out)


def with_numba(x, out):
    from benchmarks.numba_kernels import saxpy

    saxpy(np.float32(2), x, x, out)


if __name__ == "__main__":
    call, x = {"GUST": with_gust, "Numba": with_numba}[sys.argv[1]], np.arange(1 << 20, dtype=np.float32)
    while sys.stdin.readline():
        with tempfile.TemporaryDirectory() as cache:
            if not os.fork():
                os.environ.update(GUST_CACHE_DIR=cache, GUST_DEVICE="cpu")
                call(x, out := np.zeros_like(x))
                print(out[-1], flush=True)
                os._exit(0)
            if os.wait()[1]:
                sys.exit(1)
