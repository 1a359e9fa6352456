"""What `math`, NumPy, `operator` and Python's own functions mean in a kernel."""

from functools import cache

import numpy as np

from gust._data.overlap import same_array
from gust._devices.claims import await_writers
from gust._library.declare import DECLARED
from gust._library.host import NUMPY_TYPES
from gust_macros.declarations import Library
from gust_macros.types import BOOL, NARROW_INTEGERS


@cache
def library() -> Library:
    aliases = {
        spelling: vars(function)["__gust__"]
        for function, spellings in DECLARED.items()
        for spelling in spellings
    }
    narrow = {np.dtype(of.code).type: of for of in NARROW_INTEGERS}
    return Library({np.bool_: BOOL, **NUMPY_TYPES, **narrow, **aliases}, await_writers, same_array)
