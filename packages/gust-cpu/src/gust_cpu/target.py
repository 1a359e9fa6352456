"""The instruction sets that kernels are compiled for, and the choice of one for this machine."""

import platform
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from gust import DeviceError


@dataclass(frozen=True)
class Target:
    """`lanes` is the number of 32-bit values in a register. `needs` lists what the host must have."""

    name: str
    machines: tuple[str, ...]
    needs: tuple[str, ...]
    cpu: str
    lanes: int
    registers: int
    cheap_masks: bool
    pause: str
    has_f16: bool = True
    # Only AVX-512 gangs cover enough cache lines to gain from prefetches. With AVX2, they slow a Zen 3.
    prefetches: bool = False
    features: str = ""


_X86, _ARM = ("x86_64", "amd64"), ("aarch64", "arm64")
_AVX512 = ("avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd")
_AVX2 = ("avx2", "fma", "bmi", "bmi2", "lzcnt", "f16c", "movbe")

# Best first.
_TARGETS = (
    Target("avx512", _X86, _AVX512, "x86-64-v4", 16, 32, cheap_masks=True, pause="pause", prefetches=True),
    Target("avx2", _X86, _AVX2, "x86-64-v3", 8, 16, cheap_masks=False, pause="pause"),
    Target(
        "sse", _X86, ("sse4.2", "popcnt"), "x86-64-v2", 4, 16, cheap_masks=False, pause="pause", has_f16=False
    ),
    Target("neon", _ARM, (), "generic", 4, 32, cheap_masks=False, pause="isb"),
)


def available() -> dict[str, Target]:
    """The targets that this machine can run, best first. The best is tuned for this very processor."""
    machine = platform.machine().lower()
    features = llvm.get_host_cpu_features() if machine in _X86 else {}
    usable = [t for t in _TARGETS if machine in t.machines and all(map(features.get, t.needs))]
    if not usable:
        raise DeviceError(f"the CPU device needs x86-64 with SSE4.2, or ARM64, and this is {machine}")
    if features:
        flags = ",".join(f"{'+' if present else '-'}{name}" for name, present in sorted(features.items()))
        usable[0] = replace(usable[0], cpu=llvm.get_host_cpu_name(), features=flags)
    return {target.name: target for target in usable}


def choose(simd: str | None) -> Target:
    targets = available()
    if simd is None:
        return next(iter(targets.values()))
    if not isinstance(simd, str) or simd not in targets:
        raise DeviceError(f"simd={simd!r} is not one that this processor runs: {', '.join(targets)}")
    return targets[simd]
