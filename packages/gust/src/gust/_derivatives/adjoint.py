"""The adjoint of one launch: given the gradients of what a kernel wrote, it finds those of what the kernel
read.

Parameters are known by their numbers among the program's slots. The gradient of a buffer that is only read, or
of a value, is added to. That of a written buffer is by its new contents on entry, and by its old ones on exit.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from gust import _profiles
from gust._calls.arguments import make_plan
from gust._calls.binder import Binders, with_dispatch
from gust._calls.program import BufferSlot, Program, ValueSlot
from gust._data.argument import Argument, classified, pools_lock
from gust._data.formats import format_of
from gust._data.shapes import Shape
from gust._data.textures import GpuTexture, texels_of
from gust._data.vec import GpuVec, allocate
from gust._devices.device import Device
from gust._errors import DeviceLimitError, KernelError
from gust._raw.program import RawProgram
from gust._types import i32, u32
from gust_macros import passes
from gust_macros.diagnostics import Refusal
from gust_macros.errors import CompileError
from gust_macros.interface import interface_of
from gust_macros.passes.derivatives import kernels
from gust_macros.passes.derivatives.gradients import gradient_type as gradient_type
from gust_macros.passes.derivatives.kernels import Source
from gust_macros.passes.derivatives.refusals import refusal
from gust_macros.passes.derivatives.totals import storing_totals
from gust_macros.recursion import room_to_recurse
from gust_macros.tree import Kernel

if TYPE_CHECKING:
    from gust_macros.passes.reduce import Accumulator

Numbers = frozenset[int]
Slots = Sequence[ValueSlot | BufferSlot]
_KNOWN: WeakKeyDictionary[Program, dict[object, Any]] = WeakKeyDictionary()
_MOST_WORDS = 2**31 - 1
# A gather visits every element of a gradient. It pays up to this many for each invocation, and a few more.
_SPARSEST, _FEW = 4, 4096
# A loop is swapped with the invocations if it can fill the lanes, and the work will pay for compiling.
_FEWEST_ROUNDS, _LEAST_SWAPPED, _MOST_ROUNDS = 32, 1 << 16, 1 << 20
# Each piece of the invocations costs atomics, and a long one loses digits. The threads are a CPU's and a GPU's.
_SHORTEST_PIECE, _LONGEST_PIECE, _THREADS = 32, 1024, (1 << 12, 1 << 17)


@contextmanager
def _refusing() -> Iterator[None]:
    with room_to_recurse():
        try:
            yield
        except Refusal as refused:
            raise refused.error() from None


def _program_of(kernel: Kernel, title: str, requires: frozenset[str] = frozenset()) -> Program:
    kernel = passes.run(kernel)
    return Program(title, interface_of(kernel), lambda: True, lambda rank: kernel, requires=requires)


class _Launch:
    def __init__(self, title: str, launch: kernels.Launch) -> None:
        self.program, self.sources, self.extent = (
            _program_of(launch.kernel, title),
            launch.sources,
            launch.extent,
        )
        self.is_swapped = launch.is_swapped
        self._binders: Binders = ()

    def run(self, device: Device, extent: Shape, args: list[Any]) -> None:
        # A binder takes the device of the resident arguments, and there is always a gradient or a copy.
        for binder in self._binders:
            if binder(extent, args):
                return
        with pools_lock(*args):
            arguments = classified(args)
            plan = make_plan(self.program, extent, arguments, device)
            self._binders = with_dispatch(self._binders, plan, extent, arguments)
            plan.run()


class _Arguments(dict[Source, Any]):
    """Those of one run of an adjoint. Each is made when a launch first needs it."""

    def __init__(self, slots: Slots, device: Device, extent: Shape, values: Sequence[Any]) -> None:
        self._slots, self.device, self.extent, self._values = slots, device, extent, values

    def extent_of(self, launch: _Launch) -> Shape:
        extent = tuple(self[each] for each in launch.extent) or self.extent
        if not launch.is_swapped:
            return extent
        has_threads = self.device.properties.has_thread_per_invocation
        rounds, width, count = min(int(extent[0]), _MOST_ROUNDS), self.extent[0], math.prod(self.extent)
        piece = min(max(count * rounds // _THREADS[has_threads], _SHORTEST_PIECE), _LONGEST_PIECE)
        return rounds, -(-width // piece), -(-count // width // max(1, piece // width))

    def launch(self, launch: _Launch) -> None:
        launch.run(self.device, self.extent_of(launch), [self[each] for each in launch.sources])

    def __missing__(self, source: Source) -> Any:
        if source.role == "constant":
            return source.number
        if source.role == "extent":
            return (*self.extent, 1, 1)[source.axis]
        value, slot = self._values[source.number], self._slots[source.number]
        if source.role == "value":
            return value
        assert isinstance(slot, BufferSlot)
        data, shape = value, value
        if not isinstance(value, tuple):
            argument = texels_of(Argument(value), slot.texture) if slot.texture else Argument(value)
            data, shape = argument.as_buffer(slot.format)
        if source.role == "length":
            return shape[source.axis] if slot.rank > 1 else math.prod(shape)
        if source.role == "gradient":  # Of a buffer that only carries values within the launch.
            element = slot.texture.format.stored if slot.texture else slot.format.element
            made = _cleared(allocate(self.device, format_of(gradient_type(element)), shape))
        else:
            made = (
                GpuTexture._over(data.copy(), value._format) if isinstance(value, GpuTexture) else data.copy()
            )
        self[source] = made
        return made


def _cleared(vec: GpuVec[Any]) -> GpuVec[Any]:
    vec.device._backend.clear(vec._allocation.storage, *vec._rows(None, None)[1].words)
    return vec


class Adjoint:
    """`reached` has the written buffers that depend on something wanted, and `needs` those whose contents from
    before the launch `run` reads. It `changes` some gradients, and `fills` some of those.
    """

    def __init__(
        self, title: str, slots: Slots, kernel: Kernel, make: Callable[..., kernels.Adjoint], reached: Numbers
    ) -> None:
        with _refusing():
            made = make()
        self._slots, self._kernel, self._make, self._made = slots, kernel, make, made
        self.reached, self.fills, self._title = reached, made.fills, title
        self._first_run = made.first_run and _Launch(self._title, made.first_run)
        self._gathers = [_Launch(self._title, each) for each in made.gathers]
        self._sweep = made.sweep and _Launch(self._title, made.sweep)
        self._variants: dict[kernels.Variant, _Launch | None] = {}
        pairs = [
            (source, slot)
            for launch in filter(None, (self._first_run, *self._gathers, self._sweep))
            for source, slot in zip(launch.sources, launch.program.slots, strict=True)
            if isinstance(slot, BufferSlot)
        ]
        self.needs = frozenset(source.number for source, _ in pairs if source.role in ("value", "copy"))
        self.changes = frozenset(
            source.number for source, slot in pairs if source.role == "gradient" and slot.writes
        )

    def run(
        self, device: Device, extent: Shape, values: Sequence[Any], gradients: Mapping[int, GpuVec[Any]]
    ) -> None:
        """For a buffer that it does not need, `values` may have just the shape. It changes none of them."""
        given = _Arguments(self._slots, device, extent, values)
        given.update((Source("gradient", number), each) for number, each in gradients.items())
        if not all(extent):
            for number in self.fills:
                gradients[number][...] = _cleared(gradients[number].copy())
            return
        if other := self._better(given):
            for number in self.fills - other.fills:
                gradients[number][...] = _cleared(gradients[number].copy())
            other.run(device, extent, values, gradients)
            return
        if self._first_run:
            self._run_again(self._first_run, given)
        for gather in self._gathers:
            given.launch(gather)
        if not self._sweep:
            return
        if device.properties.has_thread_per_invocation:
            given.launch(("subgroups" in device.capabilities and self._variant("summed")) or self._sweep)
        elif device.properties.is_interpreted or not self._ran_unguarded(given):
            given.launch(self._sweep)

    def _better(self, given: _Arguments) -> "Adjoint | None":
        """Another form that suits these sizes."""
        count = math.prod(given.extent)
        if self._gathers and self._gathers[0].is_swapped:
            return None
        if any(math.prod(given.extent_of(each)) > _SPARSEST * count + _FEW for each in self._gathers):
            return self._scattering
        if not self._made.rounds or given.device.properties.is_interpreted or _profiles.current().ships:
            return None
        rounds = min(int(given[each]) for each in self._made.rounds)
        if rounds < _FEWEST_ROUNDS or rounds * count < _LEAST_SWAPPED:
            return None
        # Summing its lanes costs a CPU less than going through the loop twice.
        rest = self._swapped._made.sweep
        is_twice = rest and rest.kernel.entry.effects.loops
        return None if is_twice and not given.device.properties.has_thread_per_invocation else self._swapped

    @cached_property
    def _swapped(self) -> "Adjoint":
        make = partial(self._make, may_gather=False, swaps=True)
        other = Adjoint(self._title, self._slots, self._kernel, make, self.reached)
        # A recording must have what a build will run.
        other._gathers[0].program.variants = [
            each.program for each in (self._sweep, self._variant("summed")) if each
        ]
        return other

    @cached_property
    def _scattering(self) -> "Adjoint":
        """For a launch that reaches only a small part of its buffers."""
        return Adjoint(
            self._title, self._slots, self._kernel, partial(self._make, may_gather=False), self.reached
        )

    def _variant(self, name: kernels.Variant) -> _Launch | None:
        if name not in self._variants:
            with _refusing():
                made = self._made.variant(name)
            self._variants[name] = launch = made and _Launch(self._title, made)
            if launch and self._sweep:
                # A build keeps both, since its profile may grant no subgroups.
                launch.program.variants = [self._sweep.program]
        return self._variants[name]

    def _ran_unguarded(self, given: _Arguments) -> bool:
        """If not, the gradients are as they were."""
        if not (launch := self._variant("unguarded")):
            return False
        gradients = [given[Source("gradient", number)] for number in self.changes]
        saved = [each.copy() for each in gradients]
        with suppress(KernelError):  # A NaN may be added at an index that was never used.
            given.launch(launch)
            if not any(_has_nan(each.to_numpy()) for each in gradients):
                return True
        for gradient, before in zip(gradients, saved, strict=True):
            gradient[...] = before
        return False

    def _run_again(self, launch: _Launch, given: _Arguments) -> None:
        starts, log, device = Source("starts"), Source("log"), given.device
        if log not in launch.sources:
            given.launch(launch)
            return
        given[starts] = GpuVec.zeros(self._invocations(given.extent), i32, device=device)
        given[log] = GpuVec.zeros(1, u32, device=device)
        given.launch(launch)
        sizes = given[starts].to_numpy().view(np.uint32)
        ends = np.cumsum(sizes, dtype=np.int64)
        for source in [source for source in given if source.role == "copy"]:
            del given[source]
        given[log], firsts = self._log(device, int(ends[-1])), (ends - sizes).astype(np.int32)
        given[starts].write(firsts)
        given.launch(launch)
        given[starts].write(firsts)

    def _invocations(self, extent: Shape) -> int:
        if not self._kernel.entry.effects.whole_groups:
            return math.prod(extent)
        pairs = zip((*extent, 1, 1), self._kernel.workgroup_size, strict=False)
        return math.prod(-(-size // width) * width for size, width in pairs)

    def _log(self, device: Device, words: int) -> GpuVec[Any]:
        if words >= min(_MOST_WORDS, device.limits["max_buffer_bytes"] // 4):
            raise DeviceLimitError(
                f"{self._kernel.name} reads back memory that it writes, and its gradient must keep what those "
                f"reads gave: {4 * words:,} bytes, more than a buffer on this device holds; split the "
                "dispatch, or keep such values in variables"
            )
        return GpuVec.empty(words + 1, u32, device=device)


def _has_nan(array: Any) -> bool:
    if array.dtype.names:
        return any(_has_nan(array[name]) for name in array.dtype.names)
    return bool(np.isnan(array).any())


def _differentiation(program: Program, rank: int, wanted: Numbers) -> tuple[Kernel, kernels.Differentiation]:
    known = _KNOWN.setdefault(program, {})
    if (rank, wanted) not in known:
        kernel = program._for_rank(rank)
        with _refusing():
            if isinstance(program, RawProgram):
                cause = f"{program.title} is written in Slang, and has no derivative"
                raise refusal(kernel.entry.location, cause, "write it as a `@gust.kernel`")
            known[rank, wanted] = kernel, kernels.Differentiation(kernel, wanted)
    return known[rank, wanted]  # type: ignore[no-any-return]


def adjoint_of(
    program: Program, rank: int, wanted: Numbers, seeded: Numbers | None = None, fresh: Numbers = frozenset()
) -> Adjoint:
    """`seeded` has the written buffers that have a gradient to start from, and is all of them by default.

    The `fresh` gradients have had nothing added yet. Those among them that it `fills` need not be cleared.
    """
    known = _KNOWN.setdefault(program, {})
    if (rank, wanted, seeded, fresh) not in known:
        kernel, differentiation = _differentiation(program, rank, wanted)
        make = partial(differentiation.adjoint, differentiation.reached if seeded is None else seeded, fresh)
        title = f"the gradient of {program.title}"
        known[rank, wanted, seeded, fresh] = Adjoint(
            title, program.slots, kernel, make, differentiation.reached
        )
    return known[rank, wanted, seeded, fresh]  # type: ignore[no-any-return]


def needs_of(program: Program, rank: int, wanted: Numbers) -> tuple[Numbers, Numbers]:
    """`reached` and `needs`. If only some of `wanted` can be differentiated by, it takes every read to be
    needed.
    """
    known = _KNOWN.setdefault(program, {})
    if (key := ("needs", rank, wanted)) not in known:
        try:
            adjoint = adjoint_of(program, rank, wanted)
            known[key] = adjoint.reached, adjoint.needs
        except CompileError:
            buffers = {
                number: slot for number, slot in enumerate(program.slots) if isinstance(slot, BufferSlot)
            }
            written = frozenset(number for number, slot in buffers.items() if slot.writes)
            known[key] = written, frozenset(number for number, slot in buffers.items() if slot.reads)
    return known[key]  # type: ignore[no-any-return]


def with_totals(program: Program, accumulators: "Sequence[Accumulator]", *, by_round: bool) -> Program:
    """A loop that reduces, as a kernel that writes one more buffer for each variable."""
    made = _program_of(
        storing_totals(program.tree, accumulators, by_round=by_round), program.title, program.requires
    )
    made.reads = program.reads
    return made
