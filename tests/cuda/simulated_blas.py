"""cuBLAS for the simulated driver, as C callbacks that follow its manual. Matrices lie column by column."""

import ctypes
from ctypes import CFUNCTYPE, c_int, c_void_p
from functools import partial

import numpy as np
from tests.cuda.simulated import Handle, Refused, store

from gust_cuda.cublas import CALLS

# By cudaDataType: the elements, the only cublasComputeType_t that keeps their precision, and alpha's type.
TYPES = {
    2: ("f2", 68, "f4"),
    0: ("f4", 68, "f4"),
    1: ("f8", 70, "f8"),
    4: ("c8", 68, "c8"),
    5: ("c16", 70, "c16"),
}
TF32_MODE = 3


def at(address, dtype, count):
    return np.frombuffer((ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address), dtype)


class SimulatedBlas:
    """Its calls count, fail and are judged as the simulator's own are."""

    def __init__(self, simulator):
        self.simulator, self._kept = simulator, []
        for symbol in CALLS:
            setattr(simulator, symbol, getattr(self, symbol.removeprefix("cublas").lower()))

    def __getitem__(self, symbol):
        types = [c_void_p if issubclass(of, ctypes._Pointer) else of for of in CALLS[symbol]]
        self._kept.append(CFUNCTYPE(c_int, *types)(partial(self.simulator._answer, symbol)))
        return self._kept[-1]

    def create_v2(self, out):
        store(out, self.simulator._new(Handle(self.simulator.card, "cublas", 0)))

    def destroy_v2(self, handle):
        self.simulator._destroy("cublas", handle)

    def setstream_v2(self, handle, stream):
        self.simulator._get(handle, "cublas").value = stream

    def setmathmode(self, handle, mode):
        if mode & 0xF == TF32_MODE:
            raise Refused("TF32 is on")

    def gemmex(self, *given):
        self.gemmstridedbatchedex(*given[:10], 0, *given[10:13], 0, *given[13:17], 0, 1, *given[17:])

    def gemmstridedbatchedex(self, handle, turns_a, turns_b, m, n, k, alpha, *given):
        a, b, beta, c, (count, compute, _) = given[:4], given[4:8], given[8], given[9:13], given[13:]
        dtype, wanted, scale = TYPES[c[1]]
        if not (a[1] == b[1] == c[1] and compute == wanted):
            raise Refused("the types do not agree")
        alpha, beta, size = at(alpha, scale, 1)[0], at(beta, scale, 1)[0], np.dtype(dtype).itemsize
        matrices, ranges = [], []
        for (address, _, leading, step), shape, turns in (
            (a, (m, k), turns_a),
            (b, (k, n), turns_b),
            (c, (m, n), 0),
        ):
            rows, columns = shape[::-1] if turns else shape
            if leading < rows or address % size:
                raise Refused("a leading dimension is too small, or an address is not aligned")
            length = (count - 1) * step + (columns - 1) * leading + rows
            ranges.append((address, size * length))
            strides = size * step, size, size * leading
            matrix = np.ndarray((count, rows, columns), dtype, at(address, dtype, length), 0, strides)
            matrices.append(matrix.swapaxes(1, 2) if turns else matrix)

        def run():
            x, y, out = matrices
            out[...] = alpha * (x.astype(scale) @ y.astype(scale)) + (beta * out if beta else 0)

        self.simulator._work(self.simulator._get(handle, "cublas").value, run, *ranges)
