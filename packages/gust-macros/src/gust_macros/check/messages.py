"""`print` and `assert`."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gust_macros import limits
from gust_macros.check.calls import special
from gust_macros.check.conditions import condition
from gust_macros.check.conversions import CONSTANTS
from gust_macros.check.frame import UNREACHABLE, Frame, statement
from gust_macros.check.inference import concrete
from gust_macros.check.values import NONE, Static, Value
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr, Fail, Hole, If, Pass, Print, Site
from gust_macros.tree.build import FALSE, TRUE, negation
from gust_macros.types import Number, leaf_count


@dataclass(frozen=True)
class _Shown:
    node: ast.expr
    spec: str = ""
    as_repr: bool = False


def _pieces(frame: Frame, node: ast.expr) -> Iterator[str | _Shown]:
    if not isinstance(node, ast.JoinedStr):
        yield _Shown(node)
        return
    for piece in node.values:
        if isinstance(piece, ast.FormattedValue):
            spec = _text(frame, piece.format_spec, "a format") if piece.format_spec else ""
            yield _Shown(piece.value, spec, as_repr=piece.conversion == ord("r"))
        else:
            yield _Shown(piece)


def _text(frame: Frame, node: ast.expr, what: str) -> str:
    site, values = _message(frame, list(_pieces(frame, node)))
    if values:
        raise Refusal(Code.MESSAGE, f"{what} must be known before the kernel runs", f"use {CONSTANTS}")
    return "".join(map(str, site.parts))


def _message(frame: Frame, pieces: Sequence[str | _Shown]) -> tuple[Site, tuple[Expr, ...]]:
    values = iter(frame.evaluate_all(piece.node for piece in pieces if isinstance(piece, _Shown)))
    parts: list[str | Hole] = []
    exprs: list[Expr] = []
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece)
        elif isinstance(value := next(values), Static):
            question = f"format {piece.spec} {piece.as_repr}"
            parts.append(frame.captures.ask(frame, question, partial(_format, piece=piece), value))
        else:
            exprs.append(concrete(frame, value))
            of = exprs[-1].type
            _format({"float": 0.0, "complex": 0j}.get(of.kind, 0) if isinstance(of, Number) else (), piece)
            parts.append(Hole(of, piece.spec, piece.as_repr))
    if sum(leaf_count(expr.type) for expr in exprs) > limits.MAX_MESSAGE_SCALARS:
        cause = f"a message holds at most {limits.MAX_MESSAGE_SCALARS} numbers"
        raise Refusal(Code.MESSAGE, cause, "print them in a loop")
    return frame.site(*parts), tuple(exprs)


def _format(thing: object, piece: _Shown) -> str:
    try:
        return format(repr(thing) if piece.as_repr else thing, piece.spec)
    except (OverflowError, TypeError, ValueError):
        raise Refusal(
            Code.MESSAGE, f"`{piece.spec}` is not a format for this value", "correct it, or remove it"
        ) from None


@special(print)
def _print(frame: Frame, node: ast.Call) -> Value:
    options = {"sep": " ", "end": "\n"}
    for keyword in node.keywords:
        if keyword.arg in options:
            options[keyword.arg] = _text(frame, keyword.value, f"`{keyword.arg}`")
        elif keyword.arg != "flush":
            raise Refusal(Code.MESSAGE, "a kernel's `print` takes `sep` and `end` alone", "remove this keyword")
    pieces = [piece for argument in node.args for piece in (options["sep"], *_pieces(frame, argument))]
    frame.emit(Print(frame.location, *_message(frame, [*pieces[1:], options["end"]])))
    return NONE


@statement(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    # As in Python, `python -O` drops assertions.
    test = condition(frame, node.test) if __debug__ else None
    if test is None or test.expr is TRUE:
        frame.emit(Pass(frame.location))
        return
    frame.flow = test.if_true if test.if_false == UNREACHABLE else test.if_false
    with frame.nested() as block:
        pieces = ["assertion failed", *((": ", *_pieces(frame, node.msg)) if node.msg else ())]
        frame.emit(Fail(frame.location, *_message(frame, pieces), always=True))
    frame.block += block if test.expr is FALSE else [If(frame.location, negation(test.expr), tuple(block), ())]
    frame.flow = test.if_true
