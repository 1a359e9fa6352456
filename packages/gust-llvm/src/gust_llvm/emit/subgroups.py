"""Subgroup operations, over shuffles. Every lane takes part in each: see `tree.Subgroup`."""

from gust_llvm.emit.arithmetic import apply, bitcast, convert
from gust_llvm.emit.frame import Frame
from gust_llvm.emit.machines import Shuffle
from gust_llvm.emit.writer import Leaves, Value, constant, unknown
from gust_macros import primitives as p
from gust_macros.types import I32, U32

_COMBINATIONS = {
    "add": p.add,
    "mul": p.multiply,
    "min": p.minimum,
    "max": p.maximum,
    "and": p.bit_and,
    "or": p.bit_or,
    "xor": p.bit_xor,
}
_IDENTITIES = {"exclusive_add": 0, "exclusive_mul": 1}


def place(frame: Frame, which: str) -> Value:
    if which == "size":
        return constant(I32, frame.machine.lanes)
    if which == "lane":
        return frame.word("lane")
    raise unknown(f"the property `{which}` of a subgroup")


def perform(frame: Frame, operation: str, operands: Leaves) -> Leaves:
    value = operands[0]
    if operation == "shuffle":
        return (_shuffle(frame, "from", value, operands[1]),)
    if operation == "ballot":
        bits, zero = frame.machine.ballot(frame, value), constant(U32, 0)
        high = convert(frame, frame.binary("lshr", bits, 32), U32) if bits.type.bits > 32 else zero
        return convert(frame, bits, U32), high, zero, zero
    if operation in _IDENTITIES:
        return (_exclusive(frame, operation, value),)
    if operation in _COMBINATIONS:
        return (frame.machine.reduce(frame, operation, value) or _reduce(frame, operation, value),)
    raise unknown(f"the subgroup operation `{operation}`")


def _shuffle(frame: Frame, how: Shuffle, value: Value, operand: Value) -> Value:
    word = frame.machine.shuffle(frame, how, bitcast(frame, value, U32), operand, frame.word("lane"))
    return bitcast(frame, word, value.type)


def _distances(frame: Frame) -> list[Value]:
    return [constant(I32, 1 << step) for step in range(frame.machine.lanes.bit_length() - 1)]


def _combine(frame: Frame, operation: str, a: Value, b: Value) -> Value:
    # Fused with a lane's own product, a sum would differ from lane to lane.
    if a.type.kind == "float" and operation in ("add", "mul"):
        return frame.binary(f"f{operation}", a, b)
    return apply(frame, _COMBINATIONS[operation], a, b)


def _reduce(frame: Frame, operation: str, value: Value) -> Value:
    for distance in _distances(frame):
        value = _combine(frame, operation, value, _shuffle(frame, "xor", value, distance))
    return value


def _exclusive(frame: Frame, operation: str, value: Value) -> Value:
    lane, own = frame.word("lane"), value
    for distance in _distances(frame):
        more = _combine(
            frame, operation.removeprefix("exclusive_"), _shuffle(frame, "up", value, distance), value
        )
        value = frame.select(frame.binary("icmp uge", lane, distance), more, value)
    if operation == "exclusive_add" and value.type.is_integer:
        return frame.binary("sub", value, own)
    below = _shuffle(frame, "up", value, constant(I32, 1))
    return frame.select(frame.binary("icmp ne", lane, 0), below, constant(value.type, _IDENTITIES[operation]))
