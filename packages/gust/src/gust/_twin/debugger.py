"""Keeps a debugger's steps on the user's own lines, and gives it the user's names."""

import ast
import sys
from bdb import Bdb
from contextlib import suppress
from types import FunctionType

from gust._twin.syntax import assign, attribute, call, constant
from gust._twin.writer import Writer
from gust_macros.tree import Function

# The modules whose code runs in the course of a kernel's line.
_SKIPPED = frozenset({"gust._*", "gust.fast", "gust_macros.*", "numpy.*", "enum", "abc"})


def hide_runtime() -> None:
    """For a debugger that was running before the launch."""
    debugger = getattr(sys.gettrace(), "__self__", None)
    if isinstance(debugger, Bdb):
        debugger.skip = {*(debugger.skip or ()), *_SKIPPED}


def emit_breakpoint(out: Writer) -> None:
    """`breakpoint()`, and then `hide_runtime` written out, as the new debugger would stop in a call of it."""
    refer = out.unit.refer
    out.emit(ast.Expr(call(refer(breakpoint))))
    debugger = out.once(call(refer(getattr), call(refer(sys.gettrace)), constant("__self__"), constant(None)))
    skipped = attribute(debugger, "skip")
    widened = call(refer(_SKIPPED.union), ast.BoolOp(ast.Or(), [skipped, constant(())]))
    out.emit(ast.If(call(refer(isinstance), debugger, refer(Bdb)), [assign(skipped, widened)], []))


def visible_names(function: Function) -> dict[str, object]:
    """The globals and captured variables of the user's function. Generated code reads none of them."""
    origin = function.origin
    if not isinstance(origin, FunctionType):
        return {"__name__": __name__}
    names = dict(origin.__globals__)
    for identifier, cell in zip(origin.__code__.co_freevars, origin.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            names[identifier] = cell.cell_contents
    return names
