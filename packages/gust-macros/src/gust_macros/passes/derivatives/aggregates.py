"""A value of the tree as SSA values: one for each leaf, except that a large array has one for each field."""

from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

from gust_macros.passes.derivatives.ssa import Value, Values
from gust_macros.passes.derivatives.writer import Writer, constant
from gust_macros.types import U32, Array, Scalar, Struct, Type, computed, leaf_count, leaves, parts

# An index that is known, or a u32 that has been checked.
Step: TypeAlias = int | Value
# Up to a matrix, an index at run time chooses among registers.
_MOST_SCALARS = 16


def _is_large(of: Type) -> bool:
    return isinstance(of, Array) and leaf_count(of) > _MOST_SCALARS


def _item_of(of: Type) -> tuple[Type, int]:
    """What an array of arrays holds, and how many."""
    if not isinstance(of, Array):
        return of, 1
    item, count = _item_of(of.element)
    return item, count * of.count


@cache
def leaf_types(of: Type) -> tuple[Scalar, ...]:
    return tuple(map(computed, leaves(of)))


@cache
def slot_types(of: Type) -> tuple[Type, ...]:
    if _is_large(of):
        item, count = _item_of(of)
        return tuple(Array(leaf, count) for leaf in leaf_types(item))
    return (
        (computed(of),) if isinstance(of, Scalar) else tuple(s for each in parts(of) for s in slot_types(each))
    )


def zeros(of: Type) -> Values:
    return tuple(map(constant, slot_types(of)))


def cut(values: Sequence[Value], sizes: Sequence[int]) -> list[Values]:
    pieces, at = [], 0
    for size in sizes:
        pieces.append(tuple(values[at : at + size]))
        at += size
    return pieces


def _parts(slots: Values, of: Type) -> list[Values]:
    assert not isinstance(of, Scalar)
    return cut(slots, [len(slot_types(each)) for each in parts(of)])


def to_leaves(code: Writer, slots: Values, of: Type) -> Values:
    if all(isinstance(each.type, Scalar) for each in slots):
        return slots
    if _is_large(of):
        return tuple(code.get(slot, constant(U32, at)) for at in range(_item_of(of)[1]) for slot in slots)
    assert not isinstance(of, Scalar)
    pairs = zip(_parts(slots, of), parts(of), strict=True)
    return tuple(leaf for pair in pairs for leaf in to_leaves(code, *pair))


def from_leaves(code: Writer, values: Sequence[Value], of: Type) -> Values:
    if all(isinstance(each, Scalar) for each in slot_types(of)):
        return tuple(values)
    if _is_large(of):
        width = len(slot_types(of))
        return tuple(code.pack(values[field::width]) for field in range(width))
    assert not isinstance(of, Scalar)
    pairs = zip(cut(values, list(map(leaf_count, parts(of)))), parts(of), strict=True)
    return tuple(slot for pair in pairs for slot in from_leaves(code, *pair))


def from_parts(code: Writer, pieces: Sequence[Values], of: Type) -> Values:
    if isinstance(of, Array) and _is_large(of):
        return from_leaves(code, [leaf for each in pieces for leaf in to_leaves(code, each, of.element)], of)
    return tuple(slot for each in pieces for slot in each)


def _located(code: Writer, of: Type, steps: Sequence[Step]) -> tuple[list[Value], Type, Sequence[Step]]:
    """The items of a large array that the first steps choose, their type together, and the other steps."""
    start = constant(U32)
    while steps and isinstance(of, Array):
        index = constant(U32, steps[0]) if isinstance(steps[0], int) else steps[0]
        start = code.add(start, code.multiply(index, _item_of(of.element)[1]))
        of, steps = of.element, steps[1:]
    return [code.add(start, at) for at in range(_item_of(of)[1])], of, steps


def _part_type(of: Type, step: Step) -> Type:
    assert not isinstance(of, Scalar)
    return of.fields[_known(step) or 0].type if isinstance(of, Struct) else of.element


def _known(step: Step) -> int | None:
    return step if isinstance(step, int) else None if step.number is None else int(step.number)


def read(code: Writer, slots: Values, of: Type, steps: Sequence[Step]) -> Values:
    if not steps:
        return slots
    if _is_large(of):
        places, of, steps = _located(code, of, steps)
        found = from_leaves(code, [code.get(slot, place) for place in places for slot in slots], of)
        return read(code, found, of, steps)
    step, pieces, inner = steps[0], _parts(slots, of), _part_type(of, steps[0])
    if (known := _known(step)) is not None:
        return read(code, pieces[known], inner, steps[1:])
    assert isinstance(step, Value)
    chosen = pieces[0]
    for number, piece in enumerate(pieces[1:], 1):
        chosen = tuple(code.select(code.equal(step, number), *pair) for pair in zip(piece, chosen, strict=True))
    return read(code, chosen, inner, steps[1:])


def written(code: Writer, slots: Values, of: Type, steps: Sequence[Step], new: Values) -> Values:
    if not steps:
        return new
    if _is_large(of):
        places, of, steps = _located(code, of, steps)
        old = [code.get(slot, place) for place in places for slot in slots] if steps else []
        if steps:
            new = written(code, from_leaves(code, old, of), of, steps, new)
        changed = list(slots)
        for number, leaf in enumerate(to_leaves(code, new, of)):
            at, field = divmod(number, len(slots))
            if not old or leaf is not old[number]:
                changed[field] = code.set(changed[field], places[at], leaf)
        return tuple(changed)
    step, pieces, inner = steps[0], _parts(slots, of), _part_type(of, steps[0])
    for number, piece in enumerate(pieces):
        if _known(step) in (None, number):
            test = code.equal(constant(U32, step) if isinstance(step, int) else step, number)
            pairs = zip(written(code, piece, inner, steps[1:], new), piece, strict=True)
            pieces[number] = tuple(code.select(test, *pair) for pair in pairs)
    return tuple(slot for piece in pieces for slot in piece)
