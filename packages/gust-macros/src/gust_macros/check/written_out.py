"""Writes out the short loops of a library module that asks for it, so that their indices are constants."""

import ast

from gust_macros.check.conversions import known_int
from gust_macros.check.frame import Frame
from gust_macros.check.values import Static
from gust_macros.declarations import writes_loops_out

_LONGEST = 4


def write_out(frame: Frame, node: ast.For) -> bool:
    """False if the loop is to stay one. Such a module's loops are over a `range`, and no short one breaks."""
    if not (frame.captures.is_library and writes_loops_out(frame.source.function)):
        return False
    assert isinstance(node.iter, ast.Call) and isinstance(node.target, ast.Name)
    bounds = [number for each in node.iter.args if (number := known_int(frame.evaluate(each))) is not None]
    if len(bounds) < len(node.iter.args) or max(bounds) > _LONGEST:
        return False
    name = node.target.id
    for index in range(*bounds):
        frame.bindings[name] = Static(index)
        frame.flow |= frame.fact(name)
        frame.execute(node.body)
    frame.bindings.pop(name, None)
    return True
