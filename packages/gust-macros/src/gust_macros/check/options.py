"""Checks what a kernel's decorator asks for: a shape, portable limits, or a variant's signature."""

import math
from dataclasses import replace

from gust_macros.analysis.shapes import pixel_obstacle
from gust_macros.annotations import namespace_of, read_signature
from gust_macros.convention import workgroup_bytes
from gust_macros.diagnostics import Code, Refusal, Span
from gust_macros.source import Source
from gust_macros.tree import Kernel

_OR_GRID = 'or remove `shape="pixel"`'
_PIXEL_REMEDIES = {
    Code.PIXEL_FEATURE: f"do without that, {_OR_GRID}",
    Code.PIXEL_OUTPUT: f"give each invocation an output of one, two or four 32-bit numbers, {_OR_GRID}",
    Code.PIXEL_ACCESS: f"use an output only as `out[id.x] = ...`, {_OR_GRID}",
    Code.PIXEL_COVERAGE: f"write `out[id.x] = ...` on every path, with no `return`, {_OR_GRID}",
}


def pin_to_pixel(kernel: Kernel, source: Source) -> Kernel:
    if obstacle := pixel_obstacle(kernel):
        span = Span(obstacle.location.filename, source.lines, obstacle.location.lineno)
        remedy = _PIXEL_REMEDIES[obstacle.code]
        raise Refusal(
            obstacle.code, f"`{kernel.name}` cannot be a pixel kernel: {obstacle.cause}", remedy, span
        )
    return replace(kernel, shape="pixel")


def check_portable(kernel: Kernel) -> None:
    """The limits are WebGPU's defaults, which every browser and adapter offers."""
    effects, size = kernel.entry.effects, kernel.workgroup_size
    shared = workgroup_bytes(kernel)
    needs = {
        "invocations in a workgroup": (math.prod(size), 256),
        "invocations along a workgroup's z axis": (size[2], 64),
        # What a kernel prints or asserts goes to a buffer of its own.
        "storage buffers": (len(kernel.buffers) + (effects.prints or effects.asserts), 8),
        "bytes of workgroup memory": (shared, 16_384),
    }
    for what, (needed, limit) in needs.items():
        if needed > limit:
            cause = f"`{kernel.name}` needs {needed:,} {what}, and the portable limit is {limit:,}"
            raise Refusal(Code.PORTABLE, cause, 'use fewer, or remove `limits="portable"`')


def check_same_signature(kernel: Source, variant: Source) -> None:
    ours, theirs = (read_signature(s, namespace_of(s, {}), kernel=True).parameters for s in (kernel, variant))
    if [(p.name, p.type, repr(p.default)) for p in ours] != [(p.name, p.type, repr(p.default)) for p in theirs]:
        cause = f"this variant's parameters differ from those of `{kernel.function.__name__}`"
        raise Refusal(Code.VARIANT, cause, "give both the same names, types and defaults")
