"""The kernel that turns a count on the GPU into the grid of an indirect dispatch."""

from functools import cache

from gust import RWStructuredBuffer, SV_DispatchThreadID, Uniform, i32, u32
from gust._library.aliases import library
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import FOLD_PLANE, FOLD_ROW, MAX_GROUPS, Options, SlangModule
from gust_macros.source import capture
from gust_macros.translate import translate_kernel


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
    translation = translate_kernel(
        capture(size_grid),
        library(),
        workgroup_size=(1, 1, 1),
        independent=frozenset({"grid"}),
        type_arguments={},
    )
    return emit(translation.for_rank(1), Options())
