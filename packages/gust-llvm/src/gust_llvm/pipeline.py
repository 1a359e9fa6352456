"""Parses and optimises LLVM IR, for every target."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from gust import _cache
from gust._errors import DeviceError

# A thread may hold llvmlite's lock just to look up or unload code, and a forked child has no such thread.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=llvm.ffi.lib._lock._lock._at_fork_reinit)


@contextmanager
def optimised(name: str, text: str, machine: Any, level: int) -> Iterator[Any]:
    """The module, ready for `machine` to emit."""
    with llvm.create_context() as context:
        try:
            module = llvm.parse_assembly(text, context)
            module.verify()
        except RuntimeError as error:
            path = _cache.keep_for_report(name, "ll", text)
            raise DeviceError(f"LLVM refused {name}, which is a bug in GUST (see {path}):\n{error}") from None
        with module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            # The CPU's code is already made of vectors, and a GPU has none.
            options = llvm.create_pipeline_tuning_options(speed_level=level)
            options.loop_vectorization = options.loop_interleaving = options.slp_vectorization = False
            passes = llvm.create_pass_builder(machine, options)
            manager = passes.getModulePassManager()
            manager.run(module, passes)
            # llvmlite 0.50 never frees a manager, which holds half a megabyte once it has run.
            llvm.NewPassManager._dispose(manager)
            manager.detach()
            yield module
