"""Checks the arguments of `Tape.gradient`, and gives its result their form."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gust._data.allocation import MADE
from gust._data.formats import element_of, format_of
from gust._data.methods import private
from gust._data.refusal import RefusalError, describe
from gust._data.vec import GpuVec
from gust._devices.choice import resolve_device
from gust._devices.device import Device
from gust._devices.tapes import is_recorded, paused, this_thread
from gust._errors import ArgumentError
from gust._tape import hooks
from gust._tape.backward import Seed, Source, gradients_of
from gust._tape.launches import Launch
from gust._tape.memory import Array, Place, Vec, place_of
from gust._tape.mirror import zeros
from gust._tape.recording import Recording
from gust._tape.steps import Refused, users_line


def gradient(recording: Recording, loss: Any, sources: Any, seed: Any) -> Any:
    with paused():
        for device in recording.devices:
            device._settle()
        device = next(iter(recording.devices), None) or resolve_device(None)
        given = _labelled(sources, "source")
        wanted = [_source(recording, label, value, device) for label, value in given.items()]
        found = gradients_of(recording, _seeds(recording, loss, seed, device), wanted)
    results = [each for each in found if each is not None]
    for each in results:
        each._allocation.origin = each._allocation.origin or MADE
    if is_recorded():
        tell_outer_tapes(
            recording, results, [each for each in _labelled(seed, "").values() if each is not None]
        )
    if isinstance(sources, Mapping):
        return dict(zip(sources, results, strict=True))
    if isinstance(sources, tuple):
        return sources._make(results) if hasattr(sources, "_make") else tuple(results)
    return results if isinstance(sources, list) else results[0]


def tell_outer_tapes(recording: Recording, results: Sequence[Vec], seeds: Sequence[Any]) -> None:
    """A gradient depends on all that its tape read."""
    message = (
        f"the gradient that was taken at {users_line()} has no derivative of its own; for second derivatives, "
        "use gust.grad in a kernel, or cut the path with gust.stop_gradient(x)"
    )
    reads = list({place.memory: place for entry in recording.entries for place in entry.step.reads}.values())
    reads += [place_of(each) for each in seeds if isinstance(each, GpuVec | np.ndarray)]
    for each in results:
        hooks.born(each._allocation)
    for outer in this_thread.recordings:
        outer.add(Refused(message, reads, list(map(place_of, results))), {})


def _labelled(values: Any, noun: str) -> dict[str, Any]:
    if isinstance(values, Mapping):
        return {f"{noun} {key!r}": value for key, value in values.items()}
    if isinstance(values, list | tuple):
        return {f"{noun} {number}": value for number, value in enumerate(values)}
    return {f"the {noun}": values}


def _recorded(recording: Recording, label: str, value: Any, remedy: str) -> tuple[Array, Place]:
    try:
        array = hooks.array_in(value)
    except RefusalError as refusal:
        raise refusal.about(label) from None
    if array is None:
        raise ArgumentError(f"{label} is {describe(value)}, and a tape follows only arrays; {remedy}")
    place = place_of(array)
    if not place.has_floats:
        raise ArgumentError(f"{label} holds {array.dtype}, and only floats have gradients")
    if place.memory not in recording.seen:
        for step, _ in recording.entries:
            if isinstance(step, Launch):
                step.check_constants(id(value).__eq__)
        raise ArgumentError(
            f"{label}, of shape {array.shape}, is not an array that the tape saw; it must be used or made "
            "inside the `with` block, by a kernel, an algorithm or an operation on GpuVecs"
        )
    return array, place


def _source(recording: Recording, label: str, value: Any, device: Device) -> Source:
    array, place = _recorded(recording, label, value, "keep the number in a GpuVec, as GpuVec(np.array(x))")
    if isinstance(array, GpuVec):
        return Source(place, array._format, array.device)
    return Source(place, format_of(element_of(array.dtype)), device)


def _seeds(recording: Recording, losses: Any, seeds: Any, device: Device) -> list[Seed]:
    labelled = _labelled(losses, "loss")
    if not isinstance(losses, list | tuple):
        seeds = [seeds]
    elif seeds is None:
        seeds = [None] * len(losses)
    if isinstance(losses, Mapping) or not isinstance(seeds, list | tuple) or len(seeds) != len(labelled):
        raise ArgumentError("the loss is one array with one seed, or a list of arrays with a list of as many")
    remedy = "pass the GpuVec or the array that holds it, and not a number that was read from that"
    found = []
    for (label, loss), seed in zip(labelled.items(), seeds, strict=True):
        array, place = _recorded(recording, label, loss, remedy)
        found.append(
            Seed(place, _seed(label, array, seed, array.device if isinstance(array, GpuVec) else device))
        )
    return found


def _seed(label: str, loss: Array, seed: Any, device: Device) -> Vec:
    form = loss._format if isinstance(loss, GpuVec) else format_of(element_of(loss.dtype))
    shape = loss.shape + form.item_shape
    if seed is None:
        if math.prod(shape) != 1 or form.base.names:
            raise ArgumentError(
                f"{label} has the shape {shape}, and is not one number; sum it inside the `with` block, or "
                "pass a `seed` of its shape"
            )
        if form.base.kind == "c":
            raise ArgumentError(f"{label} is complex; take its real part or its abs(), or pass a `seed`")
        seed = 1.0
    if isinstance(seed, GpuVec) and (seed._format, seed.shape, seed.device) == (form, loss.shape, device):
        return seed
    if isinstance(seed, GpuVec) and not form.base.names:
        seed = private("_fusion.expressions").numbers_of(seed)
    weights = zeros(device, form, loss.shape)
    try:
        target = weights if form.base.names else private("_fusion.expressions").numbers_of(weights)
        target[...] = seed
    except ArgumentError as error:
        raise ArgumentError(f"the seed does not fit {label}: {error}") from None
    return weights
