"""What uniforms and textures have in common."""

from typing import Any

from gust._data.foreign import OnDevice
from gust._data.vec import GpuVec


class Resident(OnDevice):
    """An argument whose data is the buffer `_vec`."""

    __slots__ = ()

    _vec: GpuVec[Any]
