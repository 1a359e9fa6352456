"""Turns LLVM IR into functions that Python can call, through the disk cache."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from gust.devices.support import cache_key, load_cached, store_cached
from gust_cpu.target import Target
from gust_llvm.pipeline import optimised

# A hardened runtime on macOS, or SELinux, may forbid new code, and LLVM would then crash. This raises OSError.
llvm.check_jit_execution()
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()


class Code:
    """Loaded machine code. It is unloaded when this object goes, so keep it for as long as its functions."""

    def __init__(
        self, name: str, text: str, target: Target, *, level: int = 2, is_scalar: bool = False
    ) -> None:
        triple, version = llvm.get_process_triple(), str(llvm.llvm_version_info)
        key = cache_key(text, triple, version, target.cpu, target.features, f"{level} {is_scalar}")
        machine = llvm.Target.from_triple(triple).create_target_machine(
            cpu=target.cpu, features=target.features, opt=level, jit=True
        )
        cached = load_cached("cpu", key)
        self.was_cached = cached is not None
        data = cached or _compile(name, text, machine, level, is_scalar)
        if not cached:
            store_cached("cpu", key, data)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(data))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def function(self, name: str, *parameters: Any) -> Callable[..., int]:
        """A function that returns an i64. The GIL is released while it runs."""
        return ctypes.CFUNCTYPE(ctypes.c_int64, *parameters)(self.address(name))


def _compile(name: str, text: str, machine: Any, level: int, is_scalar: bool) -> bytes:
    with optimised(name, text, machine, level, is_scalar=is_scalar) as module:
        return bytes(machine.emit_object(module))
