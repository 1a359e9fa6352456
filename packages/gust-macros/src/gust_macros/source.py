"""Source capture: holds on to a function's text when it is decorated, for a translation that comes later."""

import __future__

import linecache
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar, get_origin

from gust_macros.declarations import StructDeclaration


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
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    postponed = code.co_flags & __future__.annotations.compiler_flag or any(
        isinstance(annotation, str) for annotation in function.__annotations__.values()
    )
    return Source(function, lines, defining_scope(code) if postponed else {})


def declare_struct(cls: type) -> StructDeclaration:
    """Captures a struct's methods and properties with the class, since its file may change later."""
    scope = {**defining_scope(None), cls.__name__: cls}
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    functions = [getattr(member, "fget", getattr(member, "__func__", member)) for member in members]
    methods = {f: Source(f, capture(f).lines, scope) for f in functions if isinstance(f, FunctionType)}
    return StructDeclaration(scope, methods)


def is_library(function: FunctionType) -> bool:
    """Whether a function is one of GUST's own builtins."""
    return _is_ours(function.__globals__)


def _is_ours(namespace: Mapping[str, object]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in ("gust", "gust_macros")


def defining_scope(code: CodeType | None) -> dict[str, object]:
    """The local names around a definition that is running now. With no `code`, those of GUST's caller.

    Python makes no closure for a name that only a postponed annotation uses. Only what an annotation could
    name is kept, so that a kernel does not keep its factory's arrays alive.
    """
    scope: dict[str, object] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if any(c is code for c in frame.f_code.co_consts) if code else not _is_ours(frame.f_globals):
            if frame.f_locals is frame.f_globals:
                break
            scope = {name: value for name, value in frame.f_locals.items() if _is_type_like(value)} | scope
            code = frame.f_code
        frame = frame.f_back
    return scope


def _is_type_like(value: object) -> bool:
    return isinstance(value, type | TypeVar | ModuleType | int) or get_origin(value) is not None
