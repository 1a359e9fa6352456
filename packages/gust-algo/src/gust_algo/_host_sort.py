"""A sort by NumPy, whose vector code beats a radix sort on a few of the CPU's threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gust.arguments import overlap
from gust_algo._work import Array, Work

# From this many threads and elements, the radix sort has the better of it.
_MANY_THREADS, _MANY_ELEMENTS = 6, 1 << 20
# NumPy's vector sort is several times slower on that processor than on others.
_MANY_ON_ZEN_4 = 1 << 15


def suits_numpy(work: Work, keys: Array, target: Array) -> bool:
    if not isinstance(target, np.ndarray) and target.read_only:
        return False  # The launch refuses it, as it does for any algorithm.
    if work.is_planned or work.schedule != "looped" or not work.device.properties.shares_host_memory:
        return False
    if work.device.name.startswith("znver4") and keys.ndim == 1 and keys.size >= _MANY_ON_ZEN_4:
        return False
    is_few = keys.size < _MANY_ELEMENTS or work.device.limits.get("threads", 1) < _MANY_THREADS
    return is_few and keys.dtype.kind in "iuf" and keys.dtype.itemsize >= 4


def sort_by_numpy(keys: Array, target: Array, axis: int) -> None:
    """`target` may be `keys`."""
    if isinstance(target, np.ndarray) and not overlap(keys, target):
        result = target
        result[...] = _on_host(keys)
    else:
        result = keys.copy() if isinstance(keys, np.ndarray) else keys.to_numpy()
    is_float, signs = result.dtype.kind == "f", result.view(f"i{result.itemsize}")
    has_signed_zeros = is_float and signs.min(initial=0) == np.iinfo(signs.dtype).min
    result.sort(axis)
    lines = np.moveaxis(result, axis, -1)
    # NumPy's quick sort is not stable, which shows in the bits of zeros and NaNs.
    if has_signed_zeros or (is_float and np.isnan(lines[..., -1:]).any()):
        # A mask visits each line's elements in order, and finds as many in a line before and after.
        source = np.moveaxis(_on_host(keys), axis, -1)
        lines[lines == 0], lines[np.isnan(lines)] = source[source == 0], source[np.isnan(source)]
    if result is not target:
        target[...] = result


def _on_host(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.to_numpy()
