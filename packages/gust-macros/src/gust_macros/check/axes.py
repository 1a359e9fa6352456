"""Makes the indices of a `par_for` body from the position of its invocation."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from gust_macros import primitives
from gust_macros.check.frame import Frame
from gust_macros.tree import Expr, Local, Position, Variable
from gust_macros.tree.build import part
from gust_macros.tree.terms import Term
from gust_macros.types import I32, IVEC3, U32

# An axis counts from zero, or from a start that is passed, with a fixed step or with one that is passed too.
Axis: TypeAlias = int | Literal["length", "range"]
# The axes that a dispatch has. Any more share the last of those.
DISPATCH_AXES = 3


def indices_of(frame: Frame, names: Sequence[str], axes: Sequence[Axis]) -> tuple[list[Expr], list[Variable]]:
    """Slowest first. It also gives new parameters: each start and step, then each length of a shared axis."""
    passed: list[Variable] = []

    def parameter(name: str) -> Term:
        passed.append(Variable(name, I32))
        return Term(Local(I32, passed[-1]))

    lines = [
        (None, 1)
        if axis == "length"
        else (parameter(f"{name}.start"), parameter(f"{name}.step") if axis == "range" else axis)
        for name, axis in zip(names, axes, strict=True)
    ]
    thread = Position(IVEC3, "thread")
    counts = [Term(part(thread, axis)) for axis in reversed(range(min(len(axes), DISPATCH_AXES)))]
    for name in reversed(names[1 : len(names) - DISPATCH_AXES + 1] if len(names) > DISPATCH_AXES else ()):
        rest, length = Term(frame.share(counts[0].to(U32).expr)), parameter(f"{name}.length").to(U32)
        counts[:1] = (rest.apply(each, length).to(I32) for each in (primitives.quotient, primitives.remainder))
    indices = []
    for count, (start, step) in zip(counts, lines, strict=True):
        if start is not None:
            count = start + (count if isinstance(step, int) and step == 1 else count * step)
        frame.counts.add(count.expr)
        indices.append(count.expr)
    return indices, passed
