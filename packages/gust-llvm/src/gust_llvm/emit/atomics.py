"""Atomic operations, on scalars of 32 or 64 bits."""

from gust_llvm.emit.arithmetic import bitcast
from gust_llvm.emit.frame import Frame, Place
from gust_llvm.emit.machines import SHARED
from gust_llvm.emit.writer import LIKELY, TRUE, Leaves, Value, constant, unknown
from gust_llvm.spelling import ByKind, stored_type
from gust_macros.types import BOOL, U32, U64, Scalar

_UPDATES = {
    "add": ByKind("add", "add", "fadd"),
    "sub": ByKind("sub", "sub", ""),
    "min": ByKind("min", "umin", ""),
    "max": ByKind("max", "umax", ""),
    "exchange": ByKind("xchg", "xchg", "xchg"),
    **{name: ByKind(name, name, "") for name in ("and", "or", "xor")},
}


def perform(frame: Frame, operation: str, place: Place, operands: Leaves) -> Value:
    """Gives the old value."""
    if not isinstance(of := place.type, Scalar):
        raise unknown(f"an atomic operation on {of}")
    if place.valid == TRUE:
        return _perform(frame, operation, place, of, operands)
    # At a bad index an exchange seems to succeed, so that a loop round it ends.
    before, instead = frame.block, operands[0] if operation == "compare_exchange" else constant(of, 0)
    with frame.when(place.valid, LIKELY):
        old, last = _perform(frame, operation, place, of, operands), frame.block
    return frame.join((old, last), (instead, before))


def _scope(frame: Frame, place: Place) -> str:
    scope = frame.machine.group_scope if place.space == SHARED else frame.machine.device_scope
    return f'syncscope("{scope}") monotonic'


def _perform(frame: Frame, operation: str, place: Place, of: Scalar, operands: Leaves) -> Value:
    ordering = f"{_scope(frame, place)}, align {of.size}"
    if operation == "load":
        return frame.value(
            of, "freeze " + str(frame.value(of, f"load atomic {stored_type(of)}, {place} {ordering}"))
        )
    if operation == "store":
        frame.do(f"store atomic {operands[0]}, {place} {ordering}")
        return operands[0]
    if operation == "compare_exchange":
        return _compare_exchange(frame, place, *operands)[0]
    if operation == "mul" or (of.kind == "float" and operation in ("min", "max")):
        return _by_swapping(frame, operation, place, operands[0])
    if of.kind == "float" and operation == "sub":
        operation, operands = "add", (frame.value(of, f"fneg {operands[0]}"),)
    if operation not in _UPDATES or not (update := _UPDATES[operation].of(of)):
        raise unknown(f"the atomic operation `{operation}` on {of}")
    return frame.value(of, f"atomicrmw {update} {place}, {operands[0]} {ordering}{frame.machine.atomic_notes}")


def _compare_exchange(frame: Frame, place: Place, expected: Value, new: Value) -> tuple[Value, Value]:
    """The old value, and whether it was replaced."""
    bits = U32 if new.type.bits == 32 else U64
    operands = f"{bitcast(frame, expected, bits)}, {bitcast(frame, new, bits)}"
    pair = frame.emit(f"cmpxchg {place}, {operands} {_scope(frame, place)} monotonic, align {bits.size}")
    old, replaced = (
        frame.value(of, f"extractvalue {{i{bits.bits}, i1}} {pair}, {k}") for k, of in enumerate((bits, BOOL))
    )
    return bitcast(frame, old, new.type), replaced


def _by_swapping(frame: Frame, operation: str, place: Place, operand: Value) -> Value:
    of = operand.type
    first, before = _perform(frame, "load", place, of, ()), frame.block
    head, again, after, latest = frame.label(), frame.label(), frame.label(), Value(of, frame.name())
    frame.go(head, head)
    old = frame.join((first, before), (latest, again))
    if operation == "mul":
        new = frame.binary("fmul" if of.kind == "float" else "mul", old, operand)
    else:
        frame.fork(frame.binary("fcmp olt" if operation == "min" else "fcmp ogt", operand, old), after)
        new = operand
    seen, replaced = _compare_exchange(frame, place, old, new)
    frame.do(f"{latest.text} = freeze {seen}")
    frame.close(f"br {replaced}, label %{after}, label %{again}", again)
    frame.go(head, after)
    return old
