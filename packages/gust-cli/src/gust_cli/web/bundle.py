"""Joins the runtime's files and a program's record into one ES module."""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from gust import __version__
from gust_cli.web.types import Json

HEADER = (
    f"// Written by `gust build --web`, version {__version__}. Change the Python source, and not this file.\n"
)

_IMPORT = re.compile(r'^import [^;]* from "\./(\w+\.js)";\n+', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_PUBLIC = ("errors.js", "index.js")


@cache
def runtime_text(name: str) -> str:
    return (files(__package__) / "runtime" / name).read_text(encoding="utf-8")


def literal(value: object) -> str:
    """ASCII that stays data in JavaScript and TypeScript, even when a page holds it in a script element."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def module_text(record: Json) -> str:
    """The files come to share one scope, so their top-level names must differ."""
    sections = [HEADER]
    for name in dict.fromkeys(_imports_first("index.js")):
        text = _IMPORT.sub("", runtime_text(name))
        sections.append(text if name in _PUBLIC else _EXPORT.sub("", text))
    sections.insert(-1, f"const RECORD = {literal(record)};\n")
    return "\n".join(sections)


def _imports_first(name: str) -> Iterator[str]:
    for imported in _IMPORT.findall(runtime_text(name)):
        yield from _imports_first(imported)
    yield name
