"""What the GPU device shares with artifacts. Every GPU run imports it, so it stays light."""

import os
from dataclasses import dataclass

from gust._errors import DeviceError
from gust_macros.slang.module import Options, SlangModule
from gust_macros.tree import Access, Function, Item, Kernel, walk

# WebGPU promises this many storage buffers to a kernel.
PORTABLE_BUFFERS = 8
# Their kernels make their own indices, and are tuned to the last instruction.
_LIBRARIES = ("gust_algo", "gust_wgpu")


@dataclass(frozen=True)
class Precompiled(SlangModule):
    """A module with no Slang text. `code` is standard WGSL as a string, or SPIR-V as bytes."""

    code: str | bytes = ""


def wants_checks(kernel: Kernel) -> bool:
    """Whether its shader should report a bad index."""
    if os.environ.get("GUST_CHECKS") == "0":
        return False
    if not is_of_a_library(kernel):
        return True
    users = (each for each in kernel.functions if each.origin and _package(each) not in ("gust", *_LIBRARIES))
    return any(isinstance(node, Access | Item) for each in users for node in walk(*each.body))


def is_of_a_library(kernel: Kernel) -> bool:
    """Whether it is one of an algorithm's, whose work is in proportion to its data."""
    return any(_package(function) in _LIBRARIES for function in kernel.functions)


def _package(function: Function) -> str:
    return str(getattr(function.origin, "__module__", "")).partition(".")[0]


def check_atomics(kernel: Kernel, options: Options) -> None:
    if kernel.entry.effects.atomics:
        from gust_macros.analysis.atomics import obstacle

        if found := obstacle(kernel, options):
            at = f"{found.location.filename}:{found.location.lineno}"
            raise DeviceError(f"`{kernel.name}` cannot run: {found.cause}\n  at {at}\n  help: {found.remedy}")
