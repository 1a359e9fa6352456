"""Records, functions and other objects as arguments.

None of them is a parameter of the program. The checker finds the arrays and the numbers in them that the code
reads, as it does for what a `par_for` captures, and these parts follow the other arguments.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from gust._calls.captured import capture_type
from gust._data.argument import Argument, classified
from gust._data.overlap import same_array
from gust._data.values import type_of
from gust._errors import ArgumentError

if TYPE_CHECKING:
    from gust._calls.binder import Binders
    from gust._calls.kernel import Kernel
    from gust._calls.plan import Plan
    from gust._devices.device import Device
    from gust_macros.annotations import Signature
    from gust_macros.translate import Passing
    from gust_macros.translation import Parts

# By the names of their parameters.
Objects: TypeAlias = Mapping[str, object]
NO_OBJECTS: Objects = MappingProxyType({})
# The parts that a `Call` took from its objects when it was made.
Kept: TypeAlias = Mapping[str, Argument] | None


def is_object(argument: Argument) -> bool:
    value = argument.value
    if argument.memory != "python" or isinstance(value, int | float | np.generic | list | ModuleType):
        return False
    if type(value) is tuple:
        return any(each.memory != "python" or is_object(each) for each in classified(value))
    has_parts = isinstance(value, dict) or hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return value is None or isinstance(value, str) or ((has_parts or callable(value)) and not type_of(value))


def objects_in(signature: "Signature", arguments: Sequence[Argument]) -> Objects:
    pairs = zip(signature.parameters, arguments, strict=False)
    return {each.name: argument.value for each, argument in pairs if each.type is None and is_object(argument)}


def passing(objects: Objects, requires: frozenset[str] = frozenset()) -> "Passing | None":
    from gust_macros.translate import Passing

    return Passing(objects, partial(capture_type, requires)) if objects else None


class Spread:
    """How one program takes its objects apart. `read` gives None for objects that it does not fit."""

    def __init__(self, title: str, places: Mapping[str, int], parts: "Parts", written: Collection[str]) -> None:
        self._title, self._places = title, places
        self.names, self.read = parts
        self._written = [index for index, name in enumerate(self.names) if name in written]
        self.indices = frozenset(places.values())

    def arguments(self, arguments: Sequence[Argument], kept: Kept = None) -> list[Argument]:
        if kept is not None:
            if tuple(kept) != self.names:
                raise ArgumentError(
                    f"{self._title} now reads other parts of its arguments than this call kept; make a new call"
                )
            return [*self.others(arguments), *kept.values()]
        parts = self.read({name: arguments[index].value for name, index in self._places.items()})
        if parts is None:
            raise ArgumentError(f"an argument of {self._title} changed while it was being read")
        return [*self.others(arguments), *classified(parts)]

    def fits(self, objects: Objects) -> bool:
        """An array that is written, and now comes under two names, needs another program."""
        parts = self.read(objects)
        pairs = ((one, other) for one in self._written for other in range(len(self.names)) if one != other)
        return parts is not None and not any(same_array(parts[one], parts[other]) for one, other in pairs)

    def others(self, values: Sequence[Any]) -> list[Any]:
        return [value for index, value in enumerate(values) if index not in self.indices]

    def binders(self, known: "Binders", extended: "Binders") -> "Binders":
        """Lets the binder that was just added take the objects in place of their parts."""
        if extended is known:
            return known
        inner, read, places, others = extended[0], self.read, list(self._places.items()), self.others

        def binder(first: Any, values: Sequence[Any]) -> Any:
            parts = read({name: values[index] for name, index in places})
            return None if parts is None else inner(first, others(values) + parts)

        return (binder, *extended[1:])


class _Named(NamedTuple):
    """Stands in for a kernel's translations, for which a `Call` has no use but their parameters."""

    signature: "Callable[[], Signature]"


class KernelOfParts:
    """A kernel that takes the parts of some objects, which a `Call` then keeps as it keeps any argument."""

    def __init__(self, kernel: "Kernel[Any]", extent: object, values: Sequence[Any]) -> None:
        from gust_macros.annotations import Parameter

        self._kernel, self.__name__, self._count_type = kernel, kernel.__name__, kernel._count_type
        self._given, signature = values, kernel._translations.signature()
        self._objects = objects_in(signature, arguments := classified(values))
        spread = kernel._plan_for(extent, arguments, None).program.spread
        assert spread
        self._spread = spread
        self.values = [each.given for each in self._spread.arguments(arguments)]
        parts = (Parameter(name, None, None) for name in spread.names)
        flat = replace(signature, parameters=(*spread.others(signature.parameters), *parts))
        self._translations: Any = _Named(lambda: flat)

    def _is_current(self) -> bool:
        return self._spread.read(self._objects) is not None

    def _plan(self, extent: object, args: Sequence[Any], device: "Device | None", count: Any = None) -> "Plan":
        rest, indices = iter(args), self._spread.indices
        values = [value if index in indices else next(rest) for index, value in enumerate(self._given)]
        parts = dict(zip(self._spread.names, classified(rest), strict=True))
        plan = self._kernel._plan_for(extent, classified(values), device, count, parts)
        assert plan.program.spread
        self._spread = plan.program.spread
        return plan
