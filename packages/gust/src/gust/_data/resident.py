"""What uniforms, pools and textures have in common."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gust._data.vec import GpuVec


class Resident:
    """An argument whose data is the buffer `_vec`. To replace that buffer, free it: calls then look again."""

    _vec: "GpuVec[Any]"


class ResidentTexture(Resident):
    """`_vec` has the shape (height, width), and holds the stored type of `_texture_format`."""

    _texture_format: Any
