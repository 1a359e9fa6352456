"""What a function or a struct needs, beyond what cloudpickle sends, to be translated in another process.

That is its text, and the globals that only its annotations name, which its code never mentions.
"""

import ast
import dataclasses
import inspect
import linecache
import re
import sys
import tokenize
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import zip_longest
from types import FunctionType
from typing import Any

from gust_macros.diagnostics import Refusal
from gust_macros.source import DeclaredStruct, Source
from gust_macros.syntax import syntax_of


def source_state(source: Source) -> dict[str, object]:
    """The rest of the file stays behind."""
    code = source.function.__code__
    first, lines = code.co_firstlineno - 1, []
    with suppress(SyntaxError, tokenize.TokenError):  # The receiver then says that there is no source.
        if block := inspect.getblock(source.lines[first:]):
            lines = ["\n"] * first + block
    scope = {**_annotated(source), **source.scope}
    return {"function": source.function, "lines": lines, "scope": scope, "filename": code.co_filename}


def struct_state(struct: DeclaredStruct) -> dict[str, object]:
    cls: Any = struct.cls
    module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
    scope = _named((_text(field.type) for field in dataclasses.fields(cls)), module)
    for method in struct.methods.values():
        scope |= _annotated(method)
    return vars(struct) | {"scope": {**scope, **struct.scope}}


def _text(annotation: object) -> str:
    """The parts of an annotation that are still to be evaluated."""
    if isinstance(text := getattr(annotation, "__forward_arg__", annotation), str):
        return text
    return " ".join(map(_text, getattr(annotation, "__args__", ())))


def _annotated(source: Source) -> dict[str, object]:
    try:
        nodes = list(ast.walk(syntax_of(source).node))
    except Refusal:
        return {}
    annotations = (getattr(node, part, None) for node in nodes for part in ("annotation", "returns"))
    return _named(map(ast.unparse, filter(None, annotations)), source.function.__globals__)


def _named(texts: Iterable[str], namespace: Mapping[str, object]) -> dict[str, object]:
    names = re.findall(r"(?<![.\w])\w+", " ".join(texts))
    return {name: namespace[name] for name in names if name in namespace}


def restore_file(function: FunctionType, filename: str, lines: list[str]) -> None:
    """Lets an error name and quote a file that this process may not have. cloudpickle drops the name."""
    if function.__code__.co_filename != filename and function.__code__.co_filename.startswith("<"):
        function.__code__ = function.__code__.replace(co_filename=filename)
    known = linecache.getlines(filename)
    entry = linecache.cache.get(filename, ())
    if lines and (not known or entry[1:2] == (None,)):
        merged = [new if new.strip() else old for new, old in zip_longest(lines, known, fillvalue="\n")]
        # With no time stamp, linecache never drops the entry as out of date.
        linecache.cache[filename] = (0, None, merged, filename)
