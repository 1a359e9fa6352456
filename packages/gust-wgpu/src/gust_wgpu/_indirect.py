"""The kernel that turns a count on the GPU into the grid of an indirect dispatch.

Its artifacts are beside it, for the strict profiles. After a change, run `gust build gust_wgpu._indirect`.
"""

from functools import cache

from gust import RWStructuredBuffer, SV_DispatchThreadID, Uniform, i32, kernel, u32
from gust.devices.shaders import module_of
from gust_macros.slang.module import FOLD_PLANE, FOLD_ROW, MAX_GROUPS, SlangModule


@kernel(workgroup_size=1, independent="grid")
def size_grid(
    id: SV_DispatchThreadID,
    most: i32,
    group: i32,
    signed: bool,
    count: Uniform[u32],
    grid: RWStructuredBuffer[i32],
) -> None:
    """As `SlangModule.grid` does on the host."""
    invocations = i32(min(count, u32(most)))
    if signed and i32(count) < 0:
        invocations = 0
    groups = -(-invocations // group)
    rows = -(-groups // FOLD_ROW)
    folds = groups > MAX_GROUPS
    grid[0] = FOLD_ROW if folds else groups
    grid[1] = min(rows, FOLD_PLANE) if folds else 1
    grid[2] = -(-rows // FOLD_PLANE) if folds else 1


@cache
def sizing_module() -> SlangModule:
    (program,) = size_grid._programs(size_grid._declared_independent(), {}, frozenset()).values()
    return module_of(program.tree, frozenset(), spirv=False, debug=False)[0]
