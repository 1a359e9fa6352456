"""Replays the launches of a library's function, for later calls whose arguments are alike.

A function such as a sort spends longer in Python than a GPU takes over a small array. After a few calls with
the same shapes, it is rehearsed: its launches are recorded as a sequence of the device's. From then on a call
only binds that to its own buffers, and to scratch that lies idle in the pool.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from types import FunctionType, NoneType
from typing import Any, NamedTuple, TypeAlias

from gust._calls.call import Call
from gust._data.formats import Format
from gust._data.shapes import Shape
from gust._data.vec import GpuVec, allocate
from gust._devices.device import Device
from gust._devices.pool import PooledStorage
from gust.devices import LaunchCommand

Vec: TypeAlias = GpuVec[Any]

# Rehearsing costs as much as some dozens of calls.
_CALLS_BEFORE = 3
# For one form, the sets of arguments that it keeps bindings for, and for one of those the sets of results.
_MOST_FORMS, _MOST_BINDINGS, _MOST_RESULTS = 128, 8, 3
_SMALL_BYTES = 4096
# Equal values of these classes mean the same. That is not so of floats, for 0.0 equals -0.0.
_PLAIN = frozenset([NoneType, bool, int, str, FunctionType])


class Rehearsal(NamedTuple):
    """A function's work: it makes the `calls`, and returns `finish(*results)`.

    Each buffer is an argument, or else is among `made`, whose contents begin as unspecified.
    """

    calls: Sequence[Call]
    made: Sequence[Vec]
    finish: Callable[..., Any]
    results: Sequence[Vec]


Rehearse: TypeAlias = Callable[[Sequence[Any], Mapping[str, Any]], Rehearsal | None]


def replaying(
    function: Callable[..., Any], rehearse: Rehearse, *, unless: Callable[[], object]
) -> Callable[..., Any]:
    """A function that does what `function` does. `rehearse(args, keywords)` runs nothing, and may give None.

    Nothing is replayed while `unless()` is true.
    """

    def replayed(*args: Any, **keywords: Any) -> Any:
        key: list[Hashable] = [rehearse, *keywords]
        vecs, blocks, device = [], [], None
        for value in (*args, *keywords.values()) if keywords else args:
            if (cls := type(value)) is GpuVec:
                memory = value._allocation
                if not value._is_whole or (device := memory.home) is None:
                    return function(*args, **keywords)
                key += value._format, value._shape, value._read_only
                vecs.append(value)
            elif cls in _PLAIN:
                key += cls, value  # type: ignore[arg-type]
            elif cls is float:
                key.append(value.hex())
            else:
                return function(*args, **keywords)
        if device is None or (known := device._rehearsed) is None or unless():
            return function(*args, **keywords)
        if device._detours and not device._run_expressions():
            return function(*args, **keywords)
        form = known.get(frozen := tuple(key), 0)
        if type(form) is int:
            if len(known) >= _MOST_FORMS:
                known.clear()
            is_due = form >= _CALLS_BEFORE and _are_apart(device, vecs)
            known[frozen] = _form_of(rehearse(args, keywords), device, vecs, key) if is_due else form + 1
        elif form is not None:
            for vec in vecs:
                blocks.append(vec._allocation.space)
            if form.is_current():
                if (results := form.run(device, vecs, tuple(blocks))) is not None:
                    return form.finish(*results)
            else:
                known.pop(frozen, None)
        return function(*args, **keywords)

    return replayed


def shortened(vec: Vec, length: int) -> Vec:
    """The start of a new, flat buffer, to which nothing else refers, as a buffer of its own."""
    if 4 * length < len(vec) and vec._nbytes > _SMALL_BYTES:  # It would keep too much memory idle.
        return vec[:length].copy()
    vec._shape, vec._array_shape = (length,), (length, *vec._format.item_shape)
    vec._nbytes = vec._allocation.size = length * vec._format.stride
    return vec


def _are_apart(device: Device, vecs: Sequence[Vec]) -> bool:
    """Whether each has a block of the pool that no other library can reach, or else the same as another."""
    return all(vec._allocation.home is device and type(vec._allocation.space) is PooledStorage for vec in vecs)


def _sharing(vecs: Sequence[Vec]) -> list[int]:
    memories = [vec._allocation for vec in vecs]
    return list(map(memories.index, memories))


def _form_of(
    rehearsal: Rehearsal | None, device: Device, vecs: list[Vec], key: list[Hashable]
) -> "_Form | None":
    """None if a launch is on any other buffer, or on a view."""
    if rehearsal is None or not rehearsal.calls:
        return None
    known = {id(vec) for vec in (*vecs, *rehearsal.made)}
    for call in rehearsal.calls:
        if call._launch is None and call._plan.launch is not None:
            return None
        if not (call._is_fixed and call.device is device and known.issuperset(map(id, call._vecs))):
            return None
    if not known.issuperset(map(id, rehearsal.results)):
        return None
    return _Form(rehearsal, device, vecs, has_functions=FunctionType in key)


class _Binding(NamedTuple):
    """It `needs` some blocks to be idle: its scratch, and those for its `new` results."""

    needs: frozenset[PooledStorage]
    new: list[PooledStorage]
    replay: Callable[[], None]


class _Form:
    """Its buffers are numbered: the arguments, then the results that each call makes, and then the scratch."""

    def __init__(self, rehearsal: Rehearsal, device: Device, vecs: list[Vec], *, has_functions: bool) -> None:
        calls = [call for call in rehearsal.calls if call._launch is not None]
        given = set(map(id, vecs))
        new = list({id(vec): vec for vec in rehearsal.results if id(vec) not in given}.values())
        used = {id(vec): vec for call in calls for vec in call._vecs}
        scratch = [
            vec for key, vec in used.items() if key not in given and not any(vec is each for each in new)
        ]
        numbers = {id(vec): number for number, vec in enumerate([*vecs, *new, *scratch])}
        self.finish, self._sharing = rehearsal.finish, _sharing(vecs)
        self._new: list[tuple[Format, Shape]] = [(vec._format, vec._shape) for vec in new]
        self._scratch = [vec._nbytes for vec in scratch]
        self._results = [numbers[id(vec)] for vec in rehearsal.results]
        self._blocks = [call._plan.block for call in calls]
        launches = [(bound, call._vecs) for call in calls if (bound := call._launch)]
        self._sequence = device._backend.record(
            [
                LaunchCommand(bound.launch, bound.extent, tuple(numbers[id(vec)] for vec in own), bound.sizes)
                for bound, own in launches
            ]
        )
        self._bindings: dict[tuple[object, ...], list[_Binding]] = {}
        # Only a user's function can come to mean something else.
        self._guards = list({call._plan.program.is_current for call in calls}) if has_functions else []

    def is_current(self) -> bool:
        return not self._guards or all(guard() for guard in self._guards)

    def run(self, device: Device, vecs: list[Vec], blocks: tuple[Any, ...]) -> list[Vec] | None:
        """Gives the results, or None if it has done nothing. `blocks` has the space of each of `vecs`."""
        if device._is_shared and device._backend.is_capturing():
            return None
        pool = device._pool
        with pool.lock:
            if self._new:
                pool.collect()
            for binding in self._bindings.get(blocks, ()):
                if binding.needs <= pool.idle:
                    break
            else:
                return self._bind(device, vecs, blocks)
            for (form, shape), block in zip(self._new, binding.new, strict=True) if self._new else ():
                pool.prefer(block)
                vecs.append(vec := allocate(device, form, shape))
                if vec._allocation.space is not block:
                    return None  # The garbage collector has just dropped another.
            # Nobody can take the scratch while the lock is held, and the device keeps the order of calls.
            try:
                pool.is_lending = True
                binding.replay()
            finally:
                pool.is_lending = False
        return [vecs[number] for number in self._results]

    def _bind(self, device: Device, vecs: list[Vec], blocks: tuple[Any, ...]) -> list[Vec] | None:
        """Like `run`, for buffers that it has not met together."""
        if not _are_apart(device, vecs) or _sharing(vecs) != self._sharing:
            return None
        results = [allocate(device, form, shape) for form, shape in self._new]
        pool, new, scratch = device._pool, list[Any](), list[PooledStorage]()
        new += [vec._allocation.space for vec in results]
        try:
            scratch.extend(map(pool.acquire, self._scratch))
            replay = self._sequence.bind([block.storage for block in (*blocks, *new, *scratch)])
            replay(self._blocks)
        finally:
            pool.release(scratch)
        if len(self._bindings) >= _MOST_BINDINGS:
            self._bindings.clear()
        binding = _Binding(frozenset([*new, *scratch]), new, partial(replay, self._blocks))
        self._bindings[blocks] = [binding, *self._bindings.get(blocks, [])[: _MOST_RESULTS - 1]]
        return [[*vecs, *results][number] for number in self._results]
