"""What a browser's WebGPU can be asked for."""

import math
from typing import NamedTuple

from gust_macros.analysis.uniformity import find_divergence
from gust_macros.convention import workgroup_bytes
from gust_macros.tree import Kernel

CAPABILITIES = ("f16", "subgroups")
_REMEDIES = {
    "f64": 'use `f32` with no `requires="f64"`, or move it to a module that the target neither has nor imports',
    "i64": 'remove `requires="i64"`: without it, 64-bit integers run as pairs of words',
}


class Need(NamedTuple):
    """`limit` is WebGPU's name. Every adapter grants `default`, and the build refuses more than `most`."""

    limit: str
    what: str
    need: int
    default: int
    most: int


def needs_of(kernel: Kernel) -> list[Need]:
    """Those past the defaults, which the module must ask the adapter for."""
    effects, (x, y, z) = kernel.entry.effects, kernel.workgroup_size
    shared = workgroup_bytes(kernel)
    # What a kernel prints or asserts goes to a buffer of its own.
    buffers = len(kernel.buffers) + (effects.prints or effects.asserts)
    invocations = math.prod(kernel.workgroup_size)
    needs = [
        Need("maxComputeInvocationsPerWorkgroup", "invocations in a workgroup", invocations, 256, 1024),
        Need("maxComputeWorkgroupSizeX", "invocations along x in a workgroup", x, 256, 1024),
        Need("maxComputeWorkgroupSizeY", "invocations along y in a workgroup", y, 256, 1024),
        Need("maxComputeWorkgroupSizeZ", "invocations along z in a workgroup", z, 64, 64),
        Need("maxComputeWorkgroupStorageSize", "bytes of workgroup memory", shared, 16_384, 65_536),
        Need("maxStorageBuffersPerShaderStage", "storage buffers", buffers, 8, 16),
    ]
    return [each for each in needs if each.need > each.default]


def obstacle(kernel: Kernel, requires: frozenset[str]) -> tuple[str, str] | None:
    """Why a browser cannot run this, and the remedy."""
    for capability, remedy in _REMEDIES.items():
        if capability in requires:
            return f"`{kernel.name}` needs {capability}, which WebGPU does not have", remedy
    for each in needs_of(kernel):
        if each.need > each.most:
            cause = (
                f"`{kernel.name}` needs {each.need:,} {each.what}, and a browser grants at most {each.most:,}"
            )
            return cause, f"use fewer; every browser grants {each.default:,}"
    effects = kernel.entry.effects
    if "subgroups" in requires and (found := find_divergence(kernel.functions, effects.writes, browser=True)):
        cause = (
            f"`{kernel.name}` has a barrier that a browser cannot prove uniform: it depends on {found.reason}"
        )
        return cause, "bound the loop by a constant, and keep the barrier out of any test of `subgroup_size()`"
    return None
