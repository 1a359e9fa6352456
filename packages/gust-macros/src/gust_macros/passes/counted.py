"""Makes a kernel take the number of its invocations from a buffer."""

from dataclasses import replace

from gust_macros.tree import Buffer, Element, If, Kernel, Position, Return, Site
from gust_macros.tree.builder import summarised
from gust_macros.tree.terms import Term
from gust_macros.types import IVEC3, Scalar


def counted(kernel: Kernel, count_type: Scalar) -> Kernel:
    """The same flat kernel with one more parameter, the count. The extent of a launch is its greatest value.

    Where whole workgroups run, those that start below the count do.
    """
    entry, count = kernel.entry, Buffer("count", count_type, 0, writable=False, independent=True)
    first = Term(Position(IVEC3, "thread")).x
    if entry.effects.whole_groups:
        first = Term(Position(IVEC3, "group")).x * kernel.workgroup_size[0]
    is_past = first.to(count_type) >= Term(Element(count_type, count, (), Site(entry.location, ())))
    guard = If(entry.location, is_past.expr, (Return(entry.location, None),), ())
    return replace(
        kernel,
        parameters=(*kernel.parameters, count),
        functions=(*kernel.functions[:-1], summarised(replace(entry, body=(guard, *entry.body)))),
        fingerprint=kernel.fingerprint.including(f"counted {count_type}"),
    )
