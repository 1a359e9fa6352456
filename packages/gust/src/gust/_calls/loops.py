"""`@gust.par_for`."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, SupportsIndex

import numpy as np

from gust._calls.arguments import checked_extent, make_plan, resident
from gust._calls.program import Program
from gust._calls.shortcut import Shortcuts, with_dispatch
from gust._data.formats import element_of
from gust._data.refusal import RefusalError
from gust._data.values import PLAIN_SCALARS, type_of
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust_macros.source import capture
from gust_macros.types import F32, I32, U32, BufferType, Type

_KEPT = 16
_LARGEST_I32 = I32.bounds[1]


def par_for(*extent: SupportsIndex) -> Callable[[Callable[..., None]], None]:
    """Runs the function below it at once for every index, as nested `for` loops over `extent` would.

    The arrays and scalars that the function captures are arguments, so new values need no compilation.
    """
    if not 1 <= len(extent) <= 3 or isinstance(extent[0], tuple | FunctionType):
        raise ArgumentError("write @gust.par_for(n), @gust.par_for(rows, columns) or @gust.par_for(*a.shape)")
    # The last index runs fastest, as in NumPy, so it is the x axis.
    sizes = extent[::-1]

    def run(body: Callable[..., None], /) -> None:
        try:
            loop, args = _loop_for(body, len(sizes))
            for shortcut in loop.shortcuts:
                if shortcut(sizes, args):
                    return
            plan = make_plan(loop.program, checked_extent("par_for", extent)[::-1], args)
            loop.shortcuts = with_dispatch(loop.shortcuts, plan, sizes, args)
            plan.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    return run


class _Loop:
    """A translated body. It serves every function of that code whose captures have the same types."""

    def __init__(self, body: FunctionType) -> None:
        from gust._library.aliases import library
        from gust_macros.translate import translate_loop

        stand_in = _with_own_cells(body)
        translation = translate_loop(capture(stand_in), library(), classify=_classify)
        # The translation keeps its function for good, and must not keep this call's arrays with it.
        for cell in stand_in.__closure__ or ():
            with suppress(ValueError):
                if not callable(cell.cell_contents) and not isinstance(cell.cell_contents, ModuleType):
                    del cell.cell_contents
        self.arguments = translation.arguments
        # `arguments` notices a rebound constant, so the program itself is never stale.
        self.program = Program("par_for", translation.kernel, lambda: True, lambda rank: translation.kernel)
        self.shortcuts: Shortcuts = ()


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
def _loops_of(code: CodeType, filename: str) -> list[_Loop]:
    """Code objects of different files can be equal."""
    return []


def _loop_for(body: object, rank: int) -> tuple[_Loop, tuple[Any, ...]]:
    if not isinstance(body, FunctionType):
        raise ArgumentError(f"@gust.par_for goes on a function defined with `def`, not {type(body).__name__}")
    code = body.__code__
    if code.co_argcount != rank:
        raise ArgumentError(
            f"the extent of par_for has {rank} ax{'i' if rank == 1 else 'e'}s, but {body.__name__} takes "
            f"{code.co_argcount} parameter{'s' * (code.co_argcount != 1)}; give it one int parameter an axis"
        )
    loops = _loops_of(code, code.co_filename)
    for loop in loops:
        if (args := loop.arguments(body)) is not None:
            return loop, tuple(args)
    loop = _Loop(body)
    loops[:] = [loop, *loops[: _KEPT - 1]]
    if (args := loop.arguments(body)) is None:
        raise ArgumentError(f"a name that {body.__name__} captures was rebound while it was being translated")
    return loop, tuple(args)


def _classify(value: object) -> Type | BufferType | None:
    """An array of a dtype that kernels lack gets a near type, so that the argument rules refuse it by name."""
    if isinstance(value, np.ndarray):
        return _array_type(value.dtype, value.ndim)
    if type(value) is float:
        return F32
    if type(value) is int:
        return U32 if value > _LARGEST_I32 else I32  # A mask or a hash's multiplier is often past i32.
    if (vec := resident(value)) is not None:
        return _buffer_type(vec._format.element, len(vec._shape))
    return type_of(value)


def _buffer_type(element: Type, rank: int) -> BufferType:
    """An array of more than three axes is refused later, where it can be named."""
    return BufferType(element, min(rank, 3), writable=rank > 0)


@lru_cache(maxsize=256)
def _array_type(dtype: np.dtype[Any], rank: int) -> Type | BufferType:
    nearest = {"i": "int32", "u": "uint32"}.get(dtype.kind)
    try:
        element = PLAIN_SCALARS[nearest] if nearest else element_of(dtype, PLAIN_SCALARS)
    except RefusalError:
        element = F32
    return _buffer_type(element, rank) if rank else element
