"""Works out where values lie. Indices are checked here, so an address is valid in every active lane."""

from collections.abc import Iterator
from dataclasses import replace

from gust_cpu.emit import reports
from gust_cpu.emit.arithmetic import bitcast, convert
from gust_cpu.emit.frame import CACHE_LINE, Address, Frame
from gust_cpu.emit.ir import LANE, Value, constant
from gust_cpu.emit.refusals import unknown
from gust_cpu.emit.storage import WORD, pieces, word_count
from gust_cpu.emit.survey import is_large
from gust_macros import primitives as p
from gust_macros.layout import element_stride, layout_of
from gust_macros.tree import Buffer, Element, Function, Shared, Site, Table, Variable
from gust_macros.types import I32, I64, Array, Scalar, Struct, Type, Vector, leaves, parts

# An index counts units in an i32, which is what the processors' gather instructions take.
# Only in a long buffer is it an i64.
_MOST_UNITS = 2**31 - 4
MAX_BYTES = WORD * _MOST_UNITS
_FIRST = constant(I32, 0)


def unit_of(element: Type) -> int:
    """A buffer is counted in its smallest scalars."""
    return min((leaf.size for leaf in leaves(element)), default=WORD)


def largest(element: Type) -> int:
    """The most bytes that can be addressed in a buffer of this type."""
    return unit_of(element) * _MOST_UNITS


def of_element(frame: Frame, element: Element, flat: Value) -> Address:
    memory, module, gang = element.memory, frame.module, frame.gang
    if isinstance(memory, Buffer):
        base, spread, unit = frame.data(memory), 0, unit_of(memory.element)
        pitch = element_stride(memory.element) // unit
    elif isinstance(memory, Shared | Table):
        spread, unit, pitch = 1, WORD, word_count(memory.element)
        if isinstance(memory, Shared):
            offset = module.shared.offset(memory, memory.count * pitch * WORD)
            base = gang.emit(f"getelementptr i8, ptr %shared, i64 {offset}")
        else:
            base = module.table(memory)
    else:
        raise unknown("memory", type(memory).__name__)
    frame.flow.require_lanes()
    of = I64 if flat.type.bits == 64 else I32
    index = frame.apply(p.multiply, bitcast(gang, flat, of), constant(of, pitch))
    return Address(
        memory.element,
        base,
        index,
        spread,
        module.tag(memory),
        pitch,
        unit,
        is_constant=isinstance(memory, Table),
    )


def of_private(frame: Frame, owner: object, of: Type) -> Address:
    """Memory for a variable or a temporary. Each word of it is a vector, with an item for each lane."""
    gang, module = frame.gang, frame.module
    size = word_count(of) * gang.width * WORD
    # LLVM would turn a variable on the stack into values, which `barriers` could not fence.
    if is_large(of) or frame.survey.has_many_barriers:
        offset = module.private.offset((owner, gang.width), size)
        base = gang.emit(f"getelementptr i8, ptr %private, i64 {offset}")
    else:
        base = gang.once(owner, lambda: gang.emit(f"alloca [{size} x i8], align {CACHE_LINE}"))
    return Address(of, base, LANE, gang.width, module.tag(owner))


def of_variable(frame: Frame, variable: Variable) -> Address:
    return frame.homes.get(variable) or of_private(frame, variable, variable.type)


def of_result(frame: Frame, function: Function) -> Address:
    """Where a function leaves a result that is too large for registers."""
    assert function.result is not None
    return of_private(frame, function, function.result)


def of_argument(frame: Frame, parameter: Variable) -> Address:
    """A kernel's argument, in the block of scalars."""
    block = frame.module.block
    offset = block.offset(block.starts[parameter]) // WORD
    return Address(parameter.type, "%block", _FIRST, 1, frame.module.tag(None), offset=offset, is_constant=True)


def part(address: Address, index: int) -> Address:
    of = address.type
    assert not isinstance(of, Scalar)
    if not isinstance(of, Struct):
        return replace(address, type=of.element, offset=address.offset + index * _step(address))
    if address.spread:
        offset = address.spread * sum(word_count(field.type) for field in of.fields[:index])
    else:
        offset = layout_of(of).offsets[index] // address.unit
    return replace(address, type=of.fields[index].type, offset=address.offset + offset)


def item(frame: Frame, address: Address, index: Value, site: Site | None = None) -> Address:
    """An item at a computed index, which is checked if there is a site to blame."""
    of = address.type
    assert isinstance(of, Vector | Array)
    if site:
        reports.check_index(frame, index, constant(I32, of.count), site)
    distance = frame.apply(p.multiply, bitcast(frame.gang, index, I32), constant(I32, _step(address)))
    distance = convert(frame.gang, distance, address.index.type)
    return replace(address, type=of.element, index=frame.apply(p.add, address.index, distance))


def slots(address: Address) -> Iterator[tuple[Scalar, int]]:
    """Each stored scalar, with its distance in units from `index`."""
    if isinstance(address.type, Scalar):
        for k, piece in enumerate(pieces(address.type, packed=bool(address.spread))):
            yield piece, address.offset + k * address.spread
    else:
        for index in range(len(parts(address.type))):
            yield from slots(part(address, index))


def _step(address: Address) -> int:
    of = address.type
    assert isinstance(of, Vector | Array)
    return address.spread * word_count(of.element) if address.spread else layout_of(of).step // address.unit
