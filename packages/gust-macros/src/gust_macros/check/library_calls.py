"""Calls the library's functions that take arrays of any type, which no builtin's signature could state."""

from types import FunctionType

from gust_macros.check.frame import Frame
from gust_macros.check.helpers import call_helper, library_source
from gust_macros.check.values import Value


def call_library(frame: Frame, name: str, *arguments: Value) -> Value:
    function = frame.program.library.aliases[name]
    assert isinstance(function, FunctionType)
    return call_helper(frame, library_source(function), arguments, {})
