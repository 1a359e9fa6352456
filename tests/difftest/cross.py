"""Under an emulator LLVM takes four fifths of a seed's time, so a native Python can stand in for that step.

It is the same LLVM with the same target. The checker, the emitter, the loader and the code stay emulated.
"""

import atexit
import os
import pickle
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm

from gust import DeviceError
from gust_cpu import jit, target

ROOT = Path(__file__).parents[2]


def compile_with(python):
    """From now on the CPU device of this process gets its object code from that interpreter."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, ROOT.glob("packages/*/src")))
    command, pipe = [python, "-m", __name__], subprocess.PIPE
    server = subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT, env=environment)
    chosen, compile_here = target.choose(None), jit._compile

    def compile_there(name, text, machine, *options):
        if name == "pool":  # It has inline assembly, for which llvmlite has only the host's parser.
            return compile_here(name, text, machine, *options)
        _send(server.stdin, (name, text, machine.triple, chosen.cpu, chosen.features, options))
        if isinstance(answer := pickle.load(server.stdout), DeviceError):
            raise answer
        return answer

    jit._compile = compile_there
    atexit.register(server.communicate)


def _send(pipe, value):
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _serve():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    while sys.stdin.buffer.peek():
        name, text, triple, cpu, features, options = pickle.load(sys.stdin.buffer)
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=options[0], jit=True)
        try:
            answer = jit._compile(name, text, machine, *options)
        except DeviceError as error:
            answer = error
        _send(sys.stdout.buffer, answer)


if __name__ == "__main__":
    _serve()
