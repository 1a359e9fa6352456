"""Decides whether a kernel can run in the fragment stage, where each pixel computes one element."""

from dataclasses import dataclass

from gust_macros import tree
from gust_macros.analysis.streams import OwnElements
from gust_macros.diagnostics import Code
from gust_macros.tree import Buffer, Kernel, Location
from gust_macros.types import FORMATS, leaf_count


@dataclass(frozen=True)
class Obstacle:
    code: Code
    cause: str
    location: Location


def compatible_shapes(kernel: Kernel) -> tuple[str, ...]:
    return ("grid",) if pixel_obstacle(kernel) else ("grid", "pixel")


def pixel_obstacle(kernel: Kernel) -> Obstacle | None:
    """The rules are conservative. A fragment may be shaded twice, so its writes must be safe to repeat."""
    entry, effects = kernel.entry, kernel.entry.effects
    outputs = tuple(buffer for buffer in kernel.buffers if buffer.writable)
    features = {
        "uses workgroup memory": kernel.shared,
        "has a barrier": effects.barrier,
        "uses subgroups": effects.subgroups,
        "uses `local_id` or `group_id`": effects.positions - {"thread"},
        "uses an atomic operation": effects.atomics,
        "prints": effects.prints,
        "writes a texture": any(buffer.texture for buffer in outputs),
        "sets `workgroup_size`": kernel.has_own_size,
        "uses `id.y` or `id.z`": kernel.rank > 1,
    }
    for what, found in features.items():
        if found:
            return Obstacle(Code.PIXEL_FEATURE, f"it {what}", entry.location)
    if not outputs:
        return Obstacle(Code.PIXEL_OUTPUT, "it has no output buffer", entry.location)
    for buffer in outputs:
        if buffer.independent:
            return Obstacle(Code.PIXEL_OUTPUT, f"`{buffer.name}` need not match the extent", entry.location)
        # No GPU renders to three channels.
        if all(buffer.element != one.texel or leaf_count(one.texel) == 3 for one in FORMATS.values()):
            cause = f"`{buffer.name}` holds `{buffer.element}`, not a 32-bit scalar or a vector of two or four"
            return Obstacle(Code.PIXEL_OUTPUT, cause, entry.location)
    return _access_obstacle(kernel, outputs)


def _access_obstacle(kernel: Kernel, outputs: tuple[Buffer, ...]) -> Obstacle | None:
    entry = kernel.entry
    flow, location = OwnElements(entry.body, outputs), entry.location
    # An assignment's place is the very next node.
    is_place = False
    for node in tree.walk(*entry.body):
        location = node.location if isinstance(node, tree.Stmt) else location
        match node:
            case tree.Return():
                return Obstacle(Code.PIXEL_COVERAGE, "it has a `return`", location)
            case tree.Call() | tree.Invoke() if set(outputs) & (
                node.function.effects.reads | node.function.effects.writes
            ):
                return Obstacle(Code.PIXEL_ACCESS, f"`{node.function.name}` uses an output", location)
            case tree.Access(memory=Buffer() as buffer) if buffer in outputs:
                if not is_place:
                    cause = f"it reads `{buffer.name}`, or writes part of an element"
                    return Obstacle(Code.PIXEL_ACCESS, cause, location)
                if isinstance(node, tree.Quad) or not flow.is_position(node.indices[0]):
                    cause = f"it writes `{buffer.name}` elsewhere than at `id.x`"
                    return Obstacle(Code.PIXEL_ACCESS, cause, location)
        is_place = isinstance(node, tree.Assign)
    covered = flow.block(entry.body, frozenset())
    for buffer in outputs:
        if buffer not in covered:
            return Obstacle(
                Code.PIXEL_COVERAGE, f"it does not write `{buffer.name}` on every path", entry.location
            )
    return None
