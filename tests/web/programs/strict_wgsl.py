"""Kernels whose plain translation a browser's compiler would refuse."""

import math

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32


@gust.kernel(independent=True)
def constants(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32], bits: RWStructuredBuffer[i32]) -> None:
    minus, zero, hundred, far = -1.0, 0.0, 100.0, 32
    out[0] = gust.sqrt(minus)
    out[1] = gust.log(zero)
    out[2] = gust.exp(hundred)
    out[3] = math.inf
    out[4] = math.nan
    out[5] = gust.clamp(out[5], zero + 2.0, -minus)
    bits[0] <<= far
    bits[1] >>= far + 8


@gust.kernel(workgroup_size=64, independent=("total",))
def rounds(id: SV_DispatchThreadID, x: StructuredBuffer[f32], total: RWStructuredBuffer[f32]) -> None:
    """A barrier after an assertion, in a loop whose bound is in workgroup memory, and a float atomic."""
    values, lane = gust.workgroup_array(f32, 64), gust.local_id().x
    values[lane] = x[id.x] if id.x < len(x) else 0.0
    assert values[lane] >= 0.0
    for _ in range(int(gust.workgroup_uniform_load(values, 0))):
        gust.workgroup_barrier()
        gust.atomic_add(total, 0, values[63 - lane])


@gust.kernel(workgroup_size=64, independent=("size",), requires="subgroups")
def butterfly(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32], size: RWStructuredBuffer[i32]) -> None:
    total, mask = x[id.x], 1
    while mask < gust.subgroup_size():
        total += gust.subgroup_shuffle_xor(total, mask)
        mask *= 2
    x[id.x] = total
    if id.x == 0:
        size[0] = mask
