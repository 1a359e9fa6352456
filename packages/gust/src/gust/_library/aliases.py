"""What `math`, NumPy, `operator` and Python's own functions mean in a kernel."""

from functools import cache

import numpy as np

from gust._library.declare import DECLARED
from gust_macros.declarations import Library
from gust_macros.types import BOOL, F32, I32, U32

_TYPES: dict[object, object] = {np.float32: F32, np.int32: I32, np.uint32: U32, np.bool_: BOOL}


@cache
def library() -> Library:
    aliases = {
        spelling: vars(function)["__gust__"]
        for function, spellings in DECLARED.items()
        for spelling in spellings
    }
    return Library({**_TYPES, **aliases})
