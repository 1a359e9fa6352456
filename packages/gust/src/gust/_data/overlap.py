"""The one test of whether two arrays share memory, wherever they lie."""

from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from gust._data.allocation import HOST
from gust._data.formats import AnyArray
from gust._data.vec import GpuVec

Array: TypeAlias = GpuVec[Any] | AnyArray

# An exact answer is NP-hard. Past this much work, the arrays are taken to overlap.
_MAX_WORK = 100_000
# NumPy refuses a null pointer, so a space with no addresses starts here.
_ORIGIN = 1 << 12


def overlap(first: Array, second: Array) -> bool:
    """Interleaved views such as `a[::2]` and `a[1::2]` do not overlap.

    A buffer overlaps itself even while it is empty, so that the rules for a call do not change with a length.
    """
    if isinstance(first, GpuVec) or isinstance(second, GpuVec):
        if not _in_one_space(first, second):
            return False
        if same_elements(first, second):
            return True
        first, second = _footprint(first), _footprint(second)
    try:
        return bool(np.shares_memory(first, second, _MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def same_elements(first: Array, second: Array) -> bool:
    """Whether each element of one is the same element of the other, as an operation in place needs."""
    if first is second:
        return True
    if isinstance(first, GpuVec) and isinstance(second, GpuVec):
        return _in_one_space(first, second) and _view_of(first) == _view_of(second)
    if isinstance(first, GpuVec) or isinstance(second, GpuVec):
        return False  # The two travel to a kernel by different ways, so neither can stand for the other.
    if not np.may_share_memory(first, second):
        return False
    places = [(each.ctypes.data, each.shape, each.strides, each.dtype) for each in (first, second)]
    return places[0] == places[1]


def same_array(first: object, second: object) -> bool:
    """`same_elements`, for any two values."""
    arrays = np.ndarray, GpuVec
    return first is second or (
        isinstance(first, arrays) and isinstance(second, arrays) and same_elements(first, second)
    )


def _in_one_space(first: Array, second: Array) -> bool:
    ours = first._allocation.space if isinstance(first, GpuVec) else HOST
    theirs = second._allocation.space if isinstance(second, GpuVec) else HOST
    return ours is theirs and ours is not None


def _view_of(vec: GpuVec[Any]) -> tuple[object, ...]:
    if (loan := vec._allocation.loan) and loan.is_copied:
        return loan.layout.address, vec._shape, loan.strides, vec._format
    return vec._allocation.address + vec._offset, vec._shape, vec._strides, vec._format


def _footprint(array: Array) -> AnyArray:
    """An array at the same addresses, for NumPy to compare. It must never be read."""
    if not isinstance(array, GpuVec):
        return array
    if (loan := array._allocation.loan) and loan.is_copied:
        return loan.footprint
    interface = {
        "version": 3,
        "data": ((array._allocation.address or _ORIGIN) + array._offset, True),
        "shape": array._shape,
        "strides": array._strides,
        "typestr": f"|V{array._format.stride}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
