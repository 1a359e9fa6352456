"""The adjoint of one launch: given the gradients of what a kernel wrote, it finds those of what the kernel
read.

Parameters are known by their numbers among the program's slots. The gradient of a buffer that is only read, or
of a value, is added to. That of a written buffer is by its new contents on entry, and by its old ones on exit.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from gust._calls.arguments import make_plan
from gust._calls.binder import Binders, with_dispatch
from gust._calls.program import BufferSlot, Program
from gust._data.argument import Argument, classified, pools_lock
from gust._data.formats import format_of
from gust._data.shapes import Shape
from gust._data.textures import GpuTexture, texels_of
from gust._data.vec import GpuVec, allocate
from gust._devices.device import Device
from gust._errors import DeviceLimitError
from gust._raw.program import RawProgram
from gust._types import i32, u32
from gust_macros import passes
from gust_macros.diagnostics import Refusal
from gust_macros.errors import CompileError
from gust_macros.interface import interface_of
from gust_macros.passes.derivatives import kernels
from gust_macros.passes.derivatives.gradients import gradient_type as gradient_type
from gust_macros.passes.derivatives.refusals import refusal
from gust_macros.passes.derivatives.totals import storing_totals
from gust_macros.recursion import room_to_recurse
from gust_macros.tree import Buffer, Kernel

if TYPE_CHECKING:
    from gust_macros.passes.reduce import Accumulator

Numbers = frozenset[int]
_KNOWN: WeakKeyDictionary[Program, dict[object, Any]] = WeakKeyDictionary()
_MOST_WORDS = 2**31 - 1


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
        self.program, self.sources = _program_of(launch.kernel, title), launch.sources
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


class Adjoint:
    """`reached` has the written buffers that depend on something wanted, `needs` those whose contents from
    before the launch `run` reads, and `changes` the parameters whose gradients it writes.
    """

    def __init__(self, program: Program, kernel: Kernel, made: kernels.Adjoint, reached: Numbers) -> None:
        self._slots, self._kernel, self.reached = program.slots, kernel, reached
        title = f"the gradient of {program.title}"
        self._first_run = made.first_run and _Launch(title, made.first_run)
        self._sweeps = [_Launch(title, each) for each in made.sweeps]
        pairs = [
            (source, slot)
            for launch in filter(None, (self._first_run, *self._sweeps))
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
        if not all(extent):
            return
        own: dict[kernels.Source, Any] = {kernels.Source("gradient", n): each for n, each in gradients.items()}

        def launch(one: _Launch) -> None:
            for source in one.sources:
                if source not in own:
                    own[source] = self._argument(device, source, values[source.number])
            one.run(device, extent, [own[source] for source in one.sources])

        if self._first_run and kernels.Source("log") in self._first_run.sources:
            starts, log = kernels.Source("starts"), kernels.Source("log")
            own[starts] = GpuVec.zeros(self._invocations(extent), i32, device=device)
            own[log] = GpuVec.zeros(1, u32, device=device)
            launch(self._first_run)
            sizes = own[starts].to_numpy().view(np.uint32)
            ends = np.cumsum(sizes, dtype=np.int64)
            own = {source: each for source, each in own.items() if source.role != "copy"}
            own[log], firsts = self._log(device, int(ends[-1])), (ends - sizes).astype(np.int32)
            own[starts].write(firsts)
            launch(self._first_run)
            own[starts].write(firsts)
        elif self._first_run:
            launch(self._first_run)
        for sweep in self._sweeps:
            launch(sweep)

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

    def _argument(self, device: Device, source: kernels.Source, value: Any) -> Any:
        if source.role == "value":
            return value
        slot, parameter = self._slots[source.number], self._kernel.parameters[source.number]
        assert isinstance(slot, BufferSlot) and isinstance(parameter, Buffer)
        if isinstance(value, tuple) and source.role != "copy":
            data, shape = None, value
        else:
            argument = texels_of(Argument(value), slot.texture) if slot.texture else Argument(value)
            data, shape = argument.as_buffer(slot.format)
        if source.role == "length":
            return shape[source.axis] if slot.rank > 1 else math.prod(shape)
        if source.role == "gradient":  # Of a buffer that only carries values within the launch.
            zeros = allocate(device, format_of(gradient_type(parameter.element)), shape)
            device._backend.clear(zeros._allocation.storage, *zeros._rows(None, None)[1].words)
            return zeros
        assert data is not None
        return GpuTexture._over(data.copy(), value._format) if isinstance(value, GpuTexture) else data.copy()  # type: ignore[arg-type]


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


def adjoint_of(program: Program, rank: int, wanted: Numbers, seeded: Numbers | None = None) -> Adjoint:
    """`seeded` has the written buffers that have a gradient to start from, and is all of them by default."""
    known = _KNOWN.setdefault(program, {})
    if (rank, wanted, seeded) not in known:
        kernel, differentiation = _differentiation(program, rank, wanted)
        with _refusing():
            made = differentiation.adjoint(differentiation.reached if seeded is None else seeded)
        known[rank, wanted, seeded] = Adjoint(program, kernel, made, differentiation.reached)
    return known[rank, wanted, seeded]  # type: ignore[no-any-return]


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


def with_totals(program: Program, accumulators: "Sequence[Accumulator]") -> Program:
    """A loop that reduces, as a kernel that updates one more buffer for each variable. It is only
    differentiated.
    """
    known = _KNOWN.setdefault(program, {})
    if "totals" not in known:
        known["totals"] = _program_of(
            storing_totals(program.tree, accumulators), program.title, program.requires
        )
    return known["totals"]  # type: ignore[no-any-return]
