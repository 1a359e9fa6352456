"""The backward pass: finds what depends on the sources, and then goes through the steps in reverse."""

from collections.abc import Sequence
from typing import NamedTuple

from gust._data.formats import Format
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._tape.launches import Launch
from gust._tape.memory import Memory, Place, Vec
from gust._tape.mirror import Mirror, floats_of, zeros
from gust._tape.recording import Recording, value_of
from gust._tape.steps import Exit, Line, Step
from gust._warnings import warn_at
from gust_macros.diagnostics import WarningCode


class Source(NamedTuple):
    """`format` and `device` are those of its gradient."""

    place: Place
    format: Format
    device: Device


class Seed(NamedTuple):
    place: Place
    value: Vec


class _Activity(NamedTuple):
    """Of one step: the reads that depend on a source, and those of the memories that it writes that did."""

    wanted: frozenset[int]
    kept: frozenset[Memory]


_IDLE = _Activity(frozenset(), frozenset())


class _Leak(NamedTuple):
    """Where a value may have gone through the host. If it `is_all`, no other path leads to the loss."""

    line: Line
    is_read: bool
    is_all: bool

    def report(self) -> None:
        if self.is_read:
            cause = "the host reads a value here that depends on a source, and no gradient comes back that way"
            remedy = "go on computing with the GpuVec; or, if that is meant, read `gust.stop_gradient(x)`"
        else:
            cause = "this takes new floats from the host, which NumPy may have made of a kernel's results"
            remedy = "keep those results in a GpuVec; or, if these are constants, make them before the tape"
        if self.is_all:
            raise ArgumentError(
                f"no step that the tape saw leads from a source to the loss. At {self.line}, {cause}; {remedy}"
            )
        warn_at(WarningCode.LEFT_THE_TAPE, cause, remedy, *self.line)


def gradients_of(
    recording: Recording, seeds: Sequence[Seed], sources: Sequence[Source], *, may_be_zero: bool = False
) -> list[Vec | None]:
    """If it `may_be_zero`, a gradient that no step added to is None."""
    steps = [entry.step for entry in recording.entries]
    beginnings: dict[int, list[int]] = {}
    for number, source in enumerate(sources):
        beginnings.setdefault(_beginning(recording, steps, source.place.memory), []).append(number)
    starting = {at: [sources[number].place.memory for number in own] for at, own in beginnings.items()}
    activities, is_needed, leak = _analysed(recording, steps, starting, {seed.place.memory for seed in seeds})
    mirror, results = Mirror(), dict[int, Vec | None]()

    def collect(at: int) -> None:
        for number in beginnings.get(at, ()):
            source = sources[number]
            if source.place.memory in mirror:
                results[number] = _gradient(source, mirror, is_last=not at, others=[*results.values()])
            else:
                results[number] = (
                    None if may_be_zero else zeros(source.device, source.format, source.place.shape)
                )

    for place, value in seeds:
        mirror.lend(value)
        for path, part in floats_of(value).items():
            mirror.add(place.floats[path], part)
    collect(len(steps))
    for at, saves in recording.backwards(is_needed):
        step, (wanted, kept) = steps[at], activities[at]
        if is_needed[at] and any(place.memory in mirror for place in step.writes):
            step.backward(wanted, kept, lambda number: value_of(step, saves[number]), mirror)  # noqa: B023
            mirror.end_loans(keep=len(seeds))
        for place in step.writes:
            if place.memory not in kept:
                mirror.drop(place.memory)
        collect(at)
    if leak:  # Last, since a step with no rule may be the cause, and has its own error.
        leak.report()
    return [results[number] for number in range(len(sources))]


def _beginning(recording: Recording, steps: Sequence[Step], memory: Memory) -> int:
    """A source that was made under the tape counts from its first use."""
    if memory.birth < recording.start:
        return 0
    uses = (at for at, step in enumerate(steps) if any(place.memory is memory for place in step.reads))
    return next(uses, len(steps))


def _analysed(
    recording: Recording, steps: Sequence[Step], starting: dict[int, list[Memory]], losses: set[Memory]
) -> tuple[list[_Activity], list[bool], _Leak | None]:
    """What is active at each step, and whether a gradient may come back through it."""
    active, activities = set[Memory](), []
    # The first place where the gradient may be lost, and the step after which that no longer matters.
    exit: tuple[int, Line, bool] | None = None
    last, is_on_host = -1, False
    hosted = {id(each.owner): each for each in recording.seen if each.address}
    for at, step in enumerate(steps):
        active.update(starting.get(at, ()))
        if hosted and isinstance(step, Launch):
            step.check_constants(lambda identity: hosted.get(identity) in active)
        wanted, kept = step.wanted(active), frozenset(each.memory for each in step.writes) & active
        activities.append(_Activity(wanted, kept) if wanted or kept else _IDLE)
        if exit is None and isinstance(step, Exit) and wanted:
            exit = at, step.line, True
        elif exit is None and is_on_host and at in recording.doubts:
            exit = at, recording.doubts[at], False
        for number, place in enumerate(step.writes):
            last = at if place.memory in losses else last
            if place.memory in kept and step.fills(number) and place.is_whole:
                active.discard(place.memory)
        for place in step.reached(wanted):
            active.add(place.memory)
            is_on_host |= place.is_of_an_array
    active.update(starting.get(len(steps), ()))
    is_needed, flowing = [False] * len(steps), set(losses)
    for at in reversed(range(len(steps))):
        step, activity = steps[at], activities[at]
        if activity is not _IDLE and any(place.memory in flowing for place in step.writes):
            is_needed[at] = True
            flowing.update(place.memory for place in step.reads)
    leak = _Leak(*exit[1:], active.isdisjoint(losses)) if exit and exit[0] <= last else None
    return activities, is_needed, leak


def _gradient(source: Source, mirror: Mirror, *, is_last: bool, others: Sequence[Vec | None]) -> Vec:
    place, form, device = source
    if is_last and place.is_whole and place.format is form:
        view = mirror.view(place, device)
        is_given = any(other is not None and other._allocation is view._allocation for other in others)
        if mirror.is_own(view) and not is_given:
            return view
    if place.format is form:
        return mirror.view(place, device).copy()
    result = zeros(device, form, place.shape)
    for path, part in floats_of(result).items():
        part[...] = mirror.view(place.floats[path], device)
    return result
