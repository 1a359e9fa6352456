"""Private buffers that lie as the tape's memories do, so that each view of a memory has its counterpart.

One mirror holds gradients, and another the values of a segment that is run again. A memory with no buffer is
all zeros. The work is done by array expressions, so the backward pass of a fused kernel is fused too.
"""

from collections import Counter
from collections.abc import Iterator

from gust._data.allocation import Allocation
from gust._data.formats import Format, format_of
from gust._data.rules import MAX_ELEMENTS
from gust._data.shapes import Shape
from gust._data.vec import GpuVec, allocate, view_of
from gust._devices.device import Device
from gust._tape.memory import Array, Memory, Path, Place, Vec
from gust_macros.types import U8, Number

_BYTES = format_of(U8)


class Mirror:
    def __init__(self) -> None:
        self._buffers: dict[Memory, Allocation] = {}
        # A buffer that has two holders is copied before it is changed. They are known by their ids.
        self._holders = Counter[int]()
        self._lent: list[Allocation] = []

    def __contains__(self, memory: Memory) -> bool:
        return memory in self._buffers

    def view(self, place: Place, device: Device, *, writes: bool = False) -> Vec:
        memory, form = place.memory, place.format
        assert form
        if (buffer := self._buffers.get(memory)) is None:
            buffer = self._hold(memory, zeros(device, _BYTES, (memory.high - memory.low,)))
        elif buffer.device is not device:  # Several devices have used one host array.
            buffer = self._hold(memory, GpuVec.from_numpy(_bytes(buffer).to_numpy(), device=device))
        elif writes and self._holders[id(buffer)] > 1:
            buffer = self._hold(memory, _bytes(buffer).copy())
        view = view_of(buffer, form, place.offset - memory.low, place.shape, place.gaps, False)
        view._is_whole = place.is_whole and view.size <= MAX_ELEMENTS
        return view

    def reserve(self, memory: Memory, device: Device) -> None:
        """For a memory of which only what is stored will be read."""
        if memory not in self._buffers:
            self._hold(memory, allocate(device, _BYTES, (memory.high - memory.low,)))

    def drop(self, memory: Memory) -> None:
        if (buffer := self._buffers.pop(memory, None)) is not None:
            self._release(buffer)

    def lend(self, vec: Vec) -> None:
        """Nothing changes its memory until `end_loans`."""
        self._holders[id(vec._allocation)] += 1
        self._lent.append(vec._allocation)

    def end_loans(self, keep: int = 0) -> None:
        while len(self._lent) > keep:
            self._release(self._lent.pop())

    def is_own(self, vec: Vec) -> bool:
        return self._holders[id(vec._allocation)] == 1

    def store(self, place: Place, value: Vec) -> None:
        """The value is converted and broadcast."""
        if (
            place.is_whole
            and _fills_its_memory(value)
            and (value._format, value.shape) == (place.format, place.shape)
        ):
            self._hold(place.memory, value)
        else:
            self.view(place, value.device, writes=True)[...] = value

    def load(self, place: Place, value: Array, device: Device) -> None:
        """Stores a copy of what was at the place, which may show an element several times."""
        vec = value if isinstance(value, GpuVec) else GpuVec(value, device=device)
        if 0 in place.strides and vec.size:
            vec = vec[tuple(slice(None) if step else slice(1) for step in place.strides)]
        for part, own in _without_overlaps(_with_shape(place, vec.shape), vec):
            self.view(part, device, writes=True)[...] = own

    def take(self, place: Place, device: Device) -> dict[Path, Vec]:
        """Its floats, which are zeros afterwards."""
        if place.memory not in self._buffers:
            return {}
        found = {path: self.view(each, device) for path, each in place.floats.items()}
        for path, view in found.items():
            if place.is_whole:
                self.lend(view)
            else:
                found[path] = view.astype(view.dtype)
        self.clear(place, device)
        return found

    def clear(self, place: Place, device: Device) -> None:
        if place.is_whole:
            self.drop(place.memory)
        elif place.memory in self._buffers and all(place.shape):
            # Integers may be stored over floats, through another view.
            is_number = place.format and not place.format.base.names and place.format.direct
            for each in place.floats.values() or ([place] if is_number else []):
                self.view(each, device, writes=True)[...] = 0

    def add(self, place: Place, value: Vec) -> None:
        """For a place of numbers, which has been broadcast and converted to give the value's shape and type."""
        form = place.format
        assert form
        if not (all(place.shape) and value.size):
            return
        if place.gaps and 0 in place.gaps:
            place = _with_shape(place, tuple(n if step else 1 for n, step in _axes(place)))
        if value.dtype.kind == "c" and form.dtype.kind != "c":
            value = value.real
        value = summed_to(value, place.shape)
        if place.is_whole:
            if place.memory in self._buffers:
                value = self.view(place, value.device) + value
            if value._format is not form or not _fills_its_memory(value):
                value = value.astype(form.dtype)
            self._hold(place.memory, value)
            return
        for part, own in _without_overlaps(place, value):
            view = self.view(part, value.device, writes=True)
            view[...] = view + own

    def _hold(self, memory: Memory, vec: Vec) -> Allocation:
        self.drop(memory)
        buffer = self._buffers[memory] = vec._allocation
        self._holders[id(buffer)] += 1
        return buffer

    def _release(self, buffer: Allocation) -> None:
        self._holders[id(buffer)] -= 1
        if not self._holders[id(buffer)]:
            del self._holders[id(buffer)]


def summed_to(value: Vec, shape: Shape) -> Vec:
    """Undoes a broadcast from that shape."""
    if value.shape == shape:
        return value
    own = ((1,) * value.ndim + shape)[len(shape) :]
    if axes := tuple(axis for axis, size in enumerate(own) if size != value.shape[axis]):
        value = value.sum(axes)
    return value.reshape(shape)


def overlaps_itself(place: Place) -> bool:
    span = place.itemsize
    for step, size in sorted((abs(step), size) for size, step in _axes(place)) if place.gaps else ():
        if size > 1 and step < span:
            return True
        span += step * (size - 1)
    return False


def _without_overlaps(place: Place, value: Vec) -> Iterator[tuple[Place, Vec]]:
    """Sliding windows show an element several times, so they are taken an index at a time."""
    if not overlaps_itself(place):
        yield place, value
        return
    long = [axis for axis, size in enumerate(place.shape) if size > 1]
    parts = {axis: _with_shape(place, (*place.shape[:axis], 1, *place.shape[axis + 1 :])) for axis in long}
    axis = min(long, key=lambda axis: (overlaps_itself(parts[axis]), place.shape[axis]))
    for index in range(place.shape[axis]):
        part = _with_shape(place, parts[axis].shape, index * place.strides[axis])
        yield from _without_overlaps(part, value[(*[slice(None)] * axis, slice(index, index + 1))])


def _axes(place: Place) -> Iterator[tuple[int, int]]:
    return zip(place.shape, place.strides, strict=True)


def _with_shape(place: Place, shape: Shape, shift: int = 0) -> Place:
    return Place(place.memory, place.format, place.offset + shift, shape, place.strides, place.itemsize)


def _fills_its_memory(vec: Vec) -> bool:
    return vec._strides is None and not vec._offset and vec._nbytes == vec._allocation.size


def _bytes(buffer: Allocation) -> Vec:
    view = view_of(buffer, _BYTES, 0, (buffer.size,), None, False)
    view._is_whole = buffer.loan is None and buffer.size <= MAX_ELEMENTS
    return view


def zeros(device: Device, form: Format, shape: Shape) -> Vec:
    vec = allocate(device, form, shape)
    if vec._nbytes:
        device._backend.clear(vec._allocation.storage, *vec._rows(None, None)[1].words)
    return vec


def floats_of(vec: Vec) -> dict[Path, Vec]:
    """Views of a buffer's numbers, by the paths that `Place.floats` has."""
    if isinstance(element := vec._format.element, Number):
        return {(): vec} if element.kind in ("float", "complex") else {}
    whole = Place(Memory(0), vec._format, vec._offset, vec._shape, vec.strides, vec._format.stride)
    found = {}
    for path, each in whole.floats.items():
        assert each.format
        found[path] = view = view_of(vec._allocation, each.format, each.offset, each.shape, each.strides, False)
        view._is_whole = vec._is_whole and view._strides is None and view._nbytes == vec._nbytes
    return found
