"""Warns where the checker itself works out a number that is not Python's. The twin watches the rest."""

import ast

from gust_macros.check.frame import Frame
from gust_macros.diagnostics import WarningCode
from gust_macros.tree import Constant
from gust_macros.tree.build import scalar
from gust_macros.types import Scalar

_INTEGER_TYPES = ("i32", "u32", "i64", "u64", "int32", "uint32", "int64", "uint64")


def _warn(frame: Frame, code: WarningCode, cause: str, remedy: str) -> None:
    if not frame.captures.is_library:
        frame.warn(code, cause, remedy, frame.span(frame.operation))


def check_wrap(frame: Frame, exact: int, result: Constant) -> None:
    of = scalar(result)
    if of.kind == "int" and exact != result.value and not _is_converted(frame):
        wider = "`gust.i64`" if of.bits < 64 else "floats"
        remedy = f"work in {wider}; if it is meant to wrap, write `{of.name}(...)` around it"
        cause = f"{exact} does not fit in `{of.name}`, and wraps to {result.value}"
        _warn(frame, WarningCode.WRAPPED, cause, remedy)


def _is_converted(frame: Frame) -> bool:
    """Whether the text puts the present operation inside `i32(...)` or its kin."""
    calls = (node for node in ast.walk(frame.node) if isinstance(node, ast.Call))
    asked = (call for call in calls if ast.unparse(call.func).rpartition(".")[2] in _INTEGER_TYPES)
    return any(frame.operation in ast.walk(call) for call in asked)


def check_shift(frame: Frame, count: int, bits: int) -> None:
    if not 0 <= count < bits:
        cause = f"a shift by {count} is made by {count % bits}, since the number has {bits} bits"
        remedy = f"keep the count from 0 to {bits - 1}, or write `count % {bits}` if that is meant"
        _warn(frame, WarningCode.SHIFT_COUNT, cause, remedy)


def check_underflow(frame: Frame, exact: float, result: Constant) -> None:
    if exact and not result.value and isinstance(frame.operation, ast.BinOp | ast.AugAssign):
        cause = f"{exact:g} is too small for `{scalar(result).name}`, and becomes 0"
        _warn(frame, WarningCode.UNDERFLOW, cause, "work in `gust.f64`, or in other units")


def check_member(frame: Frame, number: int, of: Scalar) -> None:
    if of.enum and number not in of.enum.__members__.values():
        remedy = "test the number first, or keep it as an integer"
        _warn(frame, WarningCode.NOT_A_MEMBER, f"{number} is no member of `{of}`", remedy)
