"""What the GPU device shares with artifacts. Every GPU run imports it, so it stays light."""

from dataclasses import dataclass

from gust._errors import DeviceError
from gust_macros.slang.module import SlangModule
from gust_macros.tree import Buffer, Kernel


@dataclass(frozen=True)
class Precompiled(SlangModule):
    """A module with no Slang text. `code` is standard WGSL as a string, or SPIR-V as bytes."""

    code: str | bytes = ""


def check_spirv(kernel: Kernel) -> None:
    if any(isinstance(memory, Buffer) and how == "exchange" for memory, how in kernel.entry.effects.atomics):
        raise DeviceError(
            f"`{kernel.name}` runs through SPIR-V, as f64 requires, where Slang has no atomic exchange. "
            "Move `atomic_exchange` to a kernel with no f64, and use WGSL for it"
        )
