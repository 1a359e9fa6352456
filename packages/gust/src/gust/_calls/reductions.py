"""Runs a `par_for` that reduces into its caller's variables, and joins the partial results to them."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gust._calls.arguments import device_of, make_plan
from gust._calls.binder import Binders, with_dispatch
from gust._calls.numbers import set_variable, variable
from gust._calls.program import Program
from gust._data.argument import Argument, classified, pools_lock
from gust._data.formats import AnyArray, format_of
from gust._data.shapes import Shape
from gust._data.vec import GpuVec, allocate
from gust._devices.device import Device
from gust._devices.tapes import is_watched, tapes
from gust._errors import DeviceLimitError
from gust._types.matrices import packed
from gust._types.vectors import flattened
from gust_macros.types import tuple_of

if TYPE_CHECKING:
    from gust_macros.passes.reduce import Accumulator
    from gust_macros.tree import Kernel

# By name, the buffers that the totals were read from.
Held: TypeAlias = Mapping[str, GpuVec[Any]]
_NONE_HELD: Held = MappingProxyType({})
# The lanes and the rows of a GPU's workgroup.
_ON_A_GPU = 32, 8
# About twice the subgroups that the largest cards hold at once.
_GPU_RUNS = 16384
# Enough to balance any number of cores.
_CPU_RUNS = 256
# A longer run adds so many floats one after another that it loses digits.
_LONGEST_RUN = 1024
_MOST_TILES = 2**31 - 2**24
_FOLDS: dict[str, tuple[Any, Callable[[Any, Any], Any]]] = {
    "add": (np.add, operator.add),
    "multiply": (np.multiply, operator.mul),
    "min": (np.minimum, lambda old, new: old if new >= old or old != old else new),
    "max": (np.maximum, lambda old, new: old if new <= old or old != old else new),
    "and": (np.bitwise_and, operator.and_),
    "or": (np.bitwise_or, operator.or_),
    "xor": (np.bitwise_xor, operator.xor),
}


class Reduction:
    def __init__(self, plain: Program, kernel: "Kernel", accumulators: "Sequence[Accumulator]") -> None:
        self.plain, self._kernel, self.accumulators = plain, kernel, accumulators
        self._format = format_of(tuple_of(*(each.variable.type for each in accumulators)))
        self._dtype = self._format.dtype
        self._programs: dict[tuple[int, int], Program] = {}
        self._binders: dict[tuple[int, int], Binders] = {}
        # The program whose adjoint a tape runs.
        self.with_totals: Program | None = None

    def run(self, body: FunctionType, sizes: Shape, args: list[Any], held: Held = _NONE_HELD) -> None:
        labelled = ((slot.label, Argument(value)) for slot, value in zip(self.plain.slots, args, strict=True))
        device = device_of("par_for", labelled)
        olds = [variable(body, each.name) for each in self.accumulators]
        if tapes and is_watched(writes=False):
            from gust._tape.totals import reduce

            news = reduce(self, sizes, args, olds, held, device)
        else:
            news = self.run_from(sizes, args, olds, device)
        for each, new in zip(self.accumulators, news, strict=True):
            set_variable(body, each.name, new)

    def run_from(self, sizes: Shape, args: list[Any], olds: Sequence[Any], device: Device) -> list[Any]:
        """Runs the loop, and gives the variables' new values."""
        shape = lanes, rows = (
            _ON_A_GPU if device.properties.has_thread_per_invocation else (device.properties.lanes, 1)
        )
        x, y, z = (*sizes, 1, 1)[:3]
        if (tiles := -(-x // lanes) * y * z) > _MOST_TILES:
            raise DeviceLimitError("this par_for has too many rounds to reduce; split it into several")
        share = _share(device, tiles)
        groups = -(-tiles // (share * rows))
        count = groups * (lanes if rows == 1 else 1)
        # A host array would be uploaded first, and would keep the call off the fast path.
        results = (
            np.empty(count, self._dtype)
            if device._uses_host_memory
            else allocate(device, self._format, (count,))
        )
        self._launch(shape, (lanes, groups * rows), [*args, x, y, z, tiles, share, results], device)
        if not tiles:
            return list(olds)
        partials = results if isinstance(results, np.ndarray) else results.to_numpy()
        fields = zip(olds, self.accumulators, self._dtype.names or (), strict=True)
        return [self.joined(old, each.operation, partials[field]) for old, each, field in fields]

    @staticmethod
    def joined(old: Any, operation: str, partials: AnyArray) -> Any:
        fold, join = _FOLDS[operation]
        with np.errstate(all="ignore"):
            wide = {"f": np.float64, "c": np.complex128}.get(partials.dtype.kind, partials.dtype)
            new = fold.reduce(partials, axis=0, dtype=wide).tolist()
        if isinstance(new, list):
            items = list(map(join, flattened([old]), flattened(new)))
            is_integer = partials.dtype.kind != "f"
            return (
                type(old)(*items) if is_integer else packed(np.reshape(items, old.shape).astype(partials.dtype))
            )
        return join(old, new)

    def _launch(self, shape: tuple[int, int], extent: Shape, args: list[Any], device: Device) -> None:
        for binder in self._binders.get(shape, ()):
            if binder(extent, args):
                return
        program = self._program(shape)
        with pools_lock(*args):
            arguments = classified(args)
            plan = make_plan(program, extent, arguments, device)
            self._binders[shape] = with_dispatch(self._binders.get(shape, ()), plan, extent, arguments)
            plan.run()

    def _program(self, shape: tuple[int, int]) -> Program:
        if shape not in self._programs:
            from gust_macros.interface import interface_of
            from gust_macros.passes import run
            from gust_macros.passes.reduce import reducing

            kernel = run(self._kernel, lambda kernel: reducing(kernel, self.accumulators, *shape))
            program = self._programs[shape] = Program(
                "par_for",
                interface_of(kernel),
                lambda: True,
                lambda rank: kernel,
                len(kernel.parameters) - 1,
                requires=self.plain.requires,
            )
            program.name = self.plain.name
        return self._programs[shape]


def _share(device: Device, tiles: int) -> int:
    """The tiles of one run. On the twin each round stays an invocation, so that it sees their races."""
    if device.properties.is_interpreted:
        return 1
    runs = _GPU_RUNS if device.properties.has_thread_per_invocation else _CPU_RUNS
    return max(1, min(_LONGEST_RUN, math.ceil(tiles / runs)))
