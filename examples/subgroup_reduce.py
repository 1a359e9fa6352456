"""A kernel with two bodies: a tree in workgroup memory for any device, and a shorter way with subgroups."""

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32

BLOCK = 128


@gust.kernel(workgroup_size=BLOCK, independent=("total",))
def add_up(id: SV_DispatchThreadID, values: StructuredBuffer[i32], total: RWStructuredBuffer[i32]) -> None:
    partial = gust.workgroup_array(i32, BLOCK)
    place = gust.local_id().x
    partial[place] = values[id.x] if id.x < len(values) else 0
    stride = BLOCK // 2
    while stride > 0:
        gust.workgroup_barrier()
        if place < stride:
            partial[place] += partial[place + stride]
        stride //= 2
    if place == 0:
        gust.atomic_add(total, 0, partial[0])


@add_up.variant(requires="subgroups")
def _(id: SV_DispatchThreadID, values: StructuredBuffer[i32], total: RWStructuredBuffer[i32]) -> None:
    # Every invocation takes part, those past the extent too. Nothing here assumes a subgroup size.
    partial = gust.subgroup_add(values[id.x] if id.x < len(values) else 0)
    if gust.subgroup_elect():
        gust.atomic_add(total, 0, partial)


def main(n: int = 20_000) -> None:
    data = np.random.default_rng(0).integers(-1000, 1000, n, dtype=np.int32)
    device = gust.default_device()

    # A twin with no capabilities takes the first body.
    for where in device, gust.open_device("twin", capabilities=()):
        total = GpuVec.zeros(1, i32, device=where)
        add_up.dispatch(n, data, total)
        np.testing.assert_array_equal(total.to_numpy(), [data.sum()])

    body = "subgroups" if "subgroups" in device.capabilities else "workgroup memory"
    print(f"subgroup_reduce: {n} values summed with {body} on {device.name} match NumPy")


if __name__ == "__main__":
    main()
