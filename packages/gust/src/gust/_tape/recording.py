"""The steps that a tape has seen, with the values that their backward passes need."""

import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from gust._data.namespace import namespace
from gust._devices.device import Device, open_devices
from gust._devices.tapes import TAPED, open_recordings, paused, tapes, this_thread
from gust._errors import ArgumentError
from gust._tape import hooks, memory
from gust._tape.host_arrays import Changes, Newcomers
from gust._tape.memory import Array, Memory, Place, Saved
from gust._tape.mirror import Mirror
from gust._tape.steps import Line, Step, users_line

# The garbage collector may end a tape inside any call.
_lock = threading.RLock()


class Entry(NamedTuple):
    """`saves` are by the numbers of the step's reads."""

    step: Step
    saves: Mapping[int, Saved]


class Recording:
    """Saves what each step needs."""

    # Whether the work is left undone, as far as its results' shapes do not depend on it.
    is_rehearsal = False

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.seen: set[Memory] = set()
        self.start = next(memory.clock)
        # The steps that take numbers from the host which NumPy may have computed from a kernel's results.
        self.doubts: dict[int, Line] = {}
        self.devices: dict[Device, None] = {}
        self._has_saves = False
        self._changes, self._newcomers = Changes(), cast(Newcomers | None, None)
        namespace()  # A backward pass needs array expressions.
        tapes._hooks = hooks
        for device in open_devices():
            device._drain()
        with _lock:
            tapes.add(id(self))
            for device in open_devices():
                device._detours.add(TAPED)
        open_recordings.append(self)
        this_thread.recordings += (self,)

    def close(self) -> None:
        open_recordings.remove(self)
        this_thread.recordings = tuple(each for each in this_thread.recordings if each is not self)
        with paused():
            for step in self._changes.at_the_end():
                self.add(step, {})
        self._newcomers = None
        if not self._has_saves:
            self._stop_watching()

    def _stop_watching(self) -> None:
        with _lock:
            if id(self) in tapes:
                tapes.remove(id(self))
                for device in () if tapes else open_devices():
                    device._detours.discard(TAPED)

    __del__ = _stop_watching

    def prepare(self, step: Step, arrays: Sequence[Array], numbers: Sequence[Any]) -> Mapping[int, Saved]:
        """Before a step runs, which reads these arrays and takes those numbers from the host."""
        is_in_doubt = False
        for change in self._changes.before([*step.reads, *step.writes]):
            self.add(change, {})
            is_in_doubt = True
        if newcomers := self._newcomers:
            for place, array in zip(step.reads, arrays, strict=True):
                if place.is_of_an_array and place.has_floats and place.memory not in self.seen:
                    is_in_doubt |= newcomers.is_new(array) and not _is_blank(array)
            if is_in_doubt or any(isinstance(each, np.inexact) and newcomers.is_new(each) for each in numbers):
                self.doubts[len(self.entries)] = users_line()
        return self._saves_for(step, arrays)

    def complete(
        self, step: Step, saves: Mapping[int, Saved], reads: Sequence[Array], writes: Sequence[Array]
    ) -> None:
        self._changes.after(step.reads, reads, wrote=False)
        self._changes.after(step.writes, writes, wrote=True)
        if not self._newcomers and any(each.is_of_an_array and each.has_floats for each in step.writes):
            self._newcomers = Newcomers()
        if device := getattr(step, "device", None):
            self.devices[device] = None
        self.add(step, saves)

    def _saves_for(self, step: Step, arrays: Sequence[Array]) -> Mapping[int, Saved]:
        return {n: step.reads[n].memory.save(step.reads[n], arrays[n]) for n in step.needs}

    def add(self, step: Step, saves: Mapping[int, Saved]) -> None:
        self.entries.append(Entry(step, saves))
        self._has_saves |= bool(saves)
        for place in (*step.reads, *step.writes):
            self.seen.add(place.memory)

    def backwards(self, is_needed: Sequence[bool]) -> Iterator[tuple[int, Mapping[int, Saved]]]:
        """Each step's number, from the last, with its values if it `is_needed`."""
        for number in reversed(range(len(is_needed))):
            yield number, self.entries[number].saves


class Unsaved(Recording):
    """For what a function writes, where no gradient will be asked for."""

    def _saves_for(self, step: Step, arrays: Sequence[Array]) -> Mapping[int, Saved]:
        return {}


class Rehearsal(Unsaved):
    is_rehearsal = True


def _is_blank(array: Any) -> bool:
    """Whether it is all zeros, as is what a kernel is about to add to."""
    return not array.dtype.names and not array.any()


def value_of(step: Step, saved: Saved) -> Array:
    if not saved.is_intact():
        raise ArgumentError(
            f"a host array of shape {saved.value.shape} that {step.name} read has since been changed by other "
            "code than GUST's, and the gradient needs its old contents; give the tape a copy, as with "
            "GpuVec.from_numpy(x), or change it after taking the gradient"
        )
    return saved.value


class Checkpointed(Recording):
    """Saves only what each segment of steps takes from earlier ones, and runs the segment again to go back.

    Each segment is longer than the last by the same amount. So n steps make about the square root of n
    segments, of which none is longer than twice that, and n need not be known.
    """

    _GROWTH = 2

    def __init__(self) -> None:
        super().__init__()
        self._starts: list[int] = []
        self._births: list[int] = []
        self._begin_segment()

    def _begin_segment(self) -> None:
        self._starts.append(len(self.entries))
        self._births.append(next(memory.clock))
        # What a second run will have: some views of a memory, or with None all of it.
        self._covered: dict[Memory, set[Hashable] | None] = {}

    def _is_covered(self, place: Place) -> bool:
        if place.memory not in self._covered:
            return place.memory.birth > self._births[-1]
        keys = self._covered[place.memory]
        return keys is None or place.key in keys

    def _cover(self, place: Place, *, is_stored: bool) -> None:
        if is_stored and place.is_whole:
            self._covered[place.memory] = None
        elif (
            not self._is_covered(place) and (keys := self._covered.setdefault(place.memory, set())) is not None
        ):
            keys.add(place.key)

    def _saves_for(self, step: Step, arrays: Sequence[Array]) -> Mapping[int, Saved]:
        if not step.can_repeat:
            return super()._saves_for(step, arrays)
        missing = [number for number, place in enumerate(step.reads) if not self._is_covered(place)]
        return {n: step.reads[n].memory.save(step.reads[n], arrays[n]) for n in missing}

    def add(self, step: Step, saves: Mapping[int, Saved]) -> None:
        super().add(step, saves)
        for place in step.reads if step.can_repeat else ():
            self._cover(place, is_stored=False)
        for number, place in enumerate(step.writes):
            if not (step.can_repeat and place.format):
                self._covered[place.memory] = set()
            elif step.fills(number):
                self._cover(place, is_stored=True)
        if len(self.entries) - self._starts[-1] >= self._GROWTH * len(self._starts):
            self._begin_segment()

    def backwards(self, is_needed: Sequence[bool]) -> Iterator[tuple[int, Mapping[int, Saved]]]:
        bounds = [*(start for start in self._starts if start < len(is_needed)), len(is_needed)]
        for segment in reversed(range(len(bounds) - 1)):
            start, stop = bounds[segment : segment + 2]
            last = max(
                (n for n in range(start, stop) if is_needed[n] and self.entries[n].step.needs), default=-1
            )
            saves = _repeated(self.entries[start : last + 1], is_needed[start:], self._births[segment])
            for number in reversed(range(start, stop)):
                yield number, saves.pop() if number <= last else {}


def _repeated(entries: Sequence[Entry], is_needed: Sequence[bool], birth: int) -> list[Mapping[int, Saved]]:
    """Runs the steps on private buffers, and gives what each needs. The last need not run."""
    state, found = Mirror(), list[Mapping[int, Saved]]()
    last_writes = {
        place.memory: number
        for number, (step, _) in enumerate(entries)
        for place in step.writes
        if step.can_repeat and place.format
    }
    # The values of the memories that none of the steps write need no copy.
    constants: dict[tuple[Memory, Hashable], Array] = {}
    for number, (step, saves) in enumerate(entries):
        if not step.can_repeat:
            found.append(saves)
            continue
        for place in (*step.reads, *step.writes):
            if place.memory in last_writes and place.memory.birth < birth:
                state.reserve(place.memory, step.device)
        for index, saved in saves.items():
            place, value = step.reads[index], value_of(step, saved)
            if place.memory in last_writes:
                state.load(place, value, step.device)
            else:
                constants[place.memory, place.key] = value
        values = {
            index: state.view(place, step.device) if value is None else value
            for index, place in enumerate(step.reads)
            for value in [constants.get((place.memory, place.key))]
        }
        own = {index: Saved(step.reads[index], values[index]) for index in step.needs if is_needed[number]}
        for index, saved in own.items():
            if last_writes.get(step.reads[index].memory, -1) >= number < len(entries) - 1:
                saved.copy()
        found.append(own)
        if number < len(entries) - 1:
            step.repeat(values, state)
    return found
