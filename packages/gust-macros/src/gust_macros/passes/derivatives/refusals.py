"""Why something has no derivative."""

import linecache

from gust_macros.diagnostics import Code, Refusal, Span
from gust_macros.passes.derivatives.ssa import Op, Region, walk
from gust_macros.tree import Location

CUT = "if no derivative should pass, wrap its operands in `gust.stop_gradient`"


def refusal(at: Location, cause: str, remedy: str, code: Code = Code.NO_DERIVATIVE) -> Refusal:
    found = Refusal(code, cause, remedy, Span(at.filename, linecache.getlines(at.filename), at.lineno))
    found.located = False  # The call that asked for the derivative is still to be named.
    return found


def unknowns(region: Region) -> list[Op]:
    """The loads and atomics whose results it needs, and cannot have by running them again."""
    return [op.detail for op in walk(region) if op.kind == "unknown"]


def unrepeatable(op: Op) -> Refusal:
    name = op.detail.memory.name
    if op.kind == "atomic":
        cause = (
            f"the derivative needs what this atomic operation on `{name}` gave, which a second run would not"
            " repeat"
        )
        return refusal(op.location, cause, "store that result in one kernel, and use it in the next")
    cause = f"a derivative cannot pass through `{name}`, which the function both reads and writes"
    return refusal(
        op.location, cause, "keep the values in a local array, or record the kernel with `gust.Tape`"
    )
