"""Finds the machine's GPUs without their drivers, to say why GUST cannot use one and what would mend that."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gust import _profiles
from gust._devices import providers
from gust._errors import DeviceError

ROOT = Path("/")
# By PCI's numbers. Any other display controller is a server's or a virtual machine's console.
_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_DISPLAY_CLASS = "0x03"
# Files that a vendor's driver makes. A sandbox may show these and no PCI devices.
_SIGNS = {
    "NVIDIA": ("dev/nvidiactl", "proc/driver/nvidia", "usr/lib/wsl/lib/libcuda.so.1"),
    "AMD": ("dev/kfd",),
}
_WINDOWS_SIGNS = {"NVIDIA": "nvcuda.dll", "AMD": "amdxc64.dll"}
_HIDING = {"NVIDIA": "CUDA_VISIBLE_DEVICES", "AMD": "HIP_VISIBLE_DEVICES"}
_VULKAN = "install the Vulkan loader and a driver; on Debian, libvulkan1 and mesa-vulkan-drivers"


class Obstacle(NamedTuple):
    cause: str
    remedy: str


def vendors() -> list[str]:
    """The makers of the machine's GPUs, less those whose cards the user has hidden."""
    found = set()
    if sys.platform == "win32":
        system = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32")
        found = {vendor for vendor, name in _WINDOWS_SIGNS.items() if (system / name).exists()}
    else:
        found = {vendor for vendor, names in _SIGNS.items() if any(os.access(ROOT / n, os.F_OK) for n in names)}
        for device in (ROOT / "sys/bus/pci/devices").glob("*"):
            with suppress(OSError, KeyError):
                if (device / "class").read_text().startswith(_DISPLAY_CLASS):
                    found.add(_VENDORS[(device / "vendor").read_text().strip()])
    hidden = {vendor for vendor, name in _HIDING.items() if os.environ.get(name) in ("", "-1")}
    return [vendor for vendor in _VENDORS.values() if vendor in found - hidden]


def obstacle() -> Obstacle | None:
    """For a machine on which wgpu finds no hardware. None if it has no GPU, or one that CUDA drives."""
    if not (found := vendors()):
        return None
    vendor, profile = found[0], _profiles.current()
    has = f"this machine has an {vendor} GPU"
    installed = {each.package: each for each in providers.installed(scan=False)}
    if vendor == "NVIDIA":
        if (cuda := installed.get("gust-compute-cuda")) is None:
            return Obstacle(f"{has}, and CUDA's backend is not installed", "install gust-compute-cuda")
        try:
            cuda.open({"adapter": 0}).close()
        except DeviceError as error:
            cause, _, remedy = str(error).rpartition("; ")
            if not cause:
                cause, remedy = remedy, "check that nvidia-smi lists the card, and CUDA_VISIBLE_DEVICES"
            return Obstacle(f"{has}, but {cause}", f"{remedy} (in a container, also pass it --gpus all)")
        if profile.ships:
            return Obstacle(
                f"{has}, but GUST_PROFILE={profile} runs artifacts, which need Vulkan",
                "install the Vulkan loader (Debian's libvulkan1), or set GUST_DEVICE=cuda",
            )
        return None
    if "gust-compute-wgpu" not in installed:
        return Obstacle(f"{has}, and wgpu's backend is not installed", "install gust-compute-wgpu")
    if sys.platform == "win32":
        return Obstacle(f"{has}, but no adapter for it was found", "update the GPU's driver")
    remedy = _VULKAN + (
        "; for an Instinct card, ROCm 6 or newer and gust-compute-hip" if vendor == "AMD" else ""
    )
    return Obstacle(f"{has}, but no adapter for it was found", remedy)
