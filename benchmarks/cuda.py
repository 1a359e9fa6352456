"""The CUDA peers. Each is None unless it is installed and finds a GPU."""

from collections.abc import Callable
from typing import Any

from benchmarks.harness import Contender, peer


def cupy() -> Any:
    module = peer("cupy")
    return module if module and module.is_available() else None


def torch() -> Any:
    module = peer("torch")
    return module if module and module.cuda.is_available() else None


def triton() -> Any:
    return peer("triton") if torch() else None


def hold_clock() -> None:
    """An NVIDIA card lowers its clock between bursts of Vulkan work, unless the process has a CUDA context."""
    if module := cupy():
        module.zeros(1).get()


def with_cupy(name: str, run: Callable[[], object], out: Any, **options: Any) -> Contender:
    return Contender(name, run, out.get, cupy().cuda.runtime.deviceSynchronize, **options)


def with_torch(name: str, run: Callable[[], object], out: Any, **options: Any) -> Contender:
    return Contender(name, run, lambda: out.cpu().numpy(), torch().cuda.synchronize, **options)
