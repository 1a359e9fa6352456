"""Puts a simulated driver in the place of the real one, and code for the host in the place of the card's."""

import hashlib
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from tests.cuda.simulated import Simulator
from tests.ptx import host

from gust_cuda.driver import CudaDriver
from gust_hip.driver import HipDriver

DRIVERS = {"cuda": CudaDriver, "hip": HipDriver}
PROGRAMS = {}


class Program(NamedTuple):
    code: bytes
    packer: object

    def run(self, parameters, grid, block):
        _loaded(self.code)(grid, block, parameters)

    def addresses(self, parameters):
        return self.packer.unpack_from(parameters)


_loaded = cache(host.load)
_compiled = {}


def compile_kernel(kernel, target, options):
    """Tests open many devices, which would each compile the same kernels again."""
    if (key := (kernel, target, options)) not in _compiled:
        compiled = host.compile_kernel(kernel, target, options)
        name = hashlib.sha256(compiled.code).hexdigest().encode()
        PROGRAMS[name] = Program(compiled.code, compiled.addresses)
        _compiled[key] = replace(compiled, code=name)
    return _compiled[key]


def install(patch, backend, **options):
    """Until `patch` is undone. The other vendor's driver is as it was."""
    simulator = Simulator(DRIVERS[backend], PROGRAMS, **options)
    patch.setattr("gust_cuda.runtime.driver._started", {})
    patch.setattr(DRIVERS[backend], "load_library", lambda: simulator)
    patch.setattr("gust_llvm.compiler.compile_kernel", compile_kernel)
    patch.setattr("gust_cuda.cublas.libraries", lambda newest: ())  # A real one cannot use simulated memory.
    return simulator
