"""Returns and yields views, functions and records of arrays.

This is `bundles.py` the other way round. The function's result is a tuple of the numbers in one, and the
caller puts them back into its outline.
"""

from collections.abc import Iterator

from gust_macros.check.bundles import Held, Known, Outline, Packer, Parts
from gust_macros.check.conversions import parts_of
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.values import Bundle, Items, Ref, Static, Value, describe, is_literal
from gust_macros.check.views.passing import ViewForm, view_with
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr, Function


def packed_result(frame: Frame, value: Value) -> Value:
    packer = Packer(frame, shares_all=False)
    outline, values = packer.pack(_typed(frame, value))
    if packer.shared:
        cause = f"this function assigns `{next(iter(packer.shared.values()))}`, which ends with this call"
        raise Refusal(Code.CAPTURE, cause, "keep the state in the caller, and pass it in and out")
    if outline != (frame.outline or (None if frame.has_returned else outline)):
        raise differing_results(value)
    frame.outline = outline
    return Items(tuple(values) or (Static(0),))


def differing_results(value: Value) -> Refusal:
    cause = f"this gives {describe(value)}, and the function gives another array or function elsewhere"
    return Refusal(Code.REBOUND, cause, "choose in the caller, or return what is read from it")


def _typed(frame: Frame, value: Value) -> Value:
    """A literal may be another on another path."""
    if isinstance(value, Items) and not value.is_list:
        return Items(tuple(_typed(frame, item) for item in value.values))
    return frame.copy(concrete(frame, value)) if is_literal(value) else value


def returned(frame: Frame, function: Function, result: Value) -> Value:
    """What a call of the function gives, or one of its `yield`s."""
    if (outline := frame.program.outlines.get(function)) is None:
        return result
    assert isinstance(result, Expr)
    return _filled(frame, outline, iter(parts_of(frame, frame.hold_expr(result))))


def _filled(frame: Frame, outline: Outline, values: Iterator[Expr]) -> Value:
    if isinstance(outline, Held):
        return next(values)
    if isinstance(outline, ViewForm):
        return view_with(frame, outline, [next(values) for _ in outline.arguments])
    if isinstance(outline, Parts):
        parts = {name: _filled(frame, inner, values) for name, inner in outline.parts}
        return Items(tuple(parts.values())) if outline.kind is tuple else Bundle(outline.kind, parts)
    return outline.value if isinstance(outline, Known) else Ref(outline)
