"""Cuts deep WGSL expressions into `let` statements, and brackets those that could be misread.

Slang folds each value that is used once into its user, so a long run of statements becomes one expression.
That overflows naga's stack, and is past the depth that browsers and Metal accept. What Slang folds has no
effects, so any part can be computed just ahead of its statement.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_DEPTH = 48
_RANKS = {
    operator: rank
    for rank, operators in enumerate(["||", "&&", "|", "^", "&", "== != < > <= >=", "<< >>", "+ -", "* / %"])
    for operator in operators.split()
}
# Slang puts spaces around a binary operator, and none before the angle brackets of a type.
_MARKS = re.compile(r"( [-+*/%&|^<>=!]{1,2} |\breturn |&?\(|[][),<>])")
_AMBIGUOUS = re.compile(r"^ (?=.* < )(?=.*,)(?=.* >).*", re.MULTILINE)


@dataclass
class _Bracket:
    """An open bracket, whose present item starts at the piece `start`. `rank` is its loosest operator's."""

    start: int
    # Whether an item with no operator is a value, and not a place in memory.
    holds_values: bool
    depth: int = 0
    rank: int | None = None
    # Of the items before the present one.
    deepest: int = 0


def shallow(wgsl: str) -> str:
    names = (f"gust_part{number}" for number in itertools.count())
    # Each level takes at least two characters, and only a statement is indented.
    return "\n".join(
        "\n".join(_cut(line, names)) if len(line) > 2 * MAX_DEPTH and line.startswith(" ") else line
        for line in wgsl.split("\n")
    )


def unambiguous(wgsl: str) -> str:
    """In `f(a < b, c > d)`, WGSL takes `a < b, c >` for a type."""
    return _AMBIGUOUS.sub(lambda line: _bracketed(line[0]), wgsl)


def _bracketed(line: str) -> str:
    pieces: list[str] = []
    # For each open bracket: where its present item starts, and whether that has a `<`.
    items = [(0, False)]
    for index, piece in enumerate(_MARKS.split(line)):
        mark, (start, compares) = piece if index % 2 else "", items[-1]
        if mark == "," and compares:
            pieces[start:] = [f" ({''.join(pieces[start:]).strip()})"]
        pieces.append(piece)
        if mark in ("(", "&(", "[", "<"):
            items.append((len(pieces), False))
        elif mark in (")", "]", ">") and len(items) > 1:
            items.pop()
        elif mark in (",", " < "):
            items[-1] = (len(pieces), False) if mark == "," else (start, True)
    return "".join(pieces)


def _cut(line: str, names: Iterator[str]) -> Iterator[str]:
    pieces: list[str] = []
    brackets, text = [_Bracket(0, False)], line.lstrip()
    keyword = line.removesuffix(text) + ("const" if text.startswith("const ") else "let")
    for index, piece in enumerate(_MARKS.split(line)):
        top, mark = brackets[-1], piece if index % 2 else ""
        rank = _RANKS.get(mark.strip()) if mark.startswith(" ") else None
        ends_item = mark in (")", "]", ">", ",") and len(brackets) > 1
        if top.depth >= MAX_DEPTH and (ends_item or rank is not None):
            item = "".join(pieces[top.start :]).strip()
            if top.rank is None:
                is_whole = rank is not None or (top.holds_values and not item.startswith("&"))
            else:
                is_whole = rank is None or rank <= top.rank
            if is_whole:
                name = next(names)
                yield f"{keyword} {name} = {item};"
                pieces[top.start :], top.depth, top.rank = [name], 0, None
        is_call = bool(pieces) and (pieces[-1][-1].isalnum() or pieces[-1][-1] in "_>")
        pieces += [piece] * bool(piece)
        if rank is not None:
            top.depth, top.rank = top.depth + 1, rank if top.rank is None else min(rank, top.rank)
        elif mark in ("(", "&(", "[", "<"):
            brackets.append(_Bracket(len(pieces), mark == "[" or (mark == "(" and is_call)))
        elif ends_item and mark != ",":
            brackets.pop()
            brackets[-1].depth = max(brackets[-1].depth, top.depth + 1, top.deepest + 1)
        elif mark:
            brackets[-1] = _Bracket(len(pieces), top.holds_values, deepest=max(top.depth, top.deepest))
    yield "".join(pieces)
