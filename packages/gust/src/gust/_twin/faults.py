"""Failures inside a running kernel, and how they become a `KernelError` on the user's line."""

import os
from pathlib import Path
from types import CodeType, TracebackType
from typing import Any, NoReturn

from gust._errors import KernelError
from gust._reports import Invocation, failure
from gust._twin.values import flatten
from gust_macros.tree import Location, Site

_PACKAGE = f"{Path(__file__).parent.parent}{os.sep}"


def is_library(location: Location) -> bool:
    return location.filename.startswith(_PACKAGE)


class KernelFault(Exception):
    """`sequel` is text that follows the place of the failure."""

    def __init__(self, site: Site, values: tuple[Any, ...] = (), sequel: str = "") -> None:
        self.site, self.values, self.sequel = site, values, sequel


def fail(site: Site, *values: Any) -> NoReturn:
    raise KernelFault(site, values)


def explain(
    cause: KernelFault | ZeroDivisionError, invocation: Invocation, user_code: list[CodeType], remedy: str
) -> KernelError:
    """The error's traceback ends in the user's innermost frame, where a post-mortem debugger then starts."""
    first = last = entry = cause.__traceback__
    while entry:
        if entry.tb_frame.f_code in user_code:
            last = entry
        entry = entry.tb_next
    assert isinstance(last, TracebackType)
    last.tb_next = None
    location = Location(last.tb_frame.f_code.co_filename, last.tb_lineno)
    if isinstance(cause, ZeroDivisionError):
        cause = KernelFault(Site(location, ("integer division by zero",)))
    site = Site(location, cause.site.parts) if is_library(cause.site.location) else cause.site
    error = failure(site, flatten(cause.values), invocation, remedy)
    return KernelError(f"{error}{cause.sequel}", error.filename, error.lineno).with_traceback(first)
