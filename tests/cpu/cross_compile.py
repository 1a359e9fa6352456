"""Compiles a kernel as an ARM64 machine would, and prints the machine number in the object file."""

import sys

import llvmlite.binding as llvm
import numpy as np
from tests.cpu.test_lanes import wander

import gust
from gust_cpu import backend, jit, target


def compile_and_stop(name, text, neon, **options):
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(cpu=neon.cpu, jit=True)
    print(neon.name, jit._compile(name, text, machine, 2, False)[18])
    sys.exit()


if __name__ == "__main__":
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    backend.Code, target.platform.machine = compile_and_stop, lambda: "aarch64"
    with gust.use(gust.open_device("cpu")):
        wander.map(np.int32([1]))
