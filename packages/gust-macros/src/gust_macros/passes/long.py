"""Marks buffers of several axes that hold more elements than an i32 can count. `flatten` does the rest."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.tree import Buffer, Expr, Kernel
from gust_macros.tree.rewrite import M, Rewriter


def with_long_buffers(kernel: Kernel, numbers: Collection[int]) -> Kernel:
    """`numbers` counts the kernel's buffers."""
    kernel = _Lengthen({kernel.buffers[number] for number in numbers}).kernel(kernel)
    return replace(kernel, fingerprint=kernel.fingerprint.including(f"long {sorted(numbers)}"))


def counted_axes(kernel: Kernel) -> Iterator[tuple[int, tuple[int, ...]]]:
    """For each product of a buffer's lengths, such as `a.size`: the number of the buffer, and the axes."""
    for function in kernel.functions:
        for node in tree.walk(*function.body):
            if isinstance(node, tree.Apply) and node.primitive is p.multiply:
                lengths = [factor for factor in _factors(node) if isinstance(factor, tree.Length)]
                for buffer in {length.buffer for length in lengths}:
                    axes = tuple(length.axis for length in lengths if length.buffer is buffer)
                    yield kernel.buffers.index(buffer), axes


def _factors(expr: Expr) -> Iterator[Expr]:
    if isinstance(expr, tree.Apply) and expr.primitive is p.multiply:
        for operand in expr.operands:
            yield from _factors(operand)
    else:
        yield expr


class _Lengthen(Rewriter):
    def __init__(self, buffers: Collection[Buffer]) -> None:
        super().__init__()
        self._buffers = buffers

    def new_memory(self, memory: M) -> M:
        return (
            replace(memory, is_long=True) if isinstance(memory, Buffer) and memory in self._buffers else memory
        )
