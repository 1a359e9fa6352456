"""What buffers, uniforms and textures have in common."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gust._data.vec import GpuVec


class OnDevice:
    """Never taken for a host array, whatever it exports."""

    __slots__ = ()


class Resident(OnDevice):
    """An argument whose data is the buffer `_vec`."""

    __slots__ = ()

    _vec: "GpuVec[Any]"
