"""The derivatives of subgroup operations."""

from gust_macros import primitives as p
from gust_macros.passes.derivatives.refusals import CUT, refusal
from gust_macros.passes.derivatives.ssa import Op, Value, Values
from gust_macros.passes.derivatives.writer import TRUE, Writer, constant
from gust_macros.types import I32


def _across(code: Writer, operation: str, *operands: Value) -> Value:
    return code.op("subgroup", operands, [operands[0].type], operation)[0]


def _weight(code: Writer, op: Op, x: Value, y: Value) -> Value:
    """How a reduction's result changes with this lane's operand."""
    one = constant(x.type, 1)
    if op.detail == "add":
        return one
    if op.detail in ("min", "max"):
        wins = code.select(code.equal(x, y), one, 0)
        return code.apply(p.divide, wins, _across(code, "add", wins))
    if op.detail == "mul":
        is_zero = code.equal(x, 0)
        factor, zero = code.select(is_zero, one, x), code.select(is_zero, one, 0)
        others = code.apply(p.divide, _across(code, "mul", factor), factor)
        return code.select(code.equal(_across(code, "add", zero), zero), others, 0)
    cause = f"the subgroup operation `{op.detail}` has no derivative"
    raise refusal(op.location, cause, f"add logarithms in its place; or {CUT}")


def tangent(code: Writer, op: Op, inputs: Values, result: Value, d: Value) -> Value:
    if op.detail in ("exclusive_add", "shuffle"):
        return _across(code, op.detail, d, *inputs[1:])
    return _across(code, "add", code.scale(d, _weight(code, op, inputs[0], result)))


def adjoint(code: Writer, op: Op, inputs: Values, result: Value, d: Value) -> Value:
    lane, size = code.given("lane"), code.given("size")
    if op.detail == "exclusive_add":
        mirror = code.subtract(code.subtract(size, 1), lane)
        return _across(code, "shuffle", _across(code, op.detail, _across(code, "shuffle", d, mirror)), mirror)
    if op.detail != "shuffle":
        return code.scale(_across(code, "add", d), _weight(code, op, inputs[0], result))

    def from_lane(other: Value, total: Value) -> Values:
        took_ours = code.equal(_across(code, "shuffle", inputs[1], other), lane)
        return TRUE, code.add(total, code.select(took_ours, _across(code, "shuffle", d, other), 0))

    return code.loop(constant(I32), size, [constant(d.type)], from_lane)[0]
