"""The steps of a recording, other than launches. Each knows its places, and holds no array."""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import zip_longest
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gust._data.vec import GpuVec
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._tape.memory import Array, Memory, Place, Vec, note_birth, place_of
from gust._tape.mirror import Mirror

Values: TypeAlias = Mapping[int, Array]
_NOT_THE_USERS = ("gust", "gust_algo", "gust_array", "numpy", "contextlib")


class Line(NamedTuple):
    filename: str
    lineno: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}"


def users_frame() -> FrameType:
    frame: FrameType = sys._getframe(1)
    while frame.f_back and _package_of(frame) in _NOT_THE_USERS:
        frame = frame.f_back
    return frame


def users_line() -> Line:
    frame = users_frame()
    return Line(frame.f_code.co_filename, frame.f_lineno)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__") or frame.f_globals.get("__package__")).partition(".")[0]


class Step:
    """It uses the contents of `reads`, and stores to `writes`. Its backward pass `needs` some of the first.

    A memory is *active* while its contents may depend on a source.
    """

    name: str
    device: Device
    reads: Sequence[Place]
    writes: Sequence[Place]
    needs: Collection[int] = ()
    # Whether `repeat` gives what the step gave.
    can_repeat = False

    def fills(self, number: int) -> bool:
        """Whether it stores every element of that place among `writes`."""
        return True

    def finish(self, result: Any, given: Sequence[Array | None]) -> list[Array]:
        """All the arrays that it has written. It was `given` some, and None where it was to make one."""
        return [each for each in given if each is not None]

    def wanted(self, active: Collection[Memory]) -> frozenset[int]:
        """The `reads` that a gradient goes back to."""
        return frozenset(n for n, each in enumerate(self.reads) if each.memory in active and each.has_floats)

    def reached(self, wanted: frozenset[int]) -> Sequence[Place]:
        """The `writes` that depend on those."""
        return [each for each in self.writes if each.has_floats] if wanted else ()

    def backward(
        self, wanted: frozenset[int], kept: Collection[Memory], value: Callable[[int], Array], gradients: Mirror
    ) -> None:
        """Turns the gradients by what it left into those by what it found. Only `kept` were active then."""
        raise NotImplementedError

    def repeat(self, values: Values, state: Mirror) -> None:
        raise NotImplementedError


class Store(Step):
    """A copy, which may broadcast and convert, or with nothing to read a `constant` if one is given."""

    name = "a copy"

    def __init__(
        self, device: Device, reads: Sequence[Place], writes: Sequence[Place], constant: Any = None
    ) -> None:
        self.device, self.reads, self.writes, self._constant = device, reads, writes, constant
        self.can_repeat = bool(reads) or constant is not None

    def backward(
        self, wanted: frozenset[int], kept: Collection[Memory], value: Callable[[int], Array], gradients: Mirror
    ) -> None:
        if not wanted:
            gradients.clear(self.writes[0], self.device)
            return
        floats = self.reads[0].floats
        for path, gradient in gradients.take(self.writes[0], self.device).items():
            if path in floats:
                gradients.add(floats[path], gradient)

    def repeat(self, values: Values, state: Mirror) -> None:
        target = state.view(self.writes[0], self.device, writes=True)
        target._require_ready()
        if self.reads:
            target._assign(values[0])
        else:
            target._spread(self._constant, ())


class Rule(NamedTuple):
    """How an array function is differentiated. Arrays are known by their numbers among its inputs and results.

    `slope(values, result, gradient, input)` gives that input's share of one result's gradient, or None. It is
    asked for each field of a struct by itself. It has the values in `needs`, and only the inputs that the
    results `depend` on are asked for. With no `slope`, such a gradient is refused. `compute(values)` gives the
    results again.
    """

    name: str
    compute: Callable[[Mapping[int, Vec]], Any] | None
    depend: Collection[int]
    needs: Collection[int] = ()
    slope: Callable[[Mapping[int, Vec], int, Vec, int], Vec | None] | None = None
    remedy: str = "write it as a kernel, or cut the path with gust.stop_gradient(x)"


class Computed(Step):
    """An array function, whose `writes` become all the arrays among its results."""

    def __init__(self, rule: Rule, device: Device, reads: Sequence[Place], writes: Sequence[Place]) -> None:
        self.name, self.device, self.reads, self.writes, self._rule = rule.name, device, reads, writes, rule
        self.needs = rule.needs if any(reads[number].has_floats for number in rule.depend) else ()
        self.can_repeat = rule.compute is not None and all(each.format for each in writes)
        self._results: list[int] = []
        self._line = None if rule.slope or not rule.depend else users_line()

    def finish(self, result: Any, given: Sequence[Array | None]) -> list[Array]:
        items = result if type(result) is tuple else (result,)
        found = {}
        for number, (item, out) in enumerate(zip_longest(items, given)):
            if out is not None:
                found[number] = out
            elif isinstance(item, GpuVec):
                found[number] = item
                note_birth(item._allocation)
            elif isinstance(item, np.ndarray):
                found[number] = item
        self._results, self.writes = list(found), list(map(place_of, found.values()))
        return list(found.values())

    def wanted(self, active: Collection[Memory]) -> frozenset[int]:
        return super().wanted(active).intersection(self._rule.depend)

    def backward(
        self, wanted: frozenset[int], kept: Collection[Memory], value: Callable[[int], Array], gradients: Mirror
    ) -> None:
        if not wanted:
            for place in self.writes:
                gradients.clear(place, self.device)
            return
        taken = [gradients.take(place, self.device) for place in self.writes]
        if not any(taken):
            return
        if (slope := self._rule.slope) is None:
            raise ArgumentError(f"{self.name}, at {self._line}, has no derivative; {self._rule.remedy}")
        values = _Resident(value, self.device)
        for result, fields in zip(self._results, taken, strict=True):
            for path, gradient in fields.items():
                for number in sorted(wanted):
                    own = self.reads[number].floats.get(path)
                    if own and gradient.size and (share := slope(values, result, gradient, number)) is not None:
                        gradients.add(own, share)

    def repeat(self, values: Values, state: Mirror) -> None:
        assert self._rule.compute
        results = self._rule.compute(_Resident(values.__getitem__, self.device))
        for number, place in zip(self._results, self.writes, strict=True):
            result = results[number] if type(results) is tuple else results
            if place.format:
                state.store(
                    place, result.reshape(place.shape) if result.size == math.prod(place.shape) else result
                )


class _Resident(dict[int, Vec]):
    """A host array is uploaded when it is first asked for."""

    def __init__(self, value: Callable[[int], Array], device: Device) -> None:
        self._value, self._device = value, device

    def __missing__(self, number: int) -> Vec:
        found = self._value(number)
        vec = self[number] = found if isinstance(found, GpuVec) else GpuVec(found, device=self._device)
        return vec


def arrays_in(result: Any) -> list[Array]:
    items = result if isinstance(result, tuple | list) else [result]
    return [each for each in items if isinstance(each, GpuVec | np.ndarray)]


class Refused(Step):
    """Work that the tape knows of, and cannot follow. If it `hides_floats`, integers may stand for them."""

    def __init__(
        self, message: str, reads: Sequence[Place], writes: Sequence[Place], *, hides_floats: bool = False
    ) -> None:
        self.name, self.reads, self.writes, self._hides_floats = message, reads, writes, hides_floats

    def fills(self, number: int) -> bool:
        return False

    def wanted(self, active: Collection[Memory]) -> frozenset[int]:
        places = enumerate([*self.reads, *self.writes])
        return frozenset(n for n, each in places if each.memory in active and self._counts(each))

    def reached(self, wanted: frozenset[int]) -> Sequence[Place]:
        return list(filter(self._counts, self.writes)) if wanted else ()

    def backward(
        self, wanted: frozenset[int], kept: Collection[Memory], value: Callable[[int], Array], gradients: Mirror
    ) -> None:
        if wanted and any(each.memory in gradients for each in self.writes):
            raise ArgumentError(self.name)

    def _counts(self, place: Place) -> bool:
        return self._hides_floats or place.has_floats


class Exit(Step):
    """Floats have been read by the host, where the tape cannot see what becomes of them."""

    writes = ()

    def __init__(self, place: Place) -> None:
        self.reads, self.line = [place], users_line()
