"""Which way of cutting up the work suits a device. Each algorithm has a tiling for each schedule."""

from typing import Literal, TypeAlias

import gust

# parallel: every invocation is a hardware thread, as on a GPU.
# looped: one thread runs a whole workgroup, in loops over SIMD lanes, as on a CPU.
# tiny: the parallel kernels, on tiles so small that an interpreter finishes and short inputs reach every path.
Schedule: TypeAlias = Literal["parallel", "looped", "tiny"]


def schedule_of(device: gust.Device) -> Schedule:
    properties = device.properties
    if properties.is_interpreted:
        return "tiny"
    return "parallel" if properties.has_thread_per_invocation else "looped"
