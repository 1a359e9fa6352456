"""What a function or a struct needs, beyond what cloudpickle sends, to be translated in another process.

That is its text, and the globals that only its annotations name, which its code never mentions.
"""

import ast
import copyreg
import dataclasses
import inspect
import re
import sys
import tokenize
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from gust_macros.source import Source


def _source_state(source: Source) -> dict[str, object]:
    """The rest of the file stays behind."""
    code = source.function.__code__
    first, lines = code.co_firstlineno - 1, []
    with suppress(SyntaxError, tokenize.TokenError):  # The receiver then says that there is no source.
        if code.co_name == "<lambda>":  # It can be parsed only with the whole statement around it.
            for node in ast.parse("".join(source.lines)).body:
                start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
                if start <= first < (node.end_lineno or 0):
                    lines = ["\n"] * start + source.lines[start : node.end_lineno]
        elif block := inspect.getblock(source.lines[first:]):
            lines = ["\n"] * first + block
    scope = {**_annotated(source), **source.scope}
    return {"function": source.function, "lines": lines, "scope": scope, "filename": code.co_filename}


def struct_scope(cls: Any, methods: Iterable[Source]) -> dict[str, object]:
    module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
    scope = _named((_text(field.type) for field in dataclasses.fields(cls)), module)
    for method in methods:
        scope |= _annotated(method)
    return scope


def _text(annotation: object) -> str:
    """The parts of an annotation that are still to be evaluated."""
    if isinstance(text := getattr(annotation, "__forward_arg__", annotation), str):
        return text
    return " ".join(map(_text, getattr(annotation, "__args__", ())))


def _annotated(source: Source) -> dict[str, object]:
    # `import gust` loads this module, and need not wait for these.
    from gust_macros.diagnostics import Refusal
    from gust_macros.syntax import syntax_of

    try:
        nodes = list(ast.walk(syntax_of(source).node))
    except Refusal:
        return {}
    annotations = (getattr(node, part, None) for node in nodes for part in ("annotation", "returns"))
    return _named(map(ast.unparse, filter(None, annotations)), source.function.__globals__)


def _named(texts: Iterable[str], namespace: Mapping[str, object]) -> dict[str, object]:
    names = re.findall(r"(?<![.\w])\w+", " ".join(texts))
    return {name: namespace[name] for name in names if name in namespace}


def _reduce_source(source: Source) -> tuple[Any, ...]:
    """The state comes last, since a function's attributes lead back to its source."""
    return object.__new__, (Source,), _source_state(source)


copyreg.pickle(Source, _reduce_source)
