"""A summary of what a translation read from Python. Two of them tell which value keeps changing."""

import ast
import linecache
from collections.abc import Mapping
from types import CodeType
from typing import NamedTuple, TypeAlias

from gust_macros.diagnostics import Notice, Span, WarningCode, notice

# A function's code, and how it spells a captured value, such as `sim.t`.
Place: TypeAlias = tuple[CodeType, str]


class Read(NamedTuple):
    """It holds no object of the user's. `identity` is 0 for a value that its `text` fully describes."""

    text: str
    identity: int
    is_integer: bool
    span: Span
    # The id of an array, by which a tape knows a source that is compiled in.
    array: int


Reads: TypeAlias = Mapping[Place, Read]


def spelling(node: ast.AST) -> str:
    """It is empty for anything but a name with attributes and indices."""
    if type(node) is ast.Name:
        return node.id
    if type(node) is ast.Attribute:
        return (owner := spelling(node.value)) and f"{owner}.{node.attr}"
    return ast.unparse(node) if type(node) is ast.Subscript else ""


def changed(before: Reads, after: Reads) -> list[Place]:
    """An object that was replaced counts only if no value differs, since it is then the only cause."""
    both = [(place, before[place], read) for place, read in after.items() if place in before]
    return [place for place, old, new in both if old.text != new.text] or [
        place for place, old, new in both if old.identity != new.identity
    ]


def recompiled(code: CodeType, name: str, read: Read, count: int) -> Notice:
    cause = (
        f"`{code.co_name}` has been compiled {count} times over, because the constant `{name}` keeps changing"
    )
    remedy = "pass it, or what the kernel needs of it, as an argument; if it is a function, define it once"
    return notice(WarningCode.RECOMPILED, cause, remedy, read.span)


def redefined(code: CodeType, count: int) -> Notice:
    cause = f"`{code.co_name}` has been defined and compiled {count} times over, with no change"
    span = Span(code.co_filename, linecache.getlines(code.co_filename), code.co_firstlineno)
    return notice(WarningCode.RECOMPILED, cause, "define it once, outside the code that is repeated", span)
