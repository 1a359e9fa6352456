"""Runs a routine that is called from ordinary Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gust._types.arrays import SmallArray
from gust._types.matrices import packed
from gust_macros.declarations import Builtin
from gust_macros.shapes import fits, wanted
from gust_macros.types import F64


def call_routine(routine: Builtin, arguments: Sequence[Any]) -> Any:
    """The results are vectors and matrices, unless an argument is a NumPy array."""
    arrays = list(map(np.asarray, arguments))
    if not all(each.dtype.kind in "biuf" for each in arrays):
        raise TypeError(f"{routine.name}() does not take ({', '.join(type(x).__name__ for x in arguments)})")
    if not fits(routine.shapes, shapes := [each.shape for each in arrays]):
        given = " and ".join(map(str, shapes))
        raise TypeError(f"{routine.name}() takes the shapes {wanted(routine.shapes)}, and not {given}")
    typed = [
        array.dtype
        for array, given in zip(arrays, arguments, strict=True)
        if isinstance(given, SmallArray | np.ndarray) or getattr(given, "__gust__", None) == F64
    ]
    is_single = bool(typed) and all(each.itemsize < 8 for each in typed)
    dtype = np.float32 if is_single else np.float64
    with np.errstate(all="ignore"):
        result = routine.bodies[0](*(each.astype(dtype)[()] for each in arrays))
    if any(isinstance(each, np.ndarray) for each in arguments):
        return result
    return tuple(map(packed, result)) if isinstance(result, tuple) else packed(result)
