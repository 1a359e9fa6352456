"""The builtins for which the hardware has better than the library's body."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gust_llvm.emit.arithmetic import convert
from gust_llvm.emit.frame import Frame
from gust_llvm.emit.writer import FALSE, Leaves, Value, constant
from gust_macros.tree import Function
from gust_macros.types import F32, Scalar

# It gives None to leave the call to the body.
Form: TypeAlias = Callable[..., Value | None]


def _instruction(name: str) -> Callable[..., Value]:
    return lambda frame, *operands: frame.machine.approximate(frame, name, *operands)


_sin, _cos, _exp2, _log2, _divide = map(_instruction, ("sin", "cos", "exp2", "log2", "divide"))


def _times(frame: Frame, x: Value, factor: float) -> Value:
    return frame.binary("fmul contract", x, constant(F32, float(np.float32(factor))))


# By `Builtin.instruction`. The instruction for tanh has 11 bits, so that keeps its body.
_INSTRUCTIONS: dict[str, Form] = {
    "sin": _sin,
    "cos": _cos,
    "tan": lambda frame, x: _divide(frame, _sin(frame, x), _cos(frame, x)),
    "exp2": _exp2,
    "exp": lambda frame, x: _exp2(frame, _times(frame, x, 1 / math.log(2))),
    "log2": _log2,
    "log": lambda frame, x: _times(frame, _log2(frame, x), math.log(2)),
    "pow": lambda frame, x, y: _exp2(frame, frame.binary("fmul", _log2(frame, x), y)),
    "divide": _divide,
}


def _mul_hi(frame: Frame, a: Value, b: Value) -> Value:
    wide = Scalar("wide", a.type.kind, 2 * a.type.bits)
    product = frame.binary("mul", convert(frame, a, wide), convert(frame, b, wide))
    return convert(frame, frame.binary("lshr", product, a.type.bits), a.type)


def _positive_constant(value: Value) -> int | None:
    return int(value.text) if value.type.kind == "int" and value.text.isdigit() and value.text != "0" else None


def _floordiv(frame: Frame, a: Value, b: Value) -> Value | None:
    if (divisor := _positive_constant(b)) is None:
        return None
    if divisor.bit_count() == 1:
        return frame.binary("ashr", a, divisor.bit_length() - 1)
    # For a negative `a`, a // b is ~(~a // b).
    sign = frame.binary("ashr", a, a.type.bits - 1)
    return frame.binary("xor", frame.binary("udiv", frame.binary("xor", a, sign), b), sign)


def _mod(frame: Frame, a: Value, b: Value) -> Value | None:
    quotient = _floordiv(frame, a, b)
    return quotient and frame.binary("sub", a, frame.binary("mul", quotient, b))


# By `Builtin.name`, for integers.
_ON_INTEGERS: dict[str, Form] = {
    "mul_hi": _mul_hi,
    "floordiv": _floordiv,
    "mod": _mod,
    "count_ones": lambda frame, x: frame.intrinsic("ctpop", x.type, x),
    "leading_zeros": lambda frame, x: frame.intrinsic("ctlz", x.type, x, FALSE),
    "trailing_zeros": lambda frame, x: frame.intrinsic("cttz", x.type, x, FALSE),
    "reverse_bits": lambda frame, x: frame.intrinsic("bitreverse", x.type, x),
    "rotate_left": lambda frame, x, count: frame.intrinsic("fshl", x.type, x, x, count),
    "rotate_right": lambda frame, x, count: frame.intrinsic("fshr", x.type, x, x, count),
}


def native(frame: Frame, function: Function, operands: Leaves) -> Value | None:
    """The result of a call, or None if the function's body must give it."""
    result = function.result
    if not function.builtin or not isinstance(result, Scalar) or any(x.type != result for x in operands):
        return None
    if result.is_integer:
        form = _ON_INTEGERS.get(function.builtin.name)
    else:
        form = _INSTRUCTIONS.get(function.instruction or "")
    return form(frame, *operands) if form else None
