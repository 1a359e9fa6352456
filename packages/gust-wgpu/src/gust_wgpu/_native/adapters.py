"""Finds the machine's adapters."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import wgpu

from gust import DeviceError
from gust_wgpu._native import NULL, Handle, ffi, lib, owned, text_of

# Each backend's flag for an instance, which cffi cannot read from the header, and its number in a description.
BACKENDS = {
    "vulkan": (1 << 0, lib.WGPUBackendType_Vulkan),
    "metal": (1 << 2, lib.WGPUBackendType_Metal),
    "dx12": (1 << 3, lib.WGPUBackendType_D3D12),
    "opengl": (1 << 1, lib.WGPUBackendType_OpenGL),
}
_KINDS = {
    lib.WGPUAdapterType_DiscreteGPU: "discrete",
    lib.WGPUAdapterType_IntegratedGPU: "integrated",
    lib.WGPUAdapterType_CPU: "software",
}


@dataclass(frozen=True)
class Adapter:
    handle: Handle
    name: str
    backend: str
    kind: str
    # The least and the most, or zeros if the driver does not say.
    subgroup_sizes: tuple[int, int] = (0, 0)

    def __str__(self) -> str:
        return f"{self.name} ({self.backend})"


def find_adapters(backends: Sequence[str]) -> list[Adapter]:
    global _started_in
    if _started_in not in (None, os.getpid()):
        raise DeviceError(
            "this process was forked after its parent had started a GPU driver, which does not survive that; "
            'start worker processes with multiprocessing.get_context("spawn")'
        )
    extras = ffi.new("WGPUInstanceExtras *")
    extras.chain.sType = lib.WGPUSType_InstanceExtras
    extras.backends = sum(BACKENDS[name][0] for name in backends)
    with _quietly():
        descriptor = ffi.new("WGPUInstanceDescriptor *", [ffi.addressof(extras.chain)])
        instance = owned(lib.wgpuCreateInstance(descriptor), lib.wgpuInstanceRelease)
        handles = ffi.new("WGPUAdapter[]", lib.wgpuInstanceEnumerateAdapters(instance, NULL, NULL))
        if len(handles):
            lib.wgpuInstanceEnumerateAdapters(instance, NULL, handles)
    adapters, names = [], {number: name for name, (_, number) in BACKENDS.items()}
    for handle in handles:
        info = ffi.new("WGPUAdapterInfo *")
        lib.wgpuAdapterGetInfo(handle, info)
        backend, kind = names.get(info.backendType, "opengl"), _KINDS.get(info.adapterType, "unknown")
        name, sizes = text_of(info.device), (info.subgroupMinSize, info.subgroupMaxSize)
        adapters.append(Adapter(owned(handle, lib.wgpuAdapterRelease), name, backend, kind, sizes))
        lib.wgpuAdapterInfoFreeMembers(info[0])
    if any(adapter.kind != "software" for adapter in adapters):
        _started_in = os.getpid()
    return adapters


# The process that started a hardware driver.
_started_in: int | None = None
_searching = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_searching.acquire, after_in_parent=_searching.release, after_in_child=_searching.release
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """A missing driver is no news to log, and Mesa complains on stderr if XDG_RUNTIME_DIR is not set."""
    with _searching:
        unset = "XDG_RUNTIME_DIR" not in os.environ
        os.environ.setdefault("XDG_RUNTIME_DIR", os.devnull)
        lib.wgpuSetLogLevel(lib.WGPULogLevel_Off)
        try:
            yield
        finally:
            wgpu.logger.setLevel(wgpu.logger.level)
            if unset:
                del os.environ["XDG_RUNTIME_DIR"]
