"""Loads, stores and copies of places, and the definitions of workgroup arrays and tables."""

import math
import struct
from collections.abc import Iterator
from functools import lru_cache

from gust_llvm.compiled import ALIGNMENT
from gust_llvm.emit.frame import Frame, Place, is_large
from gust_llvm.emit.machines import GLOBAL, SHARED
from gust_llvm.emit.unrolling import notes_of_a_copy
from gust_llvm.emit.writer import LIKELY, TRUE, Leaves, Value, constant
from gust_llvm.spelling import stored_type
from gust_macros.convention import has_shape
from gust_macros.layout import element_stride, layout_of, round_up
from gust_macros.tree import Buffer, Memory, Shared, Table
from gust_macros.types import BOOL, I32, U8, U16, U32, U64, Array, Scalar, Struct, Type, Vector, leaves, parts


def offsets_of(of: Type) -> tuple[tuple[Scalar, int], ...]:
    """Each leaf, with its offset in bytes."""
    return ((of, 0),) if isinstance(of, Scalar) else _offsets_in(of)


@lru_cache(maxsize=1024)
def _offsets_in(of: Vector | Array | Struct) -> tuple[tuple[Scalar, int], ...]:
    return tuple(
        (leaf, _offset(of, index) + offset)
        for index, part in enumerate(parts(of))
        for leaf, offset in offsets_of(part)
    )


def _offset(of: Type, index: int) -> int:
    return layout_of(of).offsets[index] if isinstance(of, Struct) else layout_of(of).step * index


def zeros(of: Type) -> Leaves:
    return tuple(constant(leaf, 0) for leaf in leaves(of))


def _at(frame: Frame, place: Place, of: Type, offset: int) -> Place:
    if of is place.type:
        return place
    pointer = frame.emit(f"getelementptr inbounds i8, {place}, i32 {offset}") if offset else place.pointer
    return Place(of, place.space, pointer, math.gcd(place.alignment, offset), place.valid, place.memory)


def part(frame: Frame, place: Place, of: Type, index: int) -> Place:
    return _at(frame, place, of, _offset(place.type, index))


def item(frame: Frame, place: Place, of: Type, index: Value, step: int) -> Place:
    """`index` is in range, and `step` is in bytes."""
    if place.space == GLOBAL and index.type != U64:
        index = frame.cast("zext nneg", index, U64)
    pointer = frame.emit(f"getelementptr inbounds nuw [{step} x i8], {place}, {index}")
    return Place(of, place.space, pointer, math.gcd(place.alignment, step), place.valid, place.memory)


def start_of(frame: Frame, memory: Memory, at_least: int = 0) -> Place:
    """The first element. A memory with fewer than `at_least` gives spare ones instead, for reading alone."""
    module, name = frame.module, frame.module.names[memory]
    if not isinstance(memory, Buffer):
        space = SHARED if isinstance(memory, Shared) else GLOBAL
        return Place(memory.element, space, name, ALIGNMENT, TRUE, memory)
    pointer = frame.context(GLOBAL, name)
    if at_least > (0 if has_shape(memory) else 1):
        module.spare_bytes = max(module.spare_bytes, element_stride(memory.element) * at_least)
        has_enough = TRUE
        for axis in range(memory.rank):
            has_enough = frame.both(has_enough, frame.binary("icmp uge", frame.length(memory, axis), at_least))
        pointer = frame.emit(f"select {has_enough}, {GLOBAL} {pointer}, {GLOBAL} @gust_spare")
    return Place(memory.element, GLOBAL, pointer, ALIGNMENT if module.options.aligned else 1, TRUE, memory)


def _spelled(frame: Frame, place: Place, size: int) -> tuple[str, str]:
    """What follows `load` or `store`, and what follows the pointer."""
    alignment = f", align {max(place.alignment, size)}"
    # As on every other device, a plain access to a buffer that has atomics sees other workgroups' work.
    if isinstance(place.memory, Buffer) and place.memory in frame.module.atomic:
        return "atomic ", f' syncscope("{frame.machine.device_scope}") monotonic{alignment}'
    return "", alignment


def load(frame: Frame, place: Place) -> Leaves:
    values = []
    for leaf, offset in offsets_of(place.type):
        own = _at(frame, place, leaf, offset)
        before, after = _spelled(frame, own, leaf.size)
        text = frame.emit(f"load {before}{stored_type(leaf)}, {own}{after}")
        if place.space == SHARED:
            # What was never written is `undef` to LLVM, which could pass a check and then be another number.
            text = frame.emit(f"freeze {stored_type(leaf)} {text}")
        values.append(frame.value(BOOL, f"icmp ne i32 {text}, 0") if leaf.kind == "bool" else Value(leaf, text))
    return tuple(values)


def store(frame: Frame, place: Place, values: Leaves) -> None:
    with frame.when(place.valid, LIKELY):
        for (leaf, offset), value in zip(offsets_of(place.type), values, strict=True):
            own = _at(frame, place, leaf, offset)
            before, after = _spelled(frame, own, leaf.size)
            stored = frame.cast("zext", value, U32) if leaf.kind == "bool" else value
            frame.do(f"store {before}{stored}, {own}{after}")


def copy(frame: Frame, target: Place, source: Place | None) -> None:
    """With no source, it writes zeros."""
    if not is_large(target.type):
        store(frame, target, load(frame, source) if source else zeros(target.type))
        return
    layout = layout_of(target.type)
    unit = {1: U8, 2: U16}.get(layout.alignment, U32)
    size = unit.bits // 8
    with frame.when(target.valid, LIKELY):
        before, head, after, following = frame.block, frame.label(), frame.label(), frame.name()
        frame.go(head, head)
        index = frame.join((constant(I32, 0), before), (Value(I32, following), head))
        value = constant(unit, 0)
        if source:
            value = frame.value(
                unit, f"load i{unit.bits}, {item(frame, source, unit, index, size)}, align {size}"
            )
            value = frame.value(unit, f"freeze {value}")
        frame.do(f"store {value}, {item(frame, target, unit, index, size)}, align {size}")
        frame.do(f"{following} = add nuw nsw {index}, 1")
        more = frame.binary("icmp ult", Value(I32, following), layout.size // size)
        notes = notes_of_a_copy(frame, layout.size // size)
        frame.close(f"br {more}, label %{head}, label %{after}{notes}", after)


def size_of(memory: Shared | Table) -> int:
    """Padded, so that it holds the first element or quad that a bad index reads."""
    return round_up(element_stride(memory.element) * max(memory.count, 1), ALIGNMENT)


def definition(name: str, memory: Shared | Table) -> str:
    kind = f"[{size_of(memory)} x i8]"
    if isinstance(memory, Shared):
        return f"{name} = internal addrspace(3) global {kind} undef, align {ALIGNMENT}"
    data = bytearray(size_of(memory))
    for (leaf, offset), value in zip(_table_leaves(memory), memory.values, strict=True):
        struct.pack_into("<" + leaf.code, data, offset, value)
    text = "\\" + data.hex("\\")
    return f'{name} = internal addrspace(1) constant {kind} c"{text}", align {ALIGNMENT}'


def _table_leaves(table: Table) -> Iterator[tuple[Scalar, int]]:
    stride, offsets = element_stride(table.element), offsets_of(table.element)
    for index in range(table.count):
        for leaf, offset in offsets:
            yield leaf, index * stride + offset
