"""One call of a function on tensors: its arguments, its recording, and the gradients from that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gust._data.allocation import Allocation
from gust._data.refusal import RefusalError
from gust._data.vec import GpuVec
from gust._devices.choice import use
from gust._devices.device import Device
from gust._devices.tapes import paused
from gust._errors import ArgumentError
from gust._tape import memory
from gust._tape.backward import Seed, Source, gradients_of
from gust._tape.memory import Place, Vec, place_of
from gust._tape.recording import Recording
from gust._torch.tensors import Tensor, as_tensor, as_vec, torch


class Hole(NamedTuple):
    """Stands for an array among arguments or results."""

    number: int


def with_holes(value: Any, is_array: Callable[[Any], bool], found: list[Any]) -> Any:
    """The value with a hole for each array in it. The arrays go to `found`, each once."""
    if is_array(value):
        number = next((number for number, each in enumerate(found) if each is value), len(found))
        found[number : number + 1] = [value]
        return Hole(number)
    return mapped(value, lambda item: with_holes(item, is_array, found))


def filled(value: Any, arrays: Sequence[Any]) -> Any:
    return arrays[value.number] if type(value) is Hole else mapped(value, lambda item: filled(item, arrays))


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """A container of the function's results for its items. Any other value stays."""
    if type(value) is Hole:
        return value
    if isinstance(value, list):
        return list(map(function, value))
    if isinstance(value, tuple):
        return value._make(map(function, value)) if hasattr(value, "_make") else tuple(map(function, value))
    return {key: function(item) for key, item in value.items()} if isinstance(value, dict) else value


class Call(NamedTuple):
    """`arguments` has the positional ones and the keywords, with holes."""

    function: Callable[..., Any]
    arguments: Any

    @staticmethod
    def of(
        function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> "tuple[Call, list[Tensor]]":
        tensors: list[Tensor] = []
        return Call(function, with_holes((args, keywords), torch.is_tensor, tensors)), tensors

    @property
    def title(self) -> str:
        return str(getattr(self.function, "__name__", self.function))

    def buffers(self, tensors: Sequence[Tensor], device: Device) -> Iterator[tuple[Vec, bool]]:
        for number, tensor in enumerate(tensors, 1):
            try:
                with paused():
                    found = as_vec(tensor, device)
            except RefusalError as refusal:
                raise refusal.about(f"tensor {number} of {self.title}") from None
            yield found


class Run:
    """The function, once it has run under a recording. It keeps no buffer that the recording does not.

    `results` has holes. Those from the number of inputs on are for new arrays, and the others for inputs that
    the function has `changed` and returned.
    """

    def __init__(self, call: Call, device: Device, recording: Recording) -> None:
        self.call, self.device, self.recording = call, device, recording
        self.changed: list[int] = []
        # The inputs that are tensors' own memory.
        self.lent: list[int] = []
        self.results: Any = None
        self._sources: list[Source] = []
        self._outputs: list[Place] = []

    def perform(self, inputs: Sequence[Vec]) -> list[Vec]:
        """Gives the outputs: the inputs that were changed, and then the new arrays. It closes the recording."""
        try:
            memories = [memory.trust(each._allocation) for each in inputs]
            args, keywords = filled(self.call.arguments, inputs)
            with use(self.device):
                results = self.call.function(*args, **keywords)
                written = {place.memory for step, _ in self.recording.entries for place in step.writes}
                self.changed = [number for number, each in enumerate(memories) if each in written]
                found: list[Any] = [
                    each if own in written else None for each, own in zip(inputs, memories, strict=True)
                ]
                self.results = with_holes(results, _is_result, found)
                outputs, taken = [inputs[number] for number in self.changed], set[Allocation]()
                outputs += [self._as_output(each, taken) for each in found[len(inputs) :]]
        finally:
            self.recording.close()
        with paused():
            self.device._settle()
        self._sources = [Source(place_of(each), each._format, self.device) for each in inputs]
        self._outputs = list(map(place_of, outputs))
        return outputs

    def _as_output(self, result: Any, taken: set[Allocation]) -> Vec:
        """A buffer that no other has a part of, since it is about to become a tensor's."""
        vec = result if isinstance(result, GpuVec) else GpuVec(np.asarray(result), device=self.device)
        is_new = place_of(vec).memory.birth > self.recording.start and type(vec) is GpuVec
        if vec._strides or vec._offset or not is_new or vec._allocation in taken or vec._allocation.address:
            vec = vec.copy()
        taken.add(vec._allocation)
        memory.trust(vec._allocation)
        return vec

    @property
    def input_memories(self) -> list[memory.Memory]:
        return [each.place.memory for each in self._sources]

    @property
    def output_memories(self) -> list[memory.Memory]:
        return [each.memory for each in self._outputs]

    def gradients(
        self, seeds: Sequence[Tensor | None], wanted: Sequence[bool], places: Sequence[Any]
    ) -> list[Tensor]:
        """One for each input, on that device of PyTorch's, or None. There is a seed or None for each output."""
        with paused():
            self.device._settle()
            given = [
                Seed(place, as_vec(seed.detach(), self.device)[0])
                for place, seed in zip(self._outputs, seeds, strict=True)
                if seed is not None and place.has_floats
            ]
            numbers = [number for number, each in enumerate(wanted) if each]
            found = gradients_of(self.recording, given, [self._sources[n] for n in numbers], may_be_zero=True)
            by_number = dict(zip(numbers, found, strict=True))
            return [
                None if (vec := by_number.get(number)) is None else as_tensor(vec, place)
                for number, place in enumerate(places)
            ]

    def check_apart(self, tensors: Sequence[Tensor]) -> None:
        """Each input counts as a memory of its own, which a write to a shared one would belie."""
        for number in self.changed:
            low, high = _span(tensors[number])
            for other, tensor in enumerate(tensors):
                start, end = _span(tensor)
                if other != number and tensor.device == tensors[number].device and low < end and start < high:
                    raise ArgumentError(
                        f"{self.call.title} has changed tensor {number + 1}, whose memory meets that of tensor "
                        f"{other + 1}; pass one tensor and take the views inside, or pass x.clone()"
                    )


def _span(tensor: Tensor) -> tuple[int, int]:
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)) + 1
    return tensor.data_ptr(), tensor.data_ptr() + (reach * tensor.element_size() if tensor.numel() else 0)


def _is_result(value: Any) -> bool:
    if torch.is_tensor(value):
        raise ArgumentError("a @gust.torch.function returns GpuVecs, and not tensors; use PyTorch outside it")
    return isinstance(value, GpuVec | np.ndarray | np.generic)
