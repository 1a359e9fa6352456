"""Gives a `GustWarning` at the user's line."""

import warnings
from typing import Any

from gust_macros.errors import GustWarning

# What Python has shown for each file. With its default filters, a place then warns once.
_SHOWN: dict[str, dict[Any, Any]] = {}


def warn(text: str, code: str, filename: str, lineno: int) -> None:
    warning = GustWarning(text, code, filename, lineno)
    warnings.warn_explicit(warning, GustWarning, filename, lineno, registry=_SHOWN.setdefault(filename, {}))
