"""How data is cut into tiles on each device, and the scan across a workgroup that all algorithms share."""

from typing import Any, NamedTuple

import gust
from gust import i32
from gust_algo._elements import Function, T, specialised

# WebGPU promises this much workgroup memory.
PORTABLE_BYTES = 16 * 1024


class Tiling(NamedTuple):
    """A workgroup of `threads`, a power of two, takes `items` elements for each. One thread is a CPU's loop."""

    threads: int
    items: int

    @property
    def size(self) -> int:
        return self.threads * self.items

    def tiles(self, count: int) -> int:
        """Empty data has one tile too, so that its result gets written."""
        return max(1, -(-count // self.size))


# Striped: neighbouring threads read neighbouring elements, which also makes whole vectors on a CPU.
STRIPED = {"parallel": Tiling(256, 32), "looped": Tiling(32, 256), "tiny": Tiling(8, 4)}
# Ordered: each thread takes a run of elements. An odd length spreads the runs over the memory's banks.
ORDERED = {"parallel": Tiling(256, 13), "looped": Tiling(1, 8192), "tiny": Tiling(8, 3)}


@specialised
def fitted(tiling: Tiling, element: Any, staged: bool) -> Tiling:
    """Shrinks a tiling until a large element's totals, and a `staged` tile of it, fit in workgroup memory."""
    dtype = gust.dtype(element)
    stride = dtype.itemsize * (4 if dtype.base.kind == "b" else 1)
    stride = stride * 4 // 3 if dtype.shape[-1:] == (3,) else stride
    threads, items = tiling.threads, tiling.items
    while threads > 1 and stride * threads * (1.5 + (items if staged else 0)) > PORTABLE_BYTES:
        if staged and items > 3:
            items -= 2
        else:
            threads //= 2
    return Tiling(threads, items) if threads > 1 else ORDERED["looped"]


@gust.gpu
def add(a: T, b: T) -> T:
    return a + b  # type: ignore[operator, no-any-return]


@specialised
def workgroup_scan(combine: Function, element: Any, threads: int) -> Function:
    """A helper that takes a value from each thread, and gives the total of the earlier threads and of all."""
    Total: Any = element
    shift = threads.bit_length() // 2
    width, rows = 1 << shift, threads >> shift

    @gust.gpu
    def scan_workgroup(value: Total, identity: Total) -> tuple[Total, Total]:
        # One spare cell after each row keeps the rows in different banks.
        cells = gust.workgroup_array(Total, threads + rows)
        heads = gust.workgroup_array(Total, rows + 1)
        thread: i32 = gust.local_id().x
        row = thread >> shift
        cells[thread + row] = value
        gust.workgroup_barrier(atomics=False)
        if thread < rows:
            total = identity
            for column in range(width):
                item = cells[thread * (width + 1) + column]
                cells[thread * (width + 1) + column] = total
                total = combine(total, item)
            heads[thread] = total
        gust.workgroup_barrier(atomics=False)
        if thread == 0:
            total = identity
            for head in range(rows):
                item = heads[head]
                heads[head] = total
                total = combine(total, item)
            heads[rows] = total
        gust.workgroup_barrier(atomics=False)
        return combine(heads[row], cells[thread + row]), heads[rows]

    return scan_workgroup
