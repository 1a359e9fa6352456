"""A few elements of a buffer as text, for a notebook."""

import math
from typing import Any

import numpy as np

from gust._data import spans
from gust._data.vec import GpuVec

_WHOLE_BYTES, _EDGE = 1024, 3


def preview(vec: GpuVec[Any]) -> str:
    """A small buffer whole, and of any other the first and the last elements in row-major order."""
    count = math.prod(vec.shape)
    if vec._nbytes <= _WHOLE_BYTES or count <= 2 * _EDGE:
        return np.array2string(vec.to_numpy())
    vec._require_ready()
    form, size = vec._format, _EDGE * vec._format.stride
    data = np.empty(2 * size + form.stride, np.uint8)
    spans.read(spans.Span(vec.device, vec._storage, 0, size, False), data[:size])
    spans.read(spans.Span(vec.device, vec._storage, vec._nbytes - size, size, True), data[-size:])
    # NumPy puts its ellipsis in place of the element in the middle.
    data[size:-size] = data[: form.stride]
    ends = np.zeros(2 * _EDGE + 1, form.dtype)
    form.unpack(data, ends, (len(ends),))
    return np.array2string(ends, threshold=0, edgeitems=_EDGE)
