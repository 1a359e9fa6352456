"""Lowers accesses to memory. It follows what may have been stored so far, and which values are known."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeAlias

from gust_macros import primitives as p
from gust_macros.passes.derivatives.aggregates import Step
from gust_macros.passes.derivatives.ssa import Place, Value, Values
from gust_macros.passes.derivatives.writer import Writer, constant
from gust_macros.tree import Buffer, Element, Memory, Table
from gust_macros.types import I32, Scalar, Type, computed, leaves, parts

# A memory, and the indices and steps to a leaf. With none, it is all of the memory.
Key: TypeAlias = tuple[Memory, tuple[Step, ...]]
# What may have been stored to, and what some places hold.
Knowledge: TypeAlias = tuple[frozenset[Key], dict[Key, Value]]


def _may_meet(one: Key, other: Key) -> bool:
    numbers = ([s if isinstance(s, int) else s.number for s in steps] for _, steps in (one, other))
    return one[0] is other[0] and all(a == b or None in (a, b) for a, b in zip(*numbers, strict=False))


def leaf_steps(of: Type) -> Iterator[tuple[tuple[int, ...], Scalar]]:
    if isinstance(of, Scalar):
        yield (), of
    else:
        for number, part in enumerate(parts(of)):
            yield from (((number, *steps), leaf) for steps, leaf in leaf_steps(part))


def leaf_places(
    element: Element, indices: Values, steps: Sequence[Step], of: Type
) -> Iterator[tuple[Key, Place, Values, Scalar]]:
    """For each leaf of a part of an element: its key, its place, the indices of that, and its type."""
    steps = [s if isinstance(s, int) or s.number is None else int(s.number) for s in steps]
    inputs = (*indices, *(step for step in steps if isinstance(step, Value)))
    known = tuple(step if isinstance(step, int) else None for step in steps)
    for inner, leaf in leaf_steps(of):
        place = Place(element.memory, len(indices), (*known, *inner), element.site, element.is_flat)
        yield (element.memory, (*indices, *steps, *inner)), place, inputs, computed(leaf)


class Accessor:
    """The loads whose numbers are `logged` each take their place in a log, from `cursor` on."""

    def __init__(self, code: Writer, changing: Iterable[Memory], logged: Collection[int]) -> None:
        self._code, self._logged, self._numbers = code, logged, count()
        self.cursor = constant(I32)
        self.knowledge: Knowledge = frozenset((memory, ()) for memory in changing), {}

    def forget(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            self._note((memory, ()), None)

    def join(self, other: Knowledge) -> None:
        stored, known = self.knowledge
        self.knowledge = stored | other[0], {key: v for key, v in known.items() if other[1].get(key) is v}

    def after_barrier(self) -> None:
        """Other invocations have stored too, at indices of their own."""
        self.forget({memory for memory, _ in self.knowledge[0]})

    def _note(self, key: Key, value: Value | None) -> None:
        stored, known = self.knowledge
        known = {other: each for other, each in known.items() if not _may_meet(key, other)}
        self.knowledge = stored | {key}, known if value is None else known | {key: value}

    def _is_untouched(self, key: Key) -> bool:
        return not any(_may_meet(key, other) for other in self.knowledge[0])

    def load(self, key: Key, place: Place, indices: Values, of: Scalar) -> Value:
        code, (stored, known), memory = self._code, self.knowledge, place.memory
        if key in known:
            return known[key]
        if isinstance(memory, Table) and (entry := _entry(memory, place, indices)) is not None:
            return constant(of, entry)
        if isinstance(memory, Table) or (isinstance(memory, Buffer) and self._is_untouched(key)):
            has_cell = of.kind == "float" and isinstance(memory, Buffer)
            cell = code.op("cell", indices, [of], place) if has_cell else ()
            return code.op("read", (*indices, *cell), [of], place)[0]
        place = replace(place, number=next(self._numbers))
        if place.number in self._logged:
            indices, self.cursor = (*indices, self.cursor), code.add(self.cursor, of.words)
        (value,) = code.op("load", indices, [of], place)
        self.knowledge = stored, known | {key: value}
        return value

    def store(self, key: Key, place: Place, indices: Values, value: Value) -> None:
        """A store of the old value plus something is an addition, whose derivative needs no store."""
        terms, is_first = value.made_by("apply", p.add) if value.is_float else (), self._is_untouched(key)
        operation, operand = "store", value
        for old, other in zip(terms, terms[::-1], strict=True):
            is_first_read = is_first and old.made_by("read", place)[:-1] == indices and old.made_by("read")
            if is_first_read or self.knowledge[1].get(key) is old:
                operation, operand = "add", other
        self._code.op("store", (*indices, operand), [], replace(place, operation=operation, is_first=is_first))
        self._note(key, value)

    def atomic(self, key: Key, place: Place, inputs: Values, of: Scalar) -> Value:
        (old,) = self._code.op("atomic", inputs, [of], place)
        self._note(key, None)
        return old


def _entry(table: Table, place: Place, indices: Values) -> bool | int | float | None:
    number = indices[0].number
    if number is None or not 0 <= number < table.count or None in place.steps:
        return None
    order = [steps for steps, _ in leaf_steps(table.element)]
    return table.values[int(number) * len(list(leaves(table.element))) + order.index(place.steps)]  # type: ignore[arg-type]
