"""Parses and optimises LLVM IR, for every target."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from gust import DeviceError
from gust.devices.support import keep_for_report
from gust_llvm.spelling import UNROLL_LATER

# A thread may hold llvmlite's lock just to look up or unload code, and a forked child has no such thread.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=llvm.ffi.lib._lock._lock._at_fork_reinit)


@contextmanager
def optimised(name: str, text: str, machine: Any, level: int, *, is_scalar: bool = False) -> Iterator[Any]:
    """The module, ready for `machine` to emit. Where it `is_scalar`, LLVM may vectorise its loops."""
    with llvm.create_context() as context:
        try:
            module = llvm.parse_assembly(text, context)
            module.verify()
        except RuntimeError as error:
            path = keep_for_report(name, "ll", text)
            raise DeviceError(f"LLVM refused {name}, which is a bug in GUST (see {path}):\n{error}") from None
        with module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            _run(module, machine, level, lambda builder: builder.getModulePassManager(), is_scalar)
            if UNROLL_LATER not in text:
                yield module
                return
            text = str(module).replace(UNROLL_LATER, '"llvm.loop.unroll.enable"')
        with llvm.parse_assembly(text, context) as module:
            _run(module, machine, level, _unrolling)
            yield module


def _run(
    module: Any, machine: Any, level: int, make_manager: Callable[[Any], Any], is_scalar: bool = False
) -> None:
    # Other code for the CPU is already made of vectors, and a GPU has none.
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.loop_interleaving = is_scalar
    options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    manager = make_manager(builder)
    manager.run(module, builder)
    # llvmlite 0.50 never frees a manager, which holds half a megabyte once it has run.
    llvm.NewPassManager._dispose(manager)
    manager.detach()


def _unrolling(builder: Any) -> Any:
    manager = llvm.create_new_module_pass_manager()
    manager.add_loop_unroll_pass()
    manager.add_instruction_combine_pass()
    manager.add_simplify_cfg_pass()
    return manager
