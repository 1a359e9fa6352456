"""What the rest of GUST calls while there are tapes. Each function is given the work, and does it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from gust._calls.plan import Plan, Request
from gust._calls.program import BufferSlot, Program
from gust._data.allocation import COMPUTED, Allocation
from gust._data.argument import Argument
from gust._data.formats import AnyArray
from gust._data.methods import private
from gust._data.refusal import RefusalError
from gust._data.shapes import Shape
from gust._data.vec import GpuVec
from gust._devices.device import Device
from gust._devices.tapes import open_recordings, paused, this_thread
from gust._tape.launches import Indexing, Launch, Scalars, traits_of
from gust._tape.memory import Array, Place, Vec, known_place, memory_of, note_birth, place_of
from gust._tape.steps import Computed, Exit, Refused, Rule, Step, Store, arrays_in, users_line

T = TypeVar("T")
Describe = Callable[[list[Place], list[Place]], Step]

# These read floats, and give text, a truth or an integer.
_HARMLESS = {"__str__", "__format__", "_repr_pretty_", "truth", "_equality", "__int__", "__trunc__", "__hash__"}
_HARMLESS |= {"__contains__"}


def perform(
    run: Callable[[], T],
    reads: Sequence[Array],
    writes: Sequence[Array | None],
    describe: Describe,
    numbers: Sequence[Any] = (),
) -> T:
    """`numbers` are the values that it takes from the host. None among `writes` stands for a new result."""
    given = [each for each in writes if each is not None]
    with paused():
        if not open_recordings:
            for array in given:
                if place := known_place(array):
                    place.memory.before_write(place, array)
            return run()
        sources, targets = list(map(place_of, reads)), list(map(place_of, given))
        step, own = describe(sources, targets), this_thread.recordings
        saves = [recording.prepare(step, reads, numbers) for recording in own]
        for place, array in zip(targets, given, strict=True):
            place.memory.before_write(place, array)
        is_skipped = (
            own and own[-1].is_rehearsal and _is_left_out(step, own[-1].start) and len(given) == len(writes)
        )
        result: Any = (tuple(given) if given[1:] else given[0] if given else None) if is_skipped else run()
        written = step.finish(result, writes)
        for recording, saved in zip(own, saves, strict=True):
            recording.complete(step, saved, reads, written)
        if len(own) < len(open_recordings):
            _tell_other_threads(step)
        return result  # type: ignore[no-any-return]


def _is_left_out(step: Step, start: int) -> bool:
    """A rehearsal launches no kernel, which may not expect zeros, and changes nothing that outlasts it."""
    memories = [each.memory for each in step.writes]
    return isinstance(step, Launch) or any(each.birth < start and not each.is_trusted for each in memories)


def _tell_other_threads(step: Step) -> None:
    message = (
        f"{step.name}, at {users_line()}, ran on another thread than the tape's, which records only its own; "
        "make the call on that thread"
    )
    for recording in open_recordings.copy():
        if recording not in this_thread.recordings:
            recording.add(step if isinstance(step, Exit) else Refused(message, step.reads, step.writes), {})


def run_plan(plan: Plan) -> None:
    program, extent, _, arguments = plan.request
    numbers = [each.value for each in arguments if each.origin is each.given]
    scalars = Scalars(plan.program, plan.block)
    launch(plan.perform, program, plan.device, extent, scalars, *arrays_of(plan.request), numbers)


def arrays_of(request: Request) -> tuple[dict[int, Array], dict[int, Shape]]:
    """Those of a launch by their slots, and the shapes of the ones that are buffers."""
    buffers, arrays, shapes = iter(request.operands), {}, {}
    for number, slot in enumerate(request.program.slots):
        if isinstance(slot, BufferSlot):
            _, arrays[number], shapes[number], _ = next(buffers)
        elif (array := _array_behind(request.arguments[number])) is not None:
            arrays[number] = array
    return arrays, shapes


def _array_behind(argument: Argument) -> Array | None:
    """That from which a value was read."""
    if isinstance(argument.origin, GpuVec):
        return argument.origin
    return argument.vec if argument.vec is not None else argument.array() if argument.is_array else None


def run_binder(
    program: Program,
    device: Device,
    rank: int,
    vecs: Sequence[Vec],
    run: Callable[..., None],
    extent: Shape,
    storages: tuple[Any, ...],
    sizes: Shape,
    block: bytes,
) -> None:
    """For a launch on buffers alone."""
    if this_thread.is_inside:
        run(extent, storages, sizes, block)
        return
    arrays = dict(zip(traits_of(program).buffers, vecs, strict=True))
    slots: Any = program.slots
    shapes = {number: vec._shape_as(slots[number].format) for number, vec in arrays.items()}
    work = partial(run, extent, storages, sizes, block)
    launch(work, program, device, extent[:rank], Scalars(program, block), arrays, shapes)


def launch(
    run: Callable[[], None],
    program: Program,
    device: Device,
    extent: Shape,
    scalars: Scalars,
    arrays: Mapping[int, Array],
    shapes: Mapping[int, Shape],
    numbers: Sequence[Any] = (),
    kind: Callable[..., Launch] = Launch,
) -> None:
    """`arrays` and `shapes` are by slot. A parameter that is passed by value has no shape."""
    traits = traits_of(program)
    read = [number for number in arrays if number in traits.reads or number not in shapes]

    def describe(sources: list[Place], targets: list[Place]) -> Step:
        if traits.is_part_of_an_algorithm and not this_thread.is_indexing:
            message = (
                f"a plan of an algorithm, run at {users_line()}, has no derivative; while the tape records, "
                "call the algorithm itself"
            )
            return Refused(message, sources, targets, hides_floats=True)
        places = dict(zip([*read, *traits.writes], [*sources, *targets], strict=True))
        return (Indexing if this_thread.is_indexing else kind)(
            program, device, extent, scalars, places, shapes, read
        )

    perform(run, [arrays[n] for n in read], [arrays[n] for n in traits.writes], describe, numbers)


def store(run: Callable[[], T], target: Vec, source: Array | None = None, constant: Any = None) -> T:
    """The `constant` is one element for all of the target."""
    reads = [] if source is None else [source]
    return perform(run, reads, [target], partial(Store, target.device, constant=constant))


def upload(run: Callable[[], None], target: Vec, value: Any) -> None:
    """The value is host data of any kind, which has yet to be checked."""
    try:
        source = array_in(value)
    except RefusalError:
        source = None
    if isinstance(source, np.ndarray) and source.dtype.hasobject:
        source = None
    store(run, target, source)


def compute(
    run: Callable[[], T],
    rule: Rule,
    device: Device,
    reads: Sequence[Array],
    writes: Sequence[Array | None] = (),
    numbers: Sequence[Any] = (),
) -> T:
    return perform(run, reads, writes, partial(Computed, rule, device), numbers)


def algorithm(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    return private("_gradients.algorithms").call(function, args, keywords)


def on_host(name: str, reads: Sequence[Vec], result: Any) -> None:
    """For one of NumPy's functions, which has read these buffers and given that result."""
    if open_recordings and not this_thread.is_inside:
        message = (
            f"NumPy ran {name}() on the host, at {users_line()}, so it has no derivative; use a function of "
            "gust_array or a kernel, or cut the path with gust.stop_gradient(x)"
        )
        made = [each for each in arrays_in(result) if isinstance(each, np.ndarray)]
        perform(lambda: None, reads, made, partial(Refused, message))


def stop_gradient(vec: Vec) -> Vec:
    rule = Rule("stop_gradient", lambda values: values[0].copy(), ())
    return compute(vec.copy, rule, vec.device, [vec])


def leave(vec: Array) -> None:
    """The host is about to read it."""
    if not open_recordings or this_thread.is_inside or not place_of(vec).has_floats:
        return
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).startswith("gust._"):
        if frame.f_code.co_name in _HARMLESS:
            return
        frame = frame.f_back
    perform(lambda: None, [vec], [], lambda sources, _: Exit(sources[0]))


def lend(vec: Vec) -> None:
    """Another library has just been given its memory, and may read or write that at any time."""
    if not this_thread.is_inside and (open_recordings or memory_of(vec._allocation)):
        memory = place_of(vec).memory
        with paused():
            memory.before_write()
        leave(vec)


def before_free(allocation: Allocation) -> None:
    if allocation.home and (memory := memory_of(allocation)):
        with paused():
            memory.before_write()


def born(allocation: Allocation) -> None:
    if open_recordings and not this_thread.is_inside:
        note_birth(allocation)
        if this_thread.recordings and this_thread.recordings[-1].is_rehearsal and allocation.size:
            allocation.device._backend.clear(allocation.storage, 0, -(-allocation.size // 4) * 4)


def kept_on_device(value: Any, device: Device) -> Any:
    """Floats that would have gone to the host as a `GpuVec`, so that the tape sees what is done with them."""
    if not (isinstance(value, np.ndarray | np.generic | float | complex) and has_floats(np.asarray(value))):
        return value
    vec: Vec = GpuVec(np.asarray(value), device=device)
    vec._allocation.origin = COMPUTED
    return vec


def result_of_run(value: Any, array: AnyArray, device: Device) -> Any:
    """`array` has the value as its one element. A vector or a struct is of use only on the host."""
    if array.ndim == 1 and has_floats(array):
        return kept_on_device(array.reshape(()), device)
    leave(array)
    return value


def has_floats(array: Array) -> bool:
    """Whether it is an array of real or complex numbers."""
    return array.dtype.base.kind in "fc" or array.dtype.name == "bfloat16"


def array_in(value: Any) -> Array | None:
    """The buffer or the host array that a value is, whatever its library."""
    argument = Argument(value)
    return argument.vec if argument.vec is not None else argument.array() if argument.is_array else None
