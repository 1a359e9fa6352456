"""Walks the tree. A node's fields are found from their annotations, so a new node needs nothing here."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Literal, TypeAlias

from gust_macros.tree.nodes import Block, Buffer, Expr, Item, Memory, Part, Stmt, Variable
from gust_macros.types import Type

Role: TypeAlias = Literal[
    "expression", "expressions", "block", "type", "variable", "memory", "function", "data"
]

_ROLES: dict[object, Role] = {
    **dict.fromkeys((Expr, Expr | None), "expression"),
    tuple[Expr, ...]: "expressions",
    Block: "block",
    Type: "type",
    **dict.fromkeys((Variable, Variable | None), "variable"),
    **dict.fromkeys((Memory, Buffer), "memory"),
    "Function": "function",
}


class UnknownNodeError(AssertionError):
    """A fault in GUST: an emitter met a node that it has no code for, or that a pass should have removed."""

    def __init__(self, target: str, unknown: Expr | Stmt | str) -> None:
        what = unknown if isinstance(unknown, str) else f"the node `{type(unknown).__name__}`"
        super().__init__(f"{target} cannot compile {what}, which is a bug in GUST")


@cache
def roles_of(cls: type) -> tuple[tuple[str, Role], ...]:
    """Each field of a kind of node, in order, with what it holds."""
    return tuple((field.name, _ROLES.get(field.type, "data")) for field in dataclasses.fields(cls))


class _ChildFields(dict[type, tuple[str, ...]]):
    """The fields that hold nodes, last first."""

    def __missing__(self, cls: type) -> tuple[str, ...]:
        inner = ("expression", "expressions", "block")
        self[cls] = tuple(name for name, role in reversed(roles_of(cls)) if role in inner)
        return self[cls]


_CHILD_FIELDS = _ChildFields()


def children(node: Expr | Stmt) -> list[Expr | Stmt]:
    """The expressions and statements directly inside a node. It does not enter called functions."""
    found: list[Expr | Stmt] = []
    for name in reversed(_CHILD_FIELDS[type(node)]):
        value = getattr(node, name)
        if type(value) is tuple:
            found += value
        elif value is not None:
            found.append(value)
    return found


def walk(*nodes: Expr | Stmt) -> Iterator[Expr | Stmt]:
    """These nodes and everything inside them, parents first."""
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        yield node
        # Every analysis spends its time here, so this does not call `children`.
        for name in _CHILD_FIELDS[type(node)]:
            value = getattr(node, name)
            if type(value) is tuple:
                pending += value[::-1]
            elif value is not None:
                pending.append(value)


def root(place: Expr) -> Expr:
    """What a chain of `Part` and `Item` starts from."""
    while isinstance(place, (Part, Item)):
        place = place.base
    return place
