"""Operations across the lanes of a register, which is one subgroup. Atomics use them to combine operands."""

from collections.abc import Callable
from typing import Any

from gust_cpu.emit.arithmetic import convert
from gust_cpu.emit.frame import Frame
from gust_cpu.emit.ir import LANE, Leaves, Value, constant, register_type, vector_of
from gust_cpu.emit.refusals import unknown
from gust_macros import primitives as p
from gust_macros.types import I32, U32, Scalar

COMBINATIONS = {
    "add": p.add,
    "sub": p.subtract,
    "mul": p.multiply,
    "min": p.minimum,
    "max": p.maximum,
    "and": p.bit_and,
    "or": p.bit_or,
    "xor": p.bit_xor,
}


def identity(operation: str, of: Scalar) -> Any:
    """The operand that changes nothing."""
    if of.kind == "float":
        return {"min": float("inf"), "max": float("-inf"), "mul": 1.0}.get(operation, -0.0)
    low, high = of.bounds
    return {"min": high, "max": low, "and": -1 if low else high, "mul": 1}.get(operation, 0)


def combine(frame: Frame, operation: str, old: Value, operand: Value) -> Value:
    # A float `minimum` gives its second operand unless the first is less, so a NaN operand changes nothing.
    pair = (operand, old) if operation in ("min", "max") else (old, operand)
    return frame.apply(COMBINATIONS[operation], *pair)


def contributions(frame: Frame, operation: str, operand: Value) -> Value:
    """A vector of the operand, with the identity in the lanes that take no part."""
    gang, nothing = frame.gang, constant(operand.type, identity(operation, operand.type))
    own = combine(frame, operation, nothing, gang.select(frame.mask, operand, nothing))
    return Value(operand.type, gang.vector(own), None)


def scan(frame: Frame, operation: str, value: Value) -> Value:
    """Combines each lane with all those before it in its register."""
    for step in range(frame.gang.lanes.bit_length() - 1):
        value = combine(
            frame, operation, _shift(frame, value, 1 << step, identity(operation, value.type)), value
        )
    return value


def _shift(frame: Frame, value: Value, distance: int, fill: float) -> Value:
    gang, order = frame.gang, range(frame.gang.lanes - distance, 2 * frame.gang.lanes - distance)
    filler = gang.vector(constant(value.type, fill))
    return value._replace(text=gang.shuffle(gang.type_of(value), filler, value.text, order))


def place(frame: Frame, which: str) -> Value:
    lanes = frame.gang.lanes
    if frame.module.kernel.per_invocation > 1 and which == "lane":
        return LANE
    if which == "size":
        return constant(I32, lanes)
    if which == "lane":
        return Value(I32, vector_of("i32", range(lanes)), None)
    raise unknown("property of a subgroup", which)


def perform(frame: Frame, operation: str, operands: Leaves) -> Leaves:
    if operation not in _OPERATIONS:
        raise unknown("subgroup operation", operation)
    return _OPERATIONS[operation](frame, operation, *operands)


def exchange(frame: Frame, value: Value, distance: int) -> Value:
    """In a gang that runs one invocation, the value in lane `lane ^ distance`."""
    gang, registers = frame.gang, frame.gang.each(frame.gang.vector(value))
    kind = gang.wide(register_type(value.type))
    order = vector_of("i32", (lane ^ distance % gang.lanes for lane in range(gang.lanes)))

    def moved(k: int) -> str:
        source = registers[k ^ distance // gang.lanes]
        return f"shufflevector {kind} {source}, {kind} poison, {gang.wide('i32')} {order}"

    return gang.assemble(value._replace(stride=None), moved)


def _reduce(frame: Frame, operation: str, operand: Value) -> Leaves:
    gang = frame.gang
    sums = scan(frame, operation, contributions(frame, operation, operand))
    return (
        sums._replace(text=gang.shuffle(gang.type_of(sums), sums.text, None, [gang.lanes - 1] * gang.lanes)),
    )


def _exclusive(frame: Frame, name: str, operand: Value) -> Leaves:
    operation = name.removeprefix("exclusive_")
    sums = scan(frame, operation, contributions(frame, operation, operand))
    return (_shift(frame, sums, 1, abs(identity(operation, operand.type))),)


def _ballot(frame: Frame, operation: str, operand: Value) -> Leaves:
    gang, small = frame.gang, Scalar("bits", "uint", frame.gang.lanes)
    votes = gang.vector(gang.both(frame.mask, operand))
    bits = convert(gang, Value(small, gang.emit(f"bitcast {gang.wide('i1')} {votes} to i{gang.lanes}")), U32)
    return Value(U32, gang.vector(bits), None), *(constant(U32, 0),) * 3


def _shuffle(frame: Frame, operation: str, value: Value, lane: Value) -> Leaves:
    """LLVM recognises this pattern as one permutation."""
    gang, kind = frame.gang, register_type(value.type)
    source, wide, result = gang.vector(value), gang.wide(kind), "poison"
    lanes = gang.vector(frame.apply(p.bit_and, lane, constant(lane.type, gang.lanes - 1)))
    for k in range(gang.lanes):
        index = gang.emit(f"extractelement {gang.wide('i32')} {lanes}, i32 {k}")
        item = gang.emit(f"extractelement {wide} {source}, i32 {index}")
        result = gang.emit(f"insertelement {wide} {result}, {kind} {item}, i32 {k}")
    return (Value(value.type, result, None),)


_OPERATIONS: dict[str, Callable[..., Leaves]] = {
    **dict.fromkeys(("add", "mul", "min", "max", "and", "or", "xor"), _reduce),
    "exclusive_add": _exclusive,
    "exclusive_mul": _exclusive,
    "ballot": _ballot,
    "shuffle": _shuffle,
}
