"""The formats of textures. Each names the type of a texel, as a kernel sees it."""

from gust._types.scalars import f32, i32, u32
from gust._types.textures import Format
from gust._types.vectors import IVec2, IVec4, UVec2, UVec4, Vec2, Vec3, Vec4

__all__ = [
    "R32Float",
    "R32Uint",
    "R32Sint",
    "Rg32Float",
    "Rg32Uint",
    "Rg32Sint",
    "Rgba32Float",
    "Rgba32Uint",
    "Rgba32Sint",
    "Rgba8Unorm",
    "R8Unorm",
    "Rgb8Unorm",
    "Rgb32Float",
]


class R32Float(Format[f32]):
    """One channel of float32."""


class R32Uint(Format[u32]):
    """One channel of uint32."""


class R32Sint(Format[i32]):
    """One channel of int32."""


class Rg32Float(Format[Vec2]):
    """Two channels of float32."""


class Rg32Uint(Format[UVec2]):
    """Two channels of uint32."""


class Rg32Sint(Format[IVec2]):
    """Two channels of int32."""


class Rgba32Float(Format[Vec4]):
    """Four channels of float32."""


class Rgba32Uint(Format[UVec4]):
    """Four channels of uint32."""


class Rgba32Sint(Format[IVec4]):
    """Four channels of int32."""


class Rgba8Unorm(Format[Vec4]):
    """Four channels of uint8, which a kernel sees as 0.0 to 1.0."""


class R8Unorm(Format[f32]):
    """A grey image of uint8, which a kernel sees as 0.0 to 1.0."""


class Rgb8Unorm(Format[Vec3]):
    """Three channels of uint8, which a kernel sees as 0.0 to 1.0."""


class Rgb32Float(Format[Vec3]):
    """Three channels of float32."""
