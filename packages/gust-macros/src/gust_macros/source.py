"""Source capture: holds on to a function's text when it is decorated, and finds its syntax later."""

import ast
import linecache
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any


@dataclass(frozen=True, eq=False)
class Source:
    """A function, with the lines of its file and the local names that its annotations may use."""

    function: FunctionType
    lines: list[str]
    scope: Mapping[str, object]


def capture(function: Callable[..., Any]) -> Source:
    """Cheap, and never fails for a plain function: a missing source is reported when it is translated."""
    if not isinstance(function, FunctionType):
        raise TypeError(f"expected a function defined with `def`, not {type(function).__name__}")
    filename = function.__code__.co_filename
    linecache.checkcache(filename)
    lines = linecache.getlines(filename, function.__globals__)
    return Source(function, lines, defining_scope(function.__code__))


def defining_scope(code: CodeType) -> dict[str, object]:
    raise NotImplementedError
