"""A `GpuVec` with no axes, such as `x.max()`, where a call wants a number."""

import dis
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from gust._data.allocation import COMPUTED
from gust._data.argument import Argument
from gust._data.operators import is_scalar
from gust._data.vec import GpuVec
from gust._devices.tapes import paused, tapes
from gust._types.matrices import packed
from gust_macros.types import Number

if TYPE_CHECKING:
    from gust_macros.annotations import Signature


def with_numbers(signature: "Signature", arguments: list[Argument]) -> list[Argument]:
    """Reads each that is given for a value. It stays the `origin`, so that a tape can give it a gradient."""
    for index, argument in enumerate(arguments):
        if type(vec := argument.given) is GpuVec and not vec._shape and isinstance(vec._format.element, Number):
            of = signature.parameters[index].type
            # With no annotation it is a buffer, unless a tape has made it in place of a number.
            if getattr(of, "rank", None) is None if of else tapes and is_scalar(vec):
                with paused():
                    arguments[index] = Argument(vec.to_numpy()[()])
                arguments[index].origin = vec
    return arguments


def variable(body: FunctionType, name: str) -> Any:
    """A name that the function declares `nonlocal` or `global`."""
    free = body.__code__.co_freevars
    return (
        body.__closure__[free.index(name)].cell_contents
        if body.__closure__ and name in free
        else body.__globals__[name]
    )


def set_variable(body: FunctionType, name: str, value: Any) -> None:
    free = body.__code__.co_freevars
    if body.__closure__ and name in free:
        body.__closure__[free.index(name)].cell_contents = value
    else:
        body.__globals__[name] = value


@contextmanager
def totals_as_numbers(body: FunctionType) -> Iterator[dict[str, GpuVec[Any]]]:
    """Under a tape a loop leaves its totals in `GpuVec`s, to which the next may add. Gives those."""
    held, numbers = {}, {}
    for name in _assigned(body.__code__):
        with suppress(KeyError, ValueError):  # It has no value yet.
            vec = variable(body, name)
            is_total = type(vec) is GpuVec and vec._allocation.origin is TOTAL
            if is_total or (type(vec) is GpuVec and not vec._shape and vec._allocation.origin is COMPUTED):
                with paused():
                    array = vec.to_numpy()
                held[name], numbers[name] = vec, packed(array) if array.ndim else array[()]
                set_variable(body, name, numbers[name])
    try:
        yield held
    finally:
        for name, number in numbers.items():
            if variable(body, name) is number:
                set_variable(body, name, held[name])


# The origin of a total that may be a vector.
TOTAL = "total"


@lru_cache(maxsize=256)
def _assigned(code: CodeType) -> Sequence[str]:
    stores = [each for each in dis.get_instructions(code) if each.opname in ("STORE_DEREF", "STORE_GLOBAL")]
    return list({each.argval: None for each in stores if each.argval not in code.co_cellvars})
