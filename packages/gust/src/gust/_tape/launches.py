"""The step of a kernel's launch, whose backward pass is the kernel's adjoint."""

import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from gust._calls.arguments import make_plan
from gust._calls.program import BufferSlot, Program, ValueSlot
from gust._data.argument import classified
from gust._data.formats import Format, format_of
from gust._data.shapes import Shape
from gust._data.textures import GpuTexture
from gust._data.vec import GpuVec, allocate
from gust._derivatives.adjoint import adjoint_of, gradient_type, needs_of
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._tape.memory import Array, Memory, Place
from gust._tape.mirror import Mirror, floats_of, overlaps_itself, zeros
from gust._tape.steps import Step, Values
from gust._types.values import from_leaves
from gust_macros import tree
from gust_macros.types import Type


class Traits(NamedTuple):
    """What a tape asks of a program at each launch. Parameters are known by their slots' numbers."""

    buffers: tuple[int, ...]
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    # The format of each parameter's gradient.
    gradients: list[Format]
    # Whether a second launch may differ, as when an atomic counter hands out places.
    depends_on_timing: bool
    # The inner kernels of an algorithm pass floats on as integers, such as the keys of a sort.
    is_part_of_an_algorithm: bool


_traits: "weakref.WeakKeyDictionary[Program, Traits]" = weakref.WeakKeyDictionary()


def traits_of(program: Program) -> Traits:
    if (traits := _traits.get(program)) is None:
        slots = [(number, slot) for number, slot in enumerate(program.slots) if isinstance(slot, BufferSlot)]
        is_raw = type(program) is not Program
        functions = () if is_raw else program.tree.functions
        nodes = (node for each in functions if each.effects.atomics for node in tree.walk(*each.body))
        origin = functions[-1].origin if functions else None
        traits = _traits[program] = Traits(
            tuple(number for number, _ in slots),
            tuple(number for number, slot in slots if slot.reads),
            tuple(number for number, slot in slots if slot.writes),
            [format_of(gradient_type(_element(slot))) for slot in program.slots],
            is_raw or any(isinstance(node, tree.Atomic) and node.target for node in nodes),
            str(getattr(origin, "__module__", "")).startswith("gust_algo."),
        )
    return traits


def _element(slot: ValueSlot | BufferSlot) -> Type:
    return slot.type if isinstance(slot, ValueSlot) else slot.format.element


class Scalars(NamedTuple):
    """The block of a launch. The program that was launched has the slots of the one that was asked for."""

    program: Program
    block: bytes

    def value(self, number: int) -> Any:
        slot = self.program.slots[number]
        assert isinstance(slot, ValueSlot)
        return from_leaves(slot.type, iter(slot.packer.unpack_from(self.block, slot.offset)))


class Launch(Step):
    """`places` and `shapes` are by slot. A value has a place if a buffer held it."""

    _has_gradient = True

    def __init__(
        self,
        program: Program,
        device: Device,
        extent: Shape,
        scalars: Scalars,
        places: Mapping[int, Place],
        shapes: Mapping[int, Shape],
        read: Sequence[int],
    ) -> None:
        self.name, self.device, self._program, self._extent = program.title, device, program, extent
        self._scalars, self._places, self._shapes, self._read = scalars, places, shapes, read
        traits = traits_of(program)
        self._written = traits.writes
        self.reads, self.writes = [places[n] for n in read], [places[n] for n in traits.writes]
        floats = frozenset(number for number in read if places[number].has_floats)
        needs = (
            needs_of(program, len(extent), floats)[1] if floats and all(extent) and self._has_gradient else ()
        )
        self.needs = [index for index, number in enumerate(read) if number in needs]
        self.can_repeat = not traits.depends_on_timing and all(each.format for each in self.writes)

    def fills(self, number: int) -> bool:
        slot = self._program.slots[self._written[number]]
        return isinstance(slot, BufferSlot) and not slot.needs_contents

    def check_constants(self, is_active: Callable[[int], bool]) -> None:
        """Refuses a kernel that has an active host array compiled in. Such an array is known by its id."""
        for (_, name), read in self._program.reads.items():
            if is_active(read.array):
                raise ArgumentError(
                    f"`{name}`, at {read.span.filename}:{read.span.lineno}, is a constant in {self.name}, so "
                    "no gradient reaches it there; pass the array as an argument"
                )

    def reached(self, wanted: frozenset[int]) -> Sequence[Place]:
        return [self._places[number] for number in self._reached(wanted)]

    def _reached(self, wanted: frozenset[int]) -> Collection[int]:
        if not (wanted and all(self._extent)):
            return ()
        numbers = frozenset(self._read[index] for index in wanted)
        return needs_of(self._program, len(self._extent), numbers)[0]

    def backward(
        self, wanted: frozenset[int], kept: Collection[Memory], value: Callable[[int], Array], gradients: Mirror
    ) -> None:
        places, reached = self._places, self._reached(wanted)
        flowing = [n for n in self._written if places[n].memory in gradients and places[n].has_floats]
        overwritten = {number for number in flowing if places[number].memory in kept}
        seeded = frozenset(overwritten.union(number for number in flowing if number in reached))
        if not (seeded and all(self._extent)):
            return
        numbers = frozenset(overwritten.union(self._read[index] for index in wanted))
        direct = self._direct(numbers | seeded)
        fresh = frozenset(
            number
            for number in numbers.difference(self._written)
            if number in self._shapes and (number not in direct or _is_untouched(direct[number], gradients))
        )
        adjoint = adjoint_of(self._program, len(self._extent), numbers, seeded, fresh)
        values = self._values({number: value(self._read.index(number)) for number in adjoint.needs})
        for number, place in direct.items():
            if number in adjoint.fills:
                gradients.reserve(place.memory, self.device)
            elif number in adjoint.changes:  # Any copy comes first, so that all views are of one buffer.
                gradients.view(place, self.device, writes=True)
        given = {number: gradients.view(place, self.device) for number, place in direct.items()}
        for number in (numbers | seeded).difference(direct):
            make = allocate if number in adjoint.fills else zeros
            given[number] = spare = make(self.device, self._form(number), self._shapes.get(number) or (1,))
            for path, part in floats_of(spare).items() if number in self._written else ():
                part[...] = gradients.view(places[number].floats[path], self.device).reshape(part.shape)
        adjoint.run(self.device, self._extent, values, given)
        spares = sorted(numbers.difference(direct))
        for number in set(spares).intersection(self._written):
            gradients.clear(places[number], self.device)
        for number in spares:
            own = places[number].floats
            for path, gradient in floats_of(given[number]).items():
                gradients.add(own[path], gradient.reshape(own[path].shape))

    def _direct(self, numbers: Collection[int]) -> dict[int, Place]:
        """Where the adjoint can reach a gradient itself. Any other passes through a spare buffer."""
        found: dict[int, Place] = {}
        for number in sorted(numbers, key=lambda number: (number not in self._written, number)):
            place = self._as_bound(number)
            if place and not overlaps_itself(place) and not any(map(place.meets, found.values())):
                found[number] = place
        return found

    def _form(self, number: int) -> Format:
        return traits_of(self._program).gradients[number]

    def _as_bound(self, number: int) -> Place | None:
        """The place in elements of the parameter's gradient, if it lies as those do."""
        place, form, shape = self._places[number], self._form(number), self._shapes.get(number) or (1,)
        if not place.format:
            return None
        if place.format is form and place.shape == shape:
            return place
        is_alike = place.format is form or (
            place.format.direct and form.direct and place.format.base == form.base
        )
        if not (is_alike and place.is_contiguous):
            return None
        return Place(place.memory, form, place.offset, shape, None, form.stride)

    def _values(self, arrays: Mapping[int, Array]) -> list[Any]:
        """For each slot. A buffer that is not among the arrays is given as its shape."""
        values = []
        for number, slot in enumerate(self._program.slots):
            if isinstance(slot, ValueSlot):
                values.append(self._scalars.value(number))
            elif (array := arrays.get(number)) is None:
                values.append(self._shapes[number])
            elif slot.texture and isinstance(array, GpuVec):
                values.append(GpuTexture._over(array, slot.texture.format))
            else:
                values.append(array)
        return values

    def repeat(self, values: Values, state: Mirror) -> None:
        make_plan(self._program, self._extent, classified(self.arguments(values, state)), self.device).run()

    def arguments(self, values: Values, state: Mirror) -> list[Any]:
        """For a launch on the mirror's buffers."""
        arrays = {number: values[index] for index, number in enumerate(self._read)}
        for number in self._written:
            arrays[number] = state.view(self._places[number], self.device, writes=True)
        for number in traits_of(self._program).buffers:
            if number not in arrays:  # The kernel asks for no more than its length.
                slot: Any = self._program.slots[number]
                arrays[number] = zeros(self.device, slot.format, self._shapes[number])
        return self._values(arrays)


def _is_untouched(place: Place, gradients: Mirror) -> bool:
    return place.is_whole and place.memory not in gradients


class Indexing(Launch):
    """A launch that builds a grid or a tree. It is recorded for what it overwrites, and for a second run."""

    _has_gradient = False

    def wanted(self, active: Collection[Memory]) -> frozenset[int]:
        return frozenset()
