"""Atomics. Lanes take turns, so those that collide see each other's updates."""

from collections.abc import Callable
from functools import reduce

from gust_cpu.emit import memory
from gust_cpu.emit.arithmetic import bitcast
from gust_cpu.emit.frame import Address, Frame, Sharing
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import EACH, Leaves, Value, constant, stored_type
from gust_cpu.emit.refusals import unknown
from gust_cpu.emit.storage import as_bits
from gust_cpu.emit.subgroups import COMBINATIONS, combine, contributions, identity, scan
from gust_macros import primitives as p
from gust_macros.tree import Atomic, Buffer
from gust_macros.types import Scalar

_REPLACEMENTS = ("exchange", "store")
# The indices of a gang cannot wrap around to meet at such a stride.
_LONGEST_STRIDE = 16
_OPERATIONS = (*COMBINATIONS, "load", "compare_exchange", *_REPLACEMENTS)


def perform(frame: Frame, node: Atomic, address: Address, operands: Leaves) -> Leaves:
    """Gives the old value, if anything reads it."""
    if node.operation not in _OPERATIONS:
        raise unknown("atomic operation", node.operation)
    gang, owner = frame.gang, node.memory
    frame.flow.require_lanes()
    together = address.index.stride == 0 and node.operation in COMBINATIONS
    if together and node.target in frame.survey.read:
        together = node.operation in ("add", "sub") and operands[0].type.is_integer

    def run(update: Callable[[str, Leaves], Value]) -> Leaves:
        return (_together if together else _in_turn)(frame, node, address, operands, update)

    def alone() -> Leaves:
        if _are_apart(frame, node, address):
            memory.store(
                frame, address, (combine(frame, node.operation, *memory.load(frame, address), *operands),)
            )
            return ()
        return run(lambda place, values: _plain(frame, node.operation, address, place, values))

    def contended() -> Leaves:
        return run(lambda place, values: _locked(frame, node.operation, address, place, values))

    if not isinstance(owner, Buffer):
        return alone()
    needed = Sharing.REDUCTIONS if owner in frame.survey.reductions else Sharing.ALL
    return gang.either(gang.emit(f"icmp uge i64 %sharing, {needed}", ("%sharing",)), alone, contended)


def _are_apart(frame: Frame, node: Atomic, address: Address) -> bool:
    """Whether each lane adds to a float of its own, as in the gradient of `x[id.x + k]`."""
    is_sum = (
        node.operation == "add" and node.target not in frame.survey.read and _scalar(address).kind == "float"
    )
    return is_sum and isinstance(node.memory, Buffer) and 0 < abs(address.index.stride or 0) <= _LONGEST_STRIDE


def _together(
    frame: Frame, node: Atomic, address: Address, operands: Leaves, update: Callable[[str, Leaves], Value]
) -> Leaves:
    """All lanes use one address, so their operands are combined first and one update serves them all."""
    gang, (operand,) = frame.gang, operands
    operation = "add" if node.operation == "sub" else node.operation
    nothing = constant(operand.type, identity(operation, operand.type))
    own = contributions(frame, operation, operand)
    registers = [own._replace(text=text) for text in gang.each(own.text)]
    if node.target not in frame.survey.read:
        frame.module.sums_lanes |= operation == "add" and operand.type.kind == "float"
        registers = [reduce(lambda a, b: combine(frame, operation, a, b), registers)]
    kind, total, sums = gang.type_of(own), nothing, []
    for register in registers:
        sums.append(combine(frame, operation, total, scan(frame, operation, register)))
        total = Value(own.type, gang.emit(f"extractelement {kind} {sums[-1].text}, i32 {gang.lanes - 1}"))
    old = update(memory.pointer(gang, address, address.index.text, address.offset), (total,))
    if node.target not in frame.survey.read:
        return ()
    through = gang.assemble(own, lambda k: f"bitcast {kind} {sums[k].text} to {kind}")
    return (combine(frame, node.operation, old, frame.apply(p.subtract, through, own)),)


def _in_turn(
    frame: Frame, node: Atomic, address: Address, operands: Leaves, update: Callable[[str, Leaves], Value]
) -> Leaves:
    gang, of = frame.gang, _scalar(address)
    index, *values = [_by_lane(gang, value, role) for role, value in enumerate((address.index, *operands))]
    kind = stored_type(of)
    results = _spill(gang, constant(of, 0), "results") if node.target in frame.survey.read else None

    def one(lane: str) -> None:
        place = memory.pointer(gang, address, index(lane).text, address.offset)
        old = update(place, tuple(value(lane) for value in values))
        if results:
            gang.do(
                f"store {kind} {old.text}, ptr {gang.emit(f'getelementptr {kind}, ptr {results}, i32 {lane}')}"
            )

    gang.each_lane(frame.mask, one)
    if not results:
        return ()
    place = gang.emit(f"getelementptr {gang.wide(kind)}, ptr {results}, i32 {EACH}")
    return (Value(of, gang.emit(f"load {gang.wide(kind)}, ptr {place}"), None),)


def _spill(gang: Gang, value: Value, role: object) -> str:
    kind = gang.wide(stored_type(value.type))
    slot = gang.once((role, kind), lambda: gang.emit(f"alloca [{gang.vectors} x {kind}]"))
    place = gang.emit(f"getelementptr {kind}, ptr {slot}, i32 {EACH}")
    gang.do(f"store {kind} {gang.vector(value)}, ptr {place}")
    return slot


def _by_lane(gang: Gang, value: Value, role: int) -> Callable[[str], Value]:
    if value.stride == 0:
        return lambda _: value
    slot, kind = _spill(gang, value, role), stored_type(value.type)

    def read(lane: str) -> Value:
        # Without `volatile`, LLVM extracts each lane from the register, which is slower than a load.
        place = gang.emit(f"getelementptr {kind}, ptr {slot}, i32 {lane}")
        return Value(value.type, gang.emit(f"load volatile {kind}, ptr {place}"))

    return read


def _scalar(address: Address) -> Scalar:
    assert isinstance(address.type, Scalar)
    return address.type


def _plain(frame: Frame, operation: str, address: Address, place: str, operands: Leaves) -> Value:
    """An update of memory that no other thread touches."""
    gang, of = frame.gang, _scalar(address)
    old = Value(of, gang.emit(f"load {stored_type(of)}, ptr {place}, align 4{address.tag}"))
    if operation == "load":
        return old
    new = combine(frame, operation, old, operands[0]) if operation in COMBINATIONS else operands[-1]
    if operation == "compare_exchange":
        new = gang.select(frame.apply(p.equal, as_bits(gang, old), as_bits(gang, operands[0])), new, old)
    gang.do(f"store {stored_type(of)} {new.text}, ptr {place}, align 4{address.tag}")
    return old


def _locked(frame: Frame, operation: str, address: Address, place: str, operands: Leaves) -> Value:
    gang, of = frame.gang, _scalar(address)
    kind, order = stored_type(of), f"monotonic, align {of.size}"
    if operation == "load":
        return Value(of, gang.emit(f"load atomic {kind}, ptr {place} {order}"))
    if operation == "compare_exchange":
        return _swap(gang, place, *operands)[0]
    if operation in ("min", "max", "mul"):
        return _by_swapping(frame, operation, address, place, operands[0])
    if operation in _REPLACEMENTS:
        name = "xchg"
    elif of.kind == "float":
        name = f"f{operation}"
    else:
        name = operation
    return Value(of, gang.emit(f"atomicrmw {name} ptr {place}, {kind} {operands[0].text} {order}"))


def _swap(gang: Gang, place: str, expected: Value, new: Value) -> tuple[Value, str]:
    """The old value, and whether it was replaced."""
    before, after, kind = as_bits(gang, expected), as_bits(gang, new), f"i{new.type.bits}"
    pair = gang.emit(f"cmpxchg ptr {place}, {kind} {before.text}, {kind} {after.text} monotonic monotonic")
    old, swapped = (gang.emit(f"extractvalue {{{kind}, i1}} {pair}, {k}") for k in range(2))
    return bitcast(gang, before._replace(text=old), new.type), swapped


def _by_swapping(frame: Frame, operation: str, address: Address, place: str, operand: Value) -> Value:
    """Most operands of a minimum or a maximum change nothing, and those leave the cache line shared."""
    gang = frame.gang
    retry, done = gang.new_block(), gang.new_block()
    gang.go(retry)
    gang.block = retry
    old = _locked(frame, "load", address, place, ())
    if operation == "mul":
        _, swapped = _swap(gang, place, old, frame.apply(p.multiply, old, operand))
        gang.go_either(swapped, done, retry)
    else:
        _, unchanged = gang.fork(frame.apply(p.less if operation == "min" else p.greater, operand, old).text)
        _, swapped = _swap(gang, place, old, operand)
        gang.go_either(swapped, done, retry)
        gang.block = unchanged
        gang.go(done)
    gang.block = done
    return old
