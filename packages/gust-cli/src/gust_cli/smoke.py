"""The kernel of `gust doctor --smoke`. Its artifacts are beside it, for the strict profiles."""

import numpy as np

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32


@gust.kernel
def square(id: SV_DispatchThreadID, x: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = x[id.x] * x[id.x]


def smoke(kind: str) -> str:
    x, out = np.arange(300, dtype=np.int32), np.zeros(300, np.int32)
    with gust.open_device(kind) as device, gust.use(device):
        square.dispatch(len(x), x, out)
    if not np.array_equal(out, x * x):
        raise gust.DeviceError(f"{device.name} gave wrong numbers")
    return f"a kernel gave the right numbers on {device.name}"
