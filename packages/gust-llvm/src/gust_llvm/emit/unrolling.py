"""Asks LLVM to unroll short loops, so that several loads are in flight."""

from gust_llvm.emit.frame import Frame
from gust_llvm.spelling import UNROLL_LATER
from gust_macros import tree
from gust_macros.tree.effects import summarise

# Sizes are in nodes, with calls inlined. A longer round waits for arithmetic, and copies only compile slower.
_TINY, _SHORT, _LONGEST_WITH_KNOWN_COUNT = 40, 80, 150
_MOST_WRITTEN_OUT, _MOST_ROUNDS = 2500, 32
_MOST_REGISTERS = 128


def _hint(name: str, *operands: str) -> str:
    return "!{" + ", ".join([f'!"llvm.loop.unroll.{name}"', *operands]) + "}"


# A loop costs a tiny round more than its work does, so the rounds that are left over are written out too.
_REMAINDER = _hint("followup_remainder", f"!{{!{UNROLL_LATER}}}")


def notes(frame: Frame, loop: tree.For | tree.While) -> str:
    """What follows the loop's last branch."""
    return _note(frame, [_hint("disable")] if frame.is_cold else _hints(loop))


def notes_of_a_copy(frame: Frame, words: int) -> str:
    """An array stays in registers only if every loop over it is written out, the one that fills it included."""
    return _note(frame, [_hint("full")] if words <= _MOST_REGISTERS else [])


def _note(frame: Frame, hints: list[str]) -> str:
    if not hints:
        return ""
    definitions = frame.module.definitions
    name = f"!{len(definitions) + 1}"
    definitions[name] = f"{name} = distinct !{{{', '.join([name, *hints])}}}"
    return f", !llvm.loop {name}"


def _hints(loop: tree.For | tree.While) -> list[str]:
    if isinstance(loop, tree.While):
        return []
    effects, _, size = summarise(loop.body)
    if effects.loops or effects.prints or (effects.barrier and not _indexes_a_local(loop)):
        return []
    if isinstance(loop.start, tree.Constant) and isinstance(loop.stop, tree.Constant):
        rounds = loop.stop.value - loop.start.value
        if rounds <= _MOST_ROUNDS and rounds * size <= _MOST_WRITTEN_OUT:
            return [_hint("full")]
        if effects.whole_groups or size > _LONGEST_WITH_KNOWN_COUNT:
            return []
        return [_hint("count", f"i32 {_MOST_ROUNDS if size * _MOST_ROUNDS <= _MOST_WRITTEN_OUT else 8}")]
    # LLVM cannot split off a remainder where threads meet, and would print a warning.
    if effects.whole_groups or size > _SHORT:
        return []
    return [_hint("count", "i32 8"), _REMAINDER] if size <= _TINY else [_hint("count", "i32 4")]


def _indexes_a_local(loop: tree.For) -> bool:
    items = (node for node in tree.walk(*loop.body) if isinstance(node, tree.Item))
    return any(isinstance(tree.root(item), tree.Local) for item in items)
