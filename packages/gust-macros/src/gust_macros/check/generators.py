"""`yield` and `yield from`, inside a generator function. `inlining.py` puts the function in its loop."""

import ast
from collections import Counter

from gust_macros.check.frame import Frame, expression
from gust_macros.check.results import result_of
from gust_macros.check.values import NONE, Value
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Return


def _check_place(frame: Frame, node: ast.expr) -> None:
    if frame.role != "helper":
        cause = "`yield` cannot be used in a kernel's own body"
        raise Refusal(Code.SYNTAX, cause, "write results to a buffer")
    if not (isinstance(frame.node, ast.Expr) and frame.node.value is node):
        cause = "`yield` has no value in a kernel, since nothing can be sent to a generator"
        raise Refusal(Code.SYNTAX, cause, "write it as a statement of its own")


@expression(ast.Yield)
def _yield(frame: Frame, node: ast.Yield) -> Value:
    _check_place(frame, node)
    if (item := result_of(frame, node.value, node)) is None:
        raise Refusal(Code.NO_ANNOTATION, "this yields nothing", "give it a value, as in `yield i`")
    frame.emit(Return(frame.location, item))
    # The loop's body runs here, and may assign the variables that the two share.
    frame.forget_narrowings(frame.shared)
    return NONE


@expression(ast.YieldFrom)
def _yield_from(frame: Frame, node: ast.YieldFrom) -> Value:
    _check_place(frame, node)
    name = "item.{}.{}".format(*frame.position)
    frame.stores = frame.stores | Counter({name: 2})
    each = ast.Expr(ast.Yield(ast.Name(name, ast.Load())))
    loop = ast.For(ast.Name(name, ast.Store()), node.value, [each], [])
    frame.execute([ast.fix_missing_locations(ast.copy_location(loop, node))])
    return NONE
