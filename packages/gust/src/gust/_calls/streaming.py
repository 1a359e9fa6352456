"""Cuts a map that is too large for its device into pieces."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gust._data.shapes import Shape
from gust._devices.device import Device
from gust._errors import KernelError

# The most that one array adds to a piece. A copy of this size takes far longer than a launch.
_PIECE_BYTES = 1 << 25
# Where nothing is copied, a piece need only have few enough elements to index.
_RESIDENT_BYTES = 1 << 30


def pieces(
    device: Device, shape: Shape, stride: int, *, is_resident: bool
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Runs of elements in row-major order, each as its first one's number and the index of a view."""
    room = _RESIDENT_BYTES if is_resident else _PIECE_BYTES
    most = max(1, min(device.limits["max_buffer_bytes"], room) // stride)
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    row = math.prod(shape[axis + 1 :])
    for number, outer in enumerate(np.ndindex(shape[:axis])):
        for start in range(0, shape[axis], most // row):
            yield (number * shape[axis] + start) * row, (*outer, slice(start, start + most // row))


def renumber(error: KernelError, first: int) -> None:
    """Makes the failure of a piece name its invocations as the whole map would."""
    pattern = r"(?m)^(  at .*, in invocation \()(\d+)"
    text = re.sub(pattern, lambda found: f"{found[1]}{int(found[2]) + first}", error.args[0])
    error.args = (text, *error.args[1:])
