"""Speculation: a *bet* assumes that a whole gang lies on one side of an edge, as all but a few in each row do.

Then `x > 0` is uniform and needs no mask, and `min(x + 1, w - 1)` or `i % w` keeps its stride and needs no
gather. A guard tests each bet. If it fails, the gang *retreats*: it deoptimises, and is run again by the
general code. So bets are only made while the gang has had no effect.
"""

from collections.abc import Callable

from gust_cpu.emit.frame import Frame
from gust_cpu.emit.ir import Leaves, Value, constant
from gust_macros import primitives as p
from gust_macros.primitives import Primitive
from gust_macros.types import BOOL

# Past this stride, or below this divisor, too many gangs would lose.
_LONGEST_STRIDE, _LEAST_DIVISOR = 16, 512


def retreat_unless(frame: Frame, condition: str) -> None:
    assert frame.retreat
    good, frame.gang.block = frame.gang.fork(condition, likely=True)
    frame.gang.go(frame.retreat)
    frame.gang.block = good


def apply(frame: Frame, primitive: Primitive, operands: Leaves) -> Value:
    strides = [value.stride for value in operands]
    if frame.retreat and primitive in _BETS and None not in strides and len(strides) - strides.count(0) == 1:
        ramp = next(value for value in operands if value.stride)
        if 0 < (ramp.stride or 0) <= _LONGEST_STRIDE and (
            result := _BETS[primitive](frame, primitive, ramp, operands)
        ):
            return result
    return frame.apply(primitive, *operands)


def _ends(frame: Frame, ramp: Value) -> tuple[Value, Value]:
    """The values in the first and the last lane. It bets that none wraps between them."""
    first, _ = frame.rewind(ramp)
    last = frame.apply(p.add, first, frame.reach(ramp))
    retreat_unless(frame, frame.apply(p.less, first, last).text)
    return first, last


def _at(frame: Frame, primitive: Primitive, operands: Leaves, end: Value) -> Value:
    return frame.apply(primitive, *(end if value.stride else value for value in operands))


def _same_at_both_ends(frame: Frame, primitive: Primitive, ramp: Value, operands: Leaves) -> Value:
    first, last = (_at(frame, primitive, operands, end) for end in _ends(frame, ramp))
    retreat_unless(frame, frame.apply(p.equal, first, last).text)
    return first


def _never_equal(frame: Frame, primitive: Primitive, ramp: Value, operands: Leaves) -> Value:
    (first, last), other = _ends(frame, ramp), next(value for value in operands if not value.stride)
    outside = frame.gang.union(frame.apply(p.less, other, first), frame.apply(p.greater, other, last))
    retreat_unless(frame, outside.text)
    return constant(BOOL, primitive is p.not_equal)


def _unchanged(frame: Frame, primitive: Primitive, ramp: Value, operands: Leaves) -> Value | None:
    if not frame.module.shuffles:
        return None
    for end in _ends(frame, ramp):
        retreat_unless(frame, frame.apply(p.equal, _at(frame, primitive, operands, end), end).text)
    return ramp


def _absolute(frame: Frame, primitive: Primitive, ramp: Value, operands: Leaves) -> Value | None:
    return _unchanged(frame, p.maximum, ramp, (ramp, constant(ramp.type, 0)))


def _one_quotient(frame: Frame, primitive: Primitive, ramp: Value, operands: Leaves) -> Value | None:
    divisor = operands[1]
    if not frame.module.shuffles or divisor.stride or (divisor.known or _LEAST_DIVISOR) < _LEAST_DIVISOR:
        return None
    first, last = _ends(frame, ramp)
    quotient = frame.apply(p.quotient, first, divisor)
    multiple = frame.apply(p.multiply, quotient, divisor)
    retreat_unless(frame, frame.apply(p.less, frame.apply(p.subtract, last, multiple), divisor).text)
    return quotient if primitive is p.quotient else frame.apply(p.subtract, ramp, multiple)


# A bet on arithmetic only pays by sparing a gather, so it is not made if the general code has none.
_BETS: dict[Primitive, Callable[[Frame, Primitive, Value, Leaves], Value | None]] = {
    **dict.fromkeys((p.less, p.less_equal, p.greater, p.greater_equal), _same_at_both_ends),
    **dict.fromkeys((p.equal, p.not_equal), _never_equal),
    **dict.fromkeys((p.minimum, p.maximum), _unchanged),
    **dict.fromkeys((p.quotient, p.remainder), _one_quotient),
    p.absolute: _absolute,
}
