"""What the GPU device shares with artifacts. Every GPU run imports it, so it stays light."""

from dataclasses import dataclass

from gust._errors import DeviceError
from gust_macros.slang.module import Options, SlangModule
from gust_macros.tree import Kernel


@dataclass(frozen=True)
class Precompiled(SlangModule):
    """A module with no Slang text. `code` is standard WGSL as a string, or SPIR-V as bytes."""

    code: str | bytes = ""


def check_atomics(kernel: Kernel, options: Options) -> None:
    if kernel.entry.effects.atomics:
        from gust_macros.analysis.atomics import obstacle

        if found := obstacle(kernel, options):
            at = f"{found.location.filename}:{found.location.lineno}"
            raise DeviceError(f"`{kernel.name}` cannot run: {found.cause}\n  at {at}\n  help: {found.remedy}")
