"""Asks LLVM to unroll short loops, so that several loads are in flight."""

from gust_llvm.emit.frame import Frame
from gust_macros import tree
from gust_macros.tree.effects import summarise

# In nodes, with calls inlined: a loop that is written out whole, and one round of any other.
_MOST_WRITTEN_OUT, _LONGEST_ROUND = 2000, 150
_MOST_ROUNDS, _TINY = 32, 40
_MOST_REGISTERS = 128


def notes(frame: Frame, loop: tree.For | tree.While) -> str:
    """What follows the loop's last branch."""
    return _note(frame, 'disable"' if frame.is_cold else _request(loop))


def notes_of_a_copy(frame: Frame, words: int) -> str:
    """An array stays in registers only if every loop over it is written out, the one that fills it included."""
    return _note(frame, 'full"' if words <= _MOST_REGISTERS else None)


def _note(frame: Frame, request: str | None) -> str:
    if request is None:
        return ""
    definitions = frame.module.definitions
    name = f"!{len(definitions) + 1}"
    definitions[name] = f'{name} = distinct !{{{name}, !{{!"llvm.loop.unroll.{request}}}}}'
    return f", !llvm.loop {name}"


def _request(loop: tree.For | tree.While) -> str | None:
    if isinstance(loop, tree.While):
        return None
    effects, _, size = summarise(loop.body)
    if effects.loops or effects.prints or (effects.barrier and not _indexes_a_local(loop)):
        return None
    if isinstance(loop.start, tree.Constant) and isinstance(loop.stop, tree.Constant):
        rounds = loop.stop.value - loop.start.value
        if rounds <= _MOST_ROUNDS and rounds * size <= _MOST_WRITTEN_OUT:
            return 'full"'
        return 'count", i32 8' if size <= _LONGEST_ROUND and not effects.barrier else None
    if effects.barrier:
        return None
    has_check = any(type(node) is tree.Checked for node in tree.walk(*loop.body))
    # LLVM's own choice is good for a tiny round, which has no check.
    return 'count", i32 4' if size <= _LONGEST_ROUND and (has_check or size > _TINY) else None


def _indexes_a_local(loop: tree.For) -> bool:
    items = (node for node in tree.walk(*loop.body) if isinstance(node, tree.Item))
    return any(isinstance(tree.root(item), tree.Local) for item in items)
