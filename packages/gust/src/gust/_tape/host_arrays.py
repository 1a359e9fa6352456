"""Arrays that other libraries can reach, whose reads and writes a tape cannot see, but can sometimes infer."""

from collections.abc import Hashable, Iterator, Sequence
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from gust._data.foreign import is_torch_tensor
from gust._tape.memory import Array, Memory, Place, can_change_unseen, digest_of, root_of
from gust._tape.steps import Refused, Step, users_frame, users_line

# How far the search for older arrays goes into each of the caller's variables.
_DEPTH, _MOST_ITEMS = 2, 256


class _Seen(NamedTuple):
    place: Place
    array: Array
    digest: int
    was_written: bool


class Changes:
    """Notices that floats differ from what the tape last saw there."""

    def __init__(self) -> None:
        self._seen: dict[Memory, dict[Hashable, _Seen]] = {}

    def before(self, places: Sequence[Place]) -> Iterator[Step]:
        for place in places if self._seen else ():
            yield from self._changed(self._meeting(place))

    def at_the_end(self) -> Iterator[Step]:
        """A loss may be among the arrays that were written."""
        yield from self._changed(
            [each for own in self._seen.values() for each in own.values() if each.was_written]
        )
        self._seen.clear()

    def after(self, places: Sequence[Place], arrays: Sequence[Array], *, wrote: bool) -> None:
        for place, array in zip(places, arrays, strict=True):
            for each in self._meeting(place) if wrote else ():
                if each.place.key != place.key:
                    self._note(each.place, each.array, each.was_written)
            is_new = wrote or place.key not in self._seen.get(place.memory, ())
            if is_new and can_change_unseen(place, array) and place.has_floats:
                self._note(place, array, wrote)

    def _meeting(self, place: Place) -> list[_Seen]:
        own = self._seen.get(place.memory, {}).values()
        # A card's tensors have one count of writes for all the views of a memory.
        return [each for each in own if each.place.meets(place) or not _is_on_host(each.array)]

    def _note(self, place: Place, array: Array, was_written: bool) -> None:
        self._seen.setdefault(place.memory, {})[place.key] = _Seen(place, array, digest_of(array), was_written)

    def _changed(self, candidates: list[_Seen]) -> Iterator[Step]:
        for place, array, digest, was_written in candidates:
            if digest_of(array) != digest:
                self._note(place, array, was_written)
                yield Refused(
                    f"an array of shape {array.shape} was changed by other code than GUST's while the tape was "
                    f"recording, before {users_line()}, so no gradient passes through it; make that change "
                    "with a kernel, or keep the data in a GpuVec",
                    [place],
                    [place],
                )


def _is_on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray) or array.device._uses_host_memory


class Newcomers:
    """Once a kernel has stored floats in a NumPy array, NumPy may compute with them.

    What it computes is new. So whatever the caller's variables held by then is beyond doubt.
    """

    def __init__(self) -> None:
        self._older: dict[int, object] = {}
        frame: FrameType | None = users_frame()
        for value in list(frame.f_globals.values()) if frame else ():
            self._note(value, _DEPTH)
        while frame:
            if frame.f_code.co_name != "<module>":
                for value in list(frame.f_locals.values()):
                    self._note(value, _DEPTH)
            frame = frame.f_back

    def is_new(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            root = root_of(value)
            return _identity(root.base if is_torch_tensor(root.base) else root) not in self._older
        return id(value) not in self._older

    def _note(self, value: Any, depth: int) -> None:
        if isinstance(value, np.ndarray):
            root = root_of(value)
            self._older[_identity(root.base if is_torch_tensor(root.base) else root)] = root
        elif isinstance(value, np.inexact) or is_torch_tensor(value):
            self._older[_identity(value)] = value
        elif depth and not (
            isinstance(value, type | ModuleType) or (callable(value) and not hasattr(value, "__dict__"))
        ):
            items = value if type(value) in (list, tuple) or isinstance(value, tuple) else ()
            fields = value if type(value) is dict else vars(value) if type(value).__dictoffset__ else {}
            if len(items) + len(fields) <= _MOST_ITEMS:
                for item in [*items, *fields.values()]:
                    self._note(item, depth - 1)


def _identity(value: Any) -> int:
    """Each array of a tensor has a tensor of its own for a base."""
    try:
        return int(value.untyped_storage().data_ptr()) if is_torch_tensor(value) else id(value)
    except (RuntimeError, NotImplementedError):  # It is sparse, or the like.
        return id(value)
