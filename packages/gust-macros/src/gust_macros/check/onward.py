"""What may run after a statement, and which places that reads and stores to. It goes by the text alone."""

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

# A name, and the steps from it, as in `("points", "[i]", ".x")`.
Path: TypeAlias = tuple[str, ...]


def path_of(node: ast.AST) -> Path:
    """Empty if the node is no name, or no chain of attributes and subscripts over one."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if not isinstance(node, ast.Attribute | ast.Subscript) or not (base := path_of(node.value)):
        return ()
    return (*base, f".{node.attr}" if isinstance(node, ast.Attribute) else f"[{ast.unparse(node.slice)}]")


def _own_parts(statement: ast.AST) -> Iterator[ast.AST]:
    """Leaves out the statements inside it."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.match_case):
            yield from _own_parts(child)
        elif not isinstance(child, ast.stmt):
            yield child


def reads(statement: ast.AST) -> Iterator[tuple[Path, ast.expr]]:
    if isinstance(statement, ast.AugAssign):
        yield path_of(statement.target), statement.target
    pending = list(_own_parts(statement))
    while pending:
        node = pending.pop()
        if not (isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and (path := path_of(node))):
            is_length = isinstance(node, ast.Call) and path_of(node.func) == ("len",)
            pending += () if is_length else ast.iter_child_nodes(node)
            continue
        if isinstance(node.ctx, ast.Load):
            yield path, node
        while isinstance(node, ast.Attribute | ast.Subscript):
            pending += [node.slice] if isinstance(node, ast.Subscript) else []
            node = node.value


def stores(statement: ast.AST) -> list[Path]:
    nodes = (node for part in _own_parts(statement) for node in ast.walk(part))
    return [path_of(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]


class Onward:
    """The paths through one function."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self._next: dict[ast.AST, list[ast.stmt]] = {}
        self._link(body, [], [], [])

    def __contains__(self, node: ast.AST) -> bool:
        return node in self._next

    def after(self, start: ast.AST, is_last: Callable[[ast.stmt], bool]) -> list[ast.stmt]:
        """Nothing past a statement that `is_last` is followed."""
        found = list(dict.fromkeys(self._next[start]))
        seen = set(found)
        for statement in found:
            for following in () if is_last(statement) else self._next[statement]:
                if following not in seen:
                    seen.add(following)
                    found.append(following)
        return found

    def _link(
        self, block: Sequence[ast.stmt], then: list[ast.stmt], again: list[ast.stmt], out: list[ast.stmt]
    ) -> list[ast.stmt]:
        """Gives what runs first. `again` and `out` are where `continue` and `break` lead."""
        for node in reversed(block):
            match node:
                case ast.If():
                    following = [
                        first
                        for side in (node.body, node.orelse)
                        for first in self._link(side, then, again, out)
                    ]
                case ast.For() | ast.While():
                    following = self._link(node.body, [node], [node], then)
                    following = following + self._link(node.orelse, then, again, out)
                case ast.Match():
                    following = [first for c in node.cases for first in self._link(c.body, then, again, out)]
                    following += then
                case ast.Return():
                    following = []
                case ast.Continue():
                    following = again
                case ast.Break():
                    following = out
                case _:
                    following = then
            self._next[node], then = following, [node]
        return then
