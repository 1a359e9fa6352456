"""Asks LLVM to unroll short loops, so that several loads are in flight."""

from gust_llvm.emit.frame import Frame
from gust_macros import tree
from gust_macros.tree.effects import summarise

# In nodes, with calls inlined: a loop that is written out whole, and one round of any other.
_MOST_WRITTEN_OUT, _LONGEST_ROUND = 2000, 150
_MOST_ROUNDS, _TINY = 32, 40


def notes(frame: Frame, loop: tree.For | tree.While) -> str:
    """What follows the loop's last branch."""
    if (request := 'disable"' if frame.is_cold else _request(loop)) is None:
        return ""
    definitions = frame.module.definitions
    name = f"!{len(definitions) + 1}"
    definitions[name] = f'{name} = distinct !{{{name}, !{{!"llvm.loop.unroll.{request}}}}}'
    return f", !llvm.loop {name}"


def _request(loop: tree.For | tree.While) -> str | None:
    if isinstance(loop, tree.While):
        return None
    effects, _, size = summarise(loop.body)
    if effects.loops or effects.barrier or effects.prints:
        return None
    if isinstance(loop.start, tree.Constant) and isinstance(loop.stop, tree.Constant):
        rounds = loop.stop.value - loop.start.value
        if rounds <= _MOST_ROUNDS and rounds * size <= _MOST_WRITTEN_OUT:
            return 'full"'
        return 'count", i32 8' if size <= _LONGEST_ROUND else None
    has_check = any(type(node) is tree.Checked for node in tree.walk(*loop.body))
    # LLVM's own choice is good for a tiny round, which has no check.
    return 'count", i32 4' if size <= _LONGEST_ROUND and (has_check or size > _TINY) else None
