"""A store whose value reads other parts of its target, as a stencil's does, with no copy of the value.

It goes to new memory, which also gets the few elements around the target. The allocation then takes that
memory, and whatever has yet to read the old contents keeps the old.
"""

import threading
from collections.abc import Iterable, Iterator

from gust import GpuVec
from gust._data.allocation import Allocation
from gust._data.shapes import Shape, merged_axes
from gust._data.vec import view_of
from gust._devices.pool import PooledStorage
from gust_array._fusion.graph import Array, Node

# Under this, two more passes over the target take less time than the launches for what is around it.
LEAST_BYTES = 1 << 22


def surroundings(target: Array) -> list[Array] | None:
    """Views of all the rest of its allocation. None unless that may move, and the target is most of it."""
    memory, stride = target._allocation, target._format.stride
    if target._nbytes < max(LEAST_BYTES, memory.size * 3 // 4) or memory.size % stride:
        return None
    # A call keeps the address, and so may another library's graph, or another thread for a moment.
    if (
        memory.is_pinned
        or memory.device._is_shared
        or type(memory.space) is not PooledStorage
        or not is_alone()
    ):
        return None
    order = sorted(range(target.ndim), key=lambda axis: -target.strides[axis])
    ordered = target.transpose(order)
    sizes, (steps,) = merged_axes(ordered.shape, [ordered.strides])
    gaps = list(_gaps(target._offset, sizes, steps, stride, memory.size))
    if steps[-1] != stride or any(shape[-1] < 0 for _, shape, _ in gaps):
        return None
    return [view_of(memory, target._format, *gap, False) for gap in gaps if gap[1][-1]]


def is_alone() -> bool:
    """GUST's own threads touch a buffer only for a job or a call, and a store comes after those."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    return all(each.name.startswith("gust-") for each in others)


def _gaps(offset: int, sizes: Shape, steps: Shape, stride: int, end: int) -> Iterator[tuple[int, Shape, Shape]]:
    """The offset, the shape and the strides of each."""
    span = sizes[-1] * stride
    for axis in reversed(range(len(sizes) - 1)):
        shape = (*sizes[:axis], sizes[axis] - 1, (steps[axis] - span) // stride)
        yield offset + span, shape, (*steps[: axis + 1], stride)
        span += (sizes[axis] - 1) * steps[axis]
    yield 0, (offset // stride,), (stride,)
    yield offset + span, ((end - offset - span) // stride,), (stride,)


def in_other(vec: Array, memory: Allocation) -> Array:
    """The same view of another allocation of that size."""
    view = view_of(memory, vec._format, vec._offset, vec._shape, vec._strides, False)
    view._is_whole = vec._is_whole
    return view


def redirect(nodes: Iterable[Node], old: Allocation, new: Allocation) -> None:
    """Makes all that these nodes read of one allocation come from another."""
    waiting, seen = list(nodes), set()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        if node.stored is not None and node.stored._allocation is old:
            node.stored = in_other(node.stored, new)
        for place, operand in enumerate(node.operands):
            if isinstance(operand, Node):
                waiting.append(operand)
            elif isinstance(operand, GpuVec) and operand._allocation is old:
                node.operands[place] = in_other(operand, new)
