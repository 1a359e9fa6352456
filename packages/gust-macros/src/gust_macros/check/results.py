"""`return`, and the type of a function's result."""

import ast

from gust_macros import types
from gust_macros.check.bundles import is_no_value
from gust_macros.check.conditions import evaluate_for
from gust_macros.check.conversions import coerce
from gust_macros.check.frame import UNREACHABLE, Frame, statement
from gust_macros.check.inference import common_type
from gust_macros.check.places import referenced
from gust_macros.check.returning import differing_results, packed_result
from gust_macros.check.values import NONE, Value, is_none
from gust_macros.check.widening import fitted, joined, wider
from gust_macros.diagnostics import Code, Refusal
from gust_macros.syntax import syntax_of
from gust_macros.tree import Expr, Local, Return, root
from gust_macros.types import Option, is_same, unstated_parts


def _is_open(frame: Frame) -> bool:
    annotation = frame.result_annotation
    return frame.infers_result or bool(annotation and unstated_parts(annotation))


@statement(ast.Return)
def _return(frame: Frame, node: ast.Return) -> None:
    if not syntax_of(frame.source).is_generator:
        frame.emit(Return(frame.location, result_of(frame, node.value, node)))
    elif node.value and not is_none(frame.evaluate(node.value)):
        raise Refusal(
            Code.SYNTAX, "a loop never sees what a generator returns", "`yield` it, and then `return`"
        )
    else:
        frame.emit(Return(frame.location, None))
    frame.flow = UNREACHABLE


def result_of(frame: Frame, node: ast.expr | None, around: ast.stmt | ast.expr) -> Expr | None:
    """What is returned or yielded, in the type of the function's result."""
    value = evaluate_for(frame, node, frame.result, may_widen=_is_open(frame)) if node else NONE
    with frame.at(node or around):
        if frame.infers_result and frame.role == "helper" and is_no_value(frame, value):
            value = packed_result(frame, value)
        elif frame.outline:
            raise differing_results(value)
        if _is_open(frame):
            _make_room(frame, value)
    if frame.result is None and not is_none(value):
        cause = f"`{frame.source.function.__name__}` is declared to return nothing"
        remedy = "annotate a helper's result, as in `-> f32`; a kernel writes its results to a buffer"
        raise Refusal(Code.NO_ANNOTATION, cause, remedy)
    with frame.at(node or around):
        result = None if frame.result is None else coerce(frame, value, frame.result)
    for place in referenced(result) if result else ():
        if isinstance(base := root(place), Local):
            frame.returned.add(base.variable)
    frame.may_wrap |= bool(result and _is_open(frame) and frame.counts.operations(result) is not None)
    if result and frame.is_wide and _is_open(frame):
        frame.counts.want_wide(result)
    frame.has_returned = True
    return result


def _make_room(frame: Frame, value: Value) -> None:
    if frame.result_annotation and frame.result:
        needed = joined(frame, frame.result, fitted(frame, frame.result_annotation, value))
    elif frame.result:
        needed = wider(frame, frame.result, value)
    elif is_none(value):
        return
    else:
        needed = common_type(frame, [value])
        if frame.has_returned and not isinstance(needed, Option):
            needed = types.option_of(needed)
    if frame.result is None or not is_same(needed, frame.result):
        frame.result = frame.findings.result = needed
        frame.findings.are_settled &= not frame.has_returned
