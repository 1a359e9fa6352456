"""Makes a kernel take the number of its invocations from a buffer."""

from dataclasses import replace

from gust_macros import primitives as p
from gust_macros.analysis.effects import summarise
from gust_macros.check.build import apply, convert, part
from gust_macros.tree import Buffer, Element, If, Kernel, Position, Return, Site
from gust_macros.types import IVEC3, Scalar


def counted(kernel: Kernel, count_type: Scalar) -> Kernel:
    """The same flat kernel with one more parameter, the count. The extent of a launch is its greatest value.

    Where whole workgroups run, those that start below the count do.
    """
    entry, count = kernel.entry, Buffer("count", count_type, 0, writable=False, independent=True)
    first = part(Position(IVEC3, "thread"), 0)
    if entry.effects.whole_groups:
        first = apply(p.multiply, part(Position(IVEC3, "group"), 0), kernel.workgroup_size[0])
    limit = Element(count_type, count, (), Site(entry.location, ()))
    guard = If(
        entry.location,
        apply(p.greater_equal, convert(first, count_type), limit),
        (Return(entry.location, None),),
        (),
    )
    body = (guard, *entry.body)
    effects, _, size = summarise(body)
    entry = replace(entry, body=body, effects=effects, size=size)
    kernel = replace(kernel, fingerprint=kernel.fingerprint.including(f"counted {count_type}"))
    return replace(kernel, parameters=(*kernel.parameters, count), functions=(*kernel.functions[:-1], entry))
