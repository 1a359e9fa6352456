"""`@gust.par_for`."""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from types import CellType, FunctionType, ModuleType
from typing import Any, SupportsIndex, cast

import numpy as np

from gust._calls.arguments import checked_extent, make_plan
from gust._calls.binder import Binders, with_dispatch
from gust._calls.program import Program, ValueSlot
from gust._data.argument import Argument, classified, pools_lock
from gust._data.formats import SCALARS, Format, element_of, host_scalar
from gust._data.libraries import plain_dtype
from gust._data.refusal import RefusalError
from gust._data.textures import GpuTexture
from gust._data.values import type_of
from gust._devices.capabilities import Names, checked_requires
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust_macros.source import capture
from gust_macros.types import F32, F64, I32, I64, U32, U64, BufferType, Scalar, Texture, Type

_KEPT = 16
_LARGEST_I32, _LARGEST_U32, _LARGEST_I64 = (of.bounds[1] for of in (I32, U32, I64))
# The name in `requires` that lets a loop capture data of each of these dtypes.
_WIDE = {"float16": "f16", "float64": "f64"}
_NOTHING: frozenset[str] = frozenset()


def par_for(*extent: SupportsIndex, requires: Names = ()) -> Callable[[Callable[..., None]], None]:
    """Runs the function below it at once for every index, as nested `for` loops over `extent` would.

    The arrays and scalars that the function captures are arguments, so new values need no compilation.
    Captured data is taken for f16 or f64 only if `requires` names that capability.
    """
    if not 1 <= len(extent) <= 3 or isinstance(extent[0], tuple | FunctionType):
        raise ArgumentError("write @gust.par_for(n), @gust.par_for(rows, columns) or @gust.par_for(*a.shape)")
    # The last index runs fastest, as in NumPy, so it is the x axis.
    sizes = extent[::-1]
    needs = _NOTHING if requires == () else checked_requires(requires)

    def run(body: Callable[..., None], /) -> None:
        try:
            loop, args = _loop_for(body, len(sizes), needs)
            for binder in loop.binders:
                if binder(sizes, args):
                    return
            with pools_lock(*args):
                arguments = classified(args)
                _check_widths(loop.program, arguments, needs)
                plan = make_plan(loop.program, checked_extent("par_for", extent)[::-1], arguments)
                loop.binders = with_dispatch(loop.binders, plan, sizes, arguments)
                plan.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    return run


class _Loop:
    """A translated body. It serves every function of that code whose captures have the same types."""

    def __init__(self, body: FunctionType, requires: frozenset[str]) -> None:
        from gust._library.aliases import library
        from gust_macros.interface import interface_of
        from gust_macros.translate import translate_loop

        stand_in = _with_own_cells(body)
        translation = translate_loop(capture(stand_in), library(), classify=partial(_capture_type, requires))
        stand_in.__kwdefaults__ = None
        # The translation keeps its function for good, and must not keep this call's arrays with it.
        for cell in stand_in.__closure__ or ():
            with suppress(ValueError):
                if not callable(cell.cell_contents) and not isinstance(cell.cell_contents, ModuleType):
                    del cell.cell_contents
        self._arguments = translation.arguments
        # `arguments` notices a rebound constant, so the program itself is never stale.
        self.program = Program(
            "par_for",
            interface_of(translation.kernel),
            lambda: True,
            lambda rank: translation.kernel,
            requires=requires,
        )
        self.program.name = f"par_for {body.__qualname__.replace('.<locals>', '')}"
        self.binders: Binders = ()
        # An enum's type equals i32, so the translation itself cannot tell the two apart.
        self._enums = [
            (index, slot.type.enum)
            for index, slot in enumerate(self.program.slots)
            if isinstance(slot, ValueSlot) and isinstance(slot.type, Scalar) and slot.type == I32
        ]

    def arguments(self, body: FunctionType) -> tuple[Any, ...] | None:
        args = self._arguments(body)
        if args is None:
            return None
        for index, enum in self._enums:
            if (type(args[index]) is not enum) if enum else isinstance(args[index], Enum):
                return None
        return tuple(args)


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
def _loops_of(code_id: int, requires: frozenset[str]) -> list[_Loop]:
    """Code objects can be equal though their texts differ. Each loop keeps its code, and so its id."""
    return []


def _loop_for(body: object, rank: int, requires: frozenset[str]) -> tuple[_Loop, tuple[Any, ...]]:
    if not isinstance(body, FunctionType):
        raise ArgumentError(f"@gust.par_for goes on a function defined with `def`, not {type(body).__name__}")
    code = body.__code__
    if code.co_argcount != rank:
        axes = "axis" if rank == 1 else "axes"
        parameters = "parameter" if code.co_argcount == 1 else "parameters"
        raise ArgumentError(
            f"the extent of par_for has {rank} {axes}, but {body.__name__} takes {code.co_argcount} "
            f"{parameters}; give it one int parameter an axis"
        )
    loops = _loops_of(id(code), requires)
    for loop in loops:
        if (args := loop.arguments(body)) is not None:
            return loop, args
    loop = _Loop(body, requires)
    loops[:] = [loop, *loops[: _KEPT - 1]]
    if (args := loop.arguments(body)) is None:
        raise ArgumentError(f"a name that {body.__name__} captures was rebound while it was being translated")
    return loop, args


def _check_widths(program: Program, arguments: list[Argument], requires: frozenset[str]) -> None:
    for slot, argument in zip(program.slots, arguments, strict=True):
        dtype = argument.dtype
        if dtype is None or (argument.is_array and not argument.shape):
            continue
        if (needs := _WIDE.get(dtype.name)) is None or needs in requires:
            continue
        near = _scalars(requires)[dtype.name]
        how = f"GpuVec.from_numpy(x, {near}) or x.astype(np.{host_scalar(near).name})"
        raise ArgumentError(
            f"argument {slot.label} of par_for must hold {near}, but it holds {dtype.name}; convert "
            f"it with {argument.loan.conversion(host_scalar(near)) if argument.loan else how}, or compute in "
            f'{SCALARS[dtype.name]} with gust.par_for(..., requires="{needs}")'
        )


def _capture_type(requires: frozenset[str], value: object) -> Type | BufferType | None:
    """The type with which a capture is passed. It runs in every call, so the commonest classes come first.

    Data of a dtype that the loop lacks gets a near type, so that the argument rules refuse it by name.
    """
    if isinstance(value, np.ndarray):
        return _array_type(value.dtype, value.ndim, requires)
    if type(value) in (float, np.float64):
        return F64 if "f64" in requires else F32
    if type(value) is int or type(value) is np.int64:
        if not -_LARGEST_I32 - 1 <= value <= _LARGEST_U32:
            return U64 if value > _LARGEST_I64 else I64
        return U32 if value > _LARGEST_I32 else I32  # A mask or a hash's multiplier is often past i32.
    if type(value) is np.uint64:
        return U64
    if isinstance(value, np.number):
        return (
            SCALARS[value.dtype.name]
            if requires and _WIDE.get(value.dtype.name) in requires
            else type_of(value)
        )
    if isinstance(value, GpuTexture):
        return BufferType(value._format.stored, 2, False, Texture("sampled", value._format))
    if (dtype := plain_dtype(value)) is not None:
        return _array_type(dtype, cast(Any, value).ndim, requires)
    argument = Argument(value)
    if argument.vec is not None:
        return _vec_type(argument.vec._format, len(argument.vec._shape), requires)
    if not argument.is_array:
        return type_of(value)
    try:
        return _capture_type(requires, argument.contents)
    except RefusalError as refusal:
        raise refusal.about("an array that par_for captures") from None


@lru_cache
def _scalars(requires: frozenset[str]) -> dict[str, Scalar]:
    return SCALARS | {name: F32 for name, needs in _WIDE.items() if needs not in requires}


def _buffer_type(element: Type, rank: int) -> BufferType:
    """An array of more than three axes is refused later, where it can be named."""
    return BufferType(element, min(rank, 3), writable=rank > 0)


@lru_cache(maxsize=256)
def _vec_type(form: Format, rank: int, requires: frozenset[str]) -> BufferType:
    is_scalar = isinstance(form.element, Scalar) and not form.item_shape
    return _buffer_type(_scalars(requires)[form.dtype.name] if is_scalar else form.element, rank)


@lru_cache(maxsize=256)
def _array_type(dtype: np.dtype[Any], rank: int, requires: frozenset[str]) -> Type | BufferType:
    try:
        element = element_of(dtype, _scalars(requires))
    except RefusalError:
        element = {"i": I32, "u": U32}.get(dtype.kind, F32)
    return _buffer_type(element, rank) if rank else element
