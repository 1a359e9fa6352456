"""`@gust.par_for`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from gust._calls.arguments import checked_extent, make_plan
from gust._calls.axes import MOST_AXES, axes_of
from gust._calls.binder import Binders, with_dispatch
from gust._calls.captured import capture_type
from gust._calls.keys import KEYS
from gust._calls.numbers import totals_as_numbers
from gust._calls.older import Ways
from gust._calls.program import BufferSlot, Program
from gust._calls.recompiles import history_of
from gust._calls.reductions import Held, Reduction
from gust._data.argument import Argument, classified, pools_lock
from gust._data.overlap import overlap, same_array
from gust._data.vec import GpuVec
from gust._devices.capabilities import Names, checked_requires
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust._warnings import warn_at
from gust_macros.errors import CompileError
from gust_macros.source import capture

if TYPE_CHECKING:
    from gust_macros.check.axes import Axis
    from gust_macros.reads import Place

_Axis: TypeAlias = SupportsIndex | range
_KEPT = 16
_NOTHING: frozenset[str] = frozenset()


def par_for(*extent: _Axis | tuple[_Axis, ...], requires: Names = ()) -> Callable[[Callable[..., None]], None]:
    """Runs the function below it at once for every index, as nested `for` loops over `extent` would.

    Each axis is a length or a `range`, and a shape gives them all. The arrays and scalars that the function
    captures are arguments, so new values need no compilation. A `nonlocal` or `global` that it adds to is a
    reduction.
    `requires` names capabilities that a device must have; "f64" also makes the loop compute in doubles.
    """
    each: tuple[Any, ...] = extent[0] if len(extent) == 1 and isinstance(extent[0], tuple) else extent
    if not 1 <= len(each) <= MOST_AXES or isinstance(each[0], tuple | FunctionType):
        raise ArgumentError(
            "write @gust.par_for(n), @gust.par_for(rows, range(1, columns)) or @gust.par_for(a.shape), "
            f"with at most {MOST_AXES} axes"
        )
    needs = _NOTHING if requires == () else checked_requires(requires)

    def run(body: Any, /) -> None:
        try:
            # The last index runs fastest, as in NumPy, so it is the x axis.
            axes: Any = (), each[::-1], ()
            if len(each) > 3 or range in map(type, each):
                axes = axes_of(each)
            kinds, sizes, numbers = axes
            site = _site_of(body, len(each), needs, kinds)
            for loop in site.loops:
                if (args := loop.arguments(body)) is not None:
                    if loop.reduction and not loop.has_two_names(args):
                        loop.reduction.run(
                            body, checked_extent("par_for", sizes[::-1])[::-1], [*args, *numbers]
                        )
                        return
                    args += numbers
                    for binder in loop.binders:
                        if binder(sizes, args):
                            return
                    break
            with totals_as_numbers(body) as held:
                site.ways.attempt(partial(_run, site, body, sizes, numbers, held))
        except USER_ERRORS as error:
            raise without_our_frames(error) from None
        finally:
            if KEYS:
                KEYS.pop(body, None)

    return run


def _run(
    site: "_Site", body: Any, sizes: tuple[Any, ...], numbers: Sequence[int], held: Held, way: str
) -> None:
    loop, args = site.loop_for(body, way)
    extent = checked_extent("par_for", sizes[::-1])[::-1]
    args += numbers
    if loop.reduction:
        loop.reduction.run(body, extent, args, held)
        return
    with pools_lock(*args):
        arguments = classified(args)
        plan = make_plan(loop.program, extent, arguments)
        loop.binders = with_dispatch(loop.binders, plan, sizes, arguments)
        plan.run()


class _Loop:
    """A translated body. It serves every function of that code whose captures have the same types."""

    def __init__(self, body: FunctionType, site: "_Site", way: str, changing: "frozenset[Place]") -> None:
        from gust._library.aliases import library
        from gust_macros.interface import interface_of
        from gust_macros.translate import translate_loop

        stand_in, requires = _with_own_cells(body), site.requires
        translation = translate_loop(
            capture(stand_in),
            library(),
            classify=partial(capture_type, requires),
            requires=requires,
            narrow=way == "narrow",
            changing=changing,
            axes=site.axes,
        )
        stand_in.__kwdefaults__ = None
        # The translation keeps its function for good, and must not keep this call's arrays with it.
        for cell in stand_in.__closure__ or ():
            with suppress(ValueError):
                if not isinstance(cell.cell_contents, type | ModuleType) and not hasattr(
                    cell.cell_contents, "__gust__"
                ):
                    del cell.cell_contents
        kernel, self.reads, self.way = translation.kernel, translation.reads, way
        # `arguments` notices a rebound constant, so the program itself is never stale.
        self.program = Program(
            "par_for", interface_of(kernel), lambda: True, lambda rank: kernel, requires=requires
        )
        self.program.name = f"par_for {body.__qualname__.replace('.<locals>', '')}"
        self.program.reads = self.reads
        self.binders: Binders = ()
        accumulators = translation.accumulators
        self.reduction = Reduction(self.program, kernel, accumulators) if accumulators else None
        slots = list(enumerate(self.program.slots))
        self._buffers = [index for index, slot in slots if isinstance(slot, BufferSlot)]
        self._written = [index for index, slot in slots if isinstance(slot, BufferSlot) and slot.writes]
        self._tables = {
            place: each for place, each in translation.tables.items() if isinstance(each, np.ndarray)
        }
        self._captured = translation.arguments
        self.arguments = self._apart_from_tables if self._tables else self._captured

    def _apart_from_tables(self, body: FunctionType) -> list[Any] | None:
        """A helper's table is a copy, which would not show what the loop stores."""
        args: list[Any] | None = self._captured(body)
        for written in [args[index] for index in self._written] if args else ():
            array = written if isinstance(written, np.ndarray | GpuVec) else Argument(written).contents
            for (_, name), table in self._tables.items():
                if isinstance(array, np.ndarray | GpuVec) and overlap(table, array):
                    if same_array(table, written):
                        return None
                    self._warn_of(name)
        return args

    def _warn_of(self, name: str) -> None:
        from gust_macros.diagnostics import WarningCode

        span = next(read.span for (_, spelt), read in self.reads.items() if spelt == name)
        cause = f"`{name}` is read here as it was before the loop, which stores to the same memory"
        remedy = "capture the array that the loop stores to, and index that; or capture a `.copy()`"
        warn_at(WarningCode.STALE_TABLE, cause, remedy, span.filename, span.lineno)

    def has_two_names(self, args: list[Any]) -> bool:
        """Whether an array that is written is now two of the parameters."""
        pairs = ((one, other) for one in self._written for other in self._buffers if one != other)
        return any(same_array(args[one], args[other]) for one, other in pairs)


class _Site:
    """The translations of one body."""

    def __init__(self, code: CodeType, requires: frozenset[str], axes: "tuple[Axis, ...]") -> None:
        self.code, self.requires, self.axes = code, requires, axes
        self.loops: list[_Loop] = []
        # Values that change are passed, or stay constants, or the first release's widths hold too.
        self.ways = Ways("live", "constant", "narrow")
        self._changing: frozenset[Place] = frozenset()
        self._constant: set[Place] = set()

    def loop_for(self, body: FunctionType, way: str) -> tuple[_Loop, list[Any]]:
        for loop in self.loops:
            args = loop.arguments(body) if loop.way == way else None
            if args is not None and not loop.has_two_names(args):
                return loop, args
        loop = self._translated(body) if way == "live" else _Loop(body, self, way, frozenset())
        self.loops = [loop, *self.loops[: _KEPT - 1]]
        if (args := loop.arguments(body)) is None:
            raise ArgumentError(
                f"a name that {body.__name__} captures was rebound while it was being translated"
            )
        return loop, args

    def _translated(self, body: FunctionType) -> _Loop:
        """A constant that changes is passed from then on, if the body allows it."""
        try:
            loop = _Loop(body, self, "live", self._changing)
        except CompileError:
            if not self._changing:
                raise
            self._changing = frozenset()
            loop = _Loop(body, self, "live", self._changing)
        history = history_of(self.code)
        history.note(loop.reads)
        for place, read in loop.reads.items():
            # An integer may be a size, which makes better code as a constant, so it may change once.
            if history.changes[place] > read.is_integer and place not in self._constant | self._changing:
                try:
                    passing = _Loop(body, self, "live", self._changing | {place})
                except CompileError:
                    passing = None
                if passing and passing.program.requires <= loop.program.requires:
                    loop, self._changing = passing, self._changing | {place}
                else:
                    self._constant.add(place)
        return loop


def _with_own_cells(body: FunctionType) -> FunctionType:
    originals = body.__closure__ or ()
    cells = tuple(CellType() for _ in originals)
    for cell, original in zip(cells, originals, strict=True):
        with suppress(ValueError):  # The variable is not assigned yet.
            cell.cell_contents = original.cell_contents
    copy = FunctionType(body.__code__, body.__globals__, body.__name__, body.__defaults__, cells)
    copy.__annotations__, copy.__kwdefaults__ = body.__annotations__, body.__kwdefaults__
    return copy


@lru_cache(maxsize=1024)
def _sites(code_id: int, requires: frozenset[str], axes: "tuple[Axis, ...]") -> list[_Site]:
    """Code objects can be equal though their texts differ. A site keeps its code, and so its id."""
    return []


def _site_of(body: object, rank: int, requires: frozenset[str], axes: "tuple[Axis, ...]") -> _Site:
    if not isinstance(body, FunctionType):
        raise ArgumentError(f"@gust.par_for goes on a function defined with `def`, not {type(body).__name__}")
    code = body.__code__
    if code.co_argcount != rank:
        noun = "axis" if rank == 1 else "axes"
        parameters = "parameter" if code.co_argcount == 1 else "parameters"
        raise ArgumentError(
            f"the extent of par_for has {rank} {noun}, but {body.__name__} takes {code.co_argcount} "
            f"{parameters}; give it one int parameter an axis"
        )
    if not (known := _sites(id(code), requires, axes)):
        known.append(_Site(code, requires, axes))
    return known[0]
