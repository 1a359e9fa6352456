"""Chooses whether the lanes take neighbouring invocations, or the rounds of one invocation's loops."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from gust.devices import Launch
from gust_macros import passes
from gust_macros.analysis.rows import rows_of
from gust_macros.passes.spread import spread
from gust_macros.recursion import room_to_recurse
from gust_macros.tree import Kernel
from gust_macros.types import F64

# A long row has enough partial sums to hide the latency of an addition, and a short one has half as many.
_BYTES_AT_ONCE, _LONG = 128, 256
# The shortest rows that are better run one by one: of one length, and of several, which leave lanes idle.
# Builtins outside the loops then run in a single lane, so each `_NODES` of them ask for one element more.
_SHORTEST, _SHORTEST_UNEVEN, _NODES = 8, 3, 8


def scheduled(kernel: Kernel, compile: Callable[[Kernel], Launch]) -> Launch:
    """The choice depends on the shapes alone, so a call gives the same bits each time."""
    with room_to_recurse():
        found = rows_of(kernel)
    if found is None:
        return compile(kernel)
    most = _BYTES_AT_ONCE // (8 if any(row.buffer.element == F64 for row in found.rows) else 4)
    rows = [
        (row.length_in(kernel), (_SHORTEST if row.is_whole else _SHORTEST_UNEVEN) + found.other_work // _NODES)
        for row in found.rows
    ]

    @cache
    def launcher(lanes: int) -> Launch:
        return compile(passes.run(kernel, partial(spread, loops=found.loops, lanes=lanes)) if lanes else kernel)

    def launch(extent: tuple[int, int, int], storages: Any, sizes: tuple[int, ...], block: bytes) -> None:
        count, lanes = extent[0] * extent[1] * extent[2] or 1, 0
        for length_of, shortest in rows:
            if (length := length_of(count, sizes, block)) >= shortest:
                lanes = max(lanes, most if length >= _LONG else most // 2)
        launcher(lanes)(extent, storages, sizes, block)

    return launch
