"""Finds the machine's adapters."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import wgpu

from gust import DeviceError
from gust_wgpu._native import NULL, Handle, ffi, lib, owned, text_of, view_of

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
    uses_dxc: bool = False

    @property
    def compiler_traits(self) -> frozenset[str]:
        """What `gust.devices.shaders.module_of` must work round. Vulkan on a Mac ends in Metal too."""
        if self.backend == "dx12":
            return frozenset({"fast_maths"} if self.uses_dxc else {"fast_maths", "fxc"})
        return frozenset({"fast_maths"} if sys.platform == "darwin" else ())

    @property
    def has_watchdog(self) -> bool:
        return sys.platform in ("darwin", "win32") and self.kind != "software"

    def __str__(self) -> str:
        return f"{self.name} ({self.backend})"


def find_adapters(backends: Sequence[str]) -> list[Adapter]:
    global _started_in
    if _started_in not in (None, os.getpid()):
        raise DeviceError(
            "this process was forked after its parent had started a GPU driver, which does not survive that; "
            'start worker processes with multiprocessing.get_context("spawn")'
        )
    dxc = _dxc() if "dx12" in backends else None
    adapters = _enumerate(backends, dxc)
    # wgpu leaves out every adapter if DXC does not load, and one whose driver is too old for it.
    if dxc and not any(each.backend == "dx12" and each.kind != "software" for each in adapters):
        names = {each.name for each in adapters if each.backend == "dx12"}
        adapters += [each for each in _enumerate(["dx12"], None) if each.name not in names]
    if any(adapter.kind != "software" for adapter in adapters):
        _started_in = os.getpid()
    return adapters


def _dxc() -> Path | None:
    """Direct3D's newer compiler, which slangpy carries. Windows itself has only FXC."""
    if sys.platform == "win32" and os.environ.get("GUST_FXC") != "1":
        spec = find_spec("slangpy")
        if spec and spec.origin and (path := Path(spec.origin).with_name("dxcompiler.dll")).is_file():
            return path
    return None


def _enumerate(backends: Sequence[str], dxc: Path | None) -> list[Adapter]:
    extras, dxc_path = ffi.new("WGPUInstanceExtras *"), view_of(str(dxc))
    extras.dx12ShaderCompiler = lib.WGPUDx12Compiler_Dxc if dxc else lib.WGPUDx12Compiler_Fxc
    if dxc:
        extras.dxcPath, extras.dxcMaxShaderModel = dxc_path, lib.WGPUDxcMaxShaderModel_V6_7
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
        uses_dxc = backend == "dx12" and dxc is not None
        adapters.append(Adapter(owned(handle, lib.wgpuAdapterRelease), name, backend, kind, sizes, uses_dxc))
        lib.wgpuAdapterInfoFreeMembers(info[0])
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
