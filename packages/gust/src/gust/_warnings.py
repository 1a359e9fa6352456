"""Gives a `GustWarning` at the user's line."""

import linecache
import warnings
from typing import TYPE_CHECKING, Any

from gust_macros.errors import GustWarning

if TYPE_CHECKING:
    from gust_macros.diagnostics import WarningCode

# What Python has shown for each file. With its default filters, a place then warns once.
_SHOWN: dict[str, dict[Any, Any]] = {}
_TEXTS: dict[tuple["WarningCode", str, int], str] = {}


def warn(text: str, code: str, filename: str, lineno: int) -> None:
    warning = GustWarning(text, code, filename, lineno)
    warnings.warn_explicit(warning, GustWarning, filename, lineno, registry=_SHOWN.setdefault(filename, {}))


def warn_at(code: "WarningCode", cause: str, remedy: str, filename: str, lineno: int) -> None:
    """For what a device finds out while a program runs."""
    from gust_macros.diagnostics import Span, notice

    # Python tells warnings apart by their texts, and a cause may hold other numbers each time. So a place that
    # it remembers keeps its text.
    text = _TEXTS.get((code, filename, lineno), "")
    if (text, GustWarning, lineno) not in _SHOWN.get(filename, ()):
        span = Span(filename, linecache.getlines(filename), lineno)
        text = _TEXTS[code, filename, lineno] = notice(code, cause, remedy, span).text
    warn(text, str(code), filename, lineno)
