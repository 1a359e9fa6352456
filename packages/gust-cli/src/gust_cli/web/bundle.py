"""Joins the runtime's files and a program's record into one ES module."""

import json
import re
from importlib.resources import files

from gust import __version__
from gust_cli.web.types import Json

HEADER = (
    f"// Written by `gust build --web`, version {__version__}. Change the Python source, and not this file.\n"
)

# Each comes after those that it imports. They share one scope, so their top-level names differ.
_FILES = [
    "errors",
    "refusal",
    "values",
    "arrays",
    "queue",
    "resident",
    "formatting",
    "reports",
    "arguments",
    "pipelines",
    "launcher",
    "maps",
    "canvas",
    "program",
    "gpu",
]
_IMPORT = re.compile(r'^import [^;]* from "\./\w+\.js";\n+', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def runtime_text(name: str) -> str:
    return (files(__package__) / "runtime" / name).read_text(encoding="utf-8")


def literal(value: object) -> str:
    """ASCII that stays data in JavaScript and TypeScript, even when a page holds it in a script element."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def module_text(record: Json) -> str:
    """The exports are those of errors.js and index.js."""
    texts = [runtime_text(f"{name}.js") for name in _FILES]
    hidden = [texts[0], *(_EXPORT.sub("", text) for text in texts[1:])]
    sections = [HEADER, *(_IMPORT.sub("", text) for text in hidden), f"const RECORD = {literal(record)};\n"]
    return "\n".join([*sections, _IMPORT.sub("", runtime_text("index.js"))])
