"""Calls the library's functions that take arrays of any type, which no builtin's signature could state."""

from gust_macros.check.frame import Frame
from gust_macros.check.helpers import call_helper, library_source
from gust_macros.check.values import Value


def call_library(frame: Frame, name: str, *arguments: Value) -> Value:
    return call_helper(frame, library_source(frame.program.library.function(name)), arguments, {})
