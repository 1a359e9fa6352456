"""From a tree to code that a driver loads: passes, the emitter, LLVM, and for AMD the linker."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm

from gust import DeviceLimitError
from gust.devices.support import cache_key, dump, emitted_once, load_cached, store_cached
from gust_llvm.compiled import Compiled, Options, Target
from gust_llvm.emit.program import emit
from gust_llvm.link import link
from gust_llvm.pipeline import optimised
from gust_llvm.ptx import with_lasting_negations, with_reductions, with_rounded_products, with_wrapping_abs
from gust_macros import passes
from gust_macros.passes.bfloats import bfloats_as_bits
from gust_macros.passes.coarsen import stack_rows, widen_streams
from gust_macros.passes.flatten import flatten
from gust_macros.passes.hoist import hoist_checks
from gust_macros.recursion import room_to_recurse
from gust_macros.tree import Kernel
from gust_macros.version import __version__

LEVEL = 2
# Of all that happens to the IR before it is cached. Raise it with a change there.
_REVISION = "5"
_TRIPLES = {"nvptx": "nvptx64-nvidia-cuda", "amdgcn": "amdgcn-amd-amdhsa"}
# Each with the oldest version of PTX that has what we use.
_NVIDIA = {"sm_70": "+ptx63", "sm_80": "+ptx70"}
# LLVM ends the process on a processor that it does not know.
AMD_PROCESSORS = (
    *("gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1031", "gfx1032"),
    *("gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1200", "gfx1201"),
)


def compile_kernel(kernel: Kernel, target: Target, options: Options) -> Compiled:
    """Any kernel, pixel and counted ones included. It uses the disk cache, and any thread may call it."""
    # This takes a lock that `fork` waits for, so no child is made in the middle of a call into LLVM.
    with room_to_recurse():
        anew = partial(to_ir, kernel, target, options)
        text, compiled = emitted_once(kernel, anew, ["gust_llvm"], repr((target, options)))
        dump(kernel.name, "ll", text)
        key = cache_key(text, target.processor, str(llvm.llvm_version_info), __version__, _REVISION)
        if cached := load_cached(target.family, key):
            return replace(compiled, code=cached, was_cached=True)
        if target.family == "nvptx":
            code = _assembly(kernel.name, text, target).encode("ascii")
        else:
            with optimised(kernel.name, text, target_machine(target), LEVEL) as module:
                code = link(bytes(target_machine(target).emit_object(module)))
        store_cached(target.family, key, code)
        return replace(compiled, code=code)


def to_ir(kernel: Kernel, target: Target, options: Options) -> tuple[str, Compiled]:
    """The LLVM IR, and all of the record but its code."""
    steps: list[passes.Pass] = [flatten, hoist_checks]
    if not options.debug:
        steps.insert(1, partial(stack_rows, tests_first=True))
    if options.aligned and not options.debug:
        steps.insert(0, partial(widen_streams, padded=False))
    with room_to_recurse():
        return emit(passes.run(replace(kernel, shape="grid"), bfloats_as_bits, *steps), target, options)


def to_assembly(kernel: Kernel, target: Target, options: Options) -> str:
    """PTX, or AMD's assembly language."""
    with room_to_recurse():
        return _assembly(kernel.name, to_ir(kernel, target, options)[0], target)


def _assembly(name: str, text: str, target: Target) -> str:
    with optimised(name, text, target_machine(target), LEVEL) as module:
        assembly = str(target_machine(target).emit_assembly(module))
    if target.family != "nvptx":
        return assembly
    assembly = with_wrapping_abs(with_lasting_negations(assembly))
    return with_reductions(with_rounded_products(assembly) if "@llvm.arithmetic.fence" in text else assembly)


@cache
def target_machine(target: Target) -> Any:
    if target.family == "nvptx":
        features = _NVIDIA[target.processor]
    elif target.processor in AMD_PROCESSORS:
        features = f"+wavefrontsize{target.lanes}"
    else:
        raise DeviceLimitError(f"GUST compiles for {', '.join(AMD_PROCESSORS)}, and not for {target.processor}")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLES[target.family]).create_target_machine(
        cpu=target.processor, features=features, opt=LEVEL, reloc="pic", codemodel="default"
    )
