"""Finds the loops at which an invocation can be given up, and later run again with the same result."""

from collections.abc import Collection
from typing import NamedTuple

from gust_macros import tree
from gust_macros.tree import Block, Expr, Function, Kernel, Stmt
from gust_macros.tree.effects import summarise


class Restarts(NamedTuple):
    """It `repeats_stores` if an invocation may have stored something by the time that it reaches a loop."""

    loops: list[Stmt]
    repeats_stores: bool


class _Past(NamedTuple):
    """What an invocation may have done to the buffers that the kernel writes. Either alone can be repeated."""

    has_read: bool = False
    has_stored: bool = False

    def joined(self, other: "_Past") -> "_Past":
        return _Past(self.has_read or other.has_read, self.has_stored or other.has_stored)


def restarts_of(kernel: Kernel, loops: Collection[Stmt]) -> Restarts:
    """Among `loops`, for a kernel with no atomics."""
    written, at_entry, at_loop = kernel.entry.effects.writes, dict[Function, _Past](), dict[Stmt, _Past]()

    def done_by(*block: Stmt) -> _Past:
        effects = summarise(block)[0]
        return _Past(bool(effects.reads & written), bool(effects.writes))

    def follow(block: Block, past: _Past) -> None:
        for stmt in block:
            heads = [each for each in tree.children(stmt) if isinstance(each, Expr)]
            if isinstance(stmt, tree.While):
                past = past.joined(done_by(stmt))
            elif heads:
                # The place of a store is not read, though its indices are.
                read = [heads[1], *tree.children(heads[0])] if isinstance(stmt, tree.Assign) else heads
                past = past.joined(
                    done_by(*(tree.Return(stmt.location, e) for e in read if isinstance(e, Expr)))
                )
            at_loop[stmt] = at_loop.get(stmt, past).joined(past)
            for call in (stmt, *tree.walk(*heads)):
                if isinstance(call, tree.Call | tree.Invoke):
                    at_entry[call.function] = at_entry.get(call.function, past).joined(past)
            if isinstance(stmt, tree.If):
                follow(stmt.then, past)
                follow(stmt.otherwise, past)
            past = past.joined(done_by(stmt))
            if isinstance(stmt, tree.For | tree.While):
                follow(stmt.body, past)

    for function in reversed(kernel.functions):
        if not function.builtin:
            follow(function.body, at_entry.get(function, _Past()))
    found = [loop for loop in loops if not all(at_loop[loop])]
    return Restarts(found, any(at_loop[loop].has_stored for loop in found))
