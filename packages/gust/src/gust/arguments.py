"""For libraries over kernels: the tests and the advice that GUST applies to a call's own arguments.

An array here is a `GpuVec` or a NumPy array. `gust.asarray` makes the second from any other library's.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gust._calls.borrowing import is_tensor, with_tensors
from gust._calls.products import library_product
from gust._calls.rehearsals import Rehearsal, replaying, shortened
from gust._calls.replanning import refers_to, replanning
from gust._data import remedies
from gust._data.argument import pools_lock
from gust._data.arrays import dtypes_agree
from gust._data.overlap import overlap, same_elements
from gust._data.vec import GpuVec
from gust._devices.tapes import tapes

__all__ = [
    "overlap",
    "same_elements",
    "dtypes_agree",
    "conversion",
    "pools_lock",
    "replanning",
    "refers_to",
    "replaying",
    "Rehearsal",
    "shortened",
    "with_tensors",
    "is_tensor",
    "library_product",
    "tapes",
]


def conversion(array: object, found: np.dtype[Any], options: Sequence[np.dtype[Any]]) -> str | None:
    """Advice on turning `array`, called `x`, from the dtype `found` into the nearest of the options.

    It is None if an option is a struct or a vector, which no cast makes.
    """
    if any(option.names or option.shape for option in options):
        return None
    kind = "i" if found.kind == "b" else found.kind
    nearest = min(options, key=lambda option: (option.kind != kind, not np.can_cast(found, option)))
    if isinstance(array, GpuVec) and (loan := array._allocation.loan):
        return f"convert it with {loan.conversion(nearest)}"
    return remedies.conversion(remedies.spelling(array), found, nearest)
