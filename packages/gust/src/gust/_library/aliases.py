"""What `math`, NumPy, `operator` and Python's own functions mean in a kernel."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gust._data.overlap import same_array
from gust._devices.claims import await_writers
from gust._library import counting, gamma, rounding, spacing  # noqa: F401
from gust._library.declare import DECLARED
from gust._library.host import NUMPY_TYPES
from gust._library.linalg.routines import ROUTINES
from gust_macros.declarations import Library
from gust_macros.types import BOOL, C64, C128, NARROW_INTEGERS, Type


@cache
def library() -> Library:
    aliases = {
        spelling: vars(function)["__gust__"]
        for function, spellings in DECLARED.items()
        for spelling in spellings
    }
    narrow: dict[object, Type] = {np.dtype(of.code).type: of for of in NARROW_INTEGERS}
    others: dict[object, Type] = {np.bool_: BOOL, np.complex64: C64, np.complex128: C128}
    return Library(
        {**others, **NUMPY_TYPES, **narrow, **aliases},
        await_writers,
        same_array,
        _complex_body,
        ROUTINES,
        _function,
    )


def _complex_body(name: str) -> Callable[..., Any] | None:
    from gust._library.complex_numbers import BODIES

    return BODIES.get(name)


def _function(name: str) -> Any:
    module, _, function = name.partition(".")
    return getattr(import_module(f"gust._library.{module}"), function)
