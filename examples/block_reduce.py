"""Workgroup memory and barriers: each workgroup sums its block in a tree, until one value is left."""

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32

BLOCK = 128


@gust.kernel(workgroup_size=BLOCK, independent=("sums",))
def sum_blocks(id: SV_DispatchThreadID, values: StructuredBuffer[f32], sums: RWStructuredBuffer[f32]) -> None:
    partial = gust.workgroup_array(f32, BLOCK)
    lane = gust.local_id().x
    # A kernel with a barrier runs whole workgroups, so the last one reaches past the extent.
    partial[lane] = values[id.x] if id.x < len(values) else 0.0
    stride = BLOCK // 2
    while stride > 0:
        gust.workgroup_barrier()
        if lane < stride:
            partial[lane] += partial[lane + stride]
        stride //= 2
    if lane == 0:
        sums[gust.group_id().x] = partial[0]


def main(n: int = 100_000) -> None:
    data = np.random.default_rng(0).random(n, dtype=np.float32)

    values = GpuVec.from_numpy(data)
    while len(values) > 1:
        sums = GpuVec.empty(-(-len(values) // BLOCK), f32)
        sum_blocks.dispatch(len(values), values, sums)
        values = sums

    np.testing.assert_allclose(values.to_numpy(), [data.sum(dtype=np.float64)], rtol=1e-5)
    print(f"block_reduce: {n} values summed on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
