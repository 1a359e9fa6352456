"""A few elements of a buffer as text, for a notebook."""

import numpy as np

from gust._data import spans
from gust._data.formats import Format

_WHOLE_BYTES, _EDGE = 1024, 3


def is_shown_whole(size: int, form: Format) -> bool:
    return size <= max(_WHOLE_BYTES, 2 * _EDGE * form.stride)


def ends(span: spans.Span, form: Format) -> str:
    """The first and the last elements, in row-major order."""
    size = _EDGE * form.stride
    data = np.empty(2 * size + form.stride, np.uint8)
    spans.read(span._replace(size=size), data[:size])
    spans.read(span._replace(offset=span.offset + span.size - size, size=size), data[-size:])
    # NumPy puts its ellipsis in place of the element in the middle.
    data[size:-size] = data[: form.stride]
    shown = np.zeros(2 * _EDGE + 1, form.dtype)
    form.unpack(data, shown, (len(shown),))
    return np.array2string(shown, threshold=0, edgeitems=_EDGE)
