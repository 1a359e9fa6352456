"""A generated program: a tree of text that prints as GUST source, and as source for the evaluator.

Text between « and » is for the evaluator alone. It spells out what the language leaves implicit: the type of
a literal, the copy that an assignment makes, and the switch to another invocation at a barrier.
"""

import ast
import re
import textwrap
from dataclasses import dataclass

IMPORTS = """\
import itertools, math, operator, numpy as np
from enum import IntEnum
from typing import TypeVar
import gust
from gust import *

"""


@dataclass(frozen=True, eq=False)
class Node:
    """An expression that has a `type` may be replaced by any other of that type."""

    parts: tuple["str | Node", ...]
    type: str | None = None

    def text(self):
        return "".join(part if isinstance(part, str) else part.text() for part in self.parts)

    def walk(self):
        yield self
        for part in self.parts:
            if isinstance(part, Node):
                yield from part.walk()


class Block(Node):
    """Indented statements, any of which may be dropped."""

    def text(self):
        return textwrap.indent("\n".join(part.text() for part in self.parts) or "pass", "    ")


def node(*parts, type=None):
    return Node(parts, type)


@dataclass(frozen=True)
class Program:
    """`main` is a kernel, or a helper to be mapped. Runs of `group` invocations meet at barriers."""

    seed: int
    definitions: Block
    is_map: bool
    extent: int
    group: int
    uniforms: dict[str, str]

    def source(self):
        text = re.sub("«.*?»", "", textwrap.dedent(self.definitions.text()))
        return IMPORTS + ast.unparse(ast.parse(text)) + "\n"  # Drops needless parentheses.

    def evaluator_source(self):
        return re.sub("[«»]", "", textwrap.dedent(self.definitions.text()))
