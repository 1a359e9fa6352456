"""The type with which a captured value, or a part of an object, is passed."""

from functools import lru_cache
from typing import Any, cast

import numpy as np

from gust._data.argument import Argument
from gust._data.formats import SCALARS, element_of
from gust._data.libraries import plain_dtype
from gust._data.refusal import RefusalError
from gust._data.textures import GpuTexture
from gust._data.values import plain_type_of, type_of
from gust_macros.types import (
    C64,
    COMPLEX,
    F16,
    F32,
    FLOAT,
    I32,
    MAX_RANK,
    U32,
    BufferType,
    Number,
    Texture,
    Type,
)

_WIDE = {"float16": "f16", "float64": "f64"}


def capture_type(requires: frozenset[str], value: object) -> Type | BufferType | None:
    """The type with which a capture is passed. It runs in every call, so the commonest classes come first."""
    if isinstance(value, np.ndarray):
        return _array_type(value.dtype, value.ndim, requires)
    if type(value) is float:
        return FLOAT
    if type(value) in (int, complex, np.float64, np.int64, np.uint64, np.complex128, tuple):
        return plain_type_of(value)
    if isinstance(value, np.number):
        return F16 if type(value) is np.float16 and "f16" in requires else type_of(value)
    if isinstance(value, GpuTexture):
        return BufferType(value._format.stored, 2, False, Texture("sampled", value._format))
    if (dtype := plain_dtype(value)) is not None:
        return _array_type(dtype, cast(Any, value).ndim, requires)
    argument = Argument(value)
    if argument.vec is not None:
        return _buffer_type(argument.vec._format.element, len(argument.vec._shape))
    if not argument.is_array:
        return type_of(value)
    try:
        return capture_type(requires, argument.contents)
    except RefusalError as refusal:
        raise refusal.about("an array that par_for captures") from None


def _buffer_type(element: Type, rank: int) -> BufferType:
    """An array of too many axes is refused later, where it can be named."""
    return BufferType(element, min(rank, MAX_RANK), writable=rank > 0)


@lru_cache(maxsize=256)
def _array_type(dtype: np.dtype[Any], rank: int, requires: frozenset[str]) -> Type | BufferType:
    """Data of a dtype that kernels lack gets a near type, so that the argument rules refuse it by name."""
    if not rank and dtype in (np.float64, np.complex128):
        return FLOAT if dtype.kind == "f" else COMPLEX
    # A single value does not make a loop need a capability.
    narrowed: dict[str, Number] = (
        {} if rank else {name: F32 for name, needs in _WIDE.items() if needs not in requires}
    )
    try:
        element = element_of(dtype, SCALARS | narrowed)
    except RefusalError:
        element = C64 if dtype.kind == "c" else {"i": I32, "u": U32}.get(dtype.kind, F32)
    return _buffer_type(element, rank) if rank else element
