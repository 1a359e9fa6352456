"""Translations of a function, with what a call needs to know about each parameter."""

import copy
import inspect
import operator
import os
import struct
import weakref
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gust._calls.objects import NO_OBJECTS, Kept, Objects, Spread
from gust._calls.older import Ways
from gust._calls.recompiles import history_of
from gust._data import rules
from gust._data.argument import Argument
from gust._data.formats import MASK, Format, format_of
from gust._data.shapes import Shape
from gust._data.textures import host_format
from gust._data.values import Flatten, flattener
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._pickling import Parcel
from gust._profiles import RECORDING
from gust._warnings import warn
from gust.devices import Launch
from gust_macros.lengths import Fixed, Shapes, has_lengths, short_axes
from gust_macros.source import Source
from gust_macros.types import BF16, BOOL, BufferType, Scalar, Texture, Type, leaves, unstated_parts, word_format

if TYPE_CHECKING:
    from gust_macros.annotations import Signature
    from gust_macros.interface import BufferParameter, KernelInterface, ValueParameter
    from gust_macros.passes import Pass
    from gust_macros.passes.strides import Grid, Layout
    from gust_macros.reads import Reads
    from gust_macros.translation import Translation
    from gust_macros.tree import Kernel

T = TypeVar("T")
# By type variable; by a parameter's name, where its annotation leaves something open; by a map's output.
TypeArguments: TypeAlias = Mapping[TypeVar | str | int, Any]

_PACKABLE = {"bool": (bool,), "int": (int,), "uint": (int,), "float": (float, int, np.float32, np.float64)}


class ValueSlot(NamedTuple):
    """A parameter that travels in the block of scalars. `label` names it in messages."""

    label: str
    type: Type
    flatten: Flatten
    # Where its leaves lie in the block, and how they are packed.
    offset: int
    packer: struct.Struct
    # The classes that packing checks by itself, as strictly as `flatten` does.
    packable: tuple[object, ...]


class BufferSlot(NamedTuple):
    """A buffer parameter. It `needs_contents` unless the kernel ignores it or only fills it.

    `writable` is what the parameter declares, and `reads` and `writes` are what the body does.
    """

    label: str
    name: str
    format: Format
    rank: int
    has_shape: bool
    writable: bool
    reads: bool
    writes: bool
    needs_contents: bool
    texture: Texture | None
    rules: tuple[rules.Rule, ...]


def _slot(
    parameter: "ValueParameter | BufferParameter", *, is_output: bool, is_inferred: bool
) -> ValueSlot | BufferSlot:
    from gust_macros.interface import ValueParameter

    label = "'out'" if is_output else f"'{parameter.name}'"
    if isinstance(parameter, ValueParameter):
        of = parameter.type
        packer = struct.Struct("<" + word_format(leaves(of)))
        packable = _PACKABLE[of.kind] if isinstance(of, Scalar) and not (of.enum or of == BF16) else ()
        return ValueSlot(label, of, flattener(of), parameter.offset, packer, packable)
    element, rank, writable, texture = parameter.type
    applicable = rules.for_a_parameter(rank, has_shape=parameter.has_shape, writes=parameter.writes)
    return BufferSlot(
        label,
        parameter.name,
        host_format(texture.format) if texture else format_of(element),
        rank,
        parameter.has_shape,
        writable,
        parameter.reads,
        parameter.writes,
        needs_contents=(parameter.reads or parameter.writes) and not is_output,
        texture=texture,
        # A flat buffer takes any shape, but another shape would have been inferred as another type.
        rules=(rules.rank, *applicable) if is_inferred and rank == 1 else applicable,
    )


class Program:
    """One checked kernel. Its buffers from `first_output` on are a map's results, which it fills.

    Calls read only its `interface`. `for_rank` gives the tree, which goes to a device to be compiled.
    """

    def __init__(
        self,
        title: str,
        interface: "KernelInterface",
        is_current: Callable[[], bool],
        for_rank: Callable[[int], "Kernel"],
        first_output: int | None = None,
        *,
        requires: frozenset[str] = frozenset(),
        is_indirect: bool = False,
        inferred: Collection[str] = (),
    ) -> None:
        self.title, self.interface, self.is_current, self._for_rank = title, interface, is_current, for_rank
        # As a profile shows it.
        self.name = title
        # By parameter, the lengths that it was translated for.
        self.lengths: Mapping[str, Fixed] = {}
        # What it has taken from Python as constants.
        self.reads: Reads = {}
        self.requires, self.is_indirect = interface.requires | requires, is_indirect
        self.extent_rules = rules.FOR_PIXELS if interface.shape == "pixel" else ()
        self.pack = struct.Struct(interface.block_format).pack
        self._launches: weakref.WeakKeyDictionary[Device, dict[int, Launch]] = weakref.WeakKeyDictionary()
        from gust_macros.diagnostics import RACES

        self.races = [notice for notice in interface.warnings if notice.code in RACES]
        self._warned: weakref.WeakSet[Device] = weakref.WeakSet()
        # The other bodies of the kernel, which a recording keeps for other devices.
        self.variants: list[Program] = []
        # For a map: what its helper returns.
        self.result: Type | None = None
        self.spread: Spread | None = None
        self._counted: dict[Scalar, Program] = {}
        self._derived: dict[Hashable, Program] = {}
        self._is_map = first_output is not None
        # Whether it was made by `strided` or `lengthened`, and whether it can be.
        self.is_derived, self._is_recorded = False, True
        self.takes_strides = interface.shape != "pixel" and "slang" not in self.requires
        self.slots = [
            _slot(
                parameter,
                is_output=first_output is not None and index >= first_output,
                is_inferred=parameter.name in inferred,
            )
            for index, parameter in enumerate(interface.parameters)
        ]

    @cached_property
    def has_masks(self) -> bool:
        return any(isinstance(slot, BufferSlot) and slot.format.element is BOOL for slot in self.slots)

    @cached_property
    def with_byte_masks(self) -> "Program":
        """This program, with the slots that it has on a device that `has_byte_masks`."""
        other = copy.copy(self)
        other.slots = [
            slot._replace(format=MASK) if isinstance(slot, BufferSlot) and slot.format.element is BOOL else slot
            for slot in self.slots
        ]
        return other

    @property
    def tree(self) -> "Kernel":
        """At the rank that its code suggests, for the tools that show it."""
        return self._for_rank(self.interface.rank)

    def arguments(self, given: Sequence[Argument], kept: Kept = None) -> Sequence[Argument]:
        """One for each slot, from one for each of the function's parameters."""
        return self.spread.arguments(given, kept) if self.spread else given

    def warn_of_races(self, device: Device) -> None:
        """For a launch of several invocations. One alone races with nothing."""
        if device not in self._warned:
            for notice in self.races:
                warn(*notice)
            self._warned.add(device)

    def launch_on(self, device: Device, rank: int) -> Launch:
        launches = self._launches.setdefault(device, {})
        if rank not in launches:
            for notice in () if launches else self.interface.warnings:
                if notice not in self.races:
                    warn(*notice)
            if self._is_recorded and (folder := os.environ.get(RECORDING)):
                from gust._artifacts.export import record_use

                for program in (self, *self.variants):
                    record_use(program._for_rank(rank), folder)
            backend, kernel = device._backend, self._for_rank(rank)
            if self.has_masks and device.properties.has_byte_masks:
                from gust_macros.passes import masks, run

                kernel = run(kernel, masks.masks_as_bytes)
            launches[rank] = (backend.compile_indirect if self.is_indirect else backend.compile)(kernel)
        return launches[rank]

    @cached_property
    def suits_a_grid(self) -> bool:
        from gust_macros.passes.strides import suits_a_grid

        return self._is_map and suits_a_grid(self.tree)

    @cached_property
    def is_short(self) -> bool:
        """Whether a GPU's thread should take several invocations."""
        from gust_macros.analysis.streams import can_share_thread

        return can_share_thread(self.tree)

    @cached_property
    def counted_axes(self) -> frozenset[tuple[int, tuple[int, ...]]]:
        from gust_macros.passes.long import counted_axes

        return frozenset(counted_axes(self.tree))

    def strided(self, layouts: "tuple[Layout | None, ...]", grid: "Grid | None") -> "Program":
        """This program for buffers that lie as the layouts say."""
        if (program := self._derived.get((layouts, grid))) is None:
            from gust_macros.passes.strides import with_layouts

            program = self._derive((layouts, grid), partial(with_layouts, layouts=layouts, grid=grid))
            # A device that is given the same arrays as contiguous copies needs this program itself.
            program.variants = [self, *self.variants]
        return program

    def lengthened(self, numbers: frozenset[int]) -> "Program":
        """This program for buffers, by their numbers, that hold more elements than an i32 can count."""
        if (program := self._derived.get(numbers)) is None:
            from gust_macros.passes.long import with_long_buffers

            program = self._derive(numbers, partial(with_long_buffers, numbers=numbers))
            program._is_recorded = False  # No shader can take such a buffer.
        return program

    def _derive(self, key: Hashable, step: "Pass") -> "Program":
        from gust_macros import passes
        from gust_macros.interface import interface_of

        original = self._for_rank
        for_rank = cache(lambda rank: passes.run(original(rank), step))
        interface = interface_of(for_rank(self.interface.rank))
        program = Program(
            self.title,
            interface,
            self.is_current,
            for_rank,
            requires=self.requires,
            is_indirect=self.is_indirect,
        )
        program.name, program.is_derived, program.spread = self.name, True, self.spread
        _keep(self._derived, key, program)
        return program

    def strided_block(self, block: bytes, extent: Shape, counts: Mapping[int, int], words: Shape) -> bytes:
        """The block for `strided`. `counts` has the length of each window, by its buffer's number."""
        parts, at, number = [struct.pack("<3i", *extent)], 12, 0
        for slot in self.slots:
            size = slot.packer.size if isinstance(slot, ValueSlot) else 4 * slot.rank * slot.has_shape
            parts.append(block[at : at + size])
            at += size
            if isinstance(slot, BufferSlot):
                if number in counts:
                    parts[-1] = struct.pack("<i", counts[number])
                number += 1
        return b"".join([*parts, struct.pack(f"<{len(words)}i", *words)])

    def counted(self, count_type: Scalar) -> "Program":
        """This program over one axis, with a last parameter that holds the number of invocations."""
        from gust_macros.interface import interface_of
        from gust_macros.passes.counted import counted

        if count_type not in self._counted:
            kernel = counted(self._for_rank(1), count_type)
            self._counted[count_type] = Program(
                self.title,
                interface_of(kernel),
                self.is_current,
                lambda rank: kernel,
                requires=self.requires,
                is_indirect=True,
            )
            self._counted[count_type].spread = self.spread
            self._counted[count_type].variants = [each.counted(count_type) for each in self.variants]
        return self._counted[count_type]


class Translations:
    """What is known about one decorated function: its parameters and its programs.

    Translating is pure, so two threads that race to do it need no lock.
    """

    def __init__(self, source: Source, *, kernel: bool) -> None:
        self.source, self._is_kernel = source, kernel
        self._definition: tuple[object, object, dict[str, object]] = (None, None, {})
        self._signatures: dict[Hashable, Signature] = {}
        self._programs: dict[Hashable, Program] = {}
        self._latest_is_current: Callable[[], bool] = bool
        # Whether to translate by the narrow rules.
        self.ways = Ways(False, True)

    @cached_property
    def title(self) -> str:
        """Not read at once, since a source that is being unpickled may still be empty."""
        return self.source.function.__name__ + ("" if self._is_kernel else ".map")

    @cached_property
    def parcel(self) -> Parcel:
        """The function by value. `map` and `map_gpu` share it, so that a pickle holds it once."""
        return Parcel(operator.getitem, [self.source.function], 0)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process translates for itself."""
        return partial(Translations, kernel=self._is_kernel), (self.source,)

    def signature(self, type_arguments: TypeArguments | None = None) -> "Signature":
        if not self._latest_is_current():
            self._signatures = {}  # An annotation may be among the names that were rebound.
        key = key_of(types := type_arguments or {})
        if (signature := self._signatures.get(key)) is None:
            from gust_macros.annotations import signature_of

            signature = signature_of(self.source, kernel=self._is_kernel, type_arguments=variables_in(types))
            if given := given_in(types):
                parameters = (
                    replace(each, type=given.get(each.name, each.type)) for each in signature.parameters
                )
                signature = replace(signature, parameters=tuple(parameters))
            _keep(self._signatures, key, signature)
        return signature

    def program(
        self,
        key: Hashable,
        translate: Callable[[Shapes], "Translation"],
        arguments: Sequence[Argument],
        objects: Objects = NO_OBJECTS,
        *,
        settings: object = None,
        **options: Any,
    ) -> Program:
        """`options` are those of `Program`. A kernel may fix the lengths of its `arguments`.

        The disk cache is used if there are `settings`, which hold all that `translate` adds to the `key`.
        """
        if objects:
            key = self._key_for(key, objects, arguments)
        program = self._programs.get(key)
        if program and not self._serves(program, arguments):
            key = key, tuple(map(short_axes, self._shapes(arguments).values()))
            program = self._programs.get(key)
        if program is None or not program.is_current():
            from gust._stored import translated
            from gust_macros.interface import interface_of

            # A failure is not kept, so that mending its cause always works.
            self._latest_is_current, is_first = bool, not self._programs
            anew = partial(translate, shapes := self._shapes(arguments))
            result = anew() if objects or not settings else translated(self.source, (settings, key), anew)
            if result.parts and "first_output" in options:
                options["first_output"] += len(result.parts.names) - len(objects)
            program = Program(
                interface=interface_of(result.kernel),
                is_current=result.is_current,
                for_rank=result.for_rank,
                **options,
            )
            program.result, program.reads = result.result, result.reads
            program.lengths = {
                each.name: fixed
                for each in result.kernel.parameters
                if (fixed := getattr(each, "lengths", ())) and each.name in shapes
            }
            if result.parts:
                names = [parameter.name for parameter in self.signature().parameters]
                places = {name: names.index(name) for name in objects}
                written = [slot.name for slot in program.slots if isinstance(slot, BufferSlot) and slot.writes]
                program.spread = Spread(program.title, places, result.parts, written)
            _keep(self._programs, key, program)
            if not is_ours(function := self.source.function):
                history_of(function.__code__).note(
                    result.reads, result.kernel.fingerprint if is_first else None
                )
        self._latest_is_current = program.is_current
        return program

    def _key_for(self, key: Hashable, objects: Objects, arguments: Sequence[Argument]) -> Hashable:
        """That of the program which fits these objects, or else a new one."""
        form = key, tuple(objects)
        for known, program in reversed(list(self._programs.items())):
            is_alike = program.spread and isinstance(known, tuple) and known[0] == form
            if (
                is_alike
                and program.spread
                and program.spread.fits(objects)
                and self._serves(program, arguments)
            ):
                return known
        return form, object()

    def _shapes(self, arguments: Sequence[Argument]) -> Shapes:
        parameters = self.signature().parameters if arguments else ()
        return {each.name: argument.shape for each, argument in zip(parameters, arguments, strict=False)}

    def _serves(self, program: Program, arguments: Sequence[Argument]) -> bool:
        shapes = self._shapes(arguments) if program.lengths else {}
        return all(has_lengths(shapes.get(name), fixed) for name, fixed in program.lengths.items())

    def _defaults(self) -> dict[str, object]:
        """By parameter, as they are now: a reloader may have replaced them."""
        function = self.source.function
        code, positional, defaults = self._definition
        if code is not function.__code__ or positional is not function.__defaults__:
            self._signatures = {}
            defaults = {parameter.name: parameter.default for parameter in self.signature().parameters}
            self._definition = function.__code__, function.__defaults__, defaults
        return defaults | function.__kwdefaults__ if function.__kwdefaults__ else defaults

    def bind(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        """One argument for each parameter, in order."""
        defaults, rest, used = self._defaults(), [], 0
        for name, value in list(defaults.items())[len(args) :]:
            if name in keywords:
                value, used = keywords[name], used + 1
            elif value is _REQUIRED:
                break
            rest.append(value)
        if used != len(keywords) or len(args) + len(rest) != len(defaults):
            raise ArgumentError(f"{self.title}({', '.join(defaults)}) {self._misfit(args, keywords)}")
        return (*args, *rest)

    def _misfit(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> str:
        defaults = self._defaults()
        names, after = list(defaults), " after the extent" if self._is_kernel else ""
        if len(args) > len(names):
            noun = "argument" if len(names) == 1 else "arguments"
            return f"takes {len(names)} {noun}{after}, but was given {len(args)}"
        for name in keywords:
            if name not in names[len(args) :]:
                return f"was given '{name}' twice" if name in names else f"has no parameter '{name}'"
        missing = [name for name in names[len(args) :] if name not in keywords and defaults[name] is _REQUIRED]
        return f"is missing {', '.join(map(repr, missing))}{after}"


def is_ours(function: Callable[..., object]) -> bool:
    """GUST's own factories make many kernels from one piece of code, and mean to."""
    return str(function.__globals__.get("__name__")).partition(".")[0] in ("gust", "gust_algo")


def variables_in(types: TypeArguments) -> dict[TypeVar, Type]:
    return {key: of for key, of in types.items() if isinstance(key, TypeVar)}


def given_in(types: TypeArguments) -> dict[str, Type | BufferType]:
    return {key: of for key, of in types.items() if isinstance(key, str)}


def key_of(types: TypeArguments) -> Hashable:
    """Equal types may differ in which widths are stated."""
    return frozenset(
        (key, of, unstated_parts(of.element if isinstance(of, BufferType) else of)) for key, of in types.items()
    )


_REQUIRED = inspect.Parameter.empty
# A generic function must not keep every class that it was ever called with.
_MOST_FORMS = 256


def _keep(known: dict[Hashable, T], key: Hashable, value: T) -> None:
    known[key] = value
    for oldest in list(known)[:-_MOST_FORMS]:
        known.pop(oldest, None)
